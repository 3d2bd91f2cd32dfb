# A cell of the screen: its rows as panels of bytes, with what bounds.pxd needs.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

from fastclf._core.panels cimport panel_width
from fastclf._core.simd cimport DOT_BYTES_MAX, LANES, load, maximum, minimum, prefetch, store, vf
from fastclf.neighbors.distance cimport MANHATTAN, Row, Space, row_of
from fastclf.neighbors.rounding cimport (
    LENGTH_PER_ERROR, Rounded, Scratch, centre_row, round_clipped, round_scaled, to_bytes,
)

cdef enum:
    COPY_SLOTS = 4096

cdef struct Cell:
    const int32_t* rows
    int64_t n_rows
    const double* centre
    double per_unit
    float* lows  # of the centred rows, padded like Scratch
    float* highs
    uint8_t* panels  # each is `depth` lines of bytes, then four lines of `Notes`

# One value for each row of a panel.
cdef struct Notes:
    float* bias  # Euclidean: |x'|^2 - e^2. Manhattan: the excess
    float* error
    float* scale
    int32_t* copies  # earlier rows known to be equal: with k of them, a row cannot be a neighbour

cdef struct Layout:
    bint is_manhattan
    int64_t word  # bytes
    int64_t depth  # words in a row
    int64_t width  # rows in a panel
    int64_t panel_bytes


cdef inline Layout layout_of(const Space* space) noexcept nogil:
    cdef int64_t word = 8 if space.kind == MANHATTAN else 4
    cdef int64_t depth = (space.X.n_columns + word - 1) // word, width = panel_width(word)
    return Layout(space.kind == MANHATTAN, word, depth, width, width * (depth * word + 16))


cdef inline Notes notes_of(const Layout* layout, const uint8_t* panel) noexcept nogil:
    cdef int64_t width = layout.width
    cdef float* first = <float*>(panel + layout.depth * layout.word * width)
    return Notes(first, first + width, first + 2 * width, <int32_t*>(first + 3 * width))


cdef inline void pack_cell(
    const Space* space, Cell* cell, Scratch* s, uint8_t* line
) noexcept nogil:
    cdef Layout layout = layout_of(space)
    cdef int64_t i, j, at, slot, d = s.n_columns, row_bytes = d * (4 if space.X.is_float32 else 8)
    cdef int32_t top = DOT_BYTES_MAX // 2
    cdef int32_t[COPY_SLOTS] last_row, last_copies
    cdef uint32_t mixed
    cdef uint8_t* panel
    cdef Notes notes
    cdef Rounded rounded
    cdef Row row, other
    cdef double error
    cdef vf value
    for j in range(d):
        cell.lows[j], cell.highs[j] = INFINITY, -INFINITY
    for slot in range(COPY_SLOTS):
        last_row[slot] = -1
    for i in range(cell.n_rows):
        other = row_of(&space.X, cell.rows[min(i + 1 + 1024 // row_bytes, cell.n_rows - 1)], NULL)
        for j in range(0, row_bytes, 64):
            prefetch(<const char*>other.values + j)
        row = row_of(&space.X, cell.rows[i], space.norms)
        centre_row(&row, cell.centre, cell.per_unit, s)
        rounded = round_clipped(s) if layout.is_manhattan else round_scaled(s, top)
        to_bytes(s, 128 if layout.is_manhattan else top + 1, layout.depth * layout.word, line)
        if rounded.error == INFINITY:
            for j in range(d):
                cell.lows[j], cell.highs[j] = -INFINITY, INFINITY
        for j from 0 <= j < d by LANES:
            value = load(<const float*>s.narrow + j)
            store(cell.lows + j, minimum(value, load(<const float*>cell.lows + j)))
            store(cell.highs + j, maximum(value, load(<const float*>cell.highs + j)))

        panel, at = cell.panels + i // layout.width * layout.panel_bytes, i % layout.width
        notes = notes_of(&layout, panel)
        if layout.is_manhattan:
            for j in range(layout.depth):
                memcpy(panel + 8 * (j * layout.width + at), line + 8 * j, 8)
            notes.bias[at], notes.error[at] = rounded.excess, rounded.error
        else:
            for j in range(layout.depth):
                memcpy(panel + 4 * (j * layout.width + at), line + 4 * j, 4)
            error = max(rounded.error, sqrt(rounded.square) / LENGTH_PER_ERROR) * (1 + 1e-6)
            notes.bias[at] = rounded.square * (1 - 1e-6) - error * error * (1 + 1e-6)
            notes.error[at], notes.scale[at] = error, rounded.scale

        mixed = 0
        for j in range(layout.depth * layout.word // 4):
            mixed += (<const uint32_t*>line)[j] * (<uint32_t>j * 0x9E3779B2U + 0x85EBCA6BU)
        slot = <uint32_t>((mixed ^ mixed >> 15) * 0x9E3779B1U) >> 20
        if 0 <= last_row[slot] < cell.rows[i]:
            other = row_of(&space.X, last_row[slot], NULL)
            if memcmp(row.values, other.values, row_bytes) == 0:
                notes.copies[at] = last_copies[slot] + 1
        last_row[slot], last_copies[slot] = cell.rows[i], notes.copies[at]
    for at in range((cell.n_rows - 1) % layout.width + 1, layout.width):
        notes.bias[at], notes.copies[at] = INFINITY, INT32_MAX
