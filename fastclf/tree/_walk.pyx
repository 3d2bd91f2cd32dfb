"""Finds the leaf of each row."""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport calloc, free

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real
from fastclf.tree.values cimport lower_bound

cdef enum:
    BLOCK = 64  # rows that descend together, so that their cache misses overlap

cdef enum Kind:
    MISSING_LEFT
    MISSING_RIGHT
    BY_LEVEL
    LEAF

cdef packed struct Step:
    double threshold
    uint32_t feature
    uint32_t first_child


cdef class Walker:
    """A `Tree` packed for prediction."""

    cdef const Step* steps
    cdef const unsigned char[::1] kinds
    cdef const int64_t[::1] level_starts
    cdef const int32_t[::1] levels, level_branches, missing_branch
    cdef object memory

    def __init__(self, tree):
        self.memory = steps = np.empty(tree.node_count, "f8, u4, u4")
        steps["f0"], steps["f1"], steps["f2"] = tree.threshold, tree.feature, tree.first_child
        self.steps = <const Step*>address(steps)
        kinds = tree.missing_branch.astype(np.uint8)
        kinds[tree.level_starts[1:] > tree.level_starts[:-1]] = BY_LEVEL
        kinds[tree.n_children == 0] = LEAF
        self.kinds, self.missing_branch = kinds, tree.missing_branch
        self.level_starts, self.levels = tree.level_starts, tree.levels
        self.level_branches = tree.level_branches

    def walk(self, X, leaves, int64_t start, int64_t stop):
        """Fill leaves[start:stop]. False if that share of X's memory holds an infinity."""
        cdef Matrix m = view(X)
        cdef Py_ssize_t* out = <Py_ssize_t*>address(leaves)
        cdef void* row = NULL
        cdef bint is_finite
        if m.row_starts:
            row = calloc(m.n_columns, 4 if m.is_float32 else 8)
            if not row:
                raise MemoryError
        with nogil:
            if m.is_float32:
                is_finite = _walk(self, &m, <const float*>m.values, <float*>row, out, start, stop)
            else:
                is_finite = _walk(self, &m, <const double*>m.values, <double*>row, out, start, stop)
        free(row)
        return is_finite


cdef bint _walk(
    Walker tree, const Matrix* X, const real* values, real* row, Py_ssize_t* leaves,
    int64_t start, int64_t stop,
) noexcept nogil:
    cdef int64_t n, at
    cdef bint is_finite = True
    while start < stop and not row:
        n = min(BLOCK, stop - start)
        is_finite &= _no_infinity(values + start * X.n_columns, n * X.n_columns)
        _descend(tree, values + start * X.row_step, X.row_step, X.column_step, n, leaves + start)
        start += n
    for start in range(start, stop):
        for at in range(X.row_starts[start], X.row_starts[start + 1]):
            row[X.columns[at]] += values[at]
            is_finite &= fabs(values[at]) != INFINITY
        _descend(tree, <const real*>row, 0, 1, 1, leaves + start)
        for at in range(X.row_starts[start], X.row_starts[start + 1]):
            row[X.columns[at]] = 0
    return is_finite


cdef inline bint _no_infinity(const real* values, int64_t n) noexcept nogil:
    cdef int64_t i
    cdef int found = 0
    for i in range(n):
        found |= fabs(values[i]) == INFINITY
    return not found


cdef inline void _descend(
    Walker tree, const real* values, int64_t row_step, int64_t column_step, int64_t n,
    Py_ssize_t* nodes,
) noexcept nogil:
    """Move every row that is not in a leaf down one level, until none is left."""
    cdef int64_t[BLOCK] active
    cdef const Step* steps = tree.steps
    cdef const unsigned char* kinds = &tree.kinds[0]
    cdef int64_t i, row, node, branch, n_left
    cdef double value
    for i in range(n):
        active[i], nodes[i] = i, 0
    while n and kinds[0] != LEAF:
        n_left = 0
        for i in range(n):
            row = active[i]
            node = nodes[row]
            value = values[row * row_step + steps[node].feature * column_step]
            if kinds[node] == BY_LEVEL:
                branch = _level_branch(tree, node, value)
            else:
                branch = (value > steps[node].threshold) | ((value != value) & kinds[node])
            node = steps[node].first_child + branch
            nodes[row], active[n_left] = node, row
            n_left += kinds[node] != LEAF
        n = n_left


cdef inline int32_t _level_branch(Walker tree, int64_t node, double code) noexcept nogil:
    cdef int64_t at, stop = tree.level_starts[node + 1]
    if 0 <= code < 0x7FFFFFFF:
        at = lower_bound(&tree.levels[0], tree.level_starts[node], stop, <int32_t>code)
        if at < stop and tree.levels[at] == code:
            return tree.level_branches[at]
    return tree.missing_branch[node]
