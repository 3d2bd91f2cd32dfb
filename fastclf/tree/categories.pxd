# The best split of an unordered category: two sets of levels, or one branch per level.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc, qsort

from fastclf._core.simd cimport WIDE_LANES, add, lane, lowest_bit, splat
from fastclf.tree.buds cimport Bud, Growth, Node, Scratch, Split, no_split
from fastclf.tree.criteria cimport TABLE_WIDTH, Sets, log2_ratio, split_loss
from fastclf.tree.thresholds cimport (
    Scan, count, count_present, end_of_run, fills_a_leaf, new_scan, precedes, restart, rounded,
)

cdef enum:
    FEW_LEVELS = 10
    RARE_ROWS = 2
    POWER_STEPS = 12
    POOL = -1

cdef struct Group:  # a level, or the pool of rare levels and missing values
    int32_t code
    int32_t branch
    int64_t n_rows
    double weight
    double* weights  # by slot
    double score

cdef struct Groups:  # in order of code, with the pool last if it has rows
    Group* each
    int64_t n
    double* spare  # two values per class


cdef inline void search_levels(
    Growth* g, const Bud* bud, int32_t at, Scratch* scratch, Split* best, Node* node
) noexcept nogil:
    """Replace `best` if segment `at` has a better split. With `node`, write that split there."""
    cdef Scan s = new_scan(g, bud, at, scratch, best)
    cdef int64_t n_levels = g.n_levels[bud.segments[at].column]
    cdef bint has_many = n_levels > FEW_LEVELS
    cdef int64_t rare = RARE_ROWS if has_many else 0
    cdef int64_t room = min(n_levels, bud.n_rows // (rare + 1)) + 1
    cdef Group* each = <Group*>calloc(room, sizeof(Group) + 3 * bud.n_classes * sizeof(double))
    if not each:
        g.out_of_memory = True
        return
    cdef Groups groups = _group(&s, each, room, rare)
    cdef Split split = no_split()
    if groups.n > 1 and g.is_multiway:
        _branch_per_group(&s, &groups, scratch.tables, &split)
    elif groups.n > 1:
        _best_subset(&s, &groups, scratch.tables, &split)
    cdef double handicap = _chance_gain(g, bud, groups.n) if has_many else 0
    split.segment, split.score = at, rounded(split.loss + handicap)
    if split.loss < INFINITY and (split.score < bud.loss or not has_many):
        if precedes(&split, best):
            best[0] = split
        if node:
            _write(g, &groups, node)
    free(each)


cdef inline Groups _group(Scan* s, Group* each, int64_t room, int64_t rare) noexcept nogil:
    cdef const Bud* bud = s.bud
    cdef double* weights = <double*>(each + room)
    cdef Group pool = Group(POOL, 0, bud.n_rows, bud.weight, weights, 0)
    cdef Group level
    cdef int64_t k, stop, n = 0, start = 0, n_present = count_present(bud.segments + s.segment)
    for k in range(bud.n_classes):
        pool.weights[k] = bud.classes[k].weight
    while start < n_present:
        stop = end_of_run(s.keys, start, n_present)
        if stop - start > rare:
            level = Group(s.keys[start], 0, stop - start, 0, weights + (n + 1) * bud.n_classes, 0)
            restart(s)
            count(s, start, stop)
            for k in range(bud.n_classes):
                level.weights[k] = s.running[k]
                level.weight += s.running[k]
            if not s.g.is_multiway or fills_a_leaf(s.g, bud, level.n_rows, level.weight):
                _absorb(&pool, &level, -1, bud.n_classes)
                each[n] = level
                n += 1
        start = stop
    each[n] = pool
    return Groups(each, n + (pool.n_rows > 0), weights + room * bud.n_classes)


cdef inline void _absorb(Group* to, const Group* part, int sign, int64_t n_classes) noexcept nogil:
    cdef int64_t k
    to.n_rows += sign * part.n_rows
    to.weight += sign * part.weight
    for k in range(n_classes):
        to.weights[k] += sign * part.weights[k]


cdef inline double _chance_gain(const Growth* g, const Bud* bud, int64_t n_groups) noexcept nogil:
    """About what a split of this many groups gains if they have nothing to do with the classes.

    A branch per group gains (groups - 1) / (rows - 1) of the Gini impurity on average. Two sets
    gain at most the largest eigenvalue's share of that, here by the Marchenko-Pastur edge.
    """
    cdef double freedom = n_groups - 1
    if not g.is_multiway:
        freedom = (sqrt(freedom) + sqrt(bud.n_classes - 2)) ** 2 / (bud.n_classes - 1)
    cdef double share = freedom / (bud.n_rows - 1)
    return bud.loss * share


cdef inline void _branch_per_group(
    const Scan* s, Groups* groups, double* table, Split* split
) noexcept nogil:
    cdef const Bud* bud = s.bud
    cdef Group* last = groups.each + groups.n - 1
    cdef Group* group
    cdef int64_t i, k
    if not fills_a_leaf(s.g, bud, last.n_rows, last.weight):
        groups.n -= 1  # The pool joins the heaviest branch, where unlisted levels go.
        _absorb(groups.each + _heaviest(groups), last, 1, bud.n_classes)
    if groups.n < 2:
        return
    split.loss = 0
    for i in range(groups.n):
        group = groups.each + i
        group.branch = i
        for k in range(bud.n_classes):
            table[k * TABLE_WIDTH] = group.weights[k]
        split.loss += lane(
            split_loss(&s.g.criterion, Sets(table, bud.classes, bud.n_classes, False)), 0
        )
        split.information += information(group.weight, bud.weight)


cdef inline double information(double part, double whole) noexcept nogil:
    return part * lane(log2_ratio(splat(whole), splat(part)), 0)


cdef inline int64_t _heaviest(const Groups* groups) noexcept nogil:
    cdef int64_t i, heaviest = 0
    for i in range(groups.n):
        if groups.each[i].weight > groups.each[heaviest].weight:
            heaviest = i
    return heaviest


cdef inline void _best_subset(
    const Scan* s, Groups* groups, double* table, Split* split
) noexcept nogil:
    """Move one group at a time across: through all subsets by Gray code, or along an order.

    With two classes, the best subset is a prefix of the order by class share (Breiman et al., 1984).
    """
    cdef const Bud* bud = s.bud
    cdef bint is_limited = s.g.limits.min_rows_leaf > 1 or bud.min_weight_leaf > 0
    cdef bint tries_all = groups.n <= FEW_LEVELS + 1 and (bud.n_classes > 2 or is_limited)
    cdef int64_t n_moves = (1 << (groups.n - 1)) - 1 if tries_all else groups.n - 1
    cdef int64_t i, k, move, n_best = 0
    cdef bint[WIDE_LANES] allowed
    cdef Group* group
    if not tries_all:
        _order_groups(bud, groups)
    cdef Group moved = Group(0, 0, 0, 0, groups.spare, 0)
    for k in range(bud.n_classes):
        moved.weights[k] = 0
    for move in range(n_moves):
        group = _move(groups, move, tries_all)
        _absorb(&moved, group, 1 if group.branch else -1, bud.n_classes)
        i = move % WIDE_LANES
        for k in range(bud.n_classes):
            table[k * TABLE_WIDTH + i] = moved.weights[k]
        allowed[i] = fills_a_leaf(s.g, bud, moved.n_rows, moved.weight) and fills_a_leaf(
            s.g, bud, bud.n_rows - moved.n_rows, bud.weight - moved.weight
        )
        if i < WIDE_LANES - 1 and move < n_moves - 1:
            continue
        losses = add(
            split_loss(&s.g.criterion, Sets(table, bud.classes, bud.n_classes, False)),
            split_loss(&s.g.criterion, Sets(table, bud.classes, bud.n_classes, True)),
        )
        for k in range(i + 1):
            if allowed[k] and rounded(lane(losses, k)) < rounded(split.loss):
                split.loss, n_best = lane(losses, k), move - i + k + 1
    for move in range(n_best, n_moves):  # A second move undoes the first.
        _move(groups, move, tries_all)
    if not tries_all:
        qsort(groups.each, groups.n, sizeof(Group), _by_code)


cdef inline Group* _move(Groups* groups, int64_t move, bint by_gray_code) noexcept nogil:
    cdef Group* group = groups.each + (lowest_bit(move + 1) if by_gray_code else move)
    group.branch ^= 1
    return group


cdef inline void _order_groups(const Bud* bud, Groups* groups) noexcept nogil:
    """Sort along the first principal component of the class shares, found by power iteration.

    This is the heuristic of Coppersmith, Hong and Hosking (1999).
    """
    cdef double* axis = groups.spare
    cdef double* pull = axis + bud.n_classes
    cdef double mean, length
    cdef int64_t i, k, _step
    cdef Group* group
    for k in range(bud.n_classes):
        axis[k] = sqrt(k)  # No two classes, nor two simple mixtures of them, start level.
    _project(bud, groups, axis)
    for _step in range(POWER_STEPS if bud.n_classes > 2 else 0):
        mean = length = 0
        for k in range(bud.n_classes):
            mean += axis[k] * bud.classes[k].weight / bud.weight
            pull[k] = 0
        for i in range(groups.n):
            group = groups.each + i
            for k in range(bud.n_classes):
                pull[k] += (group.score - mean) * group.weights[k]
        for k in range(bud.n_classes):
            length += pull[k] * pull[k]
        if length == 0:
            break
        for k in range(bud.n_classes):
            axis[k] = pull[k] / sqrt(length)
        _project(bud, groups, axis)
    qsort(groups.each, groups.n, sizeof(Group), _by_score)


cdef inline void _project(const Bud* bud, Groups* groups, const double* axis) noexcept nogil:
    cdef int64_t i, k
    cdef double along
    for i in range(groups.n):
        along = 0
        for k in range(bud.n_classes):
            along += axis[k] * groups.each[i].weights[k]
        groups.each[i].score = along / groups.each[i].weight


cdef inline int _by_code(const void* a, const void* b) noexcept nogil:
    cdef unsigned int x = (<const Group*>a).code, y = (<const Group*>b).code  # POOL comes last.
    return (x > y) - (x < y)


cdef inline int _by_score(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const Group*>a).score, y = (<const Group*>b).score
    return _by_code(a, b) if x == y else (x > y) - (x < y)


cdef inline void _write(Growth* g, const Groups* groups, Node* node) noexcept nogil:
    cdef const Group* last = groups.each + groups.n - 1
    cdef int64_t i, n = groups.n - (last.code == POOL)
    cdef double lead = 0
    node.levels = <int32_t*>malloc(2 * n * sizeof(int32_t))
    if not node.levels:
        g.out_of_memory = True
        return
    for i in range(n):
        node.levels[i], node.levels[n + i] = groups.each[i].code, groups.each[i].branch
        lead += groups.each[i].weight if groups.each[i].branch else -groups.each[i].weight
    node.n_levels = n
    node.n_children = groups.n if g.is_multiway else 2
    if last.code == POOL:
        node.missing_branch = last.branch
    else:
        node.missing_branch = _heaviest(groups) if g.is_multiway else lead >= 0
