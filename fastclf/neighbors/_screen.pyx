"""The scan for many columns: bytes give a lower bound, and rows that pass it are measured."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.matrix cimport address
from fastclf._core.panels cimport TILE_ROWS, TILE_VECTORS, multiply, panel_width
from fastclf._core.simd cimport LANES, VECTOR_BYTES, less, load, lowest_bit, prefetch, splat
from fastclf._core.watch cimport stopped
from fastclf.neighbors.batch cimport Batch, close_batch, measure, open_batch, scratch
from fastclf.neighbors.bounds cimport PRIMED_ROWS, Probe, aim, enter, guess, next_row, passing
from fastclf.neighbors.cells cimport Cell, Layout, Notes, layout_of, notes_of, pack_cell
from fastclf.neighbors.distance cimport Space, space_of
from fastclf.neighbors.priming cimport group_count
from fastclf.neighbors.rounding cimport Scratch

cdef enum:
    PRIMED_BYTES = 1 << 19  # of panels, which each tile of queries reads in turn


def panel_shape(space):
    """The rows and the bytes in a panel."""
    cdef Space view = space_of(space)
    cdef Layout layout = layout_of(&view)
    return layout.width, layout.panel_bytes


cdef class Cells:
    """A view of a `Screen`'s arrays, which it keeps alive."""

    cdef Cell* cells
    cdef int64_t n_cells
    cdef list owner

    def __init__(self, rows, centres, per_unit, panels):
        cdef int64_t i, padded = centres.shape[1] + LANES
        cdef float* box
        self.n_cells, self.owner = len(rows), [rows, centres, panels]
        self.cells = <Cell*>scratch(self.owner, self.n_cells * sizeof(Cell))
        for i in range(self.n_cells):
            box = <float*>scratch(self.owner, 2 * padded * sizeof(float))
            self.cells[i] = Cell(
                <const int32_t*>address(rows[i]), len(rows[i]), <const double*>address(centres[i]),
                per_unit[i], box, box + padded, <uint8_t*>address(panels[i]),
            )

    def pack(self, space, int64_t cell):
        """Fill one cell's panels, which start as zeros, and its box."""
        cdef list owner = []
        cdef Space view = space_of(space)
        cdef Scratch s = _scratch(owner, view.X.n_columns)
        cdef uint8_t* line = <uint8_t*>scratch(owner, view.X.n_columns + 8)
        with nogil:
            pack_cell(&view, &self.cells[cell], &s, line)

    def search(self, task, homes):
        """Answer a task whose queries belong to the cells `homes`."""
        cdef list owner = []
        cdef Batch batch = open_batch(task, owner)
        cdef Layout layout = layout_of(&batch.space)
        cdef Scratch s = _scratch(owner, batch.space.X.n_columns)
        cdef int64_t turn, cell, q, count, line = layout.depth * layout.word
        cdef Probe* probes = <Probe*>scratch(owner, batch.n_queries * sizeof(Probe))
        cdef uint8_t* lines = <uint8_t*>scratch(owner, (batch.n_queries + TILE_ROWS) * line)
        cdef char* sums = <char*>scratch(owner, TILE_ROWS * PRIMED_ROWS * layout.word)
        cdef int64_t n_done
        cdef const int64_t* home = <const int64_t*>address(homes)
        with nogil:
            # A query's own cell comes first, as that leaves few rows elsewhere worth measuring.
            for turn in range(2 * self.n_cells):
                cell, count = (home[0] + turn) % self.n_cells, 0
                for q in range(batch.n_queries):
                    if (home[q] == cell) == (turn < self.n_cells):
                        probes[count].query = &batch.queries[q]
                        count += enter(
                            &batch.space, &layout, &self.cells[cell], &s, &probes[count],
                            lines + count * line,
                        )
                if not count:
                    continue
                n_done = 0
                if turn < self.n_cells and group_count(batch.queries.best.k):
                    n_done = _prime(&batch, &layout, &self.cells[cell], probes, lines, count, sums)
                _scan(&batch, &layout, &self.cells[cell], probes, lines, count, n_done, sums)
            if not stopped(&batch.watch):
                close_batch(&batch)


cdef Scratch _scratch(list owner, int64_t d) except *:
    cdef int64_t n = d + 2 * LANES
    return Scratch(
        <double*>scratch(owner, 8 * n), <float*>scratch(owner, 4 * n),
        <int32_t*>scratch(owner, 4 * n), d,
    )


cdef inline uint64_t _wanted(const Layout* layout, const Notes* notes, int32_t k) noexcept nogil:
    """A bit for each row of the panel that is neither padding nor a surplus copy."""
    cdef uint64_t wanted = 0
    cdef int64_t at
    for at from 0 <= at < layout.width by LANES:
        wanted |= <uint64_t>less(load(<const int32_t*>notes.copies + at), splat(k)) << at
    return wanted


