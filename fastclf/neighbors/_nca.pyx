"""The objective of neighbourhood components analysis (Goldberger et al., 2005), a panel at a time.

Row i picks row j with probability p[i, j], in proportion to exp(-|z[i] - z[j]|^2), and is right
with probability p[i]. With w[i, j] = p[i, j] * (same class - p[i]), the gradient of sum(p[i]) is

    2 * (w z + w' z - z * (the column sums of w))

Only the rows j that are near some row of the panel are kept, so most need just their distance.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from fastclf._core.elementary cimport constant, exponential
from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.panels cimport (
    PANEL_SIZE, TILE_ROWS, TILE_VECTORS, aligned, multiply, pack, panel_width, product,
)
from fastclf._core.simd cimport (
    WIDE_LANES, add, less, load, maximum, mul, store, sub, vd, where_equal,
)
from fastclf._core.watch cimport Watch, stopped, watch

cdef enum:
    REACH = 12  # half the gap in squared distance beyond which a row is never picked: exp(-24)
    GROUP = 48  # kept rows in one product
    DEPTH = 256

cdef struct Pass:
    const double* z  # a row ends with a 1, which sums w for free, and is padded
    const double* half_norms
    const int32_t* y
    int64_t n_rows
    int64_t depth
    int64_t step
    double* sums  # w z + w' z, and the column sums of w
    # The panel's rows.
    int64_t first
    int64_t n
    double* panel
    double[PANEL_SIZE] nearest
    # The rows near them, each with a line of one value per row of the panel.
    int32_t* kept
    int64_t n_kept
    double* lines
    double* group


def add_rows(z, half_norms, y, int64_t depth, sums, room, int64_t start, int64_t stop, job):
    """Add these rows' part of `sums`, and return their sum of p[i]. `room` is from `make_room`."""
    cdef Pass s
    cdef Watch w = watch(job)
    cdef int64_t width = panel_width(8)
    cdef double total = 0
    s.z, s.half_norms = <const double*>address(z), <const double*>address(half_norms)
    s.y, s.sums = <const int32_t*>address(y), <double*>address(sums)
    s.n_rows, s.depth, s.step = len(z), depth, z.shape[1]
    s.panel = <double*>aligned(address(room))
    s.group = s.panel + s.step * width
    s.lines = s.group + GROUP * s.step
    s.kept = <int32_t*>(s.lines + (s.n_rows + TILE_ROWS) * width)
    with nogil:
        while start < stop and not stopped(&w):
            s.first, s.n = start, min(width, stop - start)
            _find_near(&s)
            total += _weigh(&s)
            _spread(&s)
            start += width
    return total


def make_room(z):
    n_rows, step = z.shape
    return np.empty((n_rows + TILE_ROWS + step) * (panel_width(8) + 1) + GROUP * step + 8)


cdef void _find_near(Pass* s) noexcept nogil:
    """Keep z[i] . z[j] - |z[j]|^2 / 2 for each j that is within reach of the nearest so far."""
    cdef int64_t at, j, v, n, n_kept = 0, width = panel_width(8)
    cdef vd[TILE_VECTORS] best
    cdef double[PANEL_SIZE] tile_line
    cdef double* tile
    cdef uint32_t is_near
    cdef vd x
    pack(s.z + s.first * s.step, s.step, 1, s.n, s.depth, s.panel)
    for v in range(width):
        tile_line[v] = -1e300 if v < s.n else INFINITY  # nothing is near an empty lane
    for v in range(TILE_VECTORS):
        best[v] = load(<const double*>tile_line + v * WIDE_LANES)
    for at from 0 <= at < s.n_rows by TILE_ROWS:
        n, tile = min(<int64_t>TILE_ROWS, s.n_rows - at), s.lines + n_kept * width
        multiply(
            s.z + at * s.step, s.step, 1, n, <const double*>s.panel, width, s.depth, tile, width,
            False,
        )
        for j in range(at, at + n):
            if s.first <= j < s.first + s.n:
                tile[j - s.first] = -INFINITY
            is_near = 0
            for v in range(TILE_VECTORS):
                x = sub(load(<const double*>tile + v * WIDE_LANES), constant(s.half_norms[j]))
                is_near |= less(sub(best[v], x), constant(REACH))
                best[v] = maximum(x, best[v])
                store(s.lines + n_kept * width + v * WIDE_LANES, x)
            s.kept[n_kept] = <int32_t>j
            n_kept, tile = n_kept + (is_near != 0), tile + width
    for v in range(TILE_VECTORS):
        store(&s.nearest[v * WIDE_LANES], best[v])
    s.n_kept = n_kept


