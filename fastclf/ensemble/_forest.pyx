"""Grows a forest's trees on binned columns, one tree per call."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from fastclf._core.matrix cimport address, view
from fastclf._core.random cimport draw, draw_below
from fastclf._core.simd cimport lane, prefetch
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.ensemble.cuts cimport best_threshold, search_cuts
from fastclf.ensemble.groups cimport search_groups
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.sapling cimport SUMS_WIDTH, Codes, Draw, Node, Sapling, Share, Tally
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, Criterion, Sets, impurity
from fastclf.tree.subsets cimport Group

cdef enum:
    COMPACT_BYTES = 1 << 18  # A subtree whose bins take no more gets its own copy of them.
    CACHE_BYTES = 1 << 20


def draw_counts(uint64_t seed, int64_t n_rows, int64_t n_draws, cumulative_weights, job):
    """How often each row comes up in `n_draws` draws with replacement."""
    result = np.zeros(n_rows, np.int32)
    cdef int32_t* counts = <int32_t*>address(result)
    cdef const double* ends = <const double*>address(cumulative_weights)
    cdef Watch w = watch(job)
    cdef int64_t i, at, n, half
    cdef double point
    with nogil:
        for i in range(n_draws):
            if not i & 0xFFFF and stopped(&w):
                break
            if not ends:
                counts[draw_below(&seed, n_rows)] += 1
                continue
            point, at, n = (draw(&seed) >> 11) * 2.0 ** -53 * ends[n_rows - 1], 0, n_rows
            while n > 1:
                half = n >> 1
                at += half & -<int64_t>(ends[at + half - 1] <= point)
                n -= half
            counts[at] += 1
    return result


cdef class Grower:
    """One thread's memory, for any number of trees."""

    cdef Sapling s
    cdef list arrays
    cdef Codes all_codes
    cdef const int32_t* y
    cdef int64_t max_depth, min_rows_split, max_features
    cdef double min_weight_share, min_gain_share, min_gain
    cdef Draw* draws
    cdef int32_t* columns
    cdef uint8_t* compact
    cdef int32_t* compact_rows
    cdef int64_t compact_limit, compact_start, compact_stop
    cdef Node* nodes
    cdef Tally* tallies  # by class, for each node that waits and then for the current one
    cdef Share* shares
    cdef int32_t* listed
    cdef int64_t n_nodes, node_room, n_listed, listed_room, n_waiting, tally_room, n_shares

    def __init__(self, X, y, rows, bins, codes, kinds, plan, max_draws, job):
        """`codes` are the bins of X[rows], and `rows` are in order of class."""
        cdef Sapling* s = &self.s
        (n, d), k, limits = X.shape, plan.n_classes, plan.limits
        self.arrays = [X, y, rows, bins, codes, kinds, job]
        s.X, s.watch, self.y = view(X), watch(job), <const int32_t*>address(y)
        self.all_codes = Codes(<const uint8_t*>address(codes), n, <const int32_t*>address(rows))
        s.bin_starts = <const int64_t*>address(bins.starts)
        s.lows, s.highs = <const double*>address(bins.lows), <const double*>address(bins.highs)
        s.n_levels = <const int32_t*>address(kinds.n_levels)
        s.is_ranked = <const uint8_t*>address(kinds.is_ranked)
        s.criterion = Criterion(plan.is_entropy, False, NULL, k)
        self.max_depth, self.max_features = limits.max_depth, min(limits.max_features, d)
        self.min_rows_split = max(limits.min_rows_split, 2 * limits.min_rows_leaf)
        self.min_weight_share, self.min_gain_share = limits.min_weight_leaf / n, limits.min_gain / n
        s.parent.criterion, s.parent.min_rows_leaf = &s.criterion, limits.min_rows_leaf
        s.parent.classes = s.classes = <Class*>zeros(self.arrays, k * sizeof(Class))

        size, n_levels = min(n, max_draws) + 1, int(np.diff(bins.level_starts).max())
        self.draws = <Draw*>zeros(self.arrays, size * sizeof(Draw))
        self.shares = <Share*>zeros(self.arrays, size * sizeof(Share))
        self.columns = <int32_t*>zeros(self.arrays, 4 * d)
        s.keys = <uint8_t*>zeros(self.arrays, size)
        s.best_keys = <uint8_t*>zeros(self.arrays, size)
        s.spare = <int32_t*>zeros(self.arrays, size * sizeof(Draw))
        s.sums = <int32_t*>zeros(self.arrays, 4 * (k + 1) * SUMS_WIDTH)
        s.candidates = <int32_t*>zeros(self.arrays, 4 * 6 * SUMS_WIDTH)
        for cut in range(SUMS_WIDTH):
            s.candidates[SUMS_WIDTH + cut] = cut
        s.table = <double*>zeros(self.arrays, 8 * k * TABLE_WIDTH)
        s.slots = <int32_t*>zeros(self.arrays, 4 * n_levels + 4) + 1
        s.groups = <Group*>zeros(self.arrays, (n_levels + 2) * sizeof(Group))
        s.group_weights = <double*>zeros(self.arrays, 8 * (n_levels + 3) * k)
        s.listed = <int32_t*>zeros(self.arrays, 8 * n_levels)
        # The copy reads every column once, so it pays only if the subtree reads as many.
        if n * d > 4 * CACHE_BYTES and d <= 12 * self.max_features:
            self.compact_limit = COMPACT_BYTES // d
            self.compact = <uint8_t*>zeros(self.arrays, COMPACT_BYTES)
            self.compact_rows = <int32_t*>zeros(self.arrays, 4 * self.compact_limit)

    def __dealloc__(self):
        free(self.nodes)
        free(self.tallies)
        free(self.listed)

    def grow(self, const int32_t[::1] counts, const double[::1] units, uint64_t seed):
        """The fields of a `Tree` on counts[row] copies of each row, weighing units[class] each."""
        cdef bint has_room
        self.s.units, self.s.seed = &units[0], seed
        with nogil:
            has_room = _grow(self, &counts[0])
        if not has_room:
            raise MemoryError("There is not enough memory to grow the forest.")
        return _fields(self)


