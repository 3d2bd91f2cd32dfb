"""Coordinate descent on the dual of an L2-penalised SVM, with shrinking (Hsieh et al., 2008).

With w = sum(alpha * y * x), it maximises  sum(alpha) - |w|^2 / 2  for alpha between 0 and the
row's weight c. For the squared hinge, alpha has no upper bound and costs alpha^2 / 4c more.

Rows far from the origin all point one way, which would leave only tiny steps. So w's part along
their mean follows the sum only by a share, and from where it stood an epoch ago. That is the
method of multipliers for one coordinate. The part still to follow, squared, is in the duality gap.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.random cimport draw_below
from fastclf._core.simd cimport prefetch
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.linear.objective cimport HINGE
from fastclf.linear.products cimport row_add, row_dot
from fastclf.linear.vectors cimport Row, prefetch_row, stored_row

# Shuffled whole, so that an epoch reads these in order.
cdef struct Entry:
    int64_t row
    double alpha
    double cost  # c, with the sign of y
    double step  # 1 / the second derivative
    double along  # the row's part along the mean

cdef struct Dual:
    Matrix X
    Watch watch
    Entry* entries
    int64_t n_active
    double* w
    double one_squared  # of the intercept's constant column
    bint is_hinge
    double lowest  # the last epoch's extreme projected gradients
    double highest
    uint64_t seed
    double gap  # between primal and dual, over the last epoch's rows
    double alpha_sum
    double share
    double lag  # w's true part along the mean, less that of the sum in `w`


def solve(problem, rows, weights, multipliers, seed, double max_passes, job):
    """The passes' worth of rows visited, and if they sufficed."""
    data, settings = problem.data, problem.settings
    cdef const int32_t* y = <const int32_t*>address(data.y)
    cdef const double* row_weights = <const double*>address(data.weights)
    cdef const double* norms = <const double*>address(rows.lengths)
    cdef const double* alongs = <const double*>address(rows.alongs)
    cdef double* shares = <double*>address(multipliers)
    cdef double[2] class_weight = problem.class_weights
    cdef double cost, bend, full_gap = 0, slack = settings.slack
    cdef int64_t i, n = len(data.y), n_visits = 0, next_look = 0, max_iter = settings.max_iter
    cdef int32_t label = problem.label
    cdef bint is_full, converged = False
    memory = np.empty(n * sizeof(Entry), np.uint8)
    cdef Dual s = Dual(
        view(data.X), watch(job), <Entry*>address(memory), n, <double*>address(weights),
        settings.fit_intercept / settings.l2[1], settings.loss == HINGE, -INFINITY, INFINITY, seed,
        0, 0, rows.share, 0,
    )
    with nogil:
        for i in range(n):
            cost = class_weight[y[i] == label] * (row_weights[i] if row_weights else 1)
            bend = norms[i] - 1 + s.one_squared + (0 if s.is_hinge else 0.5 / cost)
            bend -= (1 - s.share) * alongs[i] * alongs[i]
            cost = cost if y[i] == label else -cost
            s.entries[i] = Entry(i, 0, cost, 1 / max(bend, 1e-15), alongs[i])
        while n_visits < min(max_iter, max_passes) * n and not stopped(&s.watch):
            is_full = s.n_active == n
            n_visits += s.n_active
            s.watch.done[0] = max(s.watch.done[0], n_visits // n)
            _shuffle(&s)
            s.lag *= 1 - s.share
            _epoch(&s)
            if is_full and s.gap <= slack * s.alpha_sum:
                converged = True
                break
            if is_full:
                full_gap, next_look = s.gap, n_visits + 10 * n
            # Precision on the active rows is wasted if others were set aside wrongly.
            if s.gap <= max(slack * s.alpha_sum, 1e-3 * full_gap) or n_visits > next_look:
                s.n_active, s.lowest, s.highest = n, -INFINITY, INFINITY
        for i in range(n):
            shares[s.entries[i].row] = s.entries[i].alpha / fabs(s.entries[i].cost)
    weights[:, 0] += s.lag * rows.axis
    return min((n_visits + n - 1) // n, max_iter), converged


cdef void _shuffle(Dual* s) noexcept nogil:
    cdef int64_t i, j
    cdef uint64_t seed = s.seed
    for i in range(1, s.n_active):
        j = draw_below(&seed, i + 1)
        s.entries[i], s.entries[j] = s.entries[j], s.entries[i]
    s.seed = seed


cdef void _epoch(Dual* s) noexcept nogil:
    """Visit the active rows, and set aside those that are firmly at a bound."""
    cdef Matrix X = s.X
    cdef Entry* entries = s.entries
    cdef int64_t at, n = s.n_active, n_kept = 0, d = X.n_columns
    cdef double slope, sign, bound, alpha, change, lowest = 0, highest = 0, gap = 0, gained = 0
    cdef double lag = s.lag, held_back = 1 - s.share
    cdef double above = s.highest if s.highest > 0 else INFINITY
    cdef double below = s.lowest if s.lowest < 0 else -INFINITY
    cdef Entry e
    cdef Row row
    for at in range(n):
        if X.row_starts and at + 16 < n:
            prefetch(X.row_starts + entries[at + 16].row)
            prefetch_row(&X, entries[at + 8].row)
        if stopped(&s.watch):
            return
        e = entries[at]
        row = stored_row(&X, e.row)
        sign, bound = copysign(1, e.cost), fabs(e.cost) if s.is_hinge else INFINITY
        slope = sign * (row_dot(row, s.w) + s.w[d] + lag * e.along) - 1
        if not s.is_hinge:
            slope += 0.5 * e.alpha / fabs(e.cost)
        if slope > above and e.alpha == 0 or slope < below and e.alpha == bound:
            continue
        alpha = min(max(e.alpha - slope * e.step, 0.0), bound)
        if alpha != e.alpha:
            lowest, highest = min(lowest, slope), max(highest, slope)
            if s.is_hinge:
                gap += slope * (e.alpha - bound * (slope < 0))
            else:
                gap += fabs(e.cost) * slope * slope
            gained += alpha - e.alpha
            change = sign * (alpha - e.alpha)
            row_add(s.w, change, row)
            s.w[d] += change * s.one_squared
            lag -= held_back * change * e.along
            e.alpha = alpha
        entries[at] = entries[n_kept]
        entries[n_kept] = e
        n_kept += 1
    s.n_active, s.lowest, s.highest = n_kept, lowest, highest
    s.gap, s.lag = gap + lag * lag / 2, lag
    s.alpha_sum += gained
