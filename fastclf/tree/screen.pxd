# The best Gini threshold of a bud with two classes, each of whose rows weigh the same.
#
# If shares x and y of the classes go left, and those make a share t of the weight, the cut saves
# a share pq (y - x)^2 / (t (1 - t)) of the loss, where p and q are the classes' shares. That rises
# with the distance from x = y, so no cut in a block beats the block's rows of one class going
# first. Both are screened in float32, rounded upwards, and the few survivors are scored exactly.

from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.simd cimport (
    LANES, absolute, add, as_integer, as_real, count_bits, divide, lane, lane_numbers, largest,
    less, less_equal, load, load_first, lowest_bit, maximum, minimum, mul, permute, running_sum,
    splat, store, sub, to_float, vf, vi, where_equal, where_less,
)
from fastclf.tree.buds cimport Scratch
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, Sets, gini, is_plain_gini
from fastclf.tree.scan cimport Scan, count_below, offer, reach

cdef enum:
    VECTORS = 4  # in a block

cdef struct Screen:
    Scan* s
    double* table
    int64_t start
    int64_t stop
    int32_t ahead[2]  # by class: the rows that go left with every cut
    int32_t n_rows[2]
    float per_row[2]  # a row's share of its class
    float weight[2]  # and of the bud
    float pq
    float least  # that t (1 - t) can be with rows on both sides


cdef inline bint screens(const Scan* s) noexcept nogil:
    return s.bud.n_classes == 2 and s.bud.is_even and is_plain_gini(&s.g.criterion)


cdef inline void screen_range(
    Scan* s, Scratch* scratch, int64_t start, int64_t stop, int64_t n_zeros, int64_t n_missing
) noexcept nogil:
    """Offer the cuts from start to stop that may be the best."""
    cdef const Class* classes = s.bud.classes
    cdef int64_t k, n_blocks = (stop - start) // (VECTORS * LANES) + 1
    cdef int32_t* firsts = scratch.spare  # by block: the rows of the first class before it
    cdef double per_weight = 1 / s.bud.weight
    cdef Screen c
    c.s, c.table, c.start, c.stop = s, scratch.tables, start, stop
    c.n_rows[0], c.n_rows[1] = classes[0].end, classes[1].end - classes[0].end
    c.pq = classes[0].weight * per_weight * classes[1].weight * per_weight
    for k in range(2):
        c.per_row[k], c.weight[k] = <float>1 / c.n_rows[k], classes[k].unit * per_weight
        c.ahead[k] = 0
    c.least = min(c.weight[0], c.weight[1]) / 2
    _count_blocks(s.ids + start, stop - start, classes[0].end, firsts)
    cdef int32_t[2] missing
    for k in range(2):
        missing[k] = <int32_t>(scratch.missing[k] / classes[k].unit) if n_missing else 0
    if n_zeros:
        c.ahead[0] = c.n_rows[0] - missing[0] - firsts[n_blocks]
        c.ahead[1] = c.n_rows[1] - missing[1] - (stop - start - firsts[n_blocks])
    s.zeros_left = n_zeros
    for k in range(2 if n_missing else 1):
        s.missing_left = k * n_missing
        c.ahead[0] += k * missing[0]
        c.ahead[1] += k * missing[1]
        if n_blocks == 1:
            _open(&c, 0, 0)
        else:
            _screen_blocks(&c, firsts, n_blocks)


cdef inline void _count_blocks(
    const int32_t* ids, int64_t n, int32_t end, int32_t* firsts
) noexcept nogil:
    cdef int64_t j, block, n_whole = n // (VECTORS * LANES)
    cdef int32_t so_far = 0
    for block in range(n_whole):
        firsts[block] = so_far
        for j in range(VECTORS):
            so_far += count_bits(less(load(ids + j * LANES), splat(end)))
        ids += VECTORS * LANES
    firsts[n_whole] = so_far
    firsts[n_whole + 1] = so_far + count_below(ids, n % (VECTORS * LANES), end)


cdef inline vf _saving(const Screen* c, vi first, vi second) noexcept nogil:
    """At least the share of the loss that is saved if so many more rows of each class go left."""
    first, second = add(first, splat(c.ahead[0])), add(second, splat(c.ahead[1]))
    cdef vf a = to_float(first), b = to_float(second)
    cdef vf apart = absolute(sub(mul(a, splat(c.per_row[0])), mul(b, splat(c.per_row[1]))))
    cdef vf left = add(mul(a, splat(c.weight[0])), mul(b, splat(c.weight[1])))
    cdef vf right = add(
        mul(to_float(sub(splat(c.n_rows[0]), first)), splat(c.weight[0])),
        mul(to_float(sub(splat(c.n_rows[1]), second)), splat(c.weight[1])),
    )
    apart = add(apart, splat(<float>2.0 ** -20))  # covers ten roundings of numbers up to 1
    return divide(mul(mul(apart, apart), splat(c.pq)), maximum(mul(left, right), splat(c.least)))


