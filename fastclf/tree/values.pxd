# Single values of the training matrix, and the sorted lists that stand for its columns.

from libc.stdint cimport int32_t, int64_t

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


cdef inline double stored(const Matrix* X, int64_t at) noexcept nogil:
    return (<const float*>X.values)[at] if X.is_float32 else (<const double*>X.values)[at]


cdef inline double value_at(const Matrix* X, int64_t row, int32_t column) noexcept nogil:
    """X[row, column]. If X is sparse, it must be canonical and store that value."""
    if X.row_starts:
        return stored(X, lower_bound(X.columns, X.row_starts[row], X.row_starts[row + 1], column))
    return stored(X, row * X.row_step + column * X.column_step)
