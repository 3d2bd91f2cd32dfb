"""Single passes over the input that numpy would need temporaries for."""

from libc.stdint cimport int32_t, int64_t

from fastclf._core.finite cimport all_finite_values
from fastclf._core.matrix cimport address


def all_finite(values, int64_t start, int64_t stop, bint allow_nan):
    """Whether values[start:stop], counted in memory order, are finite (or NaN, if allowed)."""
    cdef const void* first = address(values)
    cdef bint is_float32 = values.itemsize == 4, result
    with nogil:
        if is_float32:
            result = all_finite_values(<const float*>first + start, stop - start, allow_nan)
        else:
            result = all_finite_values(<const double*>first + start, stop - start, allow_nan)
    return result


def strictly_increasing(const int64_t[::1] row_starts, const int32_t[::1] columns):
    """Whether each CSR row lists its columns in order, without repeats."""
    cdef int64_t i, descents = 0
    with nogil:
        for i in range(1, columns.shape[0]):
            descents += columns[i] <= columns[i - 1]
        # The step from one row to the next may descend.
        for i in range(1, row_starts.shape[0] - 1):
            if 0 < row_starts[i] < row_starts[i + 1]:
                descents -= columns[row_starts[i]] <= columns[row_starts[i] - 1]
    return descents == 0
