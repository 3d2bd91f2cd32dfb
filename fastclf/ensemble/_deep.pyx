"""Walks rows through many binary trees of any depth, and adds up what the leaves hold."""

import numpy as np

from libc.math cimport INFINITY, fabs, nextafterf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport LANES, real
from fastclf.ensemble.descent cimport (
    MASKED_LEVELS, SEARCHED, TILE_SHIFT, Packed, Step32, Step64, Tile, add_leaf, fetch,
    find_leaves, next_node,
)

cdef enum:
    BLOCK_BYTES = 1 << 19  # of the tiles that go through one tree before the next
    FEW_ROWS = 8

cdef struct Task:
    double* out
    int64_t n_outputs
    int64_t first
    int64_t last
    int64_t start
    int64_t stop


cdef class Walk:
    """Trees packed for input of one float type.

    Rows are copied to tiles with a slot for each column in `used`. `n_codes` are by slot, and 0
    unless it is split by level. Each tree has the `leaves`, `values` and `column` of `Packed`.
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
        n_rows = max(BLOCK_BYTES // (self.n_slots * (4 if is_float32 else 8)), 16)
        self.block_rows = 1 << (n_rows * 3 // 2).bit_length() - 1
        self.owners = [np.empty(self.n_trees * sizeof(Packed), np.uint8), trees, outputs]
        self.trees = <Packed*>address(self.owners[0])
        for at, (tree, (leaves, values, column)) in enumerate(zip(trees, outputs)):
            steps, marks, bits, busy = _pack(self, tree, is_float32)
            self.owners += steps, marks, bits, busy
            self.trees[at] = Packed(
                address(steps), tree.node_count, <const uint32_t*>address(busy), len(busy),
                <const uint32_t*>address(marks), <const uint8_t*>address(bits),
                <const uint32_t*>address(leaves), <const double*>address(values), column,
                <const int64_t*>address(tree.level_starts), <const int32_t*>address(tree.levels),
                <const int32_t*>address(tree.level_branches),
                <const int32_t*>address(tree.missing_branch),
            )

    def add(self, X, out, int64_t first, int64_t last, int64_t start, int64_t stop):
        """Add trees first to last to out[start:stop]. False if that share of X has an infinity."""
        cdef Matrix m = view(X)
        cdef int64_t n = min(self.block_rows, stop - start), shift = 0
        while shift < TILE_SHIFT and 1 << shift < max(n, LANES) and n >= FEW_ROWS:
            shift += 1
        cdef Task task = Task(<double*>address(out), out.shape[1], first, last, start, stop)
        cdef void* block = calloc(_tiled(n, shift) * self.n_slots, 4 if m.is_float32 else 8)
        cdef bint is_finite
        if not block:
            raise MemoryError
        with nogil:
            if m.is_float32:
                is_finite = _add(self, &m, <float*>block, shift, task)
            else:
                is_finite = _add(self, &m, <double*>block, shift, task)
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
    cdef uint32_t[::1] marks = np.zeros(n, np.uint32), busy = np.empty(n, np.uint32)
    cdef const int32_t[::1] visits = tree.n_node_samples
    cdef int64_t n_busy = 0, many = visits[0] // (LANES * 3 // 2 if is_float32 else LANES)
    for node in range(n):
        step = Step64(INFINITY, walk.n_slots - 1, node)
        if n_children[node]:
            step = Step64(thresholds[node], walk.slots[feature[node]], first_child[node])
            marks[node] = usual[node]
            if starts[node] < starts[node + 1]:
                step.threshold, marks[node] = INFINITY, SEARCHED
                if walk.n_codes[step.slot] <= MASKED_LEVELS and n_bits < SEARCHED // 2:
                    marks[node], n_bits = n_bits, n_bits + walk.n_codes[step.slot] + 1
            elif visits[node] > many and step.first_child < 1 << 23:  # exact as a float
                busy[n_busy], n_busy = node, n_busy + 1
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
    return steps, marks, bits, np.array(busy[:n_busy])


cdef inline int64_t _tiled(int64_t n_rows, int64_t shift) noexcept nogil:
    return ((n_rows - 1 >> shift) + 1) << shift


cdef bint _add(Walk walk, const Matrix* X, real* block, int64_t shift, Task task) noexcept nogil:
    cdef const real* values = <const real*>X.values
    cdef int64_t i, n, at, slot, tree, start = task.start, step = 1 << shift
    cdef int found = 0
    cdef Tile tile = Tile(shift, 0, &walk.n_codes[0], False)
    cdef double* out
    while start < task.stop:
        n, tile.is_plain = min(walk.block_rows, task.stop - start), not walk.has_levels
        out = task.out + start * task.n_outputs
        for i in range(_tiled(n, shift) >> shift):
            at, tile.n_rows = i * step, min(step, n - i * step)
            tile.is_plain &= not _fill(walk, X, start + at, &tile, block + at * walk.n_slots)
        if X.row_starts:
            for i in range(X.row_starts[start], X.row_starts[start + n]):
                found |= fabs(values[i]) == INFINITY
        else:
            for i in range(start * X.n_columns, (start + n) * X.n_columns):
                found |= fabs(values[i]) == INFINITY
        for i in range(0 if shift else n):
            _add_row(walk, &tile, block + i * walk.n_slots, out + i * task.n_outputs, &task)
        for tree in range(task.first, task.last if shift else task.first):
            if walk.trees[tree].n_nodes < 16 * n:
                fetch(walk.trees + tree, sizeof(Step32) if real is float else sizeof(Step64))
            for i in range(_tiled(n, shift) >> shift):
                at, tile.n_rows = i * step, min(step, n - i * step)
                _add_tile(
                    walk.trees + tree, &tile, block + at * walk.n_slots, walk.width,
                    out + at * task.n_outputs, task.n_outputs,
                )
        for i in range(n if X.row_starts else 0):
            for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
                slot = (i >> shift) * walk.n_slots + walk.slots[X.columns[at]]
                block[(slot << shift) + (i & step - 1)] = 0
        start += n
    return not found


cdef bint _fill(
    Walk walk, const Matrix* X, int64_t start, const Tile* tile, real* out
) noexcept nogil:
    """Copy rows to a tile, and say whether they have missing values."""
    cdef const real* values = <const real*>X.values
    cdef const real* source
    cdef int64_t i, at, n = tile.n_rows, shift = tile.shift
    cdef int has_missing = 0
    for i in range(n if X.row_starts else 0):
        for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
            out[(<int64_t>walk.slots[X.columns[at]] << shift) + i] += values[at]
            has_missing |= values[at] != values[at]
    for at in range(0 if X.row_starts else walk.n_slots - 1):
        source = values + start * X.row_step + walk.used[at] * X.column_step
        for i in range(n):
            out[(at << shift) + i] = source[i * X.row_step]
            has_missing |= source[i * X.row_step] != source[i * X.row_step]
    return has_missing


cdef void _add_row(
    Walk walk, const Tile* tile, const real* row, double* out, const Task* task
) noexcept nogil:
    """A lone row takes turns among the trees, so that their cache misses overlap."""
    cdef uint32_t[32] nodes, trees, leaves
    cdef uint32_t node, tree
    cdef int64_t i, n, n_left, n_trees, first = task.first
    cdef const Packed* packed
    while first < task.last:
        n = n_trees = min(32, task.last - first)
        for i in range(n):
            nodes[i], trees[i] = 0, i
        while n:
            n_left = 0
            for i in range(n):
                tree = trees[i]
                packed = walk.trees + first + tree
                if tile.is_plain:
                    leaves[tree] = next_node(packed, tile, nodes[i], row, True)
                else:
                    leaves[tree] = next_node(packed, tile, nodes[i], row, False)
            for i in range(n):
                tree, node = trees[i], nodes[i]
                trees[n_left], nodes[n_left] = tree, leaves[tree]
                n_left += node != leaves[tree]
            n = n_left
        for i in range(n_trees):
            add_leaf(walk.trees + first + i, leaves[i], walk.width, out)
        first += n_trees


cdef void _add_tile(
    const Packed* packed, const Tile* tile, const real* values, int64_t width, double* out,
    int64_t n_outputs,
) noexcept nogil:
    cdef uint32_t[1 << TILE_SHIFT] leaves
    cdef Packed tree = packed[0]
    cdef int64_t i
    find_leaves(tree, tile[0], values, leaves)
    if width == 2:
        for i in range(tile.n_rows):
            add_leaf(&tree, leaves[i], 2, out + i * n_outputs)
    else:
        for i in range(tile.n_rows):
            add_leaf(&tree, leaves[i], width, out + i * n_outputs)
