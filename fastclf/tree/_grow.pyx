"""The steps of growing a tree. grow.py decides their order and their threads."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastclf._core.matrix cimport address, view
from fastclf._core.simd cimport LANES
from fastclf._core.watch cimport stopped, watch
from fastclf.tree.buds cimport (
    Bud, Entry, Growth, Node, Scratch, Split, free_bud, new_bud, open_bud, varying,
)
from fastclf.tree.criteria cimport TABLE_WIDTH, Class, Criterion
from fastclf.tree.draws cimport draw_columns
from fastclf.tree.partition cimport divide_rows, divide_segments
from fastclf.tree.scan cimport precedes
from fastclf.tree.splits cimport search, settle
from fastclf.tree.values cimport Segment


cdef class Shoot:
    """Owns a bud."""

    cdef Bud* bud
    cdef readonly int64_t n_segments
    cdef readonly int64_t size  # about the nanoseconds that its split takes
    cdef readonly int64_t n_branches  # if not 0, it is on the way to a multiway split's children
    cdef readonly int64_t n_children  # of its settled split; 0 for a leaf
    cdef readonly double gain

    def __dealloc__(self):
        free_bud(self.bud)


cdef Shoot _own(Bud* bud):
    cdef Shoot shoot = Shoot()
    shoot.bud = bud
    return shoot


cdef class _Workspace:
    cdef Scratch scratch
    cdef object arrays

    def __init__(self, n_rows, n_columns, n_classes, n_resorted):
        # Opening a block takes one more table, and leaves at most a quarter of the entries.
        n_tables = n_rows.bit_length() // 2 + 2
        self.arrays = tables, running, missing, spare, is_drawn, entries = (
            np.zeros(n_tables * n_classes * TABLE_WIDTH),
            np.empty(n_classes + 16, np.int64),  # Two threads must not share a cache line.
            np.empty(n_classes + 16),
            np.empty(2 * (n_rows + LANES), np.int32),
            np.empty(n_columns // 64 + 16, np.uint64),
            np.empty((2 * n_resorted, 2), np.int64),
        )
        self.scratch = Scratch(
            <double*>address(tables), <int64_t*>address(running), <double*>address(missing),
            <int32_t*>address(spare), <uint64_t*>address(is_drawn), <Entry*>address(entries),
        )


@cython.no_gc_clear
cdef class Grower:
    """Grows one tree from `Columns`, which it uses up."""

    cdef Growth g
    cdef object columns, arrays, by_id
    cdef list idle
    cdef int64_t n_resorted  # the most entries at a time

    def __init__(self, columns, weights, plan, job):
        n = len(columns.rows)
        slots, new_ids = np.empty(n, np.int32), np.empty(n, np.int32)
        units = None if weights is None else np.empty(n, np.int64)
        nodes = np.zeros(2 * n * sizeof(Node), np.uint8)  # Only the pages in use take memory.
        self.columns, self.idle = columns, []
        self.arrays, self.by_id = (weights, plan, job, nodes), (slots, new_ids, units)
        self.g.X = view(columns.X)
        self.g.criterion = Criterion(
            plan.is_entropy, plan.counts_errors, <const double*>address(plan.cost),
            len(columns.class_ends),
        )
        self.g.limits = plan.limits._asdict()
        self.g.is_multiway = plan.is_multiway
        self.g.n_levels = <const int32_t*>address(columns.kinds.n_levels)
        self.g.is_ranked = <const uint8_t*>address(columns.kinds.is_ranked)
        self.g.resorts, self.g.room = not columns.are_sorted, <int32_t*>address(columns.entries)
        if self.g.resorts:
            self.n_resorted = self.g.X.row_starts[n] if self.g.X.row_starts else n
        self.g.weights = <const double*>address(weights)
        self.g.rows = <int32_t*>address(columns.rows)
        self.g.slots = <int32_t*>address(slots)
        self.g.units = <int64_t*>address(units)
        self.g.new_ids = <int32_t*>address(new_ids)
        self.g.nodes = <Node*>address(nodes)
        self.g.watch = watch(job)

    def __dealloc__(self):
        cdef int64_t at
        for at in range(self.g.n_nodes):
            free(self.g.nodes[at].levels)

    cdef _Workspace _borrow(self):
        return self.idle.pop() if self.idle else _Workspace(
            self.g.X.n_rows, self.g.X.n_columns, self.g.criterion.n_classes, self.n_resorted
        )

    cdef _give_back(self, _Workspace space):
        self.idle.append(space)
        if self.g.out_of_memory:
            raise MemoryError("There is not enough memory to grow the tree.")

    def root(self, uint64_t seed):
        cdef const int64_t[::1] starts = self.columns.starts, ends = self.columns.class_ends
        cdef const int32_t[::1] lengths = self.columns.lengths
        cdef int64_t* entries = <int64_t*>address(self.columns.entries)
        cdef _Workspace space = self._borrow()
        cdef Bud* bud = new_bud(&self.g, lengths.shape[0], ends.shape[0])
        cdef int64_t j
        if bud:
            bud.node = bud.start = bud.depth = 0
            bud.seed = seed
            for j in range(ends.shape[0]):
                if ends[j] > bud.n_rows:
                    bud.classes[bud.n_classes] = Class(j, ends[j], 0, 0)
                    bud.n_classes += 1
                    bud.n_rows = ends[j]
            for j in range(0 if self.g.resorts else bud.n_segments):
                bud.segments[j] = varying(
                    Segment(<int32_t*>(entries + starts[j]), lengths[j], lengths[j], j, False),
                    bud.n_rows,
                )
            open_bud(&self.g, bud, &space.scratch)
            self.g.n_nodes = 1
        self._give_back(space)
        return _own(bud)

    def prepare(self, Shoot shoot):
        """Draw the columns of a shoot whose segments are complete. False if it is a leaf."""
        cdef int64_t at
        cdef _Workspace space = self._borrow()
        with nogil:
            draw_columns(&self.g, shoot.bud, &space.scratch)
        self._give_back(space)
        shoot.n_segments, shoot.n_branches = shoot.bud.n_segments, shoot.bud.n_branches
        for at in range(shoot.n_segments):
            shoot.size += shoot.bud.segments[at].length + 32
        if self.g.resorts and self.g.X.row_starts:
            shoot.size = shoot.bud.n_rows * (self.n_resorted // self.g.X.n_rows + 1)
        elif self.g.resorts:
            shoot.size *= 10
        return not shoot.bud.is_leaf

    def search(self, Shoot shoot, int64_t first, int64_t last):
        """Threads may search different segments of one shoot at a time."""
        cdef _Workspace space = self._borrow()
        cdef Split best = shoot.bud.best
        with nogil:
            search(&self.g, shoot.bud, first, last, &space.scratch, &best)
        if precedes(&best, &shoot.bud.best):
            shoot.bud.best = best
        self._give_back(space)

    def settle(self, Shoot shoot):
        cdef _Workspace space = self._borrow()
        with nogil:
            settle(&self.g, shoot.bud, &space.scratch)
        if not shoot.bud.is_leaf:
            shoot.gain, shoot.n_children = shoot.bud.gain, self.g.nodes[shoot.bud.node].n_children
        self._give_back(space)

    def divide_rows(self, Shoot shoot):
        cdef _Workspace space = self._borrow()
        cdef Bud* halves[2]
        cdef bint is_divided
        with nogil:
            is_divided = divide_rows(&self.g, shoot.bud, &space.scratch, halves)
        shoots = (_own(halves[0]), _own(halves[1])) if is_divided else None
        self._give_back(space)
        return shoots

    def divide_segments(self, Shoot shoot, Shoot left, Shoot right, int64_t first, int64_t last):
        cdef _Workspace space = self._borrow()
        cdef Bud* halves[2]
        halves[0], halves[1] = left.bud, right.bud
        with nogil:
            divide_segments(&self.g, shoot.bud, first, last, &space.scratch, halves)
        self._give_back(space)

    def finish(self, Shoot shoot):
        """Grow the whole subtree of a prepared shoot."""
        cdef _Workspace space = self._borrow()
        cdef Bud* bud = shoot.bud
        shoot.bud = NULL
        with nogil:
            _finish(&self.g, bud, &space.scratch)
        self._give_back(space)

    def export(self, const int32_t[::1] y):
        """The fields of `Tree`, numbered in an order that does not depend on the threads."""
        self.columns, self.by_id = self.columns._replace(entries=None), None
        self.idle.clear()
        cdef int64_t[::1] order = np.zeros(self.g.n_nodes, np.int64)
        cdef int64_t[::1] first_child = np.zeros(self.g.n_nodes, np.int64)
        _number(self.g.nodes, &order[0], &first_child[0], np.zeros(self.g.n_nodes, np.int64))
        return _fields(&self.g, order, first_child, y)


cdef void _finish(Growth* g, Bud* stack, Scratch* scratch) noexcept nogil:
    cdef Bud* bud
    cdef Bud* halves[2]
    cdef int side, larger
    while stack:
        bud, stack = stack, stack.next
        if not (bud.is_leaf or g.out_of_memory or stopped(&g.watch)):
            search(g, bud, 0, bud.n_segments, scratch, &bud.best)
            settle(g, bud, scratch)
            if not bud.is_leaf and divide_rows(g, bud, scratch, halves):
                divide_segments(g, bud, 0, bud.n_segments, scratch, halves)
                # With the smaller half on top, the stack stays logarithmic.
                larger = halves[1].n_rows > halves[0].n_rows
                for side in range(2):
                    draw_columns(g, halves[side ^ larger], scratch)
                    halves[side ^ larger].next, stack = stack, halves[side ^ larger]
        free_bud(bud)


cdef void _number(const Node* nodes, int64_t* order, int64_t* first_child, int64_t[::1] stack):
    """Visit the nodes depth first, giving each node's children the next numbers."""
    cdef int64_t at, branch, n_numbered = 1, n_stacked = 1
    cdef const Node* node
    while n_stacked:
        n_stacked -= 1
        at = stack[n_stacked]
        node = nodes + order[at]
        if node.first_child:
            first_child[at] = n_numbered
            for branch in range(node.n_children):
                order[n_numbered + branch] = node.first_child + branch
                stack[n_stacked + branch] = n_numbered + node.n_children - 1 - branch
            n_numbered += node.n_children
            n_stacked += node.n_children


