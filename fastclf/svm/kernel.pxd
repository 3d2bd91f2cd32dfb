# Kernel values between "source" rows and a panel of "target" rows, a block at a time.
#
# A value depends only on its two rows: not on their order, nor on the block that it is part of.

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from fastclf._core.elementary cimport exponential_of, hyperbolic_tangent, reals
from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.panels cimport (
    TILE_ROWS, TILE_VECTORS, aligned, multiply_picked, pack_picked, panel_width,
)
from fastclf._core.simd cimport (
    VECTOR_BYTES, add, fma, load, maximum, minimum, mul, real, splat, store, sub, vd, vf,
)

cdef enum:
    LINEAR, POLYNOMIAL, RBF, SIGMOID, PRECOMPUTED  # as in `kernels.KINDS`

cdef enum:
    BLOCK_ROWS = 24  # sources in a block, which stays in L1
    MAX_WIDTH = 64  # no panel is wider
    FAR = 100000  # gamma * squared norm, from which float64 leaves under 11 digits of a distance

cdef struct Function:
    int kind
    int64_t degree
    double gamma
    double coef0

cdef struct Rows:
    Matrix X  # row-major or canonical CSR; if precomputed, X[source, target] with any steps
    const double* norms  # squared

cdef struct Panel:
    Function function
    Rows sources
    Rows targets
    const int32_t* picks  # the targets in the panel
    int64_t n_picks
    bint is_packed
    bint has_far_target
    void* memory
    void* values  # aligned within `memory`
    int32_t* slots  # CSR: a column's line in `values`; line 0 is all zeros
    double[MAX_WIDTH] norms  # holds `real`s


cdef inline Rows view_rows(object rows) except *:
    return Rows(view(rows.X), <const double*>address(rows.norms))


cdef inline int open_panel(Panel* p, object function, object sources, object targets) except -1:
    """Allocate for `kernels.Rows` of one form and type. `close_panel` must always follow."""
    p.memory = p.slots = NULL
    p.is_packed = False
    p.function = Function(function.code, function.degree, function.gamma, function.coef0)
    p.sources, p.targets = view_rows(sources), view_rows(targets)
    cdef int64_t depth = 0 if p.function.kind == PRECOMPUTED else p.targets.X.n_columns
    if p.targets.X.row_starts:
        p.slots = <int32_t*>calloc(depth, sizeof(int32_t))
        depth = 1 + min(depth, p.targets.X.row_starts[p.targets.X.n_rows])
    p.memory = malloc(depth * TILE_VECTORS * VECTOR_BYTES + VECTOR_BYTES)
    if not p.memory or (p.targets.X.row_starts and not p.slots):
        raise MemoryError
    p.values = aligned(p.memory)
    return 0


cdef inline void close_panel(Panel* p) noexcept nogil:
    free(p.memory)
    free(p.slots)


cdef inline void aim(Panel* p, const int32_t* picks, int64_t n_picks) noexcept nogil:
    """Choose up to `panel_width` targets. They are packed when a value is first computed."""
    p.picks, p.n_picks = picks, n_picks


cdef inline void release(Panel* p) noexcept nogil:
    """Forget the targets, before the next `aim`."""
    cdef const Matrix* X = &p.targets.X
    cdef int64_t r, at
    if p.is_packed and X.row_starts:
        for r in range(p.n_picks):
            for at in range(X.row_starts[p.picks[r]], X.row_starts[p.picks[r] + 1]):
                p.slots[X.columns[at]] = 0
    p.is_packed = False


cdef inline void compute(Panel* p, const int32_t* sources, int64_t n, real* out) noexcept nogil:
    """out[i * panel_width + r] = K(sources[i], picks[r]). The lanes past n_picks are of no use."""
    cdef const Matrix* X = &p.sources.X
    cdef const real* values = <const real*>X.values
    cdef int64_t i, r, width = panel_width(sizeof(real))
    if p.function.kind == PRECOMPUTED:
        for i in range(n):
            for r in range(width):
                out[i * width + r] = values[
                    sources[i] * X.row_step + p.picks[min(r, p.n_picks - 1)] * X.column_step
                ]
        return
    if not p.is_packed:
        _pack(p, <real*>p.values)
    if X.row_starts:
        for i in range(n):
            _multiply_sparse(splat(<real>0), p, sources[i], out + i * width)
    else:
        for i from 0 <= i < n by TILE_ROWS:
            multiply_picked(
                values, sources + i, min(n - i, <int64_t>TILE_ROWS), <const real*>p.values,
                X.n_columns, out + i * width,
            )
    _apply(splat(<real>0), p, sources, n, out)


