# The best split of an unordered category, given each level's class weights in the node.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

from fastclf._core.simd cimport WIDE_LANES, add, lane, lowest_bit, splat, vd
from fastclf.tree.criteria cimport (
    TABLE_WIDTH, Class, Criterion, Sets, log2_ratio, rounded, split_loss,
)

cdef enum:
    FEW_LEVELS = 10
    RARE_ROWS = 2
    POWER_STEPS = 12
    POOL = -1

cdef struct Parent:  # the node to split
    const Criterion* criterion
    const Class* classes
    int64_t n_classes
    int64_t n_rows
    double weight
    double loss
    int64_t min_rows_leaf
    double min_weight_leaf
    bint is_multiway

cdef struct Group:  # a level, or the pool of rare levels and missing values
    int32_t code
    int32_t branch  # 0 before the search
    int64_t n_rows
    double weight
    double* weights  # beside parent.classes
    double score

cdef struct Groups:  # those that have rows, in order of code, with the pool last
    Group* each
    int64_t n
    double* spare  # two values per class

cdef struct Parting:
    double loss  # infinite if there is no split
    double score  # the loss plus a handicap: what to compare with other columns
    double information  # of a multiway split: the entropy of its branches' weights


cdef inline int64_t rare_rows(int64_t n_levels, int64_t n_training_rows) noexcept nogil:
    """A level with at most so many rows in a node is pooled. 0 unless the column is id-like."""
    return RARE_ROWS if n_levels > FEW_LEVELS and n_levels * n_levels > n_training_rows else 0


cdef inline Parting part_groups(
    const Parent* parent, Groups* groups, int64_t n_levels, bint is_id_like, double* table
) noexcept nogil:
    """Give each group its branch. `n_levels` are the column's, and `table` is scratch.

    Many levels fit any labels. So they must beat other columns by more than chance, and an id-like
    column that does no better than chance is not split at all.
    """
    cdef Parting split = Parting(INFINITY, INFINITY, 0)
    if groups.n < 2:
        return split
    if parent.is_multiway:
        _branch_per_group(parent, groups, table, &split)
    else:
        _best_subset(parent, groups, table, &split)
    cdef double handicap = _chance_gain(parent, groups.n) if n_levels > FEW_LEVELS else 0
    split.score = rounded(split.loss + handicap)
    if is_id_like and split.score >= parent.loss:
        split.loss = split.score = INFINITY
    return split


cdef inline int32_t settle_groups(const Parent* parent, Groups* groups) noexcept nogil:
    """Put parted groups back in order of code, and return the branch of unlisted levels."""
    cdef int64_t i
    cdef double lead = 0
    qsort(groups.each, groups.n, sizeof(Group), _by_code)
    if groups.each[groups.n - 1].code == POOL:
        return groups.each[groups.n - 1].branch
    if parent.is_multiway:
        return _heaviest(groups)
    for i in range(groups.n):
        lead += groups.each[i].weight if groups.each[i].branch else -groups.each[i].weight
    return lead >= 0


cdef inline bint is_large_enough(const Parent* parent, int64_t n, double weight) noexcept nogil:
    return n >= parent.min_rows_leaf and weight >= parent.min_weight_leaf


cdef inline vd _loss(const Parent* parent, const double* table, bint complement) noexcept nogil:
    return split_loss(parent.criterion, Sets(table, parent.classes, parent.n_classes, complement))


cdef inline double _chance_gain(const Parent* parent, int64_t n_groups) noexcept nogil:
    """About what a split of this many groups gains if they have nothing to do with the classes.

    A branch per group gains (groups - 1) / (rows - 1) of the Gini impurity on average. Two sets
    gain at most the largest eigenvalue's share of that, here by the Marchenko-Pastur edge.
    """
    cdef double freedom = n_groups - 1
    if not parent.is_multiway:
        freedom = (sqrt(freedom) + sqrt(parent.n_classes - 2)) ** 2 / (parent.n_classes - 1)
    return parent.loss * (freedom / (parent.n_rows - 1))


cdef inline void absorb(Group* to, const Group* part, int sign, int64_t n_classes) noexcept nogil:
    cdef int64_t k
    to.n_rows += sign * part.n_rows
    to.weight += sign * part.weight
    for k in range(n_classes):
        to.weights[k] += sign * part.weights[k]


cdef inline void _branch_per_group(
    const Parent* parent, Groups* groups, double* table, Parting* split
) noexcept nogil:
    cdef Group* last = groups.each + groups.n - 1
    cdef Group* group
    cdef int64_t i, k
    if not is_large_enough(parent, last.n_rows, last.weight):
        groups.n -= 1  # The pool joins the heaviest branch, where unlisted levels go.
        absorb(groups.each + _heaviest(groups), last, 1, parent.n_classes)
    if groups.n < 2:
        return
    split.loss = 0
    for i in range(groups.n):
        group = groups.each + i
        group.branch = i
        for k in range(parent.n_classes):
            table[k * TABLE_WIDTH] = group.weights[k]
        split.loss += lane(_loss(parent, table, False), 0)
        split.information += information(group.weight, parent.weight)


