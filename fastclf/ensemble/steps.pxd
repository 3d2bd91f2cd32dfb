# Grows one boosted tree: the order of the steps, and how threads share each.

from libc.stdint cimport int32_t, int64_t, uint64_t

from fastclf._core.watch cimport stopped
from fastclf.ensemble.counting cimport count_rows
from fastclf.ensemble.crew cimport Crew, share
from fastclf.ensemble.gains cimport Split, list_branches, search_group
from fastclf.ensemble.histograms cimport (
    GROUP, GROUP_SIZE, MISSING_BIN, Sums, bin_sums, clear_group, combine_groups, count_of, plus,
)
from fastclf.ensemble.leaves cimport Leaves, Node, leaf_value, plant, settle, split_next
from fastclf.ensemble.parts cimport Fork, Parts, add_to_scores, begin_tree, divide_rows

cdef enum:
    SPAN = 8  # groups whose bins share a row's cache line
    SHARED_ROWS = 1024  # per part; fewer are not worth a histogram for each part

cdef struct Growth:
    Leaves leaves
    Crew crew
    const Parts* parts  # NULL if the rows are elsewhere
    int32_t output
    uint64_t row_seed
    int64_t** partials  # for each part, a histogram for each fresh node
    int64_t n_partials  # 0 if the search counts the rows itself
    int64_t span  # groups per task of the search
    int64_t n_tasks
    Split* found  # by task and fresh node
    int64_t** scratch  # by worker: a span for each fresh node


