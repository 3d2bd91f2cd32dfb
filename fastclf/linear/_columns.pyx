"""What the solvers learn about X before they start."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real
from fastclf.linear.products cimport row_add, row_dot
from fastclf.linear.vectors cimport Row, stored_row


def has_repeats(X):
    """Whether a row of a CSR matrix stores a column twice."""
    cdef Matrix m = view(X)
    memory = np.zeros(m.n_columns, np.int32)
    cdef int32_t* last_rows = <int32_t*>address(memory)
    cdef int64_t i, at
    cdef int n_descents, found = 0
    with nogil:
        for i in range(m.n_rows):
            n_descents = 0
            for at in range(m.row_starts[i] + 1, m.row_starts[i + 1]):
                n_descents += m.columns[at] <= m.columns[at - 1]
            if n_descents:
                for at in range(m.row_starts[i], m.row_starts[i + 1]):
                    found |= last_rows[m.columns[at]] == i + 1
                    last_rows[m.columns[at]] = i + 1
    return found != 0


def add_moments(X, out, int64_t start, int64_t stop):
    """Add each column's sum and sum of squares to the two rows of `out`. Counts the non-zeros."""
    cdef Matrix m = view(X)
    cdef double* sums = <double*>address(out)
    cdef int64_t i, n_values = 0
    cdef Row row
    with nogil:
        for i in range(start, stop):
            row = stored_row(&m, i)
            row_add(sums, 1, row)
            if row.is_float32:
                n_values += _add_squares(<const float*>row.values, row, sums + m.n_columns)
            else:
                n_values += _add_squares(<const double*>row.values, row, sums + m.n_columns)
    return n_values


def leverages(X, scales, out, int64_t start, int64_t stop):
    """out[i] = 1 + sum(scales * X[i]**2)"""
    cdef Matrix m = view(X)
    cdef const double* factors = <const double*>address(scales)
    cdef double* lengths = <double*>address(out)
    cdef double[::1] buffer = scales[:1 if m.row_starts else None].copy()
    cdef int64_t i
    cdef Row row
    with nogil:
        for i in range(start, stop):
            row = stored_row(&m, i)
            if row.is_float32:
                lengths[i] = 1 + _length(<const float*>row.values, row, factors, &buffer[0])
            else:
                lengths[i] = 1 + _length(<const double*>row.values, row, factors, &buffer[0])


cdef inline int64_t _add_squares(const real* x, Row row, double* out) noexcept nogil:
    cdef int64_t j
    cdef int n_values = 0
    for j in range(row.length):
        n_values += x[j] != 0
    if row.columns:
        for j in range(row.length):
            out[row.columns[j]] += <double>x[j] * x[j]
    else:
        for j in range(row.length):
            out[j] += <double>x[j] * x[j]
    return n_values


cdef inline double _length(
    const real* x, Row row, const double* scales, double* buffer
) noexcept nogil:
    cdef int64_t j
    cdef double length = 0
    if row.columns:
        for j in range(row.length):
            length += scales[row.columns[j]] * x[j] * x[j]
        return length
    for j in range(row.length):
        buffer[j] = scales[j] * x[j]
    return row_dot(row, buffer)
