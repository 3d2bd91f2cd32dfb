# The steps of growing a boosted tree that need only histograms: which leaf to split next, and
# which histograms to keep so that a larger child's is its parent's less its sibling's.

from libc.math cimport ceil, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from fastclf._core.random cimport draw, draw_below
from fastclf.ensemble.gains cimport Split, side_score
from fastclf.ensemble.histograms cimport Layout, Scales, Sums, count_of, hessian_of, minus
from fastclf.ensemble.parts cimport Fork
from fastclf.ensemble.scanning cimport Terms

cdef enum:
    SHORT_QUEUE = 256

cdef struct Plan:
    int64_t n_rows  # that train, on all machines
    int64_t max_leaves
    int64_t max_depth
    int64_t min_rows_leaf
    int64_t max_features
    double l2  # This and the next two are in units of the greatest weight.
    double min_hessian
    double level_prior
    double learning_rate
    double max_step
    double subsample
    int row_bits  # of precision, for a row of the mean gradient or hessian

cdef struct Node:
    Sums sums
    Split split
    double gain
    int64_t depth
    uint64_t seed  # of its columns; it follows from its path, not from the order of the splits
    int64_t first_child
    int64_t* histogram  # NULL unless it is kept

cdef struct Leaves:
    Plan plan
    Layout layout
    Terms terms
    Node* nodes
    int64_t n_nodes
    int64_t* queue  # a heap of the leaves that have a split
    int64_t n_queued
    int64_t** pool  # of free histograms
    int64_t n_free
    int64_t keep_rows  # Counting a smaller node afresh is quicker than subtracting.
    const int32_t* sources  # by column of bins, the column of X
    int64_t n_sources

    # The nodes to search: the root alone, or the smaller child and then the larger.
    Fork fork
    int64_t[2] fresh
    bint[2] is_counted  # from its rows
    bint[2] is_searched
    double[2] least_scores  # A split that does not beat this will never be made.
    uint8_t* is_allowed[2]  # by column


cdef inline Scales scales_for(const Plan* plan, const int64_t* magnitudes) noexcept nogil:
    """Powers of two at which no sum overflows, from the magnitudes of all rows."""
    cdef int count_bits, gradient_bits, hessian_bits
    frexp(plan.n_rows, &count_bits)
    frexp(magnitudes[0] + plan.n_rows, &gradient_bits)
    frexp(magnitudes[1] + plan.n_rows, &hessian_bits)
    cdef int bits = min(count_bits + plan.row_bits, 50)
    return Scales(
        ldexp(1, 30 + bits - gradient_bits),
        ldexp(1, 30 + min(62 - count_bits, bits) - hessian_bits), min(63 - count_bits, 51),
    )


cdef inline void plant(Leaves* t, const int64_t* magnitudes, uint64_t seed) noexcept nogil:
    """Begin a tree. The root's sums are left to the search."""
    t.terms.scales = scales_for(&t.plan, magnitudes)
    cdef double unit = t.terms.scales.hessian
    t.terms.l2, t.terms.level_prior = t.plan.l2 * unit, t.plan.level_prior * unit
    t.terms.min_hessian = max(ceil(t.plan.min_hessian * unit), 1.0)
    memset(t.nodes, 0, sizeof(Node))
    t.nodes.seed = seed
    t.n_nodes, t.n_queued, t.fresh[0], t.fork.node, t.least_scores[0] = 1, 0, 0, 0, 0
    t.is_counted[0] = t.is_searched[0] = True
    t.is_counted[1] = t.is_searched[1] = False
    _equip(t, 0, t.plan.n_rows)


cdef inline bint split_next(Leaves* t) noexcept nogil:
    """Split the leaf of the greatest gain, and set `fork` and the nodes to search."""
    if not t.n_queued or t.n_nodes + 2 >= 2 * t.plan.max_leaves:
        while t.n_queued:
            t.n_queued -= 1
            _release(t, t.nodes + t.queue[t.n_queued])
        return False
    cdef int64_t at = _pop(t), side, n_rows
    cdef Node* node = t.nodes + at
    cdef Node* children = t.nodes + t.n_nodes
    side = 2 * count_of(node.split.left, &t.terms.scales) > count_of(node.sums, &t.terms.scales)
    t.fork = Fork(at, t.n_nodes, node.split.column, side, node.split.right)
    memset(children, 0, 2 * sizeof(Node))
    children[0].sums, children[1].sums = node.split.left, minus(node.sums, node.split.left)
    children[0].depth = children[1].depth = node.depth + 1
    children[0].seed = draw(&node.seed)
    children[1].seed = draw(&node.seed)
    node.first_child, t.n_nodes = t.n_nodes, t.n_nodes + 2
    t.fresh[0], t.fresh[1] = node.first_child + side, node.first_child + 1 - side
    cdef bint goes_on = node.depth + 1 < t.plan.max_depth and t.n_nodes + 2 < 2 * t.plan.max_leaves
    cdef double least_gain = _least_gain(t)
    cdef bint subtracts = node.histogram != NULL
    children[1 - side].histogram, node.histogram = node.histogram, NULL
    for side in range(2):
        n_rows = count_of(t.nodes[t.fresh[side]].sums, &t.terms.scales)
        t.is_searched[side] = goes_on and n_rows >= 2 * t.plan.min_rows_leaf
        if t.is_searched[side]:
            _equip(t, side, n_rows)
            t.least_scores[side] = side_score(&t.terms, t.nodes[t.fresh[side]].sums) + least_gain
    t.is_counted[0] = t.is_searched[0] or (subtracts and t.is_searched[1])
    t.is_counted[1] = t.is_searched[1] and not subtracts
    if not t.is_searched[1]:
        _release(t, t.nodes + t.fresh[1])
    return True


