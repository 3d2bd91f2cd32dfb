"""The scan for many columns: bytes give a lower bound, and rows that pass it are measured.

Euclidean. Let x and q round to x' and q', within e and f. If |x - q| <= r, then
|x' - q'| <= r + e + f, so that with a = r + f

    (|x'|^2 - e^2) - 2 e a - 2 x'.q'  <=  a^2 - |q'|^2.

For a distant query f is large, and it is better to start from |x' - q| <= r + e and use
x'.q <= x'.q' + |x'| f. That gives the same test with a = r + f |x'| / e, and r^2 - |q|^2 on the
right. Cosine is Euclidean on unit vectors.

Manhattan. Clipping splits each gap into a part within the bytes' range and a part beyond it, so

    |x' - q'| + |excess of x - excess of q| - e  <=  r + f.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.matrix cimport address
from fastclf._core.panels cimport TILE_ROWS, TILE_VECTORS, multiply, panel_width
from fastclf._core.simd cimport (
    DOT_BYTES_MAX, LANES, VECTOR_BYTES, WIDE_LANES, absolute, add, as_real, bit_or, fma, less,
    load, load_wide, lowest_bit, maximum, mul, prefetch, splat, store, sub, to_float, total, vd, vf,
)
from fastclf._core.watch cimport stopped
from fastclf.neighbors.batch cimport Batch, Query, close_batch, measure, open_batch, scratch
from fastclf.neighbors.cells cimport Cell, Layout, Notes, layout_of, notes_of, pack_cell
from fastclf.neighbors.distance cimport COSINE, MANHATTAN, Space, space_of
from fastclf.neighbors.priming cimport first_limit, group_count
from fastclf.neighbors.rounding cimport (
    LENGTH_PER_ERROR, Rounded, Scratch, centre_row, round_clipped, round_scaled, squared_length,
    to_bytes,
)

cdef enum:
    PRIMED_ROWS = 1024
    PRIMED_BYTES = 1 << 19  # of panels, which each tile of queries reads in turn

# A query within one cell.
cdef struct Probe:
    float slope  # -2 a
    float scale  # of -2 q'
    float limit  # the right side
    int32_t shift  # takes the rows' offset out of a dot product
    double square  # |q|^2
    Rounded rounded
    Query* query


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
                        count += _enter(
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


cdef inline double _radius(const Space* space, const Cell* cell, const Query* query) noexcept nogil:
    """The true distance, in the cell's unit, beyond which no row measures as near as the k-th."""
    cdef double worst = query.best.worst.distance
    if space.kind == COSINE:
        return (sqrt(2 * worst) * (1 + 1e-6) + 1e-10) * cell.per_unit
    return worst * cell.per_unit * (1 + (space.X.n_columns + 16) * 2.3e-16)


cdef inline void _aim(const Space* space, const Cell* cell, Probe* probe) noexcept nogil:
    """Set the probe's side of the test from its query's k-th distance."""
    cdef double a, limit, r = _radius(space, cell, probe.query), f = probe.rounded.error
    cdef double square = probe.rounded.square
    if space.kind == MANHATTAN:
        probe.limit = (r + f) * (1 + 1e-6)
        return
    if r > 2:  # the unit is a typical row's length
        a, limit, square = r + f * LENGTH_PER_ERROR, r * r, probe.square
    else:
        a, limit = r + f, (r + f) * (r + f)
    limit += (limit + square) * (space.X.n_columns + 16) * 2.3e-16 - square
    if not a < 1e17:
        probe.slope, probe.limit = 0, INFINITY
        return
    # The second part covers the rounding of 2 x'.q'.
    probe.slope = -2 * (a + 1e-6 * (a + sqrt(probe.rounded.square) * LENGTH_PER_ERROR))
    probe.limit = limit + 1e-6 * fabs(limit) + 1e-30