cdef bint _grow(Grower g, const int32_t* counts) noexcept nogil:
    cdef Sapling* s = &g.s
    cdef int64_t i, row, at = 0, n = 0, waiting = -1
    cdef double weight = 0
    g.n_nodes = g.n_listed = g.compact_start = g.compact_stop = g.n_waiting = g.n_shares = 0
    if not _make_room(g, 1, 0):
        return False
    memset(g.tallies, 0, s.criterion.n_classes * sizeof(Tally))
    for i in range(s.X.n_rows):
        g.draws[n] = Draw(i, counts[g.all_codes.rows[i]])
        n += g.draws[n].count > 0
    for i in range(n):
        row = g.all_codes.rows[g.draws[i].id]
        g.tallies[g.y[row]].n_rows += 1
        g.tallies[g.y[row]].count += g.draws[i].count
    for i in range(s.criterion.n_classes):
        weight += g.tallies[i].count * s.units[i]
    for i in range(s.X.n_columns):
        g.columns[i] = i
    s.parent.min_weight_leaf, g.min_gain = g.min_weight_share * weight, g.min_gain_share * weight
    g.nodes[0].n_rows = n
    # Depth first. Until its turn, a right child's `level_start` links it to the next that waits.
    while at >= 0 and not stopped(&s.watch):
        if _open(g, at) and _choose(g):
            if not _make_room(g, 2, s.n_listed):
                return False
            _divide(g, at)
            at = g.nodes[at].first_child
            g.nodes[at + 1].level_start, waiting = waiting, at + 1
            g.n_waiting += 1
        else:
            _close_leaf(g, g.nodes + at)
            g.n_waiting -= 1
            at, waiting = waiting, g.nodes[waiting].level_start if waiting >= 0 else -1
    return True


cdef bint _make_room(Grower g, int64_t n_nodes, int64_t n_listed) noexcept nogil:
    """Append blank nodes, and leave room for more levels."""
    cdef int64_t n_classes = g.s.criterion.n_classes, room = 2 * g.node_room + 256
    if g.n_nodes + n_nodes > g.node_room:
        if not _resize(<void**>&g.nodes, room * sizeof(Node)):
            return False
        g.node_room = room
    if g.n_waiting + 2 > g.tally_room:
        if not _resize(<void**>&g.tallies, (2 * g.tally_room + 32) * n_classes * sizeof(Tally)):
            return False
        g.tally_room = 2 * g.tally_room + 32
    if g.n_listed + n_listed > g.listed_room:
        if not _resize(<void**>&g.listed, 16 * (g.n_listed + n_listed)):
            return False
        g.listed_room = 2 * (g.n_listed + n_listed)
    memset(g.nodes + g.n_nodes, 0, n_nodes * sizeof(Node))
    g.n_nodes += n_nodes
    return True


