# One query against a block of rows stored column by column, with one row in each lane.
#
# The lanes follow the order of distance.pxd, so their sums are the reference's own. Only a
# general Minkowski power is estimated, and the rows that it lets through are measured.

from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.simd cimport (
    LANES, WIDE_LANES, absolute, add, as_integer, as_real, compress, count_bits, divide,
    lane_numbers, less, load, load_wide, maximum, minimum, mul, real, shift_right, splat, store,
    sub, vd, vl, where_equal,
)
from fastclf.neighbors.batch cimport Query, measure
from fastclf.neighbors.distance cimport (
    CHEBYSHEV, EUCLIDEAN, GOWER, MANHATTAN, MINKOWSKI, SUMS, Kind, Space, in_range, join_term,
)
from fastclf.neighbors.nearest cimport Pair, offer
from fastclf.neighbors.priming cimport first_limit

cdef extern from "simd.h":
    enum:
        STRIP "(2 * WIDE_LANES)"  # rows at a time; a block must be readable this far past its end

cdef enum:
    RUN = 512  # rows whose sums are held at a time

cdef struct Strip:
    vd low
    vd high

cdef struct Power:
    double least  # gaps are held between this and its inverse, so that their powers are normal
    int64_t p  # times 2^24


cdef inline Power power_of(const Space* space) noexcept nogil:
    return Power(pow(2, -700 / max(space.p, 1)), <int64_t>(min(space.p, 1e6) * (1 << 24) + 0.5))


cdef inline vd _rough_power(vd gap, const Power* power) noexcept nogil:
    """At most 1.07 * max(gap, least) ** p.

    A float's bits, read as an integer, are its logarithm less at most 0.087. So the way there
    only lowers the result, and the way back raises it by at most 2 ** 0.087.
    """
    cdef int64_t one = 1023LL << 52
    gap = minimum(maximum(absolute(gap), splat(power.least)), splat(1 / power.least))
    cdef vl logarithm = sub(shift_right(as_integer(gap), 24), splat(<int64_t>(one >> 24)))
    return as_real(add(mul(logarithm, splat(power.p)), splat(one)))


cdef inline double _reach(const Space* space, const Power* power, double worst) noexcept nogil:
    """A sum above this belongs to a distance above `worst`."""
    if space.kind == EUCLIDEAN:
        return worst * worst * (1 + 1e-15) + 1e-279
    if space.kind != MINKOWSKI:
        return worst
    if not 1e-6 < space.p < 1e6:
        return INFINITY
    return 1.07 * (pow(worst, space.p) + space.X.n_columns * pow(power.least, space.p))


cdef inline uint32_t _within(Strip sums, double reach) noexcept nogil:
    cdef vd limit = splat(reach)
    return ~(less(limit, sums.low) | less(limit, sums.high) << WIDE_LANES) & ((1 << STRIP) - 1)


cdef inline Strip _sums(
    Kind kind, const Power* power, const Query* query, const real* block, int64_t step
) noexcept nogil:
    """The sums of a strip, or a part of them that is already out of reach."""
    cdef const double* values = <const double*>query.row.values
    cdef vd value, low, high, zero = splat(<double>0)
    cdef Strip part, total = Strip(zero, zero)
    cdef int64_t first, j, n = query.row.n_values
    for first in range(min(n, <int64_t>SUMS)):
        part = Strip(zero, zero)
        for j from first <= j < n by SUMS:
            value = splat(<double>values[j])
            low, high = load_wide(block + j * step), load_wide(block + j * step + WIDE_LANES)
            if kind == MINKOWSKI:
                part.low = add(part.low, _rough_power(sub(value, low), power))
                part.high = add(part.high, _rough_power(sub(value, high), power))
            else:
                part.low = join_term(kind, part.low, value, low)
                part.high = join_term(kind, part.high, value, high)
        if kind == CHEBYSHEV:
            total = Strip(maximum(total.low, part.low), maximum(total.high, part.high))
        else:
            total = Strip(add(total.low, part.low), add(total.high, part.high))
        if n >= 3 * SUMS and first & 1 and not _within(total, query.reach):
            break
    return total


