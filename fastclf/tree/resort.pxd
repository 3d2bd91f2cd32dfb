# Makes the segments of a bud's drawn columns straight from X.
#
# If few columns are drawn, sorting those at each bud costs less than keeping all of them sorted.

from libc.math cimport frexp
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport LANES
from fastclf.tree.buds cimport Bud, Entry, Growth, Scratch, varying
from fastclf.tree.values cimport MISSING_KEY, Segment, key_of, missing_bits, ordered_bits, stored

cdef enum:
    SHORT = 16  # Up to here, insertion sorts fastest.
    BUCKET_BITS = 11


cdef inline bint has_bit(const uint64_t* bitmap, int64_t column) noexcept nogil:
    return bitmap[column >> 6] >> (column & 63) & 1


cdef inline void resort_dense(
    const Growth* g, const Bud* bud, Segment* segment, Entry* entries
) noexcept nogil:
    """Fill a segment that already has its column and its room."""
    cdef const int32_t* rows = g.rows + bud.start
    cdef int64_t i, bits, n = 0, offset = segment.column * g.X.column_step
    cdef bint keeps_zeros = g.n_levels[segment.column] > 0
    for i in range(bud.n_rows):  # a loop of its own, so that many cache misses overlap
        entries[i].bits = ordered_bits(stored(&g.X, rows[i] * g.X.row_step + offset))
    for i in range(bud.n_rows):
        bits = entries[i].bits
        entries[n] = Entry(bits, i, 0)
        n += (bits != 0) | keeps_zeros
    segment.length = n
    _fill(g, bud, segment, entries, entries + n)


cdef inline void resort_sparse(Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """Make the segments of all drawn columns, in one pass over the bud's rows."""
    cdef const int32_t* rows = g.rows + bud.start
    cdef const int32_t* columns = g.X.columns
    cdef const uint64_t* is_drawn = scratch.is_drawn
    cdef Entry* entries = scratch.entries
    cdef int64_t i, at, column, length, start = 0, n = 0
    for i in range(bud.n_rows):
        for at in range(g.X.row_starts[rows[i]], g.X.row_starts[rows[i] + 1]):
            if has_bit(is_drawn, columns[at]):
                entries[n] = Entry(columns[at], i, at - g.X.row_starts[rows[i]])
                n += stored(&g.X, at) != 0
    free(bud.room)
    bud.room, bud.n_segments = <int32_t*>malloc((2 * n + LANES) * sizeof(int32_t)), 0
    if not bud.room:
        g.out_of_memory = True
        return
    _sort(entries, entries + n, n)
    while start < n:
        column, i = entries[start].bits, start
        while i < n and entries[i].bits == column:
            at = g.X.row_starts[rows[entries[i].row_id]] + entries[i].offset
            entries[i].bits = ordered_bits(stored(&g.X, at))
            i += 1
        length = i - start
        bud.segments[bud.n_segments] = Segment(bud.room + 2 * start, length, length, column, True)
        _fill(g, bud, bud.segments + bud.n_segments, entries + start, entries + n)
        bud.n_segments += 1
        start = i


cdef inline void _fill(
    const Growth* g, const Bud* bud, Segment* segment, Entry* entries, Entry* spare
) noexcept nogil:
    cdef int32_t* keys = segment.ids + segment.key_offset
    cdef int64_t i, bits, n = segment.length, before = INT64_MAX
    cdef int32_t rank = -1
    cdef double code
    _sort(entries, spare, n)
    for i in range(n):
        bits = entries[i].bits
        rank += bits != before
        before = bits
        segment.ids[i], keys[i] = entries[i].row_id, key_of(bits, rank)
    for i in range(n if g.n_levels[segment.column] else 0):
        memcpy(&code, &entries[i].bits, sizeof(code))
        keys[i] = MISSING_KEY if entries[i].bits == missing_bits() else <int32_t>code
    segment[0] = varying(segment[0], bud.n_rows)


cdef inline void _sort(Entry* entries, Entry* spare, int64_t n) noexcept nogil:
    cdef int64_t i, j
    cdef Entry entry
    if n > SHORT:
        _spread(entries, spare, n)
    for i in range(1, n):
        entry, j = entries[i], i
        while j and entries[j - 1].bits > entry.bits:
            entries[j] = entries[j - 1]
            j -= 1
        entries[j] = entry


cdef inline void _spread(Entry* entries, Entry* spare, int64_t n) noexcept nogil:
    """Bucket by leading bits, again and again, until each entry is within SHORT of its place."""
    cdef int32_t[(1 << BUCKET_BITS) + 1] ends
    cdef int64_t i, bucket, start = 0, low = entries[0].bits, high = low
    cdef int span_bits, n_bits
    for i in range(n):
        low, high = min(low, entries[i].bits), max(high, entries[i].bits)
    if low == high:
        return
    cdef uint64_t base = low, span = <uint64_t>high - base
    frexp(<double>span, &span_bits)
    frexp(<double>n, &n_bits)
    cdef int shift = max(0, span_bits - min(n_bits, BUCKET_BITS))
    cdef int64_t n_buckets = (span >> shift) + 1
    memset(ends, 0, (n_buckets + 1) * sizeof(int32_t))
    for i in range(n):
        ends[((<uint64_t>entries[i].bits - base) >> shift) + 1] += 1
        spare[i] = entries[i]
    for bucket in range(n_buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(n):
        bucket = (<uint64_t>spare[i].bits - base) >> shift
        entries[ends[bucket]] = spare[i]
        ends[bucket] += 1
    for bucket in range(n_buckets):
        if ends[bucket] - start > SHORT:
            _spread(entries + start, spare, ends[bucket] - start)
        start = ends[bucket]
