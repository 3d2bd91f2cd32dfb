"""Stochastic gradient descent on one-vs-rest problems, each of which stops by itself.

Each minimises  mean(weight * loss(y * (w.x + b))) + l1 * |w|_1 + l2 / 2 * |w|^2.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.watch cimport stopped, watch
from fastclf.linear.epoch cimport run_epoch, score_row, shuffle
from fastclf.linear.losses cimport PERCEPTRON, summed
from fastclf.linear.state cimport ADAPTIVE, PA1, Group, Problem, measure_norms, write_weights
from fastclf.linear.vectors cimport (
    LINE_BYTES,
    PARTS,
    Layout,
    Row,
    aligned,
    copy_weights,
    padded,
    read_row,
    squared_norm,
)

# The perceptron goes on while a margin of this share of a typical row's length is still possible.
cdef double FAIR_MARGIN = 1.0 / 250
cdef int64_t RADIUS_ROWS = 1000
cdef int64_t EPOCHS_PER_LOG = 256


cdef class Descent:
    """Owns the memory of one group of problems. Different groups may run on different threads."""

    cdef Group g
    cdef list keep_alive

    def __init__(self, plan, data, rows, held_out, labels, class_weights, job):
        cdef Group* g = &self.g
        cdef int64_t k, n = len(labels)
        order = rows.copy() if plan["shuffle"] else rows
        self.keep_alive = [data, order, held_out, job]
        g.plan = plan
        g.watch = watch(job)
        g.X = view(data.X)
        g.y = <const int32_t*>address(data.y)
        g.row_weights = <const double*>address(data.weights)
        g.order, g.n_rows = <int32_t*>address(order), len(order)
        g.held_out, g.n_held_out = <const int32_t*>address(held_out), len(held_out)
        self._allocate(n)
        for k in range(n):
            g.active[k] = k
            g.problems[k].label = labels[k]
            g.problems[k].class_weight = class_weights[k]
            g.problems[k].eta = g.plan.eta0
            g.problems[k].scale = 1
            g.problems[k].best = INFINITY

    cdef void _allocate(self, int64_t n) except *:
        cdef Group* g = &self.g
        cdef int64_t width = padded(g.X.n_columns), size = n * width * sizeof(double)
        g.layout = Layout(n, 1, n) if g.X.row_starts else Layout(n, width, 1)
        g.n_active = n
        g.active = <int32_t*>self._zeros(n * sizeof(int32_t))
        g.problems = <Problem*>self._zeros(n * sizeof(Problem))
        g.dots = self._zeros(n * PARTS * sizeof(double))
        g.raw = self._zeros(size)
        g.batch_raw = self._zeros(size) if g.plan.batch_size > 1 else g.raw
        if not g.X.row_starts:
            g.row_buffer = self._zeros(width * sizeof(double))
        if g.plan.first_averaged < INFINITY:
            g.sums = self._zeros(size)
        if g.plan.l1:
            g.batch_thresholds = self._zeros(n * sizeof(double))

    cdef double* _zeros(self, int64_t n_bytes) except NULL:
        # Two spare lines, so that no line is shared with another thread's group.
        memory = np.zeros(n_bytes + 2 * LINE_BYTES, np.uint8)
        self.keep_alive.append(memory)
        return aligned(address(memory))

    def start_from(self, coef, intercept):
        cdef Matrix source = view(coef)
        with nogil:
            copy_weights(&source, self.g.raw, self.g.layout)
            if self.g.batch_raw != self.g.raw:
                copy_weights(&source, self.g.batch_raw, self.g.layout)
        for k in range(self.g.layout.n_classes):
            self.g.problems[k].intercept = intercept[k]

    def run(self):
        """Mistakes and mean loss by epoch and problem, or None if a score was not finite."""
        cdef Group* g = &self.g
        cdef int64_t i, n_epochs = 0, n = g.layout.n_classes
        cdef double* entries
        cdef bint is_sound = True
        logs = []
        while g.n_active and n_epochs < g.plan.max_iter:
            log = np.empty((min(EPOCHS_PER_LOG, g.plan.max_iter - n_epochs), n, 2))
            entries = <double*>address(log)
            i = 0
            with nogil:
                while is_sound and g.n_active and i < EPOCHS_PER_LOG and n_epochs < g.plan.max_iter:
                    is_sound = _train_and_judge(g, n_epochs, entries + 2 * n * i)
                    i += 1
                    n_epochs += 1
                    # The bar follows the group that is furthest on.
                    g.watch.done[0] = max(g.watch.done[0], n_epochs)
            if not is_sound:
                return None
            logs.append(log[:i])
        return logs[0] if len(logs) == 1 else np.concatenate(logs)

    def all_stopped(self):
        return self.g.n_active == 0

    def write(self, coef, intercept, bint averaged):
        """Store the last or the averaged weights. False if they overflow."""
        cdef Matrix m = view(coef)
        cdef Layout to = Layout(m.n_rows, m.row_step, m.column_step)
        cdef bint fits
        cdef Problem* p
        cdef double b, largest = 3.4e38 if m.is_float32 else INFINITY
        with nogil:
            if m.is_float32:
                fits = write_weights(&self.g, averaged, <float*>m.values, to)
            else:
                fits = write_weights(&self.g, averaged, <double*>m.values, to)
        for k in range(to.n_classes):
            p = &self.g.problems[k]
            b = p.intercept_sum / p.n_averaged if averaged and p.n_averaged else p.intercept
            if not fabs(b) < largest:
                return False
            intercept[k] = b
        return fits


cdef bint _train_and_judge(Group* g, int64_t epoch, double* log) noexcept nogil:
    cdef int64_t k
    if g.plan.shuffle:
        shuffle(g)
    cdef bint may_be_last = g.plan.tol >= 0 or epoch == g.plan.max_iter - 1
    if not run_epoch(g, may_be_last) or (g.n_held_out and not _score_held_out(g)):
        return False
    for k in range(g.layout.n_classes):
        log[2 * k] = g.problems[k].mistakes
        log[2 * k + 1] = summed(&g.problems[k].losses) / g.n_rows
    if g.plan.tol >= 0:
        _retire_finished(g)
    return True


cdef bint _score_held_out(Group* g) noexcept nogil:
    """Set each problem's weighted accuracy on the held-out rows."""
    cdef int64_t a, at, i
    cdef double score, weight, total = 0
    cdef Problem* p
    cdef Row row
    for a in range(g.n_active):
        g.problems[g.active[a]].accuracy = 0
    for at in range(g.n_held_out):
        i = g.held_out[at]
        row = read_row(&g.X, i, g.row_buffer)
        score_row(g, &row)
        weight = g.row_weights[i] if g.row_weights else 1
        total += weight
        for a in range(g.n_active):
            p = g.problems + g.active[a]
            score = g.dots[g.active[a]] * p.scale + p.intercept
            if not fabs(score) < INFINITY or stopped(&g.watch):
                return False
            p.accuracy += weight * ((score > 0) == (g.y[i] == p.label))
    for a in range(g.n_active):
        g.problems[g.active[a]].accuracy /= total
    return True