cdef double _weigh(Pass* s) noexcept nogil:
    """Turn the lines into w, and return the sum of p[i]."""
    cdef int64_t at, r, n_kept = 0, width = panel_width(8)
    cdef double[PANEL_SIZE] labels, totals, rights
    cdef double* line
    cdef double result = 0
    cdef uint32_t is_near
    cdef vd x, same
    for r in range(width):
        labels[r], totals[r], rights[r] = s.y[s.first + min(r, s.n - 1)], 0, 0
    for at in range(s.n_kept):
        line, is_near = s.lines + at * width, 0
        for r from 0 <= r < width by WIDE_LANES:
            is_near |= less(sub(_at(s.nearest, r), _at(line, r)), constant(REACH))
        if is_near:
            for r from 0 <= r < width by WIDE_LANES:
                x = exponential(mul(constant(2), sub(_at(line, r), _at(s.nearest, r))))
                same = where_equal(_at(labels, r), constant(s.y[s.kept[at]]), x, constant(0))
                store(&totals[r], add(_at(totals, r), x))
                store(&rights[r], add(_at(rights, r), same))
                store(s.lines + n_kept * width + r, x)
            s.kept[n_kept], n_kept = s.kept[at], n_kept + 1
    for r in range(width):
        totals[r] = 1 / totals[r] if r < s.n else 0
        rights[r] *= totals[r]
        result += rights[r]
    for at in range(n_kept):
        line = s.lines + at * width
        for r from 0 <= r < width by WIDE_LANES:
            same = where_equal(_at(labels, r), constant(s.y[s.kept[at]]), constant(1), constant(0))
            store(line + r, mul(mul(_at(line, r), _at(totals, r)), sub(same, _at(rights, r))))
    s.n_kept = n_kept
    return result


cdef inline vd _at(const double* values, int64_t at) noexcept nogil:
    return load(values + at)


cdef void _spread(Pass* s) noexcept nogil:
    cdef int64_t at, i, j, n, step = s.step, width = panel_width(8)
    cdef const double* lines
    cdef double* row
    memset(s.panel, 0, s.depth * width * sizeof(double))  # now for the panel's rows of w z
    for at from 0 <= at < s.n_kept by GROUP:
        n, lines = min(<int64_t>GROUP, s.n_kept - at), s.lines + at * width
        for i in range(n):
            memcpy(s.group + i * step, s.z + s.kept[at + i] * step, step * sizeof(double))
        _product(s.group, 1, step, s.depth, lines, width, n, s.panel, True)
        _product(lines, width, 1, n, s.z + s.first * step, step, s.n, s.group, False)
        for i in range(n):
            row = s.sums + s.kept[at + i] * step
            for j from 0 <= j < step by WIDE_LANES:
                store(row + j, add(_at(row, j), _at(s.group, i * step + j)))
    for i in range(s.n):
        for j in range(s.depth):
            s.sums[(s.first + i) * step + j] += s.panel[j * width + i]


cdef void _product(
    const double* left, int64_t row_step, int64_t depth_step, int64_t n_rows, const double* right,
    int64_t n_columns, int64_t depth, double* out, bint adds,
) noexcept nogil:
    product(
        left, row_step, depth_step, n_rows, right, n_columns, n_columns, depth, out, n_columns, adds
    )


def multiply_rows(A, B, out, int64_t start, int64_t stop):
    """These rows of A @ B. A has any steps; the rows of B and `out` are whole vectors."""
    cdef Matrix a = view(A), b = view(B)
    cdef double* result = <double*>address(out)
    cdef int64_t at
    with nogil:
        for at from 0 <= at < a.n_columns by DEPTH:
            _product(
                <const double*>a.values + start * a.row_step + at * a.column_step, a.row_step,
                a.column_step, stop - start, <const double*>b.values + at * b.n_columns,
                b.n_columns, min(<int64_t>DEPTH, a.n_columns - at), result + start * b.n_columns,
                at > 0,
            )
