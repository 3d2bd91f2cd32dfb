# The best split in one group of a histogram: that of the greatest
#     G_left^2 / (H_left + l2) + G_right^2 / (H_right + l2),
# for sums of gradients G and of hessians H. Of equal ones, the first column and lowest bin win.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport (
    WIDE_LANES, add, as_integer, as_real, bit_and, bit_or, divide, less, load, maximum, minimum,
    mul, shift_right, splat, store, sub, unzip, vd, vl, where_less,
)
from fastclf.ensemble.histograms cimport (
    BIN_SIZE, GROUP, MISSING_BIN, Scales, Sums, bin_sums, count_of, hessian_of, minus, plus,
)

cdef enum:
    LEVEL_SUPPORT = 10  # A level needs so many rows in a node to be told from the other rare ones.

cdef struct Terms:  # in the histograms' integers
    Scales scales
    double l2
    double min_hessian
    double level_prior  # Levels are ordered as if each had this much more hessian.
    int64_t min_rows_leaf
    const int32_t* n_bins  # by column
    const uint8_t* is_category

cdef struct Split:
    double score
    int32_t column  # -1 if there is none
    int32_t cut  # the last bin on the left
    bint missing_left
    bint saw_missing
    Sums left
    uint64_t[4] right_levels  # of a category, a bit per bin

cdef struct Level:
    double order
    int32_t code


cdef inline double side_score(const Terms* terms, Sums sums) noexcept nogil:
    cdef double gradient = sums.gradient
    return gradient * gradient / (hessian_of(sums, &terms.scales) + terms.l2)


cdef inline void search_group(
    const Terms* terms, const int64_t* group, int64_t first, int64_t n_bins, Sums total,
    const uint8_t* is_allowed, Split* best,
) noexcept nogil:
    """Improve `best` by the allowed columns of the group that starts at the column `first`."""
    cdef double[2][GROUP] scores  # by the side of missing values; the lowest byte is 255 - cut
    cdef int64_t j, code, bits, winner = -1
    cdef int side
    cdef double score
    for j in range(0, GROUP, 2):
        if j % WIDE_LANES == 0:
            for side in range(2):
                store(scores[side] + j, _scan(terms, group + 2 * j, n_bins, total, side))
    for j in range(GROUP):
        if not is_allowed[first + j]:
            continue
        if terms.is_category[first + j]:
            winner = -1 if _search_levels(terms, group, j, first + j, total, best) else winner
            continue
        for side in range(2):
            memcpy(&bits, scores[side] + j, sizeof(bits))
            code, bits = 255 - (bits & 255), bits & ~255
            memcpy(&score, &bits, sizeof(bits))
            if score > best.score:
                best.score, best.column, best.cut, best.missing_left = score, first + j, code, side
                winner = j
    if winner < 0:
        return
    best.left = bin_sums(group, winner, MISSING_BIN)
    best.saw_missing = best.left.packed != 0
    if not best.missing_left:
        best.left = Sums(0, 0)
    for code in range(best.cut + 1):
        best.left = plus(best.left, bin_sums(group, winner, code))
    if not best.saw_missing:
        best.missing_left = 2 * count_of(best.left, &terms.scales) > count_of(total, &terms.scales)


