# The forward and backward pass of some rows. layout.py describes how the weights lie.
#
# A row of inputs ends with a 1, so the intercepts are one more row of weights.

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.elementary cimport exponential_of, hyperbolic_tangent, reals
from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.panels cimport TILE_ROWS, aligned, product, product_picked
from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, VECTOR_BYTES, absolute, add, divide, fma, largest, load, maximum, minimum, mul,
    prefetch, real, splat, store, sub, total, vd, vf, where_equal, where_less,
)

cdef enum:
    IDENTITY, LOGISTIC, TANH, RELU  # as in `layout.ACTIVATIONS`

cdef enum:
    LONG_ROW = 256

cdef struct Layer:
    int64_t n_in
    int64_t n_out
    int64_t in_step
    int64_t out_step
    int64_t offset  # of its weights among all
    void* inputs  # by row of the batch; NULL for sparse rows
    void* outputs
    void* deltas  # the loss's derivatives by the outputs before their activation
    void* transposed  # n_out rows of weights, for the backward pass

cdef struct Divisor:  # of a softmax: factor * exp(exponent)
    double exponent
    double factor

cdef struct Net:
    Matrix X
    Layer* layers
    int64_t n_layers
    void* weights
    int activation
    double dropout


cdef inline void* allocate(list owned, int64_t n_bytes) except NULL:
    """Zeros that live as long as `owned`."""
    import numpy
    owned.append(numpy.zeros(n_bytes + VECTOR_BYTES, numpy.uint8))
    return aligned(address(owned[len(owned) - 1]))


cdef inline Net open_net(
    list owned, object layout, object weights, object X, int64_t n_rows, bint learns
) except *:
    """With room for `n_rows` rows at a time."""
    cdef int64_t k, n_layers = len(layout.sizes) - 1, size = weights.itemsize
    cdef Layer* layers = <Layer*>allocate(owned, n_layers * sizeof(Layer))
    cdef Net net = Net(view(X), layers, n_layers, address(weights), layout.activation, 0)
    cdef Layer* layer
    for k in range(n_layers):
        layer = layers + k
        layer.n_in, layer.n_out = layout.sizes[k], layout.sizes[k + 1]
        layer.in_step, layer.out_step = layout.steps[k], layout.steps[k + 1]
        layer.offset = layout.offsets[k]
        layer.outputs = allocate(owned, n_rows * layer.out_step * size)
        if k:
            layer.inputs = layers[k - 1].outputs
        elif not net.X.row_starts:
            layer.inputs = allocate(owned, n_rows * layer.in_step * size)
        if learns:
            layer.deltas = allocate(owned, n_rows * layer.out_step * size)
            if k:
                layer.transposed = allocate(owned, layer.n_out * layer.in_step * size)
    return net


cdef inline double stored_value(const Matrix* X, int64_t at) noexcept nogil:
    return (<const float*>X.values)[at] if X.is_float32 else (<const double*>X.values)[at]


cdef inline reals flushed(reals x) noexcept nogil:
    """Zero in place of values whose products would be subnormal, and many times slower."""
    if reals is vf:
        return where_less(absolute(x), splat(<float>1e-17), splat(<float>0), x)
    else:
        return where_less(absolute(x), splat(<double>1e-100), splat(<double>0), x)


cdef inline void forward(
    reals zero, const Net* net, const real* weights, const int32_t* rows, int64_t first,
    int64_t stop, uint64_t seed,
) noexcept nogil:
    """Fill the outputs of these positions in the batch. `rows` has X's row for each."""
    cdef const Layer* layer
    cdef int64_t k, i
    cdef real* out
    if real is float and reals is vf or real is double and reals is vd:
        for k in range(net.n_layers):
            layer = net.layers + k
            out = <real*>layer.outputs + first * layer.out_step
            if not layer.inputs:
                for i in range(stop - first):
                    _multiply_sparse(zero, net, weights, rows[first + i], out + i * layer.out_step)
            elif k == 0 and layer.n_in >= LONG_ROW and net.X.is_float32 == (sizeof(real) == 4):
                _multiply_long(net, weights, rows, first, stop)
            else:
                if k == 0:
                    _gather(&net.X, rows, first, stop, <real*>layer.inputs, layer.in_step)
                product(
                    <const real*>layer.inputs + first * layer.in_step, layer.in_step, 1,
                    stop - first, weights + layer.offset, layer.out_step, layer.n_out,
                    layer.n_in + 1, out, layer.out_step, False,
                )
            if k < net.n_layers - 1:
                _activate(zero, net.activation, out, (stop - first) * layer.out_step)
                for i in range(stop - first):
                    if net.dropout:
                        _drop(net, k, first + i, seed, out + i * layer.out_step)
                    out[i * layer.out_step + layer.n_out] = 1


