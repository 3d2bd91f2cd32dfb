"""Turns each column into the sorted list of values.pxd.

A value's leading bits and its row's id share one integer, so that numpy's vectorised sort can
order them. The sorted integers are then replaced, in place, by the ids followed by the keys.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.tree.values cimport MISSING_KEY, key_of, missing_bits, ordered_bits, stored, value_at

cdef enum:
    ROW_BLOCK = 256
    SHORT = 24  # up to here, insertion beats a call to numpy


cdef class Sorter:
    """Fills `columns`, a `Columns` whose lengths start at zero."""

    cdef object columns
    cdef Matrix X
    cdef Watch watch
    cdef int64_t* entries
    cdef const int64_t* starts
    cdef int32_t* lengths
    cdef const int32_t* rows
    cdef const int32_t* n_levels
    cdef const int32_t[::1] ids
    cdef uint8_t[::1] is_cut_short  # by column: whether the id took the place of a set bit
    cdef int64_t id_mask

    def __init__(self, columns, ids, job):
        self.columns = columns
        self.X = view(columns.X)
        self.watch = watch(job)
        self.entries = <int64_t*>address(columns.entries)
        self.starts = <const int64_t*>address(columns.starts)
        self.lengths = <int32_t*>address(columns.lengths)
        self.rows = <const int32_t*>address(columns.rows)
        self.n_levels = <const int32_t*>address(columns.kinds.n_levels)
        self.ids = ids
        self.is_cut_short = bytearray(self.X.n_columns)
        self.id_mask = (1 << len(ids).bit_length()) - 1

    def pack_sparse(self):
        cdef int64_t row, at, column, bits
        with nogil:
            for row in range(self.X.n_rows):
                if stopped(&self.watch):
                    break
                for at in range(self.X.row_starts[row], self.X.row_starts[row + 1]):
                    column = self.X.columns[at]
                    bits = ordered_bits(stored(&self.X, at))
                    self.entries[self.starts[column] + self.lengths[column]] = (
                        bits & ~self.id_mask | self.ids[row]
                    )
                    self.lengths[column] += bits != 0
                    self.is_cut_short[column] |= bits & self.id_mask != 0

    def pack_dense(self, int64_t first, int64_t last):
        cdef int64_t column, row = 0
        with nogil:
            while row < self.X.n_rows and not stopped(&self.watch):
                for column in range(first, last):
                    self._pack(column, row, min(row + ROW_BLOCK, self.X.n_rows))
                row += ROW_BLOCK

    cdef void _pack(self, int64_t column, int64_t start, int64_t stop) noexcept nogil:
        cdef Matrix X = self.X
        cdef int64_t* out = self.entries + self.starts[column]
        cdef const int32_t* ids = &self.ids[0]
        cdef int64_t row, bits, seen = 0, n = self.lengths[column], id_mask = self.id_mask
        cdef bint keeps_zeros = self.n_levels[column] > 0
        for row in range(start, stop):
            bits = ordered_bits(stored(&X, row * X.row_step + column * X.column_step))
            out[n] = bits & ~id_mask | ids[row]
            n += (bits != 0) | keeps_zeros
            seen |= bits
        self.lengths[column] = n
        self.is_cut_short[column] |= seen & id_mask != 0

    def sort(self, int64_t first, int64_t last):
        cdef int64_t column, longest = 1
        entries = self.columns.entries
        for column in range(first, last):
            longest = max(longest, self.lengths[column])
        cdef int32_t* keys = <int32_t*>malloc(longest * sizeof(int32_t))
        if not keys:
            raise MemoryError
        try:
            with nogil:
                for column in range(first, last):
                    if stopped(&self.watch):
                        break
                    if self.lengths[column] > SHORT:
                        with gil:
                            entries[self.starts[column]:][:self.lengths[column]].sort()
                    else:
                        _sort(self.entries + self.starts[column], self.lengths[column])
                    self._unpack(column, keys)
        finally:
            free(keys)

    cdef void _unpack(self, int32_t column, int32_t* keys) noexcept nogil:
        cdef int64_t* packed = self.entries + self.starts[column]
        cdef int32_t* ids = <int32_t*>packed
        cdef int64_t i, bits, n = self.lengths[column], id_mask = self.id_mask
        cdef int64_t before = INT64_MAX
        cdef int32_t rank = -1
        if self.is_cut_short[column]:
            self._sort_by_remaining_bits(column)
        for i in range(n):
            bits = packed[i] & ~id_mask
            rank += bits != before
            before = bits
            keys[i] = key_of(bits, rank)
            ids[i] = packed[i] & id_mask
        if self.n_levels[column]:
            for i in range(n):
                if keys[i] != MISSING_KEY:
                    keys[i] = <int32_t>value_at(&self.X, self.rows[ids[i]], column)
        memcpy(ids + n, keys, n * sizeof(int32_t))

    cdef void _sort_by_remaining_bits(self, int32_t column) noexcept nogil:
        """Order the values that share their leading bits, and put signed ranks in those bits."""
        cdef int64_t* packed = self.entries + self.starts[column]
        cdef int64_t n = self.lengths[column], id_mask = self.id_mask, step = id_mask + 1
        cdef int64_t i, stop, leading, bits, before, start = 0, rank = 0
        while start < n and packed[start] < missing_bits() and not stopped(&self.watch):
            leading = packed[start] & ~id_mask
            stop = start + 1
            while stop < n and packed[stop] & ~id_mask == leading:
                stop += 1
            if stop - start > 1:
                for i in range(start, stop):
                    bits = ordered_bits(value_at(&self.X, self.rows[packed[i] & id_mask], column))
                    packed[i] = (bits & id_mask) * step | packed[i] & id_mask
                _sort(packed + start, stop - start)
            before = INT64_MAX
            for i in range(start, stop):
                rank += packed[i] & ~id_mask != before
                before = packed[i] & ~id_mask
                packed[i] = (rank - (n + 1 if leading < 0 else 0)) * step | packed[i] & id_mask
            start = stop


cdef void _sort(int64_t* values, int64_t n) noexcept nogil:
    """Insertion sort, which is linear on a run of equal values, until it has to move far."""
    cdef int64_t i, j, value
    for i in range(1, n):
        value = values[i]
        j = i
        while j and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
        if i - j > SHORT:
            qsort(values, n, sizeof(int64_t), _compare)
            return


cdef int _compare(const void* a, const void* b) noexcept nogil:
    cdef int64_t x = (<const int64_t*>a)[0], y = (<const int64_t*>b)[0]
    return (x > y) - (x < y)
