"""The scan that needs no index, and the norms of rows."""

from libc.stdint cimport int32_t, int64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.watch cimport stopped
from fastclf.neighbors.batch cimport Batch, close_batch, measure, open_batch, scratch
from fastclf.neighbors.block cimport STRIP, Power, power_of, search_block
from fastclf.neighbors.distance cimport (
    COSINE, EUCLIDEAN, MINKOWSKI, Row, between, row_of, value_at,
)

cdef enum:
    BLOCK_VALUES = 3072  # stay in the L1 cache


def search(task):
    """Answer a task from every training row."""
    cdef list owner = []
    cdef Batch batch = open_batch(task, owner)
    cdef int64_t d = batch.space.X.n_columns, height = STRIP * max(1, BLOCK_VALUES // (d * STRIP))
    cdef double* block = <double*>scratch(owner, height * d * sizeof(double))
    cdef int32_t* rows = <int32_t*>scratch(owner, height * sizeof(int32_t))
    with nogil:
        _search(&batch, block, rows, height)


cdef void _search(Batch* batch, double* block, int32_t* rows, int64_t height) noexcept nogil:
    cdef const Matrix* X = &batch.space.X
    cdef Power power = power_of(&batch.space)
    cdef int64_t turn, first, count, i, j, q, n_blocks = (X.n_rows + height - 1) // height
    cdef Row row
    # Transposing does not pay for a single query.
    cdef bint by_row = batch.space.kind == COSINE or (
        batch.n_queries == 1 and batch.space.kind < MINKOWSKI and X.n_columns >= 16
    )
    for turn in range(n_blocks):
        if stopped(&batch.watch):
            return
        # In sorted data, each row in turn would be the best so far. A prime stride mixes them.
        first = turn * 2654435761LL % n_blocks * height
        count = min(height, X.n_rows - first)
        if by_row:
            for q in range(batch.n_queries):
                for i in range(first, first + count):
                    measure(&batch.space, &batch.queries[q], i)
            continue
        for i in range(count):
            rows[i] = first + i
            row = row_of(X, first + i, NULL)
            for j in range(X.n_columns):
                block[j * height + i] = value_at(&row, j)
        for q in range(batch.n_queries):
            search_block(
                &batch.space, &power, &batch.queries[q], <const double*>block, height, rows, count
            )
    close_batch(batch)


def fill_norms(X, out, int64_t start, int64_t stop):
    """The Euclidean lengths of some rows."""
    cdef Matrix matrix = view(X)
    cdef double* norms = <double*>address(out)
    cdef list owner = []
    cdef Row row, origin = Row(NULL, False, NULL, 0 if matrix.row_starts else matrix.n_columns, 0)
    origin.values = scratch(owner, origin.n_values * sizeof(double))
    cdef int64_t i
    with nogil:
        for i in range(start, stop):
            row = row_of(&matrix, i, NULL)
            norms[i] = between(EUCLIDEAN, 2, &origin, &row)
