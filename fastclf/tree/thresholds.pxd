# The best threshold of one column, by branch and bound.
#
# A side's loss never falls when it gains rows. So no cut inside a block of the sorted column beats
# loss(rows before the block) + loss(rows after it). Only the ends of blocks are scored, and a block
# is opened only if that bound reaches the best split so far. This holds for every criterion.
# Away from the column's ends Gini has a much tighter bound, `may_gain`, and so longer blocks.

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.simd cimport (
    WIDE_LANES, add, less_equal, load, lowest_bit, prefetch, splat, store,
)
from fastclf.tree.buds cimport Bud, Growth, Scratch, Split
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, Sets, is_plain_gini, may_gain, split_loss
from fastclf.tree.scan cimport (
    Scan, count, count_present, end_of_run, fills_a_leaf, first_lanes, new_scan, offer, reach,
    restart, start_of_run,
)
from fastclf.tree.screen cimport screen_range, screens
from fastclf.tree.values cimport lower_bound

cdef enum:
    MAX_STEPS = 64  # Ties can double the blocks, which must fit TABLE_WIDTH.
    MIN_STEPS = 7
    SWEEP_CLASSES = 6
    SWEEP_ROWS = 16  # per class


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
    if screens(s):
        screen_range(s, scratch, start, stop, n_zeros, n_missing)
        return
    if _sweeps(s, stop - start):
        _sweep_range(s, scratch.missing, start, stop, n_zeros, 0)
        if n_missing:
            _sweep_range(s, scratch.missing, start, stop, n_zeros, n_missing)
        return
    restart(s)
    s.zeros_left, s.missing_left = n_zeros, 0
    cdef int64_t k, n_cuts = _tabulate(s, start, stop, table, cuts)
    if n_zeros:
        for k in range(s.bud.n_classes):
            below = s.bud.classes[k].weight - scratch.missing[k] - s.running[k]
            _raise_row(table + k * TABLE_WIDTH, n_cuts, below)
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
    cdef int64_t k, end, n_cuts = 0, n_classes = s.bud.n_classes, n = stop - start
    cdef double worth = max(0.0, 1 - s.best.score / s.bud.loss) * s.bud.n_rows
    while True:
        cuts[n_cuts] = start
        for k in range(n_classes):
            table[k * TABLE_WIDTH + n_cuts] = scan.running[k]
        n_cuts += 1
        if start == stop:
            return n_cuts
        end = min(start + _step(&scan, n, start, worth), stop)
        prefetch(scan.keys + min(2 * end - start, stop))
        if end < stop and scan.keys[end] == scan.keys[end - 1]:
            if scan.keys[end] == scan.keys[start]:
                end = end_of_run(scan.keys, end, stop)
            else:
                end = start_of_run(scan.keys, start, end)
        count(&scan, start, end)
        start = end


cdef inline int64_t _step(const Scan* s, int64_t n, int64_t at, double worth) noexcept nogil:
    """A length for a block at `at`, of n entries, for which a bound tends to hold.

    `worth` is the best gain, in rows.
    """
    if n <= 2 * MIN_STEPS + 1:
        return 1
    cdef int64_t before = at + s.zeros_left + s.missing_left
    cdef float length = 0.5 * worth
    if is_plain_gini(&s.g.criterion):
        length = max(length, 1.3 * sqrt(<float>worth * min(before, (s.bud.n_rows - before) >> 1)))
    return max(min(<int64_t>length, (n - 1) // MIN_STEPS + 1), (n - 1) // MAX_STEPS + 1)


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
        hopeful = less_equal(add(before, after), splat(reach(s))) & first_lanes(n_cuts - first)
        while hopeful:
            i = first + lowest_bit(hopeful)
            hopeful &= hopeful - 1
            if left[i] + right[i] <= reach(s):
                offer(s, table + i, cuts[i], left[i] + right[i])
        first += WIDE_LANES
    if cuts[n_cuts - 1] - cuts[0] < n_cuts:
        return
    for first from 0 <= first < n_cuts - 1 by WIDE_LANES:
        hopeful = first_lanes(min(n_cuts - 1 - first, WIDE_LANES)) & less_equal(
            add(load(&left[first]), load(&right[first + 1])), splat(reach(s))
        )
        if hopeful and is_plain_gini(&s.g.criterion):
            hopeful &= may_gain(
                Sets(table + first, bud.classes, bud.n_classes, False), bud.weight,
                bud.loss * (1 - 2.0 ** -40) - reach(s),
            )
        while hopeful:
            i = first + lowest_bit(hopeful)
            hopeful &= hopeful - 1
            if left[i] + right[i + 1] <= reach(s) and s.keys[cuts[i]] != s.keys[cuts[i + 1] - 1]:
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
        if _sweeps(s, stop - start):
            _sweep(s, start, stop)
        else:
            table += s.bud.n_classes * TABLE_WIDTH
            _judge(s, table, cuts, _tabulate(s, start, stop, table, cuts))


cdef inline bint _sweeps(const Scan* s, int64_t n) noexcept nogil:
    """Whether `_sweep` applies, and is quicker for n entries than a table of every class."""
    return (
        s.bud.n_classes >= SWEEP_CLASSES
        and n <= SWEEP_ROWS * s.bud.n_classes
        and is_plain_gini(&s.g.criterion)
        and not s.units
        and s.bud.n_rows < 1 << 26
    )


cdef inline void _sweep_range(
    Scan* s, const double* missing, int64_t start, int64_t stop, int64_t n_zeros, int64_t n_missing
) noexcept nogil:
    cdef int64_t k
    restart(s)
    if n_zeros:
        count(s, start, stop)
        for k in range(s.bud.n_classes):
            s.running[k] = <int64_t>(s.bud.classes[k].weight - missing[k]) - s.running[k]
    for k in range(s.bud.n_classes if n_missing else 0):
        s.running[k] += <int64_t>missing[k]
    s.zeros_left, s.missing_left = n_zeros, n_missing
    _sweep(s, start, stop)


cdef inline void _sweep(Scan* s, int64_t start, int64_t stop) noexcept nogil:
    """Offer every cut, at a cost that does not grow with the classes.

    Unweighted Gini follows from each side's number of ordered pairs of rows that differ in class.
    Those numbers are exact, so the losses have the same bits as those of `split_loss`.
    """
    cdef Scan scan = s[0]
    cdef const Class* classes = s.bud.classes
    cdef int64_t i, k, same_left, same_right
    cdef int64_t n_left = start + s.zeros_left + s.missing_left, n_right = s.bud.n_rows - n_left
    cdef int64_t left = n_left * n_left, right = n_right * n_right
    cdef double loss, limit = reach(s)
    for k in range(s.bud.n_classes):
        same_left = scan.running[k]
        same_right = <int64_t>classes[k].weight - same_left
        left -= same_left * same_left
        right -= same_right * same_right
    for i in range(start, stop + 1):
        loss = <double>left / max(n_left, 1) + <double>right / max(n_right, 1)
        if loss <= limit and (i == start or i == stop or scan.keys[i] != scan.keys[i - 1]):
            offer(s, NULL, i, loss)
            limit = reach(s)
        if i < stop:
            k = scan.slots[scan.ids[i]]
            same_left = scan.running[k]
            scan.running[k] = same_left + 1
            left += 2 * (n_left - same_left)
            right -= 2 * (n_right - <int64_t>classes[k].weight + same_left)
            n_left += 1
            n_right -= 1
