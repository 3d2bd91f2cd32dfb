"""Turns columns into rows a square of vectors at a time. numpy moves one value at a time."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from fastclf._core.matrix cimport address
from fastclf._core.panels cimport transpose
from fastclf._core.simd cimport VECTOR_BYTES, real, splat

cdef enum:
    BLOCK_BYTES = 512  # of each column at a time


def fill_rows(columns, out, int64_t start, int64_t stop):
    """out[start:stop, j] = columns[j][start:stop], for contiguous columns of out's type.

    `columns` is a list, or a contiguous array with a column in each row.
    """
    cdef int64_t j, n = out.shape[1], size = out.itemsize, step = out.shape[0] * size
    cdef const char* first = NULL if isinstance(columns, list) else <const char*>address(columns)
    cdef void* rows = address(out)
    cdef const void** starts = <const void**>malloc(n * sizeof(void*))
    if not starts:
        raise MemoryError
    try:
        for j in range(n):
            starts[j] = first + j * step if first else <const char*>address(columns[j])
        with nogil:
            if size == 4:
                _fill(<const float**>starts, n, start, stop, <float*>rows)
            else:
                _fill(<const double**>starts, n, start, stop, <double*>rows)
    finally:
        free(starts)


cdef void _fill(
    const real** columns, int64_t n_columns, int64_t start, int64_t stop, real* out
) noexcept nogil:
    cdef const real* square[VECTOR_BYTES]
    cdef int64_t first, n, i, j, at, lanes = VECTOR_BYTES // sizeof(real)
    for first from start <= first < stop by BLOCK_BYTES // sizeof(real):
        n = min(<int64_t>(BLOCK_BYTES // sizeof(real)), stop - first)
        if n_columns < lanes:
            for j in range(n_columns):
                for i in range(first, first + n):
                    out[i * n_columns + j] = columns[j][i]
            continue
        for j from 0 <= j < n_columns by lanes:
            at = min(j, n_columns - lanes)  # The last square overlaps the one before.
            for i in range(lanes):
                square[i] = columns[at + i] + first
            transpose(
                splat(<real>0), <const real**>square, n, out + first * n_columns + at, n_columns
            )
