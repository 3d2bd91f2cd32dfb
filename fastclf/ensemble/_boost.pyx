"""Grows boosted trees from histograms."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from fastclf._core.matrix cimport address
from fastclf._core.simd cimport atomic_add
from fastclf.ensemble.counting cimport Chunk
from fastclf.ensemble.crew cimport Seat, assist
from fastclf.ensemble.gains cimport Split
from fastclf.ensemble.histograms cimport GROUP, GROUP_SIZE, MISSING_BIN, count_of, has_bin
from fastclf.ensemble.leaves cimport Leaves, Node, leaf_value, plant, split_next
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.parts cimport Fork, Parts
from fastclf.ensemble.steps cimport Found, Growth, begin_round, grow_tree, search

# Shared, as the headers of arrays are a good part of a small tree.
cdef object _NO_LEVELS = [np.empty(0, np.int32)] * 2


cdef class Grower:
    """Grows one tree at a time: on a local `shard`, or by steps from histograms made elsewhere."""

    cdef Growth g
    cdef list owners
    cdef const int64_t[::1] bin_starts, level_starts
    cdef const double[::1] thresholds
    cdef const uint8_t[::1] level_bins

    def __init__(self, bins, plan, shard, int64_t n_workers, int64_t many_rows, int64_t pool_bytes):
        cdef Leaves* t = &self.g.leaves
        cdef int64_t at, side
        n_bins, group_bins = bins.n_bins, bins.group_bins
        is_category = np.diff(bins.level_starts) > 0
        self.owners = owners = [bins, n_bins, group_bins, is_category, shard]
        self.bin_starts, self.thresholds = bins.starts, bins.thresholds
        self.level_starts, self.level_bins = bins.level_starts, bins.level_bins
        t.plan = plan._asdict()
        t.layout.n_columns, t.layout.n_groups = len(n_bins), len(group_bins)
        t.layout.group_bins = <const int32_t*>address(group_bins)
        t.terms.min_rows_leaf, t.terms.n_bins = plan.min_rows_leaf, <const int32_t*>address(n_bins)
        t.terms.is_category = <const uint8_t*>address(is_category)
        t.sources, t.n_sources = <const int32_t*>address(bins.sources), bins.sources.max() + 1
        t.nodes = <Node*>zeros(owners, 2 * t.plan.max_leaves * sizeof(Node))
        t.queue = <int64_t*>zeros(owners, 8 * t.plan.max_leaves)
        for side in range(2):
            t.is_allowed[side] = <uint8_t*>zeros(owners, GROUP * t.layout.n_groups)
            memset(t.is_allowed[side], 1, t.layout.n_columns)

        size = 8 * GROUP_SIZE * t.layout.n_groups
        t.keep_rows = 0 if shard is None else group_bins.mean()
        t.n_free = min(max(pool_bytes // size, 2), t.plan.max_leaves)
        t.pool = <int64_t**>zeros(owners, 8 * t.n_free)
        for at in range(t.n_free):
            t.pool[at] = <int64_t*>zeros(owners, size)

        self.g.crew.context, self.g.crew.n_workers, self.g.many_rows = &self.g, n_workers, many_rows
        self.g.crew.seats = <Seat*>zeros(owners, n_workers * sizeof(Seat))
        self.g.chunks = <Chunk*>zeros(owners, 2 * n_workers * sizeof(Chunk))
        self.g.values = <double*>zeros(owners, 16 * t.plan.max_leaves)
        if shard is not None:
            self.g.parts = <const Parts*><size_t>shard.pointer
        n_parts = self.g.parts.n if self.g.parts else 1
        self.g.partials = <int64_t**>zeros(owners, 16 * n_parts)
        for at in range(2 * n_parts if many_rows else 0):
            self.g.partials[at] = <int64_t*>zeros(owners, size)
        self.g.span = self.g.parts.layout.sheet_groups if self.g.parts else 1
        self.g.n_tasks = (t.layout.n_groups + self.g.span - 1) // self.g.span
        self.g.found = <Found*>zeros(owners, self.g.n_tasks * sizeof(Found))
        self.g.scratch = <int64_t**>zeros(owners, 8 * n_workers)
        for at in range(n_workers):
            self.g.scratch[at] = <int64_t*>zeros(owners, 8 * GROUP_SIZE * self.g.span)

    def begin_round(self, bint scores_loss):
        with nogil:
            begin_round(&self.g, scores_loss)

    def grow(self, int32_t output, uint64_t row_seed, uint64_t column_seed):
        self.g.output, self.g.row_seed = output, row_seed
        with nogil:
            grow_tree(&self.g, column_seed)

    def assist(self, int64_t worker):
        """Help the thread that calls the two methods above, for as long as it keeps calling."""
        with nogil:
            assist(&self.g.crew, worker)

    def dismiss(self):
        atomic_add(&self.g.crew.dismissed, 1)

    def plant(self, const int64_t[::1] magnitudes, uint64_t column_seed):
        """Begin a tree by steps, and return the scales of its histograms."""
        plant(&self.g.leaves, &magnitudes[0], column_seed)
        return self.g.leaves.terms.scales

    def wanted(self):
        """The nodes whose histograms `search` needs."""
        return [self.g.leaves.fresh[side] for side in range(2) if self.g.leaves.is_counted[side]]

    def search(self, histograms):
        cdef const int64_t[::1] histogram
        sides = [side for side in range(2) if self.g.leaves.is_counted[side]]
        for side, histogram in zip(sides, histograms, strict=True):
            if histogram.shape[0] != GROUP_SIZE * self.g.leaves.layout.n_groups:
                raise ValueError("The histogram is for other bins.")
            self.g.partials[side] = <int64_t*>&histogram[0]
        self.g.n_partials = 1
        with nogil:
            search(&self.g)

    def split_next(self):
        """The fields of a `Division`, or None if the tree is complete."""
        cdef Leaves* t = &self.g.leaves
        if split_next(t):
            seeds = t.nodes[t.n_nodes - 2].seed, t.nodes[t.n_nodes - 1].seed
            fork = (<char*>&t.fork)[:sizeof(Fork)]
            return t.fork.node, fork, t.nodes[t.fork.node].gain, t.fork.smaller, seeds

    def fields(self):
        """Those of a `BoostedTree`."""
        cdef const Leaves* t = &self.g.leaves
        cdef int64_t at, n = t.n_nodes
        whole, real = np.zeros((5, n), np.int32), np.zeros((3, n))
        first_child, level_starts = np.empty(n, np.int64), np.zeros(n + 1, np.int64)
        cdef int32_t* w = <int32_t*>address(whole)
        cdef double* r = <double*>address(real)
        cdef int64_t* firsts = <int64_t*>address(first_child)
        cdef int64_t* starts = <int64_t*>address(level_starts)
        cdef const Node* node
        cdef const Split* split
        cdef double unit = t.terms.scales.hessian / t.terms.scales.gradient ** 2
        for at in range(n):
            node, split = t.nodes + at, &t.nodes[at].split
            w[at], w[4 * n + at] = -1, count_of(node.sums, &t.terms.scales)
            r[n + at], firsts[at], starts[at + 1] = leaf_value(t, at), node.first_child, starts[at]
            if not node.first_child:
                continue
            w[at], w[n + at], r[2 * n + at] = t.sources[split.column], 2, node.gain * unit
            w[2 * n + at], w[3 * n + at] = not split.missing_left, split.saw_missing
            if t.terms.is_category[split.column]:
                starts[at + 1] += self._list_levels(split, NULL, NULL)
            elif split.cut < t.terms.n_bins[split.column]:
                r[at] = self.thresholds[self.bin_starts[split.column] + split.cut]
            else:
                r[at] = INFINITY
        levels = _NO_LEVELS
        if starts[n]:
            levels = np.empty((2, starts[n]), np.int32)
            w = <int32_t*>address(levels)
        for at in range(n):
            if starts[at] < starts[at + 1]:
                self._list_levels(&t.nodes[at].split, w + starts[at], w + starts[n] + starts[at])
        return dict(
            feature=whole[0], n_children=whole[1], missing_branch=whole[2], saw_missing=whole[3],
            n_node_samples=whole[4], threshold=real[0], value=real[1], gain=real[2],
            first_child=first_child, level_starts=level_starts, levels=levels[0],
            level_branches=levels[1],
        )

    cdef int64_t _list_levels(self, const Split* split, int32_t* levels, int32_t* sides) noexcept:
        """Count, and write if there is where to, the levels that part from missing values."""
        cdef int64_t at, n = 0, first = self.level_starts[split.column]
        for at in range(first, self.level_starts[split.column + 1]):
            if has_bin(&split.right, self.level_bins[at]) != has_bin(&split.right, MISSING_BIN):
                if levels:
                    levels[n], sides[n] = at - first, split.missing_left
                n += 1
        return n