cdef inline double information(double part, double whole) noexcept nogil:
    return part * lane(log2_ratio(splat(whole), splat(part)), 0)


cdef inline int64_t _heaviest(const Groups* groups) noexcept nogil:
    cdef int64_t i, heaviest = 0
    for i in range(groups.n):
        if groups.each[i].weight > groups.each[heaviest].weight:
            heaviest = i
    return heaviest


cdef inline void _best_subset(
    const Parent* parent, Groups* groups, double* table, Parting* split
) noexcept nogil:
    """Move one group at a time across: through all subsets by Gray code, or along an order.

    With two classes, the best subset is a prefix of the order by class share (Breiman, 1984).
    """
    cdef bint is_limited = parent.min_rows_leaf > 1 or parent.min_weight_leaf > 0
    cdef bint tries_all = groups.n <= FEW_LEVELS + 1 and (parent.n_classes > 2 or is_limited)
    cdef int64_t n_moves = (1 << (groups.n - 1)) - 1 if tries_all else groups.n - 1
    cdef int64_t i, k, move, n_best = 0
    cdef bint[WIDE_LANES] allowed
    cdef Group* group
    if not tries_all:
        _order_groups(parent, groups)
    cdef Group moved = Group(0, 0, 0, 0, groups.spare, 0)
    for k in range(parent.n_classes):
        moved.weights[k] = 0
    for move in range(n_moves):
        group = _move(groups, move, tries_all)
        absorb(&moved, group, 1 if group.branch else -1, parent.n_classes)
        i = move % WIDE_LANES
        for k in range(parent.n_classes):
            table[k * TABLE_WIDTH + i] = moved.weights[k]
        allowed[i] = is_large_enough(parent, moved.n_rows, moved.weight) and is_large_enough(
            parent, parent.n_rows - moved.n_rows, parent.weight - moved.weight
        )
        if i < WIDE_LANES - 1 and move < n_moves - 1:
            continue
        losses = add(_loss(parent, table, False), _loss(parent, table, True))
        for k in range(i + 1):
            if allowed[k] and rounded(lane(losses, k)) < rounded(split.loss):
                split.loss, n_best = lane(losses, k), move - i + k + 1
    for move in range(n_best, n_moves):  # A second move undoes the first.
        _move(groups, move, tries_all)


cdef inline Group* _move(Groups* groups, int64_t move, bint by_gray_code) noexcept nogil:
    cdef Group* group = groups.each + (lowest_bit(move + 1) if by_gray_code else move)
    group.branch ^= 1
    return group


cdef inline void _order_groups(const Parent* parent, Groups* groups) noexcept nogil:
    """Sort along the first principal component of the class shares, found by power iteration.

    This is the heuristic of Coppersmith, Hong and Hosking (1999).
    """
    cdef double* axis = groups.spare
    cdef double* pull = axis + parent.n_classes
    cdef double mean, length
    cdef int64_t i, k, _step
    cdef Group* group
    for k in range(parent.n_classes):
        axis[k] = sqrt(k)  # No two classes, nor two simple mixtures of them, start level.
    _project(parent, groups, axis)
    for _step in range(POWER_STEPS if parent.n_classes > 2 else 0):
        mean = length = 0
        for k in range(parent.n_classes):
            mean += axis[k] * parent.classes[k].weight / parent.weight
            pull[k] = 0
        for i in range(groups.n):
            group = groups.each + i
            for k in range(parent.n_classes):
                pull[k] += (group.score - mean) * group.weights[k]
        for k in range(parent.n_classes):
            length += pull[k] * pull[k]
        if length == 0:
            break
        for k in range(parent.n_classes):
            axis[k] = pull[k] / sqrt(length)
        _project(parent, groups, axis)
    qsort(groups.each, groups.n, sizeof(Group), _by_score)


cdef inline void _project(const Parent* parent, Groups* groups, const double* axis) noexcept nogil:
    cdef int64_t i, k
    cdef double along
    for i in range(groups.n):
        along = 0
        for k in range(parent.n_classes):
            along += axis[k] * groups.each[i].weights[k]
        groups.each[i].score = along / groups.each[i].weight


cdef inline int _by_code(const void* a, const void* b) noexcept nogil:
    cdef unsigned int x = (<const Group*>a).code, y = (<const Group*>b).code  # POOL comes last.
    return (x > y) - (x < y)


cdef inline int _by_score(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const Group*>a).score, y = (<const Group*>b).score
    return _by_code(a, b) if x == y else (x > y) - (x < y)
