# Rows of X against the weights of several classes, always in float64.
#
# A dot product adds column j to partial sum j % PARTS, without fused multiply-add, and then adds
# the partial sums by halves. Dense rows, CSR rows and every instruction set thus round alike, and
# a row that lies on the boundary falls on the same side in all of them.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix
from fastclf._core.simd cimport (
    WIDE_LANES,
    add,
    load,
    load_tail,
    load_wide,
    maximum,
    minimum,
    mul,
    prefetch,
    real,
    splat,
    store,
    sub,
    total,
    vd,
)

cdef enum:
    PARTS = 8
    LINE_BYTES = 64
    BLOCK = 256  # columns whose weights stay in the cache while each class takes its turn

cdef struct Row:
    const void* values  # when dense: float64, padded with zeros to a multiple of PARTS
    const int32_t* columns  # NULL when dense
    int64_t length
    bint is_float32

# For dense rows, each class's weights are contiguous and padded like the row. For CSR any steps
# work, and a `class_step` of 1 is fastest.
cdef struct Layout:
    int64_t n_classes
    int64_t class_step
    int64_t column_step

# The size of a tile is a number of classes that the C compiler knows.
ctypedef struct One:
    char[1] classes
ctypedef struct Two:
    char[2] classes
ctypedef struct Four:
    char[4] classes
ctypedef fused tile:
    One
    Two
    Four


cdef inline int64_t padded(int64_t n) noexcept nogil:
    return (n + PARTS - 1) & -PARTS


cdef inline double* aligned(void* memory) noexcept nogil:
    """The first cache line that starts in `memory`, which needs LINE_BYTES to spare."""
    return <double*>(<char*>memory + (-<size_t>memory & (LINE_BYTES - 1)))


cdef inline double shrunk(double weight, double threshold) noexcept nogil:
    """`weight` moved towards zero by `threshold`, but not past it."""
    return weight - min(max(weight, -threshold), threshold)


cdef inline double value_at(const void* values, bint is_float32, int64_t i) noexcept nogil:
    return (<const float*>values)[i] if is_float32 else (<const double*>values)[i]


cdef inline void widen(const real* values, int64_t n, double* out) noexcept nogil:
    """Only whole vectors are stored: loading one back from separate values would stall."""
    cdef int64_t j = 0
    while j + WIDE_LANES <= n:
        store(out + j, load_wide(values + j))
        j += WIDE_LANES
    if j < n:
        store(out + j, load_tail(values + j, n - j))