cdef inline void _pack(Panel* p, real* panel) noexcept nogil:
    cdef const Matrix* X = &p.targets.X
    cdef const real* values = <const real*>X.values
    cdef int64_t r, at, n_lines = 1, width = panel_width(sizeof(real))
    cdef double norm
    p.is_packed, p.has_far_target = True, False
    for r in range(width):
        norm = p.targets.norms[p.picks[min(r, p.n_picks - 1)]]
        (<real*>p.norms)[r] = <real>norm
        p.has_far_target |= p.function.gamma * norm > FAR
    if not X.row_starts:
        pack_picked(values, p.picks, p.n_picks, X.n_columns, panel)
        return
    memset(panel, 0, width * sizeof(real))
    for r in range(p.n_picks):
        for at in range(X.row_starts[p.picks[r]], X.row_starts[p.picks[r] + 1]):
            if not p.slots[X.columns[at]]:
                p.slots[X.columns[at]] = <int32_t>n_lines
                memset(panel + n_lines * width, 0, width * sizeof(real))
                n_lines += 1
            panel[p.slots[X.columns[at]] * width + r] = values[at]


cdef inline void _multiply_sparse(
    reals zero, const Panel* p, int64_t source, real* out
) noexcept nogil:
    cdef const Matrix* X = &p.sources.X
    cdef const real* line
    cdef reals[TILE_VECTORS] sums
    cdef int64_t at, v, lanes = VECTOR_BYTES // sizeof(real)
    if real is float and reals is vf or real is double and reals is vd:
        for v in range(TILE_VECTORS):
            sums[v] = zero
        for at in range(X.row_starts[source], X.row_starts[source + 1]):
            line = <const real*>p.values + p.slots[X.columns[at]] * lanes * TILE_VECTORS
            for v in range(TILE_VECTORS):
                sums[v] = fma(load(line + v * lanes), splat((<real*>X.values)[at]), sums[v])
        for v in range(TILE_VECTORS):
            store(out + v * lanes, sums[v])


cdef inline void _apply(
    reals zero, const Panel* p, const int32_t* sources, int64_t n, real* out
) noexcept nogil:
    """Turn dot products into kernel values."""
    cdef int64_t i, at, degree, lanes = VECTOR_BYTES // sizeof(real), width = lanes * TILE_VECTORS
    cdef reals x, power, gamma, coef0, one, norm
    cdef real* row
    if real is float and reals is vf or real is double and reals is vd:
        gamma, coef0 = splat(<real>p.function.gamma), splat(<real>p.function.coef0)
        one = splat(<real>1)
        if p.function.kind == RBF:
            for i in range(n):
                row, norm = out + i * width, splat(<real>p.sources.norms[sources[i]])
                for at from 0 <= at < width by lanes:
                    x = add(norm, load(<const real*>p.norms + at))
                    x = fma(load(<const real*>row + at), splat(<real>2), sub(zero, x))
                    store(row + at, mul(gamma, x))
                if real is double:
                    if p.has_far_target or p.function.gamma * p.sources.norms[sources[i]] > FAR:
                        _measure_far(p, sources[i], row)
            for at from 0 <= at < n * width by lanes:
                # NaN comes from a query so far away that its norm overflows.
                x = maximum(load(<const real*>out + at), splat(<real>-1000))
                store(out + at, exponential_of(minimum(x, zero)))
        elif p.function.kind == POLYNOMIAL:
            for at from 0 <= at < n * width by lanes:
                x, power = fma(load(<const real*>out + at), gamma, coef0), one
                degree = p.function.degree
                while degree:
                    if degree & 1:
                        power = mul(power, x)
                    x, degree = mul(x, x), degree >> 1
                store(out + at, power)
        elif p.function.kind == SIGMOID:
            for at from 0 <= at < n * width by lanes:
                x = fma(load(<const real*>out + at), gamma, coef0)
                store(out + at, hyperbolic_tangent(x, one))


cdef inline void _measure_far(const Panel* p, int64_t source, double* exponents) noexcept nogil:
    """Far from the centre, norms and dot products cancel: measure near pairs directly."""
    cdef double size, gamma = p.function.gamma
    cdef int64_t r
    for r in range(p.n_picks):
        size = gamma * max(p.sources.norms[source], p.norms[r])
        if size > FAR and not fabs(exponents[r]) > 50 + 1e-10 * size:
            exponents[r] = -gamma * _distance(&p.sources.X, source, &p.targets.X, p.picks[r])


cdef inline double _distance(const Matrix* A, int64_t i, const Matrix* B, int64_t j) noexcept nogil:
    """The squared distance between float64 rows."""
    cdef const double* a = <const double*>A.values
    cdef const double* b = <const double*>B.values
    cdef double difference, total = 0
    cdef int64_t at, a_stop, b_stop
    cdef bint in_a, in_b
    if not A.row_starts:
        for at in range(A.n_columns):
            difference = a[i * A.n_columns + at] - b[j * A.n_columns + at]
            total += difference * difference
        return total
    a_stop, b_stop = A.row_starts[i + 1], B.row_starts[j + 1]
    i, j = A.row_starts[i], B.row_starts[j]
    while i < a_stop or j < b_stop:
        in_a = j == b_stop or (i < a_stop and A.columns[i] <= B.columns[j])
        in_b = i == a_stop or (j < b_stop and B.columns[j] <= A.columns[i])
        difference = (a[i] if in_a else 0) - (b[j] if in_b else 0)
        total += difference * difference
        i, j = i + in_a, j + in_b
    return total
