# The reference distance, which defines the answer of every search.
#
# It is computed in float64 without fused multiplication. Column j's term goes to sum j % 8, and
# the eight sums are then joined in order. Any vector width can follow that order, and so can
# sparse rows, whose absent columns add zero: all give the same bits.

from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int32_t, int64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport (
    WIDE_LANES, absolute, add, load, load_tail, load_wide, maximum, mul, real, splat, store, sub,
    vd,
)

cdef enum:
    SUMS = 8

# In the order of KINDS in space.py.
cdef enum Kind:
    EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, GOWER

cdef struct Space:
    Matrix X  # the training rows: row-major, or CSR with ordered columns
    Kind kind
    double p
    const double* norms  # of the rows; cosine only
    const double* weights  # Gower only: a column's term is min(gap * weight, cap)
    const double* caps

cdef struct Row:
    const void* values
    bint is_float32
    const int32_t* columns  # NULL when dense
    int64_t n_values
    double norm  # cosine only

# What a sum is taken of: the terms of (a / a_unit - b / b_unit) / unit.
cdef struct Units:
    double a_unit
    double b_unit
    double unit


cdef inline Space space_of(object space) except *:
    return Space(
        view(space.X), <Kind><int>space.kind, space.p, <const double*>address(space.norms),
        <const double*>address(space.weights), <const double*>address(space.caps),
    )


cdef inline Row row_of(const Matrix* X, int64_t i, const double* norms) noexcept nogil:
    cdef int64_t first = X.row_starts[i] if X.row_starts else i * X.n_columns
    cdef Row row
    row.values = <const char*>X.values + first * (4 if X.is_float32 else 8)
    row.is_float32 = X.is_float32
    row.columns = X.columns + first if X.row_starts else NULL
    row.n_values = X.row_starts[i + 1] - first if X.row_starts else X.n_columns
    row.norm = norms[i] if norms else 1
    return row


cdef inline double value_at(const Row* row, int64_t j) noexcept nogil:
    return (<const float*>row.values)[j] if row.is_float32 else (<const double*>row.values)[j]


cdef inline double term(Kind kind, double p, double a, double b) noexcept nogil:
    if kind == EUCLIDEAN:
        return (a - b) * (a - b)
    if kind == COSINE:
        return a * b
    return pow(fabs(a - b), p) if kind == MINKOWSKI else fabs(a - b)


cdef inline double join(Kind kind, double a, double b) noexcept nogil:
    return max(a, b) if kind == CHEBYSHEV else a + b


cdef inline vd join_term(Kind kind, vd sums, vd a, vd b) noexcept nogil:
    """`join` and `term` on vectors, for the kinds that need no power."""
    cdef vd gap = sub(a, b)
    if kind == EUCLIDEAN:
        return add(sums, mul(gap, gap))
    if kind == COSINE:
        return add(sums, mul(a, b))
    return maximum(sums, absolute(gap)) if kind == CHEBYSHEV else add(sums, absolute(gap))


cdef inline double _joined(Kind kind, const double* sums) noexcept nogil:
    cdef double total = sums[0]
    cdef int i
    for i in range(1, SUMS):
        total = join(kind, total, sums[i])
    return total


