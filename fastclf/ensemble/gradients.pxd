# The log loss and its derivatives, for a block of rows. Nothing is fused, so every instruction set
# gives the same bits, and no row depends on another.

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastclf._core.simd cimport (
    LANES, absolute, add, as_integer, as_real, divide, load_first, maximum, mul, shift_left,
    splat, store, store_first, sub, vf, where_equal, where_less,
)

cdef enum:
    BLOCK = 1024

cdef struct Slope:
    float gradient
    float hessian

cdef struct Rows:  # those of one machine; the validation rows come last
    int64_t n_rows
    int64_t n_training
    int64_t first_row  # its place among the rows of all machines
    const uint8_t* by_column
    const uint8_t* by_row  # the same bins, each row padded to whole groups
    const int32_t* y
    const float* weights  # at most 1; NULL if all are equal
    bint is_binary
    int64_t n_outputs
    float* scores  # (outputs, rows)
    float* tops  # by row, the greatest score when the round began
    float* totals  # and the sum of exp(score - top)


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


cdef inline void normalise(const Rows* rows, int64_t start, int64_t stop) noexcept nogil:
    """Set the tops and totals. With two classes, the first has the score 0."""
    cdef int64_t k, n
    cdef vf top, total, scores
    while start < stop:
        n = min(LANES, stop - start)
        top = narrow(0) if rows.is_binary else load_first(rows.scores + start, n)
        for k in range(rows.n_outputs):
            top = maximum(top, load_first(rows.scores + k * rows.n_rows + start, n))
        total = decay(sub(narrow(0), top)) if rows.is_binary else narrow(0)
        for k in range(rows.n_outputs):
            scores = load_first(rows.scores + k * rows.n_rows + start, n)
            total = add(total, decay(sub(scores, top)))
        store_first(rows.tops + start, top, n)
        store_first(rows.totals + start, total, n)
        start += n


cdef inline void find_slopes(
    const Rows* rows, int32_t output, int64_t start, int64_t stop, Slope* slopes,
    int64_t* magnitudes,
) noexcept nogil:
    """Fill at most a block of slopes, and add 2^30 times their sizes to the two magnitudes."""
    cdef float[BLOCK] gradients, hessians
    cdef const float* scores = rows.scores + output * rows.n_rows
    cdef vf score, small, large, p, q, weights = narrow(1), zero = narrow(0)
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
            p = decay(sub(score, load_first(rows.tops + at, n)))
            p = divide(p, maximum(load_first(rows.totals + at, n), narrow(1)))
            q = sub(narrow(1), p)
        if rows.weights:
            weights = load_first(rows.weights + at, n)
        store(hessians + at - start, mul(mul(p, q), weights))
        p = as_real(where_equal(
            load_first(rows.y + at, n), splat(label), as_integer(sub(zero, q)), as_integer(p)
        ))
        store(gradients + at - start, mul(p, weights))
        at += n
    for i in range(stop - start):
        slopes[start + i].gradient, slopes[start + i].hessian = gradients[i], hessians[i]
    for i in range(stop - start):
        gradient_sum += <int32_t>(abs(gradients[i]) * <float>(1 << 30))
        hessian_sum += <int32_t>(hessians[i] * <float>(1 << 30))
    magnitudes[0] += gradient_sum
    magnitudes[1] += hessian_sum
