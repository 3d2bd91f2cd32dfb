# Puts one sparse row in order of its columns, and adds up the counts of repeated ones.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport LANES, count_bits, less, load, splat
from fastclf.text.buffer cimport Buffer, reserve

cdef enum:
    SHORT_ROW = 128


cdef inline int64_t merge_row(
    int32_t* columns, uint32_t* counts, int64_t n, Buffer* spare
) except -1 nogil:
    """Returns the new length. Columns are not negative, and counts are positive."""
    if n <= 8 * LANES:
        return _merge_by_rank(columns, counts, n)
    reserve(spare, 8 * n)
    _radix_sort(columns, counts, n, <int32_t*>spare.data, <uint32_t*>spare.data + n)
    cdef int64_t i, last = 0
    cdef uint32_t total = counts[0]
    cdef int32_t previous = columns[0]
    cdef int is_new
    for i in range(1, n):
        is_new = columns[i] != previous
        previous = columns[i]
        total = counts[i] + (total & <uint32_t>(is_new - 1))
        last += is_new
        columns[last], counts[last] = previous, total
    return last + 1


cdef inline int64_t _merge_by_rank(int32_t* columns, uint32_t* counts, int64_t n) noexcept nogil:
    """A column's place is the number of smaller ones, which takes no branch to find."""
    cdef int32_t keys[SHORT_ROW + 16]
    cdef int32_t ordered[SHORT_ROW]
    cdef uint32_t totals[SHORT_ROW]
    cdef int64_t i, block, rank, kept = 0
    memcpy(keys, columns, 4 * n)
    memset(totals, 0, 4 * n)
    for i in range(LANES):
        keys[n + i] = 0x7FFFFFFF
    for i in range(n):
        key, rank = splat(keys[i]), 0
        for block in range((n + LANES - 1) // LANES):
            rank += count_bits(less(load(keys + block * LANES), key))
        ordered[rank] = keys[i]
        totals[rank] += counts[i]
    for i in range(n):
        columns[kept], counts[kept] = ordered[i], totals[i]
        kept += totals[i] != 0
    return kept


cdef inline void _radix_sort(
    int32_t* keys, uint32_t* values, int64_t n, int32_t* other_keys, uint32_t* other_values
) noexcept nogil:
    cdef uint32_t places[256]
    cdef uint32_t at, size
    cdef int32_t used = 0
    cdef int64_t i, shift = 0
    for i in range(n):
        used |= keys[i]
    while <int64_t>used >> shift:
        memset(places, 0, sizeof(places))
        for i in range(n):
            places[keys[i] >> shift & 255] += 1
        at = 0
        for i in range(256):
            size = places[i]
            places[i] = at
            at += size
        for i in range(n):
            at = places[keys[i] >> shift & 255]
            places[keys[i] >> shift & 255] = at + 1
            other_keys[at], other_values[at] = keys[i], values[i]
        keys, other_keys, values, other_values = other_keys, keys, other_values, values
        shift += 8
    if shift // 8 % 2:
        memcpy(other_keys, keys, 4 * n)
        memcpy(other_values, values, 4 * n)
