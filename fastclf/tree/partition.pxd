# Dividing a bud in two. Every list is partitioned stably and in place, so it stays sorted.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, atomic_add, compress, count_bits, gather, less, load, load_first, look_up, prefetch,
    splat, store, store_first, sub, vi,
)
from fastclf._core.watch cimport stopped
from fastclf.tree.buds cimport Bud, Growth, Node, Scratch, free_bud, new_bud, open_bud, varying
from fastclf.tree.criteria cimport Class
from fastclf.tree.scan cimport count_present, end_of_run
from fastclf.tree.splits cimport count_negative
from fastclf.tree.values cimport Segment, lower_bound


cdef inline bint divide_rows(Growth* g, Bud* bud, Scratch* scratch, Bud** halves) noexcept nogil:
    """Make the two halves of a settled bud, still without segments. False if memory ran out."""
    cdef Node* node = g.nodes + bud.node
    cdef int side
    for side in range(2):
        halves[side] = new_bud(g, bud.n_segments, bud.n_classes)
    if not (halves[0] and halves[1]):
        free_bud(halves[0])
        free_bud(halves[1])
        return False
    if not bud.n_branches:
        bud.n_branches = node.n_children
        node.first_child = atomic_add(&g.n_nodes, node.n_children)
    cdef int32_t n_left_branches = bud.n_branches // 2
    if node.levels:
        _mark_levels(g, bud, node, bud.first_branch + n_left_branches)
    else:
        _mark_threshold(g, bud)
    _renumber(g, bud, scratch.spare, halves[0], halves[1])
    _adopt(g, bud, halves[0], bud.first_branch, n_left_branches, scratch)
    _adopt(
        g, bud, halves[1], bud.first_branch + n_left_branches, bud.n_branches - n_left_branches,
        scratch,
    )
    return True


cdef inline void _adopt(
    Growth* g, Bud* bud, Bud* half, int32_t first_branch, int32_t n_branches, Scratch* scratch
) noexcept nogil:
    half.seed = draw(&bud.seed)
    if n_branches > 1:
        half.node, half.depth = bud.node, bud.depth
        half.first_branch, half.n_branches = first_branch, n_branches
    else:
        half.node, half.depth = g.nodes[bud.node].first_child + first_branch, bud.depth + 1
        open_bud(g, half, scratch)


cdef inline void _mark(
    int32_t* sides, const int32_t* ids, int64_t start, int64_t stop, int32_t side
) noexcept nogil:
    cdef int64_t i
    for i in range(start, stop):
        sides[ids[i]] = side


cdef inline void _mark_threshold(Growth* g, const Bud* bud) noexcept nogil:
    """Set new_ids to 1 for the rows that go right and to 0 for the others."""
    cdef const Segment* segment = bud.segments + bud.best.segment
    cdef int32_t* sides = g.new_ids + bud.start
    cdef int64_t i, cut = bud.best.position, n_present = count_present(segment)
    cdef int32_t zeros_side = cut <= count_negative(segment)
    for i in range(bud.n_rows):
        sides[i] = zeros_side
    if zeros_side:
        _mark(sides, segment.ids, 0, cut, 0)
    else:
        _mark(sides, segment.ids, cut - (bud.n_rows - segment.length), n_present, 1)
    _mark(sides, segment.ids, n_present, segment.length, not bud.best.missing_left)


cdef inline void _mark_levels(
    Growth* g, const Bud* bud, const Node* node, int32_t first_right
) noexcept nogil:
    cdef const Segment* segment = bud.segments
    while segment.column != node.feature:
        segment += 1
    cdef const int32_t* keys = segment.ids + segment.key_offset
    cdef int64_t at, stop, start = 0
    cdef int32_t branch
    while start < segment.length:
        stop = end_of_run(keys, start, segment.length)
        at = lower_bound(node.levels, 0, node.n_levels, keys[start])
        branch = node.missing_branch
        if at < node.n_levels and node.levels[at] == keys[start]:
            branch = node.levels[node.n_levels + at]
        _mark(g.new_ids + bud.start, segment.ids, start, stop, branch >= first_right)
        start = stop


