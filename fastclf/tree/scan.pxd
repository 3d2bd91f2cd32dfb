# A pass along one segment: counting its classes, and keeping the best split.

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t

from fastclf._core.simd cimport (
    LANES, add, count_bits, equal, lane_numbers, less, load, lowest_bit, shift_right, splat, sub,
    total, vi, where_less,
)
from fastclf.tree.buds cimport Bud, Growth, Scratch, Split
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, rounded
from fastclf.tree.values cimport MISSING_KEY, Segment, lower_bound

cdef enum:
    FIELD_ROWS = 1008  # whole vectors, whose count fits 10 bits

cdef struct Scan:
    const Growth* g
    const Bud* bud
    Split* best
    int32_t segment
    const int32_t* ids
    const int32_t* keys
    const int32_t* slots
    const int64_t* units
    int64_t* running  # the weight of each class so far
    int64_t zeros_left  # rows that go left without being in the list before the cut
    int64_t missing_left


cdef inline bint precedes(const Split* a, const Split* b) noexcept nogil:
    """The order of preference. It is total, so the order of the search does not matter."""
    if a.score != b.score:
        return a.score < b.score
    if a.segment != b.segment:
        return a.segment < b.segment
    if a.missing_left != b.missing_left:
        return b.missing_left
    return a.position < b.position


cdef inline bint fills_a_leaf(
    const Growth* g, const Bud* bud, int64_t n_rows, double weight
) noexcept nogil:
    return n_rows >= g.limits.min_rows_leaf and weight >= bud.min_weight_leaf


cdef inline int64_t count_present(const Segment* segment) noexcept nogil:
    """The number of entries that are not missing."""
    cdef const int32_t* keys = segment.ids + segment.key_offset
    if keys[segment.length - 1] != MISSING_KEY:
        return segment.length
    return lower_bound(keys, 0, segment.length, MISSING_KEY)


cdef inline Scan new_scan(
    const Growth* g, const Bud* bud, int32_t at, Scratch* scratch, Split* best
) noexcept nogil:
    cdef const Segment* segment = bud.segments + at
    cdef const int64_t* units = g.units + bud.start if g.units else NULL
    return Scan(
        g, bud, best, at, segment.ids, segment.ids + segment.key_offset, g.slots + bud.start,
        units, scratch.running, 0, 0,
    )


cdef inline int64_t end_of_run(const int32_t* keys, int64_t at, int64_t stop) noexcept nogil:
    cdef vi key = splat(keys[at])
    cdef int n_equal = LANES
    while n_equal == LANES and at < stop:
        n_equal = lowest_bit(~equal(load(keys + at), key))
        at += n_equal
    return min(at, stop)


cdef inline int64_t start_of_run(const int32_t* keys, int64_t start, int64_t at) noexcept nogil:
    """Most runs are short, and a bisection would wait for memory at each of its steps."""
    cdef int32_t key = keys[at]
    cdef int n_equal
    for _ in range(4):
        if at - start < LANES:
            break
        n_equal = count_bits(equal(load(keys + at - LANES), splat(key)))
        at -= n_equal
        if n_equal < LANES:
            return at
    return lower_bound(keys, start, at, key)


cdef inline void restart(Scan* s) noexcept nogil:
    cdef int64_t k
    for k in range(s.bud.n_classes):
        s.running[k] = 0


cdef inline void count(const Scan* s, int64_t start, int64_t stop) noexcept nogil:
    """Add the entries from start to stop to the running class weights."""
    cdef int64_t i, n = stop - start, last = s.bud.n_classes - 1
    if last < n and last < LANES and s.bud.is_even:
        for i from start <= i < stop by FIELD_ROWS:
            _count_even(s, s.ids + i, min(stop - i, <int64_t>FIELD_ROWS))
    elif s.units:
        for i in range(start, stop):
            s.running[s.slots[s.ids[i]]] += s.units[s.ids[i]]
    else:
        for i in range(start, stop):
            s.running[s.slots[s.ids[i]]] += 1


cdef inline void _count_even(const Scan* s, const int32_t* ids, int64_t n) noexcept nogil:
    """Count the ids below the ends of three classes at a time, in fields of one integer."""
    cdef const Class* classes = s.bud.classes
    cdef int64_t i, j, k, below, before = 0, last = s.bud.n_classes - 1
    cdef int64_t n_whole = (n - 1) & -LANES
    cdef vi fields, values, zero = splat(<int32_t>0)
    cdef vi beyond = splat(<int32_t>INT32_MAX), n_left = splat(<int32_t>(n - n_whole))
    cdef vi tail = where_less(lane_numbers(), n_left, load(ids + n_whole), beyond)
    cdef vi[3] ends
    cdef int32_t counts
    for k from 0 <= k < last by 3:
        fields = zero
        for j in range(3):
            ends[j] = splat(classes[min(k + j, last)].end)
            fields = add(fields, where_less(tail, ends[j], splat(<int32_t>(1 << 10 * j)), zero))
        for i from 0 <= i < n_whole by LANES:
            values = load(ids + i)
            for j in range(3):
                fields = add(
                    fields, where_less(values, ends[j], splat(<int32_t>(1 << 10 * j)), zero)
                )
        counts = total(fields)
        for j in range(k, min(k + 3, last)):
            below, counts = counts & 1023, counts >> 10
            s.running[j] += (below - before) * classes[j].unit
            before = below
    s.running[last] += (n - before) * classes[last].unit


cdef inline int64_t count_below(const int32_t* ids, int64_t n, int32_t end) noexcept nogil:
    cdef vi ends = splat(end), signs = splat(<int32_t>0)
    cdef int64_t i = 0, below = 0
    if n > LANES:
        while i + LANES < n:
            signs = add(signs, shift_right(sub(load(ids + i), ends), 31))
            i += LANES
        below = total(signs)
    return below + count_bits(less(load(ids + i), ends) & first_lanes(n - i))


cdef inline uint32_t first_lanes(int64_t n) noexcept nogil:
    return (1u << min(n, LANES)) - 1


cdef inline double reach(const Scan* s) noexcept nogil:
    """Losses above this cannot round to the best score."""
    return s.best.score * (1 + 2.0 ** -39)


cdef inline void offer(Scan* s, const double* weights, int64_t cut, double loss) noexcept nogil:
    """Take a cut if it is the best so far. `weights` is its table column, if rows have weights."""
    cdef int64_t k, position = cut + s.zeros_left, n_left = position + s.missing_left
    cdef Split split = Split(rounded(loss), loss, s.segment, position, s.missing_left > 0, 0, 0)
    if not (position and precedes(&split, s.best)):
        return
    if s.units:
        for k in range(s.bud.n_classes):
            split.left_weight += weights[k * TABLE_WIDTH]
    else:
        split.left_weight = n_left
    if fills_a_leaf(s.g, s.bud, n_left, split.left_weight) and fills_a_leaf(
        s.g, s.bud, s.bud.n_rows - n_left, s.bud.weight - split.left_weight
    ):
        s.best[0] = split
