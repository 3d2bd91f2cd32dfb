# The matrix micro-kernel: a few "left" rows times a panel of "right" rows, summed in registers.
#
# A panel holds `panel_width` rows transposed: value j of its row r is at panel[j * width + r].
# `pack` makes one. A row-major (depth x n) matrix is a row of panels already, with panel_step n,
# provided that a whole width can be read at its right edge.
#
# For left @ right.T, loop over panels outside and over TILE_ROWS left rows inside, and apply
# whatever follows the product (an exponential, an activation) to each tile while it is in L1.
# Each sum runs over j in order, so it does not depend on the tile or batch that its row is in.
# Floats use `fma`, whose rounding differs between the baseline and the other instruction sets.

from libc.stdint cimport int32_t, int64_t

from fastclf._core.simd cimport (
    LANES, VECTOR_BYTES, add, byte_distance, dot_bytes, fma, interleave, load, load_first,
    lowest_bit, real, splat, store, vd, vf, vi, vl,
)

cdef extern from "simd.h":
    enum:
        TILE_ROWS "6"
        TILE_VECTORS "(VECTOR_REGISTERS / 8)"
        # An array of this length holds a tile of any type.
        TILE_SIZE "(6 * (VECTOR_REGISTERS / 8) * LANES)"
        PANEL_SIZE "((VECTOR_REGISTERS / 8) * LANES)"  # no panel has more rows

cdef extern from *:
    """
    #ifdef __GNUC__
    #define INLINED_VOID __attribute__((always_inline)) void
    #else
    #define INLINED_VOID void
    #endif
    """
    # A return type that forces inlining, so that constant arguments always unroll their loops.
    ctypedef void inlined "INLINED_VOID"

ctypedef fused word:
    float
    double
    int32_t  # four bytes, summed by `dot_bytes` with the panel as the unsigned side
    int64_t  # eight bytes, summed by `byte_distance`

ctypedef fused vector:
    vf
    vd
    vi
    vl


cdef inline int64_t panel_width(int64_t word_bytes) noexcept nogil:
    return TILE_VECTORS * VECTOR_BYTES // word_bytes


cdef inline void* aligned(void* memory) noexcept nogil:
    return <char*>memory + (-<size_t>memory) % VECTOR_BYTES


cdef inline void pack(
    const real* rows, int64_t row_step, int64_t depth_step, int64_t n_rows, int64_t depth,
    real* panel,
) noexcept nogil:
    """Transpose up to `panel_width` rows into `panel`, and fill the rest of it with zeros."""
    cdef const real* starts[PANEL_SIZE]
    cdef int64_t j, r, width = panel_width(sizeof(real))
    if depth_step == 1 and n_rows == width:
        for r in range(width):
            starts[r] = rows + r * row_step
        _transpose_panel(<const real**>starts, depth, panel)
        return
    for j in range(depth):
        for r in range(n_rows):
            panel[j * width + r] = rows[r * row_step + j * depth_step]
        for r in range(n_rows, width):
            panel[j * width + r] = 0


cdef inline void pack_picked(
    const real* rows, const int32_t* picks, int64_t n_rows, int64_t depth, real* panel,
) noexcept nogil:
    """`pack` for the rows of a contiguous matrix that `picks` lists. The last fills the rest."""
    cdef const real* starts[PANEL_SIZE]
    cdef int64_t r
    for r in range(panel_width(sizeof(real))):
        starts[r] = rows + picks[min(r, n_rows - 1)] * depth
    _transpose_panel(<const real**>starts, depth, panel)


cdef inline void _transpose_panel(const real** rows, int64_t depth, real* panel) noexcept nogil:
    cdef int64_t r, width = panel_width(sizeof(real)), lanes = VECTOR_BYTES // sizeof(real)
    for r from 0 <= r < width by lanes:
        transpose(splat(<real>0), rows + r, depth, panel + r, width)


