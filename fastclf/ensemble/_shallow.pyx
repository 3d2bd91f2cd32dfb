"""Sends binned rows through small trees by trying every split on every row.

A row's place is one byte, so vectors do that several times faster than each row could follow its
own path. A left child keeps its parent's place, and a right child gets a new one.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastclf._core.matrix cimport address

cdef enum:
    BLOCK = 256
    TOGETHER = 4  # trees whose values are added in one pass

cdef struct Test:
    int32_t slot
    int32_t table  # of a category, in `branches`; otherwise -1
    uint8_t place
    uint8_t shift  # 1 wraps the bin of missing values round to 0
    uint8_t cut


cdef class Sieve:
    """Trees of at most 255 splits, for the codes of `bins`. `cuts` are by node of all trees."""

    cdef list owners
    cdef Test* tests
    cdef int64_t[::1] starts  # by tree; it has one value more than tests
    cdef double[::1] values
    cdef uint8_t[:, ::1] branches

    def __init__(self, trees, values, bins, const int32_t[::1] slots, const uint8_t[::1] cuts):
        cdef int64_t node, at, tree_at, first_node = 0, n = 0, n_tables = 0
        cdef const int32_t[::1] feature, n_children, usual, levels, level_branches
        cdef const int64_t[::1] first_child, level_starts, bin_starts = bins.level_starts
        cdef const uint8_t[::1] level_bins = bins.level_bins
        cdef const double[::1] by_node
        cdef uint8_t[512] places
        cdef uint8_t code
        cdef Test* test
        self.owners = [np.empty(len(cuts) * sizeof(Test), np.uint8)]
        self.tests = <Test*>address(self.owners[0])
        self.starts, self.values = np.zeros(len(trees) + 1, np.int64), np.empty(len(cuts))
        n_sets = sum([np.count_nonzero(np.diff(t.level_starts)) for t in trees if len(t.levels)])
        self.branches = np.empty((n_sets, 256), np.uint8)
        for tree_at, (tree, by_node) in enumerate(zip(trees, values)):
            feature, n_children, usual = tree.feature, tree.n_children, tree.missing_branch
            first_child, level_starts = tree.first_child, tree.level_starts
            levels, level_branches, places[0] = tree.levels, tree.level_branches, 0
            for node in range(feature.shape[0]):
                if not n_children[node]:
                    self.values[self.starts[tree_at] + tree_at + places[node]] = by_node[node]
                    continue
                test, n = self.tests + n, n + 1
                test[0] = Test(slots[feature[node]], -1, places[node], not usual[node], 0)
                test.cut = cuts[first_node + node] + test.shift
                places[first_child[node]] = places[node]
                places[first_child[node] + 1] = n - self.starts[tree_at]
                if level_starts[node] < level_starts[node + 1]:
                    test.table, n_tables = n_tables, n_tables + 1
                    memset(&self.branches[test.table, 0], usual[node], 256)
                for at in range(level_starts[node], level_starts[node + 1]):
                    code = level_bins[bin_starts[test.slot] + levels[at]]
                    self.branches[test.table, code] = level_branches[at]
            self.starts[tree_at + 1], first_node = n, first_node + feature.shape[0]

    def add(self, codes, out, int64_t first, int64_t last, int64_t start, int64_t stop):
        """Add trees first to last to out[start:stop], in turn to each of its columns.

        The codes must be readable for a block past their end.
        """
        cdef const uint8_t* bins = <const uint8_t*>address(codes)
        cdef double* sums = <double*>address(out)
        cdef int64_t n_rows = codes.shape[1], n_outputs = out.shape[1], tree
        with nogil:
            while start < stop:
                for tree in range(first, min(first + n_outputs, last)):
                    _add_output(
                        self, bins + start, n_rows, tree, last, min(BLOCK, stop - start),
                        sums + start * n_outputs + tree % n_outputs, n_outputs,
                    )
                start += BLOCK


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
            _sift(sieve, tree, bins, column_step, places[j])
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
    Sieve sieve, int64_t tree, const uint8_t* bins, int64_t column_step, uint8_t* out
) noexcept nogil:
    cdef uint8_t[BLOCK] places, looked_up
    cdef const uint8_t* column
    cdef const uint8_t* branches
    cdef uint8_t key, moves, new_place = 0
    cdef int64_t i, at
    cdef Test test
    memset(places, 0, BLOCK)
    for at in range(sieve.starts[tree], sieve.starts[tree + 1]):
        test, new_place = sieve.tests[at], new_place + 1
        column = bins + test.slot * column_step
        if test.table >= 0:
            branches = &sieve.branches[test.table, 0]
            for i in range(BLOCK):
                looked_up[i] = branches[column[i]]
            column, test.shift, test.cut = looked_up, 0, 0
        for i in range(BLOCK):
            key = column[i] + test.shift
            moves = (places[i] == test.place) & (key > test.cut)
            places[i] = new_place if moves else places[i]
    memcpy(out, places, BLOCK)
