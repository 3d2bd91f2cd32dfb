# The log loss and its derivatives, for a block of rows. Nothing is fused, so every instruction set
# gives the same bits, and no row depends on another.

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastclf._core.elementary cimport logarithm
from fastclf._core.simd cimport (
    LANES, WIDE_LANES, absolute, add, as_integer, as_real, divide, load, load_first, load_wide,
    maximum, mul, shift_left, splat, store, sub, truncate, vf, where_equal, where_less,
)
from fastclf.ensemble.histograms cimport Layout
from fastclf.ensemble.skipping cimport Sheet

cdef enum:
    BLOCK = 1024

cdef struct Rows:  # those of one machine; the validation rows come last
    int64_t n_rows
    int64_t n_training
    int64_t first_row  # its place among the rows of all machines
    const uint8_t* by_column
    const uint8_t* by_row  # the same bins, padded to whole groups; see `row_step`
    Layout layout
    Sheet* sheets
    const int32_t* y
    const float* weights  # at most 1; NULL if all are equal
    bint is_binary
    int64_t n_outputs
    float* scores  # (outputs, rows)
    float* tops  # by row, the greatest score when the round began; unused for two classes
    float* totals  # and the sum of exp(score - top)
    double* losses  # by block, of the rows that train and of those that validate


cdef inline vf narrow(float x) noexcept nogil:
    return splat(x)


cdef inline vf decay(vf x) noexcept nogil:
    """exp(x) for x up to 0, in single precision. It stops falling at exp(-40)."""
    cdef vf rounder = narrow(12582912.0 + 127)  # 1.5 * 2^23 and the exponent's bias
    x = maximum(x, narrow(-40))
    cdef vf biased = add(mul(x, narrow(1.44269504)), rounder), twos = sub(biased, rounder)
    x = sub(sub(x, mul(twos, narrow(0.693359375))), mul(twos, narrow(-2.12194440e-4)))
    cdef vf low = add(narrow(0.5), mul(x, narrow(1.0 / 6))), square = mul(x, x)
    cdef vf high = add(narrow(1.0 / 24), mul(x, add(narrow(1.0 / 120), mul(x, narrow(1.0 / 720)))))
    cdef vf series = add(add(narrow(1), x), mul(square, add(low, mul(square, high))))
    return mul(series, as_real(shift_left(as_integer(biased), 23)))


cdef inline void begin_block(const Rows* rows, int64_t block, bint scores_loss) noexcept nogil:
    """Prepare these rows for a round. With two classes, the first has the score 0."""
    cdef float[2][BLOCK] own
    cdef int64_t i, k, n, at, start = block * BLOCK, size = min(BLOCK, rows.n_rows - start)
    cdef float* tops = &own[0][0] if rows.is_binary else rows.tops + start
    cdef float* totals = &own[1][0] if rows.is_binary else rows.totals + start
    cdef const float* scores = rows.scores + start
    cdef vf top, total
    for i in range((size + LANES - 1) // LANES):
        at, n = i * LANES, min(LANES, size - i * LANES)
        top = load_first(scores + at, n)
        if rows.is_binary:
            top, total = maximum(top, narrow(0)), decay(sub(narrow(0), absolute(top)))
            total = add(total, narrow(1))
        else:
            for k in range(1, rows.n_outputs):
                top = maximum(top, load_first(scores + k * rows.n_rows + at, n))
            total = narrow(0)
            for k in range(rows.n_outputs):
                total = add(total, decay(sub(load_first(scores + k * rows.n_rows + at, n), top)))
        store(tops + at, top)
        store(totals + at, total)
    if scores_loss:
        _score_block(rows, block, size, tops, totals)


cdef inline void _score_block(
    const Rows* rows, int64_t block, int64_t n, const float* tops, const float* totals
) noexcept nogil:
    cdef double[BLOCK] losses
    cdef int64_t i, start = block * BLOCK, n_training = max(0, min(rows.n_training - start, n))
    cdef const float* scores = rows.scores + start
    cdef const int32_t* y = rows.y + start
    for i in range((n + WIDE_LANES - 1) // WIDE_LANES):
        store(losses + i * WIDE_LANES, logarithm(load_wide(totals + i * WIDE_LANES)))
    if rows.is_binary:
        for i in range(n):
            losses[i] += <double>tops[i] - scores[i] * y[i]
    else:
        for i in range(n):
            losses[i] += <double>tops[i] - scores[y[i] * rows.n_rows + i]
    for i in range(n if rows.weights else 0):
        losses[i] *= rows.weights[start + i]
    rows.losses[2 * block] = _sum(losses, n_training)
    rows.losses[2 * block + 1] = _sum(losses + n_training, n - n_training)


cdef inline double _sum(const double* values, int64_t n) noexcept nogil:
    cdef double[8] sums = [0] * 8
    cdef int64_t i, j
    for i in range(n // 8):
        for j in range(8):
            sums[j] += values[8 * i + j]
    for i in range(n - n % 8, n):
        sums[0] += values[i]
    for j in range(1, 8):
        sums[0] += sums[j]
    return sums[0]


cdef inline vf hessians_of(vf gradients) noexcept nogil:
    """p (1 - p), as a gradient is p or p - 1. That saves storing and fetching them."""
    return mul(absolute(gradients), sub(narrow(1), absolute(gradients)))


cdef inline void find_gradients(
    const Rows* rows, int32_t output, int64_t start, int64_t stop, float* gradients,
    int64_t* magnitudes,
) noexcept nogil:
    """Fill at most a block, unweighted. The magnitudes get 2^30 times the weighted sizes."""
    cdef int32_t[2][BLOCK] sizes
    cdef const float* scores = rows.scores + output * rows.n_rows
    cdef vf score, small, large, p, q, weights = narrow(1 << 30), zero = narrow(0)
    cdef int64_t i, n, at = start, gradient_sum = 0, hessian_sum = 0
    cdef int32_t label = 1 if rows.is_binary else output
    while at < stop:
        n = min(LANES, stop - at)
        score = load_first(scores + at, n)
        if rows.is_binary:  # Both chances keep their precision, however close to 0.
            small = decay(sub(zero, absolute(score)))
            large = divide(narrow(1), add(narrow(1), small))
            small = mul(small, large)
            p, q = where_less(score, zero, small, large), where_less(score, zero, large, small)
        else:
            p = decay(sub(score, load(rows.tops + at)))
            p = divide(p, maximum(load(rows.totals + at), narrow(1)))
            q = sub(narrow(1), p)
        p = as_real(where_equal(
            load_first(rows.y + at, n), splat(label), as_integer(sub(zero, q)), as_integer(p)
        ))
        store(gradients + at, p)
        if rows.weights:
            weights = mul(load_first(rows.weights + at, n), narrow(1 << 30))
        store(sizes[0] + at - start, truncate(mul(absolute(p), weights)))
        store(sizes[1] + at - start, truncate(mul(hessians_of(p), weights)))
        at += n
    for i in range(stop - start):
        gradient_sum += sizes[0][i]
        hessian_sum += sizes[1][i]
    magnitudes[0] += gradient_sum
    magnitudes[1] += hessian_sum