cdef inline void _gather(
    const Matrix* X, const int32_t* rows, int64_t first, int64_t stop, real* inputs, int64_t step
) noexcept nogil:
    cdef int64_t i, j, n = X.n_columns, size = 4 if X.is_float32 else 8
    cdef const char* values = <const char*>X.values
    for i in range(first - 8, stop):
        if i + 8 < stop:
            for j from 0 <= j < min(n * size + 63, 512) by 64:
                prefetch(values + rows[i + 8] * n * size + j)
        if i >= first:
            if size == sizeof(real):
                memcpy(inputs + i * step, values + rows[i] * n * size, n * size)
            else:
                for j in range(n):
                    inputs[i * step + j] = <real>stored_value(X, rows[i] * n + j)
            inputs[i * step + n] = 1


cdef inline void _multiply_long(
    const Net* net, const real* weights, const int32_t* rows, int64_t first, int64_t stop
) noexcept nogil:
    """The product reads long rows where they lie, which hides the wait for memory."""
    cdef const Layer* layer = net.layers
    cdef int64_t at, i, end, step = layer.out_step
    cdef real* out = <real*>layer.outputs
    for at from first <= at < stop by 2 * TILE_ROWS:
        end = min(at + 2 * TILE_ROWS, stop)
        for i in range(at, end):
            memcpy(out + i * step, weights + layer.n_in * step, step * sizeof(real))
        product_picked(
            <const real*>net.X.values, rows + at, layer.n_in, 1, end - at, weights, step,
            layer.n_out, layer.n_in, out + at * step, step, True,
        )
        if layer.deltas:
            _gather(&net.X, rows, at, end, <real*>layer.inputs, layer.in_step)


cdef inline void _multiply_sparse(
    reals zero, const Net* net, const real* weights, int64_t row, real* out
) noexcept nogil:
    cdef int64_t at, j, step = net.layers.out_step, lanes = VECTOR_BYTES // sizeof(real)
    cdef const real* line
    cdef reals value
    if real is float and reals is vf or real is double and reals is vd:
        memcpy(out, weights + net.layers.n_in * step, step * sizeof(real))
        for at in range(net.X.row_starts[row], net.X.row_starts[row + 1]):
            line, value = weights + net.X.columns[at] * step, splat(<real>stored_value(&net.X, at))
            for j from 0 <= j < net.layers.n_out by lanes:
                store(out + j, fma(load(line + j), value, load(<const real*>out + j)))


cdef inline void _activate(reals zero, int activation, real* values, int64_t n) noexcept nogil:
    cdef int64_t at, lanes = VECTOR_BYTES // sizeof(real)
    cdef reals x, one
    if real is float and reals is vf or real is double and reals is vd:
        one = splat(<real>1)
        for at from 0 <= at < n by lanes:
            x = load(<const real*>values + at)
            if activation == RELU:
                x = maximum(zero, x)
            elif activation == TANH:
                x = hyperbolic_tangent(x, one)
            elif activation == LOGISTIC:
                x = divide(one, add(one, exponential_of(minimum(splat(<real>36), sub(zero, x)))))
            store(values + at, x)


cdef inline void _drop(
    const Net* net, int64_t k, int64_t position, uint64_t seed, real* values
) noexcept nogil:
    """Zero some of a row's values and scale up the rest. The same arguments pick the same ones."""
    cdef uint64_t bits, state = seed + <uint64_t>(position * net.n_layers + k)
    cdef uint64_t limit = <uint64_t>(net.dropout * 65536)
    cdef real[2] factors = [0, <real>(1 / (1 - net.dropout))]
    cdef int64_t j, r
    state = draw(&state)
    for j from 0 <= j < net.layers[k].n_out by 4:
        bits = draw(&state)
        for r in range(4):
            values[j + r] *= factors[bits >> 16 * r & 0xFFFF >= limit]


