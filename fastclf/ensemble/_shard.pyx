"""The rows' side of boosting: scores, gradients, and the rows of each node."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastclf._core.matrix cimport address
from fastclf._core.watch cimport watch
from fastclf.ensemble.counting cimport Chunk, count_rows
from fastclf.ensemble.gradients cimport BLOCK, Rows, begin_block
from fastclf.ensemble.histograms cimport GROUP, GROUP_SIZE, Layout, Scales, row_offset, row_step
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.parcels cimport MOST_BYTES, SLACK, add_column, wrap_column
from fastclf.ensemble.parts cimport (
    Fork, Part, Parts, Range, add_to_scores, begin_tree, divide_rows, reader_of,
)
from fastclf.ensemble.skipping cimport QUAD, Sheet, list_cells


cdef class Scores:
    """Binned rows with their labels and their scores so far, which it updates in place."""

    cdef Rows rows
    cdef list owners
    cdef int64_t n_columns, n_groups

    def __init__(self, codes, y, weights, scores, losses, is_binary, n_training, first_row):
        self.n_columns, n = codes.shape
        self.owners = [codes, y, weights, scores, losses]
        self.n_groups, n_totals = (self.n_columns + GROUP - 1) // GROUP, 0 if is_binary else n
        self.rows = Rows(
            n, n_training, first_row, <const uint8_t*>address(codes),
            <const uint8_t*>zeros(self.owners, GROUP * self.n_groups * n),
            Layout(0, 0, NULL, 0, NULL), NULL, <const int32_t*>address(y),
            <const float*>address(weights), is_binary, len(scores), <float*>address(scores),
            <float*>zeros(self.owners, 4 * n_totals), <float*>zeros(self.owners, 4 * n_totals),
            <double*>address(losses),
        )

    def transpose(self, int64_t start, int64_t stop):
        """Copy these rows' bins to row-major order. Every row needs it before the first tree."""
        cdef int64_t i, j, group, step, n, n_rows = self.rows.n_rows
        cdef const uint8_t* source
        cdef uint8_t* out
        cdef uint64_t[128] words
        with nogil:
            while start < stop:
                n = min(128, stop - start)
                for group in range(self.n_groups):
                    memset(words, 0, sizeof(words))
                    for j in range(min(GROUP, self.n_columns - GROUP * group)):
                        source = self.rows.by_column + (GROUP * group + j) * n_rows + start
                        for i in range(n):
                            words[i] |= <uint64_t>source[i] << 8 * j
                    step = row_step(self.n_groups, group)
                    out = <uint8_t*>self.rows.by_row + row_offset(n_rows, group) + start * step
                    for i in range(n):
                        memcpy(out + i * step, words + i, GROUP)
                start += n

    def arrange(self, group_bins, int64_t sheet_groups, is_sparse):
        """Each sheet that has sparse groups then needs its lists."""
        self.owners += group_bins, is_sparse
        self.rows.layout = Layout(
            self.n_columns, self.n_groups, <const int32_t*>address(group_bins), sheet_groups,
            <const uint8_t*>address(is_sparse),
        )
        self.rows.sheets = <Sheet*>zeros(self.owners, self.n_groups * sizeof(Sheet))

    def list_cells(self, int64_t sheet, starts, cells, int64_t start, int64_t stop):
        """Write these rows' lists or, if `cells` is None, their lengths to starts[1:]."""
        cdef uint32_t* ends = <uint32_t*>address(starts) + 1
        cdef uint16_t* out = <uint16_t*>address(cells)
        cdef const Rows* rows = &self.rows
        cdef int64_t row, n, first = sheet * rows.layout.sheet_groups
        with nogil:
            for row in range(start, stop):
                own = out + QUAD * <int64_t>ends[row - 1] if out else out
                n = list_cells(rows.by_row, rows.n_rows, &rows.layout, first, row, own)
                if not out:
                    ends[row] = n

    def keep_lists(self, int64_t sheet, starts, cells):
        self.owners += starts, cells
        self.rows.sheets[sheet] = Sheet(<uint32_t*>address(starts), <uint16_t*>address(cells))

    def begin_round(self, bint scores_loss, int64_t first, int64_t last):
        """Prepare these blocks of rows."""
        cdef int64_t block
        with nogil:
            for block in range(first, last):
                begin_block(&self.rows, block, scores_loss)


