"""Scores, labels and probabilities of a linear model. Each row is computed by itself."""

from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real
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
    STRIP = 256  # rows of a column-major X that are scored together

cdef struct Task:
    Matrix X
    Matrix coef
    const void* intercept  # of coef's type
    int output
    void* out
    bint is_float32  # of the scores


def predict(X, coef, intercept, int output, out, int64_t start, int64_t stop):
    """Fill out[start:stop]. False if a score is not finite, as with NaN or infinity in X."""
    cdef Task task = Task(view(X), view(coef), address(intercept), output, address(out), False)
    task.is_float32 = task.X.is_float32 and task.coef.is_float32
    cdef int64_t n = task.coef.n_rows, width = 0 if task.X.row_starts else padded(task.X.n_columns)
    cdef int64_t size = width + n * (width + PARTS + 2)
    if _is_by_column(&task.X):
        size += (PARTS + n) * STRIP
    cdef void* memory = calloc(size * sizeof(double) + LINE_BYTES, 1)
    cdef bint is_finite
    if not memory:
        raise MemoryError
    with nogil:
        is_finite = _predict(&task, start, stop, width, aligned(memory))
    free(memory)
    return is_finite


cdef inline bint _is_by_column(const Matrix* X) noexcept nogil:
    return X.column_step > 1 and X.n_columns > 1


cdef void _strip_dots(
    const real* first, const Matrix* X, int64_t count, const double* weights, double* parts,
    double* out,
) noexcept nogil:
    """One class's scores of `count` column-major rows, rounded as by `dense_dots`."""
    cdef int64_t j, r, n_parts = min(X.n_columns, <int64_t>PARTS)
    cdef const real* column
    cdef double* part
    cdef double weight
    memset(parts, 0, n_parts * STRIP * sizeof(double))
    for j in range(X.n_columns):
        column, part, weight = first + j * X.column_step, parts + j % PARTS * STRIP, weights[j]
        if j + 4 < X.n_columns:
            prefetch_bytes(column + 4 * X.column_step, count * sizeof(real))
        for r in range(count):
            part[r] += weight * column[r]
    for r in range(count):
        out[r] = add_parts(parts + r, STRIP)


cdef void _score_strip(
    const Task* task, int64_t i, int64_t count, const double* weights, int64_t width,
    double* parts, double* out,
) noexcept nogil:
    cdef const Matrix* X = &task.X
    cdef int64_t _
    for _ in range(task.coef.n_rows):
        if X.is_float32:
            _strip_dots(<const float*>X.values + i, X, count, weights, parts, out)
        else:
            _strip_dots(<const double*>X.values + i, X, count, weights, parts, out)
        weights += width
        out += STRIP


cdef bint _predict(
    const Task* task, int64_t start, int64_t stop, int64_t width, double* buffer
) noexcept nogil:
    cdef int64_t i, k, n = task.coef.n_rows, n_infinite = 0, ahead = 1 + 512 // max(width, 1)
    cdef double* weights = buffer + width
    cdef double* scores = weights + n * width
    cdef double* intercept = scores + n * PARTS
    cdef int32_t* classes = <int32_t*>(intercept + n)
    cdef double* parts = intercept + 2 * n
    cdef double* strip = parts + PARTS * STRIP
    cdef Layout layout = Layout(n, task.coef.row_step, task.coef.column_step)
    cdef Row row
    for k in range(n):
        classes[k] = k
        intercept[k] = value_at(task.intercept, task.coef.is_float32, k)
    if width:
        copy_weights(&task.coef, weights, Layout(n, width, 1))
    for i in range(start, stop):
        if _is_by_column(&task.X):
            if (i - start) % STRIP == 0:
                _score_strip(task, i, min(stop - i, <int64_t>STRIP), weights, width, parts, strip)
            for k in range(n):
                scores[k] = strip[k * STRIP + (i - start) % STRIP]
        elif width:
            if i + ahead < stop:
                prefetch_row(&task.X, i + ahead)
            row = read_row(&task.X, i, buffer)
            dense_dots(&row, weights, classes, n, NULL, scores)
        else:
            row = stored_row(&task.X, i)
            if task.coef.is_float32:
                sparse_dots(&row, <const float*>task.coef.values, layout, NULL, scores)
            else:
                sparse_dots(&row, <const double*>task.coef.values, layout, NULL, scores)
        for k in range(n):
            scores[k] += intercept[k]
            # Labels follow the scores as the user sees them.
            if task.is_float32:
                scores[k] = <float>scores[k]
            n_infinite += not fabs(scores[k]) < INFINITY
        _write(task, i, scores, n)
    return n_infinite == 0


cdef inline void _write(const Task* task, int64_t i, double* scores, int64_t n) noexcept nogil:
    cdef int64_t k
    if task.output == CODES:
        (<int64_t*>task.out)[i] = scores[0] > 0 if n == 1 else _first_largest(scores, n)
        return
    if task.output >= PROBABILITIES:
        _to_probabilities(scores, n, task.output == SOFTMAX)
        n = max(n, 2)
    for k in range(n):
        if task.is_float32:
            (<float*>task.out)[i * n + k] = <float>scores[k]
        else:
            (<double*>task.out)[i * n + k] = scores[k]


cdef inline int64_t _first_largest(const double* scores, int64_t n) noexcept nogil:
    cdef int64_t k, best = 0
    cdef double largest = scores[0]
    for k in range(1, n):
        best += (k - best) * (scores[k] > largest)
        largest = max(largest, scores[k])
    return best


cdef void _to_probabilities(double* scores, int64_t n, bint is_softmax) noexcept nogil:
    """Exponential or logistic functions of the scores, normalised. One score gives two."""
    cdef double odds, total = 0
    cdef int64_t k
    if n == 1:
        odds = exp(-fabs(scores[0]))
        k = scores[0] > 0
        scores[k] = 1 / (1 + odds)
        scores[1 - k] = odds * scores[k]
        return
    # Dividing all by exp(shift) keeps their ratios where each would underflow.
    cdef double top = scores[_first_largest(scores, n)], shift = min(top, 0.0), floor = exp(shift)
    for k in range(n):
        scores[k] = exp(scores[k] - top) if is_softmax else 1 / (floor + exp(shift - scores[k]))
        total += scores[k]
    for k in range(n):
        scores[k] /= total
