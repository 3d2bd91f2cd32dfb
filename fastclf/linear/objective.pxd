# The loss term of a convex model and its gradient, in one pass over blocks of rows.
#
# Weights are a (columns + 1) x outputs matrix whose last row holds the intercepts. There is one
# output, or for the multinomial loss one per class.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf._core.elementary cimport constant, exponential, logarithm
from fastclf._core.matrix cimport Matrix
from fastclf._core.panels cimport TILE_ROWS, multiply, pack, panel_width
from fastclf._core.simd cimport (
    WIDE_LANES, absolute, add, count_bits, divide, fma, less, load, maximum, minimum, mul,
    prefetch, splat, store, sub, total, vd, where_equal, where_less,
)
from fastclf.linear.products cimport prefetch_weights, row_add, row_dot, sparse_add, sparse_scores
from fastclf.linear.vectors cimport prefetch_row, read_row, stored_row

# In the order of LOSSES in convex.py.
cdef enum:
    LOGISTIC
    SQUARED_HINGE
    HINGE

cdef enum:
    BLOCK_ROWS = 32  # a multiple of every panel width
    PANEL_DEPTH = 64  # keeps a panel in L1

cdef struct Objective:
    Matrix X
    const int32_t* y
    const double* row_weights
    int loss
    int64_t n_outputs
    int32_t label  # the positive class of a single output
    double[2] class_weight  # of the other rows and of that class, with the factor C
    double stiffness  # these two round the hinge's corner
    double* multipliers
    double* margins  # by row: y * score, or the log of the sum of exp(scores)
    double* curvatures  # by row: the weighted second derivative, while a block is summed

cdef struct Totals:
    double loss
    double curvature  # the mean over the outputs
    double n_curved


cdef inline int64_t whole_blocks(int64_t n) noexcept nogil:
    return (n + BLOCK_ROWS - 1) & -BLOCK_ROWS


cdef inline double weight_of(const Objective* o, int64_t i) noexcept nogil:
    return o.class_weight[o.y[i] == o.label] * (o.row_weights[i] if o.row_weights else 1)


cdef inline void _block_weights(const Objective* o, int64_t first, double* out) noexcept nogil:
    cdef int64_t r, count = min(<int64_t>BLOCK_ROWS, o.X.n_rows - first)
    cdef double negative = o.class_weight[0], positive = o.class_weight[1]
    cdef int32_t label = o.label
    for r in range(count):
        out[r] = positive if o.y[first + r] == label else negative
    if o.row_weights:
        for r in range(count):
            out[r] *= o.row_weights[first + r]
    for r in range(count, BLOCK_ROWS):
        out[r] = 0


cdef inline Totals weigh(
    const Objective* o, int64_t first, const double* margins, double* pulls, double* curvatures
) noexcept nogil:
    """A block's weighted losses. A pull is minus the derivative by the margin."""
    cdef double[BLOCK_ROWS] weights
    cdef vd zero = constant(0), one = constant(1), losses = zero, bends = zero
    cdef vd z, odds, share, loss, pull, bend, weight
    cdef int64_t r, n_curved = 0
    _block_weights(o, first, weights)
    for r from 0 <= r < BLOCK_ROWS by WIDE_LANES:
        z = load(margins + r)
        if o.loss == LOGISTIC:
            odds = exponential(sub(zero, absolute(z)))
            share = divide(one, add(one, odds))
            # The second term is what rounding 1 + odds lost.
            loss = fma(sub(odds, sub(add(one, odds), one)), share, logarithm(add(one, odds)))
            loss = sub(loss, minimum(zero, z))
            pull = mul(where_less(z, zero, one, odds), share)
            bend = mul(mul(odds, share), share)
        elif o.loss == SQUARED_HINGE:
            pull = maximum(zero, sub(one, z))
            loss, bend = mul(pull, pull), where_less(z, one, constant(2), zero)
            pull = add(pull, pull)
        else:
            share = fma(splat(o.stiffness), sub(one, z), load(o.multipliers + first + r))
            pull = minimum(one, maximum(zero, share))
            loss = mul(mul(pull, fma(pull, constant(-0.5), share)), splat(1 / o.stiffness))
            bend = where_equal(pull, share, splat(o.stiffness), zero)
        weight = load(&weights[r])
        bend = mul(weight, bend)
        losses, bends = fma(weight, loss, losses), add(bends, bend)
        n_curved += count_bits(less(zero, bend))
        store(pulls + r, mul(weight, pull))
        store(curvatures + r, bend)
    return Totals(total(losses), total(bends), n_curved)