cdef inline double _least_gain(Leaves* t) noexcept nogil:
    """Drop the leaves whose turn cannot come, and give the gain that a new one needs for it."""
    cdef int64_t n_left = t.plan.max_leaves - (t.n_nodes + 1) // 2
    cdef int64_t at, worst
    while 0 < n_left <= t.n_queued <= SHORT_QUEUE:
        worst = t.n_queued - 1
        for at in range(t.n_queued // 2, t.n_queued - 1):
            worst = at if _precedes(t, t.queue[worst], t.queue[at]) else worst
        if t.n_queued == n_left:
            return t.nodes[t.queue[worst]].gain * (1 - 1e-6)
        _release(t, t.nodes + t.queue[worst])
        t.n_queued -= 1
        if worst < t.n_queued:
            _lift(t, t.queue[t.n_queued], worst)
    return 0


cdef inline void _equip(Leaves* t, int side, int64_t n_rows) noexcept nogil:
    """Give a node to be searched its columns, and a histogram to keep if that pays."""
    cdef Node* node = t.nodes + t.fresh[side]
    cdef int64_t j, wanted = t.plan.max_features
    cdef uint64_t state = ~node.seed
    if not (node.histogram or t.n_free) and n_rows >= t.keep_rows:
        _evict(t, n_rows)
    if not node.histogram and t.n_free and n_rows >= t.keep_rows:
        t.n_free -= 1
        node.histogram = t.pool[t.n_free]
    if wanted >= t.n_sources:
        return
    for j in range(t.n_sources):
        t.is_allowed[side][j] = draw_below(&state, t.n_sources - j) < wanted
        wanted -= t.is_allowed[side][j]
    for j in range(t.n_sources, t.layout.n_columns):
        t.is_allowed[side][j] = t.is_allowed[side][t.sources[j]]


cdef inline void _evict(Leaves* t, int64_t n_rows) noexcept nogil:
    """Free the histogram of the smallest leaf, if that has fewer rows."""
    cdef Node* node
    cdef Node* smallest = NULL
    cdef int64_t at
    for at in range(min(t.n_queued, SHORT_QUEUE)):
        node = t.nodes + t.queue[at]
        if node.histogram and count_of(node.sums, &t.terms.scales) < n_rows:
            smallest, n_rows = node, count_of(node.sums, &t.terms.scales)
    if smallest:
        _release(t, smallest)


cdef inline void settle(Leaves* t, int side, const Split* split) noexcept nogil:
    """Queue a searched node, if its best split gains more than rounding errors."""
    cdef Node* node = t.nodes + t.fresh[side]
    cdef double unsplit = side_score(&t.terms, node.sums) if node.sums.packed else 0
    if split.column >= 0 and split.score > unsplit * (1 + 1e-12):
        node.split, node.gain = split[0], split.score - unsplit
        _lift(t, t.fresh[side], t.n_queued)
        t.n_queued += 1
    if not node.gain or count_of(node.sums, &t.terms.scales) < t.keep_rows:
        _release(t, node)


cdef inline void _release(Leaves* t, Node* node) noexcept nogil:
    if node.histogram:
        t.pool[t.n_free], node.histogram = node.histogram, NULL
        t.n_free += 1


cdef inline double leaf_value(const Leaves* t, int64_t at) noexcept nogil:
    """The Newton step, cut short and shrunk. It overshoots wildly for a class that is rare."""
    cdef Sums sums = t.nodes[at].sums
    cdef const Scales* scales = &t.terms.scales
    cdef double hessian = max(hessian_of(sums, scales) + t.terms.l2, t.terms.min_hessian)
    cdef double step = -sums.gradient / hessian * (scales.hessian / scales.gradient)
    return max(-t.plan.max_step, min(t.plan.learning_rate * step, t.plan.max_step))


cdef inline bint _precedes(const Leaves* t, int64_t a, int64_t b) noexcept nogil:
    return a < b if t.nodes[a].gain == t.nodes[b].gain else t.nodes[a].gain > t.nodes[b].gain


cdef inline void _lift(Leaves* t, int64_t node, int64_t at) noexcept nogil:
    """Put a node in the heap, at or above a place that has none below it."""
    while at and _precedes(t, node, t.queue[(at - 1) // 2]):
        t.queue[at], at = t.queue[(at - 1) // 2], (at - 1) // 2
    t.queue[at] = node


cdef inline int64_t _pop(Leaves* t) noexcept nogil:
    t.n_queued -= 1
    cdef int64_t top = t.queue[0], last = t.queue[t.n_queued], at = 0, child = 1
    while child < t.n_queued:
        child += child + 1 < t.n_queued and _precedes(t, t.queue[child + 1], t.queue[child])
        if not _precedes(t, t.queue[child], last):
            break
        t.queue[at], at, child = t.queue[child], child, 2 * child + 1
    t.queue[at] = last
    return top
