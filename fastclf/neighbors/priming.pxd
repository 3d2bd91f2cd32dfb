# A first guess at the k-th distance, before any row is offered.
#
# Offering n rows in turn changes the best k about k (1 + ln(n / k)) times, which is most of a small
# search. So the first rows are dealt into groups. At least k rows, and seldom many more, lie within
# the k-th least of the groups' minima, and those go first.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastclf._core.elementary cimport reals
from fastclf._core.simd cimport (
    VECTOR_BYTES, add, load, minimum, real, smallest, splat, store, vd, vf, where_less,
)

cdef enum:
    MAX_GROUPS = 64


cdef inline int64_t group_count(int64_t k) noexcept nogil:
    """A multiple of every lane count, or 0 if k is too large for priming."""
    return 16 if k <= 8 else 32 if k <= 20 else MAX_GROUPS if k <= 48 else 0


cdef inline real first_limit(const real* values, int64_t n, int64_t k) noexcept nogil:
    """At least k of the values are at most this. It is infinite if there are too few."""
    if not 0 < group_count(k) <= n:
        return INFINITY
    return _kth_minimum(splat(<real>INFINITY), values, n, k)


cdef inline real _kth_minimum(
    reals infinity, const real* values, int64_t n, int64_t k
) noexcept nogil:
    cdef real[MAX_GROUPS] minima
    cdef int64_t at, group, n_groups = group_count(k), lanes = VECTOR_BYTES // sizeof(real)
    cdef reals least, ranks, found = infinity
    if real is float and reals is vf or real is double and reals is vd:
        for group from 0 <= group < n_groups by lanes:
            least = infinity
            for at from group <= at <= n - lanes by n_groups:
                least = minimum(load(values + at), least)
            store(&minima[group], least)
        for group from 0 <= group < n_groups by lanes:
            least, ranks = load(<const real*>&minima[group]), splat(<real>0)
            for at in range(n_groups):
                ranks = where_less(least, splat(minima[at]), ranks, add(ranks, splat(<real>1)))
            found = minimum(where_less(ranks, splat(<real>k), infinity, least), found)
    return smallest(found)
