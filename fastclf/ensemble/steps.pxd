# Grows one boosted tree: the order of the steps, and how threads share each.

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.simd cimport atomic_add
from fastclf._core.watch cimport stopped
from fastclf.ensemble.counting cimport FEW_ROWS, Chunk, count_few, count_rows, read_few
from fastclf.ensemble.crew cimport Crew, share
from fastclf.ensemble.gains cimport Split, search_group
from fastclf.ensemble.gradients cimport BLOCK, begin_block
from fastclf.ensemble.histograms cimport (
    GROUP, GROUP_SIZE, Sums, clear_group, combine_groups, count_of, group_total,
)
from fastclf.ensemble.leaves cimport Leaves, leaf_value, plant, settle, split_next
from fastclf.ensemble.parts cimport (
    Parts, add_to_scores, begin_tree, divide_rows, next_block, reader_of,
)

cdef enum:
    SHARED_ENTRIES = 200  # per part; fewer are divided before another thread has heard of it

cdef struct Found:
    Split[2] best  # by fresh node
    uint8_t[96] apart  # from the cache lines of other threads

cdef struct Growth:
    Leaves leaves
    Crew crew
    const Parts* parts  # NULL if the rows are elsewhere
    int32_t output
    uint64_t row_seed
    bint scores_loss
    int64_t many_rows  # From here on, threads share a node by rows and not by columns. 0 for never.
    int64_t** partials  # for each part, a histogram for each fresh node
    int64_t n_partials  # 0 if the search counts the rows itself
    int64_t span  # groups in a sheet, which is a task of the search
    int64_t n_tasks
    Found* found  # by task
    int64_t** scratch  # by worker: a span of a histogram
    Chunk* chunks  # by worker and fresh node
    double* values  # by node


cdef inline void begin_round(Growth* g, bint scores_loss) noexcept nogil:
    g.scores_loss = scores_loss
    share(&g.crew, _begin_round, g.parts.n, True)


