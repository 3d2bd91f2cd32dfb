# A histogram holds two integers per bin: the sum of gradients, and the number of rows shifted
# above the sum of hessians. One 128-bit addition counts a row, and sums are exact in any order.
#
# Columns come in groups of GROUP, laid out as [group][bin][column]. A group fits the L1 cache,
# and the search reads one bin of all its columns as a vector.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

cdef enum:
    GROUP = 8
    SPAN = 8  # groups whose bins share a row's cache line
    MISSING_BIN = 255
    BIN_SIZE = 2 * GROUP
    GROUP_SIZE = 261 * BIN_SIZE  # Spare bins keep the groups in different sets of the cache.

cdef struct Sums:
    int64_t gradient
    int64_t packed

cdef struct Scales:  # the integers for a gradient and a hessian of 1, at the greatest weight
    double gradient
    double hessian
    int hessian_bits

cdef struct Layout:
    int64_t n_columns
    int64_t n_groups
    const int32_t* group_bins  # the most bins of any column in the group
    int64_t sheet_groups  # as in sheets.py
    const uint8_t* is_sparse

cdef struct BinSet:  # as `bytes_in_set` reads it
    uint8_t[32] bits


cdef inline int64_t row_step(int64_t n_groups, int64_t group) noexcept nogil:
    """Bins by row are laid out as [span][row][column], and the last span may be narrower."""
    return min(n_groups - group // SPAN * SPAN, SPAN) * GROUP


cdef inline int64_t row_offset(int64_t n_rows, int64_t group) noexcept nogil:
    return (group // SPAN * SPAN * n_rows + group % SPAN) * GROUP


cdef inline bint has_bin(const BinSet* bins, int64_t code) noexcept nogil:
    return bins.bits[code >> 7 << 4 | code & 15] >> (code >> 4 & 7) & 1


cdef inline void flip_bin(BinSet* bins, int64_t code) noexcept nogil:
    bins.bits[code >> 7 << 4 | code & 15] ^= 1 << (code >> 4 & 7)


cdef inline BinSet bins_above(int64_t cut) noexcept nogil:
    cdef BinSet bins
    cdef int64_t i
    for i in range(16):
        bins.bits[i] = (0xFFFF << ((cut + 16 - i) >> 4)) & 255
        bins.bits[16 + i] = (0xFFFF << ((cut + 16 - i) >> 4)) >> 8 & 255
    return bins


cdef inline void clear_group(int64_t* group, int64_t n_bins) noexcept nogil:
    memset(group, 0, n_bins * BIN_SIZE * sizeof(int64_t))
    memset(group + MISSING_BIN * BIN_SIZE, 0, BIN_SIZE * sizeof(int64_t))


cdef inline void combine_groups(
    int64_t* out, const int64_t* a, const int64_t* b, int64_t n_bins, bint subtracts
) noexcept nogil:
    """out = a + b, or a - b."""
    cdef int64_t i, sign = -<int64_t>subtracts
    for i in range(n_bins * BIN_SIZE):
        out[i] = a[i] + ((b[i] ^ sign) - sign)
    for i in range(MISSING_BIN * BIN_SIZE, 256 * BIN_SIZE):
        out[i] = a[i] + ((b[i] ^ sign) - sign)


cdef inline Sums bin_sums(const int64_t* group, int64_t column, int64_t code) noexcept nogil:
    return (<const Sums*>group)[code * GROUP + column]


cdef inline Sums plus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient + b.gradient, a.packed + b.packed)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient - b.gradient, a.packed - b.packed)


cdef inline Sums group_total(const int64_t* group, int64_t n_bins) noexcept nogil:
    cdef Sums total = bin_sums(group, 0, MISSING_BIN)
    cdef int64_t code
    for code in range(n_bins):
        total = plus(total, bin_sums(group, 0, code))
    return total


cdef inline int64_t count_of(Sums sums, const Scales* scales) noexcept nogil:
    return sums.packed >> scales.hessian_bits


cdef inline double hessian_of(Sums sums, const Scales* scales) noexcept nogil:
    return sums.packed & ((<int64_t>1 << scales.hessian_bits) - 1)
