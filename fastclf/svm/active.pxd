# Which rows the solver still looks at, and which of them it optimises next.
#
# Shrinking nests: each level is a prefix of `order`, and keeps the betas that it began with. To
# leave a level, the rows that it set aside need only the changes since then.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

cdef enum:
    MAX_LEVELS = 80  # each is at most 3/4 of the one before
    N_BUCKETS = 512

cdef struct Dual:
    double* beta
    double* gradient
    const double* low
    const double* high

cdef struct Active:
    int32_t* order  # the active rows ascending, then each level's others ascending
    int32_t* spare
    uint8_t* is_chosen
    double* saved  # 3 values a row are enough for all levels
    int64_t n_saved
    int64_t size
    int64_t depth
    int64_t[MAX_LEVELS] outer_sizes
    # The steepest rows that may rise and fall, and their gradients.
    int64_t riser
    int64_t faller
    double top
    double bottom


cdef inline double find_gap(Active* a, const Dual* d) noexcept nogil:
    cdef int64_t at, i
    cdef double g, top = -INFINITY, bottom = INFINITY
    for at in range(a.size):
        i = a.order[at]
        g = d.gradient[i]
        if (g > top) & (d.beta[i] < d.high[i]):
            top, a.riser = g, i
        if (g < bottom) & (d.beta[i] > d.low[i]):
            bottom, a.faller = g, i
    a.top, a.bottom = top, bottom
    return top - bottom


cdef inline bint _is_in_play(const Dual* d, int64_t i, double bottom, double top) noexcept nogil:
    return (
        (d.beta[i] < d.high[i]) & (d.gradient[i] >= bottom)
        | (d.beta[i] > d.low[i]) & (d.gradient[i] <= top)
    )


cdef inline bint shrink(Active* a, const Dual* d, double margin) noexcept nogil:
    """Set aside the rows that are `margin` short of any violating pair, if they are many."""
    cdef int64_t at, n_kept = 0, n_others = 0
    cdef int32_t i
    cdef bint is_kept
    cdef double bottom = a.bottom - margin, top = a.top + margin
    for at in range(a.size):
        n_kept += _is_in_play(d, a.order[at], bottom, top)
    if 4 * n_kept > 3 * a.size:
        return False
    n_kept = 0
    for at in range(a.size):
        i = a.order[at]
        is_kept = _is_in_play(d, i, bottom, top)
        a.order[n_kept] = a.spare[n_others] = i
        n_kept, n_others = n_kept + is_kept, n_others + 1 - is_kept
    memcpy(a.order + n_kept, a.spare, n_others * sizeof(int32_t))
    for at in range(n_kept):
        a.saved[a.n_saved + at] = d.beta[a.order[at]]
    a.outer_sizes[a.depth] = a.size
    a.size, a.depth, a.n_saved = n_kept, a.depth + 1, a.n_saved + n_kept
    return True


cdef inline void widen(Active* a) noexcept nogil:
    """Merge the rows that the last `shrink` set aside back in."""
    cdef int64_t at, left = 0, right = a.size, size = a.outer_sizes[a.depth - 1]
    memcpy(a.spare, a.order, a.size * sizeof(int32_t))
    for at in range(size):
        if right == size or (left < a.size and a.spare[left] < a.order[right]):
            a.order[at], left = a.spare[left], left + 1
        else:
            a.order[at], right = a.order[right], right + 1
    a.size, a.depth, a.n_saved = size, a.depth - 1, a.n_saved - a.size


cdef inline int64_t choose(
    Active* a, const Dual* d, int32_t* chosen, int64_t n_before, int64_t size, int64_t max_kept
) noexcept nogil:
    """Replace the working set by up to `size` ascending rows, and return how many.

    Some free rows of the last set stay, which stops the sets from undoing each other's work. The
    rest are the steepest that may rise and that may fall.
    """
    cdef int64_t at, i, n = 0
    if a.size <= size:
        memcpy(chosen, a.order, a.size * sizeof(int32_t))
        return a.size
    # A free row is never set aside. Going by a large prime spreads the choice over both classes.
    for at in range(n_before):
        i = chosen[(at * 7919 + a.riser) % n_before]
        if n < max_kept and d.low[i] < d.beta[i] < d.high[i]:
            a.is_chosen[i], n = True, n + 1
    a.is_chosen[a.riser] = a.is_chosen[a.faller] = True
    n += 2
    n += _mark_steepest(a, d, d.high, 1, a.top, (size - n) // 2)
    _mark_steepest(a, d, d.low, -1, a.bottom, size - n)
    n = 0
    for at in range(a.size):
        i = a.order[at]
        if a.is_chosen[i]:
            chosen[n], a.is_chosen[i], n = <int32_t>i, False, n + 1
    return n


cdef inline int64_t _mark_steepest(
    Active* a, const Dual* d, const double* bounds, double sign, double steepest, int64_t wanted
) noexcept nogil:
    """Mark up to `wanted` more rows. A histogram ranks them closely enough, without sorting."""
    cdef int64_t[N_BUCKETS] counts
    cdef int64_t at, i, last = 0, n = 0, n_candidates = 0, credit = 0
    cdef double scale = sign * (N_BUCKETS - 1) / (a.top - a.bottom), rank
    memset(counts, 0, sizeof(counts))
    for at in range(a.size):
        i = a.order[at]
        rank = (steepest - d.gradient[i]) * scale
        a.spare[n_candidates] = <int32_t>i
        n_candidates += (d.beta[i] != bounds[i]) & (rank < N_BUCKETS) & (a.is_chosen[i] == 0)
    for at in range(n_candidates):
        counts[<int64_t>((steepest - d.gradient[a.spare[at]]) * scale)] += 1
    while last < N_BUCKETS - 1 and counts[last] < wanted:
        wanted, last = wanted - counts[last], last + 1
    for at in range(n_candidates):
        i = a.spare[at]
        rank = (steepest - d.gradient[i]) * scale
        if rank < last + 1:
            if rank >= last:  # the last bucket gives evenly spaced rows
                credit += wanted
                if credit < counts[last]:
                    continue
                credit -= counts[last]
            a.is_chosen[i], n = True, n + 1
    return n