cdef inline Divisor softmax(reals zero, const real* scores, int64_t n_out, real* p) noexcept nogil:
    """Set p. A single score is taken against the 0 after it."""
    cdef int64_t j, lanes = VECTOR_BYTES // sizeof(real), n = max(n_out, 2)
    cdef real[LANES] numbers
    cdef reals x, top, sums = zero
    cdef real highest, divisor
    if real is float and reals is vf or real is double and reals is vd:
        for j in range(lanes):
            numbers[j] = j
        top = splat(<real>-INFINITY)
        for j from 0 <= j < n by lanes:
            x = maximum(top, load(scores + j))
            top = where_less(load(<const real*>numbers), splat(<real>(n - j)), x, top)
        highest = largest(top)
        for j from 0 <= j < n by lanes:
            x = exponential_of(sub(load(scores + j), splat(highest)))
            x = where_less(load(<const real*>numbers), splat(<real>(n - j)), x, zero)
            store(p + j, x)
            sums = add(sums, x)
        divisor = total(sums)
        for j from 0 <= j < n by lanes:
            store(p + j, divide(load(<const real*>p + j), splat(divisor)))
        return Divisor(highest, divisor)
    else:
        return Divisor(0, 0)


cdef inline double start_backward(
    reals zero, const Layer* last, int64_t position, int64_t label, real share
) noexcept nogil:
    """Set a row's last deltas for `share` times its log loss, and return that loss."""
    cdef const real* scores = <const real*>last.outputs + position * last.out_step
    cdef real* deltas = <real*>last.deltas + position * last.out_step
    cdef int64_t j, lanes = VECTOR_BYTES // sizeof(real)
    cdef real[LANES] numbers
    cdef reals x
    cdef double loss = 0
    cdef Divisor divisor
    if real is float and reals is vf or real is double and reals is vd:
        label = 1 - label if last.n_out == 1 else label
        divisor = softmax(zero, scores, last.n_out, deltas)
        loss = divisor.exponent + log(divisor.factor) - scores[label]
        for j in range(lanes):
            numbers[j] = j
        for j from 0 <= j < last.n_out by lanes:
            x = load(<const real*>deltas + j)
            x = where_equal(
                load(<const real*>numbers), splat(<real>(label - j)), sub(x, splat(<real>1)), x
            )
            x = where_less(load(<const real*>numbers), splat(<real>(last.n_out - j)), x, zero)
            store(deltas + j, flushed(mul(x, splat(share))))
    return loss


cdef inline void backward(
    reals zero, real _, const Net* net, int64_t first, int64_t stop, uint64_t seed
) noexcept nogil:
    """Carry the last deltas of these positions back to the other layers."""
    cdef int64_t k, i, at, lanes = VECTOR_BYTES // sizeof(real)
    cdef const Layer* layer
    cdef real* deltas
    cdef reals a, x, one, kept
    if real is float and reals is vf or real is double and reals is vd:
        one, kept = splat(<real>1), splat(<real>(1 - net.dropout))
        for k in range(net.n_layers - 1, 0, -1):
            layer, deltas = net.layers + k, <real*>net.layers[k - 1].deltas
            product(
                <const real*>layer.deltas + first * layer.out_step, layer.out_step, 1,
                stop - first, <const real*>layer.transposed, layer.in_step, layer.n_in,
                layer.n_out, deltas + first * layer.in_step, layer.in_step, False,
            )
            for at from first * layer.in_step <= at < stop * layer.in_step by lanes:
                a = mul(load(<const real*>layer.inputs + at), kept)
                x = load(<const real*>deltas + at)
                if net.activation == RELU:
                    x = where_less(zero, a, x, zero)
                elif net.activation == TANH:
                    x = mul(x, sub(one, mul(a, a)))
                elif net.activation == LOGISTIC:
                    x = mul(x, mul(a, sub(one, a)))
                store(deltas + at, flushed(x))
            if net.dropout:
                for i in range(first, stop):
                    _drop(net, k - 1, i, seed, deltas + i * layer.in_step)
