"""The rows' side of boosting: scores, gradients, and the rows of each node."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.elementary cimport logarithm
from fastclf._core.matrix cimport address
from fastclf._core.simd cimport WIDE_LANES, load_wide, store
from fastclf._core.watch cimport watch
from fastclf.ensemble.counting cimport count_rows
from fastclf.ensemble.gradients cimport BLOCK, Rows, Slope, normalise
from fastclf.ensemble.histograms cimport GROUP, GROUP_SIZE, Layout, Scales
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.parts cimport Fork, Part, Parts, Range, add_to_scores, begin_tree, divide_rows


cdef class Scores:
    """Binned rows with their labels and their scores so far, which it updates in place."""

    cdef Rows rows
    cdef list owners
    cdef int64_t n_columns, step

    def __init__(self, codes, y, weights, scores, is_binary, n_training, first_row):
        self.n_columns, n = codes.shape
        self.owners, self.step = [codes, y, weights, scores], (self.n_columns + GROUP - 1) & -GROUP
        self.rows = Rows(
            n, n_training, first_row, <const uint8_t*>address(codes),
            <const uint8_t*>zeros(self.owners, self.step * n), <const int32_t*>address(y),
            <const float*>address(weights), is_binary, len(scores), <float*>address(scores),
            <float*>zeros(self.owners, 4 * n), <float*>zeros(self.owners, 4 * n),
        )

    def transpose(self, int64_t start, int64_t stop):
        """Copy these rows' bins to row-major order. Every row needs it before the first tree."""
        cdef int64_t i, column, n, n_rows = self.rows.n_rows, step = self.step
        cdef const uint8_t* source
        cdef uint8_t* out
        with nogil:
            while start < stop:
                n = min(64, stop - start)
                for column in range(self.n_columns):
                    source = self.rows.by_column + column * n_rows + start
                    out = <uint8_t*>self.rows.by_row + start * step + column
                    for i in range(n):
                        out[i * step] = source[i]
                start += n

    def begin_round(self, bint scores_loss, int64_t start, int64_t stop):
        """Prepare these rows, and return the weighted loss of those that train and validate."""
        cdef double[2] losses = [0, 0]
        cdef int64_t n
        with nogil:
            while start < stop:
                n = min(BLOCK, stop - start)
                if start < self.rows.n_training:
                    n = min(n, self.rows.n_training - start)
                normalise(&self.rows, start, start + n)
                if scores_loss:
                    losses[start >= self.rows.n_training] += _loss(&self.rows, start, n)
                start += n
        return losses[0], losses[1]


cdef double _loss(const Rows* rows, int64_t start, int64_t n) noexcept nogil:
    cdef double[BLOCK] losses
    cdef double[8] sums = [0] * 8
    cdef float[BLOCK] totals
    cdef const float* scores = rows.scores + start
    cdef const int32_t* y = rows.y + start
    cdef int64_t i, j
    memcpy(totals, rows.totals + start, n * sizeof(float))
    for i in range(n, (n + 7) // 8 * 8):
        totals[i] = 1
    for i in range((n + 7) // 8 * 8 // WIDE_LANES):
        store(losses + i * WIDE_LANES, logarithm(load_wide(totals + i * WIDE_LANES)))
    if rows.is_binary:
        for i in range(n):
            losses[i] += <double>rows.tops[start + i] - scores[i] * y[i]
    else:
        for i in range(n):
            losses[i] += <double>rows.tops[start + i] - scores[y[i] * rows.n_rows + i]
    for i in range(n if rows.weights else 0):
        losses[i] *= rows.weights[start + i]
    for i in range(0, n, 8):
        for j in range(8):
            sums[j] += losses[i + j]
    for j in range(1, 8):
        sums[0] += sums[j]
    return sums[0]


cdef class Shard:
    """The memory for one tree at a time on `scores`.

    A `Grower` on the same machine works on it through `pointer`. The methods are the same steps,
    for a grower elsewhere.
    """

    cdef Parts parts
    cdef list owners
    cdef int32_t output
    cdef readonly size_t pointer

    def __init__(self, Scores scores, group_bins, int64_t n_parts, int64_t max_nodes, job):
        self.owners, self.pointer = [scores, group_bins, job], <size_t>&self.parts
        n, n_turns = scores.rows.n_rows, 16 * n_parts
        deal = (n // (n_turns * BLOCK) + 1) * BLOCK
        self.parts = Parts(
            &scores.rows,
            Layout(scores.n_columns, len(group_bins), <const int32_t*>address(group_bins)),
            watch(job), <Slope*>zeros(self.owners, n * sizeof(Slope)),
            <Part*>zeros(self.owners, n_parts * sizeof(Part)), n_parts, deal,
            min(n, (n // (deal * n_parts) + 1) * deal),
        )
        cdef Part* part
        for at in range(n_parts):
            part = self.parts.each + <int64_t>at
            part.rows = <int32_t*>zeros(self.owners, 4 * self.parts.room)
            part.spare = <int32_t*>zeros(self.owners, 4 * self.parts.room)
            part.ranges = <Range*>zeros(self.owners, max_nodes * sizeof(Range))
            part.idle_ranges = <Range*>zeros(self.owners, max_nodes * sizeof(Range))

    def begin_tree(self, int32_t output, double subsample, uint64_t seed):
        """The two magnitudes, to be summed over all shards."""
        cdef int64_t at
        self.output = output
        with nogil:
            for at in range(self.parts.n):
                begin_tree(&self.parts, at, output, subsample, seed)
        return np.sum([self.parts.each[at].magnitudes for at in range(self.parts.n)], axis=0)

    def histogram(self, int64_t node, Scales scales):
        cdef int64_t at, n_groups = self.parts.layout.n_groups
        result = np.zeros(n_groups * GROUP_SIZE, np.int64)
        cdef int64_t* out = <int64_t*>address(result)
        with nogil:
            for at in range(self.parts.n):
                count_rows(&self.parts, at, node, &scales, 0, n_groups, out)
        return result

    def divide(self, int64_t node, int64_t first_child, int64_t column, bytes branches):
        cdef Fork fork
        cdef int64_t at
        fork.node, fork.first_child, fork.column = node, first_child, column
        memcpy(fork.branches, <const char*>branches, 256)
        with nogil:
            for at in range(2 * self.parts.n):
                divide_rows(&self.parts, at // 2, &fork, at % 2)

    def end_tree(self, const int32_t[::1] n_children, const double[::1] values):
        cdef int64_t at, node
        with nogil:
            for node in range(values.shape[0]):
                for at in range(0 if n_children[node] else self.parts.n):
                    add_to_scores(&self.parts, at, node, self.output, values[node])