cdef inline void grow_tree(Growth* g, uint64_t seed) noexcept nogil:
    cdef Leaves* t = &g.leaves
    cdef int64_t at, n_rows, n_parts = g.parts.n
    cdef int64_t[2] magnitudes = [0, 0]
    share(&g.crew, _begin, n_parts, True)
    for at in range(2 * n_parts):
        magnitudes[at % 2] += g.parts.each[at // 2].magnitudes[at % 2]
    plant(t, magnitudes, seed)
    g.n_partials = n_parts if n_parts > 1 else 0
    share(&g.crew, _divide_and_count, n_parts, True)
    search(g)
    while split_next(t):
        n_rows = count_of(t.nodes[t.fresh[t.is_counted[1]]].sums, &t.terms.scales)
        g.n_partials = n_parts if n_parts > 1 and n_rows >= SHARED_ROWS * n_parts else 0
        n_rows = count_of(t.nodes[t.fork.node].sums, &t.terms.scales)
        share(&g.crew, _divide_and_count, n_parts, n_rows >= SHARED_ROWS)
        if not stopped(&g.parts.watch):
            search(g)
    share(&g.crew, _end, n_parts, True)


cdef inline void search(Growth* g) noexcept nogil:
    """Find and queue the splits of the fresh nodes."""
    cdef int64_t task
    cdef const Split* best
    cdef int side
    if g.leaves.is_counted[0] or g.leaves.is_counted[1]:
        share(&g.crew, _search, g.n_tasks, True)
    for side in range(2):
        if g.leaves.is_searched[side]:
            best = g.found + side
            for task in range(g.n_tasks):
                if g.found[2 * task + side].score > best.score:
                    best = g.found + 2 * task + side
            settle(&g.leaves, side, best)


cdef inline void _begin(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    begin_tree(g.parts, part, g.output, g.leaves.plan.subsample, g.row_seed)


cdef inline void _divide_and_count(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    cdef Leaves* t = &g.leaves
    cdef int64_t side, first, last
    if t.n_nodes > 1:
        divide_rows(g.parts, part, &t.fork, False)
    for side in range(2 if g.n_partials else 0):
        last = 0
        while t.is_counted[side] and last < t.layout.n_groups:
            first, last = last, min(last + SPAN, t.layout.n_groups)
            out = g.partials[2 * part + side] + first * GROUP_SIZE
            _count(g, side, part, part + 1, first, last, out)


cdef inline void _count(
    const Growth* g, int side, int64_t first_part, int64_t last_part, int64_t first, int64_t last,
    int64_t* out,
) noexcept nogil:
    cdef const Leaves* t = &g.leaves
    cdef int64_t at
    for at in range(first, last):
        clear_group(out + (at - first) * GROUP_SIZE, t.layout.group_bins[at])
    for at in range(first_part, last_part):
        count_rows(g.parts, at, t.fresh[side], &t.terms.scales, first, last, out)


cdef inline void _search(void* context, int64_t task, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    cdef const Leaves* t = &g.leaves
    cdef int64_t first = task * g.span, last = min(first + g.span, t.layout.n_groups)
    cdef Split[2] best
    best[0].score = best[1].score = 0
    best[0].column = best[1].column = -1
    # With few rows, one group at a time stays in the L1 cache from clearing to searching.
    cdef int64_t n_rows = count_of(t.nodes[t.fresh[t.is_counted[1]]].sums, &t.terms.scales)
    cdef int64_t step = 1 if t.n_nodes > 1 and n_rows < 128 else g.span
    while first < last:
        _search_groups(g, first, min(first + step, last), g.scratch[worker], best)
        first += step
    g.found[2 * task], g.found[2 * task + 1] = best[0], best[1]


cdef inline void _search_groups(
    Growth* g, int64_t first, int64_t last, int64_t* scratch, Split* best
) noexcept nogil:
    cdef Leaves* t = &g.leaves
    cdef int64_t* histograms[2]
    cdef int64_t* group
    cdef int64_t at, n_bins
    cdef int side
    cdef Sums total
    for side in range(2 if t.n_nodes > 1 else 1):
        group = t.nodes[t.fresh[side]].histogram
        histograms[side] = group + first * GROUP_SIZE if group else scratch
        if t.is_counted[side] and not g.n_partials:
            _count(g, side, 0, g.parts.n, first, last, histograms[side])
        for at in range(first, last):
            group, n_bins = histograms[side] + (at - first) * GROUP_SIZE, t.layout.group_bins[at]
            if t.is_counted[side] and g.n_partials:
                _merge(g, side, at, group)
            elif side and t.is_searched[1] and not t.is_counted[1]:
                sibling = histograms[0] + (at - first) * GROUP_SIZE
                combine_groups(group, group, sibling, n_bins, True)
            total = t.nodes[t.fresh[side]].sums if t.n_nodes > 1 else _total(group, n_bins)
            if t.n_nodes == 1 and not at:
                t.nodes[0].sums = total
            if t.is_searched[side]:
                search_group(
                    &t.terms, group, at * GROUP, n_bins, total, t.is_allowed[side], best + side
                )


cdef inline void _merge(const Growth* g, int side, int64_t at, int64_t* out) noexcept nogil:
    cdef int64_t part, n_bins = g.leaves.layout.group_bins[at]
    cdef const int64_t* so_far = g.partials[side] + at * GROUP_SIZE
    if g.n_partials == 1:
        clear_group(out, n_bins)
        combine_groups(out, out, so_far, n_bins, False)
    for part in range(1, g.n_partials):
        combine_groups(out, so_far, g.partials[2 * part + side] + at * GROUP_SIZE, n_bins, False)
        so_far = out


cdef inline Sums _total(const int64_t* group, int64_t n_bins) noexcept nogil:
    cdef Sums total = bin_sums(group, 0, MISSING_BIN)
    cdef int64_t code
    for code in range(n_bins):
        total = plus(total, bin_sums(group, 0, code))
    return total


cdef inline void _end(void* context, int64_t part, int64_t worker) noexcept nogil:
    """Send the idle rows down the finished tree, and add its leaves to the scores."""
    cdef Growth* g = <Growth*>context
    cdef const Node* node
    cdef Fork fork
    cdef int64_t at
    for at in range(0 if stopped(&g.parts.watch) else g.leaves.n_nodes):
        node = g.leaves.nodes + at
        if node.first_child:
            fork.node, fork.first_child, fork.column = at, node.first_child, node.split.column
            list_branches(&g.leaves.terms, &node.split, fork.branches)
            divide_rows(g.parts, part, &fork, True)
        else:
            add_to_scores(g.parts, part, at, g.output, leaf_value(&g.leaves, at))
