"""Cuts sorted columns into bins, and finds each value's bin."""

import numpy as np

from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real
from fastclf.ensemble.fans cimport FAN, TABLE_SIZE, bin_of
from fastclf.tree.values cimport halfway, stored

ctypedef fused tally:
    float
    double

cdef enum:
    MISSING_BIN = 255
    BLOCK_ROWS = 128
    TAIL_BINS = 5  # Bins halve in weight this many times towards each end, where rare cases lie.


def copy_columns(X, const int64_t[::1] rows, int64_t first, out):
    """out[j] = X[rows, first + j]."""
    cdef Matrix m = view(X)
    cdef int64_t width = len(out)
    cdef void* to = address(out)
    with nogil:
        if m.is_float32:
            _copy(&m, &rows[0], rows.shape[0], first, width, <float*>to)
        else:
            _copy(&m, &rows[0], rows.shape[0], first, width, <double*>to)


cdef void _copy(
    const Matrix* X, const int64_t* rows, int64_t n, int64_t first, int64_t width, real* out
) noexcept nogil:
    cdef int64_t block, i, j
    cdef const real* column
    for block in range(0, n, 128):
        for j in range(width):
            column = <const real*>X.values + (first + j) * X.column_step
            for i in range(block, min(block + 128, n)):
                out[j * n + i] = column[rows[i] * X.row_step]


def cut(values, weights, double zeros, int max_bins):
    """Each bin's least and greatest value. `values` are sorted, and get spoiled.

    If one of them is 0, it stands for further zeros that weigh `zeros`.
    """
    cdef int64_t n = len(values)
    cdef bint is_float32 = values.itemsize == 4
    cdef bint is_narrow = is_float32 and weights is None and n + zeros < 1 << 24  # exact counts
    ends, ranges = np.empty(n + 1, values.dtype if is_narrow else float), np.empty((max_bins, 2))
    cdef void* first = address(values)
    cdef void* sums = address(ends)
    cdef const double* each = <const double*>address(weights)
    cdef double* out = <double*>address(ranges)
    with nogil:
        if is_narrow:
            n = _cut(<float*>first, each, n, zeros, <float*>sums, max_bins, out)
        elif is_float32:
            n = _cut(<float*>first, each, n, zeros, <double*>sums, max_bins, out)
        else:
            n = _cut(<double*>first, each, n, zeros, <double*>sums, max_bins, out)
    return ranges[:n].copy()


cdef inline int64_t _cut(
    real* values, const double* weights, int64_t n, double zeros, tally* ends, int max_bins,
    double* ranges,
) noexcept nogil:
    """Keep the distinct values, with ends[i] the weight of the first i of them, and merge them."""
    cdef int64_t i, at = 0
    cdef double end = 0
    cdef real value, last = -INFINITY
    ends[0] = 0
    for i in range(n):
        value = values[i]
        if not value < INFINITY:
            break
        if zeros and value == 0:
            end, zeros = end + zeros, 0
        at += value != last
        end += weights[i] if weights else 1
        values[max(at - 1, 0)] = last = value
        ends[at] = <tally>end
    return _merge_runs(values, ends, at, max_bins, ranges)


cdef inline int64_t _merge_runs(
    const real* values, const tally* ends, int64_t n, int max_bins, double* ranges
) noexcept nogil:
    """Heavy values get a bin each, and the light ones share the other bins evenly."""
    cdef double total = ends[n], light = total, heavy = INFINITY, weight, size, least
    cdef int64_t i, start, _round, n_heavy = 0, n_bins = 0
    cdef int64_t n_tail = TAIL_BINS if max_bins > 16 * TAIL_BINS else 0
    for _round in range(2 if n > max_bins else 0):
        heavy, light, n_heavy = light / max(max_bins - n_heavy, 1), total, 0
        for i in range(n):
            weight = ends[i + 1] - ends[i]
            if weight >= heavy:
                light, n_heavy = light - weight, n_heavy + 1
        if not n_heavy:
            break
    i = 0
    while i < n:
        start = i
        size = light / max(max_bins - n_bins - n_heavy - n_tail, 1)
        if n_tail:
            least = heavy / (1 << TAIL_BINS)
            size = min(size, max(min(ends[i], (total - ends[i]) / 2), least))
        i += 1
        if n_bins == max_bins - 1:
            i = n
        elif ends[i] - ends[start] >= heavy:
            n_heavy -= 1
        else:
            while (
                n - i >= max_bins - n_bins
                and ends[i] - ends[start] < size
                and ends[i + 1] - ends[i] < heavy
            ):
                i += 1
            light -= ends[i] - ends[start]
        ranges[2 * n_bins], ranges[2 * n_bins + 1] = values[start], values[i - 1]
        n_bins += 1
    return n_bins


