# What the bytes of a row and a query prove about their distance.
#
# Euclidean. Let x and q round to x' and q', within e and f. If |x - q| <= r, then
# |x' - q'| <= r + e + f, so that with a = r + f
#
#     (|x'|^2 - e^2) - 2 e a - 2 x'.q'  <=  a^2 - |q'|^2.
#
# For a distant query f is large, and it is better to start from |x' - q| <= r + e and use
# x'.q <= x'.q' + |x'| f. That gives the same test with a = r + f |x'| / e, and r^2 - |q|^2 on the
# right. Cosine is Euclidean on unit vectors.
#
# Manhattan. Clipping splits each gap into a part within the bytes' range and a part beyond it, so
#
#     |x' - q'| + |excess of x - excess of q| - e  <=  r + f.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.panels cimport TILE_VECTORS
from fastclf._core.simd cimport (
    DOT_BYTES_MAX, LANES, WIDE_LANES, absolute, add, as_real, bit_or, fma, less, load, load_wide,
    lowest_bit, maximum, mul, splat, store, sub, to_float, total, vd, vf,
)
from fastclf.neighbors.batch cimport Query
from fastclf.neighbors.cells cimport Cell, Layout, Notes, notes_of
from fastclf.neighbors.distance cimport COSINE, MANHATTAN, Space
from fastclf.neighbors.priming cimport first_limit
from fastclf.neighbors.rounding cimport (
    LENGTH_PER_ERROR, Rounded, Scratch, centre_row, round_clipped, round_scaled, squared_length,
    to_bytes,
)

cdef enum:
    PRIMED_ROWS = 1024

# A query within one cell.
cdef struct Probe:
    float slope  # -2 a
    float scale  # of -2 q'
    float limit  # the right side
    int32_t shift  # takes the rows' offset out of a dot product
    double square  # |q|^2
    Rounded rounded
    Query* query


cdef inline double _radius(const Space* space, const Cell* cell, const Query* query) noexcept nogil:
    """The true distance, in the cell's unit, beyond which no row measures as near as the k-th."""
    cdef double worst = query.best.worst.distance
    if space.kind == COSINE:
        return (sqrt(2 * worst) * (1 + 1e-6) + 1e-10) * cell.per_unit
    return worst * cell.per_unit * (1 + (space.X.n_columns + 16) * 2.3e-16)


cdef inline void aim(const Space* space, const Cell* cell, Probe* probe) noexcept nogil:
    """Set the probe's side of the test from its query's k-th distance."""
    cdef double a, limit, r = _radius(space, cell, probe.query), f = probe.rounded.error
    cdef double square = probe.rounded.square
    if space.kind == MANHATTAN:
        probe.limit = (r + f) * (1 + 1e-6)
        return
    if r > 2:  # the unit is a typical row's length
        a, limit, square = r + f * LENGTH_PER_ERROR, r * r, probe.square
    else:
        a, limit = r + f, (r + f) * (r + f)
    limit += (limit + square) * (space.X.n_columns + 16) * 2.3e-16 - square
    if not a < 1e17:
        probe.slope, probe.limit = 0, INFINITY
        return
    # The second part covers the rounding of 2 x'.q'.
    probe.slope = -2 * (a + 1e-6 * (a + sqrt(probe.rounded.square) * LENGTH_PER_ERROR))
    probe.limit = limit + 1e-6 * fabs(limit) + 1e-30