cdef inline void copy_weights(const Matrix* coef, double* out, Layout to) noexcept nogil:
    cdef int64_t block, k, j
    cdef Matrix m = coef[0]
    for block in range((m.n_columns + BLOCK - 1) // BLOCK):
        for k in range(m.n_rows):
            for j in range(block * BLOCK, min((block + 1) * BLOCK, m.n_columns)):
                out[k * to.class_step + j * to.column_step] = value_at(
                    m.values, m.is_float32, k * m.row_step + j * m.column_step
                )


cdef inline Row stored_row(const Matrix* X, int64_t i) noexcept nogil:
    """Row i as it lies in X, which is CSR or in C order."""
    cdef int64_t start = X.row_starts[i] if X.row_starts else i * X.n_columns
    cdef Row row
    row.is_float32 = X.is_float32
    row.values = <const char*>X.values + start * (4 if X.is_float32 else 8)
    row.columns = X.columns + start if X.row_starts else NULL
    row.length = X.row_starts[i + 1] - start if X.row_starts else X.n_columns
    return row


cdef inline Row read_row(const Matrix* X, int64_t i, double* buffer) noexcept nogil:
    """Row i, ready for arithmetic. A dense row goes to `buffer`, whose padding must be zero."""
    cdef Row row = stored_row(X, i)
    if X.row_starts:
        return row
    if row.is_float32:
        widen(<const float*>row.values, row.length, buffer)
    else:
        widen(<const double*>row.values, row.length, buffer)
    return Row(buffer, NULL, padded(row.length), False)


cdef inline void prefetch_bytes(const void* first, int64_t n) noexcept nogil:
    cdef const char* line = <const char*>(<size_t>first & -LINE_BYTES)
    while line < <const char*>first + n:
        prefetch(line)
        line += LINE_BYTES


cdef inline void prefetch_row(const Matrix* X, int64_t i) noexcept nogil:
    cdef Row row = stored_row(X, i)
    # The last vector of a dense row waits for all the memory under it.
    cdef int64_t n_read = row.length if row.columns else padded(row.length)
    prefetch_bytes(row.values, n_read * (4 if row.is_float32 else 8))
    if row.columns:
        prefetch_bytes(row.columns, row.length * 4)


cdef inline double add_parts(const double* parts, int64_t step) noexcept nogil:
    return (
        ((parts[0] + parts[4 * step]) + (parts[2 * step] + parts[6 * step]))
        + ((parts[step] + parts[5 * step]) + (parts[3 * step] + parts[7 * step]))
    )


cdef inline void _tile_dots(
    const tile* _size,
    const Row* row,
    const double* weights,
    const int32_t* classes,
    const double* thresholds,
    double* out,
) noexcept nogil:
    cdef int k, v, n = sizeof(tile), vectors = PARTS // WIDE_LANES
    cdef int64_t j = 0, length = row.length
    cdef const double* x = <const double*>row.values
    cdef vd[4][4] sums
    cdef vd w, limit
    for k in range(n):
        for v in range(vectors):
            sums[k][v] = splat(<double>0)
    while j < length:
        for v in range(vectors):
            for k in range(n):
                w = load(weights + classes[k] * length + j)
                if thresholds:
                    limit = splat(thresholds[classes[k]])
                    w = sub(w, minimum(maximum(w, splat(-thresholds[classes[k]])), limit))
                sums[k][v] = add(sums[k][v], mul(w, load(x + j)))
            j += WIDE_LANES
    for k in range(n):
        if vectors == 4:
            sums[k][0] = add(sums[k][0], sums[k][2])
            sums[k][1] = add(sums[k][1], sums[k][3])
        out[classes[k]] = total(sums[k][0] if vectors == 1 else add(sums[k][0], sums[k][1]))


cdef inline void dense_dots(
    const Row* row,
    const double* weights,
    const int32_t* classes,
    int64_t n,
    const double* thresholds,
    double* out,
) noexcept nogil:
    """out[k] = row . weights[k] for n `classes`. Weights are read `shrunk` by any thresholds."""
    while n >= 4:
        _tile_dots(<const Four*>NULL, row, weights, classes, thresholds, out)
        classes += 4
        n -= 4
    if n & 2:
        _tile_dots(<const Two*>NULL, row, weights, classes, thresholds, out)
    if n & 1:
        _tile_dots(<const One*>NULL, row, weights, classes + n - 1, thresholds, out)


cdef inline void _sparse_lanes(
    const Row* row, const real* weights, int64_t column_step, int64_t n, double* out
) noexcept nogil:
    """n adjacent classes, one in each lane. It writes a whole vector."""
    cdef vd[PARTS] parts
    cdef vd x
    cdef int64_t i, j
    for i in range(PARTS):
        parts[i] = splat(<double>0)
    for i in range(row.length):
        j, x = row.columns[i], splat(value_at(row.values, row.is_float32, i))
        x = mul(load_tail(weights + j * column_step, n), x)
        parts[j & (PARTS - 1)] = add(parts[j & (PARTS - 1)], x)
    for i in range(4):
        parts[i] = add(parts[i], parts[i + 4])
    store(out, add(add(parts[0], parts[2]), add(parts[1], parts[3])))


cdef inline void sparse_dots(
    const Row* row, const real* weights, Layout layout, const double* thresholds, double* out
) noexcept nogil:
    """Like `dense_dots`, for all classes. `out` needs room for PARTS values per class."""
    cdef int64_t i, k, n = layout.n_classes
    cdef double x, w
    cdef const real* column
    cdef double* part
    cdef double[PARTS] parts
    if n == 1:
        memset(parts, 0, sizeof(parts))
        for i in range(row.length):
            w = weights[row.columns[i] * layout.column_step]
            if thresholds:
                w = shrunk(w, thresholds[0])
            parts[row.columns[i] & (PARTS - 1)] += w * value_at(row.values, row.is_float32, i)
        out[0] = add_parts(parts, 1)
        return
    if layout.class_step == 1 and not thresholds and n <= 4 * WIDE_LANES:
        for k from 0 <= k < n by WIDE_LANES:
            _sparse_lanes(row, weights + k, layout.column_step, min(n - k, WIDE_LANES), out + k)
        return
    memset(out, 0, PARTS * n * sizeof(double))
    for i in range(row.length):
        x = value_at(row.values, row.is_float32, i)
        column = weights + row.columns[i] * layout.column_step
        part = out + (row.columns[i] & (PARTS - 1)) * n
        if thresholds:
            for k in range(n):
                part[k] += shrunk(column[k * layout.class_step], thresholds[k]) * x
        else:
            for k in range(n):
                part[k] += column[k * layout.class_step] * x
    for k in range(n):
        out[k] = add_parts(out + k, n)


cdef inline void add_row(
    const Row* row, double factor, double* weights, int64_t column_step
) noexcept nogil:
    """weights += factor * row, for one class."""
    cdef int64_t i = 0, length = row.length
    cdef const void* x = row.values
    if row.columns:
        for i in range(length):
            weights[row.columns[i] * column_step] += factor * value_at(x, row.is_float32, i)
        return
    cdef vd factors = splat(factor)
    while i < length:
        store(weights + i, add(load(weights + i), mul(factors, load(<const double*>x + i))))
        i += WIDE_LANES


cdef inline double squared_norm(const Row* row) noexcept nogil:
    cdef double[PARTS] parts
    cdef double x
    cdef int32_t only = 0
    cdef int64_t i
    if not row.columns:
        dense_dots(row, <const double*>row.values, &only, 1, NULL, parts)
        return parts[0]
    memset(parts, 0, sizeof(parts))
    for i in range(row.length):
        x = value_at(row.values, row.is_float32, i)
        parts[row.columns[i] & (PARTS - 1)] += x * x
    return add_parts(parts, 1)
