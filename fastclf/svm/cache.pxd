# Remembers kernel values. A line holds those between one source row and the rows of one class,
# so every pair with that class can use it. Zero marks a value that is not known yet.
#
# Lines are laid one after another around a ring, over the oldest. A value read from here has the
# bits of a computed one, so the size of the cache never changes a result.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from fastclf._core.panels cimport PANEL_SIZE, panel_width
from fastclf._core.simd cimport (
    LANES, equal, gather, load, prefetch, real, splat, store, store_first, vi,
)
from fastclf.svm.kernel cimport BLOCK_ROWS, MAX_WIDTH, Panel, compute

cdef struct Cache:
    void* ring  # NULL for no cache
    int64_t capacity  # in values
    int64_t* head  # values laid so far, counted from `capacity` + 1 so that start 0 is stale
    int64_t limit  # where `head` would overrun the lines laid for this pair
    const int32_t* places  # by row: its position in its class
    int64_t* starts[2]  # by class of the pair and source row: `head` when its line was laid
    int64_t[2] lengths

cdef struct Spots:
    int64_t[3] ends  # of each class's targets in a panel
    int32_t[2][MAX_WIDTH] words  # by class: the position of each 32 bits of the panel's values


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


cdef inline void locate(const Cache* c, const Panel* p, int64_t n_first, Spots* spots) noexcept nogil:
    """Where the panel's targets are in their lines. The first `n_first` are of the first class."""
    cdef int64_t at, r, words = 1 if p.targets.X.is_float32 else 2
    cdef int side
    spots.ends = [0, n_first, p.n_picks]
    for side in range(2):
        if spots.ends[side] < spots.ends[side + 1]:
            for at in range(PANEL_SIZE):
                # Other lanes repeat one of this side, so that they can be read and are not zero.
                r = min(max(at // words, spots.ends[side]), spots.ends[side + 1] - 1)
                spots.words[side][at] = <int32_t>(c.places[p.picks[r]] * words + at % words)


cdef inline real* _line(
    const Cache* c, const Spots* spots, int side, int64_t source, real* ring
) noexcept nogil:
    if spots.ends[side] == spots.ends[side + 1] or not _is_held(c, side, source):
        return NULL
    return ring + c.starts[side][source] % c.capacity


cdef inline bint _read(const Spots* spots, real** lines, real* out) noexcept nogil:
    """Copy one source's values, and say whether all were known."""
    cdef int64_t at, words = sizeof(real) // 4
    cdef int side
    cdef uint32_t zeros = 0
    cdef vi values
    for side in range(1, -1, -1):
        if lines[side]:
            for at from 0 <= at < PANEL_SIZE by LANES:
                values = gather(<const int32_t*>lines[side], load(<const int32_t*>&spots.words[side][at]))
                if side or spots.ends[1] == spots.ends[2]:
                    store(<int32_t*>out + at, values)
                elif at < spots.ends[1] * words:
                    store_first(<int32_t*>out + at, values, min(spots.ends[1] * words - at, <int64_t>LANES))
        elif spots.ends[side] < spots.ends[side + 1]:
            return False
    for at from 0 <= at < PANEL_SIZE by LANES:
        zeros |= equal(load(<const real*>out + at // words), splat(<real>0))
    return not zeros


cdef inline void recall(
    const Cache* c, Panel* p, const Spots* spots, const int32_t* sources, int64_t n,
    int64_t n_ahead, real* out,
) noexcept nogil:
    """`compute` for up to BLOCK_ROWS sources. The `n_ahead` after them are fetched meanwhile."""
    cdef real[BLOCK_ROWS * MAX_WIDTH] fresh
    cdef real* lines[BLOCK_ROWS][2]
    cdef int32_t[BLOCK_ROWS] missing, positions
    cdef int64_t i, r, at, n_missing = 0, width = panel_width(sizeof(real)), words = sizeof(real) // 4
    cdef int side
    cdef real* line
    for i in range(n):
        for side in range(2):
            lines[i][side] = _line(c, spots, side, sources[i], <real*>c.ring)
            line = _line(c, spots, side, sources[n + i], <real*>c.ring) if i < n_ahead else NULL
            if line:
                for at from 0 <= at < PANEL_SIZE by 8:
                    prefetch(<int32_t*>line + spots.words[side][at + 7])
        missing[n_missing], positions[n_missing] = sources[i], <int32_t>i
        n_missing += not _read(spots, <real**>lines[i], out + i * width)
    if n_missing:
        compute(p, missing, n_missing, &fresh[0])
    for at in range(n_missing):
        i = positions[at]
        memcpy(out + i * width, &fresh[at * width], width * sizeof(real))
        for side in range(2):
            line = lines[i][side]
            if line:
                for r in range(spots.ends[side], spots.ends[side + 1]):
                    line[spots.words[side][r * words] // words] = fresh[at * width + r]
