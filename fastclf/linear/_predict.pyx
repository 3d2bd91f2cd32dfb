"""Scores, labels and probabilities of a linear model. Each row is computed by itself."""

from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

from fastclf._core.matrix cimport Matrix, address, view
from fastclf.linear.vectors cimport (
    LINE_BYTES,
    PARTS,
    Layout,
    Row,
    aligned,
    copy_weights,
    dense_dots,
    padded,
    prefetch_row,
    read_row,
    sparse_dots,
    value_at,
)

# As in base.py.
cdef enum:
    SCORES
    CODES
    PROBABILITIES
    SOFTMAX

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
    cdef void* memory = calloc((width + n * (width + PARTS + 2)) * sizeof(double) + LINE_BYTES, 1)
    cdef bint is_finite
    if not memory:
        raise MemoryError
    with nogil:
        is_finite = _predict(&task, start, stop, width, aligned(memory))
    free(memory)
    return is_finite


cdef bint _predict(
    const Task* task, int64_t start, int64_t stop, int64_t width, double* buffer
) noexcept nogil:
    cdef int64_t i, k, n = task.coef.n_rows, n_infinite = 0, ahead = 1 + 512 // max(width, 1)
    cdef double* weights = buffer + width
    cdef double* scores = weights + n * width
    cdef double* intercept = scores + n * PARTS
    cdef int32_t* classes = <int32_t*>(intercept + n)
    cdef Layout layout = Layout(n, task.coef.row_step, task.coef.column_step)
    cdef Row row
    for k in range(n):
        classes[k] = k
        intercept[k] = value_at(task.intercept, task.coef.is_float32, k)
    if width:
        copy_weights(&task.coef, weights, Layout(n, width, 1))
    for i in range(start, stop):
        row = read_row(&task.X, i, buffer)
        if width:
            if i + ahead < stop:
                prefetch_row(&task.X, i + ahead)
            dense_dots(&row, weights, classes, n, NULL, scores)
        elif task.coef.is_float32:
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
