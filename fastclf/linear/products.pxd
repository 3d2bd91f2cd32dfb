# Products of rows as they lie in X. Unlike those of vectors.pxd they round as is fastest, which
# suits solvers whose answer is an optimum and not a path.

from libc.stdint cimport int64_t

from fastclf._core.simd cimport (
    WIDE_LANES, absolute, add, fma, largest, load, load_first, load_tail, load_wide, maximum, real,
    splat, store, total, vd,
)
from fastclf.linear.vectors cimport Row, prefetch_bytes, value_at

cdef struct Magnitudes:
    double sum
    double largest


cdef inline double dot(const real* x, const double* w, int64_t n) noexcept nogil:
    cdef vd even = splat(<double>0), odd = even
    cdef int64_t j = 0
    while j + 2 * WIDE_LANES <= n:
        even = fma(load_wide(x + j), load(w + j), even)
        odd = fma(load_wide(x + j + WIDE_LANES), load(w + j + WIDE_LANES), odd)
        j += 2 * WIDE_LANES
    if n & WIDE_LANES:
        even = fma(load_wide(x + j), load(w + j), even)
        j += WIDE_LANES
    if j < n:
        odd = fma(load_tail(x + j, n - j), load_first(w + j, n - j), odd)
    return total(add(even, odd))


cdef inline void add_scaled(double* out, double factor, const real* x, int64_t n) noexcept nogil:
    cdef int64_t i, j = 0
    while j + WIDE_LANES <= n:
        store(out + j, fma(splat(factor), load_wide(x + j), load(out + j)))
        j += WIDE_LANES
    for i in range(n & (WIDE_LANES - 1)):
        out[j + i] += factor * x[j + i]


cdef inline Magnitudes magnitudes(const double* x, int64_t n) noexcept nogil:
    cdef vd part, sums = splat(<double>0), tops = sums
    cdef int64_t j
    for j from 0 <= j < n by WIDE_LANES:
        part = absolute(load(x + j) if j + WIDE_LANES <= n else load_first(x + j, n - j))
        sums, tops = add(sums, part), maximum(tops, part)
    return Magnitudes(total(sums), largest(tops))


cdef inline double row_dot(Row row, const double* w) noexcept nogil:
    cdef double result = 0
    cdef int64_t i
    if row.columns:
        for i in range(row.length):
            result += w[row.columns[i]] * value_at(row.values, row.is_float32, i)
        return result
    if row.is_float32:
        return dot(<const float*>row.values, w, row.length)
    return dot(<const double*>row.values, w, row.length)


cdef inline void row_add(double* out, double factor, Row row) noexcept nogil:
    cdef int64_t i
    if row.columns:
        for i in range(row.length):
            out[row.columns[i]] += factor * value_at(row.values, row.is_float32, i)
    elif row.is_float32:
        add_scaled(out, factor, <const float*>row.values, row.length)
    else:
        add_scaled(out, factor, <const double*>row.values, row.length)


cdef inline void sparse_scores(Row row, const double* w, int64_t n, double* out) noexcept nogil:
    """out = row @ w, where w has n values per column of X and can be read a vector past its end."""
    cdef int64_t i, k = 0
    cdef vd sums, x
    while k < n:
        sums = splat(<double>0)
        for i in range(row.length):
            x = splat(value_at(row.values, row.is_float32, i))
            sums = fma(x, load(w + row.columns[i] * n + k), sums)
        store(out + k, sums)
        k += WIDE_LANES


cdef inline void sparse_add(double* out, const double* factors, int64_t n, Row row) noexcept nogil:
    """out += the outer product of a CSR row and n factors."""
    cdef int64_t i
    for i in range(row.length):
        add_scaled(out + row.columns[i] * n, value_at(row.values, row.is_float32, i), factors, n)


cdef inline void prefetch_weights(Row row, const double* w, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(row.length):
        prefetch_bytes(w + row.columns[i] * n, n * sizeof(double))