cdef bint _resize(void** memory, int64_t n_bytes) noexcept nogil:
    cdef void* moved = realloc(memory[0], n_bytes)
    if moved:
        memory[0] = moved
    return moved != NULL


cdef bint _open(Grower g, int64_t at) noexcept nogil:
    """Make this the current node, and say whether it may be split."""
    cdef Sapling* s = &g.s
    cdef Node* node = g.nodes + at
    cdef const Tally* tallies = g.tallies + g.n_waiting * s.criterion.n_classes
    cdef int64_t k, n = 0, end = 0
    cdef double weight = 0
    for k in range(s.criterion.n_classes):
        if tallies[k].n_rows:
            end += tallies[k].n_rows
            s.classes[n] = Class(k, end, 0, tallies[k].count * s.units[k])
            s.table[n * TABLE_WIDTH] = s.classes[n].weight
            weight += s.classes[n].weight
            n += 1
    s.parent.n_classes, s.parent.n_rows, s.parent.weight = n, end, weight
    if n < 2:
        return False
    s.parent.loss = lane(impurity(&s.criterion, Sets(s.table, s.classes, n, False)), 0)
    node.impurity, s.draws = s.parent.loss / weight, g.draws + node.start
    if node.depth >= g.max_depth or end < g.min_rows_split:
        return False
    if not g.compact_start <= node.start < g.compact_stop:
        s.codes = g.all_codes
        if 32 <= end <= g.compact_limit:
            _compact(g, node)
    return True


cdef inline void _close_leaf(Grower g, Node* node) noexcept nogil:
    cdef const Tally* tallies = g.tallies + g.n_waiting * g.s.criterion.n_classes
    cdef int64_t k
    node.first_share, node.n_shares = g.n_shares, g.s.parent.n_classes
    for k in range(node.n_shares):
        g.shares[g.n_shares + k] = Share(g.s.classes[k].label, tallies[g.s.classes[k].label].count)
    g.n_shares += node.n_shares


cdef void _compact(Grower g, const Node* node) noexcept nogil:
    cdef Draw* draws = g.s.draws
    cdef int64_t i, column, n = node.n_rows
    cdef const uint8_t* bins
    cdef uint8_t* out
    for column in range(g.s.X.n_columns):
        bins, out = g.all_codes.bins + column * g.all_codes.column_step, g.compact + column * n
        for i in range(n):
            out[i] = bins[draws[i].id]
    for i in range(n):
        g.compact_rows[i], draws[i].id = g.all_codes.rows[draws[i].id], i
    g.s.codes = Codes(g.compact, n, g.compact_rows)
    g.compact_start, g.compact_stop = node.start, node.start + n


cdef bint _choose(Grower g) noexcept nogil:
    """Search `max_features` random columns, and more while none of them varies."""
    cdef Sapling* s = &g.s
    cdef int64_t i, j, other, n_drawn = 0, d = s.X.n_columns
    cdef bint varies = False
    cdef bint fetches = s.parent.n_rows < 128 and s.codes.column_step * d > CACHE_BYTES
    cdef const uint8_t* bins
    s.best.score = INFINITY
    for j in range(d):
        if (j >= g.max_features and varies) or s.best.score <= 0 or stopped(&s.watch):
            break
        while n_drawn < max(min(j + 3, g.max_features), j + 1):  # ahead, to hide cache misses
            other = n_drawn + draw_below(&s.seed, d - n_drawn)
            g.columns[n_drawn], g.columns[other] = g.columns[other], g.columns[n_drawn]
            bins = s.codes.bins + g.columns[n_drawn] * s.codes.column_step
            for i in range(s.parent.n_rows if fetches else 0):
                prefetch(bins + s.draws[i].id)
            n_drawn += 1
        if s.n_levels[g.columns[j]]:
            varies |= search_groups(s, g.columns[j])
        else:
            varies |= search_cuts(s, g.columns[j])
    return s.best.score < INFINITY and s.parent.loss * (1 + 1e-12) - s.best.loss >= g.min_gain


