# Remembers kernel values. A line holds those between one source row and the rows of one class,
# so every pair with that class can use it. Zero marks a value that is not known yet.
#
# Lines are laid one after another around a ring, over the oldest. A value read from here has the
# bits of a computed one, so the size of the cache never changes a result.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastclf._core.panels cimport panel_width
from fastclf._core.simd cimport prefetch, real
from fastclf.svm.kernel cimport BLOCK_ROWS, MAX_WIDTH, Panel, compute

cdef struct Cache:
    void* ring  # NULL for no cache
    int64_t capacity  # in values
    int64_t* head  # values laid so far, counted from `capacity` + 1 so that start 0 is stale
    int64_t limit  # where `head` would overrun the lines laid for this pair
    const int32_t* places  # by row: its position in its class
    int64_t* starts[2]  # by class of the pair and source row: `head` when its line was laid
    int64_t[2] lengths


cdef inline bint _is_held(const Cache* c, int side, int64_t source) noexcept nogil:
    return c.starts[side][source] >= c.head[0] - c.capacity


cdef inline void reserve(Cache* c, int64_t source, int64_t value_bytes) noexcept nogil:
    """Give `source` lines if there is room.

    A pair passes over its rows again and again, so evicting its own lines would lose every one
    just before its next use.
    """
    cdef int64_t start, length
    cdef int side
    for side in range(2):
        start, length = c.head[0], c.lengths[side]
        if start % c.capacity + length > c.capacity:
            start += c.capacity - start % c.capacity
        if not _is_held(c, side, source) and start + length <= c.limit and length <= c.capacity:
            c.starts[side][source], c.head[0] = start, start + length
            memset(<char*>c.ring + start % c.capacity * value_bytes, 0, length * value_bytes)


cdef inline void recall(
    const Cache* c, Panel* p, int64_t n_first, const int32_t* sources, int64_t n, real* out
) noexcept nogil:
    """`compute` for up to BLOCK_ROWS sources. The first `n_first` targets are of the first class."""
    cdef real[BLOCK_ROWS * MAX_WIDTH] fresh
    cdef real* lines[BLOCK_ROWS][2]
    cdef int32_t[BLOCK_ROWS] missing, positions
    cdef int32_t[MAX_WIDTH] places
    cdef int64_t[3] ends = [0, n_first, p.n_picks]
    cdef int64_t i, r, at, n_missing = 0, width = panel_width(sizeof(real))
    cdef int side, is_missing
    cdef real* line
    if not c.ring:
        compute(p, sources, n, out)
        return
    for r in range(p.n_picks):
        places[r] = c.places[p.picks[r]]
    for i in range(n):
        for side in range(2):
            lines[i][side] = NULL
            if ends[side] < ends[side + 1] and _is_held(c, side, sources[i]):
                lines[i][side] = <real*>c.ring + c.starts[side][sources[i]] % c.capacity
                for r from ends[side] <= r < ends[side + 1] by 8:
                    prefetch(lines[i][side] + places[r])
    for i in range(n):
        is_missing = False
        for side in range(2):
            line = lines[i][side]
            if not line:
                is_missing |= ends[side] < ends[side + 1]
            else:
                for r in range(ends[side], ends[side + 1]):
                    out[i * width + r] = line[places[r]]
                    is_missing |= out[i * width + r] == 0
        memset(out + i * width + p.n_picks, 0, (width - p.n_picks) * sizeof(real))
        missing[n_missing], positions[n_missing] = sources[i], <int32_t>i
        n_missing += is_missing
    if n_missing:
        compute(p, missing, n_missing, &fresh[0])
    for at in range(n_missing):
        i = positions[at]
        memcpy(out + i * width, &fresh[at * width], width * sizeof(real))
        for side in range(2):
            line = lines[i][side]
            if line:
                for r in range(ends[side], ends[side + 1]):
                    line[places[r]] = fresh[at * width + r]
