# Choosing a bud's split among its columns, and writing it to the bud's node.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc

from fastclf._core.watch cimport stopped
from fastclf.tree.buds cimport Bud, Growth, Node, Scratch, Split, close_bud, no_split
from fastclf.tree.categories cimport search_levels
from fastclf.tree.criteria cimport rounded
from fastclf.tree.draws cimport draw_standby
from fastclf.tree.resort cimport resort_dense
from fastclf.tree.scan cimport count_present
from fastclf.tree.subsets cimport information
from fastclf.tree.thresholds cimport search_thresholds
from fastclf.tree.values cimport Segment, halfway, lower_bound, value_at


cdef inline void search(
    Growth* g, const Bud* bud, int64_t first, int64_t last, Scratch* scratch, Split* best
) noexcept nogil:
    """Improve `best` by the segments from first to last: all of them, in a multiway tree."""
    if bud.n_branches:
        return
    if g.is_multiway:
        _search_by_gain_ratio(g, bud, scratch, best)
        return
    cdef int64_t at
    for at in range(first, last):
        if (best.score == 0 and best.segment < at) or stopped(&g.watch):
            break
        _search_segment(g, bud, at, scratch, best)


cdef inline void _search_segment(
    Growth* g, const Bud* bud, int64_t at, Scratch* scratch, Split* best
) noexcept nogil:
    if g.resorts and not g.X.row_starts:
        resort_dense(g, bud, bud.segments + at, scratch.entries)
    if not (bud.segments[at].is_drawn and bud.segments[at].length):
        return
    if g.n_levels[bud.segments[at].column]:
        search_levels(g, bud, at, scratch, best, NULL)
    else:
        search_thresholds(g, bud, at, scratch, best)


cdef inline void _search_by_gain_ratio(
    Growth* g, const Bud* bud, Scratch* scratch, Split* best
) noexcept nogil:
    """C4.5's rule: the best gain ratio among the columns of at least average gain."""
    cdef Split* splits = <Split*>malloc((bud.n_segments + 1) * sizeof(Split))
    cdef Split* split
    cdef int64_t at, n = 0
    cdef double ratio, mean = 0, best_ratio = -1
    if not splits:
        g.out_of_memory = True
        return
    for at in range(bud.n_segments):
        splits[n] = no_split()
        if not stopped(&g.watch):
            _search_segment(g, bud, at, scratch, splits + n)
        if splits[n].segment >= 0:
            mean += splits[n].score
            n += 1
    for at in range(n):
        split = splits + at
        if not split.information:
            split.information = information(split.left_weight, bud.weight) + information(
                bud.weight - split.left_weight, bud.weight
            )
        ratio = rounded(max(0.0, rounded(bud.loss) - split.score) / split.information)
        if split.score <= mean / n * (1 + 2.0 ** -39) and ratio > best_ratio:
            best[0], best_ratio = split[0], ratio
    free(splits)


cdef inline void settle(Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """Write the best split to the bud's node, or close the bud if it gains too little."""
    if bud.n_branches:
        return
    if g.resorts and draw_standby(g, bud, scratch):
        search(g, bud, 0, bud.n_segments, scratch, &bud.best)
    cdef double gain = max(0.0, bud.loss - bud.best.loss)
    cdef double rounding = bud.loss * 64 * DBL_EPSILON
    cdef Node* node = g.nodes + bud.node
    if g.criterion.counts_errors and g.limits.min_gain:
        if bud.best.loss + rounding >= node.impurity * bud.weight:  # Only the tie-breaker gains.
            gain = rounding = 0
    if bud.best.segment < 0 or gain + rounding < g.limits.min_gain * bud.scale:
        close_bud(g, bud)
        return
    bud.gain = rounded(gain) / bud.scale
    node.feature = bud.segments[bud.best.segment].column
    if g.n_levels[node.feature]:
        search_levels(g, bud, bud.best.segment, scratch, &bud.best, node)
        bud.is_leaf = not node.levels
    else:
        _write_threshold(g, bud, node)


cdef inline void _write_threshold(const Growth* g, const Bud* bud, Node* node) noexcept nogil:
    cdef const Segment* segment = bud.segments + bud.best.segment
    cdef int64_t position = bud.best.position, n_missing = segment.length - count_present(segment)
    cdef double low, high
    node.n_children, node.saw_missing = 2, n_missing > 0
    if n_missing:
        node.missing_branch = not bud.best.missing_left
    else:
        node.missing_branch = 2 * bud.best.left_weight <= bud.weight
    node.threshold = INFINITY
    if position < bud.n_rows - n_missing:
        low, high = _nth_value(g, bud, segment, position - 1), _nth_value(g, bud, segment, position)
        node.threshold = low if g.is_ranked[segment.column] else halfway(low, high)


cdef inline double _nth_value(
    const Growth* g, const Bud* bud, const Segment* segment, int64_t n
) noexcept nogil:
    cdef int64_t n_negative = count_negative(segment), n_zeros = bud.n_rows - segment.length
    if n_negative <= n < n_negative + n_zeros:
        return 0
    cdef int32_t row_id = segment.ids[n if n < n_negative else n - n_zeros]
    return value_at(&g.X, g.rows[bud.start + row_id], segment.column)


cdef inline int64_t count_negative(const Segment* segment) noexcept nogil:
    return lower_bound(segment.ids + segment.key_offset, 0, segment.length, 0)
