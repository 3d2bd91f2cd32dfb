# A long kernel's line to its `Job`: it reports work done and learns of Ctrl-C.

from libc.stdint cimport int64_t

from fastclf._core.matrix cimport address
from fastclf._core.simd cimport atomic_add, atomic_read

cdef struct Watch:
    const int64_t* stop
    int64_t* done


cdef inline Watch watch(object job) except *:
    return Watch(<const int64_t*>address(job.stop), <int64_t*>address(job.done))


cdef inline bint stopped(const Watch* w) noexcept nogil:
    """Whether to return at once. The job then raises, so a partial result is never read."""
    return atomic_read(w.stop) != 0


cdef inline void advance(const Watch* w, int64_t amount) noexcept nogil:
    atomic_add(w.done, amount)
