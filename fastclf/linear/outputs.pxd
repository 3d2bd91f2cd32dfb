# From the scores of a strip of rows to labels or probabilities, with one row in each lane.
# Class k's scores are scores[k * step:][:count], and `step` is a multiple of WIDE_LANES.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from fastclf._core.elementary cimport constant, exponential
from fastclf._core.simd cimport (
    WIDE_LANES, absolute, add, divide, load, maximum, minimum, mul, real, store, sub, vd,
    where_less,
)


cdef inline bint add_intercept(
    double* scores, int64_t count, double intercept, bint is_float32
) noexcept nogil:
    """False if a score is not finite. Labels must follow the scores as the user sees them."""
    cdef int64_t r, n_finite = 0
    for r in range(count):
        scores[r] += intercept
    if is_float32:
        for r in range(count):
            scores[r] = <float>scores[r]
    for r in range(count):
        n_finite += fabs(scores[r]) < INFINITY
    return n_finite == count


cdef inline void _write_signs(const double* scores, int64_t count, int64_t* out) noexcept nogil:
    """A positive finite double is also positive as an integer, which compares without a branch."""
    cdef const int64_t* bits = <const int64_t*>scores
    cdef int64_t r
    for r in range(count):
        out[r] = bits[r] > 0


cdef inline void write_codes(
    double* scores, int64_t n, int64_t step, int64_t count, int64_t* out
) noexcept nogil:
    """The first largest of n scores, or the sign of one."""
    cdef int64_t k, r = 0
    cdef vd best, top, score
    if n == 1:
        _write_signs(scores, count, out)
        return
    while r < count:
        best, top = constant(0), load(scores + r)
        for k in range(1, n):
            score = load(scores + k * step + r)
            best, top = where_less(top, score, constant(k), best), maximum(top, score)
        store(scores + r, best)
        r += WIDE_LANES
    for r in range(count):
        out[r] = <int>scores[r]


cdef inline vd _power(vd x) noexcept nogil:
    """exp(x), but 0 where `exponential` stops falling."""
    return where_less(x, constant(-400), constant(0), exponential(x))


cdef inline void two_probabilities(double* scores, int64_t step, int64_t count) noexcept nogil:
    """One score becomes the probabilities of both classes."""
    cdef int64_t r = 0
    cdef vd score, odds, high, zero = constant(0), one = constant(1)
    while r < count:
        score = load(scores + r)
        odds = _power(sub(zero, absolute(score)))
        high = divide(one, add(one, odds))
        store(scores + r, where_less(zero, score, mul(odds, high), high))
        store(scores + step + r, where_less(zero, score, high, mul(odds, high)))
        r += WIDE_LANES


cdef inline void many_probabilities(
    double* scores, int64_t n, int64_t step, int64_t count, bint is_softmax
) noexcept nogil:
    """Exponential or logistic functions of the scores, normalised."""
    cdef int64_t k, r = 0
    cdef vd top, floor, share, total, one = constant(1)
    while r < count:
        top, total = load(scores + r), constant(0)
        for k in range(1, n):
            top = maximum(top, load(scores + k * step + r))
        # Dividing all by exp(top) keeps their ratios where each would underflow.
        top = top if is_softmax else minimum(top, constant(0))
        floor = _power(minimum(top, constant(0)))
        for k in range(n):
            share = load(scores + k * step + r)
            if is_softmax:
                share = _power(sub(share, top))
            else:
                share = _power(minimum(sub(share, top), constant(400)))
                share = divide(share, add(one, mul(floor, share)))
            store(scores + k * step + r, share)
            total = add(total, share)
        for k in range(n):
            store(scores + k * step + r, divide(load(scores + k * step + r), total))
        r += WIDE_LANES


cdef inline void write_rows(
    const double* scores, int64_t n, int64_t step, int64_t count, real* out
) noexcept nogil:
    cdef int64_t k, r
    if n == 1:
        for r in range(count):
            out[r] = <real>scores[r]
    elif n == 2:
        for r in range(count):
            out[2 * r], out[2 * r + 1] = <real>scores[r], <real>scores[step + r]
    else:
        for r in range(count):
            for k in range(n):
                out[r * n + k] = <real>scores[k * step + r]
