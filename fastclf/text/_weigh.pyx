"""From blocks of counts, each (row starts, columns, counts), to the rows of a CSR matrix."""

from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastclf._core.matrix cimport address
from fastclf._core.simd cimport real
from fastclf.text.buffer cimport Buffer
from fastclf.text.rows cimport merge_row

cdef struct Block:
    int64_t n_rows
    int64_t* starts
    int32_t* columns
    uint32_t* counts

cdef struct Weighting:
    bint is_binary
    bint is_sublinear
    int norm  # 0, 1 or 2
    const double* idf


cdef Block view(block) except *:
    starts, columns, counts = block
    return Block(
        len(starts) - 1,
        <int64_t*>address(starts), <int32_t*>address(columns), <uint32_t*>address(counts),
    )


def tally(block, int64_t[:, ::1] totals):
    """Add to each column's row of `totals` the texts that have it, and its occurrences."""
    cdef Block b = view(block)
    cdef int64_t k
    with nogil:
        for k in range(b.starts[b.n_rows]):
            totals[b.columns[k], 0] += 1
            totals[b.columns[k], 1] += b.counts[k]


def relabel(block, const int32_t[::1] new_columns):
    """Give the block new columns in place, dropping those that become -1."""
    cdef Block b = view(block)
    cdef Buffer spare = Buffer(NULL, 0)
    cdef int64_t i, k, first = 0, start, kept = 0
    cdef int32_t column
    try:
        with nogil:
            for i in range(b.n_rows):
                start = kept
                for k in range(first, b.starts[i + 1]):
                    column = new_columns[b.columns[k]]
                    b.columns[kept], b.counts[kept] = column, b.counts[k]
                    kept += column >= 0
                kept = start + merge_row(b.columns + start, b.counts + start, kept - start, &spare)
                first = b.starts[i + 1]
                b.starts[i + 1] = kept
    finally:
        free(spare.data)


def weigh(block, weighting, idf, values, columns, int64_t offset):
    """Write the block's values and columns from `offset` on."""
    cdef Block b = view(block)
    cdef Weighting w = Weighting(weighting[0], weighting[1], weighting[2], <double*>address(idf))
    cdef void* out = address(values)
    cdef int32_t* out_columns = <int32_t*>address(columns) + offset
    cdef bint is_float32 = values.itemsize == 4
    with nogil:
        memcpy(out_columns, b.columns, 4 * b.starts[b.n_rows])
        if is_float32:
            _weigh(&b, w, <float*>out + offset)
        else:
            _weigh(&b, w, <double*>out + offset)


cdef void _weigh(const Block* b, Weighting w, real* out) noexcept nogil:
    cdef int64_t i, k
    cdef double value, size
    for i in range(b.n_rows):
        size = 0
        for k in range(b.starts[i], b.starts[i + 1]):
            value = 1 if w.is_binary else b.counts[k]
            if w.is_sublinear and value > 1:
                value = 1 + log(value)
            if w.idf != NULL:
                value *= w.idf[b.columns[k]]
            out[k] = <real>value
            size += value * value if w.norm == 2 else value
        if w.norm and size > 0:
            size = 1 / (sqrt(size) if w.norm == 2 else size)
            for k in range(b.starts[i], b.starts[i + 1]):
                out[k] = <real>(out[k] * size)
