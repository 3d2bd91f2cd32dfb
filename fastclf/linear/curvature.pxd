# Two estimates of the Hessian, whose inverses turn a gradient into a step.
#
# The cheap one is diagonal once the columns are centred. The other has a full block per output,
# summed over rows drawn by importance (Xu et al., 2016), and is kept as its Cholesky factor.

from libc.math cimport exp, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from fastclf._core.panels cimport TILE_ROWS, multiply, panel_width
from fastclf._core.random cimport draw
from fastclf._core.watch cimport Watch, stopped
from fastclf.linear.objective cimport BLOCK_ROWS, Objective, weigh, weight_of, whole_blocks
from fastclf.linear.products cimport add_scaled, dot, row_add, row_dot
from fastclf.linear.vectors cimport prefetch_row, stored_row

cdef struct Curvature:
    const double* means  # of the columns
    const double* squares  # mean squares
    const double* leverages  # by row: how much it can add to a block
    double[2] l2  # on the weights and on the intercepts
    bint fit_intercept
    double bend  # the sum of the rows' curvatures
    double centring  # the share of the means that the intercepts absorb
    double* inverses  # of the diagonal
    double damping  # the share of a typical diagonal that is added to a block's
    int64_t n_drawn  # rows per block
    double* blocks  # outputs x (columns + 1) x whole_blocks(columns + 1)
    double* rows  # room for BLOCK_ROWS + 1 rows of a block


cdef inline void set_diagonal(Curvature* c, int64_t n_columns) noexcept nogil:
    """Estimate the Hessian as if the columns were uncorrelated and all rows equally curved."""
    cdef double bend = c.bend, l2 = c.l2[0], scale
    cdef double share = bend / (bend + c.l2[1]) if c.fit_intercept else 0
    cdef int64_t j
    c.centring = share
    for j in range(n_columns):
        scale = l2 + bend * ((1 + 1e-12) * c.squares[j] - share * c.means[j] * c.means[j])
        c.inverses[j] = (scale > 1e-300) / (scale + 1e-300)


cdef inline void solve_diagonal(const Curvature* c, const Objective* o, double* v) noexcept nogil:
    cdef int64_t j, k, n = o.n_outputs, d = o.X.n_columns
    cdef double* intercepts = v + d * n
    cdef double* moved = c.rows
    cdef double centre = c.centring * intercepts[0], scale
    if n == 1:
        for j in range(d):
            v[j] = c.inverses[j] * (v[j] - centre * c.means[j])
        moved[0] = c.centring * dot(c.means, v, d)
    else:
        memset(moved, 0, n * sizeof(double))
        for j in range(d):
            centre, scale = c.centring * c.means[j], c.inverses[j]
            for k in range(n):
                v[j * n + k] = scale * (v[j * n + k] - centre * intercepts[k])
                moved[k] += centre * v[j * n + k]
    for k in range(n):
        intercepts[k] = intercepts[k] / (c.bend + c.l2[1]) - moved[k]


cdef inline void solve_blocks(const Curvature* c, const Objective* o, double* v) noexcept nogil:
    cdef int64_t j, k, n = o.n_outputs, size = o.X.n_columns + 1, width = whole_blocks(size)
    cdef const double* factor
    cdef double* x = c.rows
    for k in range(n):
        factor = c.blocks + k * size * width
        for j in range(size):
            x[j] = (v[j * n + k] - dot(factor + j * width, x, j)) * factor[j * width + j]
        for j in range(size - 1, -1, -1):
            v[j * n + k] = x[j] * factor[j * width + j]
            add_scaled(x, -v[j * n + k], factor + j * width, j)