cdef class Shard:
    """The memory for one tree at a time on `scores`.

    A `Grower` on the same machine works on it through `pointer`. The methods are the same steps,
    for a grower elsewhere.
    """

    cdef Parts parts
    cdef list owners
    cdef int32_t output
    cdef Chunk* chunk
    cdef readonly size_t pointer

    def __init__(self, Scores scores, int64_t n_parts, int64_t max_leaves, job):
        self.owners, self.pointer = [scores, job], <size_t>&self.parts
        n, n_turns = scores.rows.n_rows, 8 * n_parts
        self.chunk = <Chunk*>zeros(self.owners, sizeof(Chunk))
        self.parts = Parts(
            &scores.rows, scores.rows.layout,
            watch(job), <float*>zeros(self.owners, 4 * n), <uint64_t*>zeros(self.owners, n // 8),
            <uint8_t*>zeros(self.owners, n), <Part*>zeros(self.owners, n_parts * sizeof(Part)),
            n_parts, (n // (n_turns * BLOCK) + 1) * BLOCK,
        )
        # A split adds the entries of its lesser side. Over a tree, those sides have at most
        # log2(leaves) / 2 times its rows.
        n_words = (n // (self.parts.deal * n_parts) + 1) * self.parts.deal // 64
        room = n_words * min(max_leaves + 1, 2 + 32 * int(max_leaves).bit_length())
        cdef Part* part
        for at in range(n_parts):
            part = self.parts.each + <int64_t>at
            part.words = <int32_t*>zeros(self.owners, 4 * room)
            part.masks = <uint64_t*>zeros(self.owners, 8 * room)
            part.ranges = <Range*>zeros(self.owners, 2 * max_leaves * sizeof(Range))

    def begin_tree(self, int32_t output, double subsample, uint64_t seed):
        """The two magnitudes, to be summed over all shards."""
        cdef int64_t at
        self.output = output
        with nogil:
            for at in range(self.parts.n):
                begin_tree(&self.parts, at, output, subsample, seed)
        return np.sum([self.parts.each[at].magnitudes for at in range(self.parts.n)], axis=0)

    def add_histogram(self, int64_t node, Scales scales, int64_t[::1] out):
        cdef int64_t first, last = 0
        with nogil:
            reader = reader_of(&self.parts, node, 0, self.parts.n)
            while last < self.parts.layout.n_groups:
                first = last
                last = min(first + self.parts.layout.sheet_groups, self.parts.layout.n_groups)
                count_rows(reader, self.chunk, &scales, first, last, &out[first * GROUP_SIZE])

    def divide(self, int64_t node, int64_t first_child, bytes packed_fork):
        cdef Fork fork
        cdef int64_t at
        memcpy(&fork, <const char*>packed_fork, sizeof(Fork))
        fork.node, fork.first_child = node, first_child
        with nogil:
            for at in range(self.parts.n):
                divide_rows(&self.parts, at, &fork)

    def end_tree(self, const double[::1] values):
        """Add each leaf's value to the scores. Other nodes have NaN."""
        cdef int64_t at
        with nogil:
            for at in range(self.parts.n):
                add_to_scores(&self.parts, at, self.output, &values[0], values.shape[0])


def wrap(const int64_t[:, ::1] histograms, const int32_t[::1] n_bins, Scales scales):
    """Rows of histograms as bytes."""
    cdef int64_t i, j
    cdef uint8_t[MOST_BYTES + SLACK] room
    pieces = []
    for i in range(histograms.shape[0]):
        for j in range(n_bins.shape[0]):
            end = wrap_column(&histograms[i, 0], j, n_bins[j], scales.hessian_bits, room)
            pieces.append((<char*>room)[:end - room])
    return b"".join([*pieces, bytes(SLACK)])


def add_wrapped(bytes parcel, const int32_t[::1] n_bins, Scales scales, int64_t[:, ::1] out):
    cdef const uint8_t* at = parcel
    cdef int64_t i, j
    for i in range(out.shape[0]):
        for j in range(n_bins.shape[0]):
            at = add_column(at, j, n_bins[j], scales.hessian_bits, &out[i, 0])
