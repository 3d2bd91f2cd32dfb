# Finds one row's leaf in many trees of at most 32 leaves, without walking any (after QuickScorer,
# Lucchese et al., 2015). For each bin of each column, a table has a mask per tree of the leaves
# that such a value can reach. The masks of a row's bins have one leaf in common.

from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.simd cimport LANES, bit_and, load, lowest_bit, splat, store, vi

cdef enum:
    MASK_BITS = 32
    TOGETHER = 4 * LANES  # trees

cdef struct Masks:
    int32_t* table  # by bin of all columns, and then by tree; readable for TOGETHER more
    int64_t step  # from bin to bin
    int64_t n_trees
    const double* values  # by tree and bit
    const int64_t* value_starts


cdef inline void add_reached(
    const Masks* masks, const int64_t* bins, int64_t n_columns, double* sums, int64_t n_outputs
) noexcept nogil:
    """Tree i adds to the output i % n_outputs."""
    cdef vi[4] reached
    cdef int32_t[TOGETHER] leaves
    cdef int64_t i, j, first = 0, output = 0
    cdef double value, total = sums[0]
    while first < masks.n_trees:
        for i in range(4):
            reached[i] = splat(<int32_t>-1)
        for j in range(n_columns):
            for i in range(4):
                reached[i] = bit_and(
                    reached[i], load(masks.table + bins[j] * masks.step + first + i * LANES)
                )
        for i in range(4):
            store(leaves + i * LANES, reached[i])
        for i in range(min(TOGETHER, masks.n_trees - first)):
            value = masks.values[masks.value_starts[first + i] + lowest_bit(<uint32_t>leaves[i])]
            if n_outputs == 1:
                total += value
            else:
                sums[output] += value
                output = output + 1 if output + 1 < n_outputs else 0
        first += TOGETHER
    if n_outputs == 1:
        sums[0] = total
