"""Sends binned rows through small trees by trying every split on every row.

A row's place is one byte, so vectors do that several times faster than each row could follow its
own path. A left child keeps its parent's place, and a right child gets a new one.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastclf._core.lone_row cimport view_row
from fastclf._core.matrix cimport Matrix, address
from fastclf._core.simd cimport LANES, bytes_in_set, fill_bytes
from fastclf.ensemble.answers cimport MOST_SUMS, answer_of
from fastclf.ensemble.fans cimport bin_of
from fastclf.ensemble.histograms cimport MISSING_BIN, BinSet, flip_bin, has_bin
from fastclf.ensemble.masks cimport MASK_BITS, Masks, add_reached
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.packing cimport Arrays, arrays_of
from fastclf.ensemble.tiles cimport survey
from fastclf.tree.values cimport stored

cdef enum:
    BLOCK = 256
    TOGETHER = 4  # trees whose values are added in one pass
    MOST_COLUMNS = 256  # For more, a lone row is quicker to walk.
    MOST_MASKS = 1 << 22

cdef object empty = np.empty, ndarray = np.ndarray

cdef struct Test:
    int32_t slot
    int32_t table  # of a category, in `sets`; otherwise -1
    uint8_t place
    uint8_t shift  # 1 wraps the bin of missing values round to 0
    uint8_t cut


cdef class Sieve:
    """Trees of at most 255 splits, for the codes of `bins`. `cuts` are by node of all trees."""

    cdef list owners
    cdef Test* tests
    cdef int64_t[::1] starts  # by tree; it has one value more than tests
    cdef double[::1] values
    cdef BinSet* sets  # for each test of a category, the bins that go right

    def __init__(self, trees, bins, const int32_t[::1] slots, const uint8_t[::1] cuts):
        cdef int64_t node, at, tree_at, first_node = 0, n = 0, n_tables = 0
        cdef const int64_t[::1] bin_starts = bins.level_starts
        cdef const uint8_t[::1] level_bins = bins.level_bins
        cdef const double* by_node
        cdef uint8_t[512] places
        cdef uint8_t code
        cdef Test* test
        cdef BinSet* right
        cdef Arrays a
        self.owners = []
        self.tests = <Test*>zeros(self.owners, len(cuts) // 2 * sizeof(Test))
        self.sets = <BinSet*>zeros(self.owners, len(cuts) * sizeof(BinSet) * (len(level_bins) > 0))
        self.starts, self.values = np.zeros(len(trees) + 1, np.int64), np.empty(len(cuts))
        for tree_at, tree in enumerate(trees):
            a, by_node, places[0] = arrays_of(tree), <const double*>address(tree.value), 0
            for node in range(a.n_nodes):
                if not a.n_children[node]:
                    self.values[self.starts[tree_at] + tree_at + places[node]] = by_node[node]
                    continue
                test, n = self.tests + n, n + 1
                test.slot, test.table, test.place = slots[a.feature[node]], -1, places[node]
                test.shift = not a.missing_branch[node]
                test.cut = cuts[first_node + node] + test.shift
                places[a.first_child[node]] = places[node]
                places[a.first_child[node] + 1] = n - self.starts[tree_at]
                if a.level_starts[node] < a.level_starts[node + 1]:
                    test.table, right, n_tables = n_tables, self.sets + n_tables, n_tables + 1
                    memset(right, 255 * a.missing_branch[node], sizeof(BinSet))
                for at in range(a.level_starts[node], a.level_starts[node + 1]):
                    code = level_bins[bin_starts[test.slot] + a.levels[at]]
                    if has_bin(right, code) != a.level_branches[at]:
                        flip_bin(right, code)
            self.starts[tree_at + 1], first_node = n, first_node + a.n_nodes

    def add(self, codes, out, int64_t first, int64_t last):
        """Add trees first to last to `out`, in turn to each of its columns.

        The codes must be readable for a block past their end.
        """
        cdef const uint8_t* bins = <const uint8_t*>address(codes)
        cdef double* sums = <double*>address(out)
        cdef int64_t n_rows = codes.shape[1], n_outputs = out.shape[1], tree, n, start = 0
        with nogil:
            while start < n_rows:
                n = min(n_rows - start, BLOCK)
                for tree in range(first, min(first + n_outputs, last)):
                    _add_output(
                        self, bins + start, n_rows, tree, last, n,
                        sums + start * n_outputs + tree % n_outputs, n_outputs,
                    )
                start += n


cdef class Lookout:
    """Answers for one row by the masks of masks.pxd. `fans` are a float64 `Coder`'s."""

    cdef list owners, labels
    cdef int64_t n_columns
    cdef Masks masks
    cdef const double[:, ::1] fans
    cdef const double[::1] baseline
    cdef const int32_t[::1] columns
    cdef const int64_t[::1] first_bins  # by column; its last bin is that of missing values
    cdef const int64_t[::1] level_starts
    cdef const uint8_t[::1] level_bins

    @staticmethod
    def suits(int64_t most_nodes, int64_t n_trees, int64_t n_outputs, int64_t n_bins, n_columns):
        is_small = most_nodes < 2 * MASK_BITS and n_trees * n_bins <= MOST_MASKS
        return is_small and n_outputs <= MOST_SUMS and n_columns <= MOST_COLUMNS

    def __init__(self, Sieve sieve, bins, fans, baseline, int64_t n_columns):
        self.n_columns, self.labels = n_columns, [None]
        self.fans, self.baseline, self.columns = fans, baseline, bins.sources
        self.level_starts, self.level_bins = bins.level_starts, bins.level_bins
        self.first_bins = bins.starts + np.arange(len(bins.starts))
        cdef int64_t tree, n_trees = sieve.starts.shape[0] - 1
        cdef int64_t step = (n_trees + LANES - 1) & -LANES
        size = 4 * step * self.first_bins[len(fans)]
        value_starts = np.asarray(sieve.starts) + np.arange(n_trees + 1)
        self.owners = [sieve, value_starts]
        self.masks = Masks(
            <int32_t*>zeros(self.owners, size), step, n_trees, &sieve.values[0],
            <const int64_t*>address(value_starts),
        )
        memset(self.masks.table, 255, size)
        for tree in range(n_trees):
            self._mask_tree(sieve, tree)

    cdef void _mask_tree(self, Sieve sieve, int64_t tree) noexcept:
        cdef uint32_t[MASK_BITS] below  # by place, the leaves that a row there can still reach
        cdef uint32_t left, right
        cdef int64_t place, code, n_bins, n_tests = sieve.starts[tree + 1] - sieve.starts[tree]
        cdef int32_t* table
        cdef uint8_t key
        cdef bint goes_right
        for place in range(MASK_BITS):
            below[place] = <uint32_t>1 << place
        for place in range(n_tests, 0, -1):
            test = sieve.tests[sieve.starts[tree] + place - 1]
            left, right = below[test.place], below[place]
            below[test.place] = left | right
            n_bins = self.first_bins[test.slot + 1] - self.first_bins[test.slot]
            table = self.masks.table + self.first_bins[test.slot] * self.masks.step + tree
            for code in range(n_bins):
                key = (code if code < n_bins - 1 else MISSING_BIN) + test.shift
                goes_right = key > test.cut
                if test.table >= 0:
                    goes_right = has_bin(sieve.sets + test.table, <uint8_t>(key - test.shift))
                table[code * self.masks.step] &= ~(left if goes_right else right)

    def answer(self, X, int wanted, classes):
        """As `Walk.answer`."""
        cdef Matrix m
        if not view_row(X, self.n_columns, ndarray, &m) or (
            survey(&m, <const float*>m.values, 0, 1) if m.is_float32
            else survey(&m, <const double*>m.values, 0, 1)
        ) > 1:
            return None
        cdef double[MOST_SUMS] sums
        cdef int64_t[MOST_COLUMNS] bins
        cdef int64_t j, code, n_levels, n = self.baseline.shape[0]
        cdef double value
        for j in range(self.columns.shape[0]):
            value = stored(&m, self.columns[j] * m.column_step)
            code, n_levels = MISSING_BIN, self.level_starts[j + 1] - self.level_starts[j]
            if not n_levels and value == value:
                code = bin_of(&self.fans[j, 0], value)
            elif 0 <= value < n_levels:
                code = self.level_bins[self.level_starts[j] + <int64_t>value]
            bins[j] = min(self.first_bins[j] + code, self.first_bins[j + 1] - 1)
        memcpy(sums, &self.baseline[0], n * sizeof(double))
        add_reached(&self.masks, bins, self.columns.shape[0], sums, n)
        return answer_of(sums, n, 0, wanted, classes, self.labels, empty)


