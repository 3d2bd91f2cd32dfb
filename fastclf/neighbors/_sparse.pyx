"""The scan of sparse rows: a tile of queries, one in each lane, meets every stored value once.

A sum of powers over two rows is the sum over each alone, less a correction in the columns that
they share. That form cancels, so it only rules rows out, and the others are measured.
"""

from libc.math cimport INFINITY, fabs, pow
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastclf._core.matrix cimport address
from fastclf._core.simd cimport (
    WIDE_LANES, absolute, add, fma, less, load, lowest_bit, maximum, minimum, real, splat, store,
    sub, vd,
)
from fastclf._core.watch cimport stopped
from fastclf.neighbors.batch cimport Batch, Query, close_batch, measure, open_batch, scratch
from fastclf.neighbors.distance cimport (
    CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN, MINKOWSKI, Kind, Row, Space, join, row_of, space_of,
    term, value_at,
)
from fastclf.neighbors.priming cimport first_limit

cdef enum:
    PRIMED_ROWS = 512

cdef extern from "simd.h":
    enum:
        VECTORS "4"
        TILE "(4 * WIDE_LANES)"

cdef struct Tile:
    Query* queries
    int64_t n_queries
    int32_t* slots  # by column: its line in `table`, or 0, a line of zeros
    double* table
    const double* sizes  # by training row
    bint has_negatives
    double* bounds  # TILE for each row that primes, and for one more
    double[TILE] limits


cdef double _size(const Space* space, const Row* row) noexcept nogil:
    """The row's sum on its own, lowered by more than rounding can add to a bound."""
    cdef double total = 0
    cdef int64_t j
    if space.kind == COSINE:
        return 0
    for j in range(row.n_values):
        total = join(space.kind, total, term(space.kind, space.p, value_at(row, j), 0))
    return total * (1 - (row.n_values + 16) * 2e-15) if total < 1e300 else -INFINITY


def fill_sizes(space, out, int64_t start, int64_t stop):
    cdef Space view = space_of(space)
    cdef double* sizes = <double*>address(out)
    cdef int64_t i
    cdef Row row
    with nogil:
        for i in range(start, stop):
            row = row_of(&view.X, i, NULL)
            sizes[i] = _size(&view, &row)


def search(task, sizes, slots, bint has_negatives):
    """Answer a task. `slots` holds a zero for each column."""
    cdef list owner = []
    cdef Batch batch = open_batch(task, owner)
    cdef int64_t first, q, n_values, n_lines = 0
    for first from 0 <= first < batch.n_queries by TILE:
        n_values = 0
        for q in range(first, min(first + TILE, batch.n_queries)):
            n_values += batch.queries[q].row.n_values
        n_lines = max(n_lines, min(n_values, batch.space.X.n_columns))
    cdef Tile tile
    tile.slots, tile.sizes = <int32_t*>address(slots), <const double*>address(sizes)
    tile.table = <double*>scratch(owner, (n_lines + 1) * TILE * sizeof(double))
    tile.has_negatives = has_negatives
    tile.bounds = <double*>scratch(owner, (_n_primed(&batch) + 1) * TILE * sizeof(double))
    with nogil:
        for first from 0 <= first < batch.n_queries by TILE:
            tile.queries = batch.queries + first
            tile.n_queries = min(<int64_t>TILE, batch.n_queries - first)
            _lay_out(&batch.space, &tile)
            if batch.space.X.is_float32:
                _scan(&batch, &tile, <const float*>batch.space.X.values)
            else:
                _scan(&batch, &tile, <const double*>batch.space.X.values)
            _clear(&tile)
        if not stopped(&batch.watch):
            close_batch(&batch)


cdef void _lay_out(const Space* space, Tile* tile) noexcept nogil:
    cdef int64_t q, j, n_lines = 0
    cdef int32_t* slot
    cdef const Row* row
    for q in range(tile.n_queries):
        row = &tile.queries[q].row
        tile.queries[q].reach = _size(space, row)
        for j in range(row.n_values):
            slot = tile.slots + row.columns[j]
            if not slot[0]:
                n_lines += 1
                slot[0] = n_lines
            tile.table[<int64_t>slot[0] * TILE + q] = value_at(row, j) / (row.norm or 1)
    for q in range(TILE):
        tile.limits[q] = INFINITY


cdef void _clear(Tile* tile) noexcept nogil:
    cdef int64_t q, j, i
    cdef int32_t* slot
    for q in range(tile.n_queries):
        for j in range(tile.queries[q].row.n_values):
            slot = tile.slots + tile.queries[q].row.columns[j]
            for i in range(TILE):
                tile.table[<int64_t>slot[0] * TILE + i] = 0
            slot[0] = 0


cdef double _limit(
    const Space* space, const Tile* tile, const Query* query, bint is_in_order
) noexcept nogil:
    """What a row's size less its correction may be at most. `reach` holds the query's size."""
    cdef double worst = query.best.worst.distance
    if space.kind == COSINE:
        # A later row that shares no column cannot win a tie at 1.
        if is_in_order and worst == 1 and (query.row.norm == 0 or not tile.has_negatives):
            return -1e-300
        return worst - 1 + 1e-6
    if space.kind == CHEBYSHEV:
        return worst
    worst *= 1 + 1e-14
    worst = worst * worst if space.kind == EUCLIDEAN else pow(worst, space.p)
    return worst * (1 + 1e-9) + 1e-279 - query.reach


