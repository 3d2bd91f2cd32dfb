# The exponential and the logarithm of vectors, to within a few units in the last place.

from libc.stdint cimport int64_t

from fastclf._core.simd cimport (
    add, as_integer, as_real, divide, fma, maximum, minimum, mul, shift_left, shift_right, splat,
    sub, vd, vf, vl,
)

ctypedef fused reals:
    vf
    vd


cdef inline vd constant(double x) noexcept nogil:
    return splat(x)


cdef inline vd exponential(vd x) noexcept nogil:
    """exp(x) for x up to 700. It stops falling at exp(-400), well clear of slow subnormals."""
    cdef vd rounder = constant(6755399441055744.0 + 1023)  # 1.5 * 2^52 and the exponent's bias
    x = maximum(constant(-400), x)
    cdef vd biased = fma(x, constant(1.4426950408889634), rounder)
    cdef vd twos = sub(biased, rounder), series = constant(1.0 / 479001600)
    cdef double factorial = 479001600
    cdef int k
    x = fma(twos, constant(-0.6931471803691238), x)  # log(2) in two parts
    x = fma(twos, constant(-1.9082149292705877e-10), x)
    for k in range(12, 0, -1):
        factorial /= k
        series = fma(series, x, constant(1 / factorial))
    return mul(series, as_real(shift_left(as_integer(biased), 52)))


cdef inline vf exponential_float(vf x) noexcept nogil:
    """exp(x) for x up to 80. It stops falling at exp(-60)."""
    cdef vf rounder = splat(<float>(12582912 + 127))  # 1.5 * 2^23 and the exponent's bias
    x = maximum(splat(<float>-60), x)
    cdef vf biased = fma(x, splat(<float>1.4426950408889634), rounder)
    cdef vf twos = sub(biased, rounder), series = splat(<float>(1.0 / 720))
    cdef float factorial = 720
    cdef int k
    x = fma(twos, splat(<float>-0.6931471805599453), x)
    for k in range(6, 0, -1):
        factorial /= k
        series = fma(series, x, splat(<float>(1 / factorial)))
    return mul(series, as_real(shift_left(as_integer(biased), 23)))


cdef inline reals exponential_of(reals x) noexcept nogil:
    if reals is vf:
        return exponential_float(x)
    else:
        return exponential(x)


cdef inline reals hyperbolic_tangent(reals x, reals one) noexcept nogil:
    """Its error is absolute: a few units in the last place of 1."""
    cdef reals power
    if reals is vf:
        power = exponential_float(minimum(splat(<float>40), add(x, x)))
    else:
        power = exponential(minimum(constant(40), add(x, x)))
    return divide(sub(power, one), add(power, one))


cdef inline vd logarithm(vd x) noexcept nogil:
    """log(x) for finite x of at least 1."""
    cdef vl twos = shift_right(sub(as_integer(x), as_integer(constant(0.7071067811865476))), 52)
    cdef vd rest = as_real(sub(as_integer(x), shift_left(twos, 52))), big = constant(2.0**52)
    # log(rest) = 2 atanh(s)
    cdef vd s = divide(sub(rest, constant(1)), add(rest, constant(1))), series = constant(2.0 / 19)
    cdef int64_t k
    for k in range(17, 0, -2):
        series = fma(series, mul(s, s), constant(2.0 / k))
    cdef vd count = sub(as_real(add(twos, as_integer(big))), big)
    return fma(count, constant(0.6931471805599453), mul(series, s))
