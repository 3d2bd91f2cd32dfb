# The state of a growing tree. A bud is a node that has not been split yet.
#
# A bud numbers its rows from 0, class by class, and owns one stretch of each per-row array. So its
# data is close together, threads share nothing, and a row's class follows from its id.

from libc.math cimport INFINITY, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc

from fastclf._core.matrix cimport Matrix
from fastclf._core.simd cimport lane, splat, store
from fastclf._core.watch cimport Watch, advance
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, Criterion, Sets, impurity, split_loss
from fastclf.tree.values cimport Segment

cdef struct Node:  # see `Tree`
    int64_t first_child  # 0 until it is split
    int32_t n_children
    int32_t feature
    int32_t missing_branch
    bint saw_missing
    int32_t n_levels
    int32_t* levels  # owned: n_levels codes, then the branch of each
    double threshold
    double impurity
    int32_t start
    int32_t n_rows

cdef struct Limits:
    int64_t max_depth
    int64_t min_rows_split
    int64_t min_rows_leaf
    int64_t max_features
    double min_weight_leaf
    double min_gain  # in impurity times weight

cdef struct Growth:
    Matrix X
    Criterion criterion
    Limits limits
    bint is_multiway
    const int32_t* n_levels  # by column; 0 unless it is an unordered category
    const uint8_t* is_ranked  # by column; see `Kinds`
    bint resorts  # see resort.pxd
    int32_t* room  # for the segments that are resorted from dense X
    const double* weights  # by row of X, or NULL
    # By bud.start + id:
    int32_t* rows  # of X
    int32_t* slots  # positions in bud.classes
    int64_t* units  # weights times bud.scale, or NULL
    int32_t* new_ids
    Node* nodes
    int64_t n_nodes
    Watch watch
    bint out_of_memory

cdef struct Split:
    double score  # the least wins
    double loss
    int32_t segment  # -1 if there is no split
    int32_t position  # how many rows with a value go left
    bint missing_left
    double left_weight
    double information  # of a multiway split: the entropy of its branches' weights

cdef struct Bud:
    int64_t node
    int64_t start
    int64_t n_rows
    int64_t depth
    uint64_t seed
    # A multiway split is made by halving. If n_branches is not 0, the bud holds the rows of that
    # many of its node's branches.
    int32_t first_branch
    int32_t n_branches
    Segment* segments  # of the columns that vary in it
    int64_t n_segments
    int32_t* room  # owned: for the segments that are resorted from sparse X
    Class* classes
    int64_t n_classes
    bint is_leaf
    bint is_even  # whether the rows of each class weigh the same
    double scale
    double weight  # times scale, like the next two
    double min_weight_leaf
    double loss
    double gain
    Split best
    Bud* next

cdef struct Entry:
    int64_t bits
    int32_t row_id
    int32_t offset  # in a sparse row

cdef struct Scratch:  # one thread's
    double* tables
    int64_t* running  # by slot
    double* missing  # by slot
    int32_t* spare  # two values per row, and two vectors
    uint64_t* is_drawn  # a bit per column
    Entry* entries  # for resorting: two per row or, if X is sparse, per stored value


cdef inline Bud* new_bud(Growth* g, int64_t n_segments, int64_t n_classes) noexcept nogil:
    """A bud with room for its segments and classes, to be released by `free_bud`."""
    if g.resorts:
        n_segments = g.limits.max_features
    cdef Bud* bud = <Bud*>malloc(
        sizeof(Bud) + n_segments * sizeof(Segment) + n_classes * sizeof(Class)
    )
    if not bud:
        g.out_of_memory = True
        return NULL
    bud.segments = <Segment*>(bud + 1)
    bud.classes = <Class*>(bud.segments + n_segments)
    bud.n_segments = n_segments
    bud.n_classes = bud.n_rows = bud.first_branch = bud.n_branches = bud.is_leaf = 0
    bud.best = no_split()
    bud.next, bud.room = NULL, NULL
    return bud


cdef inline void free_bud(Bud* bud) noexcept nogil:
    if bud:
        free(bud.room)
        free(bud)


cdef inline Split no_split() noexcept nogil:
    return Split(INFINITY, INFINITY, -1, 0, False, 0, 0)


cdef inline void open_bud(Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """Weigh a bud's classes, write its node as a leaf, and decide whether it stays one."""
    cdef int64_t i, k, first = 0
    cdef int32_t* slots = g.slots + bud.start
    cdef Class* c
    bud.scale, bud.weight, bud.is_even = 1, 0, True
    if g.weights:
        _round_weights(g, bud)
    for k in range(bud.n_classes):
        c = bud.classes + k
        for i in range(first, c.end):
            slots[i] = k
        c.unit, c.weight = 1, c.end - first
        if g.weights:
            _weigh_class(bud, c, g.units + bud.start + first, c.end - first)
        bud.weight += c.weight
        store(scratch.tables + k * TABLE_WIDTH, splat(c.weight))
        first = c.end

    cdef Sets everything = Sets(scratch.tables, bud.classes, bud.n_classes, False)
    cdef double mean = lane(impurity(&g.criterion, everything), 0) / bud.weight
    g.nodes[bud.node] = Node(0, 0, -1, 0, False, 0, NULL, 0, mean, bud.start, bud.n_rows)
    bud.loss = lane(split_loss(&g.criterion, everything), 0)
    bud.min_weight_leaf = g.limits.min_weight_leaf * bud.scale
    if (
        bud.n_classes == 1
        or bud.depth >= g.limits.max_depth
        or bud.n_rows < g.limits.min_rows_split
        or bud.n_rows // 2 < g.limits.min_rows_leaf
        or bud.weight < 2 * bud.min_weight_leaf
    ):
        close_bud(g, bud)


cdef inline void close_bud(Growth* g, Bud* bud) noexcept nogil:
    bud.is_leaf = True
    advance(&g.watch, bud.n_rows)


cdef inline void _round_weights(Growth* g, Bud* bud) noexcept nogil:
    """Make the weights whole numbers that add up to about 2^52.

    Their sums and differences are then exact in any order. Each bud starts again from the given
    weights, so light rows regain their precision once the heavy ones have gone elsewhere.
    """
    cdef const int32_t* rows = g.rows + bud.start
    cdef int64_t* units = g.units + bud.start
    cdef double total = 0
    cdef int64_t i
    cdef int exponent
    for i in range(bud.n_rows):
        total += g.weights[rows[i]]
    frexp(total, &exponent)
    cdef double scale = ldexp(1, min(52 - exponent, 1023))
    for i in range(bud.n_rows):
        units[i] = max(1, <int64_t>(g.weights[rows[i]] * scale + 0.5))
    bud.scale = scale


cdef inline void _weigh_class(Bud* bud, Class* c, const int64_t* units, int64_t n) noexcept nogil:
    cdef int64_t i, total = 0, differences = 0
    for i in range(n):
        total += units[i]
        differences |= units[i] ^ units[0]
    c.unit, c.weight = units[0], total
    bud.is_even &= differences == 0


cdef inline Segment varying(Segment segment, int64_t n_rows) noexcept nogil:
    """The segment, emptied if the bud's rows all have one value."""
    cdef const int32_t* keys = segment.ids + segment.key_offset
    if segment.length == n_rows and keys[0] == keys[n_rows - 1]:
        segment.length = 0
    return segment
