# The best threshold of one binned column in a forest's node.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport (
    LANES, WIDE_LANES, add, as_integer, as_real, bit_and, bit_or, load, load_bytes, load_whole,
    minimum, mul, permute, running_sum, smallest, splat, store, vd, vi, where_less,
)
from fastclf.ensemble.sapling cimport MISSING_BIN, SUMS_WIDTH, Choice, Draw, Sapling
from fastclf.tree.criteria cimport TABLE_WIDTH, Sets, entropy, gini
from fastclf.tree.values cimport halfway, value_at

cdef enum:
    LONG_RUN = 512  # From here on, four histograms take turns, so that equal keys do not queue.

cdef struct Span:
    int32_t low
    int32_t high


cdef inline bint search_cuts(Sapling* s, int32_t column) noexcept nogil:
    """Improve the best choice by this column, and say whether the column varies."""
    cdef const uint8_t* bins = s.codes.bins + column * s.codes.column_step
    cdef const Draw* draws = s.draws
    cdef uint8_t* keys = s.keys
    cdef uint8_t key, low = MISSING_BIN, high = 0
    cdef int64_t i, at, n = s.parent.n_rows
    cdef Choice choice = Choice(0, 0, column, 0, False, False, False)
    if n < 64:
        for i in range(n):
            key = keys[i] = bins[draws[i].id]
            low, high = min(low, key), max(high, key)
    else:
        for i in range(n):
            keys[i] = bins[draws[i].id]
        for i in range(n):
            low, high = min(low, keys[i]), max(high, keys[i])
    if low == MISSING_BIN:
        return False
    choice.has_missing = high == MISSING_BIN
    if choice.has_missing:
        high = _highest_present(keys, n)
    at = s.bin_starts[column] + low
    if low == high and s.lows[at] < s.highs[at] and _refine(s, column):
        choice.is_refined, low, high = True, 0, MISSING_BIN - 1
    if not choice.has_missing:
        if low < high and _improves(s, Span(low, high), &choice):
            s.keys, s.best_keys = s.best_keys, s.keys
        return low < high

    cdef bint wins = _improves(s, Span(low, high + 1), &choice)
    if low < high:
        _shift(keys, n, 1)
        choice.missing_left = True
        if _improves(s, Span(low + 1, high + 1), &choice):
            wins = True
        elif wins:
            _shift(keys, n, 255)
    if wins:
        s.keys, s.best_keys = s.best_keys, s.keys
    return True


cdef inline uint8_t _highest_present(const uint8_t* keys, int64_t n) noexcept nogil:
    cdef uint8_t shifted, high = 0
    cdef int64_t i
    for i in range(n):
        shifted = keys[i] + 1
        high = max(high, shifted)
    return high - 1


cdef inline void _shift(uint8_t* keys, int64_t n, uint8_t amount) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        keys[i] += amount


cdef inline double drawn_value(const Sapling* s, int64_t i, int32_t column) noexcept nogil:
    return value_at(&s.X, s.codes.rows[s.draws[i].id], column)


cdef inline bint _refine(Sapling* s, int32_t column) noexcept nogil:
    """Spread the node's own range of values over all keys. False if it has only one value."""
    cdef double value, low = INFINITY, high = -INFINITY
    cdef int64_t i
    for i in range(s.parent.n_rows):
        value = drawn_value(s, i, column) / 2  # so that the range is finite
        low, high = value if value < low else low, value if value > high else high
    for i in range(s.parent.n_rows if low < high else 0):
        if s.keys[i] != MISSING_BIN:
            value = drawn_value(s, i, column) / 2
            s.keys[i] = <uint8_t>((value - low) / (high - low) * (MISSING_BIN - 1))
    return low < high