cdef inline Totals _single_block(
    const Objective* o, int64_t first, int64_t count, const double* w, double* gradient
) noexcept nogil:
    cdef double[BLOCK_ROWS] signs, pulls, curvatures
    cdef int32_t[BLOCK_ROWS] pulling
    cdef int64_t r, at, n_pulling = 0, d = o.X.n_columns
    cdef bint looks_ahead = not o.X.row_starts and d <= 256 and first + 2 * count <= o.X.n_rows
    cdef double pull, net = 0
    cdef Matrix X = o.X
    for r in range(count):
        if looks_ahead:
            prefetch_row(&X, first + count + r)
        signs[r] = 2 * (o.y[first + r] == o.label) - 1
        o.margins[first + r] = signs[r] * (row_dot(stored_row(&X, first + r), w) + w[d])
    cdef Totals totals = weigh(o, first, o.margins + first, pulls, curvatures)
    for r in range(count):
        pulling[n_pulling] = r
        n_pulling += pulls[r] != 0
    for at in range(n_pulling):
        r = pulling[at]
        pull = signs[r] * pulls[r]
        net += pull
        row_add(gradient, -pull, stored_row(&X, first + r))
    gradient[d] -= net
    return totals


cdef inline Totals _softmax(
    const Objective* o, int64_t first, int64_t count, const double* intercepts, double* scores
) noexcept nogil:
    """Turn a block's outputs x rows scores into the derivatives of the loss by them."""
    cdef double[BLOCK_ROWS] weights
    cdef int64_t r, k, n = o.n_outputs
    cdef vd top, sums, value, weight, share, bends = constant(0)
    cdef double[BLOCK_ROWS] own
    cdef double loss = 0
    _block_weights(o, first, weights)
    for r in range(count):
        own[r] = scores[o.y[first + r] * BLOCK_ROWS + r] + intercepts[o.y[first + r]]
    for r from 0 <= r < BLOCK_ROWS by WIDE_LANES:
        top, sums, weight = constant(-INFINITY), constant(0), load(&weights[r])
        for k in range(n):
            top = maximum(top, add(load(scores + k * BLOCK_ROWS + r), splat(<double>intercepts[k])))
        for k in range(n):
            value = add(load(scores + k * BLOCK_ROWS + r), splat(<double>intercepts[k]))
            value = exponential(sub(value, top))
            sums = add(sums, value)
            store(scores + k * BLOCK_ROWS + r, value)
        store(o.margins + first + r, add(top, logarithm(sums)))
        sums = divide(constant(1), sums)
        for k in range(n):
            share = mul(load(scores + k * BLOCK_ROWS + r), sums)
            store(scores + k * BLOCK_ROWS + r, mul(share, weight))
            bends = fma(mul(share, weight), sub(constant(1), share), bends)
    for r in range(count):
        loss += weights[r] * (o.margins[first + r] - own[r])
        scores[o.y[first + r] * BLOCK_ROWS + r] -= weights[r]
    return Totals(loss, total(bends) / n, count)


