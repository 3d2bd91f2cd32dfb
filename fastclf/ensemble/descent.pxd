# Walks rows in tiles through packed trees.
#
# A node is two keys. The first is the threshold. The second, its link, holds from the highest bits
# down: the distance to its first child, its slot, whether to read the slot's twin, and whether it
# splits by level. In that case the first key is the place of a mask in `bits`, or else negative for
# an entry of `lookups`. A leaf has the distance 0 and the slot 0, so a walker may overshoot. Its
# first key is the place of its values.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastclf._core.simd cimport (
    VECTOR_BYTES, add, load, prefetch, splat, store, vi, vl, where_equal, where_less,
)
from fastclf.ensemble.tiles cimport Tile, highest, key
from fastclf.tree.values cimport level_branch

cdef enum:
    BY_LEVEL = 1
    TWIN = 2
    FLAG_BITS = 2
    TILE_SHIFT = 8  # at most
    STEPS = 3  # between two removals of the rows that have arrived
    WALKERS = 8  # trees that a lone row is in at once
    VECTORS = 8  # of rows that try the busy nodes together

cdef struct Packed:  # one tree
    const void* nodes
    int64_t n_nodes
    const uint32_t* busy  # the thresholds that a large share of all rows pass, parents first
    int64_t n_busy
    const double* values
    int64_t column  # the first of the outputs that it adds to

cdef struct Lookup:  # a split of a category that has no mask
    const int32_t* levels
    const int32_t* branches
    int64_t n_levels
    int64_t threshold  # used if there are no levels
    int32_t missing_branch

cdef struct Format:
    int64_t distance_shift
    const uint8_t* bits
    const Lookup* lookups
    bint has_levels
    # These depend on the tile. A link's masked bits, shifted, are the bytes to the node's slot.
    int64_t slot_mask
    int64_t slot_shift
    int64_t twin_step


cdef inline Format format_for(Format f, Tile tile, int64_t key_size) noexcept nogil:
    f.slot_mask = (<int64_t>1 << f.distance_shift) - (TWIN if tile.is_twofold else 1 << FLAG_BITS)
    f.slot_shift = tile.shift + tile.is_twofold + (key_size == 8)
    f.twin_step = <int64_t>1 << tile.shift
    return f


cdef inline const key* _slot(const Format* f, int64_t link, const key* row) noexcept nogil:
    return <const key*>(<const char*>row + ((link & f.slot_mask) << f.slot_shift))


cdef inline int64_t _advance(
    const Format* f, const key* node, const key* row, bint has_levels
) noexcept nogil:
    """The distance from a node to the row's next."""
    cdef int64_t at, by_level, link = node[1]
    cdef const key* value = _slot(f, link, row)
    if not has_levels:
        return (link >> f.distance_shift) + (value[0] > node[0])
    by_level = -(link & BY_LEVEL)
    if node[0] & by_level < 0:
        return (link >> f.distance_shift) + _look_up(f.lookups + ~node[0], value, f.twin_step)
    # Without branches, as numbers and categories alternate at random.
    at = (<int64_t>node[0] & by_level) + (<int64_t>value[0] & by_level)
    at = f.bits[at >> 3] >> (at & 7) & 1
    return (link >> f.distance_shift) + (at | (value[0] > node[0]) & ~by_level)


cdef inline int32_t _look_up(const Lookup* split, const key* code, int64_t step) noexcept nogil:
    if split.n_levels:
        return level_branch(
            split.levels, split.branches, split.n_levels, code[0], split.missing_branch
        )
    cdef key value = code[-step]
    return split.missing_branch if value == ~highest(value) else value > split.threshold


cdef inline void _add_leaf(
    const Packed* tree, const key* leaf, int64_t width, double* out
) noexcept nogil:
    cdef const double* values = tree.values + <uint32_t>leaf[0]
    cdef int64_t k
    for k in range(width):
        out[k] += values[k]


cdef inline void add_row(
    const Packed* trees, int64_t n_trees, Format f, const key* row, int64_t width, double* out,
    int64_t n_outputs,
) noexcept nogil:
    """A lone row takes turns among several trees, so that their waits overlap."""
    cdef const key* leaves[WALKERS]
    cdef double[2] sums = [out[0], out[n_outputs > 1]]  # Registers are quicker to add to.
    cdef int64_t i, n
    while n_trees > 0:
        n = min(WALKERS, n_trees)
        if f.has_levels:
            _walk_together(trees, n, &f, row, True, leaves)
        else:
            _walk_together(trees, n, &f, row, False, leaves)
        for i in range(n):
            if n_outputs == 1:
                _add_leaf(trees + i, leaves[i], 1, sums)
            elif n_outputs == width == 2:
                _add_leaf(trees + i, leaves[i], 2, sums)
            else:
                _add_leaf(trees + i, leaves[i], width, out + trees[i].column)
        trees, n_trees = trees + n, n_trees - n
    if n_outputs == 1:
        out[0] = sums[0]
    elif n_outputs == width == 2:
        out[0], out[1] = sums[0], sums[1]


