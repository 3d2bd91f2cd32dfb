# The best threshold of one column, by branch and bound.
#
# A side's loss never falls when it gains rows. So no cut inside a block of the sorted column beats
# loss(rows before the block) + loss(rows after it). Only the ends of blocks are scored, and a block
# is opened only if that bound reaches the best split so far. This holds for every criterion.

from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.simd cimport (
    LANES, WIDE_LANES, add, count_bits, equal, less, less_equal, load, lowest_bit, shift_right,
    splat, store, sub, total, vi,
)
from fastclf.tree.buds cimport Bud, Growth, Scratch, Split
from fastclf.tree.criteria cimport TABLE_WIDTH, Sets, rounded, split_loss
from fastclf.tree.values cimport MISSING_KEY, Segment, lower_bound

cdef enum:
    MAX_STEPS = 64  # Ties can double the blocks, which must fit TABLE_WIDTH.
    MIN_STEPS = 7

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


cdef inline void search_thresholds(
    const Growth* g, const Bud* bud, int32_t at, Scratch* scratch, Split* best
) noexcept nogil:
    """Replace `best` if the bud's segment `at` has a better split."""
    cdef Scan s = new_scan(g, bud, at, scratch, best)
    cdef int64_t k, length = bud.segments[at].length, n_present = count_present(bud.segments + at)
    cdef int64_t n_zeros = bud.n_rows - length, n_negative = 0
    restart(&s)
    count(&s, n_present, length)
    for k in range(bud.n_classes):
        scratch.missing[k] = s.running[k]
    if n_zeros and s.keys[0] < 0:
        n_negative = lower_bound(s.keys, 0, n_present, 0)
        _search_range(&s, scratch, 0, n_negative, 0, length - n_present)
    _search_range(&s, scratch, n_negative, n_present, n_zeros, length - n_present)


cdef inline void _search_range(
    Scan* s, Scratch* scratch, int64_t start, int64_t stop, int64_t n_zeros, int64_t n_missing
) noexcept nogil:
    """The cuts from start to stop. If zeros precede them, they reach the highest value."""
    cdef int32_t[TABLE_WIDTH] cuts
    cdef double* table = scratch.tables
    cdef double below
    restart(s)
    cdef int64_t k, n_cuts = _tabulate(s, start, stop, table, cuts)
    if n_zeros:
        for k in range(s.bud.n_classes):
            below = s.bud.classes[k].weight - scratch.missing[k] - s.running[k]
            _raise_row(table + k * TABLE_WIDTH, n_cuts, below)
    s.zeros_left, s.missing_left = n_zeros, 0
    _judge(s, table, cuts, n_cuts)
    if n_missing:
        for k in range(s.bud.n_classes):
            _raise_row(table + k * TABLE_WIDTH, n_cuts, scratch.missing[k])
        s.missing_left = n_missing
        _judge(s, table, cuts, n_cuts)


cdef inline void _raise_row(double* row, int64_t n, double amount) noexcept nogil:
    cdef int64_t i = 0
    while i < n:
        store(row + i, add(load(row + i), splat(amount)))
        i += WIDE_LANES


cdef inline int64_t _tabulate(
    Scan* s, int64_t start, int64_t stop, double* table, int32_t* cuts
) noexcept nogil:
    """Cut start to stop into blocks, and write the running class weights at each cut."""
    cdef Scan scan = s[0]  # a copy that the compiler knows no store to change
    cdef int64_t k, end, n_cuts = 0, n_classes = s.bud.n_classes, step = _step(s, stop - start)
    while True:
        cuts[n_cuts] = start
        for k in range(n_classes):
            table[k * TABLE_WIDTH + n_cuts] = scan.running[k]
        n_cuts += 1
        if start == stop:
            return n_cuts
        end = min(start + step, stop)
        if end < stop and scan.keys[end] == scan.keys[end - 1]:
            if scan.keys[end] == scan.keys[start]:
                end = end_of_run(scan.keys, end, stop)
            else:
                end = lower_bound(scan.keys, start, end, scan.keys[end])
        count(&scan, start, end)
        start = end


