# The gradient of one block of a layer's weights, and the optimiser's step on it while it is in L1.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf._core.elementary cimport reals
from fastclf._core.panels cimport product, transpose
from fastclf._core.simd cimport (
    LANES, VECTOR_BYTES, add, divide, fma, load, maximum, mul, real, splat, square_root, store,
    total, vd, vf,
)
from fastclf.neural.layers cimport Layer, Net, flushed, stored_value

cdef enum:
    ADAM, MOMENTUM, NESTEROV, GRADIENT  # as in optimiser.py

cdef enum:
    BLOCK_ROWS = 48  # a whole number of tiles and of vectors
    BLOCK_COLUMNS = 64

cdef struct Block:
    int64_t layer
    int64_t row
    int64_t column

cdef struct Rule:
    int method
    double beta_1  # or the momentum
    double beta_2
    double epsilon
    void* means  # of the gradient; or the velocities; or with GRADIENT its sum
    void* squares

cdef struct Entry:
    # A value of a sparse batch, in a list of those that meet the same rows of weights.
    int64_t following  # counted from 1; 0 ends the list
    int32_t position
    int32_t row
    double value

cdef struct Batch:
    const int32_t* rows
    int64_t size
    double rate
    double decay  # alpha over the batch's weight
    Entry* entries
    int64_t* heads


cdef inline void list_entries(const Net* net, const Batch* batch) noexcept nogil:
    cdef int64_t i, at, stop, column, n = 0, n_in = net.layers.n_in
    memset(batch.heads, 0, (n_in // BLOCK_ROWS + 1) * sizeof(int64_t))
    for i in range(batch.size - 1, -1, -1):
        stop = net.X.row_starts[batch.rows[i] + 1]
        for at in range(net.X.row_starts[batch.rows[i]], stop + 1):
            column = net.X.columns[at] if at < stop else n_in
            batch.entries[n] = Entry(
                batch.heads[column // BLOCK_ROWS], <int32_t>i, <int32_t>(column % BLOCK_ROWS),
                stored_value(&net.X, at) if at < stop else 1,
            )
            n += 1
            batch.heads[column // BLOCK_ROWS] = n


cdef inline double update(
    reals zero, const Net* net, const Rule* rule, const Batch* batch, Block block, real* gradient
) noexcept nogil:
    """Step, and return the sum of the squared weights before it. `gradient` is room for a block."""
    cdef const Layer* layer = net.layers + block.layer
    cdef int64_t n_rows = min(<int64_t>BLOCK_ROWS, layer.n_in + 1 - block.row)
    cdef int64_t n_columns = min(<int64_t>BLOCK_COLUMNS, layer.n_out - block.column)
    cdef const real* deltas = <const real*>layer.deltas + block.column
    cdef int64_t i, j, at, lanes = VECTOR_BYTES // sizeof(real)
    cdef const Entry* entry
    cdef real* line
    cdef double squares = 0
    if real is float and reals is vf or real is double and reals is vd:
        if layer.inputs:
            product(
                <const real*>layer.inputs + block.row, 1, layer.in_step, n_rows, deltas,
                layer.out_step, n_columns, batch.size, gradient, BLOCK_COLUMNS, False,
            )
        else:
            memset(gradient, 0, n_rows * BLOCK_COLUMNS * sizeof(real))
            at = batch.heads[block.row // BLOCK_ROWS]
            while at:
                entry = batch.entries + at - 1
                line, at = gradient + entry.row * BLOCK_COLUMNS, entry.following
                for j from 0 <= j < n_columns by lanes:
                    store(line + j, fma(
                        load(deltas + entry.position * layer.out_step + j),
                        splat(<real>entry.value), load(<const real*>line + j),
                    ))
        at = layer.offset + block.row * layer.out_step + block.column
        i = min(n_rows, layer.n_in - block.row)
        squares = _step(
            zero, net, rule, batch.rate, batch.decay, at, layer.out_step, i, n_columns, gradient
        )
        if i < n_rows:  # the intercepts have no penalty
            _step(
                zero, net, rule, batch.rate, 0, at + i * layer.out_step, 0, 1, n_columns,
                gradient + i * BLOCK_COLUMNS,
            )
        mirror(zero, net, block, <const real*>net.weights)
    return squares


cdef inline double _step(
    reals zero, const Net* net, const Rule* rule, double rate, double decay, int64_t first,
    int64_t step, int64_t n_rows, int64_t n_columns, real* gradient,
) noexcept nogil:
    cdef real* weights = <real*>net.weights
    cdef real* means = <real*>rule.means
    cdef real* squares = <real*>rule.squares
    cdef int64_t i, j, at, lanes = VECTOR_BYTES // sizeof(real)
    cdef int method = rule.method
    cdef reals w, g, m, v, beta_1, beta_2, rest_1, rest_2, epsilon, descent, sums = zero
    if real is float and reals is vf or real is double and reals is vd:
        beta_1, rest_1 = splat(<real>rule.beta_1), splat(<real>(1 - rule.beta_1))
        beta_2, rest_2 = splat(<real>rule.beta_2), splat(<real>(1 - rule.beta_2))
        epsilon, descent = splat(<real>rule.epsilon), splat(<real>-rate)
        for i in range(n_rows):
            for j from 0 <= j < n_columns by lanes:
                at = first + i * step + j
                w, m = load(<const real*>weights + at), load(<const real*>means + at)
                g = load(<const real*>gradient + i * BLOCK_COLUMNS + j)
                g, sums = flushed(fma(w, splat(<real>decay), g)), fma(w, w, sums)
                if method == ADAM:
                    m = fma(m, beta_1, mul(g, rest_1))
                    v = fma(mul(g, rest_2), g, mul(load(<const real*>squares + at), beta_2))
                    v = maximum(splat(<real>1e-34), v)
                    store(squares + at, v)
                    w = fma(divide(m, add(square_root(v), epsilon)), descent, w)
                elif method == GRADIENT:
                    m = add(m, g)
                else:
                    g = mul(g, descent)
                    m = fma(m, beta_1, g)
                    w = add(w, fma(m, beta_1, g) if method == NESTEROV else m)
                store(means + at, flushed(m))
                store(weights + at, flushed(w))
        return total(sums)
    else:
        return 0


cdef inline void mirror(
    reals zero, const Net* net, Block block, const real* weights
) noexcept nogil:
    """Bring a block of the transposed weights up to date."""
    cdef const Layer* layer = net.layers + block.layer
    cdef int64_t i, r, lanes = VECTOR_BYTES // sizeof(real)
    cdef real[BLOCK_COLUMNS] zeros
    cdef const real* rows[LANES]
    if real is float and reals is vf or real is double and reals is vd:
        if not layer.transposed:
            return
        memset(zeros, 0, sizeof(zeros))
        weights += layer.offset + block.column
        for i from block.row <= i < min(block.row + BLOCK_ROWS, layer.n_in) by lanes:
            for r in range(lanes):
                rows[r] = weights + (i + r) * layer.out_step if i + r < layer.n_in else &zeros[0]
            transpose(
                zero, <const real**>rows, min(<int64_t>BLOCK_COLUMNS, layer.n_out - block.column),
                <real*>layer.transposed + block.column * layer.in_step + i, layer.in_step,
            )
