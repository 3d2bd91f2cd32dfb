# The queries of one task, each with its best rows so far.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.watch cimport Watch, watch
from fastclf.neighbors.distance cimport Row, Space, between, row_of, space_of
from fastclf.neighbors.nearest cimport Nearest, Pair, capacity, no_pairs, offer, write_out

cdef struct Query:
    Row row  # float64
    Nearest best
    double reach  # see block.pxd

cdef struct Batch:
    Space space
    Query* queries
    int64_t n_queries
    double* distances  # the results, k for each query
    int64_t* rows
    Watch watch


cdef inline void* scratch(list owner, int64_t n_bytes) except NULL:
    """Zeroed memory, aligned to a cache line, that lives as long as `owner`."""
    owner.append(bytearray(n_bytes + 64))
    cdef size_t start = <size_t><char*>owner[len(owner) - 1]
    return <void*>(start + (-start) % 64)


cdef inline Batch open_batch(object task, list owner) except *:
    """A view of a `Task` of space.py."""
    cdef Matrix X = view(task.queries)
    cdef const double* norms = <const double*>address(task.norms)
    cdef int64_t i, k = task.rows.shape[1]
    cdef Query* queries = <Query*>scratch(owner, X.n_rows * sizeof(Query))
    cdef Pair* pairs = <Pair*>scratch(owner, X.n_rows * capacity(k) * sizeof(Pair))
    for i in range(X.n_rows):
        queries[i] = Query(row_of(&X, i, norms), no_pairs(pairs + i * capacity(k), k), INFINITY)
    return Batch(
        space_of(task.space), queries, X.n_rows, <double*>address(task.distances),
        <int64_t*>address(task.rows), watch(task.job),
    )


cdef inline void close_batch(Batch* batch) noexcept nogil:
    cdef int64_t i, k = batch.queries[0].best.k
    for i in range(batch.n_queries):
        write_out(&batch.queries[i].best, batch.distances + i * k, batch.rows + i * k)


cdef inline bint measure(const Space* space, Query* query, int64_t i) noexcept nogil:
    """Offer training row i at its reference distance. Returns whether the k-th best changed."""
    cdef Row row = row_of(&space.X, i, space.norms)
    return offer(&query.best, Pair(between(space.kind, space.p, &query.row, &row), i))
