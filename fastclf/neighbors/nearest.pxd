# The k best (distance, row) pairs seen so far. The order of arrival does not matter.

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t

cdef enum:
    # Up to this k the pairs are kept sorted. Beyond it they pile up and are thinned now and then.
    SORTED_UP_TO = 40

cdef struct Pair:
    double distance
    int64_t row

cdef struct Nearest:
    Pair* pairs  # `capacity(k)` of them
    int64_t k
    int64_t count
    Pair worst  # only what comes before this can be among the best


cdef inline int64_t capacity(int64_t k) noexcept nogil:
    return k if k <= SORTED_UP_TO else k + k // 2


cdef inline Nearest no_pairs(Pair* pairs, int64_t k) noexcept nogil:
    return Nearest(pairs, k, 0, Pair(INFINITY, INT64_MAX))


cdef inline bint before(Pair a, Pair b) noexcept nogil:
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row))


cdef inline bint offer(Nearest* best, Pair pair) noexcept nogil:
    """Whether `worst` changed."""
    if not before(pair, best.worst):
        return False
    if best.k <= SORTED_UP_TO:
        best.count += best.count < best.k
        _insert(best.pairs, best.count - 1, pair)
        if best.count < best.k:
            return False
    else:
        best.pairs[best.count] = pair
        best.count += 1
        if best.count < (best.k if best.worst.row == INT64_MAX else capacity(best.k)):
            return False
        _order(best.pairs, best.count, best.k - 1, best.k)
        best.count = best.k
    best.worst = best.pairs[best.k - 1]
    return True


cdef inline void write_out(Nearest* best, double* distances, int64_t* rows) noexcept nogil:
    cdef int64_t i
    if best.k > SORTED_UP_TO:
        _order(best.pairs, best.count, 0, best.k)
    for i in range(best.k):
        distances[i] = best.pairs[i].distance
        rows[i] = best.pairs[i].row


cdef inline void _insert(Pair* pairs, int64_t at, Pair pair) noexcept nogil:
    while at and pair.distance < pairs[at - 1].distance:
        pairs[at] = pairs[at - 1]
        at -= 1
    while at and pair.distance == pairs[at - 1].distance and pair.row < pairs[at - 1].row:
        pairs[at] = pairs[at - 1]
        at -= 1
    pairs[at] = pair


cdef inline void _order(Pair* pairs, int64_t n, int64_t first, int64_t last) noexcept nogil:
    """Quicksort that settles only the places from `first` to before `last`. No pairs are equal."""
    cdef int64_t i, low
    cdef Pair pivot, pair
    while n > 8:
        if last <= 0 or first >= n:
            return
        # A place that looks random keeps sorted and patterned input from being slow.
        i = ((<unsigned int>(pairs[0].row + n) * 2654435761U) * n) >> 32
        pivot = pairs[i]
        pairs[i] = pairs[n - 1]
        low = 0
        for i in range(n - 1):
            pair = pairs[i]
            pairs[i] = pairs[low]
            pairs[low] = pair
            low += before(pair, pivot)
        pairs[n - 1] = pairs[low]
        pairs[low] = pivot
        _order(pairs, low, first, last)
        low += 1
        pairs += low
        n, first, last = n - low, first - low, last - low
    if last > 0 and first < n:
        for i in range(1, n):
            _insert(pairs, i, pairs[i])
