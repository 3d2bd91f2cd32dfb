# Copies rows to tiles of integer keys that order like their values. A tile holds 2^shift rows,
# slot by slot. The first slot is below every threshold, and the others are the columns in use.
#
# With missing values or levels, the tile is twofold. Each slot then has missing values lowest, and
# is followed by a twin that has them highest or, for a category, holds the codes.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from fastclf._core.matrix cimport Matrix
from fastclf._core.simd cimport real

ctypedef fused key:
    int32_t
    int64_t

cdef struct Slots:
    int64_t n
    const int32_t* columns  # by slot
    const int32_t* of_columns  # 0 for a column that is not in use
    const int32_t* n_codes  # by slot; 0 unless it is split by level

cdef struct Tile:
    int64_t shift
    int64_t n_rows
    bint is_twofold


cdef inline key highest(key example) noexcept nogil:
    return <key>(INT32_MAX if key is int32_t else INT64_MAX)


cdef inline key _mirrored(key bits) noexcept nogil:
    """From the bits of a number to its key, and back."""
    return bits ^ (bits >> 8 * sizeof(key) - 1 & highest(bits))


cdef inline void set_key(key* out, real value) noexcept nogil:
    cdef key bits
    cdef float narrow = <float>value
    cdef double wide = value
    memcpy(&bits, <void*>&narrow if key is int32_t else <void*>&wide, sizeof(key))
    out[0] = _mirrored(bits)


cdef inline double _value_of(key found) noexcept nogil:
    cdef float narrow = 0
    cdef double wide = 0
    found = _mirrored(found)
    memcpy(<void*>&narrow if key is int32_t else <void*>&wide, &found, sizeof(key))
    return narrow if key is int32_t else wide


cdef inline int survey(
    const Matrix* X, const real* values, int64_t start, int64_t stop
) noexcept nogil:
    """Bit 0 is set if these rows have a missing value, and bit 1 if they have an infinity."""
    cdef int64_t _line, n_lines = 1, length = (stop - start) * X.n_columns
    cdef int64_t i, first = start * X.n_columns
    cdef int found = 0
    if X.row_starts:
        first, length = X.row_starts[start], X.row_starts[stop] - X.row_starts[start]
    elif X.n_rows > 1 and X.row_step != X.n_columns:
        first, length, n_lines = start, stop - start, X.n_columns
    for _line in range(n_lines):
        for i in range(first, first + length):
            found |= (values[i] != values[i]) | (fabs(values[i]) == INFINITY) << 1
        first += X.column_step
    return found


cdef inline void fill(
    const Slots* slots, const Matrix* X, const real* values, int64_t start, Tile tile, key* out
) noexcept nogil:
    """For a sparse X, the tile must be as `clear` leaves it."""
    cdef const real* source
    cdef key* to
    cdef int64_t i, at, n = tile.n_rows, shift = tile.shift + tile.is_twofold
    if X.row_starts:
        for i in range(n):
            for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
                to = out + (<int64_t>slots.of_columns[X.columns[at]] << shift) + i
                set_key(to, <real>(<real>_value_of(to[0]) + values[at]))
    elif n == 1:
        source = values + start * X.row_step
        for at in range(1, slots.n):
            set_key(out + (at << shift), source[slots.columns[at] * X.column_step])
    else:
        for at in range(1, slots.n):
            source = values + start * X.row_step + slots.columns[at] * X.column_step
            for i in range(n):
                set_key(out + (at << shift) + i, source[i * X.row_step])
    for i in range(n):
        out[i] = ~highest(<key>0)
    for at in range(1, slots.n if tile.is_twofold else 0):
        to = out + (at << shift)
        _fill_twin(to, to + (<int64_t>1 << tile.shift), n, slots.n_codes[at])


cdef inline void _fill_twin(key* own, key* twin, int64_t n, int32_t n_codes) noexcept nogil:
    cdef int64_t i
    cdef double value
    for i in range(n):
        value = _value_of(own[i])
        if n_codes:
            twin[i] = <int32_t>value if 0 <= value < n_codes else n_codes
        else:
            twin[i] = own[i] if value == value else highest(own[i])
        own[i] = own[i] if value == value else ~highest(own[i])


cdef inline void clear(
    const Slots* slots, const Matrix* X, int64_t start, Tile tile, key* out
) noexcept nogil:
    """Undo `fill` for a sparse X."""
    cdef int64_t i, at
    if tile.is_twofold:
        memset(out, 0, (2 * slots.n << tile.shift) * sizeof(key))
        return
    for i in range(tile.n_rows):
        out[i] = 0
        for at in range(X.row_starts[start + i], X.row_starts[start + i + 1]):
            out[(<int64_t>slots.of_columns[X.columns[at]] << tile.shift) + i] = 0
