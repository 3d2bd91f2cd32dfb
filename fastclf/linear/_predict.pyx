"""Scores, labels and probabilities of a linear model. Each row is computed by itself."""

from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport (
    WIDE_LANES, add, load, load_tail, load_wide, mul, real, splat, store, vd,
)
from fastclf.linear.outputs cimport (
    add_intercept,
    many_probabilities,
    two_probabilities,
    write_codes,
    write_rows,
)
from fastclf.linear.vectors cimport (
    LINE_BYTES,
    PARTS,
    Layout,
    Row,
    add_parts,
    aligned,
    copy_weights,
    dense_dots,
    padded,
    prefetch_bytes,
    prefetch_row,
    read_row,
    sparse_dots,
    stored_row,
    value_at,
)

# As in base.py.
cdef enum:
    SCORES
    CODES
    PROBABILITIES
    SOFTMAX

cdef enum:
    STRIP = 264  # rows that are scored together
    SHORT_ROW = 48
    GROUP = 12
    NARROW = 32  # Up to so many columns, a row's own vectors would be mostly padding and sums.

ctypedef fused weight:
    float
    double

cdef struct Task:
    Matrix X
    Matrix coef
    const void* intercept  # of coef's type
    int output
    void* out
    bint is_float32  # of the scores
    int64_t width  # of the padded weights; 0 for CSR
    int64_t step  # rows in a strip
    int64_t group  # rows that `row` holds
    double* weights
    double* row
    double* dots
    int32_t* classes
    double* scores  # by class, then row of the strip
    double* spare  # for each row of the strip: NARROW values, or each class's partial sums


def predict(X, coef, intercept, int output, out, int64_t start, int64_t stop):
    """Fill out[start:stop]. False if a score is not finite, as with NaN or infinity in X."""
    cdef Task t
    t.X, t.coef, t.intercept = view(X), view(coef), address(intercept)
    t.output, t.out = output, address(out)
    t.is_float32 = t.X.is_float32 and t.coef.is_float32
    t.width = 0 if t.X.row_starts else padded(t.X.n_columns)
    cdef int64_t n = t.coef.n_rows
    # Not a power of two, or the classes' scores would compete for the same lines of the cache.
    t.step = min(padded(stop - start), <int64_t>(STRIP if n <= 8 or _by_column(&t) else 72))
    t.group = min(<int64_t>GROUP, stop - start) if n > 4 and n * t.width > 2048 else 1
    cdef int64_t n_spare = max(<int64_t>NARROW, n * PARTS if _by_column(&t) else 0)
    cdef int64_t size = (n + t.group) * t.width + n * (PARTS + 1) + (n + 1 + n_spare) * t.step
    cdef void* memory = calloc(size * sizeof(double) + LINE_BYTES, 1)
    cdef bint is_finite
    if not memory:
        raise MemoryError
    t.row = aligned(memory)
    t.weights = t.row + t.group * t.width
    t.scores = t.weights + n * t.width
    t.spare = t.scores + (n + 1) * t.step
    t.dots = t.spare + n_spare * t.step
    t.classes = <int32_t*>(t.dots + n * PARTS)
    with nogil:
        is_finite = _predict(&t, start, stop)
    free(memory)
    return is_finite


cdef inline bint _by_column(const Task* t) noexcept nogil:
    return t.width > NARROW and t.X.column_step != 1


cdef bint _predict(const Task* t, int64_t first, int64_t stop) noexcept nogil:
    cdef int64_t k, count, n = t.coef.n_rows
    cdef double intercept
    for k in range(n):
        t.classes[k] = k
    if t.width:
        copy_weights(&t.coef, t.weights, Layout(n, t.width, 1))
    while first < stop:
        count = min(t.step, stop - first)
        if not t.width and n == 1:
            _score_sparse(t, first, count)
        elif not t.width:
            _score_sparse_rows(t, first, count)
        elif t.width > NARROW and not _by_column(t):
            _score_rows(t, first, count, stop)
        elif t.X.is_float32:
            _score_columns(t, <const float*>t.X.values + first * t.X.row_step, count)
        else:
            _score_columns(t, <const double*>t.X.values + first * t.X.row_step, count)
        for k in range(n):
            intercept = value_at(t.intercept, t.coef.is_float32, k)
            if not add_intercept(t.scores + k * t.step, count, intercept, t.is_float32):
                return False
        _write(t, first, count)
        first += count
    return True


