# The steps of growing a boosted tree that touch rows. The rows are dealt out to parts, each of
# which one thread at a time works on. Histograms are integers, so the dealing changes nothing.
#
# A node is a list of entries: the number of a word of 64 rows, and a mask of those that it has.
# One comparison divides an entry, so only the rows that are counted are ever listed one by one.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, add, bytes_in_set, compress, count_bits, fill_bytes, lane_numbers, lowest_bit, prefetch,
    splat, store, vi,
)
from fastclf._core.watch cimport Watch
from fastclf.ensemble.gradients cimport BLOCK, Rows, find_gradients
from fastclf.ensemble.histograms cimport BinSet, Layout

cdef struct Range:
    int64_t start
    int64_t stop

cdef struct Part:
    int32_t* words  # by entry
    uint64_t* masks
    Range* ranges  # of entries, by node
    int64_t n_entries
    int64_t[2] magnitudes
    int64_t[10] apart  # from the cache lines of other parts

cdef struct Parts:
    const Rows* rows
    Layout layout
    Watch watch
    float* gradients
    uint64_t* trained  # by word, the rows that train this tree; the others only get its scores
    uint8_t* leaves  # by row
    Part* each
    int64_t n
    int64_t deal  # rows go to the parts in turn, this many at a time: some whole blocks

cdef struct Fork:  # a split, as the rows need it
    int64_t node
    int64_t first_child
    int64_t column
    int64_t smaller  # the side with fewer rows
    BinSet right

cdef struct Reader:  # of a node's rows in some parts
    const Parts* parts
    int64_t node
    int64_t part
    int64_t last_part
    int64_t entry


cdef inline int64_t next_block(const Parts* parts, int64_t start) noexcept nogil:
    """The first row of the same part's next block."""
    return start + BLOCK + ((parts.n - 1) * parts.deal if (start + BLOCK) % parts.deal == 0 else 0)


cdef inline uint64_t _first_bits(int64_t n) noexcept nogil:
    return 0 if n <= 0 else ~<uint64_t>0 >> max(64 - n, 0)


