from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t

from fastclf._core.simd cimport VECTOR_BYTES, absolute, equal, less, load, load_first, real, splat


cdef inline bint all_finite_values(const real* values, int64_t n, bint allow_nan) noexcept nogil:
    cdef int64_t lanes = VECTOR_BYTES // sizeof(real), i = 0
    cdef uint32_t bad = 0, every_lane = (1 << lanes) - 1
    infinity = splat(<real>INFINITY)
    while i < n:
        size = absolute(load(values + i) if i + lanes <= n else load_first(values + i, n - i))
        bad |= equal(size, infinity) if allow_nan else less(size, infinity) ^ every_lane
        i += lanes
    return bad == 0