cdef inline void transpose(
    vector _, const real** rows, int64_t depth, real* out, int64_t out_step
) noexcept nogil:
    """out[j * out_step + r] = rows[r][j], for as many rows as a vector has lanes."""
    cdef vector[LANES] square, mixed
    cdef int64_t first, n, r, _stage, lanes = VECTOR_BYTES // sizeof(real)
    if real is float and vector is vf or real is double and vector is vd:
        for first from 0 <= first < depth by lanes:
            n = min(lanes, depth - first)
            for r in range(lanes):
                square[r] = load(rows[r] + first) if n == lanes else load_first(rows[r] + first, n)
            for _stage in range(lowest_bit(lanes)):
                for r in range(lanes // 2):
                    mixed[2 * r] = interleave(square[r], square[r + lanes // 2], 0)
                    mixed[2 * r + 1] = interleave(square[r], square[r + lanes // 2], 1)
                for r in range(lanes):
                    square[r] = mixed[r]
            for r in range(lanes):
                if r < n:
                    store(out + (first + r) * out_step, square[r])


cdef inline void multiply(
    const word* left, int64_t row_step, int64_t depth_step, int64_t n_rows,
    const word* panel, int64_t panel_step, int64_t depth,
    word* out, int64_t out_step, bint adds,
) noexcept nogil:
    """Set, or with `adds` increase, out[i * out_step + r] by the sum over j < depth of

        left[i * row_step + j * depth_step] * panel[j * panel_step + r]

    for i < n_rows (1 to TILE_ROWS) and every r < panel_width. Steps count words.
    """
    _multiply(
        splat(<word>0), left, NULL, row_step, depth_step, n_rows, panel, panel_step, depth,
        out, out_step, adds, TILE_VECTORS,
    )


cdef inline void product(
    const real* left, int64_t row_step, int64_t depth_step, int64_t n_rows,
    const real* right, int64_t right_step, int64_t n_columns, int64_t depth,
    real* out, int64_t out_step, bint adds,
) noexcept nogil:
    """`multiply` for any number of rows and columns. Columns are rounded up to whole vectors."""
    product_picked(
        left, NULL, row_step, depth_step, n_rows, right, right_step, n_columns, depth, out,
        out_step, adds,
    )


cdef inline void product_picked(
    const real* left, const int32_t* picks, int64_t row_step, int64_t depth_step, int64_t n_rows,
    const real* right, int64_t right_step, int64_t n_columns, int64_t depth,
    real* out, int64_t out_step, bint adds,
) noexcept nogil:
    """`product` for the left rows that `picks` lists, or with NULL for the first ones."""
    cdef int64_t i, at, n, n_vectors, lanes = VECTOR_BYTES // sizeof(real)
    cdef const real* rows
    cdef const int32_t* picked = NULL
    cdef real* tile
    for at from 0 <= at < n_columns by TILE_VECTORS * lanes:
        n_vectors = min((n_columns - at + lanes - 1) // lanes, <int64_t>TILE_VECTORS)
        for i from 0 <= i < n_rows by TILE_ROWS:
            rows, picked = left if picks else left + i * row_step, picks + i if picks else NULL
            n = min(n_rows - i, <int64_t>TILE_ROWS)
            tile = out + i * out_step + at
            # A constant width keeps the sums in registers.
            if n_vectors >= TILE_VECTORS:
                _multiply(
                    splat(<real>0), rows, picked, row_step, depth_step, n, right + at, right_step,
                    depth, tile, out_step, adds, TILE_VECTORS,
                )
            elif n_vectors == 1:
                _multiply(
                    splat(<real>0), rows, picked, row_step, depth_step, n, right + at, right_step,
                    depth, tile, out_step, adds, 1,
                )
            elif n_vectors == 2:
                _multiply(
                    splat(<real>0), rows, picked, row_step, depth_step, n, right + at, right_step,
                    depth, tile, out_step, adds, 2,
                )
            else:
                _multiply(
                    splat(<real>0), rows, picked, row_step, depth_step, n, right + at, right_step,
                    depth, tile, out_step, adds, TILE_VECTORS - 1,
                )


cdef inline void multiply_picked(
    const real* left, const int32_t* picks, int64_t n_rows, const real* panel, int64_t depth,
    real* out,
) noexcept nogil:
    """`multiply` for the rows of a contiguous matrix that `picks` lists, into a contiguous tile."""
    cdef int64_t width = panel_width(sizeof(real))
    _multiply(
        splat(<real>0), left, picks, depth, 1, n_rows, panel, width, depth, out, width, False,
        TILE_VECTORS,
    )


cdef inline inlined _multiply(
    vector zero, const word* left, const int32_t* picks, int64_t row_step, int64_t depth_step,
    int64_t n_rows, const word* panel, int64_t panel_step, int64_t depth,
    word* out, int64_t out_step, bint adds, int64_t n_vectors,
) noexcept nogil:
    # The loops over i and v have constant bounds, so they unroll and these arrays are registers.
    cdef vector[TILE_ROWS][TILE_VECTORS] sums
    cdef vector[TILE_VECTORS] right
    cdef vector value
    cdef int64_t[TILE_ROWS] starts
    cdef int64_t i, j, v, lanes = VECTOR_BYTES // sizeof(word)
    if (
        word is float and vector is vf or word is double and vector is vd
        or word is int32_t and vector is vi or word is int64_t and vector is vl
    ):
        for i in range(TILE_ROWS):
            j = min(i, n_rows - 1)  # a short tile repeats its last row
            starts[i] = (picks[j] if picks else j) * row_step
            for v in range(n_vectors):
                sums[i][v] = zero
        for j in range(depth):
            for v in range(n_vectors):
                right[v] = load(panel + j * panel_step + v * lanes)
            for i in range(TILE_ROWS):
                value = splat(<word>left[starts[i] + j * depth_step])
                for v in range(n_vectors):
                    if word is int32_t:
                        sums[i][v] = dot_bytes(sums[i][v], right[v], value)
                    elif word is int64_t:
                        sums[i][v] = add(sums[i][v], byte_distance(right[v], value))
                    else:
                        sums[i][v] = fma(right[v], value, sums[i][v])
        for i in range(TILE_ROWS):
            if i < n_rows:
                for v in range(n_vectors):
                    value = sums[i][v]
                    if adds:
                        value = add(value, load(<const word*>out + i * out_step + v * lanes))
                    store(out + i * out_step + v * lanes, value)