cdef inline vd _gower(
    const Space* space, const Query* query, const real* block, int64_t step
) noexcept nogil:
    """The mean term over the columns that both rows have, summed in column order; 1 if none."""
    cdef const double* values = <const double*>query.row.values
    cdef vd gap, zero = splat(<double>0), one = splat(<double>1)
    cdef vd total = zero, count = zero
    cdef int64_t j
    for j in range(query.row.n_values):
        gap = absolute(sub(splat(<double>values[j]), load_wide(block + j * step)))
        count = where_equal(gap, gap, add(count, one), count)
        gap = maximum(mul(gap, splat(<double>space.weights[j])), zero)  # NaN becomes 0
        total = add(total, minimum(gap, splat(<double>space.caps[j])))
    return where_equal(count, zero, one, divide(total, count))


cdef inline void search_block(
    const Space* space, const Power* power, Query* query,
    const real* block, int64_t step, const int32_t* rows, int64_t n_rows,
) noexcept nogil:
    """Offer `rows`, of which number i has its value j at block[j * step + i]."""
    cdef double[RUN] sums
    cdef int32_t[RUN] near  # the strips with a row in reach
    cdef Kind kind = space.kind
    cdef Strip strip
    cdef int64_t first, at, n, n_near
    for first from 0 <= first < n_rows by RUN:
        n, n_near = min(n_rows - first, <int64_t>RUN), 0
        for at from 0 <= at < n by STRIP:
            # A constant kind lets the compiler drop the tests from the inner loop.
            if kind == EUCLIDEAN:
                strip = _sums(EUCLIDEAN, power, query, block + first + at, step)
            elif kind == MANHATTAN:
                strip = _sums(MANHATTAN, power, query, block + first + at, step)
            elif kind == CHEBYSHEV:
                strip = _sums(CHEBYSHEV, power, query, block + first + at, step)
            elif kind == MINKOWSKI:
                strip = _sums(MINKOWSKI, power, query, block + first + at, step)
            else:
                strip.low = _gower(space, query, block + first + at, step)
                strip.high = _gower(space, query, block + first + at + WIDE_LANES, step)
            store(&sums[at], strip.low)
            store(&sums[at + WIDE_LANES], strip.high)
            near[n_near] = at
            n_near += _within(strip, query.reach) != 0
        if query.reach == INFINITY and kind != MINKOWSKI:
            # Unequal sums can have the same root.
            query.reach = first_limit(<const double*>sums, n, query.best.k) * (1 + 1e-15) + 1e-279
        _offer_near(space, power, query, sums, rows + first, n, near, n_near)


cdef inline void _offer_near(
    const Space* space, const Power* power, Query* query, const double* sums,
    const int32_t* rows, int64_t n_rows, const int32_t* strips, int64_t n_strips,
) noexcept nogil:
    cdef int32_t[RUN + LANES] picks
    cdef Kind kind = space.kind
    cdef int64_t i, at, n = 0
    cdef uint32_t mask
    cdef bint changed
    for i in range(n_strips):  # Listing the rows first spares a wrong guess at each strip's end.
        at = strips[i]
        mask = _within(Strip(load(sums + at), load(sums + at + WIDE_LANES)), query.reach)
        mask &= (1 << min(n_rows - at, <int64_t>STRIP)) - 1
        store(&picks[n], compress(add(lane_numbers(), splat(<int32_t>at)), mask))
        n += count_bits(mask)
    for i in range(n):
        at = picks[i]
        if sums[at] > query.reach:
            continue
        if kind == EUCLIDEAN and in_range(sums[at]):
            changed = offer(&query.best, Pair(sqrt(sums[at]), rows[at]))
        elif kind == MANHATTAN or kind == CHEBYSHEV or kind == GOWER:
            changed = offer(&query.best, Pair(sums[at], rows[at]))
        else:
            changed = measure(space, query, rows[at])
        if changed:
            query.reach = min(query.reach, _reach(space, power, query.best.worst.distance))
