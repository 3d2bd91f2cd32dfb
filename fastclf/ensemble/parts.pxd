# The steps of growing a boosted tree that touch rows. The rows are dealt out to parts, each of
# which one thread at a time works on. Histograms are integers, so the dealing changes nothing.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, compress, count_bits, equal, load, load_bytes, prefetch, splat, store, vi,
)
from fastclf._core.watch cimport Watch
from fastclf.ensemble.gradients cimport BLOCK, Rows, Slope, find_slopes
from fastclf.ensemble.histograms cimport Layout

cdef struct Range:
    int32_t start
    int32_t stop

cdef struct Part:
    int32_t* rows  # by node, in `ranges`
    int32_t* spare
    Range* ranges
    Range* idle_ranges  # of the rows that do not train this tree, but get its scores
    int64_t[2] magnitudes

cdef struct Parts:
    const Rows* rows
    Layout layout
    Watch watch
    Slope* slopes
    Part* each
    int64_t n
    int64_t deal  # rows go to the parts in turn, this many at a time: some whole blocks
    int64_t room  # for rows, in each

cdef struct Fork:  # a split, as the rows need it
    int64_t node
    int64_t first_child
    int64_t column
    uint8_t[256] branches  # by bin


cdef inline void begin_tree(
    const Parts* parts, int64_t at, int32_t output, double share, uint64_t seed
) noexcept nogil:
    """Find the part's slopes, and put each training row in the root with the chance `share`."""
    cdef const Rows* rows = parts.rows
    cdef Part* part = parts.each + at
    cdef int32_t* order = part.rows
    cdef int64_t row, stop, trained, is_drawn, n = 0, idle = parts.room, start = at * parts.deal
    cdef int64_t[2] magnitudes = [0, 0]
    cdef uint64_t state, limit = <uint64_t>(share * 2.0 ** 53)
    while start < rows.n_rows:
        stop = min(start + BLOCK, rows.n_rows)
        trained = max(start, min(stop, rows.n_training))
        find_slopes(rows, output, start, trained, parts.slopes, magnitudes)
        if share < 1:
            for row in range(start, trained):
                state = seed + rows.first_row + row
                is_drawn = draw(&state) >> 11 < limit
                order[n] = order[idle - 1] = row
                n, idle = n + is_drawn, idle - 1 + is_drawn
        else:
            for row in range(trained - start):
                order[n + row] = start + row
            n += trained - start
        for row in range(trained, stop):
            idle -= 1
            order[idle] = row
        start += BLOCK
        if start % parts.deal == 0:
            start += (parts.n - 1) * parts.deal
    part.ranges[0], part.idle_ranges[0] = Range(0, n), Range(idle, parts.room)
    part.magnitudes = magnitudes


cdef inline void divide_rows(
    const Parts* parts, int64_t at, const Fork* fork, bint are_idle
) noexcept nogil:
    """Share a node's rows between its children, keeping their order."""
    cdef Range* ranges = parts.each[at].idle_ranges if are_idle else parts.each[at].ranges
    cdef Range both = ranges[fork.node]
    cdef const uint8_t* bins = parts.rows.by_column + fork.column * parts.rows.n_rows
    cdef int32_t* rows = parts.each[at].rows
    cdef int32_t* right = parts.each[at].spare
    cdef uint8_t[256] branches
    cdef int64_t i, j, n, n_right = 0, start = both.start, left = start
    cdef uint32_t mask
    cdef vi some
    # A cut of the bins' order needs no table. The shift wraps missing values round to the left.
    cdef uint8_t key, n_left = 0, misplaced = 0, shift = not fork.branches[255]
    for i in range(255):
        n_left += not fork.branches[i]
    for i in range(n_left):
        misplaced |= fork.branches[i]
    cdef uint8_t first_right = n_left + shift
    cdef bint is_cut = first_right and not misplaced
    while start < both.stop:
        n = min(256, both.stop - start)
        for i in range(0, n, 4):  # Lists of rows can be read a little past their end.
            prefetch(bins + rows[start + i + 48])
            for j in range(4):
                branches[i + j] = bins[rows[start + i + j]]
        if is_cut:
            for i in range(n):
                key = branches[i] + shift
                branches[i] = key >= first_right
        else:
            for i in range(n):
                branches[i] = fork.branches[branches[i]]
        for i in range(n // LANES):
            some = load(rows + start + i * LANES)
            mask = equal(load_bytes(branches + i * LANES), splat(<int32_t>0))
            store(rows + left, compress(some, mask))
            store(right + n_right, compress(some, mask ^ ((1 << LANES) - 1)))
            left, n_right = left + count_bits(mask), n_right + LANES - count_bits(mask)
        for i in range(n - n % LANES, n):
            rows[left] = right[n_right] = rows[start + i]
            left, n_right = left + 1 - branches[i], n_right + branches[i]
        start += n
    memcpy(rows + left, right, n_right * sizeof(int32_t))
    ranges[fork.first_child] = Range(both.start, left)
    ranges[fork.first_child + 1] = Range(left, both.stop)


cdef inline void add_to_scores(
    const Parts* parts, int64_t at, int64_t leaf, int32_t output, float value
) noexcept nogil:
    cdef const Part* part = parts.each + at
    cdef float* scores = parts.rows.scores + output * parts.rows.n_rows
    cdef int64_t i
    for i in range(part.ranges[leaf].start, part.ranges[leaf].stop):
        scores[part.rows[i]] += value
    for i in range(part.idle_ranges[leaf].start, part.idle_ranges[leaf].stop):
        scores[part.rows[i]] += value