cdef dict _fields(
    const Growth* g, const int64_t[::1] order, const int64_t[::1] first_child, const int32_t[::1] y
):
    cdef int64_t i, at, k, n = order.shape[0], n_classes = g.criterion.n_classes
    cdef int32_t[:, ::1] whole = np.zeros((5, n), np.int32)
    cdef double[:, ::1] real = np.zeros((2, n)), weights = np.zeros((n, n_classes))
    cdef int64_t[::1] level_starts = np.zeros(n + 1, np.int64)
    cdef const Node* node
    for at in range(n):
        node = g.nodes + order[at]
        whole[0, at], whole[3, at], real[1, at] = -1, node.n_rows, node.impurity
        level_starts[at + 1] = level_starts[at]
        if node.first_child:
            whole[0, at], whole[1, at] = node.feature, node.n_children
            whole[2, at], real[0, at] = node.missing_branch, node.threshold
            whole[4, at] = node.saw_missing
            level_starts[at + 1] += node.n_levels

    cdef int32_t[:, ::1] levels = np.empty((2, level_starts[n]), np.int32)
    for at in reversed(range(n)):
        node = g.nodes + order[at]
        for i in range(first_child[at], first_child[at] + whole[1, at]):
            for k in range(n_classes):
                weights[at, k] += weights[i, k]
        if not node.first_child:
            for i in range(node.start, node.start + node.n_rows):
                weights[at, y[g.rows[i]]] += g.weights[g.rows[i]] if g.weights else 1
        elif node.levels:
            for k in range(2):
                memcpy(&levels[k, level_starts[at]], node.levels + k * node.n_levels,
                       node.n_levels * sizeof(int32_t))
    return dict(
        zip(
            ("feature", "n_children", "missing_branch", "n_node_samples", "saw_missing",
             "threshold", "impurity", "levels", "level_branches", "first_child", "level_starts",
             "class_weights"),
            (*np.asarray(whole), *np.asarray(real), *np.asarray(levels), np.asarray(first_child),
             np.asarray(level_starts), np.asarray(weights)),
        )
    )
