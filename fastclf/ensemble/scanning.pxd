# Scores every cut of a vector of columns. Few cuts come near the best so far, so stretches of bins
# are first screened without a division. The screen lets through whatever could win or tie.

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastclf._core.simd cimport (
    WIDE_LANES, add, as_integer, as_real, bit_and, bit_or, divide, fma, largest, less, load,
    maximum, minimum, mul, splat, sub, unzip, vd, vl, where_less,
)
from fastclf.ensemble.histograms cimport BIN_SIZE, MISSING_BIN, Scales, Sums, count_of, hessian_of

cdef enum:
    STRETCH = 8

cdef struct Terms:  # in the histograms' integers
    Scales scales
    double l2
    double min_hessian
    double level_prior  # Levels are ordered as if each had this much more hessian.
    int64_t min_rows_leaf
    const int32_t* n_bins  # by column
    const uint8_t* is_category

cdef struct Left:  # the sums up to a cut
    vl gradients  # added to the bits of `_offset`
    vl packed

cdef struct Limits:
    vl too_few  # the greatest packed sum with too few rows
    vl too_many  # the least with too many
    vl hessian_mask


cdef inline vd _offset() noexcept nogil:
    """An integer below 2^51 becomes a double by being added to the bits of this one."""
    return splat(<double>(1.5 * 2.0 ** 52))


cdef inline Left _past(Left left, const int64_t* sums) noexcept nogil:
    cdef vl a = load(sums), b = load(sums + WIDE_LANES)
    left.gradients = add(left.gradients, unzip(a, b, False))
    left.packed = add(left.packed, unzip(a, b, True))
    return left


cdef inline vd _hessians(Left left, Limits limits) noexcept nogil:
    cdef vl bits = bit_or(bit_and(left.packed, limits.hessian_mask), as_integer(_offset()))
    return sub(as_real(bits), _offset())


cdef inline vl _fits(Left left, Limits limits) noexcept nogil:
    """Negative where both sides have enough rows."""
    return bit_and(sub(limits.too_few, left.packed), sub(left.packed, limits.too_many))


cdef inline vd scan(
    const Terms* terms, const int64_t* bins, int64_t n_bins, Sums total, vl is_wanted,
    bint missing_left, double* least,
) noexcept nogil:
    """Each wanted column's best score, with 255 - cut as its lowest byte.

    Scores below `least` may be missed, and those that are found raise it.
    """
    cdef vl zero = splat(<int64_t>0), promise, tag
    cdef vd best = splat(<double>0), nothing = best, gl, gr, hl, hr, excess, score
    cdef Left ahead, left
    left.gradients, left.packed = as_integer(_offset()), zero
    if missing_left:
        left = _past(left, bins + MISSING_BIN * BIN_SIZE)
        if not less(zero, left.packed):
            return best
    cdef int64_t row = <int64_t>1 << terms.scales.hessian_bits
    cdef int64_t most = count_of(total, &terms.scales) - terms.min_rows_leaf
    if most < terms.min_rows_leaf:
        return best
    cdef Limits limits
    limits.too_few = splat(<int64_t>(terms.min_rows_leaf * row - 1))
    limits.too_many = where_less(zero, is_wanted, splat(<int64_t>((most + 1) * row)), zero)
    limits.hessian_mask = splat(<int64_t>(row - 1))
    cdef double hessian = hessian_of(total, &terms.scales), both = hessian + 2 * terms.l2
    cdef vd all_gradients = splat(<double>total.gradient), all_hessians = splat(hessian)
    cdef vd l2 = splat(terms.l2), min_hessian = splat(terms.min_hessian)
    # With a = H_left + l2 and the node's step s = -G / both, the score is
    #     both * (s^2 + (G_left + s a)^2 / (a (both - a))).
    cdef double step = -total.gradient / both
    cdef double bar = least[0] * (1 - 2e-13) / both - step * step
    cdef int64_t code, stop, start = 0
    while start < n_bins and less(left.packed, limits.too_many):
        stop, ahead, promise = min(start + STRETCH, n_bins), left, zero
        for code in range(start, stop):
            ahead = _past(ahead, bins + code * BIN_SIZE)
            hl = add(_hessians(ahead, limits), l2)
            gl = fma(hl, splat(step), sub(as_real(ahead.gradients), _offset()))
            excess = sub(mul(mul(hl, sub(splat(both), hl)), splat(bar)), mul(gl, gl))
            promise = bit_or(promise, bit_and(as_integer(excess), _fits(ahead, limits)))
        if less(promise, zero):
            for code in range(start, stop):
                left, tag = _past(left, bins + code * BIN_SIZE), splat(<int64_t>(255 - code))
                gl, hl = sub(as_real(left.gradients), _offset()), _hessians(left, limits)
                gr, hr = sub(all_gradients, gl), sub(all_hessians, hl)
                excess = as_real(where_less(_fits(left, limits), zero, as_integer(hl), zero))
                excess, hl, hr = minimum(excess, hr), add(hl, l2), add(hr, l2)
                score = divide(add(mul(mul(gl, gl), hr), mul(mul(gr, gr), hl)), mul(hl, hr))
                score = as_real(bit_or(bit_and(as_integer(score), splat(<int64_t>-256)), tag))
                best = maximum(where_less(excess, min_hessian, nothing, score), best)
            least[0] = max(least[0], largest(best))
            bar = least[0] * (1 - 2e-13) / both - step * step
        start, left = stop, ahead
    return best