cdef void _score_rows(const Task* t, int64_t first, int64_t count, int64_t stop) noexcept nogil:
    """A group of rows meets a few classes at a time, whose weights then stay in the cache."""
    cdef int64_t at, r, k, j, size, n = t.coef.n_rows, ahead = 1 + 512 // t.width
    cdef Row[GROUP] rows
    for at from 0 <= at < count by t.group:
        size = min(t.group, count - at)
        for k from 0 <= k < n by 4:
            for r in range(size):
                if not k:
                    if first + at + r + ahead < stop:
                        prefetch_row(&t.X, first + at + r + ahead)
                    rows[r] = read_row(&t.X, first + at + r, t.row + r * t.width)
                dense_dots(&rows[r], t.weights, t.classes + k, min(4, n - k), NULL, t.dots)
                for j in range(k, min(k + 4, n)):
                    t.scores[j * t.step + at + r] = t.dots[j]


cdef void _score_sparse_rows(const Task* t, int64_t first, int64_t count) noexcept nogil:
    cdef int64_t r, k, n = t.coef.n_rows
    cdef Layout layout = Layout(n, t.coef.row_step, t.coef.column_step)
    cdef Row row
    for r in range(count):
        row = stored_row(&t.X, first + r)
        if t.coef.is_float32:
            sparse_dots(&row, <const float*>t.coef.values, layout, NULL, t.dots)
        else:
            sparse_dots(&row, <const double*>t.coef.values, layout, NULL, t.dots)
        for k in range(n):
            t.scores[k * t.step + r] = t.dots[k]


cdef void _score_sparse(const Task* t, int64_t first, int64_t count) noexcept nogil:
    """One class, rounded as by `sparse_dots`, but with the rows' partial sums added together."""
    cdef int64_t r
    memset(t.spare, 0, PARTS * t.step * sizeof(double))
    if t.X.is_float32 and t.coef.is_float32:
        _sparse_parts(t, <const float*>t.X.values, <const float*>t.coef.values, first, count)
    elif t.X.is_float32:
        _sparse_parts(t, <const float*>t.X.values, <const double*>t.coef.values, first, count)
    elif t.coef.is_float32:
        _sparse_parts(t, <const double*>t.X.values, <const float*>t.coef.values, first, count)
    else:
        _sparse_parts(t, <const double*>t.X.values, <const double*>t.coef.values, first, count)
    for r in range(count):
        t.scores[r] = add_parts(t.spare + r * PARTS, 1)


cdef inline void _sparse_parts(
    const Task* t, const real* values, const weight* weights, int64_t first, int64_t count
) noexcept nogil:
    cdef const int32_t* columns = t.X.columns
    cdef const int64_t* starts = t.X.row_starts + first
    cdef double* parts = t.spare
    cdef int64_t r, at, j, step = t.coef.column_step, n_stored = starts[count] - starts[0]
    cdef uint16_t[SHORT_ROW * STRIP + 1] jumps
    if n_stored <= SHORT_ROW * count:  # One loop over all rows never has to guess where one ends.
        memset(jumps, 0, (n_stored + 1) * sizeof(uint16_t))
        for r in range(1, count):
            jumps[starts[r] - starts[0]] += PARTS
        columns, values = columns + starts[0], values + starts[0]
        for at in range(n_stored):
            parts, j = parts + jumps[at], columns[at]
            parts[j & (PARTS - 1)] += <double>weights[j * step] * values[at]
        return
    for r in range(count):
        for at in range(starts[r], starts[r + 1]):
            j = columns[at]
            parts[j & (PARTS - 1)] += <double>weights[j * step] * values[at]
        parts += PARTS


