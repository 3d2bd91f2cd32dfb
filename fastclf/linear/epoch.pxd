# One pass of gradient descent over the rows, for all of a group's classes at once.

from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.random cimport draw_below
from fastclf._core.simd cimport prefetch
from fastclf._core.watch cimport stopped
from fastclf.linear.losses cimport LossSum, curvature, descent
from fastclf.linear.state cimport ADAPTIVE, INVSCALING, OPTIMAL, PA1, Group, Plan, Problem, rescale
from fastclf.linear.vectors cimport (
    Layout,
    Row,
    add_row,
    dense_dots,
    prefetch_row,
    read_row,
    sparse_dots,
    squared_norm,
    stored_row,
)

cdef enum:
    OWN_ROWS = 512


cdef inline void score_row(Group* g, const Row* row) noexcept nogil:
    cdef int64_t k = g.active[0]
    if row.columns and g.n_active == 1:
        sparse_dots(
            row, g.batch_raw + k, Layout(1, 1, g.layout.column_step),
            g.batch_thresholds + k if g.batch_thresholds else NULL, g.dots + k,
        )
    elif row.columns:
        sparse_dots(row, g.batch_raw, g.layout, g.batch_thresholds, g.dots)
    else:
        dense_dots(row, g.batch_raw, g.active, g.n_active, g.batch_thresholds, g.dots)


cdef inline void shuffle(Group* g) noexcept nogil:
    cdef int64_t i, j
    cdef int32_t* order = g.order
    seed = g.plan.seed
    for i in range(1, g.n_rows):
        j = draw_below(&seed, i + 1)
        order[i], order[j] = order[j], order[i]
        if i & 0xFFFF == 0 and stopped(&g.watch):
            break
    g.plan.seed = seed