cdef inline void begin_tree(
    const Parts* parts, int64_t at, int32_t output, double share, uint64_t seed
) noexcept nogil:
    """Find the part's gradients, and let each training row take part with the chance `share`."""
    cdef const Rows* rows = parts.rows
    cdef Part* part = parts.each + at
    cdef int64_t i, word, stop, n = 0, start = at * parts.deal
    cdef int64_t[2] magnitudes = [0, 0]
    cdef uint64_t state, trained, limit = <uint64_t>(share * 2.0 ** 53)
    while start < rows.n_rows:
        stop = min(start + BLOCK, rows.n_rows)
        find_gradients(rows, output, start, min(stop, rows.n_training), parts.gradients, magnitudes)
        for word in range(start // 64, (stop + 63) // 64):
            trained = _first_bits(rows.n_training - 64 * word)
            for i in range(64 if share < 1 else 0):
                state = seed + rows.first_row + 64 * word + i
                trained &= ~(<uint64_t>(draw(&state) >> 11 >= limit) << i)
            parts.trained[word] = trained
            part.words[n], part.masks[n], n = word, _first_bits(stop - 64 * word), n + 1
        start = next_block(parts, start)
    part.ranges[0], part.n_entries, part.magnitudes = Range(0, n), n, magnitudes


cdef inline void divide_rows(const Parts* parts, int64_t at, const Fork* fork) noexcept nogil:
    """The child with more entries takes its parent's place, and the other goes to the end."""
    cdef Part* part = parts.each + at
    cdef Range both = part.ranges[fork.node]
    cdef const uint8_t* bins = parts.rows.by_column + fork.column * parts.rows.n_rows
    cdef int32_t* words = part.words
    cdef uint64_t* masks = part.masks
    cdef int64_t i, word, side = fork.smaller, kept = both.start, end = part.n_entries, moved = end
    cdef uint64_t mask, leaving, flip = side - 1
    cdef BinSet right = fork.right
    for i in range(both.start, both.stop):
        prefetch(bins + 64 * <int64_t>words[i + 24] + 63)  # Lists can be read past their end.
        word, mask = words[i], masks[i]
        leaving = bytes_in_set(bins + 64 * word, right.bits, mask) ^ (mask & flip)
        words[kept], masks[kept], words[moved], masks[moved] = word, mask ^ leaving, word, leaving
        kept, moved = kept + (mask != leaving), moved + (leaving != 0)
    if moved - end > kept - both.start:
        for i in range(moved - end):
            words[both.start + i], words[end + i] = words[end + i], words[both.start + i]
            masks[both.start + i], masks[end + i] = masks[end + i], masks[both.start + i]
        side, kept, moved = 1 - side, both.start + moved - end, end + kept - both.start
    part.ranges[fork.first_child + 1 - side] = Range(both.start, kept)
    part.ranges[fork.first_child + side], part.n_entries = Range(end, moved), moved


cdef inline Reader reader_of(
    const Parts* parts, int64_t node, int64_t first_part, int64_t last_part
) noexcept nogil:
    return Reader(parts, node, first_part, last_part, parts.each[first_part].ranges[node].start)


cdef inline int64_t read_rows(Reader* reader, int32_t* out, int64_t enough) noexcept nogil:
    """List the next rows that train, up to 63 more than enough, and return their number."""
    cdef const Part* part
    cdef const uint64_t* trained = reader.parts.trained
    cdef int64_t at, stop, n = 0
    while reader.part < reader.last_part and n < enough:
        part = reader.parts.each + reader.part
        at, stop = reader.entry, part.ranges[reader.node].stop
        while at < stop and n < enough:
            n += _list_bits(part.masks[at] & trained[part.words[at]], 64 * part.words[at], out + n)
            at += 1
        reader.part, reader.entry = reader.part + (at == stop), at
        if at == stop and reader.part < reader.last_part:
            reader.entry = part[1].ranges[reader.node].start
    return n


cdef inline int64_t _list_bits(uint64_t mask, int32_t first, int32_t* out) noexcept nogil:
    """It writes past the last one, which is quicker than mispredicting where that is."""
    cdef int64_t i, n = count_bits(mask)
    cdef uint64_t some
    cdef vi rows
    if n <= 4:
        for i in range(4):
            out[i], mask = first + lowest_bit(mask | <uint64_t>1 << 63), mask & mask - 1
        return n
    rows = add(lane_numbers(), splat(<int32_t>first))
    for i in range(64 // LANES):
        some = mask >> i * LANES & (1 << LANES) - 1
        store(out, compress(rows, some))
        out, rows = out + count_bits(some), add(rows, splat(<int32_t>LANES))
    return n


cdef inline void add_to_scores(
    const Parts* parts, int64_t at, int32_t output, const double* values, int64_t n_nodes
) noexcept nogil:
    """`values` are by node, and NaN except in leaves. Rows are marked first, to add in one pass."""
    cdef const Part* part = parts.each + at
    cdef float* scores = parts.rows.scores + output * parts.rows.n_rows
    cdef uint8_t* leaves = parts.leaves
    cdef float[256] by_mark
    cdef int64_t i, node, row, mark, n_marks = 1, start = at * parts.deal
    cdef uint64_t mask
    by_mark[0] = 0
    for node in range(n_nodes):
        if values[node] != values[node]:
            continue
        mark = n_marks if n_marks < 256 else 0
        if mark:
            by_mark[mark], n_marks = values[node], n_marks + 1
        for i in range(part.ranges[node].start, part.ranges[node].stop):
            row, mask = 64 * <int64_t>part.words[i], part.masks[i]
            fill_bytes(leaves + row, mark, mask)
            while mask and not mark:
                scores[row + lowest_bit(mask)] += <float>values[node]
                mask &= mask - 1
    while start < parts.rows.n_rows:
        for row in range(start, min(start + BLOCK, parts.rows.n_rows)):
            scores[row] += by_mark[leaves[row]]
        start = next_block(parts, start)
