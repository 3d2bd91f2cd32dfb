# Remembers kernel values. A line holds those between one source row and the rows of one class,
# so every pair with that class can use it. Zero marks a value that is not known yet.
#
# Lines are laid one after another around a ring, over the oldest. A value read from here has the
# bits of a computed one, so the size of the cache never changes a result.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from fastclf._core.panels cimport TILE_VECTORS, panel_width
from fastclf._core.simd cimport (
    LANES, VECTOR_BYTES, compress, count_bits, equal, load, prefetch, real, splat, store,
)
from fastclf.svm.kernel cimport BLOCK_ROWS, MAX_WIDTH, Panel, compute

cdef struct Cache:
    void* ring  # NULL for no cache
    int64_t capacity  # in values
    int64_t* head  # values laid so far, counted from twice the capacity so that start 0 is stale
    int64_t limit  # where `head` would overrun the lines laid for this pair
    const int32_t* places  # by row: its position in its class
    int64_t* starts[2]  # by class of the pair and source row: `head` when its line was laid
    int64_t[2] lengths

cdef struct Spots:
    int64_t[3] ends  # of each class's targets in a panel
    int32_t[MAX_WIDTH] places
    # Vectors of 32-bit words that cover the places, and the lanes to keep: quicker than gathering.
    int64_t[3] read_ends
    int64_t[MAX_WIDTH] offsets
    uint32_t[MAX_WIDTH] masks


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
            if start >= 3 * c.capacity:  # the first lap is fresh memory
                memset(<char*>c.ring + start % c.capacity * value_bytes, 0, length * value_bytes)


cdef inline void locate(const Cache* c, const Panel* p, int64_t n_first, Spots* s) noexcept nogil:
    """Where the panel's targets are in their lines. The first `n_first` are of the first class."""
    cdef int64_t r, at, n = 0, words = 1 if p.targets.X.is_float32 else 2
    cdef int side
    s.ends[0], s.ends[1], s.ends[2], s.read_ends[0] = 0, n_first, p.n_picks, 0
    for side in range(2):
        for r in range(s.ends[side], s.ends[side + 1]):
            s.places[r] = c.places[p.picks[r]]
            at = s.places[r] * words
            if r == s.ends[side] or at >= s.offsets[n - 1] + LANES:
                s.offsets[n], s.masks[n], n = at, 0, n + 1
            s.masks[n - 1] |= (2 * words - 1) << (at - s.offsets[n - 1])
        s.read_ends[side + 1] = n


cdef inline real* _line(
    const Cache* c, const Spots* s, int side, int64_t source, real* ring
) noexcept nogil:
    if s.ends[side] == s.ends[side + 1] or not _is_held(c, side, source):
        return NULL
    return ring + c.starts[side][source] % c.capacity


cdef inline bint _read(const Spots* s, real** lines, real* out) noexcept nogil:
    """Copy one source's values, if it has the lines. It writes a vector too far."""
    cdef int64_t at, width = panel_width(sizeof(real))
    cdef int32_t* end = <int32_t*>out
    cdef int side
    for side in range(2):
        for at in range(s.read_ends[side], s.read_ends[side + 1]):
            if not lines[side]:
                return False
            store(end, compress(load(<const int32_t*>lines[side] + s.offsets[at]), s.masks[at]))
            end += count_bits(s.masks[at])
    for at in range(s.ends[2], width):
        out[at] = 1
    return True


cdef inline bint _has_zero(const real* values) noexcept nogil:
    cdef int64_t v, lanes = VECTOR_BYTES // sizeof(real)
    cdef uint32_t zeros = 0
    for v in range(TILE_VECTORS):
        zeros |= equal(load(values + v * lanes), splat(<real>0))
    return zeros != 0


cdef inline void recall(
    const Cache* c, Panel* p, const Spots* s, const int32_t* sources, int64_t n, int64_t n_ahead,
    real* out,
) noexcept nogil:
    """`compute` for up to BLOCK_ROWS sources. The `n_ahead` after them are fetched meanwhile."""
    cdef real[BLOCK_ROWS * MAX_WIDTH] fresh
    cdef real* lines[BLOCK_ROWS][2]
    cdef int32_t[BLOCK_ROWS] missing, positions, was_read
    cdef int64_t i, r, at, n_missing = 0, width = panel_width(sizeof(real))
    cdef int side
    cdef real* line
    for i in range(n):
        for side in range(2):
            lines[i][side] = _line(c, s, side, sources[i], <real*>c.ring)
            line = _line(c, s, side, sources[n + i], <real*>c.ring) if i < n_ahead else NULL
            if line:
                for at in range(s.read_ends[side], s.read_ends[side + 1]):
                    prefetch(<int32_t*>line + s.offsets[at] + LANES - 1)
        was_read[i] = _read(s, <real**>lines[i], out + i * width)
    for i in range(n):
        missing[n_missing], positions[n_missing] = sources[i], <int32_t>i
        n_missing += not was_read[i] or _has_zero(<const real*>out + i * width)
    if n_missing:
        compute(p, missing, n_missing, &fresh[0])
    for at in range(n_missing):
        i = positions[at]
        memcpy(out + i * width, &fresh[at * width], width * sizeof(real))
        for side in range(2):
            line = lines[i][side]
            if line:
                for r in range(s.ends[side], s.ends[side + 1]):
                    line[s.places[r]] = fresh[at * width + r]
