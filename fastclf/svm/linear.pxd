# With the linear kernel, many sources act as one: their weighted sum. Rows are float64.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix
from fastclf._core.simd cimport WIDE_LANES, fma, load_first, splat, total, vd


cdef inline void add_rows(
    const Matrix* X, const int32_t* rows, const double* factors, int64_t n, double* weights
) noexcept nogil:
    cdef const double* values = <const double*>X.values
    cdef int64_t i, at
    for i in range(n):
        if X.row_starts:
            for at in range(X.row_starts[rows[i]], X.row_starts[rows[i] + 1]):
                weights[X.columns[at]] += factors[i] * values[at]
        else:
            for at in range(X.n_columns):
                weights[at] += factors[i] * values[rows[i] * X.n_columns + at]


cdef inline void clear_rows(
    const Matrix* X, const int32_t* rows, int64_t n, double* weights
) noexcept nogil:
    """Undo `add_rows`, without a pass over all the columns of a sparse matrix."""
    cdef int64_t i, at
    if not X.row_starts:
        memset(weights, 0, X.n_columns * sizeof(double))
        return
    for i in range(n):
        for at in range(X.row_starts[rows[i]], X.row_starts[rows[i] + 1]):
            weights[X.columns[at]] = 0


cdef inline double dot_row(const Matrix* X, int64_t row, const double* weights) noexcept nogil:
    cdef const double* values = <const double*>X.values
    cdef vd sums = splat(<double>0)
    cdef double result = 0
    cdef int64_t at, n
    if X.row_starts:
        for at in range(X.row_starts[row], X.row_starts[row + 1]):
            result += values[at] * weights[X.columns[at]]
        return result
    values += row * X.n_columns
    for at from 0 <= at < X.n_columns by WIDE_LANES:
        n = min(<int64_t>WIDE_LANES, X.n_columns - at)
        sums = fma(load_first(values + at, n), load_first(weights + at, n), sums)
    return total(sums)
