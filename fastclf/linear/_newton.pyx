"""Minimises  sum(weight * loss) + l1 * |w|_1 + l2 / 2 * |w|^2  in the primal.

The method is L-BFGS (Nocedal, 1980) on top of an estimate of the Hessian, which is renewed once
the passes since the last one have cost as much. With few columns that is Newton's method. With an
L1 penalty, steps stay within an orthant (Andrew and Gao, 2007). The hinge is rounded, and made
exact by the method of multipliers (Yan and Li, 2020).
"""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastclf._core.matrix cimport address, view
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.linear.curvature cimport Curvature, factor_block, set_diagonal, sum_block
from fastclf.linear.objective cimport (
    BLOCK_ROWS, HINGE, Objective, Totals, add_block, add_totals, is_by_class, scratch_size,
    weight_of, whole_blocks,
)
from fastclf.linear.products cimport add_scaled, dot
from fastclf.linear.steps cimport (
    MAX_PINS, PAIRS, Search, best_length, choose_direction, move, penalty, remember, steepest,
)
from fastclf.linear.vectors cimport LINE_BYTES, aligned

# Below this share of the objective, a change is lost in the rounding of its sum.
cdef double NOISE = 1e-14
cdef double CHEAP_WORK = 50_000


cdef class Newton:
    """One problem. `solve` leaves its answer in the array that it is given."""

    cdef Objective o
    cdef Curvature c
    cdef Search s
    cdef Watch watch
    cdef object job, memory, keep_alive
    cdef Totals totals
    cdef double value, total_weight, pass_work, unspent_work
    cdef int64_t n_chunks, sums_size, n_iter, max_iter
    cdef double* free_memory
    cdef double* sums  # by chunk: Totals, then the gradient
    cdef double* last_margins
    cdef bint allows_blocks

    def __init__(self, problem, columns, job):
        cdef Objective* o = &self.o
        data, settings = problem.data, problem.settings
        self.job, self.watch, self.keep_alive = job, watch(job), (problem, columns)
        o.X = view(data.X)
        o.y = <const int32_t*>address(data.y)
        o.row_weights = <const double*>address(data.weights)
        o.loss, o.n_outputs, o.label = settings.loss, problem.n_outputs, problem.label
        o.class_weight = problem.class_weights
        self.c.means = <const double*>address(columns.means)
        self.c.squares = <const double*>address(columns.squares)
        self.c.leverages = <const double*>address(columns.leverages)
        self.c.l2, self.s.l1 = settings.l2, settings.l1
        self.c.fit_intercept = settings.fit_intercept
        self.allows_blocks = self.c.leverages != NULL
        self.pass_work, self.n_chunks = columns.pass_work, columns.n_chunks
        cdef int64_t i, d = o.X.n_columns + 1
        cdef double spare_work = 8 * (self.pass_work + 20 * CHEAP_WORK)
        self.c.n_drawn = 8 * d + 1000 + <int64_t>(spare_work / (o.n_outputs * (d + 20.0)**2))
        if self.allows_blocks and self.s.l1[0]:
            self.s.max_pins = <int64_t>(4 * spare_work / (o.n_outputs * d * d))
            self.s.max_pins = min(self.s.max_pins, o.n_outputs * d, <int64_t>MAX_PINS)
        self.c.damping = 0 if self.c.l2[0] else 1e-4
        for i in range(o.X.n_rows):
            self.total_weight += weight_of(o, i)
        self._lay_out()  # from address 0, to learn the size
        self.memory = np.zeros(<size_t>self.free_memory + LINE_BYTES, np.uint8)
        self.free_memory = aligned(address(self.memory))
        self._lay_out()

    cdef double* _take(self, int64_t n) noexcept:
        cdef double* first = self.free_memory
        self.free_memory = <double*>(<size_t>first + whole_blocks(n + 8) * sizeof(double))
        return first

    cdef void _lay_out(self) noexcept:
        cdef Objective* o = &self.o
        cdef Search* s = &self.s
        cdef int64_t i, n = o.n_outputs, d = o.X.n_columns + 1, width = whole_blocks(d)
        s.size, s.n_outputs = d * n, n
        s.w, s.gradient, s.descent = self._take(s.size), self._take(s.size), self._take(s.size)
        s.direction, s.is_free = self._take(s.size), self._take(s.size)
        s.pins, self.c.inverses = self._take((s.max_pins + 1) * s.size), self._take(d)
        s.last_w, s.last_gradient = self._take(s.size), self._take(s.size)
        for i in range(PAIRS):
            s.moves[i], s.changes[i] = self._take(s.size), self._take(s.size)
        o.margins, self.last_margins = self._take(o.X.n_rows), self._take(o.X.n_rows)
        o.multipliers = self._take(o.X.n_rows if o.loss == HINGE else 0)
        self.sums_size = 8 + n * width
        self.sums = self._take(self.n_chunks * self.sums_size)
        self.c.rows = self._take(n + self.allows_blocks * (BLOCK_ROWS + 1) * width)
        self.c.blocks = self._take(self.allows_blocks * n * d * width)

    def solve(self, weights, multipliers, double tol, double slack, int64_t max_iter):
        """The iterations taken, and whether they were enough."""
        cdef double* w = <double*>address(weights)
        memcpy(self.s.w, w, self.s.size * sizeof(double))
        self.max_iter = max_iter
        if multipliers is not None and self.o.loss == HINGE:
            memcpy(self.o.multipliers, address(multipliers), self.o.X.n_rows * sizeof(double))
        with nogil:
            if self.o.loss == HINGE:
                converged = self._solve_hinge(slack)
            else:
                converged = self._descend(tol, slack)
        memcpy(w, self.s.w, self.s.size * sizeof(double))
        return self.n_iter, converged

    def add_chunk(self, int64_t chunk):
        cdef double* scratch
        memory = np.zeros(scratch_size(&self.o) * sizeof(double) + LINE_BYTES, np.uint8)
        scratch = aligned(address(memory))
        cdef int64_t block, n_blocks = whole_blocks(self.o.X.n_rows) // BLOCK_ROWS
        cdef double* sums = self.sums + chunk * self.sums_size
        with nogil:
            memset(sums, 0, self.sums_size * sizeof(double))
            for block in range(
                n_blocks * chunk // self.n_chunks, n_blocks * (chunk + 1) // self.n_chunks
            ):
                add_block(&self.o, block * BLOCK_ROWS, self.s.w, <Totals*>sums, sums + 8, scratch)
                if stopped(&self.watch):
                    break

    cdef int _evaluate(self) except -1 nogil:
        """Set the value, the gradient of its smooth part, and what is kept by row."""
        cdef int64_t j, k, n = self.o.n_outputs, d = self.o.X.n_columns
        cdef double* gradient = self.s.gradient
        cdef double* sums = self.sums + 8
        with gil:
            if self.pass_work < CHEAP_WORK:
                self.add_chunk(0)
            else:
                self.job.map(self.add_chunk, range(self.n_chunks), self.pass_work)
        self.totals = (<Totals*>self.sums)[0]
        for k in range(1, self.n_chunks):
            add_totals(&self.totals, (<Totals*>(self.sums + k * self.sums_size))[0])
            add_scaled(sums, 1, sums + k * self.sums_size, self.sums_size - 8)
        if is_by_class(&self.o):
            for j in range(d + 1):
                for k in range(n):
                    gradient[j * n + k] = sums[k * whole_blocks(d + 1) + j]
        else:
            memcpy(gradient, sums, self.s.size * sizeof(double))
        add_scaled(gradient, self.c.l2[0], self.s.w, d * n)
        add_scaled(gradient + d * n, self.c.l2[1], self.s.w + d * n, n)
        if not self.c.fit_intercept:
            memset(gradient + d * n, 0, n * sizeof(double))
        self.value = self.totals.loss + penalty(&self.s, &self.c)
        self.unspent_work += self.pass_work
        return 0

    def renew_class(self, int64_t k):
        cdef int64_t n_values = (BLOCK_ROWS + 1) * whole_blocks(self.o.X.n_columns + 1)
        memory = np.empty(n_values + self.o.X.n_rows + LINE_BYTES)
        cdef double* rows = aligned(address(memory))
        with nogil:
            self._renew_block(k, rows, rows + n_values)

    cdef void _renew_block(self, int64_t k, double* rows, double* curvatures) noexcept nogil:
        cdef Curvature c = self.c
        cdef Objective o = self.o
        c.rows, o.curvatures = rows, curvatures
        sum_block(&c, &o, self.s.w, k, &self.watch)
        factor_block(&c, &o, k, self.s.is_free if self.s.l1[0] else NULL, &self.watch)

    cdef int _renew_curvature(self) except -1 nogil:
        """Whether it was time to."""
        cdef int64_t n = self.o.n_outputs
        cdef double d = self.o.X.n_columns + 1, n_rows = min(self.totals.n_curved, self.c.n_drawn)
        cdef double work = n * d * d * (0.025 * n_rows + 0.02 * d) + 4 * (n > 1) * self.pass_work
        self.c.bend = max(self.totals.curvature, 1e-14 * self.total_weight)
        if not self.allows_blocks or work > (2 if n == 1 else 1) * self.unspent_work + CHEAP_WORK:
            set_diagonal(&self.c, self.o.X.n_columns)
            return False
        if n == 1:
            self._renew_block(0, self.c.rows, self.last_margins)  # needed only within a step
        else:
            with gil:
                self.job.map(self.renew_class, range(n), work)
        if n == 1 or not self.s.has_blocks:
            self.s.n_pairs = 0
        self.s.has_blocks, self.unspent_work = True, 0
        return True

    cdef int _descend(self, double tol, double slack) except -1 nogil:
        """Iterate until the mean gradient is within `tol` and the gain in sight within `slack`."""
        cdef Search* s = &self.s
        cdef double slope, gain, scale
        cdef bint is_newton
        s.n_pairs = 0
        self._evaluate()
        while self.value < INFINITY:
            slope = steepest(s)
            is_newton = self._renew_curvature() and s.n_outputs == 1
            gain = choose_direction(s, &self.c, &self.o)
            # Without a penalty, the objective of separable rows falls towards 0 for ever.
            scale = self.value + (0 if s.l1[0] or self.c.l2[0] else tol * self.total_weight)
            if gain <= NOISE * scale or slope <= tol * self.total_weight and gain <= scale * (
                min(slack, tol * tol) if is_newton else slack
            ):
                return True
            if self.n_iter == self.max_iter or stopped(&self.watch):
                return False
            self.n_iter += 1
            self.watch.done[0] = max(self.watch.done[0], self.n_iter)
            if self._step(gain):
                remember(s)
            elif s.n_pairs:
                s.n_pairs = 0
            else:
                return gain <= max(slack, 1e-10) * scale
        return False

    cdef int _step(self, double gain) except -1 nogil:
        """Move along the direction until the value falls enough, or stay and return False."""
        cdef Search* s = &self.s
        cdef double length = 1, before = self.value, expected
        cdef int attempt
        s.w, s.last_w = s.last_w, s.w
        s.gradient, s.last_gradient = s.last_gradient, s.gradient
        self.o.margins, self.last_margins = self.last_margins, self.o.margins
        for attempt in range(50):
            expected = move(s, length)
            self._evaluate()
            if expected > 0 and self.value <= before - 1e-4 * expected:
                if not self.c.l2[0]:  # nothing else keeps the blocks from being singular
                    self.c.damping *= 0.1 if length == 1 else 1 / length
                    self.c.damping = min(max(self.c.damping, 1e-12 if length == 1 else 1e-7), 1.0)
                return True
            if length * gain <= NOISE * before:
                break
            if s.n_outputs == 1 and attempt == 0 and self.value < INFINITY:
                length = best_length(s, &self.c, &self.o, self.last_margins)
            else:
                # The lowest point of the parabola through what is known, within limits.
                length *= min(0.5, max(0.1, 0.5 * expected / (self.value - before + expected)))
        memcpy(s.w, s.last_w, s.size * sizeof(double))
        self._evaluate()
        return False

    cdef double _most_gain(self) noexcept nogil:
        """A bound on what the weights can still gain, from the curvature of the penalty alone."""
        return dot(self.s.gradient, self.s.gradient, self.o.X.n_columns) / (2 * self.c.l2[0])

    cdef int _solve_hinge(self, double goal) except -1 nogil:
        """Solve rounded problems until the duality gap is within the share `goal` of the value."""
        cdef Objective* o = &self.o
        cdef double loss, gap, shortfall, pull, objective, least, slack = 1e-2
        cdef int64_t i, n_before
        cdef bint is_solved
        o.stiffness, goal = 0.5, max(goal, 1e-11)
        least = 0.1 * goal
        while True:
            n_before = self.n_iter
            self._descend(INFINITY, slack)
            loss = gap = 0
            for i in range(o.X.n_rows):
                shortfall = 1 - o.margins[i]
                pull = min(1.0, max(0.0, o.multipliers[i] + o.stiffness * shortfall))
                loss += weight_of(o, i) * max(0.0, shortfall)
                gap += weight_of(o, i) * (max(0.0, shortfall) - pull * shortfall)
                o.multipliers[i] = pull
            objective = loss + penalty(&self.s, &self.c)
            gap /= objective
            if self.n_iter >= self.max_iter or not fabs(gap) < INFINITY or stopped(&self.watch):
                return False
            if gap <= goal and slack <= 0.1 * goal:
                # The gap takes the rounded problem as solved. Without blocks, that may be far off.
                is_solved = self.s.has_blocks or self._most_gain() <= 1e3 * goal * objective
                if is_solved or least < NOISE:
                    return True
                least *= 0.1
            slack = max(min(0.5 * slack, 0.01 * gap), least)
            if self.n_iter - n_before < 10 + 40 * (not self.s.has_blocks):
                o.stiffness = min(3 * o.stiffness, 1e6)
            self.n_iter += self.n_iter == n_before
