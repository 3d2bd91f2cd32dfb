# Memory that grows on demand. A zeroed struct is an empty buffer.

from libc.stdint cimport int64_t
from libc.stdlib cimport realloc

cdef enum:
    PADDING = 64  # past every buffer's end, so that a whole word or vector can be loaded

cdef struct Buffer:
    void* data
    int64_t capacity  # in bytes


cdef inline int reserve(Buffer* b, int64_t size) except -1 nogil:
    return 0 if size < b.capacity else _grow(b, max(size + 1, 2 * b.capacity))


cdef inline int _grow(Buffer* b, int64_t size) except -1 nogil:
    cdef void* data = realloc(b.data, size + PADDING)
    if data == NULL:
        raise MemoryError
    b.data, b.capacity = data, size
    return 0
