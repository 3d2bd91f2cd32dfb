# Histograms as few bytes, to be sent to another machine. Each column's gradients, hessians and
# counts in turn take one byte for their width, and then as many for each bin that is in use.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastclf.ensemble.histograms cimport BIN_SIZE, GROUP, GROUP_SIZE, MISSING_BIN

cdef enum:
    MOST_BYTES = 3 * (1 + 8 * 256)  # for a column
    SLACK = 8  # bytes past the end that are written and read


cdef inline int64_t _place(int64_t column, int64_t i, int64_t n_bins) noexcept nogil:
    cdef int64_t code = i if i < n_bins else MISSING_BIN
    return column // GROUP * GROUP_SIZE + code * BIN_SIZE + 2 * (column % GROUP)


cdef inline uint8_t* wrap_column(
    const int64_t* histogram, int64_t column, int32_t n_bins, int hessian_bits, uint8_t* out
) noexcept nogil:
    cdef uint64_t[3][256] fields
    cdef uint64_t all_bits
    cdef int64_t i, k, width
    cdef const int64_t* sums
    for i in range(n_bins + 1):
        sums = histogram + _place(column, i, n_bins)
        fields[0][i] = <uint64_t>sums[0] << 1 ^ sums[0] >> 63  # with the sign lowest
        fields[1][i] = sums[1] & (<int64_t>1 << hessian_bits) - 1
        fields[2][i] = sums[1] >> hessian_bits
    for k in range(3):
        all_bits = width = 0
        for i in range(n_bins + 1):
            all_bits |= fields[k][i]
        while all_bits:
            all_bits, width = all_bits >> 8, width + 1
        out[0] = width
        for i in range(n_bins + 1):
            memcpy(out + 1 + i * width, fields[k] + i, 8)
        out += 1 + (n_bins + 1) * width
    return out


cdef inline const uint8_t* add_column(
    const uint8_t* parcel, int64_t column, int32_t n_bins, int hessian_bits, int64_t* histogram
) noexcept nogil:
    cdef uint64_t value, mask
    cdef int64_t i, k, width
    for k in range(3):
        width = parcel[0]
        mask = ~<uint64_t>0 >> 64 - 8 * width if width else 0
        for i in range(n_bins + 1):
            memcpy(&value, parcel + 1 + i * width, 8)
            value &= mask
            value = value << hessian_bits * (k - 1) if k else value >> 1 ^ -(value & 1)
            histogram[_place(column, i, n_bins) + (k > 0)] += <int64_t>value
        parcel += 1 + (n_bins + 1) * width
    return parcel
