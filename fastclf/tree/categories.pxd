# Counts a category's levels in a bud for subsets.pxd, and writes the split that it finds.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc

from fastclf.tree.buds cimport Bud, Growth, Node, Scratch, Split
from fastclf.tree.scan cimport (
    Scan, count, count_present, end_of_run, fills_a_leaf, new_scan, precedes, restart,
)
from fastclf.tree.subsets cimport (
    POOL, Group, Groups, Parent, Parting, absorb, part_groups, rare_rows, settle_groups,
)


cdef inline void search_levels(
    Growth* g, const Bud* bud, int32_t at, Scratch* scratch, Split* best, Node* node
) noexcept nogil:
    """Replace `best` if segment `at` has a better split. With `node`, write that split there."""
    cdef Scan s = new_scan(g, bud, at, scratch, best)
    cdef int64_t n_levels = g.n_levels[bud.segments[at].column]
    cdef int64_t rare = rare_rows(n_levels, g.X.n_rows)
    cdef int64_t room = min(n_levels, bud.n_rows // (rare + 1)) + 1
    cdef Group* each = <Group*>malloc(
        room * sizeof(Group) + (room + 2) * bud.n_classes * sizeof(double)
    )
    if not each:
        g.out_of_memory = True
        return
    cdef Parent parent = Parent(
        &g.criterion, bud.classes, bud.n_classes, bud.n_rows, bud.weight, bud.loss,
        g.limits.min_rows_leaf, bud.min_weight_leaf, g.is_multiway,
    )
    cdef Groups groups = _group(&s, each, room, rare)
    cdef Parting parting = part_groups(&parent, &groups, n_levels, rare > 0, scratch.tables)
    cdef Split split = Split(parting.score, parting.loss, at, 0, False, 0, parting.information)
    if split.loss < INFINITY:
        if precedes(&split, best):
            best[0] = split
        if node:
            node.missing_branch = settle_groups(&parent, &groups)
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
                absorb(&pool, &level, -1, bud.n_classes)
                each[n] = level
                n += 1
        start = stop
    each[n] = pool
    return Groups(each, n + (pool.n_rows > 0), weights + room * bud.n_classes)


cdef inline void _write(Growth* g, const Groups* groups, Node* node) noexcept nogil:
    cdef int64_t i, n = groups.n - (groups.each[groups.n - 1].code == POOL)
    node.levels = <int32_t*>malloc(2 * n * sizeof(int32_t))
    if not node.levels:
        g.out_of_memory = True
        return
    for i in range(n):
        node.levels[i], node.levels[n + i] = groups.each[i].code, groups.each[i].branch
    node.n_levels = n
    node.n_children = groups.n if g.is_multiway else 2
