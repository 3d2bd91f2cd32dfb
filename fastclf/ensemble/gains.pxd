# The best split in one group of a histogram: that of the greatest
#     G_left^2 / (H_left + l2) + G_right^2 / (H_right + l2),
# for sums of gradients G and of hessians H. Of equal ones, the first column and lowest bin win.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport WIDE_LANES, count_bits, less, load, splat, store
from fastclf.ensemble.histograms cimport (
    GROUP, MISSING_BIN, BinSet, Sums, bin_sums, bins_above, count_of, flip_bin, has_bin,
    hessian_of, minus, plus,
)
from fastclf.ensemble.scanning cimport Terms, scan

cdef enum:
    LEVEL_SUPPORT = 10  # A level needs so many rows in a node to be told from the other rare ones.

cdef struct Split:
    double score
    int32_t column  # -1 if there is none
    int32_t cut  # the last bin on the left
    bint missing_left
    bint saw_missing
    Sums left
    BinSet right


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
    cdef double score, least = best.score
    cdef int64_t[GROUP] is_cut
    for j in range(GROUP):
        is_cut[j] = is_allowed[first + j] and not terms.is_category[first + j]
    for j in range(0, GROUP, 2):
        if j % WIDE_LANES == 0:
            for side in range(2):
                store(
                    scores[side] + j,
                    scan(terms, group + 2 * j, n_bins, total, load(is_cut + j), side, &least),
                )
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
    best.right = bins_above(best.cut)
    if best.missing_left:
        flip_bin(&best.right, MISSING_BIN)


cdef inline bint _search_levels(
    const Terms* terms, const int64_t* group, int64_t j, int64_t column, Sums total, Split* best
) noexcept nogil:
    """Order the levels by their Newton steps (Fisher, 1958), and peel them off either end."""
    cdef double[256 + WIDE_LANES] steps
    cdef uint8_t[256] codes, levels
    cdef int64_t i, code, n = 0, n_taken = 0, n_bins = terms.n_bins[column]
    cdef int end, best_end = 0
    cdef Sums sums, left
    cdef double score
    for i in range(n_bins + 1):
        code = i if i < n_bins else MISSING_BIN
        sums = bin_sums(group, j, code)
        if count_of(sums, &terms.scales) >= min(LEVEL_SUPPORT, terms.min_rows_leaf):
            steps[n] = sums.gradient / (hessian_of(sums, &terms.scales) + terms.level_prior)
            codes[n], n = code, n + 1
    _sort(steps, codes, n, levels)
    for end in range(2):
        left = Sums(0, 0)
        for i in range((n + 1) // 2):
            left = plus(left, bin_sums(group, j, levels[n - 1 - i if end else i]))
            if _fills_a_leaf(terms, left) and _fills_a_leaf(terms, minus(total, left)):
                score = side_score(terms, left) + side_score(terms, minus(total, left))
                if score > best.score:
                    best.score, best.left, best_end, n_taken = score, left, end, i + 1
    if not n_taken:
        return False
    # Levels that the node lacks follow the larger side.
    cdef bint absent_left = 2 * count_of(best.left, &terms.scales) > count_of(total, &terms.scales)
    memset(&best.right, 0 if absent_left else 255, sizeof(BinSet))
    for i in range(n_bins + 1 if absent_left else 0):
        code = i if i < n_bins else MISSING_BIN
        if bin_sums(group, j, code).packed:
            flip_bin(&best.right, code)
    for i in range(n_taken):
        flip_bin(&best.right, levels[n - 1 - i if best_end else i])
    best.column, best.saw_missing = column, False
    best.missing_left = not has_bin(&best.right, MISSING_BIN)
    return True


cdef inline bint _fills_a_leaf(const Terms* terms, Sums sums) noexcept nogil:
    return (
        count_of(sums, &terms.scales) >= terms.min_rows_leaf
        and hessian_of(sums, &terms.scales) >= terms.min_hessian
    )


cdef inline void _sort(double* keys, const uint8_t* codes, int64_t n, uint8_t* out) noexcept nogil:
    """The codes by key, stably. For so few, counting the lesser keys beats any branching."""
    cdef uint8_t[256] n_equal
    cdef int64_t i, j, rank
    memset(n_equal, 0, n)
    store(keys + n, splat(<double>INFINITY))
    for i in range(n):
        rank = 0
        for j in range((n + WIDE_LANES - 1) // WIDE_LANES):
            rank += count_bits(less(load(keys + j * WIDE_LANES), splat(keys[i])))
        out[rank + n_equal[rank]] = codes[i]
        n_equal[rank] += 1