cdef inline int64_t _step(const Scan* s, int64_t n) noexcept nogil:
    """A block length for which the bound tends to hold: half the best gain, in rows."""
    if n <= 2 * MIN_STEPS + 1:
        return 1
    cdef double worth = max(0.0, 1 - s.best.score / s.bud.loss) * s.bud.n_rows
    cdef int64_t step = min(<int64_t>(0.5 * worth), (n - 1) // MIN_STEPS + 1)
    return max(step, (n - 1) // MAX_STEPS + 1)


cdef inline int64_t end_of_run(const int32_t* keys, int64_t at, int64_t stop) noexcept nogil:
    cdef vi key = splat(keys[at])
    cdef int n_equal = LANES
    while n_equal == LANES and at < stop:
        n_equal = lowest_bit(~equal(load(keys + at), key))
        at += n_equal
    return min(at, stop)


cdef inline void restart(Scan* s) noexcept nogil:
    cdef int64_t k
    for k in range(s.bud.n_classes):
        s.running[k] = 0


cdef inline void count(const Scan* s, int64_t start, int64_t stop) noexcept nogil:
    """Add the entries from start to stop to the running class weights."""
    cdef int64_t i, k, below, before = 0, n = stop - start, last = s.bud.n_classes - 1
    if last < n and last < LANES and s.bud.is_even:
        for k in range(last):
            below = _count_below(s.ids + start, n, s.bud.classes[k].end)
            s.running[k] += (below - before) * s.bud.classes[k].unit
            before = below
        s.running[last] += (n - before) * s.bud.classes[last].unit
    elif s.units:
        for i in range(start, stop):
            s.running[s.slots[s.ids[i]]] += s.units[s.ids[i]]
    else:
        for i in range(start, stop):
            s.running[s.slots[s.ids[i]]] += 1


cdef inline int64_t _count_below(const int32_t* ids, int64_t n, int32_t end) noexcept nogil:
    cdef vi ends = splat(end), signs = splat(<int32_t>0)
    cdef int64_t i = 0, below = 0
    if n > LANES:
        while i + LANES < n:
            signs = add(signs, shift_right(sub(load(ids + i), ends), 31))
            i += LANES
        below = total(signs)
    return below + count_bits(less(load(ids + i), ends) & _first(n - i))


cdef inline uint32_t _first(int64_t n) noexcept nogil:
    return (1u << min(n, LANES)) - 1


cdef inline double _reach(const Scan* s) noexcept nogil:
    """Losses above this cannot round to the best score."""
    return s.best.score * (1 + 2.0 ** -39)


cdef inline void _judge(Scan* s, double* table, const int32_t* cuts, int64_t n_cuts) noexcept nogil:
    """Offer the cuts of a table, then open the blocks that may hold a better one."""
    cdef double[TABLE_WIDTH + 1] left, right
    cdef const Bud* bud = s.bud
    cdef int64_t i, first = 0
    cdef uint32_t hopeful
    while first < n_cuts:
        before = split_loss(&s.g.criterion, Sets(table + first, bud.classes, bud.n_classes, False))
        after = split_loss(&s.g.criterion, Sets(table + first, bud.classes, bud.n_classes, True))
        store(&left[first], before)
        store(&right[first], after)
        hopeful = less_equal(add(before, after), splat(_reach(s))) & _first(n_cuts - first)
        while hopeful:
            i = first + lowest_bit(hopeful)
            hopeful &= hopeful - 1
            if left[i] + right[i] <= _reach(s):
                _offer(s, table + i, cuts[i], left[i] + right[i])
        first += WIDE_LANES
    if cuts[n_cuts - 1] - cuts[0] < n_cuts:
        return
    for i in range(n_cuts - 1):
        if left[i] + right[i + 1] <= _reach(s) and s.keys[cuts[i]] != s.keys[cuts[i + 1] - 1]:
            _open_block(s, table, i, cuts[i], cuts[i + 1])


cdef inline void _open_block(
    Scan* s, double* table, int64_t block, int64_t start, int64_t stop
) noexcept nogil:
    cdef int32_t[TABLE_WIDTH] cuts
    cdef int64_t k, also_left = s.zeros_left + s.missing_left
    cdef double most_left = 0, most_right = s.bud.weight
    for k in range(s.bud.n_classes):
        s.running[k] = <int64_t>table[k * TABLE_WIDTH + block]
        most_left += table[k * TABLE_WIDTH + block + 1]
        most_right -= table[k * TABLE_WIDTH + block]
    if fills_a_leaf(s.g, s.bud, stop + also_left, most_left) and fills_a_leaf(
        s.g, s.bud, s.bud.n_rows - start - also_left, most_right
    ):
        table += s.bud.n_classes * TABLE_WIDTH
        _judge(s, table, cuts, _tabulate(s, start, stop, table, cuts))


cdef inline void _offer(Scan* s, const double* weights, int64_t cut, double loss) noexcept nogil:
    cdef int64_t k, position = cut + s.zeros_left, n_left = position + s.missing_left
    cdef Split split = Split(rounded(loss), loss, s.segment, position, s.missing_left > 0, 0, 0)
    if not (position and precedes(&split, s.best)):
        return
    for k in range(s.bud.n_classes):
        split.left_weight += weights[k * TABLE_WIDTH]
    if fills_a_leaf(s.g, s.bud, n_left, split.left_weight) and fills_a_leaf(
        s.g, s.bud, s.bud.n_rows - n_left, s.bud.weight - split.left_weight
    ):
        s.best[0] = split
