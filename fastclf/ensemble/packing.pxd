# Packs trees into the form that descent.pxd describes.

from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastclf._core.matrix cimport address
from fastclf._core.simd cimport VECTOR_BYTES
from fastclf.ensemble.descent cimport BY_LEVEL, FLAG_BITS, TWIN, Lookup, Packed
from fastclf.ensemble.tiles cimport Slots, key, set_key

cdef enum:
    MASKED_LEVELS = 1024  # A wider category is searched, as its masks could outgrow the model.
    MOST_BITS = 1 << 30

cdef struct Arrays:  # of a `Splits`
    int64_t n_nodes
    const int32_t* feature
    const double* threshold
    const int64_t* first_child
    const int32_t* n_children
    const int32_t* missing_branch
    const int64_t* level_starts
    const int32_t* levels
    const int32_t* level_branches
    const int32_t* n_node_samples

cdef struct Shelves:  # what all trees share; a pass with NULL pointers finds the sizes
    uint8_t* bits
    int64_t n_bits
    Lookup* lookups
    int64_t n_lookups


cdef inline Arrays arrays_of(object tree) except *:
    cdef Arrays a
    a.n_nodes, a.feature = len(tree.feature), <const int32_t*>address(tree.feature)
    a.threshold = <const double*>address(tree.threshold)
    a.first_child = <const int64_t*>address(tree.first_child)
    a.n_children = <const int32_t*>address(tree.n_children)
    a.missing_branch = <const int32_t*>address(tree.missing_branch)
    a.level_starts = <const int64_t*>address(tree.level_starts)
    a.levels = <const int32_t*>address(tree.levels)
    a.level_branches = <const int32_t*>address(tree.level_branches)
    a.n_node_samples = <const int32_t*>address(tree.n_node_samples)
    return a


cdef inline void _set_threshold(key* out, double threshold) noexcept nogil:
    cdef float narrow = <float>threshold
    if key is int32_t:  # Rounding up would move a value.
        threshold = nextafterf(narrow, -INFINITY) if narrow > threshold else narrow
    # The sum turns -0 into 0, whose key is higher.
    set_key(out, <double>(threshold + 0.0 if threshold == threshold else INFINITY))


cdef inline int64_t shelve(
    const Arrays* a, int64_t node, int64_t n_codes, int64_t threshold, Shelves* shelves
) noexcept nogil:
    """Store a split of a category, and return the first key of its node."""
    cdef int64_t at, bit, first = a.level_starts[node], last = a.level_starts[node + 1]
    cdef int64_t start = shelves.n_bits, usual = a.missing_branch[node]
    if first == last or n_codes > MASKED_LEVELS or start > MOST_BITS:
        if shelves.lookups:
            shelves.lookups[shelves.n_lookups] = Lookup(
                a.levels + first, a.level_branches + first, last - first, threshold, usual
            )
        shelves.n_lookups += 1
        return -shelves.n_lookups
    shelves.n_bits += n_codes + 1
    for bit in range(start, shelves.n_bits if shelves.bits else 0):
        shelves.bits[bit >> 3] |= usual << (bit & 7)
    for at in range(first, last if shelves.bits else 0):
        bit = start + a.levels[at]
        shelves.bits[bit >> 3] ^= (a.level_branches[at] ^ usual) << (bit & 7)
    return start


cdef inline void pack(
    const Arrays* a, const uint32_t* leaves, const Slots* slots, int64_t distance_shift,
    Shelves* shelves, key* nodes, uint32_t* busy, int64_t most_busy, Packed* out,
) noexcept nogil:
    """`leaves` has the place of each leaf's values, or is NULL if that is its own number."""
    cdef int64_t node, slot, flags, n_busy = 0
    cdef int64_t many = a.n_node_samples[0] // (3 * VECTOR_BYTES // 2 // sizeof(key))
    for node in range(a.n_nodes):
        if not a.n_children[node]:
            nodes[2 * node], nodes[2 * node + 1] = leaves[node] if leaves else node, 0
            continue
        slot, flags = slots.of_columns[a.feature[node]], TWIN * a.missing_branch[node]
        _set_threshold(nodes + 2 * node, a.threshold[node])
        if slots.n_codes[slot]:
            nodes[2 * node] = shelve(a, node, slots.n_codes[slot], nodes[2 * node], shelves)
            flags = TWIN | BY_LEVEL
        elif a.n_node_samples[node] > many and n_busy < most_busy:
            busy[n_busy], n_busy = node, n_busy + _follows(a, busy, n_busy, node)
        flags |= slot << FLAG_BITS
        nodes[2 * node + 1] = (a.first_child[node] - node) << distance_shift | flags
    out.nodes, out.n_nodes, out.busy, out.n_busy = nodes, a.n_nodes, busy, n_busy


cdef inline bint _follows(
    const Arrays* a, const uint32_t* busy, int64_t n_busy, int64_t node
) noexcept nogil:
    """Whether rows reach this node by busy ones."""
    cdef int64_t at
    for at in range(n_busy):
        if 0 <= node - a.first_child[busy[at]] < 2:
            return True
    return node == 0
