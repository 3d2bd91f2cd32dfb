# The steps of growing a boosted tree that touch rows. The rows are dealt out to parts, each of
# which one thread at a time works on. Histograms are integers, so the dealing changes nothing.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, add_pair, compress, count_bits, equal, load, load_bytes, load_pair, prefetch, splat,
    store, v2, vi,
)
from fastclf._core.watch cimport Watch, stopped
from fastclf.ensemble.gradients cimport BLOCK, Rows, Slope, find_slopes
from fastclf.ensemble.histograms cimport BIN_SIZE, GROUP, GROUP_SIZE, Layout, Scales

cdef enum:
    CHUNK = 2048  # rows that are counted into one group before the next
    AHEAD = 24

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
    cdef int64_t row, stop, trained, is_drawn, n = 0, idle = parts.room, start = at * BLOCK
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
        start += parts.n * BLOCK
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
    cdef int64_t i, n, n_right = 0, start = both.start, left = start
    cdef uint32_t mask
    cdef vi some
    while start < both.stop:
        n = min(256, both.stop - start)
        for i in range(n):
            branches[i] = fork.branches[bins[rows[start + i]]]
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


cdef inline void count_rows(
    const Parts* parts, int64_t at, int64_t node, const Scales* scales, int64_t first,
    int64_t last, int64_t* out,
) noexcept nogil:
    """Add the part's rows in a node to the groups from first to last, which start at `out`."""
    cdef int64_t[2 * CHUNK] pairs
    cdef Range span = parts.each[at].ranges[node]
    cdef const int32_t* rows = parts.each[at].rows + span.start
    cdef const Slope* slopes = parts.slopes
    cdef int64_t i, n, group, width, n_left = span.stop - span.start
    cdef int64_t step = parts.layout.n_groups * GROUP, one = 1
    cdef int64_t least = (one << scales.count_bits) + 1  # Hessians round up, and the row counts.
    cdef float by_gradient = scales.gradient, by_hessian = scales.hessian
    cdef int shift = scales.count_bits
    cdef const uint8_t* bins
    while n_left and not stopped(&parts.watch):
        n = min(CHUNK, n_left)
        for i in range(n):
            prefetch(slopes + rows[i + AHEAD])
            pairs[2 * i] = <int64_t>(slopes[rows[i]].gradient * by_gradient)
            pairs[2 * i + 1] = (<int64_t>(slopes[rows[i]].hessian * by_hessian) << shift) + least
        for group in range(first, last):
            bins, width = parts.rows.by_row + group * GROUP, parts.layout.n_columns - group * GROUP
            # A constant width unrolls the loop. Columns past the last are in the bin 0.
            if width > 6:
                _count(bins, step, rows, pairs, n, 8, out + (group - first) * GROUP_SIZE)
            elif width > 4:
                _count(bins, step, rows, pairs, n, 6, out + (group - first) * GROUP_SIZE)
            elif width > 2:
                _count(bins, step, rows, pairs, n, 4, out + (group - first) * GROUP_SIZE)
            else:
                _count(bins, step, rows, pairs, n, 2, out + (group - first) * GROUP_SIZE)
        rows, n_left = rows + n, n_left - n


cdef inline void _count(
    const uint8_t* bins, int64_t step, const int32_t* rows, const int64_t* pairs, int64_t n,
    int width, int64_t* group,
) noexcept nogil:
    cdef const uint8_t* row
    cdef int64_t i, j
    cdef v2 pair
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * step)
        row, pair = bins + rows[i] * step, load_pair(pairs + 2 * i)
        for j in range(width):
            add_pair(group + <int64_t>row[j] * BIN_SIZE + 2 * j, pair)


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