cdef bint _enter(
    const Space* space, const Layout* layout, const Cell* cell, Scratch* s, Probe* probe,
    uint8_t* line,
) noexcept nogil:
    """Round a query for this cell, unless the cell's box is too far away."""
    cdef vf value, gap, zero = splat(<float>0), gaps = zero
    cdef int64_t j
    centre_row(&probe.query.row, cell.centre, cell.per_unit, s)
    probe.square = squared_length(s)
    for j from 0 <= j < s.n_columns by LANES:
        value = load(<const float*>s.narrow + j)
        gap = maximum(
            sub(load(<const float*>cell.lows + j), value),
            sub(value, load(<const float*>cell.highs + j)),
        )
        gap = maximum(gap, zero)
        gaps = add(gaps, gap) if layout.is_manhattan else fma(gap, gap, gaps)
    cdef double least = total(gaps) if layout.is_manhattan else sqrt(total(gaps))
    cdef double rounding = 1e-4 * sqrt(probe.square) + 1e-15
    if INFINITY > least > 1.003 * _radius(space, cell, probe.query) + rounding:
        return False
    probe.rounded = round_clipped(s) if layout.is_manhattan else round_scaled(s, 127)
    to_bytes(s, 128 if layout.is_manhattan else 0, layout.depth * layout.word, line)
    probe.scale = -2 * probe.rounded.scale
    probe.shift = probe.rounded.level_sum * (DOT_BYTES_MAX // 2 + 1)
    _aim(space, cell, probe)
    return True


cdef inline vf _euclidean(
    const Notes* notes, const Probe* probe, const int32_t* dots, int64_t at
) noexcept nogil:
    cdef vf product = to_float(sub(load(dots + at), splat(probe.shift)))
    cdef vf bias = load(<const float*>notes.bias + at)
    cdef vf rest = fma(load(<const float*>notes.error + at), splat(probe.slope), bias)
    return fma(mul(product, load(<const float*>notes.scale + at)), splat(probe.scale), rest)


cdef inline vd _manhattan(
    const Notes* notes, const Probe* probe, const int64_t* sums, int64_t at
) noexcept nogil:
    # Under the exponent of 2^52, a float's low bits count in ones.
    cdef vd inside = as_real(bit_or(load(sums + at), splat(<int64_t>(1075LL << 52))))
    cdef vd beyond = sub(load_wide(<const float*>notes.bias + at), splat(probe.rounded.excess))
    inside = sub(inside, splat(<double>(1LL << 52)))
    return add(inside, sub(absolute(beyond), load_wide(<const float*>notes.error + at)))


cdef inline uint64_t _passing(
    const Layout* layout, const Notes* notes, const Probe* probe, const void* sums
) noexcept nogil:
    """A bit for each row of the panel that the test does not rule out. NaN rules nothing out."""
    cdef uint64_t out = 0
    cdef int64_t v
    if layout.is_manhattan:
        for v in range(TILE_VECTORS):
            out |= <uint64_t>less(
                splat(<double>probe.limit),
                _manhattan(notes, probe, <const int64_t*>sums, v * WIDE_LANES),
            ) << v * WIDE_LANES
        return ~out & (~0ULL >> 64 - TILE_VECTORS * WIDE_LANES)
    for v in range(TILE_VECTORS):
        out |= <uint64_t>less(
            splat(probe.limit), _euclidean(notes, probe, <const int32_t*>sums, v * LANES)
        ) << v * LANES
    return ~out & (~0ULL >> 64 - TILE_VECTORS * LANES)


cdef inline int64_t _next_row(
    const Layout* layout, const Notes* notes, const Probe* probe, const void* sums, uint64_t mask
) noexcept nogil:
    """One of the passing rows: where measuring is dear, the likeliest, to rule out the others."""
    cdef int64_t at, best = lowest_bit(mask)
    if layout.depth * layout.word < 256 or not mask & (mask - 1):
        return best
    cdef double bound, least = INFINITY
    while mask:
        at = lowest_bit(mask)
        mask &= mask - 1
        if layout.is_manhattan:
            bound = (<const int64_t*>sums)[at] + fabs(notes.bias[at] - probe.rounded.excess)
        else:
            bound = (<const int32_t*>sums)[at] - <double>probe.shift
            bound = notes.bias[at] + bound * notes.scale[at] * probe.scale
        if bound < least:
            least, best = bound, at
    return best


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
    cdef uint64_t mask = wanted & _passing(layout, notes, probe, sums)
    cdef int64_t at
    while mask:
        at = _next_row(layout, notes, probe, sums, mask)
        mask ^= 1ULL << at
        if measure(space, probe.query, cell.rows[first + at]):
            _aim(space, cell, probe)
            if mask:
                mask &= _passing(layout, notes, probe, sums)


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
    probe.limit = _guess(layout, cell, probe, sums, n_panels)
    for p in range(n_panels):
        notes = notes_of(layout, cell.panels + p * layout.panel_bytes)
        mask = wanted[p] & _passing(layout, &notes, probe, sums + p * width * layout.word)
        left[p] = wanted[p]
        while mask and n < 2 * k:
            picks[n] = cell.rows[p * width + lowest_bit(mask)]
            left[p] ^= mask & -mask
            mask &= mask - 1
            n += 1
    for i in range(n):
        measure(space, probe.query, picks[i])
    _aim(space, cell, probe)
    for p in range(n_panels):
        notes = notes_of(layout, cell.panels + p * layout.panel_bytes)
        _sift(
            space, layout, cell, p * width, &notes, probe, sums + p * width * layout.word, left[p]
        )


cdef inline float _guess(
    const Layout* layout, const Cell* cell, const Probe* probe, const char* sums, int64_t n_panels
) noexcept nogil:
    """A limit that about k rows pass. It decides which are measured first, not the answer."""
    cdef double[PRIMED_ROWS] wide
    cdef float* narrow = <float*>wide
    cdef int64_t p, at, first, width = layout.width, k = probe.query.best.k
    cdef Notes notes
    for p in range(n_panels):
        notes, first = notes_of(layout, cell.panels + p * layout.panel_bytes), p * width
        if layout.is_manhattan:
            for at from 0 <= at < width by WIDE_LANES:
                store(&wide[first + at], _manhattan(&notes, probe, <int64_t*>sums + first, at))
        else:
            for at from 0 <= at < width by LANES:
                store(narrow + first + at, _euclidean(&notes, probe, <int32_t*>sums + first, at))
    if layout.is_manhattan:
        return first_limit(<const double*>wide, n_panels * width, k) + 1
    return first_limit(<const float*>narrow, n_panels * width, k)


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
