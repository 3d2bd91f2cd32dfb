# Walks a tile of rows through one packed tree. A tile holds 2^shift rows, column by column.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastclf._core.simd cimport (
    VECTOR_BYTES, load, prefetch, real, splat, store, where_equal, where_less,
)
from fastclf.tree.values cimport level_branch

cdef enum:
    TILE_SHIFT = 8  # at most
    STEPS = 3  # between two removals of the rows that have arrived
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
    const uint32_t* busy  # the thresholds that a large share of all rows pass, parents first
    int64_t n_busy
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

cdef struct Tile:
    int64_t shift
    int64_t n_rows
    const int32_t* n_codes  # by slot
    bint is_plain  # without missing values and levels


cdef inline void fetch(const Packed* tree, int64_t step_size) noexcept nogil:
    """Reading a tree in order is several times quicker than meeting its cache lines by chance."""
    cdef int64_t line
    for line in range(tree.n_nodes * step_size // 64):
        prefetch(<const char*>tree.steps + 64 * line)
    for line in range(tree.n_nodes // 16):
        prefetch(tree.leaves + 16 * line)


cdef inline uint32_t next_node(
    const Packed* tree, const Tile* tile, uint32_t node, const real* row, bint is_plain
) noexcept nogil:
    if real is float:
        step = <const Step32*>tree.steps + node
    else:
        step = <const Step64*>tree.steps + node
    cdef real value = row[<int64_t>step.slot << tile.shift]
    if is_plain:
        return step.first_child + (value > step.threshold)
    cdef uint32_t mark = tree.marks[node], by_level = mark > 1, n = tile.n_codes[step.slot]
    if mark == SEARCHED:
        return step.first_child + _search(tree, node, value)
    # Without branches, as numbers and categories alternate at random.
    cdef uint32_t code = <uint32_t><int32_t>(value if value < 2 * MASKED_LEVELS else -1)
    mark += min(code, n) & -by_level
    cdef uint32_t bit = tree.bits[mark >> 3] >> (mark & 7) & (by_level | (value != value))
    return step.first_child + ((value > step.threshold) | bit)


cdef inline int32_t _search(const Packed* tree, int64_t node, double code) noexcept nogil:
    cdef int64_t start = tree.level_starts[node]
    return level_branch(
        tree.levels + start, tree.level_branches + start, tree.level_starts[node + 1] - start,
        code, tree.missing_branch[node],
    )


cdef inline void add_leaf(
    const Packed* tree, uint32_t node, int64_t width, double* out
) noexcept nogil:
    cdef const double* values = tree.values + tree.leaves[node]
    cdef int64_t k
    for k in range(width):
        out[tree.column + k] += values[k]


cdef inline void find_leaves(
    Packed tree, Tile tile, const real* values, uint32_t* leaves
) noexcept nogil:
    cdef uint32_t[1 << TILE_SHIFT] nodes, rows
    cdef int64_t i, n = tile.n_rows
    cdef real[1 << TILE_SHIFT] places  # node numbers, in lanes as wide as the values
    for i in range(1 << tile.shift):
        places[i] = 0
    for i in range(tree.n_busy):
        _pass_all(&tree, &tile, tree.busy[i], values, places)
    for i in range(n):
        nodes[i], rows[i] = <int32_t>places[i], i
    while n:
        if tile.is_plain:
            n = _descend(&tree, &tile, values, nodes, rows, leaves, n, True)
        else:
            n = _descend(&tree, &tile, values, nodes, rows, leaves, n, False)


cdef inline void _pass_all(
    const Packed* tree, const Tile* tile, uint32_t node, const real* values, real* places
) noexcept nogil:
    """Move the rows that are at this node. Vectors try every row quicker than a few can walk."""
    if real is float:
        step = <const Step32*>tree.steps + node
    else:
        step = <const Step64*>tree.steps + node
    cdef const real* column = values + (<int64_t>step.slot << tile.shift)
    cdef int64_t i, lanes = VECTOR_BYTES // sizeof(real)
    here, threshold = splat(<real>node), splat(<real>step.threshold)
    left, right = splat(<real>step.first_child), splat(<real>(step.first_child + 1))
    missing = splat(<real>(step.first_child + tree.marks[node]))
    for i in range((tile.n_rows + lanes - 1) // lanes):
        value, place = load(column + i * lanes), load(places + i * lanes)
        child = where_equal(value, value, where_less(threshold, value, right, left), missing)
        store(places + i * lanes, where_equal(place, here, child, place))


cdef inline int64_t _descend(
    const Packed* tree, const Tile* tile, const real* values, uint32_t* nodes, uint32_t* rows,
    uint32_t* leaves, int64_t n, bint is_plain,
) noexcept nogil:
    """Move each row a few levels down, and return how many may have further to go."""
    cdef uint32_t[1 << TILE_SHIFT] before
    cdef int64_t i, _step, n_left = 0
    cdef uint32_t node, row
    for _step in range(STEPS):
        for i in range(n):
            before[i] = nodes[i]
            nodes[i] = next_node(tree, tile, nodes[i], values + rows[i], is_plain)
    for i in range(n):
        node, row = nodes[i], rows[i]
        leaves[row], nodes[n_left], rows[n_left] = node, node, row
        n_left += node != before[i]
    return n_left
