# Finds a number's bin in two steps: one of FAN groups, and then one of its FAN bins. A column's
# table has the last threshold of each group, and then all thresholds.

from libc.stdint cimport int64_t

from fastclf._core.simd cimport VECTOR_BYTES, count_bits, less, load, real, splat

cdef enum:
    FAN = 16
    TABLE_SIZE = FAN + FAN * FAN


cdef inline int64_t bin_of(const real* table, real value) noexcept nogil:
    """0 for a missing value."""
    cdef int64_t at = FAN * _count_below(table, value)
    return at + _count_below(table + FAN + at, value)


cdef inline int64_t _count_below(const real* fan, real value) noexcept nogil:
    cdef int64_t i, n = 0, lanes = VECTOR_BYTES // sizeof(real)
    for i in range(FAN // lanes):
        n += count_bits(less(load(fan + i * lanes), splat(value)))
    return n
