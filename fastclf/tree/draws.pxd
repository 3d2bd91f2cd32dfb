# Which columns a bud may split on, and their segments where the columns were not sorted first.
#
# If few columns are drawn, sorting those at each bud costs less than keeping all of them sorted.
# Both ways draw the same columns and grow the same tree.

from libc.math cimport frexp
from libc.stdint cimport INT64_MAX, UINT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from fastclf._core.random cimport draw, draw_below
from fastclf._core.simd cimport lowest_bit
from fastclf._core.watch cimport stopped
from fastclf.tree.buds cimport Bud, Entry, Growth, Scratch, varying
from fastclf.tree.values cimport (
    MISSING_KEY, Segment, key_of, missing_bits, ordered_bits, stored, value_at,
)

cdef enum:
    SHORT = 16  # Up to here, insertion sorts fastest.
    BUCKET_BITS = 11


cdef inline void draw_columns(const Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """Drop the empty segments, and draw `max_features` of all columns.

    If only constant columns come up, one that varies is drawn instead.
    """
    cdef int64_t i, n = 0, n_drawn = 0, standby = -1
    cdef bint draws_all = g.limits.max_features >= g.X.n_columns
    cdef uint64_t first_turn = UINT64_MAX
    cdef Segment* segments = bud.segments
    if bud.is_leaf:
        bud.n_segments = 0
        return
    if not draws_all:
        _draw(g, bud, scratch.is_drawn)
    if g.resorted:
        _list_drawn(g, bud, scratch.is_drawn)
        return
    for i in range(bud.n_segments):
        segments[n] = segments[i]
        n += segments[i].length > 0
    bud.n_segments = n
    for i in range(n):
        segments[i].is_drawn = draws_all or _has(scratch.is_drawn, segments[i].column)
        n_drawn += segments[i].is_drawn
    for i in range(0 if n_drawn else n):
        if _turn(bud, segments[i].column) <= first_turn:
            standby, first_turn = i, _turn(bud, segments[i].column)
    if standby >= 0:
        segments[standby].is_drawn = True


cdef inline bint draw_standby(const Growth* g, Bud* bud) noexcept nogil:
    """If a resorted bud's columns proved constant, put one that varies first, and say so."""
    cdef int64_t i, column
    cdef uint64_t first_turn = UINT64_MAX
    for i in range(bud.n_segments):
        if bud.segments[i].length:
            return False
    for column in range(g.X.n_columns):
        if _turn(bud, column) <= first_turn and not stopped(&g.watch) and _varies(g, bud, column):
            bud.segments[0].column, first_turn = column, _turn(bud, column)
    return first_turn != UINT64_MAX


cdef inline uint64_t _turn(const Bud* bud, int64_t column) noexcept nogil:
    cdef uint64_t state = bud.seed + column
    return draw(&state)


cdef inline bint _varies(const Growth* g, const Bud* bud, int32_t column) noexcept nogil:
    cdef const int32_t* rows = g.rows + bud.start
    cdef int64_t i, first = ordered_bits(value_at(&g.X, rows[0], column))
    for i in range(1, bud.n_rows):
        if ordered_bits(value_at(&g.X, rows[i], column)) != first:
            return True
    return False


cdef inline bint _has(const uint64_t* bitmap, int64_t column) noexcept nogil:
    return bitmap[column >> 6] >> (column & 63) & 1


cdef inline void _draw(const Growth* g, Bud* bud, uint64_t* bitmap) noexcept nogil:
    """Floyd's sampling without replacement."""
    cdef int64_t last, column, n = g.X.n_columns
    memset(bitmap, 0, (n // 64 + 1) * sizeof(uint64_t))
    for last in range(n - g.limits.max_features, n):
        column = draw_below(&bud.seed, last + 1)
        column = last if _has(bitmap, column) else column
        bitmap[column >> 6] |= <uint64_t>1 << (column & 63)


cdef inline void _list_drawn(const Growth* g, Bud* bud, const uint64_t* bitmap) noexcept nogil:
    cdef int64_t word, at = 0, n = g.X.n_rows
    cdef uint64_t bits
    for word in range(g.X.n_columns // 64 + 1):
        bits = bitmap[word]
        while bits:
            bud.segments[at] = Segment(
                g.resorted + 2 * n * at + bud.start, n, bud.n_rows, 64 * word + lowest_bit(bits),
                True,
            )
            bits &= bits - 1
            at += 1


cdef inline void resort(
    const Growth* g, const Bud* bud, Segment* segment, Entry* entries
) noexcept nogil:
    """Fill a segment from dense X. `entries` has room for the bud's rows twice."""
    cdef const int32_t* rows = g.rows + bud.start
    cdef int32_t* keys = segment.ids + segment.key_offset
    cdef int64_t i, bits, n = 0, before = INT64_MAX, offset = segment.column * g.X.column_step
    cdef int32_t rank = -1
    cdef bint is_category = g.n_levels[segment.column] > 0
    cdef double code
    for i in range(bud.n_rows):  # a loop of its own, so that many cache misses overlap
        entries[i].bits = ordered_bits(stored(&g.X, rows[i] * g.X.row_step + offset))
    for i in range(bud.n_rows):
        bits = entries[i].bits
        entries[n] = Entry(bits, i)
        n += (bits != 0) | is_category
    _sort(entries, entries + n, n)
    for i in range(n):
        bits = entries[i].bits
        rank += bits != before
        before = bits
        segment.ids[i], keys[i] = entries[i].row_id, key_of(bits, rank)
    for i in range(n if is_category else 0):
        memcpy(&code, &entries[i].bits, sizeof(code))
        keys[i] = MISSING_KEY if entries[i].bits == missing_bits() else <int32_t>code
    segment.length = n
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
