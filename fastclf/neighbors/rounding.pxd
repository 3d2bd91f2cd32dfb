# Rows and queries rounded to bytes around a cell's centre, with a bound on what that loses.
#
# Everything here is in the cell's unit. Float32 rounding is covered by widening each bound, by far
# more than it needs, yet by little beside the bytes' own error.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastclf._core.simd cimport (
    LANES, WIDE_LANES, absolute, add, fma, largest, load, maximum, minimum, mul, real, splat,
    store, sub, total, truncate, vd, vf, vi,
)
from fastclf.neighbors.distance cimport Row

cdef enum:
    # A Euclidean row's error is taken to be at least its length over this.
    LENGTH_PER_ERROR = 256

# Zero beyond the row's width, up to a multiple of LANES.
cdef struct Scratch:
    double* wide  # the centred row
    float* narrow
    int32_t* levels
    int64_t n_columns

cdef struct Rounded:
    double scale  # Euclidean: the row is about scale * levels
    double square  # Euclidean: the squared length of that
    double excess  # Manhattan: the total that was clipped off
    double error  # at least the distance from the row to its rounded form; infinite if unknown
    int32_t level_sum


cdef inline void _centre(
    const real* values, double factor, const double* centre, double per_unit, Scratch* s
) noexcept nogil:
    cdef double* wide = s.wide
    cdef float* narrow = s.narrow
    cdef int64_t j
    for j in range(s.n_columns):
        wide[j] = (values[j] * factor - centre[j]) * per_unit
        narrow[j] = <float>wide[j]


cdef inline void centre_row(
    const Row* row, const double* centre, double per_unit, Scratch* s
) noexcept nogil:
    cdef double factor = 1 / row.norm if row.norm else 1
    if row.is_float32:
        _centre(<const float*>row.values, factor, centre, per_unit, s)
    else:
        _centre(<const double*>row.values, factor, centre, per_unit, s)


cdef inline double squared_length(const Scratch* s) noexcept nogil:
    cdef vd value, sums = splat(<double>0)
    cdef int64_t j
    for j from 0 <= j < s.n_columns by WIDE_LANES:
        value = load(<const double*>s.wide + j)
        sums = fma(value, value, sums)
    return total(sums)


cdef inline vf _nearest_integer(vf value) noexcept nogil:
    cdef vf shift = splat(<float>12582912)  # 1.5 * 2^23, where floats are one apart
    return sub(add(value, shift), shift)


cdef inline Rounded round_scaled(Scratch* s, int32_t top) noexcept nogil:
    """Levels from -top to top. Each row has its own scale, so an outlier harms only itself."""
    cdef const float* narrow = s.narrow
    cdef vf value, level, peaks = splat(<float>1e-15), errors = splat(<float>0)
    cdef vi whole, sums = splat(<int32_t>0), squares = sums
    cdef int64_t j
    for j from 0 <= j < s.n_columns by LANES:
        peaks = maximum(absolute(load(narrow + j)), peaks)
    cdef float scale = largest(peaks) / top
    if not scale < 1e12:
        return Rounded(0, 0, 0, INFINITY, 0)
    cdef vf step = splat(scale), per_step = splat(<float>(1 / scale))
    for j from 0 <= j < s.n_columns by LANES:
        value = load(narrow + j)
        level = _nearest_integer(mul(value, per_step))
        value = sub(value, mul(level, step))
        errors = fma(value, value, errors)
        whole = truncate(level)
        store(s.levels + j, whole)
        sums, squares = add(sums, whole), add(squares, mul(whole, whole))
    cdef double square = <double>scale * scale * total(squares)
    cdef double error = 1.002 * sqrt(total(errors)) + 1e-6 * sqrt(square) + 1e-15
    if not error < INFINITY:
        return Rounded(0, 0, 0, INFINITY, 0)
    return Rounded(scale, square, 0, error, total(sums))


cdef inline Rounded round_clipped(Scratch* s) noexcept nogil:
    """Levels from -128 to 127, one unit apart."""
    cdef vf value, clipped, level, errors = splat(<float>0), excesses = errors
    cdef int64_t j
    for j from 0 <= j < s.n_columns by LANES:
        value = load(<const float*>s.narrow + j)
        clipped = minimum(maximum(value, splat(<float>-128)), splat(<float>127))
        level = _nearest_integer(clipped)
        errors = add(errors, absolute(sub(clipped, level)))
        excesses = add(excesses, absolute(sub(value, clipped)))
        store(s.levels + j, truncate(level))
    cdef double excess = total(excesses), rounding = (s.n_columns // LANES + 16) * 1.2e-7
    if not excess < 1e30:
        return Rounded(0, 0, 0, INFINITY, 0)
    return Rounded(0, 0, excess, 1.002 * total(errors) + rounding * excess + 2e-5 * s.n_columns, 0)


cdef inline void to_bytes(const Scratch* s, int32_t offset, int64_t n, uint8_t* out) noexcept nogil:
    cdef const int32_t* levels = s.levels
    cdef int64_t j
    for j in range(n):
        out[j] = <uint8_t>(levels[j] + offset)
