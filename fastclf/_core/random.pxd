# SplitMix64 (Steele, Lea and Flood, 2014). The state is one integer that its user owns, so results
# do not depend on which thread draws, and any seed starts a good stream.

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t draw(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t draw_below(uint64_t* state, uint32_t n) noexcept nogil:
    """Uniform in [0, n): the top 32 bits of a 64 x 32-bit product, so the bias is under 2^-32."""
    cdef uint64_t x = draw(state)
    return ((x >> 32) * n + (((x & 0xFFFFFFFFULL) * n) >> 32)) >> 32