cdef inline bint enter(
    const Space* space, const Layout* layout, const Cell* cell, Scratch* s, Probe* probe,
    uint8_t* line,
) noexcept nogil:
    """Round a query for this cell, unless the cell's box is too far away."""
    cdef vf value, gap, zero = splat(<float>0), gaps = zero
    cdef int64_t j
    centre_row(&probe.query.row, cell.centre, cell.per_unit, s)
    probe.square = squared_length(s)
    for j from 0 <= j < s.n_columns by LANES:
        value = load(<const float*>s.narrow + j)
        gap = maximum(
            sub(load(<const float*>cell.lows + j), value),
            sub(value, load(<const float*>cell.highs + j)),
        )
        gap = maximum(gap, zero)
        gaps = add(gaps, gap) if layout.is_manhattan else fma(gap, gap, gaps)
    cdef double least = total(gaps) if layout.is_manhattan else sqrt(total(gaps))
    cdef double rounding = 1e-4 * sqrt(probe.square) + 1e-15
    if INFINITY > least > 1.003 * _radius(space, cell, probe.query) + rounding:
        return False
    probe.rounded = round_clipped(s) if layout.is_manhattan else round_scaled(s, 127)
    to_bytes(s, 128 if layout.is_manhattan else 0, layout.depth * layout.word, line)
    probe.scale = -2 * probe.rounded.scale
    probe.shift = probe.rounded.level_sum * (DOT_BYTES_MAX // 2 + 1)
    aim(space, cell, probe)
    return True


cdef inline vf _euclidean(
    const Notes* notes, const Probe* probe, const int32_t* dots, int64_t at
) noexcept nogil:
    cdef vf product = to_float(sub(load(dots + at), splat(probe.shift)))
    cdef vf bias = load(<const float*>notes.bias + at)
    cdef vf rest = fma(load(<const float*>notes.error + at), splat(probe.slope), bias)
    return fma(mul(product, load(<const float*>notes.scale + at)), splat(probe.scale), rest)


cdef inline vd _manhattan(
    const Notes* notes, const Probe* probe, const int64_t* sums, int64_t at
) noexcept nogil:
    # Under the exponent of 2^52, a float's low bits count in ones.
    cdef vd inside = as_real(bit_or(load(sums + at), splat(<int64_t>(1075LL << 52))))
    cdef vd beyond = sub(load_wide(<const float*>notes.bias + at), splat(probe.rounded.excess))
    inside = sub(inside, splat(<double>(1LL << 52)))
    return add(inside, sub(absolute(beyond), load_wide(<const float*>notes.error + at)))


cdef inline uint64_t passing(
    const Layout* layout, const Notes* notes, const Probe* probe, const void* sums
) noexcept nogil:
    """A bit for each row of the panel that the test does not rule out. NaN rules nothing out."""
    cdef uint64_t out = 0
    cdef int64_t v
    if layout.is_manhattan:
        for v in range(TILE_VECTORS):
            out |= <uint64_t>less(
                splat(<double>probe.limit),
                _manhattan(notes, probe, <const int64_t*>sums, v * WIDE_LANES),
            ) << v * WIDE_LANES
        return ~out & (~0ULL >> 64 - TILE_VECTORS * WIDE_LANES)
    for v in range(TILE_VECTORS):
        out |= <uint64_t>less(
            splat(probe.limit), _euclidean(notes, probe, <const int32_t*>sums, v * LANES)
        ) << v * LANES
    return ~out & (~0ULL >> 64 - TILE_VECTORS * LANES)


cdef inline int64_t next_row(
    const Layout* layout, const Notes* notes, const Probe* probe, const void* sums, uint64_t mask
) noexcept nogil:
    """One of the passing rows: where measuring is dear, the likeliest, to rule out the others."""
    cdef int64_t at, best = lowest_bit(mask)
    if layout.depth * layout.word < 256 or not mask & (mask - 1):
        return best
    cdef double bound, least = INFINITY
    while mask:
        at = lowest_bit(mask)
        mask &= mask - 1
        if layout.is_manhattan:
            bound = (<const int64_t*>sums)[at] + fabs(notes.bias[at] - probe.rounded.excess)
        else:
            bound = (<const int32_t*>sums)[at] - <double>probe.shift
            bound = notes.bias[at] + bound * notes.scale[at] * probe.scale
        if bound < least:
            least, best = bound, at
    return best


cdef inline float guess(
    const Layout* layout, const Cell* cell, const Probe* probe, const char* sums, int64_t n_panels
) noexcept nogil:
    """A limit that about k rows pass. It decides which are measured first, not the answer."""
    cdef double[PRIMED_ROWS] wide
    cdef float* narrow = <float*>wide
    cdef int64_t p, at, first, width = layout.width, k = probe.query.best.k
    cdef Notes notes
    for p in range(n_panels):
        notes, first = notes_of(layout, cell.panels + p * layout.panel_bytes), p * width
        if layout.is_manhattan:
            for at from 0 <= at < width by WIDE_LANES:
                store(&wide[first + at], _manhattan(&notes, probe, <int64_t*>sums + first, at))
        else:
            for at from 0 <= at < width by LANES:
                store(narrow + first + at, _euclidean(&notes, probe, <int32_t*>sums + first, at))
    if layout.is_manhattan:
        return first_limit(<const double*>wide, n_panels * width, k) + 1
    return first_limit(<const float*>narrow, n_panels * width, k)