cdef inline void _add_rows(
    const double* rows, int64_t count, int64_t size, double* out
) noexcept nogil:
    """out += rows.T @ rows, at least on and below the diagonal."""
    cdef int64_t i, part, height, width = whole_blocks(size), step = panel_width(sizeof(double))
    for i from 0 <= i < size by TILE_ROWS:
        height = min(size - i, <int64_t>TILE_ROWS)
        for part in range((i + height - 1) // step + 1):
            multiply(
                <double*>rows + i, 1, width, height, <double*>rows + part * step, width, count,
                out + i * width + part * step, width, True,
            )


cdef inline void _class_curvatures(
    const Curvature* c, const Objective* o, const double* w, int64_t k
) noexcept nogil:
    """Fill in the multinomial loss's second derivatives by class k's score."""
    cdef int64_t i, d = o.X.n_columns
    cdef double p
    for i in range(d + 1):
        c.rows[i] = w[i * o.n_outputs + k]
    for i in range(o.X.n_rows):
        p = exp(min(0.0, row_dot(stored_row(&o.X, i), c.rows) + c.rows[d] - o.margins[i]))
        o.curvatures[i] = weight_of(o, i) * (p * (1 - p) + 1e-12)


cdef inline void sum_block(
    const Curvature* c, const Objective* o, const double* w, int64_t k, const Watch* watch
) noexcept nogil:
    """Estimate output k's block, from every curved row if there are few."""
    cdef int64_t i, r, n_curved = 0, count = 0, d = o.X.n_columns, width = whole_blocks(d + 1)
    cdef double* block = c.blocks + k * (d + 1) * width
    cdef int64_t[BLOCK_ROWS] drawn
    cdef double[BLOCK_ROWS] pulls
    cdef double importance, bar, factor
    cdef uint64_t seed = 0
    if o.n_outputs > 1:
        _class_curvatures(c, o, w, k)
    else:
        for i from 0 <= i < o.X.n_rows by BLOCK_ROWS:
            weigh(o, i, o.margins + i, pulls, o.curvatures + i)
    for i in range(o.X.n_rows):
        n_curved += o.curvatures[i] > 0
    bar = dot(o.curvatures, c.leverages, o.X.n_rows) / c.n_drawn if n_curved > c.n_drawn else 0
    memset(block, 0, (d + 1) * width * sizeof(double))
    i = 0
    while i < o.X.n_rows and not stopped(watch):
        count = 0
        while i < o.X.n_rows and count < BLOCK_ROWS:
            drawn[count] = i
            importance = o.curvatures[i] * c.leverages[i]
            count += importance > bar * 2.0**-53 * <int64_t>(draw(&seed) >> 11)
            i += 1
        for r in range(count):
            prefetch_row(&o.X, drawn[r])
        memset(c.rows, 0, count * width * sizeof(double))
        for r in range(count):
            factor = sqrt(max(o.curvatures[drawn[r]], bar / c.leverages[drawn[r]]))
            row_add(c.rows + r * width, factor, stored_row(&o.X, drawn[r]))
            c.rows[r * width + d] = factor * c.fit_intercept
        _add_rows(c.rows, count, d + 1, block)
    for i in range(d + 1):
        block[i * width + i] = (1 + 1e-11) * block[i * width + i] + c.l2[i == d]
        block[i * width + i] += c.damping * c.bend * (c.squares[i] if i < d else 1)


cdef inline void factor_block(
    const Curvature* c, const Objective* o, int64_t k, const double* is_free, const Watch* watch
) noexcept nogil:
    """Cholesky in place, with the diagonal inverted. Held weights lose their ties to the rest."""
    cdef int64_t i, j, n = o.n_outputs, size = o.X.n_columns + 1, width = whole_blocks(size)
    cdef double* block = c.blocks + k * size * width
    cdef double* row
    cdef double pivot
    for i in range(size):
        row = block + i * width
        for j in range(i):
            if is_free and not (is_free[i * n + k] and is_free[j * n + k]):
                row[j] = 0
            else:
                row[j] = (row[j] - dot(row, block + j * width, j)) * block[j * width + j]
        pivot = max(row[i] - dot(row, row, i), 1e-12 * row[i])
        row[i] = 1 / sqrt(pivot) if pivot > 1e-300 else 0
        if stopped(watch):
            return