def thresholds(const int64_t[::1] starts, const double[::1] lows, const double[::1] highs, ranked):
    """By bin, the value that parts it from the next."""
    result = np.full(lows.shape[0], np.inf)
    cdef double[::1] out = result
    cdef const uint8_t* is_ranked = <const uint8_t*>address(ranked)
    cdef int64_t column, at
    for column in range(starts.shape[0] - 1):
        for at in range(starts[column], starts[column + 1] - 1):
            out[at] = highs[at] if is_ranked[column] else halfway(highs[at], lows[at + 1])
    return result


cdef struct Target:
    Matrix X
    const int64_t* rows
    uint8_t* codes  # of the first row at hand
    int64_t column_step


cdef class Coder:
    """Finds the bins of dense values of this type or, if that is None, of sparse ones."""

    cdef object owners
    cdef const int64_t* starts
    cdef const double* thresholds
    cdef const int64_t* level_starts
    cdef const uint8_t* level_bins
    cdef const int32_t[::1] sources
    cdef void* tables
    cdef readonly object fans  # dense only; a table for each column

    def __init__(self, bins, dtype):
        tables = np.empty((0 if dtype is None else len(bins.sources), TABLE_SIZE), dtype)
        self.owners, self.fans = bins, tables
        self.starts = <const int64_t*>address(bins.starts)
        self.thresholds = <const double*>address(bins.thresholds)
        self.level_starts = <const int64_t*>address(bins.level_starts)
        self.level_bins = <const uint8_t*>address(bins.level_bins)
        self.tables, self.sources = address(tables), bins.sources
        cdef int64_t column
        for column in range(len(tables)):
            if tables.itemsize == 4:
                _fill_table(self, column, <float*>self.tables + column * TABLE_SIZE)
            else:
                _fill_table(self, column, <double*>self.tables + column * TABLE_SIZE)

    def code(self, X, rows, int64_t start, int64_t stop, codes):
        """Write the bins of X[rows][start:stop] to `codes`, which has a row per column."""
        cdef Target to = Target(
            view(X), <const int64_t*>address(rows), <uint8_t*>address(codes), codes.strides[0]
        )
        cdef int64_t end
        with nogil:
            while start < stop:
                end = min(start + BLOCK_ROWS, stop)
                if to.X.row_starts:
                    _code_sparse(self, &to, start, end)
                elif to.X.is_float32:
                    _code_dense(self, &to, <const float*>self.tables, start, end)
                else:
                    _code_dense(self, &to, <const double*>self.tables, start, end)
                start, to.codes = end, to.codes + end - start


cdef void _fill_table(Coder c, int64_t column, real* table) noexcept nogil:
    cdef int64_t i, start = c.starts[column], n = c.starts[column + 1] - start
    for i in range(FAN * FAN):
        table[FAN + i] = <real>c.thresholds[start + i] if i < n else INFINITY
        if i < n and table[FAN + i] > c.thresholds[start + i]:  # Rounding up would move a value.
            table[FAN + i] = nextafterf(table[FAN + i], -INFINITY)
    for i in range(FAN):
        table[i] = table[FAN + i * FAN + FAN - 1]


cdef void _code_dense(
    Coder c, const Target* to, const real* tables, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t[BLOCK_ROWS] offsets
    cdef int64_t i, column, n_levels
    cdef const real* values
    cdef const real* table
    cdef const uint8_t* level_bins
    cdef uint8_t* out
    cdef real value
    for i in range(start, stop):
        offsets[i - start] = (to.rows[i] if to.rows else i) * to.X.row_step
    for column in range(c.sources.shape[0]):
        values = <const real*>to.X.values + c.sources[column] * to.X.column_step
        table, out = tables + column * TABLE_SIZE, to.codes + column * to.column_step
        level_bins = c.level_bins + c.level_starts[column]
        n_levels = c.level_starts[column + 1] - c.level_starts[column]
        if n_levels:
            for i in range(stop - start):
                value = values[offsets[i]]
                out[i] = level_bins[<int64_t>value] if 0 <= value < n_levels else MISSING_BIN
        else:
            for i in range(stop - start):
                value = values[offsets[i]]
                out[i] = bin_of(table, value) | -(value != value)


cdef inline uint8_t _search(Coder c, int64_t column, double value) noexcept nogil:
    cdef const double* thresholds = c.thresholds + c.starts[column]
    cdef int64_t half, at = 0, n = c.starts[column + 1] - c.starts[column]
    while n > 1:
        half = n >> 1
        at += half if thresholds[at + half - 1] < value else 0
        n -= half
    return at if value == value else MISSING_BIN


cdef void _code_sparse(Coder c, const Target* to, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t i, row, at
    cdef int32_t column
    for column in range(to.X.n_columns):
        memset(to.codes + column * to.column_step, _search(c, column, 0), stop - start)
    for i in range(start, stop):
        row = to.rows[i] if to.rows else i
        for at in range(to.X.row_starts[row], to.X.row_starts[row + 1]):
            column = to.X.columns[at]
            to.codes[column * to.column_step + i - start] = _search(c, column, stored(&to.X, at))