cdef inline void _walk_together(
    const Packed* trees, int64_t n, const Format* f, const key* row, bint has_levels,
    const key** leaves,
) noexcept nogil:
    cdef const key* nodes[WALKERS]
    cdef int64_t i, links = -1
    for i in range(WALKERS):
        nodes[i] = <const key*>trees[min(i, n - 1)].nodes
    while links:
        links = 0
        for i in range(WALKERS):
            nodes[i] += 2 * _advance(f, nodes[i], row, has_levels)
            links |= nodes[i][1]
    for i in range(WALKERS):
        leaves[i] = nodes[i]


cdef inline void fetch(const Packed* tree, int64_t key_size) noexcept nogil:
    """Reading a tree in order is several times quicker than meeting its cache lines by chance."""
    cdef int64_t line
    for line in range(tree.n_nodes * key_size // 32):
        prefetch(<const char*>tree.nodes + 64 * line)


cdef inline void add_tile(
    Packed tree, Format f, Tile tile, const key* values, int64_t width, double* out,
    int64_t n_outputs,
) noexcept nogil:
    cdef key[1 << TILE_SHIFT] places
    cdef uint32_t[1 << TILE_SHIFT] nodes, rows, leaves
    cdef int64_t i, n = tile.n_rows, together = VECTORS * VECTOR_BYTES // sizeof(key)
    cdef const key* root = <const key*>tree.nodes
    cdef int64_t n_passed = 0 if together >> tile.shift > 1 else (n + together // 2) // together
    for i in range(n_passed):
        _pass_busy(&tree, &f, values + i * together, places + i * together)
    for i in range(n_passed * together, n):
        places[i] = 0
    for i in range(n):
        nodes[i], rows[i] = places[i], i
    while n:
        if f.has_levels:
            n = _descend(root, f, values, nodes, rows, leaves, n, True)
        else:
            n = _descend(root, f, values, nodes, rows, leaves, n, False)
    out += tree.column
    for i in range(tile.n_rows):
        if width == 2:
            _add_leaf(&tree, root + 2 * <int64_t>leaves[i], 2, out + i * n_outputs)
        else:
            _add_leaf(&tree, root + 2 * <int64_t>leaves[i], width, out + i * n_outputs)


cdef inline void _pass_busy(
    const Packed* tree, const Format* f, const key* values, key* out
) noexcept nogil:
    """Vectors try every row at a busy node quicker than those that are there can walk."""
    cdef vi[VECTORS] narrow
    cdef vl[VECTORS] wide
    if key is int32_t:
        places = &narrow[0]
    else:
        places = &wide[0]
    cdef const key* node
    cdef const key* column
    cdef int64_t at, i, lanes = VECTOR_BYTES // sizeof(key)
    cdef key number, child
    for i in range(VECTORS):
        places[i] = splat(<key>0)
    for at in range(tree.n_busy):
        number = tree.busy[at]
        node = <const key*>tree.nodes + 2 * <int64_t>number
        column, child = _slot(f, node[1], values), number + (node[1] >> f.distance_shift)
        here, threshold, left = splat(number), splat(node[0]), splat(child)
        right = add(left, splat(<key>1))
        for i in range(VECTORS):
            children = where_less(threshold, load(column + i * lanes), right, left)
            places[i] = where_equal(places[i], here, children, places[i])
    for i in range(VECTORS):
        store(out + i * lanes, places[i])


cdef inline int64_t _descend(
    const key* root, Format f, const key* values, uint32_t* nodes, uint32_t* rows,
    uint32_t* leaves, int64_t n, bint has_levels,
) noexcept nogil:
    """Move each row a few levels down, and return how many have further to go."""
    cdef int64_t i, _step, node, row, n_left = 0
    for _step in range(STEPS):
        for i in range(n):
            node = nodes[i]
            nodes[i] = node + _advance(&f, root + 2 * node, values + rows[i], has_levels)
    for i in range(n):
        node, row = nodes[i], rows[i]
        leaves[row], nodes[n_left], rows[n_left] = node, node, row
        n_left += root[2 * node + 1] != 0
    return n_left