cdef void _add_output(
    Sieve sieve, const uint8_t* bins, int64_t column_step, int64_t tree, int64_t last, int64_t n,
    double* out, int64_t n_outputs,
) noexcept nogil:
    cdef double[BLOCK] sums
    cdef uint8_t[TOGETHER][BLOCK] places
    cdef const double* values[TOGETHER]
    cdef int64_t i, j, n_trees
    cdef double total
    for i in range(n):
        sums[i] = out[i * n_outputs]
    while tree < last:
        n_trees = TOGETHER if tree + (TOGETHER - 1) * n_outputs < last else 1
        for j in range(n_trees):
            if n > BLOCK // 2:  # With a constant size, the places stay in registers.
                _sift(sieve, tree, bins, column_step, BLOCK, places[j])
            elif n > BLOCK // 4:
                _sift(sieve, tree, bins, column_step, BLOCK // 2, places[j])
            else:
                _sift(sieve, tree, bins, column_step, BLOCK // 4, places[j])
            values[j] = &sieve.values[sieve.starts[tree] + tree]
            tree += n_outputs
        if n_trees == 1:
            for i in range(n):
                sums[i] += values[0][places[0][i]]
            continue
        for i in range(n):
            total = sums[i]
            for j in range(TOGETHER):
                total += values[j][places[j][i]]
            sums[i] = total
    for i in range(n):
        out[i * n_outputs] = sums[i]


cdef inline void _sift(
    Sieve sieve, int64_t tree, const uint8_t* bins, int64_t column_step, int64_t size, uint8_t* out
) noexcept nogil:
    cdef uint8_t[BLOCK] places, looked_up
    cdef const uint8_t* column
    cdef const uint8_t* right
    cdef uint8_t key, moves, rise, new_place = 0
    cdef int64_t i, at
    cdef Test test
    memset(places, 0, size)
    for at in range(sieve.starts[tree], sieve.starts[tree + 1]):
        test, new_place = sieve.tests[at], new_place + 1
        column = bins + test.slot * column_step
        if test.table >= 0:
            right = sieve.sets[test.table].bits
            memset(looked_up, 0, size)
            for i in range(0, size, 64):
                fill_bytes(looked_up + i, 1, bytes_in_set(column + i, right, ~<uint64_t>0))
            column, test.shift, test.cut = looked_up, 0, 0
        rise = new_place - test.place
        for i in range(size):
            key = column[i] + test.shift
            moves = (places[i] == test.place) & (key > test.cut)
            places[i] += rise & -moves
    memcpy(out, places, size)
