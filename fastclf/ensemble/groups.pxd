# The best split of an unordered category in a forest's node. Levels are read from X and not from
# the bins, so there may be any number of them.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf.ensemble.cuts cimport drawn_value
from fastclf.ensemble.sapling cimport Choice, Sapling
from fastclf.tree.subsets cimport (
    POOL, Group, Groups, Parting, part_groups, rare_rows, settle_groups,
)


cdef inline bint search_groups(Sapling* s, int32_t column) noexcept nogil:
    """Improve the best choice by this column, and say whether it offers a split."""
    cdef int64_t i, n = s.parent.n_rows, rare = rare_rows(s.n_levels[column], s.X.n_rows)
    cdef int32_t* levels = s.spare
    cdef double value
    for i in range(n):
        value = drawn_value(s, i, column)
        levels[i] = <int32_t>value if value >= 0 else POOL
        s.slots[levels[i]] -= 1
    cdef Groups groups = _group(s, levels, rare)
    cdef Parting parting = part_groups(&s.parent, &groups, s.n_levels[column], rare > 0, s.table)
    if parting.score < s.best.score:
        s.best = Choice(parting.score, parting.loss, column, 0, False, False, False)
        s.unlisted_branch, s.n_listed = settle_groups(&s.parent, &groups), 0
        for i in range(n):
            s.slots[levels[i]] = s.unlisted_branch
        for i in range(groups.n - (groups.each[groups.n - 1].code == POOL)):
            s.slots[groups.each[i].code] = s.listed[2 * i + 1] = groups.each[i].branch
            s.listed[2 * i], s.n_listed = groups.each[i].code, i + 1
        for i in range(n):
            s.best_keys[i] = s.slots[levels[i]]
    for i in range(n):
        s.slots[levels[i]] = 0
    return parting.score < INFINITY


cdef inline Groups _group(Sapling* s, const int32_t* levels, int64_t rare) noexcept nogil:
    """Turn each level's slot from minus its number of rows into its group's place."""
    cdef int64_t i, k, n_classes = s.parent.n_classes, n = 1, start = 0
    cdef double* weights = s.group_weights + 2 * n_classes
    cdef double weight
    cdef Group* group
    s.slots[POOL], s.groups[0] = 0, Group(POOL, 0, 0, 0, weights, 0)
    for i in range(s.parent.n_rows):
        if s.slots[levels[i]] < -rare:
            s.groups[n] = Group(levels[i], 0, 0, 0, weights + n * n_classes, 0)
            s.slots[levels[i]], n = n, n + 1
        elif s.slots[levels[i]] < 0:
            s.slots[levels[i]] = 0
    memset(weights, 0, n * n_classes * sizeof(double))
    for k in range(n_classes):
        for i in range(start, s.classes[k].end):
            group = s.groups + s.slots[levels[i]]
            group.n_rows += 1
            group.weights[k] += s.draws[i].count
        start = s.classes[k].end
    for i in range(n):
        for k in range(n_classes):
            weight = s.groups[i].weights[k] * s.units[s.classes[k].label]
            s.groups[i].weights[k] = weight
            s.groups[i].weight += weight
    s.groups[n] = s.groups[0]
    return Groups(s.groups + 1, n - (s.groups[0].n_rows == 0), s.group_weights)