cdef inline void grow_tree(Growth* g, uint64_t seed) noexcept nogil:
    cdef Leaves* t = &g.leaves
    cdef int64_t at, n_parts = g.parts.n
    cdef int64_t[2] magnitudes = [0, 0]
    atomic_add(&g.crew.is_busy, 1)
    share(&g.crew, _begin, n_parts, True)
    for at in range(2 * n_parts):
        magnitudes[at % 2] += g.parts.each[at // 2].magnitudes[at % 2]
    plant(t, magnitudes, seed)
    while True:
        g.n_partials = n_parts if 0 < g.many_rows <= _most_counted(t) else 0
        span = g.parts.each.ranges[t.fork.node]
        share(
            &g.crew, _divide_and_count, n_parts,
            g.n_partials or span.stop - span.start >= SHARED_ENTRIES,
        )
        if not stopped(&g.parts.watch):
            search(g)
        if not split_next(t):
            break
    for at in range(t.n_nodes):
        g.values[at] = NAN if t.nodes[at].first_child else leaf_value(t, at)
    share(&g.crew, _end, n_parts, True)
    atomic_add(&g.crew.is_busy, -1)


cdef inline int64_t _most_counted(const Leaves* t) noexcept nogil:
    if t.n_nodes == 1:
        return t.plan.n_rows
    return count_of(t.nodes[t.fresh[t.is_counted[1]]].sums, &t.terms.scales)


cdef inline void search(Growth* g) noexcept nogil:
    """Find and queue the splits of the fresh nodes."""
    cdef int64_t task
    cdef const Split* best
    cdef int side
    if g.leaves.is_counted[0] or g.leaves.is_counted[1]:
        share(&g.crew, _search, g.n_tasks, True)
    for side in range(2):
        if g.leaves.is_searched[side]:
            best = g.found.best + side
            for task in range(g.n_tasks):
                if g.found[task].best[side].score > best.score:
                    best = g.found[task].best + side
            settle(&g.leaves, side, best)


cdef inline void _begin_round(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    cdef int64_t start = part * g.parts.deal
    while start < g.parts.rows.n_rows and not stopped(&g.parts.watch):
        begin_block(g.parts.rows, start // BLOCK, g.scores_loss)
        start = next_block(g.parts, start)


cdef inline void _begin(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    begin_tree(g.parts, part, g.output, g.leaves.plan.subsample, g.row_seed)


cdef inline void _divide_and_count(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    cdef Leaves* t = &g.leaves
    cdef int64_t side, first, last
    if t.n_nodes > 1:
        divide_rows(g.parts, part, &t.fork)
    for side in range(2 if g.n_partials else 0):
        last = 0
        while t.is_counted[side] and last < t.layout.n_groups:
            first, last = last, min(last + g.span, t.layout.n_groups)
            out = g.partials[2 * part + side] + first * GROUP_SIZE
            _count(g, side, part, part + 1, first, last, g.chunks + 2 * worker, out)


cdef inline void _count(
    const Growth* g, int side, int64_t first_part, int64_t last_part, int64_t first, int64_t last,
    Chunk* chunk, int64_t* out,
) noexcept nogil:
    cdef const Leaves* t = &g.leaves
    cdef int64_t at
    for at in range(first, last):
        clear_group(out + (at - first) * GROUP_SIZE, t.layout.group_bins[at])
    reader = reader_of(g.parts, t.fresh[side], first_part, last_part)
    count_rows(reader, chunk, &t.terms.scales, first, last, out)


cdef inline void _search(void* context, int64_t task, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    cdef const Leaves* t = &g.leaves
    cdef int64_t side, first = task * g.span, last = min(first + g.span, t.layout.n_groups)
    cdef Split[2] best
    # Few rows are read once, and a group at a time stays in the L1 cache until it is searched.
    cdef bint are_few = not g.n_partials and _most_counted(t) < FEW_ROWS
    are_few = are_few and not g.parts.rows.sheets[task].starts
    for side in range(2):
        best[side].score, best[side].column = t.least_scores[side], -1
        if are_few and t.is_counted[side]:
            reader = reader_of(g.parts, t.fresh[side], 0, g.parts.n)
            read_few(reader, g.chunks + 2 * worker + side, &t.terms.scales)
    cdef int64_t step = 1 if are_few else g.span
    while first < last:
        _search_groups(g, first, min(first + step, last), worker, are_few, best)
        first += step
    g.found[task].best = best


cdef inline void _search_groups(
    Growth* g, int64_t first, int64_t last, int64_t worker, bint are_few, Split* best
) noexcept nogil:
    cdef Leaves* t = &g.leaves
    cdef int64_t* histograms[2]
    cdef int64_t* group
    cdef int64_t at, n_bins
    cdef int side
    cdef Sums total
    for side in range(2 if t.n_nodes > 1 else 1):
        group = t.nodes[t.fresh[side]].histogram
        histograms[side] = group + first * GROUP_SIZE if group else g.scratch[worker]
        if t.is_counted[side] and are_few:
            clear_group(histograms[side], t.layout.group_bins[first])
            count_few(g.parts, g.chunks + 2 * worker + side, first, histograms[side])
        elif t.is_counted[side] and not g.n_partials:
            _count(g, side, 0, g.parts.n, first, last, g.chunks + 2 * worker, histograms[side])
        for at in range(first, last):
            group, n_bins = histograms[side] + (at - first) * GROUP_SIZE, t.layout.group_bins[at]
            if t.is_counted[side] and g.n_partials:
                _merge(g, side, at, group)
            elif side and t.is_searched[1] and not t.is_counted[1]:
                sibling = histograms[0] + (at - first) * GROUP_SIZE
                combine_groups(group, group, sibling, n_bins, True)
            total = t.nodes[t.fresh[side]].sums if t.n_nodes > 1 else group_total(group, n_bins)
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


cdef inline void _end(void* context, int64_t part, int64_t worker) noexcept nogil:
    cdef Growth* g = <Growth*>context
    if not stopped(&g.parts.watch):
        add_to_scores(g.parts, part, g.output, g.values, g.leaves.n_nodes)
