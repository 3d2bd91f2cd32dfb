"""Walks rows through many binary trees of any depth, and adds up what the leaves hold."""

import numpy as np

from libc.math cimport INFINITY, fabs, nextafterf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport prefetch, real
from fastclf.tree.values cimport level_branch

cdef enum:
    WALKERS = 256  # pairs of a row and a tree that descend together
    STEPS = 3  # between two removals of those that have arrived
    BLOCK_BYTES = 1 << 19
    MASKED_LEVELS = 1024  # A wider category is searched, as its masks could outgrow the model.
    SEARCHED = 0x7FFFFFFF

# A leaf has an infinite threshold and is its own first child, so a walker may overshoot.
cdef struct Step32:
    float threshold
    uint32_t slot
    uint32_t first_child

cdef struct Step64:
    double threshold
    uint32_t slot
    uint32_t first_child

cdef struct Packed:  # one tree
    const void* steps
    int64_t n_nodes
    # By node, a position in `bits`: 0 or 1 for the branch of missing values, or a category's mask.
    const uint32_t* marks
    const uint8_t* bits
    const uint32_t* leaves  # by node, a position in `values`
    const double* values
    int64_t column  # the first of the outputs that it adds to
    const int64_t* level_starts
    const int32_t* levels
    const int32_t* level_branches
    const int32_t* missing_branch

cdef struct Walker:
    uint32_t node
    uint32_t row  # where its values start in the block