cdef void _divide(Grower g, int64_t at) noexcept nogil:
    """Write the best choice to the node, and share its rows between the two newest nodes."""
    cdef Sapling* s = &g.s
    cdef Node* node = g.nodes + at
    cdef Node* children = g.nodes + g.n_nodes - 2
    node.feature, node.first_child = s.best.column, g.n_nodes - 2
    if not s.n_levels[node.feature]:
        node.threshold, node.saw_missing = best_threshold(s), s.best.has_missing

    cdef int64_t n_classes = s.criterion.n_classes
    cdef Tally* both = g.tallies + g.n_waiting * n_classes  # It becomes the right child's.
    cdef Tally* left = both + n_classes
    memset(left, 0, n_classes * sizeof(Tally))
    cdef Draw* draws = s.draws
    cdef Draw* right = <Draw*>s.spare
    cdef const uint8_t* keys = s.best_keys
    cdef int64_t i, k, label, goes_left, count, before, start = 0, n_left = 0, cut = s.best.cut
    cdef double left_weight = 0
    cdef Draw row
    for k in range(s.parent.n_classes):
        label, count, before = s.classes[k].label, 0, n_left
        for i in range(start, s.classes[k].end):
            row, goes_left = draws[i], keys[i] <= cut
            draws[n_left] = right[i - n_left] = row
            count += row.count & -goes_left
            n_left += goes_left
        start = s.classes[k].end
        left[label] = Tally(n_left - before, count)
        both[label] = Tally(both[label].n_rows - (n_left - before), both[label].count - count)
        left_weight += count * s.units[label]
    memcpy(draws + n_left, right, (node.n_rows - n_left) * sizeof(Draw))
    children[0].start, children[0].n_rows = node.start, n_left
    children[1].start, children[1].n_rows = node.start + n_left, node.n_rows - n_left
    children[0].depth = children[1].depth = node.depth + 1

    if s.n_levels[node.feature]:
        node.missing_branch = s.unlisted_branch
        node.level_start, node.n_levels = g.n_listed, s.n_listed
        memcpy(g.listed + 2 * g.n_listed, s.listed, 8 * s.n_listed)
        g.n_listed += s.n_listed
    elif node.saw_missing:
        node.missing_branch = not s.best.missing_left
    else:
        node.missing_branch = 2 * left_weight <= s.parent.weight


cdef void _weigh_classes(Grower g, double* out) noexcept nogil:
    """Counts are summed from the leaves up, and weighed last so that they are rounded once."""
    cdef int64_t i, at, k = g.s.criterion.n_classes
    cdef const Node* node
    for at in range(g.n_nodes - 1, -1, -1):
        node = g.nodes + at
        if node.first_child:
            for i in range(k):
                out[at * k + i] = out[node.first_child * k + i] + out[node.first_child * k + k + i]
        else:
            memset(out + at * k, 0, k * sizeof(double))
            for i in range(node.first_share, node.first_share + node.n_shares):
                out[at * k + g.shares[i].label] = g.shares[i].count
    for i in range(k):
        for at in range(g.n_nodes if g.s.units[i] != 1 else 0):
            out[at * k + i] *= g.s.units[i]


cdef dict _fields(Grower g):
    cdef int64_t i, at, n = g.n_nodes, n_classes = g.s.criterion.n_classes
    whole, real = np.empty((5, n), np.int32), np.empty((2, n))
    first_child, level_starts = np.empty(n, np.int64), np.zeros(n + 1, np.int64)
    levels, weights = np.empty((2, g.n_listed), np.int32), np.empty((n, n_classes))
    cdef int32_t* w = <int32_t*>address(whole)
    cdef int32_t* listed = <int32_t*>address(levels)
    cdef int64_t* firsts = <int64_t*>address(first_child)
    cdef int64_t* starts = <int64_t*>address(level_starts)
    cdef double* r = <double*>address(real)
    cdef double* by_class = <double*>address(weights)
    cdef const Node* node
    with nogil:
        for at in range(n):
            node = g.nodes + at
            w[at], w[n + at] = node.feature if node.first_child else -1, 2 * (node.first_child > 0)
            w[2 * n + at], w[3 * n + at] = node.missing_branch, node.saw_missing
            w[4 * n + at], r[at], r[n + at] = node.n_rows, node.threshold, node.impurity
            firsts[at], starts[at + 1] = node.first_child, starts[at] + node.n_levels
            for i in range(node.n_levels):
                listed[starts[at] + i] = g.listed[2 * (node.level_start + i)]
                listed[g.n_listed + starts[at] + i] = g.listed[2 * (node.level_start + i) + 1]
        _weigh_classes(g, by_class)
    return {
        "feature": whole[0], "n_children": whole[1], "missing_branch": whole[2],
        "saw_missing": whole[3], "n_node_samples": whole[4], "threshold": real[0],
        "impurity": real[1], "first_child": first_child, "level_starts": level_starts,
        "levels": levels[0], "level_branches": levels[1], "class_weights": weights,
    }
