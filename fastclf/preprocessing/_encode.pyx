"""Column statistics, and the rows of TableEncoder's output written in one pass."""

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real

ctypedef fused output:
    float
    double

cdef enum:
    LANES = 16  # independent sums, which the compiler keeps in vectors

cdef struct Sums:
    const double* origin
    const double* factor
    double* weight
    double* first
    double* second
    double* reach
    double* missing

cdef struct Layout:
    const double* mean
    const double* center
    const double* factor
    const int64_t* flagged  # the number columns that have an indicator
    int64_t n_flagged
    const int32_t* hot  # per category column and row, the output column that is 1, or -1
    int64_t n_hot
    int64_t width


def first_present(X, double[::1] out):
    """Each column's first value that is not NaN, or 0."""
    cdef Matrix m = view(X)
    cdef int64_t i, j, at
    cdef double x
    with nogil:
        for j in range(m.n_columns):
            x = NAN
            for i in range(m.n_rows):
                at = i * m.row_step + j * m.column_step
                x = (<const float*>m.values)[at] if m.is_float32 else (<const double*>m.values)[at]
                if x == x:
                    break
            out[j] = x if x == x else 0


def add_sums(X, const double[::1] weights, origin, factor, double[:, ::1] out, int64_t start):
    """For len(weights) rows from `start`, with d = (x - origin) * factor over present values,
    add to out's rows: sum w, sum w d, sum w d^2, max |d| and the count of missing values."""
    cdef Matrix m = view(X)
    cdef Sums s = Sums(
        <const double*>address(origin), <const double*>address(factor),
        &out[0, 0], &out[1, 0], &out[2, 0], &out[3, 0], &out[4, 0],
    )
    cdef int64_t skip = start * m.row_step
    with nogil:
        if m.is_float32:
            _add_sums(<const float*>m.values + skip, &m, &weights[0], weights.shape[0], &s)
        else:
            _add_sums(<const double*>m.values + skip, &m, &weights[0], weights.shape[0], &s)


cdef void _add_sums(
    const real* x, const Matrix* m, const double* w, int64_t n, const Sums* s
) noexcept nogil:
    cdef double lanes[5][LANES]
    cdef double origin[LANES]
    cdef double factor[LANES]
    cdef double same[LANES]
    cdef int64_t i, j, k, count, block, n_blocks = (m.n_columns + LANES - 1) // LANES
    if m.row_step == 1:
        for j in range(m.n_columns):
            memset(lanes, 0, sizeof(lanes))
            for k in range(LANES):
                origin[k], factor[k] = s.origin[j], s.factor[j]
            for block in range(n // LANES):
                i = block * LANES
                _add_lanes(x + j * m.column_step + i, w + i, origin, factor, LANES, lanes)
            i = n - n % LANES
            _add_lanes(x + j * m.column_step + i, w + i, origin, factor, n - i, lanes)
            for k in range(LANES):
                _collect(s, j, lanes, k)
        return
    # Bands of rows stay in the cache while each block of columns is summed.
    for i in range((n + 63) // 64):
        for block in range(n_blocks):
            j = block * LANES
            count = min(<int64_t>LANES, m.n_columns - j)
            memset(lanes, 0, sizeof(lanes))
            for k in range(i * 64, min(n, i * 64 + 64)):
                _fill(same, w[k])
                _add_lanes(x + k * m.row_step + j, same, s.origin + j, s.factor + j, count, lanes)
            for k in range(count):
                _collect(s, j + k, lanes, k)


cdef inline void _fill(double* lanes, double value) noexcept nogil:
    cdef int k
    for k in range(LANES):
        lanes[k] = value


cdef inline void _add_lanes(
    const real* x, const double* w, const double* origin, const double* factor, int64_t count,
    double (*lanes)[LANES],
) noexcept nogil:
    cdef int64_t k
    cdef double d, present
    for k in range(count):
        d = (x[k] - origin[k]) * factor[k]
        present = 1.0 if x[k] == x[k] else 0.0
        d = d if x[k] == x[k] else 0.0
        lanes[0][k] += w[k] * present
        lanes[1][k] += w[k] * d
        lanes[2][k] += w[k] * d * d
        lanes[3][k] = fabs(d) if fabs(d) > lanes[3][k] else lanes[3][k]
        lanes[4][k] += 1 - present


cdef inline void _collect(
    const Sums* s, int64_t j, double (*lanes)[LANES], int64_t k
) noexcept nogil:
    s.weight[j] += lanes[0][k]
    s.first[j] += lanes[1][k]
    s.second[j] += lanes[2][k]
    s.reach[j] = max(s.reach[j], lanes[3][k])
    s.missing[j] += lanes[4][k]


def write_rows(X, scaling, flagged, hot, out, int64_t start, int64_t stop):
    """Fill out[start:stop] with scaled numbers, indicators and ones. False if a value is infinite.

    `scaling` has three rows: the value for a missing cell, the center and the factor.
    """
    cdef Matrix m = view(X), o = view(out)
    cdef const double* table = <const double*>address(scaling)
    cdef Layout p = Layout(
        table, table + m.n_columns, table + 2 * m.n_columns,
        <const int64_t*>address(flagged), len(flagged),
        <const int32_t*>address(hot), len(hot), o.n_columns,
    )
    cdef bint ok
    with nogil:
        if m.is_float32 and o.is_float32:
            ok = _write(<const float*>m.values, &m, &p, <float*>o.values, start, stop)
        elif m.is_float32:
            ok = _write(<const float*>m.values, &m, &p, <double*>o.values, start, stop)
        elif o.is_float32:
            ok = _write(<const double*>m.values, &m, &p, <float*>o.values, start, stop)
        else:
            ok = _write(<const double*>m.values, &m, &p, <double*>o.values, start, stop)
    return ok


cdef bint _write(
    const real* values, const Matrix* m, const Layout* p, output* out, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t i, j, d = m.n_columns, step = m.column_step
    cdef const double* mean = p.mean
    cdef const double* center = p.center
    cdef const double* factor = p.factor
    cdef const real* x
    cdef output* row
    cdef double value, fill
    cdef int32_t column, bad = 0
    for i in range(start, stop):
        x, row = values + i * m.row_step, out + i * p.width
        for j in range(d):
            value, fill = x[j * step], mean[j]
            row[j] = <output>(((value if value == value else fill) - center[j]) * factor[j])
        for j in range(d):
            bad |= (row[j] == <output>INFINITY) | (row[j] == -<output>INFINITY) | (row[j] != row[j])
        memset(row + d, 0, (p.width - d) * sizeof(output))
        for j in range(p.n_flagged):
            row[d + j] = x[p.flagged[j] * step] != x[p.flagged[j] * step]
        for j in range(p.n_hot):
            column = p.hot[j * m.n_rows + i]
            if 0 <= column < p.width:
                row[column] = 1
    return not bad