cdef class Walk:
    """Trees packed for input of one float type.

    Rows are copied to a block with a slot for each column in `used`. `n_codes` are by slot, and 0
    unless it is split by level. Each tree comes with the `leaves`, `values` and `column` above.
    """

    cdef list owners
    cdef Packed* trees
    cdef int64_t n_trees, width, n_slots
    cdef const int32_t[::1] used, slots, n_codes
    cdef bint has_levels
    cdef readonly int64_t block_rows

    def __init__(self, trees, outputs, int64_t width, used, slots, n_codes, bint is_float32):
        self.used, self.slots, self.n_codes = used, slots, n_codes
        self.n_trees, self.width, self.n_slots = len(trees), width, len(used) + 1
        self.has_levels = n_codes.any()
        self.block_rows = max(BLOCK_BYTES // (self.n_slots * (4 if is_float32 else 8)), 16)
        self.owners = [np.empty(self.n_trees * sizeof(Packed), np.uint8), trees, outputs]
        self.trees = <Packed*>address(self.owners[0])
        for at, (tree, (leaves, values, column)) in enumerate(zip(trees, outputs)):
            steps, marks, bits = _pack(self, tree, is_float32)
            self.owners += steps, marks, bits
            self.trees[at] = Packed(
                address(steps), tree.node_count, <const uint32_t*>address(marks),
                <const uint8_t*>address(bits),
                <const uint32_t*>address(leaves), <const double*>address(values), column,
                <const int64_t*>address(tree.level_starts), <const int32_t*>address(tree.levels),
                <const int32_t*>address(tree.level_branches),
                <const int32_t*>address(tree.missing_branch),
            )

    def add(self, X, out, int64_t first, int64_t last, int64_t start, int64_t stop):
        """Add trees first to last to out[start:stop]. False if that share of X has an infinity."""
        cdef Matrix m = view(X)
        cdef int64_t n_sums = out.shape[1], n = min(self.block_rows, stop - start)
        cdef double* sums = <double*>address(out)
        cdef void* block = calloc(n * self.n_slots, 4 if m.is_float32 else 8)
        cdef bint is_finite
        if not block:
            raise MemoryError
        with nogil:
            if m.is_float32:
                is_finite = _add(self, &m, <float*>block, sums, n_sums, first, last, start, stop)
            else:
                is_finite = _add(self, &m, <double*>block, sums, n_sums, first, last, start, stop)
        free(block)
        return is_finite


cdef tuple _pack(Walk walk, tree, bint is_float32):
    cdef const int32_t[::1] feature = tree.feature, n_children = tree.n_children
    cdef const int32_t[::1] usual = tree.missing_branch
    cdef const int32_t[::1] levels = tree.levels, branches = tree.level_branches
    cdef const int64_t[::1] first_child = tree.first_child, starts = tree.level_starts
    cdef const double[::1] thresholds = tree.threshold
    cdef int64_t node, at, bit, n_bits = 8, n = feature.shape[0]
    cdef Step64 step
    cdef float narrow
    steps = np.empty(n * (sizeof(Step32) if is_float32 else sizeof(Step64)), np.uint8)
    cdef void* out = address(steps)
    cdef uint32_t[::1] marks = np.zeros(n, np.uint32)
    for node in range(n):
        step = Step64(INFINITY, walk.n_slots - 1, node)
        if n_children[node]:
            step = Step64(thresholds[node], walk.slots[feature[node]], first_child[node])
            marks[node] = usual[node]
            if starts[node] < starts[node + 1]:
                step.threshold, marks[node] = INFINITY, SEARCHED
                if walk.n_codes[step.slot] <= MASKED_LEVELS and n_bits < SEARCHED // 2:
                    marks[node], n_bits = n_bits, n_bits + walk.n_codes[step.slot] + 1
        if is_float32:
            narrow = <float>step.threshold
            if narrow > step.threshold:  # Rounding up would move a value.
                narrow = nextafterf(narrow, -INFINITY)
            (<Step32*>out)[node] = Step32(narrow, step.slot, step.first_child)
        else:
            (<Step64*>out)[node] = step
    cdef uint8_t[::1] bits = np.zeros(n_bits // 8 + 1, np.uint8)
    bits[0] = 2
    for node in range(n if n_bits > 8 else 0):
        if 1 < marks[node] < SEARCHED:
            n_bits = walk.n_codes[walk.slots[feature[node]]] + 1
            for bit in range(marks[node], marks[node] + n_bits):
                bits[bit >> 3] |= usual[node] << (bit & 7)
            for at in range(starts[node], starts[node + 1]):
                bit = marks[node] + levels[at]
                bits[bit >> 3] ^= (branches[at] ^ usual[node]) << (bit & 7)
    return steps, marks, bits


cdef bint _add(
    Walk walk, const Matrix* X, real* block, double* out, int64_t n_outputs, int64_t first,
    int64_t last, int64_t start, int64_t stop,
) noexcept nogil:
    cdef const real* values = <const real*>X.values
    cdef int64_t i, n, at, tree
    cdef int found = 0
    cdef bint is_plain
    while start < stop:
        n = min(walk.block_rows, stop - start)
        is_plain = not _fill(walk, X, start, n, block) and not walk.has_levels
        if X.row_starts:
            for i in range(X.row_starts[start], X.row_starts[start + n]):
                found |= fabs(values[i]) == INFINITY
        else:
            for i in range(start * X.n_columns, (start + n) * X.n_columns):
                found |= fabs(values[i]) == INFINITY
        if n < 8:
            for i in range(n):
                _add_row(walk, block + i * walk.n_slots, out + (start + i) * n_outputs, first, last)
        for tree in range(first, last if n >= 8 else first):
            if walk.trees[tree].n_nodes < 16 * n:
                _fetch(walk.trees + tree, sizeof(Step32) if real is float else sizeof(Step64))
            at = 0
            while at < n:
                _add_tree(
                    walk, walk.trees + tree, block + at * walk.n_slots, min(WALKERS, n - at),
                    is_plain, out + (start + at) * n_outputs, n_outputs,
                )
                at += WALKERS
        for i in range(n if X.row_starts else 0):
            for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
                block[i * walk.n_slots + walk.slots[X.columns[at]]] = 0
        start += n
    return not found


cdef inline void _fetch(const Packed* tree, int64_t step_size) noexcept nogil:
    """Reading a tree in order is several times quicker than meeting its cache lines by chance."""
    cdef int64_t line
    for line in range(tree.n_nodes * step_size // 64):
        prefetch(<const char*>tree.steps + 64 * line)
    for line in range(tree.n_nodes // 16):
        prefetch(tree.leaves + 16 * line)


cdef bint _fill(Walk walk, const Matrix* X, int64_t start, int64_t n, real* block) noexcept nogil:
    """Copy rows to the block, and say whether they have missing values."""
    cdef const real* values = <const real*>X.values
    cdef const real* source
    cdef real* row
    cdef int64_t i, at, n_used = walk.n_slots - 1
    cdef int has_missing = 0
    for i in range(n):
        row = block + i * walk.n_slots
        if X.row_starts:
            for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
                row[walk.slots[X.columns[at]]] += values[at]
                has_missing |= values[at] != values[at]
            continue
        source = values + (start + i) * X.row_step
        if n_used == X.n_columns and X.column_step == 1:
            for at in range(n_used):
                row[at] = source[at]
                has_missing |= source[at] != source[at]
        else:
            for at in range(n_used):
                row[at] = source[walk.used[at] * X.column_step]
                has_missing |= row[at] != row[at]
    return has_missing


cdef inline uint32_t _next(
    const Packed* tree, const int32_t* n_codes, uint32_t node, const real* row, bint is_plain
) noexcept nogil:
    if real is float:
        step = <const Step32*>tree.steps + node
    else:
        step = <const Step64*>tree.steps + node
    cdef real value = row[step.slot]
    if is_plain:
        return step.first_child + (value > step.threshold)
    cdef uint32_t mark = tree.marks[node], by_level = mark > 1, n = n_codes[step.slot]
    if mark == SEARCHED:
        return step.first_child + _search(tree, node, value)
    # Without branches, as numbers and categories alternate at random.
    cdef uint32_t code = <uint32_t><int32_t>(value if value < 2 * MASKED_LEVELS else -1)
    mark += min(code, n) & -by_level
    cdef uint32_t bit = tree.bits[mark >> 3] >> (mark & 7) & (by_level | (value != value))
    return step.first_child + ((value > step.threshold) | bit)


cdef int32_t _search(const Packed* tree, int64_t node, double code) noexcept nogil:
    cdef int64_t start = tree.level_starts[node]
    return level_branch(
        tree.levels + start, tree.level_branches + start, tree.level_starts[node + 1] - start,
        code, tree.missing_branch[node],
    )


cdef void _add_row(
    Walk walk, const real* row, double* out, int64_t first, int64_t last
) noexcept nogil:
    """A lone row takes turns among the trees, so that their cache misses overlap."""
    cdef uint32_t[32] nodes
    cdef uint32_t node, moved
    cdef int64_t i, n
    while first < last:
        n, moved = min(32, last - first), 1
        for i in range(n):
            nodes[i] = 0
        while moved:
            moved = 0
            for i in range(n):
                node = _next(walk.trees + first + i, &walk.n_codes[0], nodes[i], row, False)
                moved, nodes[i] = moved | (node ^ nodes[i]), node
        for i in range(n):
            _add_leaf(walk.trees + first + i, nodes[i], walk.width, out)
        first += n


cdef inline void _add_leaf(
    const Packed* tree, uint32_t node, int64_t width, double* out
) noexcept nogil:
    cdef const double* values = tree.values + tree.leaves[node]
    cdef int64_t k
    for k in range(width):
        out[tree.column + k] += values[k]


cdef void _add_tree(
    Walk walk, const Packed* packed, const real* block, int64_t n_rows, bint is_plain, double* out,
    int64_t n_outputs,
) noexcept nogil:
    cdef Packed tree = packed[0]
    cdef Walker[WALKERS] walkers
    cdef uint32_t[WALKERS] places, leaves
    cdef int64_t i, n = n_rows
    for i in range(n):
        walkers[i], places[i] = Walker(0, i * walk.n_slots), i
    while n:
        if is_plain:
            n = _descend(&tree, NULL, block, walkers, places, leaves, n, True)
        else:
            n = _descend(&tree, &walk.n_codes[0], block, walkers, places, leaves, n, False)
    if walk.width == 2:
        for i in range(n_rows):
            _add_leaf(&tree, leaves[i], 2, out + i * n_outputs)
    else:
        for i in range(n_rows):
            _add_leaf(&tree, leaves[i], walk.width, out + i * n_outputs)


cdef inline int64_t _descend(
    const Packed* tree, const int32_t* n_codes, const real* block, Walker* walkers,
    uint32_t* places, uint32_t* leaves, int64_t n, bint is_plain,
) noexcept nogil:
    """Move each walker a few levels down, and return how many may have further to go."""
    cdef int64_t i, _step, n_left = 0
    cdef uint32_t node, place
    cdef Walker walker
    for _step in range(STEPS - 1):
        for i in range(n):
            node = _next(tree, n_codes, walkers[i].node, block + walkers[i].row, is_plain)
            walkers[i].node = node
    for i in range(n):
        walker, place = walkers[i], places[i]
        node = leaves[place] = _next(tree, n_codes, walker.node, block + walker.row, is_plain)
        walkers[n_left], places[n_left] = Walker(node, walker.row), place
        n_left += node != walker.node
    return n_left