cdef inline Totals _multinomial_block(
    const Objective* o, int64_t first, int64_t count, const double* w, double* gradient,
    double* scratch,
) noexcept nogil:
    cdef int64_t r, j, k, part, depth, n = o.n_outputs, d = o.X.n_columns
    cdef int64_t width = whole_blocks(d + 1), step = panel_width(sizeof(double))
    cdef double* scores = scratch
    cdef double* rows = scores + n * BLOCK_ROWS
    cdef double* panel = rows + BLOCK_ROWS * width
    cdef int64_t share, row_bytes = d * (4 if o.X.is_float32 else 8)
    cdef const char* ahead
    cdef Totals totals
    if o.X.row_starts:
        memset(scores, 0, n * BLOCK_ROWS * sizeof(double))
        for r in range(count):
            if r + 1 < count:
                prefetch_weights(stored_row(&o.X, first + r + 1), w, n)
            sparse_scores(stored_row(&o.X, first + r), w, n, rows)
            for k in range(n):
                scores[k * BLOCK_ROWS + r] = rows[k]
        totals = _softmax(o, first, count, w + d * n, scores)
        for r in range(count):
            for k in range(n):
                rows[k] = scores[k * BLOCK_ROWS + r]
                gradient[d * n + k] += rows[k]
            if r + 1 < count:
                prefetch_weights(stored_row(&o.X, first + r + 1), gradient, n)
            sparse_add(gradient, rows, n, stored_row(&o.X, first + r))
        return totals
    for r in range(count):
        read_row(&o.X, first + r, rows + r * width)
        rows[r * width + d] = 1
    for part in range(BLOCK_ROWS // step):
        for j from 0 <= j < d by PANEL_DEPTH:
            depth = min(d - j, <int64_t>PANEL_DEPTH)
            pack(rows + part * step * width + j, width, 1, step, depth, panel)
            for k from 0 <= k < n by TILE_ROWS:
                multiply(
                    <double*>w + j * n + k, 1, n, min(n - k, <int64_t>TILE_ROWS), panel, step,
                    depth, scores + k * BLOCK_ROWS + part * step, BLOCK_ROWS, j > 0,
                )
    totals = _softmax(o, first, count, w + d * n, scores)
    # Fetch the next block a little at a time, while the products keep the core busy.
    ahead = <const char*>o.X.values + (first + count) * row_bytes
    share = BLOCK_ROWS * row_bytes // ((d // step + 1) * ((n - 1) // TILE_ROWS + 1))
    for part in range(d // step + 1):
        for k from 0 <= k < n by TILE_ROWS:
            if first + 2 * BLOCK_ROWS <= o.X.n_rows:
                for j from 0 <= j < share by 64:
                    prefetch(ahead + j)
                ahead += share
            multiply(
                scores + k * BLOCK_ROWS, BLOCK_ROWS, 1, min(n - k, <int64_t>TILE_ROWS),
                rows + part * step, width, count, gradient + k * width + part * step, width, True,
            )
    return totals


cdef inline bint is_by_class(const Objective* o) noexcept nogil:
    """Whether `add_block` sums the gradient as outputs x whole_blocks(columns + 1)."""
    return o.n_outputs > 1 and not o.X.row_starts


cdef inline int64_t scratch_size(const Objective* o) noexcept nogil:
    if is_by_class(o):
        return BLOCK_ROWS * (o.n_outputs + 2 * whole_blocks(o.X.n_columns + 1))
    return (BLOCK_ROWS + 1) * o.n_outputs + BLOCK_ROWS


cdef inline void add_block(
    const Objective* o, int64_t first, const double* w, Totals* totals, double* gradient,
    double* scratch,
) noexcept nogil:
    """Add the block that starts at row `first`. `scratch` must have started as zeros."""
    cdef int64_t count = min(<int64_t>BLOCK_ROWS, o.X.n_rows - first)
    if o.n_outputs == 1:
        add_totals(totals, _single_block(o, first, count, w, gradient))
    else:
        add_totals(totals, _multinomial_block(o, first, count, w, gradient, scratch))


cdef inline void add_totals(Totals* totals, Totals more) noexcept nogil:
    totals.loss += more.loss
    totals.curvature += more.curvature
    totals.n_curved += more.n_curved