cdef void _score_columns(const Task* t, const real* first, int64_t count) noexcept nogil:
    """With a row in each lane, rounded as by `dense_dots`."""
    cdef int64_t j, k, r, d = t.X.n_columns, row_step = t.X.row_step, step = t.step
    cdef const real* column
    cdef double* spare = t.spare
    if d > NARROW:
        _wide_dots(first, t, count)
        return
    for j in range(d):
        column = first + j * t.X.column_step
        if row_step == 1:
            prefetch_bytes(column + count, count * sizeof(real))
            for r in range(count):
                spare[j * step + r] = column[r]
        else:
            prefetch_bytes(first + (count + j * count // d) * d, count * sizeof(real))
            for r in range(count):
                spare[j * step + r] = column[r * row_step]
    for k in range(t.coef.n_rows):
        _narrow_dots(t, count, t.weights + k * t.width, t.scores + k * step)


cdef inline void _narrow_dots(
    const Task* t, int64_t count, const double* weights, double* out
) noexcept nogil:
    """Of the columns in `spare`. Those of the padding are zero."""
    cdef int64_t j, p, r = 0, width = t.width, step = t.step
    cdef const double* columns = t.spare
    cdef vd[PARTS] sums
    while r < count:
        for p in range(PARTS):
            sums[p] = splat(<double>0)
        for j in range(0, width, 8):
            for p in range(PARTS):
                sums[p] = add(
                    sums[p], mul(splat(weights[j + p]), load(columns + (j + p) * step + r))
                )
        for p in range(4):
            sums[p] = add(sums[p], sums[p + 4])
        store(out + r, add(add(sums[0], sums[2]), add(sums[1], sums[3])))
        r += WIDE_LANES


cdef inline void _wide_dots(const real* first, const Task* t, int64_t count) noexcept nogil:
    """Of a column-major X. Four columns of one partial sum go through all classes at a time."""
    cdef int64_t p, j, i, at, k, r, d = t.X.n_columns, n = t.coef.n_rows, step = t.step
    cdef const real* columns[4]
    cdef double* weights = t.dots  # by class, then column
    memset(t.spare, 0, n * PARTS * step * sizeof(double))
    for p in range(PARTS):
        for j from p <= j < d by 4 * PARTS:
            for i in range(4):  # A column past the end repeats the first, with a weight of 0.
                at = j + i * PARTS
                columns[i] = first + (at if at < d else j) * t.X.column_step
                if at + 4 * PARTS < d:
                    prefetch_bytes(columns[i] + 4 * PARTS * t.X.column_step, count * sizeof(real))
                for k in range(n):
                    weights[4 * k + i] = t.weights[k * t.width + at] if at < d else 0
            _add_four(<const real**>columns, count, weights, n, t.spare + p * n * step, step)
    for k in range(n):
        for r in range(count):
            t.scores[k * step + r] = add_parts(t.spare + k * step + r, n * step)


cdef inline void _add_four(
    const real** columns, int64_t count, const double* weights, int64_t n, double* parts,
    int64_t step,
) noexcept nogil:
    cdef int64_t r, i, k
    cdef vd[4] x
    cdef vd total
    for r from 0 <= r < count by WIDE_LANES:
        for i in range(4):
            if r + WIDE_LANES <= count:
                x[i] = load_wide(columns[i] + r)
            else:
                x[i] = load_tail(columns[i] + r, count - r)
        for k in range(n):
            total = load(<const double*>parts + k * step + r)
            for i in range(4):
                total = add(total, mul(splat(weights[4 * k + i]), x[i]))
            store(parts + k * step + r, total)


cdef void _write(const Task* t, int64_t first, int64_t count) noexcept nogil:
    cdef int64_t n = t.coef.n_rows
    if t.output == CODES:
        write_codes(t.scores, n, t.step, count, <int64_t*>t.out + first)
        return
    if t.output != SCORES and n == 1:
        two_probabilities(t.scores, t.step, count)
        n = 2
    elif t.output != SCORES:
        many_probabilities(t.scores, n, t.step, count, t.output == SOFTMAX)
    if t.is_float32:
        write_rows(t.scores, n, t.step, count, <float*>t.out + first * n)
    else:
        write_rows(t.scores, n, t.step, count, <double*>t.out + first * n)
