"""Prepares rows for the kernel, and turns kernel values into pairwise decisions and votes."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.panels cimport aligned, panel_width
from fastclf._core.simd cimport WIDE_LANES, fma, load, load_wide, real, splat, store
from fastclf.svm.kernel cimport (
    BLOCK_ROWS, MAX_WIDTH, Panel, aim, close_panel, compute, open_panel, release,
)

ctypedef fused given:
    float
    double

cdef struct Terms:
    # The coefficients that are not zero, by support vector.
    const int32_t* sources
    int64_t n_sources
    const int64_t* starts
    const int32_t* pairs
    const double* values
    const double* intercepts
    int64_t n_pairs


def prepare(X, centre, out, norms, int64_t start, int64_t stop):
    """Write these rows of X less `centre` to `out`, and their squared norms. CSR has no centre."""
    cdef Matrix source = view(X), target = view(out)
    cdef const double* middle = <const double*>address(centre)
    cdef const void* values = source.values
    cdef const void* copy = target.values
    cdef double* squares = <double*>address(norms)
    with nogil:
        if source.is_float32 and target.is_float32:
            _prepare(&source, <float*>values, middle, <float*>copy, squares, start, stop)
        elif source.is_float32:
            _prepare(&source, <float*>values, middle, <double*>copy, squares, start, stop)
        elif target.is_float32:
            _prepare(&source, <double*>values, middle, <float*>copy, squares, start, stop)
        else:
            _prepare(&source, <double*>values, middle, <double*>copy, squares, start, stop)


cdef void _prepare(
    const Matrix* X, given* values, const double* centre, real* out, double* norms,
    int64_t start, int64_t stop,
) noexcept nogil:
    cdef double[8] sums
    cdef int64_t i, j, r, first, n
    for i in range(start, stop):
        if X.row_starts:
            first, n = X.row_starts[i], X.row_starts[i + 1] - X.row_starts[i]
            for j in range(first, first + n):
                out[j] = <real>values[j]
        else:
            first, n = i * X.n_columns, X.n_columns
            for j in range(n):
                out[first + j] = <real>(values[first + j] - centre[j])
        memset(sums, 0, sizeof(sums))
        for j from first <= j < first + n - 7 by 8:
            for r in range(8):
                sums[r] += <double>out[j + r] * out[j + r]
        norms[i] = 0
        for j in range(first + n - n % 8, first + n):
            norms[i] += <double>out[j] * out[j]
        for r in range(8):
            norms[i] += sums[r]


def decide(function, vectors, queries, picks, terms):
    """The decision values of the queries that `picks` lists, for each pair of classes."""
    cdef int64_t n_queries = len(picks)
    cdef const int32_t* picked = <const int32_t*>address(picks)
    cdef Terms t = Terms(
        <const int32_t*>address(terms.sources), len(terms.sources),
        <const int64_t*>address(terms.starts), <const int32_t*>address(terms.pairs),
        <const double*>address(terms.values), <const double*>address(terms.intercepts),
        len(terms.intercepts),
    )
    result, memory = np.empty((n_queries, t.n_pairs)), np.empty((t.n_pairs + 1) * MAX_WIDTH)
    cdef double* out = <double*>address(result)
    cdef double* sums = <double*>aligned(address(memory))
    cdef Panel panel
    try:
        open_panel(&panel, function, vectors, queries)
        with nogil:
            if panel.sources.X.is_float32:
                _decide(<float>0, &panel, &t, picked, n_queries, sums, out)
            else:
                _decide(<double>0, &panel, &t, picked, n_queries, sums, out)
    finally:
        close_panel(&panel)
    return result


cdef void _decide(
    real _, Panel* p, const Terms* t, const int32_t* picks, int64_t n_queries, double* sums,
    double* out,
) noexcept nogil:
    cdef real[(BLOCK_ROWS + 1) * MAX_WIDTH] memory
    cdef real* block = <real*>aligned(memory)
    cdef int64_t first, at, i, r, n, term, pair, width = panel_width(sizeof(real))
    cdef double* line
    cdef double factor
    for first from 0 <= first < n_queries by width:
        aim(p, picks + first, min(width, n_queries - first))
        memset(sums, 0, t.n_pairs * width * sizeof(double))
        for at from 0 <= at < t.n_sources by BLOCK_ROWS:
            n = min(<int64_t>BLOCK_ROWS, t.n_sources - at)
            compute(p, t.sources + at, n, block)
            for i in range(n):
                for term in range(t.starts[at + i], t.starts[at + i + 1]):
                    line, factor = sums + t.pairs[term] * width, t.values[term]
                    for r from 0 <= r < width by WIDE_LANES:
                        store(line + r, fma(
                            load_wide(<const real*>block + i * width + r), splat(factor),
                            load(<const double*>line + r),
                        ))
        for r in range(p.n_picks):
            for pair in range(t.n_pairs):
                out[(first + r) * t.n_pairs + pair] = sums[pair * width + r] + t.intercepts[pair]
        release(p)


def vote(decisions, int64_t n_classes, bint breaks_ties):
    """The pairs that each class wins; `breaks_ties` adds under a third for the summed decisions."""
    cdef int64_t _row, a, b, n_rows = len(decisions)
    result, memory = np.zeros((n_rows, n_classes)), np.empty(n_classes)
    cdef const double* value = <const double*>address(decisions)
    cdef double* votes = <double*>address(result)
    cdef double* sums = <double*>address(memory)
    with nogil:
        for _row in range(n_rows):
            memset(sums, 0, n_classes * sizeof(double))
            for a in range(n_classes):
                for b in range(a + 1, n_classes):
                    votes[a] += value[0] >= 0
                    votes[b] += value[0] < 0
                    sums[a] += value[0]
                    sums[b] -= value[0]
                    value += 1
                if breaks_ties:
                    votes[a] += sums[a] / (3 * (fabs(sums[a]) + 1))
            votes += n_classes
    return result
