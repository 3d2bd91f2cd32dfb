# Single values of the training matrix, and the sorted lists that stand for its columns.

from libc.math cimport fabs, floor, log10, pow, rint
from libc.stdint cimport INT32_MIN, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from fastclf._core.matrix cimport Matrix

cdef enum:
    MISSING_KEY = 0x7FFFFFFF

# One column's values in one node, in increasing order. Zeros are left out, except in a category
# column. Keys order like the values, are negative where those are, and are a category's codes.
cdef struct Segment:
    int32_t* ids  # the node's own row numbers
    int32_t key_offset  # the keys are at ids + key_offset
    int32_t length
    int32_t column
    bint is_drawn  # whether the node may split on it


cdef inline int64_t lower_bound(
    const int32_t* keys, int64_t start, int64_t stop, int32_t key
) noexcept nogil:
    """The first position from start to stop that does not hold less than `key`."""
    cdef int64_t half, n = stop - start
    while n > 1:
        half = n >> 1
        start += half if keys[start + half - 1] < key else 0
        n -= half
    return start + (n == 1 and keys[start] < key)


cdef inline int32_t level_branch(
    const int32_t* levels, const int32_t* branches, int64_t n, double code, int32_t unlisted
) noexcept nogil:
    cdef int64_t at = lower_bound(levels, 0, n, <int32_t>code) if 0 <= code < 0x7FFFFFFF else n
    return branches[at] if at < n and levels[at] == code else unlisted


cdef inline double stored(const Matrix* X, int64_t at) noexcept nogil:
    return (<const float*>X.values)[at] if X.is_float32 else (<const double*>X.values)[at]


cdef inline double value_at(const Matrix* X, int64_t row, int32_t column) noexcept nogil:
    """X[row, column]. If X is sparse, it must be canonical."""
    cdef int64_t at
    if X.row_starts:
        at = lower_bound(X.columns, X.row_starts[row], X.row_starts[row + 1], column)
        return stored(X, at) if at < X.row_starts[row + 1] and X.columns[at] == column else 0
    return stored(X, row * X.row_step + column * X.column_step)


cdef inline int64_t ordered_bits(double value) noexcept nogil:
    """An integer that orders like `value`. Both zeros give 0, and NaN comes last."""
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    cdef int64_t sign = bits >> 63
    return ((bits & INT64_MAX) ^ sign) - sign if value == value else missing_bits()


cdef inline int64_t missing_bits() noexcept nogil:
    return 0x7FF8000000000000LL


cdef inline int32_t key_of(int64_t bits, int32_t rank) noexcept nogil:
    """The key of a number, from its ordered bits and its rank among the distinct values."""
    return MISSING_KEY if bits == missing_bits() else rank + (INT32_MIN if bits < 0 else 0)


cdef inline double halfway(double low, double high) noexcept nogil:
    """A threshold that parts two values: 0.15 for 0.1 and 0.2, not 0.15000000000000002."""
    cdef double unit, decimal, middle = low / 2 + high / 2, size = max(fabs(low), fabs(high))
    if 1e-10 < size < 1e12:  # Here the unit is exact, so the division rounds correctly.
        unit = pow(10, 11 - floor(log10(size)))
        decimal = rint(middle * unit) / unit
        if fabs(decimal - middle) <= size * 2.0 ** -51 and low < decimal < high:
            return decimal
    return middle if low <= middle < high else low