cdef inline vd _correct(Kind kind, double p, vd sums, vd queries, double value) noexcept nogil:
    """Lower `sums` by what one stored value saves, in each lane, by being in a shared column."""
    cdef double[WIDE_LANES] lanes
    cdef int i
    if kind == EUCLIDEAN:
        return fma(queries, splat(-2 * value), sums)
    if kind == COSINE:
        return fma(queries, splat(-value), sums)
    if kind == CHEBYSHEV:  # no correction: the row's own columns give the bound
        return maximum(sums, absolute(sub(queries, splat(value))))
    if kind == MANHATTAN:
        queries = minimum(maximum(queries, splat(min(value, 0))), splat(max(value, 0)))
        return fma(absolute(queries), splat(<double>-2), sums)
    store(&lanes[0], queries)
    for i in range(WIDE_LANES):
        if lanes[i]:
            lanes[i] = pow(fabs(lanes[i] - value), p) * (1 - 1e-9) - (
                pow(fabs(lanes[i]), p) + pow(fabs(value), p)
            )
    return add(sums, load(<const double*>lanes))


cdef inline uint64_t _ruled_out(
    Kind kind, const Space* space, const Tile* tile, const real* values, int64_t row, double* bounds
) noexcept nogil:
    cdef vd[VECTORS] sums
    cdef const double* line
    cdef int64_t j, v
    cdef uint64_t out = 0
    cdef double value, factor = 1, size = 0 if kind == CHEBYSHEV else tile.sizes[row]
    if kind == COSINE and space.norms[row]:
        factor = 1 / space.norms[row]
        if factor == INFINITY:
            factor, size = 0, -INFINITY
    for v in range(VECTORS):
        sums[v] = splat(size)
    for j in range(space.X.row_starts[row], space.X.row_starts[row + 1]):
        line = tile.table + <int64_t>tile.slots[space.X.columns[j]] * TILE
        value = values[j] * factor
        if kind != MINKOWSKI or line != tile.table:
            for v in range(VECTORS):
                sums[v] = _correct(kind, space.p, sums[v], load(line + v * WIDE_LANES), value)
    for v in range(VECTORS):
        line = &tile.limits[v * WIDE_LANES]
        out |= <uint64_t>less(load(line), sums[v]) << v * WIDE_LANES
        store(bounds + v * WIDE_LANES, sums[v])
    return out


cdef inline int64_t _n_primed(const Batch* batch) noexcept nogil:
    return min(batch.space.X.n_rows, <int64_t>PRIMED_ROWS)


cdef void _scan(Batch* batch, Tile* tile, const real* values) noexcept nogil:
    cdef const Space* space = &batch.space
    cdef int64_t row, q, n_primed = _n_primed(batch)
    cdef double* bounds
    cdef uint64_t mask
    for row in range(space.X.n_rows):
        if row % 256 == 0 and stopped(&batch.watch):
            return
        bounds = tile.bounds + min(row, n_primed) * TILE
        # A constant kind lets the compiler drop the tests from the inner loop.
        if space.kind == EUCLIDEAN:
            mask = _ruled_out(EUCLIDEAN, space, tile, values, row, bounds)
        elif space.kind == COSINE:
            mask = _ruled_out(COSINE, space, tile, values, row, bounds)
        elif space.kind == MANHATTAN:
            mask = _ruled_out(MANHATTAN, space, tile, values, row, bounds)
        else:
            mask = _ruled_out(space.kind, space, tile, values, row, bounds)
        if row < n_primed:
            for q in range(tile.n_queries if row == n_primed - 1 else 0):
                _prime(space, tile, q, n_primed)
            continue
        mask = ~mask & (~0ULL >> 64 - tile.n_queries)
        while mask:
            q = lowest_bit(mask)
            mask &= mask - 1
            if measure(space, &tile.queries[q], row):
                tile.limits[q] = _limit(space, tile, &tile.queries[q], True)


cdef void _prime(const Space* space, Tile* tile, int64_t q, int64_t n_rows) noexcept nogil:
    """Offer the first rows to one query: those with the lowest bounds, and then the others."""
    cdef double[PRIMED_ROWS + WIDE_LANES] bounds
    cdef Query* query = &tile.queries[q]
    cdef int64_t first, row, turn
    cdef uint64_t mask
    cdef double limit = INFINITY
    for row in range(n_rows + WIDE_LANES):
        bounds[row] = tile.bounds[row * TILE + q] if row < n_rows else 0
    cdef double guess = first_limit(<const double*>bounds, n_rows, query.best.k)
    for turn in range(2):
        for first from 0 <= first < n_rows by WIDE_LANES:
            values = load(<const double*>bounds + first)
            mask = less(splat(guess), values) ^ (turn - 1)
            mask &= ~less(splat(limit), values) & (1 << min(n_rows - first, WIDE_LANES)) - 1
            while mask:
                row = first + lowest_bit(mask)
                mask &= mask - 1
                if not bounds[row] > limit and measure(space, query, row):
                    limit = _limit(space, tile, query, False)
    tile.limits[q] = _limit(space, tile, query, True)