cdef inline float _needed(const Screen* c) noexcept nogil:
    """The least `_saving` of a cut that may be the best. The factor covers its other roundings."""
    return max(0.0, (1 - 2.0 ** -40 - reach(c.s) / c.s.bud.loss) * (1 - 2.0 ** -18))


cdef inline void _screen_blocks(Screen* c, int32_t* firsts, int64_t n_blocks) noexcept nogil:
    cdef float* bounds = <float*>firsts + n_blocks + 1
    cdef vi size = splat(<int32_t>(VECTORS * LANES)), n = splat(<int32_t>(c.stop - c.start))
    cdef vi blocks, before, after, at, bound, last = splat(<int32_t>(n_blocks - 1))
    cdef vf highest = splat(<float>-1)
    cdef int64_t n_lanes, block = 0
    while block < n_blocks:
        n_lanes = min(<int64_t>LANES, n_blocks - block)
        before, after = load_first(firsts + block, n_lanes), load_first(firsts + block + 1, n_lanes)
        blocks = add(lane_numbers(), splat(<int32_t>block))
        at = mul(minimum(blocks, last), size)
        bound = as_integer(maximum(
            _saving(c, after, sub(at, before)),
            _saving(c, before, sub(add(at, minimum(size, sub(n, at))), after)),
        ))
        bound = where_less(last, blocks, as_integer(splat(<float>-1)), bound)
        highest = maximum(highest, as_real(bound))
        store(bounds + block, as_real(bound))
        block += LANES
    block = _first_choice(c, bounds, n_blocks, highest)
    cdef int64_t resume = 0
    while block < n_blocks:
        _open(c, block, firsts[block])
        bounds[block] = -1
        block = resume = _next(bounds, resume, n_blocks, _needed(c))


cdef inline int64_t _first_choice(
    const Screen* c, const float* savings, int64_t n, vf highest
) noexcept nogil:
    """The highest saving's position, if it is enough. Trying it first spares those on the way."""
    return _next(savings, 0, n, largest(highest)) if less_equal(splat(_needed(c)), highest) else n


cdef inline int64_t _next(const float* values, int64_t at, int64_t n, float least) noexcept nogil:
    """The first position from `at` whose value is at least `least`; n or more if there is none."""
    cdef uint32_t found
    cdef int64_t skipped = at % LANES
    at -= skipped  # Only whole vectors were stored.
    while at < n:
        found = less_equal(splat(least), load(values + at)) >> skipped << skipped
        if found:
            return at + lowest_bit(found)
        at, skipped = at + LANES, 0
    return at


cdef inline void _open(Screen* c, int64_t block, int32_t n_before) noexcept nogil:
    """Screen the cut before each entry of a block, which follows n_before of the first class."""
    cdef float[VECTORS * LANES] savings
    cdef int32_t[VECTORS * LANES] firsts
    cdef int64_t i = 0, origin = block * VECTORS * LANES, start = c.start + origin
    cdef int64_t n = min(<int64_t>VECTORS * LANES, c.stop + 1 - start)
    cdef const int32_t* keys = c.s.keys + start
    if origin and start + n <= c.stop and keys[-1] == keys[n - 1]:
        return
    cdef vi is_first, through, first, at, zero = splat(<int32_t>0), so_far = splat(n_before)
    cdef vi end = splat(c.n_rows[0]), last = splat(<int32_t>(c.stop - c.start))
    cdef vi no_cut = as_integer(splat(<float>-1)), saving, cut
    cdef vf highest = as_real(no_cut)
    while i < n:
        is_first = where_less(load(c.s.ids + start + i), end, splat(<int32_t>1), zero)
        through = add(so_far, running_sum(is_first))
        first, at = sub(through, is_first), add(lane_numbers(), splat(<int32_t>(origin + i)))
        so_far = permute(through, splat(<int32_t>(LANES - 1)))
        saving = as_integer(_saving(c, first, sub(at, first)))
        # Cuts lie between different values, and at both ends.
        cut = where_equal(load(keys + i), load(keys + i - 1), no_cut, saving)
        cut = where_equal(at, zero, saving, where_less(at, last, cut, no_cut))
        cut = where_equal(at, last, saving, cut)
        highest = maximum(highest, as_real(cut))
        store(&savings[i], as_real(cut))
        store(&firsts[i], first)
        i += LANES
    i = _first_choice(c, savings, n, highest)
    while i < n:
        _offer(c, origin + i, firsts[i])
        savings[i] = -1
        i = _next(savings, 0, n, _needed(c))


cdef inline void _offer(Screen* c, int64_t n_left, int32_t n_first) noexcept nogil:
    cdef const Class* classes = c.s.bud.classes
    store(c.table, splat(<double>((c.ahead[0] + n_first) * classes[0].unit)))
    store(c.table + TABLE_WIDTH, splat(<double>((c.ahead[1] + n_left - n_first) * classes[1].unit)))
    cdef double loss = lane(
        add(gini(Sets(c.table, classes, 2, False)), gini(Sets(c.table, classes, 2, True))), 0
    )
    offer(c.s, c.table, c.start + n_left, loss)