cdef inline vd _scan(
    const Terms* terms, const int64_t* bins, int64_t n_bins, Sums total, bint missing_left
) noexcept nogil:
    """The best score in each of a vector of columns."""
    # An integer below 2^51 becomes a double by being added to the bits of this one.
    cdef double offset = 1.5 * 2.0 ** 52
    cdef vl zero = as_integer(splat(offset)), gradients = zero, packed = splat(<int64_t>0)
    cdef vd best = splat(<double>0), nothing = best, gl, gr, hl, hr, rows, slack, score
    cdef vl a = load(bins + MISSING_BIN * BIN_SIZE)
    cdef vl b = load(bins + MISSING_BIN * BIN_SIZE + WIDE_LANES)
    if missing_left:
        if not less(packed, unzip(a, b, True)):
            return best
        gradients, packed = add(zero, unzip(a, b, False)), unzip(a, b, True)
    cdef int shift = terms.scales.count_bits
    cdef vl count_mask = splat(<int64_t>((<int64_t>1 << shift) - 1)), tag = splat(<int64_t>255)
    cdef double hessian = hessian_of(total, &terms.scales)
    cdef vd all_gradients = splat(<double>total.gradient), all_hessians = splat(hessian)
    cdef vd fewest = splat(<double>(offset + terms.min_rows_leaf))
    cdef vd most = splat(<double>(offset + count_of(total, &terms.scales) - terms.min_rows_leaf))
    cdef vd l2 = splat(terms.l2), min_hessian = splat(terms.min_hessian)
    cdef int64_t code
    for code in range(n_bins):
        a, b = load(bins + code * BIN_SIZE), load(bins + code * BIN_SIZE + WIDE_LANES)
        gradients, packed = add(gradients, unzip(a, b, False)), add(packed, unzip(a, b, True))
        gl = sub(as_real(gradients), as_real(zero))
        hl = sub(as_real(add(shift_right(packed, shift), zero)), as_real(zero))
        gr, hr = sub(all_gradients, gl), sub(all_hessians, hl)
        rows = as_real(add(bit_and(packed, count_mask), zero))
        if not less(rows, add(most, splat(<double>1))):
            break
        slack = minimum(sub(rows, fewest), sub(most, rows))
        slack = minimum(slack, sub(minimum(hl, hr), min_hessian))
        hl, hr = add(hl, l2), add(hr, l2)
        score = divide(add(mul(mul(gl, gl), hr), mul(mul(gr, gr), hl)), mul(hl, hr))
        score = as_real(bit_or(bit_and(as_integer(score), splat(<int64_t>-256)), tag))
        best = maximum(where_less(slack, nothing, nothing, score), best)
        tag = sub(tag, splat(<int64_t>1))
    return best


cdef inline bint _search_levels(
    const Terms* terms, const int64_t* group, int64_t j, int64_t column, Sums total, Split* best
) noexcept nogil:
    """Order the levels by their Newton steps (Fisher, 1958), and peel them off either end."""
    cdef Level[256] levels
    cdef int64_t i, code, n = 0, n_taken = 0, n_bins = terms.n_bins[column]
    cdef int end, best_end = 0
    cdef Sums sums, left
    cdef double score
    for i in range(n_bins + 1):
        code = i if i < n_bins else MISSING_BIN
        sums = bin_sums(group, j, code)
        if count_of(sums, &terms.scales) >= min(LEVEL_SUPPORT, terms.min_rows_leaf):
            score = sums.gradient / (hessian_of(sums, &terms.scales) + terms.level_prior)
            levels[n], n = Level(score, code), n + 1
    qsort(levels, n, sizeof(Level), _by_order)
    for end in range(2):
        left = Sums(0, 0)
        for i in range((n + 1) // 2):
            left = plus(left, bin_sums(group, j, levels[n - 1 - i if end else i].code))
            if _fills_a_leaf(terms, left) and _fills_a_leaf(terms, minus(total, left)):
                score = side_score(terms, left) + side_score(terms, minus(total, left))
                if score > best.score:
                    best.score, best.left, best_end, n_taken = score, left, end, i + 1
    if not n_taken:
        return False
    # Levels that the node lacks follow the larger side.
    cdef bint absent_left = 2 * count_of(best.left, &terms.scales) > count_of(total, &terms.scales)
    memset(best.right_levels, 0 if absent_left else 255, sizeof(best.right_levels))
    for i in range(n_bins + 1 if absent_left else 0):
        code = i if i < n_bins else MISSING_BIN
        if bin_sums(group, j, code).packed:
            best.right_levels[code >> 6] |= <uint64_t>1 << (code & 63)
    for i in range(n_taken):
        code = levels[n - 1 - i if best_end else i].code
        best.right_levels[code >> 6] &= ~(<uint64_t>1 << (code & 63))
    best.column, best.saw_missing = column, False
    best.missing_left = not best.right_levels[3] >> 63
    return True


cdef inline bint _fills_a_leaf(const Terms* terms, Sums sums) noexcept nogil:
    return (
        count_of(sums, &terms.scales) >= terms.min_rows_leaf
        and hessian_of(sums, &terms.scales) >= terms.min_hessian
    )


cdef inline int _by_order(const void* a, const void* b) noexcept nogil:
    cdef Level x = (<const Level*>a)[0], y = (<const Level*>b)[0]
    return x.code - y.code if x.order == y.order else (x.order > y.order) - (x.order < y.order)


cdef inline void list_branches(const Terms* terms, const Split* split, uint8_t* out) noexcept nogil:
    """The branch of each bin."""
    cdef int code
    if terms.is_category[split.column]:
        for code in range(256):
            out[code] = split.right_levels[code >> 6] >> (code & 63) & 1
    else:
        memset(out, 0, split.cut + 1)
        memset(out + split.cut + 1, 1, 255 - split.cut)
        out[MISSING_BIN] = not split.missing_left
