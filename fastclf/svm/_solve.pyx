"""The dual problem of one pair of classes. With beta = y * alpha:

    maximise  y . beta - beta . K beta / 2    where  sum(beta) = 0  and  low <= beta <= high

The gradient is y - K beta. The gap is its largest value among rows that may rise, less its
smallest among rows that may fall, and the optimum has none. Each round optimises a working set
whose kernel matrix fits the L2 cache, then applies the changes to the gradient in one product.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

import numpy as np

from fastclf._core.matrix cimport address
from fastclf._core.panels cimport TILE_VECTORS, aligned, panel_width
from fastclf._core.simd cimport WIDE_LANES, fma, load_wide, real, splat, store, vd
from fastclf.svm.active cimport Active, Dual, choose, find_gap, shrink, widen
from fastclf.svm.cache cimport Cache, Spots, locate, recall, reserve
from fastclf.svm.kernel cimport (
    BLOCK_ROWS, LINEAR, MAX_WIDTH, Panel, aim, close_panel, compute, open_panel, release,
)
from fastclf.svm.linear cimport add_rows, clear_rows, dot_row
from fastclf.svm.smo cimport MAX_SIZE, WorkingSet, optimise

cdef enum Stage:
    GRAM  # the working set's kernel matrix
    UPDATE  # the gradient of the active rows
    CATCH_UP  # the gradient of the rows that the innermost level set aside

cdef struct Product:
    # Kernel values that are due, between rows of X and positions in the pair.
    Stage stage
    int32_t* sources
    double* changes
    int64_t n_sources
    const int32_t* targets
    int64_t n_targets


cdef class Solver:
    """Alternates between `advance`, which decides, and `multiply`, which threads can share.

    `problem.beta` and `problem.gradient` are updated in place. Beta starts at zero.
    """

    cdef readonly double gap
    cdef readonly int64_t n_steps
    cdef readonly bint is_done
    cdef:
        object function, rows, owned
        const int32_t* members
        int64_t n_first, width, value_bytes, set_size, max_steps, effort, max_effort
        double tolerance, value_work
        bint shrinks, is_linear, is_stuck, has_widened
        Dual dual
        Active active
        WorkingSet working
        int32_t[MAX_SIZE] chosen
        Product due
        Cache cache
        Panel panel
        double* weights  # linear kernel: the sum of the sources times their changes

    def __init__(self, function, rows, problem, settings, cache):
        cdef int64_t i, n = len(problem.members)
        self.function, self.rows, self.owned = function, rows, [problem, cache]
        open_panel(&self.panel, function, rows, rows)
        self.members, self.n_first = <const int32_t*>address(problem.members), problem.n_first
        self.value_bytes = 4 if self.panel.sources.X.is_float32 else 8
        self.width, self.value_work = panel_width(self.value_bytes), rows.value_work
        self.is_linear = self.panel.function.kind == LINEAR
        self.tolerance, self.shrinks, self.max_steps, self.max_effort, self.set_size = settings
        self.dual = Dual(
            <double*>address(problem.beta), <double*>address(problem.gradient),
            <const double*>address(problem.low), <const double*>address(problem.high),
        )
        self.active.order = <int32_t*>self.allocate(4 * n)
        self.active.spare = <int32_t*>self.allocate(4 * n)
        self.active.is_chosen = <uint8_t*>self.allocate(n)
        self.active.saved = <double*>self.allocate(24 * n)
        self.active.size = n
        self.due.sources = <int32_t*>self.allocate(4 * n)
        self.due.changes = <double*>self.allocate(8 * n)
        self.set_size = min(self.set_size, n, MAX_SIZE)
        self.working.gram = self.allocate(
            self.set_size * (self.set_size + MAX_WIDTH) * self.value_bytes
        )
        if self.is_linear:
            self.owned.append(np.zeros(self.panel.sources.X.n_columns))
            self.weights = <double*>address(self.owned[len(self.owned) - 1])
        if cache is not None:
            self.cache.ring, self.cache.capacity = address(cache.ring), len(cache.ring)
            self.cache.head, self.cache.limit = <int64_t*>address(cache.head), cache.limit
            self.cache.places = <const int32_t*>address(cache.places)
            self.cache.lengths = [self.n_first, n - self.n_first]
            for i in range(2):
                self.cache.starts[i] = <int64_t*>address(cache.starts[problem.classes[i]])
        memset(self.active.is_chosen, 0, n)
        for i in range(n):
            self.active.order[i] = <int32_t>i
        self.due.stage = UPDATE

    def __dealloc__(self):
        close_panel(&self.panel)

    cdef void* allocate(self, int64_t n_bytes) except NULL:
        memory = np.empty(n_bytes + 64, np.uint8)
        self.owned.append(memory)
        return aligned(address(memory))

    @property
    def n_panels(self):
        """The parts of the product that is due."""
        return self.count_panels()

    @property
    def work(self):
        """The nanoseconds that the product will take."""
        return self.product_work()

    def multiply(self, int64_t start, int64_t stop):
        """Do these panels of the product."""
        cdef Panel panel
        try:
            open_panel(&panel, self.function, self.rows, self.rows)
            with nogil:
                self.multiply_panels(&panel, start, stop)
        finally:
            close_panel(&panel)

    def advance(self, double max_work):
        """Go on from a finished product, until the next would take the work past `max_work`."""
        cdef double work = 0
        with nogil:
            while True:
                work += self.decide()
                if self.is_done or self.product_work() > max_work or work > 1e7:
                    break
                work += self.product_work()
                self.multiply_panels(&self.panel, 0, self.count_panels())

    def intercept(self):
        """The gradient of the free rows, or without any the middle of what the bounds allow."""
        cdef int64_t i, n_free = 0
        cdef double total = 0
        for i in range(self.active.size):
            if self.dual.low[i] < self.dual.beta[i] < self.dual.high[i]:
                total, n_free = total + self.dual.gradient[i], n_free + 1
        return total / n_free if n_free else (self.active.top + self.active.bottom) / 2

    cdef int64_t count_panels(self) noexcept nogil:
        return (self.due.n_targets + self.width - 1) // self.width if self.due.n_sources else 0

    cdef double product_work(self) noexcept nogil:
        cdef bint is_collapsed = self.is_linear and self.due.stage != GRAM
        cdef int64_t per_target = 16 + (0 if is_collapsed else self.due.n_sources)
        return self.count_panels() * self.width * per_target * self.value_work

    cdef double decide(self) noexcept nogil:
        """Use the last product and plan the next. Returns the work that this took."""
        cdef Active* a = &self.active
        cdef int64_t at
        if self.due.stage == GRAM:
            return self.optimise_set()
        if self.is_linear:
            clear_rows(&self.panel.sources.X, self.due.sources, self.due.n_sources, self.weights)
        if self.due.stage == CATCH_UP:
            widen(a)
            self.has_widened = True
        self.gap = find_gap(a, &self.dual)
        self.is_stuck |= self.n_steps == self.max_steps or self.effort >= self.max_effort
        if self.gap < self.tolerance or self.is_stuck or not isfinite(self.gap):
            self.is_done = a.depth == 0
            if a.depth:
                self.plan_update(CATCH_UP, a.order, a.saved + a.n_saved - a.size, a.size)
                self.due.targets = a.order + a.size
                self.due.n_targets = a.outer_sizes[a.depth - 1] - a.size
            return 2 * a.size
        if self.shrinks and a.size > 64:
            shrink(a, &self.dual, self.gap if self.has_widened else 0)  # once wrong, more careful
        cdef int64_t size = choose(
            a, &self.dual, self.chosen, self.working.size, self.set_size, 2 * self.set_size // 5
        )
        self.working.size = size
        self.working.step = (size + self.width - 1) // self.width * self.width
        for at in range(size):
            self.due.sources[at] = self.members[self.chosen[at]]
        self.due.stage, self.due.targets = GRAM, self.chosen
        self.due.n_sources = self.due.n_targets = size
        return 10 * a.size

    cdef double optimise_set(self) noexcept nogil:
        cdef WorkingSet* w = &self.working
        cdef double[MAX_SIZE] before
        cdef double middle = self.active.top / 2 + self.active.bottom / 2
        cdef int64_t at, i, n_steps, max_steps = 10 * w.size
        # Precision is wasted on a set while the rows outside it are still to move.
        cdef double share = 0.2 if w.size < self.active.size else 0.01
        cdef double goal = max(0.9 * self.tolerance, share * self.gap)
        for at in range(w.size):
            i = self.chosen[at]
            w.beta[at] = before[at] = self.dual.beta[i]
            w.low[at], w.high[at] = self.dual.low[i], self.dual.high[i]
            w.gradient[at] = self.dual.gradient[i] - middle
        if self.max_steps >= 0:
            max_steps = min(max_steps, self.max_steps - self.n_steps)
        if self.value_bytes == 4:
            n_steps = optimise(splat(<float>0), w, <const float*>w.gram, goal, max_steps)
        else:
            n_steps = optimise(splat(<double>0), w, <const double*>w.gram, goal, max_steps)
        self.n_steps += n_steps
        self.effort += max(n_steps, w.size)
        for at in range(w.size):
            self.dual.beta[self.chosen[at]] = w.beta[at]
        self.plan_update(UPDATE, self.chosen, before, w.size)
        self.is_stuck |= self.due.n_sources == 0  # the steps are lost in rounding
        return n_steps * (30 + 0.3 * w.size)

    cdef void plan_update(
        self, Stage stage, const int32_t* rows, const double* before, int64_t n
    ) noexcept nogil:
        """Make the active rows' gradient due for the changes of `rows` since `before`."""
        cdef Product* due = &self.due
        cdef int64_t at, i
        due.stage, due.n_sources = stage, 0
        due.targets, due.n_targets = self.active.order, self.active.size
        for at in range(n):
            due.sources[due.n_sources] = self.members[rows[at]]
            due.changes[due.n_sources] = self.dual.beta[rows[at]] - before[at]
            due.n_sources += due.changes[due.n_sources] != 0
        if self.is_linear:
            add_rows(&self.panel.sources.X, due.sources, due.changes, due.n_sources, self.weights)
        elif self.cache.ring and stage == UPDATE:
            for at in range(n):
                i = rows[at]
                # A row that has reached a bound seldom moves again.
                if self.dual.low[i] < self.dual.beta[i] < self.dual.high[i]:
                    reserve(&self.cache, self.members[i], self.value_bytes)

    cdef void multiply_panels(self, Panel* p, int64_t start, int64_t stop) noexcept nogil:
        cdef int64_t at, i
        start, stop = start * self.width, min(stop * self.width, self.due.n_targets)
        if self.is_linear and self.due.stage != GRAM:
            for at in range(start, stop):
                i = self.due.targets[at]
                self.dual.gradient[i] -= dot_row(&p.sources.X, self.members[i], self.weights)
            return
        for at from start <= at < stop by self.width:
            if self.value_bytes == 4:
                multiply_panel(self, p, at, <float*>self.working.gram)
            else:
                multiply_panel(self, p, at, <double*>self.working.gram)


