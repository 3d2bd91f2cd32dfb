"""Finds the leaf of each row."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from fastclf._core.finite cimport all_finite_values
from fastclf._core.lone_row cimport view_row
from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport prefetch, real
from fastclf.tree.values cimport level_branch

cdef object ndarray = np.ndarray

cdef enum:
    BLOCK = 64  # rows that descend together, so that their cache misses overlap
    SPARSE_BLOCK = 16
    LEVELS = 4  # that rows without missing values descend before those in leaves are dropped
    IDLE_SLOTS = 16  # for unused columns; with only one, each addition would wait for the last
    OTHER_LEVEL = 63  # the bit of a mask that stands for missing values and all higher codes

cdef enum:
    MISSING = 1
    INFINITE = 2

cdef enum Kind:
    MISSING_LEFT
    MISSING_RIGHT
    BY_MASK  # two sets of low codes: the threshold's bits are their branches
    BY_LEVEL
    LEAF

cdef packed struct Step:
    double threshold
    uint32_t feature
    uint32_t first_child


cdef class Walker:
    """`Splits` packed for prediction."""

    cdef const Step* steps
    cdef const unsigned char[::1] kinds
    cdef const int64_t[::1] level_starts
    cdef const int32_t[::1] levels, level_branches, missing_branch
    cdef bint has_levels
    cdef object memory
    # Sparse rows are spread out over the columns that the tree uses.
    cdef const Step* sparse_steps
    cdef const int32_t[::1] slots  # by column
    cdef int64_t n_slots
    cdef object sparse_memory

    def __init__(self, tree):
        self.memory = steps = np.empty(tree.node_count, "f8, u4, u4")
        steps["f0"], steps["f1"], steps["f2"] = tree.threshold, tree.feature, tree.first_child
        self.steps = <const Step*>address(steps)
        kinds = tree.missing_branch.astype(np.uint8)
        kinds[tree.level_starts[1:] > tree.level_starts[:-1]] = BY_LEVEL
        # A leaf leads to itself.
        leaves = np.flatnonzero(tree.n_children == 0)
        kinds[leaves], steps["f0"][leaves], steps["f1"][leaves] = LEAF, np.inf, 0
        steps["f2"][leaves] = leaves
        self.has_levels = len(tree.levels) > 0
        self.kinds, self.missing_branch = kinds, tree.missing_branch
        self.level_starts, self.levels = tree.level_starts, tree.levels
        self.level_branches = tree.level_branches
        if self.has_levels:
            self._make_masks(<Step*>self.steps, kinds, tree.n_children)

    cdef _make_masks(self, Step* steps, unsigned char[::1] kinds, const int32_t[::1] n_children):
        cdef int64_t node, at
        cdef uint64_t mask, usual
        for node in range(kinds.shape[0]):
            if kinds[node] != BY_LEVEL or n_children[node] != 2:
                continue
            usual = self.missing_branch[node]
            mask = 0 - usual
            for at in range(self.level_starts[node], self.level_starts[node + 1]):
                if self.levels[at] >= OTHER_LEVEL:
                    break
                mask ^= (self.level_branches[at] ^ usual) << self.levels[at]
            else:
                kinds[node] = BY_MASK
                memcpy(&steps[node].threshold, &mask, sizeof(mask))

    cdef _make_slots(self, n_columns):
        steps, is_split = self.memory.copy(), np.asarray(self.kinds) != LEAF
        used, positions = np.unique(steps["f1"][is_split], return_inverse=True)
        slots = np.arange(n_columns, dtype=np.int32) % IDLE_SLOTS + len(used)
        slots[used], steps["f1"][is_split] = np.arange(len(used)), positions
        if self.sparse_memory is None:  # numpy may have let another thread get here first
            self.sparse_memory, self.slots, self.n_slots = steps, slots, len(used) + IDLE_SLOTS
            self.sparse_steps = <const Step*>address(steps)

    def leaf(self, X, int64_t n_columns):
        """The leaf of an array of one row of so many floats, without infinity. Otherwise -1."""
        cdef Matrix m
        cdef Py_ssize_t found = -1
        cdef bint is_finite
        if not view_row(X, n_columns, ndarray, &m):
            return found
        if m.is_float32:
            is_finite = _walk(self, &m, <const float*>m.values, <float*>NULL, &found, 0, 1)
        else:
            is_finite = _walk(self, &m, <const double*>m.values, <double*>NULL, &found, 0, 1)
        return found if is_finite else -1

    def walk(self, X, leaves, int64_t start, int64_t stop):
        """Fill `leaves` with those of X[start:stop]. False if those rows hold an infinity."""
        cdef Matrix m = view(X)
        cdef Py_ssize_t* out = <Py_ssize_t*>address(leaves)
        cdef void* row = NULL
        cdef bint is_finite
        if m.row_starts:  # The width is that of the fit, at every call.
            if not self.sparse_steps:
                self._make_slots(m.n_columns)
            row = calloc(SPARSE_BLOCK * self.n_slots, 4 if m.is_float32 else 8)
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
    cdef int64_t i, n, at, first, last
    cdef int found, all_found = 0
    while start < stop and not row:
        n, found = min(BLOCK, stop - start), 0
        if X.row_step == 1:
            # The check also brings the block into the cache, a column at a time.
            for i in range(X.n_columns):
                at = start + i * X.column_step
                for first from 0 <= first < n by 8:
                    prefetch(values + at + 2 * BLOCK + first)
                found |= _oddities(values + at, n)
        else:
            found = _oddities(values + start * X.n_columns, n * X.n_columns)
        _descend(
            tree, tree.steps, values + start * X.row_step, X.row_step, X.column_step, n, leaves,
            found,
        )
        start, leaves, all_found = start + n, leaves + n, all_found | found
    while start < stop:
        n = min(SPARSE_BLOCK, stop - start)
        first, last = X.row_starts[start], X.row_starts[start + n]
        found = _oddities(values + first, last - first)
        for i in range(n):
            _spread(tree, X, values, start + i, row + i * tree.n_slots)
        _descend(tree, tree.sparse_steps, <const real*>row, tree.n_slots, 1, n, leaves, found)
        leaves, all_found = leaves + n, all_found | found
        if n * tree.n_slots < 32 * (last - first):
            memset(row, 0, n * tree.n_slots * sizeof(real))
        else:
            for i in range(n):
                for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
                    row[i * tree.n_slots + tree.slots[X.columns[at]]] = 0
        start += n
    return not all_found & INFINITE


cdef inline void _spread(
    Walker tree, const Matrix* X, const real* values, int64_t row, real* out
) noexcept nogil:
    cdef const int32_t* slots = &tree.slots[0]
    cdef const int32_t* columns = X.columns
    cdef int64_t at
    for at in range(X.row_starts[row], X.row_starts[row + 1]):
        out[slots[columns[at]]] += values[at]


cdef inline int _oddities(const real* values, int64_t n) noexcept nogil:
    """The worst among the values: 0, MISSING or INFINITE."""
    if all_finite_values(values, n, False):
        return 0
    return MISSING if all_finite_values(values, n, True) else INFINITE


cdef inline void _descend(
    Walker tree, const Step* steps, const real* values, int64_t row_step, int64_t column_step,
    int64_t n, Py_ssize_t* nodes, int oddities,
) noexcept nogil:
    """Move every row that is not in a leaf further down, until none is left."""
    # A row's number and its node travel in one word, so a step depends on one load.
    cdef uint64_t[BLOCK] active
    cdef const unsigned char* kinds = &tree.kinds[0]
    cdef int64_t i, row, node, n_left
    cdef bint is_plain = not (oddities or tree.has_levels)
    for i in range(n):
        active[i], nodes[i] = i, 0
    n *= kinds[0] != LEAF
    while n:
        n_left = 0
        if is_plain and column_step == 1:
            _take_plain_steps(steps, values, row_step, 1, active, n, nodes)
        elif is_plain:
            _take_plain_steps(steps, values, row_step, column_step, active, n, nodes)
        else:
            for i in range(n):
                row, node = <uint32_t>active[i], active[i] >> 32
                node = steps[node].first_child + _branch(
                    tree, steps + node, kinds[node], node,
                    values[row * row_step + steps[node].feature * column_step],
                )
                nodes[row], active[i] = node, <uint64_t>node << 32 | row
        # Apart from the steps, so that none of them waits to learn where the last one stored.
        for i in range(n):
            active[n_left] = active[i]
            n_left += kinds[active[i] >> 32] != LEAF
        n = n_left


cdef inline void _take_plain_steps(
    const Step* steps, const real* values, int64_t row_step, int64_t column_step,
    uint64_t* active, int64_t n, Py_ssize_t* nodes,
) noexcept nogil:
    cdef const real* starts[BLOCK]
    cdef uint32_t[BLOCK] at
    cdef int64_t i, _level
    cdef const Step* step
    for i in range(n):
        starts[i], at[i] = values + <uint32_t>active[i] * row_step, active[i] >> 32
    for _level in range(LEVELS):
        for i in range(n):
            step = steps + at[i]
            at[i] = step.first_child + (starts[i][step.feature * column_step] > step.threshold)
    for i in range(n):
        nodes[<uint32_t>active[i]] = at[i]
        active[i] = <uint64_t>at[i] << 32 | <uint32_t>active[i]


cdef inline int64_t _branch(
    Walker tree, const Step* step, unsigned char kind, int64_t node, double value
) noexcept nogil:
    cdef uint64_t mask
    if kind < BY_MASK:
        return (value > step.threshold) | ((value != value) & kind)
    if kind == BY_MASK:
        memcpy(&mask, &step.threshold, sizeof(mask))
        return mask >> <int>(value if 0 <= value < OTHER_LEVEL else OTHER_LEVEL) & 1
    return _level_branch(tree, node, value)


cdef inline int32_t _level_branch(Walker tree, int64_t node, double code) noexcept nogil:
    cdef int64_t at = tree.level_starts[node], n = tree.level_starts[node + 1] - at
    return level_branch(
        &tree.levels[at], &tree.level_branches[at], n, code, tree.missing_branch[node]
    )