cdef inline int64_t _rows_ahead(const Group* g) noexcept nogil:
    """How far to prefetch: about 4 kB hides the latency of memory."""
    if g.X.row_starts:
        return 4
    return min(24, 1 + 4096 // (g.X.n_columns * (4 if g.X.is_float32 else 8)))


cdef inline void _look_ahead(const Group* g, int64_t at, int64_t ahead) noexcept nogil:
    if at + 2 * ahead >= g.n_rows:
        return
    cdef int64_t i = g.order[at + ahead]
    prefetch_row(&g.X, i)
    prefetch(g.y + i)
    if g.row_weights:
        prefetch(g.row_weights + i)
    if g.X.row_starts:
        prefetch(g.X.row_starts + g.order[at + 2 * ahead])


cdef inline double _rate(const Plan* plan) noexcept nogil:
    if plan.schedule == OPTIMAL:
        # Bottou's 1 / (alpha (t0 + t)), with the t0 that makes the first rate eta0.
        return plan.eta0 / (1 + plan.eta0 * plan.alpha * (plan.t - 1))
    if plan.schedule == INVSCALING:
        return plan.eta0 / (sqrt(plan.t) if plan.power_t == 0.5 else pow(plan.t, plan.power_t))
    return plan.eta0


cdef inline void _begin_step(Group* g, int64_t k, double eta) noexcept nogil:
    """Apply the penalties, but keep what the batch is scored with."""
    cdef Problem* p = g.problems + k
    p.batch_scale = p.scale
    p.batch_intercept = p.intercept
    if g.plan.schedule != ADAPTIVE:
        p.eta = eta
    if g.plan.l2:
        p.scale *= max(0.0, 1 - p.eta * g.plan.l2)
        if p.scale < 1e-9:
            rescale(g, k)
    if g.plan.l1:
        p.threshold += p.eta * g.plan.l1 / p.scale


cdef inline void _end_step(Group* g) noexcept nogil:
    cdef int64_t a
    cdef Problem* p
    if g.batch_thresholds:
        for a in range(g.n_active):
            g.batch_thresholds[g.active[a]] = g.problems[g.active[a]].threshold
    if g.plan.t >= g.plan.first_averaged:
        for a in range(g.n_active):
            p = g.problems + g.active[a]
            p.n_averaged += 1
            p.scale_sum += p.scale
            p.threshold_sum += p.scale * p.threshold
            p.intercept_sum += p.intercept
    g.plan.t += 1


cdef inline void _publish(Group* g, int64_t start, int64_t stop) noexcept nogil:
    """Let the next batch see the weights that rows start to stop of the order have changed."""
    cdef int64_t at, i, k, first, n = g.layout.n_classes
    cdef Row row
    if not g.X.row_starts:
        memcpy(g.batch_raw, g.raw, n * g.layout.class_step * sizeof(double))
    elif g.was_rescaled or stop - start > g.X.n_columns:
        memcpy(g.batch_raw, g.raw, n * g.X.n_columns * sizeof(double))
    else:
        for at in range(start, stop):
            row = stored_row(&g.X, g.order[at])
            for i in range(row.length):
                first = row.columns[i] * n
                for k in range(first, first + n):
                    g.batch_raw[k] = g.raw[k]
    g.was_rescaled = False


cdef inline double _bounded_rate(
    const Plan* plan, double eta, double z, double norm, double weight
) noexcept nogil:
    """The rate for schedules that depend on the row's squared norm."""
    if plan.schedule == OPTIMAL:
        # This schedule starts so high that a squared loss would diverge. Never overshoot.
        return min(eta, 1 / (curvature(plan.loss) * weight * (norm + plan.fit_intercept)))
    if plan.schedule == PA1:  # Crammer et al. (2006)
        return min(eta, (1 - z) / norm) if norm else 0
    return (1 - z) / (norm + 0.5 / eta)


cdef inline bint _learn_row(Group* g, int64_t i, bint begins_step, double share) noexcept nogil:
    """False if a score is not finite or the weights diverge."""
    cdef const Plan* plan = &g.plan
    cdef Row row = read_row(&g.X, i, g.row_buffer)
    cdef bint is_positive, is_bounded = plan.schedule >= PA1 or (
        plan.schedule == OPTIMAL and curvature(plan.loss) > 0
    )
    cdef double eta = _rate(plan), norm = squared_norm(&row) if is_bounded else 0
    cdef double row_weight = g.row_weights[i] if g.row_weights else 1
    cdef double sign, z, slope, weight, step
    cdef int32_t label = g.y[i]
    cdef int64_t a, k, first
    cdef Problem* p
    score_row(g, &row)
    for a in range(g.n_active):
        k = g.active[a]
        p = g.problems + k
        if begins_step:
            _begin_step(g, k, eta)
        is_positive = label == p.label
        sign = 2 * is_positive - 1
        z = sign * (g.dots[k] * p.batch_scale + p.batch_intercept)
        if not fabs(z) < INFINITY:
            return False
        p.mistakes += z <= 0
        slope = descent(plan.loss, z, plan.epsilon, &p.losses)
        if slope == 0:
            continue
        if fabs(slope) > 1e12:  # a score this far from its target of 1 or -1
            return False
        weight = row_weight * p.class_weight[is_positive]
        step = _bounded_rate(plan, p.eta, z, norm, weight) if is_bounded else p.eta
        step = slope * (step * weight * share)
        p.step_sum += step
        step *= sign
        if plan.fit_intercept:
            p.intercept += step
        if plan.l2:
            step /= p.scale
        first = k * g.layout.class_step
        add_row(&row, step, g.raw + first, g.layout.column_step)
        if p.scale_sum:
            add_row(&row, -step * p.scale_sum, g.sums + first, g.layout.column_step)
    return True


cdef inline bint _learn_apart(Group* g, int64_t n) noexcept nogil:
    """Each class learns the epoch's last n rows in an order of its own.

    In one order, the last rows would raise one class just as they lower the others. Those errors
    add up in the argmax, which costs two points of accuracy on Fashion-MNIST.
    """
    cdef int32_t[OWN_ROWS] order
    cdef int32_t* active = g.active
    cdef int64_t a, at, j, n_active = g.n_active
    cdef double t = g.plan.t
    cdef uint64_t seed
    cdef bint is_sound = True
    g.n_active = 1
    for a in range(n_active):
        g.active, g.plan.t = active + a, t
        seed = g.plan.seed ^ <uint64_t>(g.problems[active[a]].label + 1) << 32
        memcpy(order, g.order + g.n_rows - n, n * sizeof(int32_t))
        for at in range(n):
            j = at + draw_below(&seed, n - at)
            order[at], order[j] = order[j], order[at]
            is_sound = is_sound and not stopped(&g.watch) and _learn_row(g, order[at], True, 1)
            _end_step(g)
    g.active, g.n_active = active, n_active
    return is_sound


cdef inline bint run_epoch(Group* g, bint may_be_last) noexcept nogil:
    """False after Ctrl-C, or as for `_learn_row`."""
    cdef int64_t a, at, stop, start = 0, ahead = _rows_ahead(g)
    cdef int64_t n_own = min(OWN_ROWS, g.n_rows) if may_be_last and g.plan.ends_apart else 0
    cdef double share
    for a in range(g.n_active):
        g.problems[g.active[a]].losses = LossSum(0, 1)
        g.problems[g.active[a]].mistakes = 0
    while start < g.n_rows - n_own:
        stop = min(start + g.plan.batch_size, g.n_rows)
        share = 1.0 / (stop - start) if g.plan.batch_size > 1 else 1
        for at in range(start, stop):
            _look_ahead(g, at, ahead)
            if stopped(&g.watch) or not _learn_row(g, g.order[at], at == start, share):
                return False
        _end_step(g)
        if g.batch_raw != g.raw:
            _publish(g, start, stop)
        start = stop
    return not n_own or _learn_apart(g, n_own)