cdef void multiply_panel(Solver s, Panel* p, int64_t first, real* gram) noexcept nogil:
    cdef const Product* due = &s.due
    cdef real[(BLOCK_ROWS + 2) * MAX_WIDTH] memory
    cdef real* block = <real*>aligned(memory)
    cdef int32_t[MAX_WIDTH] picks
    cdef vd[2 * TILE_VECTORS] sums
    cdef double[MAX_WIDTH] totals
    cdef Spots spots
    cdef int64_t at, i, r, n, n_first = 0, width = panel_width(sizeof(real))
    cdef int64_t n_picks = min(width, due.n_targets - first)
    for r in range(n_picks):
        picks[r] = s.members[due.targets[first + r]]
        n_first += due.targets[first + r] < s.n_first
    for r in range(width // WIDE_LANES):
        sums[r] = splat(<double>0)
    aim(p, picks, n_picks)
    if s.cache.ring:
        locate(&s.cache, p, n_first, &spots)
    for at from 0 <= at < due.n_sources by BLOCK_ROWS:
        n = min(<int64_t>BLOCK_ROWS, due.n_sources - at)
        if s.cache.ring:
            recall(&s.cache, p, &spots, due.sources + at, n, due.n_sources - at - n, block)
        else:
            compute(p, due.sources + at, n, block)
        if due.stage == GRAM:
            for i in range(n):
                memcpy(
                    gram + (at + i) * s.working.step + first, block + i * width,
                    width * sizeof(real),
                )
        else:
            for i in range(n):
                for r in range(width // WIDE_LANES):
                    sums[r] = fma(
                        load_wide(<const real*>block + i * width + r * WIDE_LANES),
                        splat(due.changes[at + i]), sums[r],
                    )
    release(p)
    if due.stage != GRAM:
        for r in range(width // WIDE_LANES):
            store(&totals[r * WIDE_LANES], sums[r])
        for r in range(n_picks):
            s.dual.gradient[due.targets[first + r]] -= totals[r]