cdef inline bint _improves(Sapling* s, Span span, Choice* choice) noexcept nogil:
    """Try the cuts from span.low up to, but not including, span.high."""
    cdef int64_t i, k, start = 0, n = s.parent.n_rows, n_classes = s.parent.n_classes
    cdef int64_t n_candidates = span.high - span.low
    cdef bint by_pairs = n < 256 and n * n < (2 * n_classes + 2) * n_candidates + 64
    if by_pairs:
        n_candidates = n
        for i in range((n + LANES - 1) // LANES):
            store(s.candidates + i * LANES, load_bytes(s.keys + i * LANES))
        store(s.candidates + n, splat(<int32_t>MISSING_BIN))
    for k in range(n_classes + (s.parent.min_rows_leaf > 1)):
        if k < n_classes:
            _sum_up(s, start, s.classes[k].end, span, by_pairs, True, s.sums + k * SUMS_WIDTH)
            start = s.classes[k].end
        else:
            _sum_up(s, 0, n, span, by_pairs, False, s.sums + k * SUMS_WIDTH)
    cdef const int32_t* cuts = s.candidates + (0 if by_pairs else SUMS_WIDTH + span.low)
    cdef double least = _least_loss(s, cuts, n_candidates, span)
    cdef int64_t bits
    memcpy(&bits, &least, sizeof(bits))
    choice.cut = bits & 255
    bits -= choice.cut
    memcpy(&least, &bits, sizeof(bits))
    choice.score = choice.loss = least - 1
    if not choice.score < s.best.score:
        return False
    s.best = choice[0]
    return True


cdef inline void _sum_up(
    const Sapling* s, int64_t start, int64_t stop, Span span, bint by_pairs, bint counts_draws,
    int32_t* sums,
) noexcept nogil:
    """For each candidate, count the rows from start to stop whose keys do not exceed it."""
    cdef const uint8_t* keys = s.keys
    cdef const Draw* draws = s.draws
    cdef int32_t* histogram = s.candidates + 2 * SUMS_WIDTH  # four of them; zero between calls
    cdef int64_t i, at = 0
    cdef vi total, cuts, zero = splat(<int32_t>0)
    if by_pairs:  # In a small node, comparing every row with every other beats a histogram.
        while at < s.parent.n_rows:
            total, cuts = zero, load(s.candidates + at)
            for i in range(start, stop):
                total = where_less(
                    cuts, splat(s.candidates[i]), total,
                    add(total, splat(<int32_t>(draws[i].count if counts_draws else 1))),
                )
            store(sums + at, total)
            at += LANES
        return
    if counts_draws and stop - start >= LONG_RUN:
        while start + 4 <= stop:
            for i in range(4):
                histogram[i * SUMS_WIDTH + keys[start + i]] += draws[start + i].count
            start += 4
        for at in range(256):
            for i in range(1, 4):
                histogram[at] += histogram[i * SUMS_WIDTH + at]
        memset(histogram + SUMS_WIDTH, 0, 3 * SUMS_WIDTH * sizeof(int32_t))
    for i in range(start, stop):
        histogram[keys[i]] += draws[i].count if counts_draws else 1
    total, at = splat(<int32_t>(histogram[0] if span.low else 0)), span.low
    while at < span.high:
        cuts = running_sum(load(histogram + at))
        store(sums + at - span.low, add(total, cuts))
        store(histogram + at, zero)
        total = add(total, permute(cuts, splat(<int32_t>(LANES - 1))))
        at += LANES
    histogram[0] = histogram[span.high] = histogram[MISSING_BIN] = 0


cdef inline double _least_loss(
    const Sapling* s, const int32_t* cuts, int64_t n, Span span
) noexcept nogil:
    """The least loss plus one, with its cut in the lowest byte: the lower of equal cuts wins."""
    cdef vd loss, left, cut, least = splat(<double>INFINITY)
    cdef vd whole = splat(<double>2.0 ** 52)
    cdef int64_t at = 0, n_classes = s.parent.n_classes
    cdef double[2 * TABLE_WIDTH] pair
    while at < n:
        left = splat(<double>0)
        if n_classes == 2 and not s.criterion.is_entropy:  # A constant count unrolls the loops.
            loss = _loss_at(s, at, 2, pair, &left)
        else:
            loss = _loss_at(s, at, n_classes, s.table, &left)
        cut = load_whole(cuts + at)
        loss = as_real(bit_or(
            bit_and(as_integer(add(loss, splat(<double>1))), splat(<int64_t>-256)),
            bit_and(as_integer(add(cut, whole)), splat(<int64_t>255)),
        ))
        if s.parent.min_weight_leaf > 0:
            loss = _within(left, s.parent.min_weight_leaf, s.parent.weight, loss)
        if s.parent.min_rows_leaf > 1:
            left = load_whole(s.sums + n_classes * SUMS_WIDTH + at)
            loss = _within(left, s.parent.min_rows_leaf, s.parent.n_rows, loss)
        least = minimum(_within(cut, span.low, span.low + span.high - 1, loss), least)
        at += WIDE_LANES
    return smallest(least)


cdef inline vd _loss_at(
    const Sapling* s, int64_t at, int64_t n_classes, double* table, vd* left
) noexcept nogil:
    cdef int64_t k
    cdef vd weight
    for k in range(n_classes):
        weight = mul(load_whole(s.sums + k * SUMS_WIDTH + at), splat(s.units[s.classes[k].label]))
        store(table + k * TABLE_WIDTH, weight)
        left[0] = add(left[0], weight)
    if s.criterion.is_entropy:
        return add(
            entropy(Sets(table, s.classes, n_classes, False)),
            entropy(Sets(table, s.classes, n_classes, True)),
        )
    return add(
        gini(Sets(table, s.classes, n_classes, False)),
        gini(Sets(table, s.classes, n_classes, True)),
    )


cdef inline vd _within(vd left, double least, double total, vd loss) noexcept nogil:
    """The loss where `left` and the rest of `total` are both at least `least`."""
    cdef vd never = splat(<double>INFINITY)
    loss = where_less(left, splat(least), never, loss)
    return where_less(splat(total - least), left, never, loss)


cdef inline double best_threshold(const Sapling* s) noexcept nogil:
    """Halfway across the gap that the best cut leaves between the node's rows."""
    cdef const uint8_t* keys = s.best_keys
    cdef int32_t column = s.best.column
    cdef uint8_t above, gap = 255, cut = s.best.cut
    cdef int64_t i, first = s.bin_starts[column] - s.best.missing_left
    cdef double value, low = -INFINITY, high = INFINITY
    for i in range(s.parent.n_rows):
        above = keys[i] - cut - 1
        gap = min(gap, above)
    if cut + 1 + gap == MISSING_BIN and not s.best.missing_left:
        return INFINITY
    if s.best.is_refined:
        for i in range(s.parent.n_rows):
            value = drawn_value(s, i, column)
            if keys[i] <= cut and value > low:
                low = value
            elif keys[i] > cut and value < high:
                high = value
    else:
        low, high = s.highs[first + cut], s.lows[first + cut + 1 + gap]
    return low if s.is_ranked[column] else halfway(low, high)