cdef inline double _dense_sum(
    Kind kind, double p, const double* a, const real* b, int64_t n
) noexcept nogil:
    cdef vd[SUMS] wide
    cdef double[SUMS] sums
    cdef double total = 0
    cdef int64_t j, v, at, whole = 0 if kind == MINKOWSKI else n - n % SUMS
    if n < SUMS:
        for j in range(n):
            total = join(kind, total, term(kind, p, a[j], b[j]))
        return total
    for v in range(SUMS // WIDE_LANES):
        wide[v] = splat(<double>0)
    for j from 0 <= j < whole by SUMS:
        for v in range(SUMS // WIDE_LANES):
            at = j + v * WIDE_LANES
            wide[v] = join_term(kind, wide[v], load(a + at), load_wide(b + at))
    for v in range(SUMS // WIDE_LANES):
        at = whole + v * WIDE_LANES
        if at < n and kind != MINKOWSKI:
            j = min(n - at, <int64_t>WIDE_LANES)
            wide[v] = join_term(kind, wide[v], load_tail(a + at, j), load_tail(b + at, j))
        store(&sums[v * WIDE_LANES], wide[v])
    for j in range(n if kind == MINKOWSKI else 0):
        sums[j % SUMS] = join(kind, sums[j % SUMS], term(kind, p, a[j], b[j]))
    return _joined(kind, sums)


cdef inline double _merged_sum(
    Kind kind, double p, const Row* a, const Row* b, const Units* units
) noexcept nogil:
    """The sum for rows of any form, in other units unless these are NULL."""
    cdef double[SUMS] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double x, y
    cdef int64_t i = 0, j = 0, in_a, in_b, at
    while i < a.n_values or j < b.n_values:
        in_a = 1LL << 32 if i == a.n_values else a.columns[i] if a.columns else i
        in_b = 1LL << 32 if j == b.n_values else b.columns[j] if b.columns else j
        x = value_at(a, i) if in_a <= in_b else 0
        y = value_at(b, j) if in_b <= in_a else 0
        i += in_a <= in_b
        j += in_b <= in_a
        if units:
            x, y = (x / units.a_unit - y / units.b_unit) / units.unit, 0
        at = min(in_a, in_b) % SUMS
        sums[at] = join(kind, sums[at], term(kind, p, x, y))
    return _joined(kind, sums)


cdef inline double _sum(Kind kind, double p, const Row* a, const Row* b) noexcept nogil:
    if b.columns or a.is_float32 or a.n_values != b.n_values:
        return _merged_sum(kind, p, a, b, NULL)
    if b.is_float32:
        return _dense_sum(kind, p, <const double*>a.values, <const float*>b.values, b.n_values)
    return _dense_sum(kind, p, <const double*>a.values, <const double*>b.values, b.n_values)


cdef inline bint in_range(double total) noexcept nogil:
    """Whether a sum of powers lost nothing to overflow or underflow."""
    return 1e-280 < total < INFINITY


cdef inline double _rescaled(Kind kind, double p, const Row* a, const Row* b) noexcept nogil:
    cdef Units units = Units(1, 1, _sum(CHEBYSHEV, p, a, b))
    if units.unit == 0 or units.unit == INFINITY:
        return units.unit
    if kind == MINKOWSKI:
        return units.unit * pow(_merged_sum(kind, p, a, b, &units), 1 / p)
    units.unit = pow(2, 600 if units.unit > 1 else -600)  # a power of two changes no rounding
    return units.unit * sqrt(_merged_sum(kind, p, a, b, &units))


cdef inline double _cosine(const Row* a, const Row* b) noexcept nogil:
    cdef Units units = Units(a.norm, b.norm, 1)
    cdef double scale = a.norm * b.norm, result
    if a.norm == 0 or b.norm == 0:
        return 1
    if 1e-280 < scale < 1e280:
        result = 1 - _sum(COSINE, 0, a, b) / scale
        if result > 1e-4:
            return min(result, 2)
    # Half the squared distance of the unit vectors is the same, without the cancellation.
    return min(_merged_sum(EUCLIDEAN, 0, a, b, &units) / 2, 2)


cdef inline double between(Kind kind, double p, const Row* a, const Row* b) noexcept nogil:
    """The distance. Gower's, which is only ever computed in blocks, is in block.pxd."""
    cdef double total
    if kind == COSINE:
        return _cosine(a, b)
    if kind == EUCLIDEAN:
        total = _sum(EUCLIDEAN, p, a, b)
        return sqrt(total) if in_range(total) else _rescaled(kind, p, a, b)
    total = _sum(kind, p, a, b)
    if kind == MINKOWSKI:
        return pow(total, 1 / p) if in_range(total) else _rescaled(kind, p, a, b)
    return total