cdef void _retire_finished(Group* g) noexcept nogil:
    cdef int64_t a, n_left = 0
    if not g.n_held_out and (g.plan.l1 or g.plan.l2 or g.plan.loss == PERCEPTRON):
        measure_norms(g)
    for a in range(g.n_active):
        if not _is_finished(g, g.problems + g.active[a]):
            g.active[n_left] = g.active[a]
            n_left += 1
    g.n_active = n_left


cdef bint _is_finished(Group* g, Problem* p) noexcept nogil:
    cdef bint is_perceptron = g.plan.loss == PERCEPTRON
    # An average goes on improving after the weights have come to rest.
    if is_perceptron and p.mistakes == 0 and not g.sums:
        return True
    cdef double objective = _objective(g, p)
    p.stale_epochs = p.stale_epochs + 1 if objective > p.best - g.plan.tol else 0
    p.best = min(p.best, objective)
    if p.stale_epochs < g.plan.n_iter_no_change:
        return False
    if is_perceptron and p.mistakes and not g.n_held_out and _may_be_separable(g, p):
        return False
    if g.plan.schedule == ADAPTIVE and p.eta > 1e-6:
        p.eta /= 5
        p.stale_epochs = 0
        return False
    return True


cdef double _objective(const Group* g, const Problem* p) noexcept nogil:
    if g.n_held_out:
        return -p.accuracy
    cdef double loss = summed(&p.losses) / g.n_rows
    if g.plan.schedule >= PA1:
        return loss
    return loss + g.plan.l1 * p.l1_norm + 0.5 * g.plan.l2 * p.squared_norm


cdef bint _may_be_separable(Group* g, const Problem* p) noexcept nogil:
    """Whether a fair margin is still possible.

    Each step of size s takes (w, b) at least s * margin further along the best separator's normal
    (Novikoff, 1962), so no margin exceeds |(w, b)| / (sum of steps).
    """
    if not g.radius:
        g.radius = _typical_length(g)
    cdef double length = sqrt(p.squared_norm + p.intercept * p.intercept)
    return length > FAIR_MARGIN * g.radius * p.step_sum


cdef double _typical_length(Group* g) noexcept nogil:
    """The root mean square length of evenly spaced rows, with the intercept's column of ones."""
    cdef int64_t i, n = min(g.X.n_rows, RADIUS_ROWS)
    cdef double total = 0
    cdef Row row
    for i in range(n):
        row = read_row(&g.X, i * g.X.n_rows // n, g.row_buffer)
        total += squared_norm(&row)
    return sqrt(total / n + g.plan.fit_intercept)