cdef inline void _renumber(
    Growth* g, const Bud* bud, int32_t* spare, Bud* left, Bud* right
) noexcept nogil:
    """Move the rows, and turn the marks into new ids. Those of the right half are complemented."""
    cdef int32_t* rows = g.rows + bud.start
    cdef int32_t* new_ids = g.new_ids + bud.start
    cdef int64_t i, k, first = 0
    cdef int32_t row, side, n_left = 0, n_right = 0
    for k in range(bud.n_classes):
        for i in range(first, bud.classes[k].end):
            row, side = rows[i], new_ids[i]
            rows[n_left] = spare[n_right] = row
            new_ids[i] = (~n_right & -side) | (n_left & (side - 1))
            n_left += 1 - side
            n_right += side
        first = bud.classes[k].end
        _end_class(left, bud.classes[k].label, n_left)
        _end_class(right, bud.classes[k].label, n_right)
    memcpy(rows + n_left, spare, n_right * sizeof(int32_t))
    left.start, right.start = bud.start, bud.start + n_left


cdef inline void _end_class(Bud* bud, int32_t label, int32_t end) noexcept nogil:
    if end > bud.n_rows:
        bud.classes[bud.n_classes] = Class(label, end, 0, 0)
        bud.n_classes += 1
        bud.n_rows = end


cdef inline void divide_segments(
    const Growth* g, const Bud* bud, int64_t first, int64_t last, Scratch* scratch, Bud** halves
) noexcept nogil:
    if g.resorts or (halves[0].is_leaf and halves[1].is_leaf):
        return
    cdef Segment left, right
    cdef int64_t at
    for at in range(first, last):
        if at + 4 < last:
            prefetch(bud.segments[at + 4].ids)
            prefetch(bud.segments[at + 4].ids + bud.segments[at + 4].key_offset)
        left = right = bud.segments[at]
        if stopped(&g.watch):
            left.length = right.length = 0
        else:
            left.length = _partition(&left, g.new_ids + bud.start, scratch.spare)
            right.ids += left.length
            right.length -= left.length
        halves[0].segments[at] = varying(left, halves[0].n_rows)
        halves[1].segments[at] = varying(right, halves[1].n_rows)


cdef inline int64_t _partition(
    const Segment* segment, const int32_t* new_ids, int32_t* spare_ids
) noexcept nogil:
    """Put the left half's entries first, with their new ids, and return how many they are."""
    cdef int32_t* ids = segment.ids
    cdef int32_t* keys = ids + segment.key_offset
    cdef int64_t n = segment.length, i = 0, n_left = 0, n_right = 0, n_moved
    cdef int32_t* spare_keys = spare_ids + n + LANES
    cdef vi new, key, minus_one = splat(<int32_t>-1)
    cdef uint32_t goes_left, every_lane = (1u << LANES) - 1
    while i + LANES < n:
        new, key = look_up(new_ids, ids + i), load(keys + i)
        goes_left = less(minus_one, new)
        store(ids + n_left, compress(new, goes_left))
        store(keys + n_left, compress(key, goes_left))
        store(spare_ids + n_right, compress(sub(minus_one, new), goes_left ^ every_lane))
        store(spare_keys + n_right, compress(key, goes_left ^ every_lane))
        i += LANES
        n_left += count_bits(goes_left)
        n_right = i - n_left

    # The last vector may reach into another bud's entries, which must not be written.
    every_lane = (1u << (n - i)) - 1
    new, key = gather(new_ids, load_first(ids + i, n - i)), load(keys + i)
    goes_left = less(minus_one, new) & every_lane
    n_moved = count_bits(goes_left)
    store_first(ids + n_left, compress(new, goes_left), n_moved)
    store_first(keys + n_left, compress(key, goes_left), n_moved)
    n_left += n_moved
    if n_right:
        memcpy(ids + n_left, spare_ids, n_right * sizeof(int32_t))
        memcpy(keys + n_left, spare_keys, n_right * sizeof(int32_t))
    i = n_left + n_right
    store_first(ids + i, compress(sub(minus_one, new), goes_left ^ every_lane), n - i)
    store_first(keys + i, compress(key, goes_left ^ every_lane), n - i)
    return n_left
