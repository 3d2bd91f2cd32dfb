from fastclf._core.matrix cimport address


cdef inline void* zeros(list owners, n_bytes) except NULL:
    """Memory that lives as long as `owners`, on cache lines of its own, with room to overshoot."""
    import numpy
    array = numpy.zeros(n_bytes + 512, numpy.uint8)
    owners.append(array)
    return <void*>((<size_t>address(array) + 63) & ~<size_t>63)