cdef inline void _multiply(
    const Layout* layout, const uint8_t* lines, const uint8_t* panel, char* sums, int64_t step
) noexcept nogil:
    """A tile of queries times a panel. Their sums lie `step` words apart."""
    if layout.is_manhattan:
        multiply(
            <const int64_t*>lines, layout.depth, 1, TILE_ROWS, <const int64_t*>panel,
            panel_width(8), layout.depth, <int64_t*>sums, step, False,
        )
    else:
        multiply(
            <const int32_t*>lines, layout.depth, 1, TILE_ROWS, <const int32_t*>panel,
            panel_width(4), layout.depth, <int32_t*>sums, step, False,
        )


cdef inline void _sift(
    const Space* space, const Layout* layout, const Cell* cell, int64_t first, const Notes* notes,
    Probe* probe, const char* sums, uint64_t wanted,
) noexcept nogil:
    """Measure the wanted rows, of the panel that starts at row `first`, while they pass."""
    cdef uint64_t mask = wanted & passing(layout, notes, probe, sums)
    cdef int64_t at
    while mask:
        at = next_row(layout, notes, probe, sums, mask)
        mask ^= 1ULL << at
        if measure(space, probe.query, cell.rows[first + at]):
            aim(space, cell, probe)
            if mask:
                mask &= passing(layout, notes, probe, sums)


cdef int64_t _prime(
    Batch* batch, const Layout* layout, const Cell* cell, Probe* probes, const uint8_t* lines,
    int64_t n_probes, char* sums,
) noexcept nogil:
    """Scan a cell's first rows for queries that have met none yet, and return their number."""
    cdef uint64_t[PRIMED_ROWS] wanted
    cdef int64_t q, i, p, word = layout.word, width = layout.width
    cdef int64_t n_panels = min(
        (min(cell.n_rows, <int64_t>PRIMED_ROWS) - 1) // width, PRIMED_BYTES // layout.panel_bytes
    ) + 1
    cdef Notes notes
    for p in range(n_panels):
        notes = notes_of(layout, cell.panels + p * layout.panel_bytes)
        wanted[p] = _wanted(layout, &notes, probes.query.best.k)
    for q from 0 <= q < n_probes by TILE_ROWS:
        if stopped(&batch.watch):
            break
        for p in range(n_panels):
            _multiply(
                layout, lines + q * layout.depth * word, cell.panels + p * layout.panel_bytes,
                sums + p * width * word, n_panels * width,
            )
        for i in range(min(<int64_t>TILE_ROWS, n_probes - q)):
            _prime_one(
                &batch.space, layout, cell, &probes[q + i], sums + i * n_panels * width * word,
                wanted, n_panels,
            )
    return n_panels * width


cdef inline void _prime_one(
    const Space* space, const Layout* layout, const Cell* cell, Probe* probe, const char* sums,
    const uint64_t* wanted, int64_t n_panels,
) noexcept nogil:
    cdef uint64_t[PRIMED_ROWS] left
    cdef int32_t[PRIMED_ROWS] picks
    cdef int64_t p, i, n = 0, k = probe.query.best.k, width = layout.width
    cdef uint64_t mask
    cdef Notes notes
    probe.limit = guess(layout, cell, probe, sums, n_panels)
    for p in range(n_panels):
        notes = notes_of(layout, cell.panels + p * layout.panel_bytes)
        mask = wanted[p] & passing(layout, &notes, probe, sums + p * width * layout.word)
        left[p] = wanted[p]
        while mask and n < 2 * k:
            picks[n] = cell.rows[p * width + lowest_bit(mask)]
            left[p] ^= mask & -mask
            mask &= mask - 1
            n += 1
    for i in range(n):
        measure(space, probe.query, picks[i])
    aim(space, cell, probe)
    for p in range(n_panels):
        notes = notes_of(layout, cell.panels + p * layout.panel_bytes)
        _sift(
            space, layout, cell, p * width, &notes, probe, sums + p * width * layout.word, left[p]
        )


cdef void _scan(
    Batch* batch, const Layout* layout, const Cell* cell, Probe* probes, const uint8_t* lines,
    int64_t n_probes, int64_t start, char* sums,
) noexcept nogil:
    cdef int64_t first, q, i, ahead, width = layout.width
    cdef int64_t n_ahead = layout.panel_bytes // 64 * TILE_ROWS // n_probes + 1
    cdef const uint8_t* panel = cell.panels + start // width * layout.panel_bytes
    cdef uint64_t wanted
    cdef Notes notes
    for first from start <= first < cell.n_rows by width:
        if stopped(&batch.watch):
            return
        notes, ahead = notes_of(layout, panel), layout.panel_bytes
        wanted = _wanted(layout, &notes, probes.query.best.k)
        for q from 0 <= q < (n_probes if wanted else 0) by TILE_ROWS:
            if n_probes > 4 * TILE_ROWS:
                for _ in range(n_ahead):
                    prefetch(panel + ahead)
                    ahead += 64
            _multiply(layout, lines + q * layout.depth * layout.word, panel, sums, width)
            for i in range(min(<int64_t>TILE_ROWS, n_probes - q)):
                _sift(
                    &batch.space, layout, cell, first, &notes, &probes[q + i],
                    sums + i * TILE_VECTORS * VECTOR_BYTES, wanted,
                )
        panel += layout.panel_bytes
