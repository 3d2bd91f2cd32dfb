# Byte strings, numbered in the order in which they were added. None is empty.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from fastclf.text.buffer cimport Buffer, reserve

cdef struct Slot:
    uint64_t head  # the first 8 bytes, so that most words are found without a second cache miss
    uint32_t length  # 0 in a free slot
    int32_t number

cdef struct Table:
    Slot* slots
    int bits
    uint64_t seed  # differs between processes, so that no text can be made to collide
    int64_t size
    Buffer letters
    Buffer starts  # int64; size + 1 of them


cdef inline int open_table(Table* t, uint64_t seed) except -1 nogil:
    t.seed = seed
    reserve(&t.letters, 256)
    reserve(&t.starts, 256)
    (<int64_t*>t.starts.data)[0] = 0
    return make_room(t, 32)


cdef inline void close_table(Table* t) noexcept nogil:
    free(t.slots)
    free(t.letters.data)
    free(t.starts.data)


cdef inline const uint8_t* spelling(const Table* t, int64_t number) noexcept nogil:
    return <const uint8_t*>t.letters.data + (<const int64_t*>t.starts.data)[number]


cdef inline int64_t length_of(const Table* t, int64_t number) noexcept nogil:
    return spelling(t, number + 1) - spelling(t, number)


cdef inline uint64_t head_of(const uint8_t* s, int64_t n) noexcept nogil:
    """Up to 8 bytes as a little-endian number. It reads 8, so s must be padded."""
    cdef uint64_t word
    memcpy(&word, s, 8)
    return word & (~<uint64_t>0 >> (64 - 8 * min(n, <int64_t>8)))


cdef inline uint64_t hash_of(const Table* t, const uint8_t* s, int64_t n) noexcept nogil:
    cdef uint64_t odd = 0x9E3779B97F4A7C15ULL, h = (head_of(s, n) ^ t.seed) * odd + n
    while n > 8:
        s, n = s + 8, n - 8
        h = (((h ^ (h >> 32)) * odd >> 7) + h ^ head_of(s, n)) * odd
    return (h ^ (h >> 32)) * odd


cdef inline Slot* home(const Table* t, uint64_t h) noexcept nogil:
    return t.slots + (h >> (64 - t.bits))


cdef inline Slot* probe(const Table* t, const uint8_t* s, int64_t n, uint64_t h) noexcept nogil:
    """The slot that holds s, or the free one where it belongs."""
    cdef uint64_t head = head_of(s, n)
    cdef Slot* slot = home(t, h)
    while slot.length:
        if slot.head == head and slot.length == n:
            if n <= 8 or memcmp(spelling(t, slot.number) + 8, s + 8, n - 8) == 0:
                break
        slot = t.slots + ((slot - t.slots + 1) & ((<int64_t>1 << t.bits) - 1))
    return slot


cdef inline int32_t find(const Table* t, const uint8_t* s, int64_t n, uint64_t h) noexcept nogil:
    cdef const Slot* slot = probe(t, s, n, h)
    return slot.number if slot.length else -1


cdef inline int32_t intern(Table* t, const uint8_t* s, int64_t n, uint64_t h) except -1 nogil:
    """The number of s, which is added if it is new."""
    cdef Slot* slot = probe(t, s, n, h)
    return slot.number if slot.length else _add(t, slot, s, n)


cdef inline int32_t _add(Table* t, Slot* slot, const uint8_t* s, int64_t n) except -1 nogil:
    cdef int64_t used = (<int64_t*>t.starts.data)[t.size]
    if t.size == 0x7FFFFFFE:
        raise ValueError("The texts have over 2^31 distinct terms. Set n_features to hash them.")
    reserve(&t.letters, used + n)
    reserve(&t.starts, 8 * (t.size + 2))
    memcpy(<uint8_t*>t.letters.data + used, s, n)
    slot[0] = Slot(head_of(s, n), <uint32_t>n, <int32_t>t.size)
    t.size += 1
    (<int64_t*>t.starts.data)[t.size] = used + n
    if 2 * t.size > <int64_t>1 << t.bits:
        make_room(t, 2 * t.size - 2)
    return <int32_t>(t.size - 1)


cdef inline int make_room(Table* t, int64_t size) except -1 nogil:
    """Enough slots for `size` strings to fill at most half of them."""
    cdef int bits = t.bits
    cdef int64_t i, n
    cdef const uint8_t* s
    while <int64_t>1 << bits < 2 * size:
        bits += 1
    if bits == t.bits:
        return 0
    cdef Slot* slots = <Slot*>calloc(<int64_t>1 << bits, sizeof(Slot))
    if slots == NULL:
        raise MemoryError
    free(t.slots)
    t.slots, t.bits = slots, bits
    for i in range(t.size):
        s, n = spelling(t, i), length_of(t, i)
        probe(t, s, n, hash_of(t, s, n))[0] = Slot(head_of(s, n), <uint32_t>n, <int32_t>i)
    return 0


cdef inline int32_t bucket_of(const uint8_t* s, int64_t n, uint32_t n_buckets) noexcept nogil:
    """|MurmurHash3 (32 bits, seed 0)| modulo n_buckets, which is scikit-learn's column for s."""
    cdef uint32_t h = 0, block
    cdef int64_t i
    for i in range(n // 4):
        memcpy(&block, s + 4 * i, 4)
        h ^= _scrambled(block)
        h = (h << 13 | h >> 19) * 5U + 0xE6546B64U
    if n % 4:
        h ^= _scrambled(<uint32_t>head_of(s + n - n % 4, n % 4))
    h ^= <uint32_t>n
    h = (h ^ h >> 16) * 0x85EBCA6BU
    h = (h ^ h >> 13) * 0xC2B2AE35U
    h ^= h >> 16
    return <int32_t>((<uint32_t>(0U - h) if h >> 31 else h) % n_buckets)


cdef inline uint32_t _scrambled(uint32_t block) noexcept nogil:
    block *= 0xCC9E2D51U
    return (block << 15 | block >> 17) * 0x1B873593U
