"""Walks rows through many binary trees of any depth, and adds up what the leaves hold."""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from fastclf._core.lone_row cimport view_row
from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport real
from fastclf.ensemble.answers cimport LABELS, MOST_SUMS, answer_of, chances, likeliest
from fastclf.ensemble.descent cimport (
    FLAG_BITS, TILE_SHIFT, Format, Lookup, Packed, add_row, add_tile, fetch, format_for,
)
from fastclf.ensemble.memory cimport zeros
from fastclf.ensemble.packing cimport Arrays, Shelves, arrays_of, pack, shelve
from fastclf.ensemble.tiles cimport Slots, Tile, clear, fill, key, survey

cdef enum:
    BLOCK_BYTES = 1 << 19  # of the tiles that go through one tree before the next
    FEW_ROWS = 24  # Fewer go one at a time.
    STACK_KEYS = 512
    BRIEF_WORK = 10_000  # trees and slots; up to here, releasing the GIL is a waste
    MOST_BUSY = 64

cdef object empty = np.empty, ndarray = np.ndarray

cdef struct Forest:  # the trees in one size of keys
    const Packed* trees
    Format format

cdef struct Task:
    const Forest* forest
    const Slots* slots
    int64_t width
    double* out
    int64_t n_outputs
    int64_t first
    int64_t last
    int64_t start
    int64_t stop
    int64_t block_rows
    int64_t shift


cdef class Walk:
    """Trees, packed on first use for each float type. `Predictor` explains the arguments."""

    cdef list owners, labels
    cdef object output_of
    cdef Arrays* arrays
    cdef Forest[2] forests  # of 32 and of 64 bits
    cdef Slots slots
    cdef int64_t n_trees, n_columns, width, distance_shift
    cdef const double[::1] initial
    cdef bint averages, fits_32_bits
    cdef readonly object used, of_columns, n_codes
    cdef readonly int64_t most_nodes, n_nodes

    def __init__(self, trees, output_of, initial, bint averages, int64_t n_columns):
        self.owners, self.output_of, self.n_trees = [], output_of, len(trees)
        self.initial, self.averages = initial, averages
        self.n_columns, self.labels = n_columns, [None]
        self.width = len(initial) if averages else 1
        self.arrays = <Arrays*>zeros(self.owners, self.n_trees * sizeof(Arrays))
        by_column = np.full(n_columns, -1, np.int64)
        cdef int64_t* n_codes = <int64_t*>address(by_column)
        cdef int64_t i, node, at, most, distance = 0
        cdef const Arrays* a
        for i in range(self.n_trees):
            self.arrays[i], a = arrays_of(trees[i]), self.arrays + i
            self.owners.append(tuple(vars(trees[i]).values()))
            self.most_nodes = max(self.most_nodes, a.n_nodes)
            self.n_nodes += a.n_nodes
            for node in range(a.n_nodes):
                if a.n_children[node]:
                    most = max(n_codes[a.feature[node]], 0)
                    for at in range(a.level_starts[node], a.level_starts[node + 1]):
                        most = max(most, min(<int64_t>a.levels[at] + 1, INT32_MAX))
                    n_codes[a.feature[node]] = most
                    distance = max(distance, a.first_child[node] - node)
        is_used = by_column >= 0
        self.used = np.flatnonzero(is_used).astype(np.int32)
        self.of_columns = (is_used.cumsum() * is_used).astype(np.int32)
        self.n_codes = by_column[is_used].astype(np.int32)
        by_slot = np.zeros((2, len(self.used) + 1), np.int32)
        by_slot[:, 1:] = self.used, self.n_codes
        self.owners.append(by_slot)
        self.slots = Slots(
            by_slot.shape[1], <const int32_t*>address(by_slot[0]),
            <const int32_t*>address(self.of_columns), <const int32_t*>address(by_slot[1]),
        )
        self.distance_shift = FLAG_BITS + len(self.used).bit_length()
        self.fits_32_bits = self.distance_shift + int(distance).bit_length() < 32

    cdef const Forest* _forest(self, bint is_wide) except NULL:
        if self.forests[is_wide].trees:
            return &self.forests[is_wide]
        cdef Shelves shelves = Shelves(NULL, 8, NULL, 0)
        cdef const Arrays* a
        cdef int64_t i, node, n_codes
        cdef bint has_levels = self.n_codes.any()
        for i in range(self.n_trees if has_levels else 0):
            a = self.arrays + i
            for node in range(a.n_nodes):
                if a.n_children[node]:
                    n_codes = self.slots.n_codes[self.slots.of_columns[a.feature[node]]]
                    if n_codes:
                        shelve(a, node, n_codes, 0, &shelves)
        shelves = Shelves(
            <uint8_t*>zeros(self.owners, shelves.n_bits // 8), 8,
            <Lookup*>zeros(self.owners, shelves.n_lookups * sizeof(Lookup)), 0,
        )
        cdef Packed* trees = <Packed*>zeros(self.owners, self.n_trees * sizeof(Packed))
        cdef char* nodes = <char*>zeros(self.owners, self.n_nodes * (8 << is_wide))
        cdef uint32_t* busy = <uint32_t*>zeros(self.owners, 4 * MOST_BUSY * self.n_trees)
        cdef const uint32_t* places
        for i in range(self.n_trees):
            leaves, values, trees[i].column = self.output_of(i)
            self.owners.append(values)
            a, places = self.arrays + i, <const uint32_t*>address(leaves)
            if is_wide:
                pack(
                    a, places, &self.slots, self.distance_shift, &shelves, <int64_t*>nodes, busy,
                    MOST_BUSY, trees + i,
                )
            else:
                pack(
                    a, places, &self.slots, self.distance_shift, &shelves, <int32_t*>nodes, busy,
                    MOST_BUSY, trees + i,
                )
            trees[i].values = <const double*>address(values)
            nodes, busy = nodes + a.n_nodes * (8 << is_wide), busy + trees[i].n_busy
        if not self.forests[is_wide].trees:  # Another thread may be walking its own by now.
            shared = Format(self.distance_shift, shelves.bits, shelves.lookups, has_levels, 0, 0, 0)
            self.forests[is_wide] = Forest(trees, shared)
        return &self.forests[is_wide]

    def prepare(self, X):
        """Pack the trees for this X, and return how many rows go through one at a time."""
        cdef bint is_wide = not (view(X).is_float32 and self.fits_32_bits)
        self._forest(is_wide)
        return _block_rows(self.slots.n, is_wide)

    def add(self, X, out, int64_t first, int64_t last, int64_t start, int64_t stop):
        """Add trees first to last to out[start:stop]. False if that share of X has an infinity."""
        cdef Matrix m = view(X)
        return self._add(&m, <double*>address(out), first, last, start, stop)

    def answer(self, X, int wanted, classes):
        """What `Ensemble._answer` gives, if X is one row of floats and no infinity. Else None."""
        cdef Matrix m
        cdef double[MOST_SUMS] sums
        cdef int64_t n = self.initial.shape[0]
        if n > MOST_SUMS or not view_row(X, self.n_columns, ndarray, &m):
            return None
        memcpy(sums, &self.initial[0], n * sizeof(double))
        if not self._add(&m, sums, 0, self.n_trees, 0, 1):
            return None
        return answer_of(sums, n, self.n_trees * self.averages, wanted, classes, self.labels, empty)

    cdef int _add(
        self, const Matrix* X, double* out, int64_t first, int64_t last, int64_t start, int64_t stop
    ) except -1:
        cdef bint is_finite, is_wide = not (X.is_float32 and self.fits_32_bits)
        cdef Task task = Task(
            self._forest(is_wide), &self.slots, self.width, out, self.initial.shape[0], first, last,
            start, stop, 1, 0,
        )
        if stop - start >= FEW_ROWS:
            task.block_rows = min(_block_rows(self.slots.n, is_wide), stop - start)
            while task.shift < TILE_SHIFT and 1 << task.shift < task.block_rows:
                task.shift += 1
        cdef int64_t[STACK_KEYS] own
        cdef int64_t n_keys = 2 * self.slots.n * ((task.block_rows - 1 >> task.shift) + 1)
        n_keys <<= task.shift
        cdef void* block = <void*>own if n_keys <= STACK_KEYS else calloc(n_keys, 4 << is_wide)
        if not block:
            raise MemoryError
        if block == own and X.row_starts:
            memset(own, 0, sizeof(own))
        if (stop - start) * (last - first + self.slots.n) < BRIEF_WORK:
            is_finite = _add_any(&task, X, is_wide, block)
        else:
            with nogil:
                is_finite = _add_any(&task, X, is_wide, block)
        if block != own:
            free(block)
        return is_finite


def finish(sums, int64_t n_averaged, int wanted, out, int64_t start, int64_t stop):
    """Fill these rows of `out` with probabilities or positions of classes. It may be `sums`."""
    cdef const double* rows = <const double*>address(sums)
    cdef void* to = address(out)
    cdef int64_t i, n = sums.shape[1], n_classes = 0 if wanted == LABELS else out.shape[1]
    with nogil:
        for i in range(start, stop):
            if wanted == LABELS:
                (<Py_ssize_t*>to)[i] = likeliest(rows + i * n, n, n_averaged)
            else:
                chances(rows + i * n, n, n_averaged, <double*>to + i * n_classes)


cdef inline int64_t _block_rows(int64_t n_slots, bint is_wide) noexcept nogil:
    cdef int64_t n = 16
    while 4 * n * n_slots * (4 << is_wide) <= 3 * BLOCK_BYTES:
        n *= 2
    return n


cdef bint _add_any(const Task* task, const Matrix* X, bint is_wide, void* block) noexcept nogil:
    if not is_wide:
        return _add_blocks(task, X, <const float*>X.values, <int32_t*>block)
    if X.is_float32:
        return _add_blocks(task, X, <const float*>X.values, <int64_t*>block)
    return _add_blocks(task, X, <const double*>X.values, <int64_t*>block)


cdef inline bint _add_blocks(
    const Task* task, const Matrix* X, const real* values, key* block
) noexcept nogil:
    cdef const Packed* trees = task.forest.trees
    cdef int64_t at, i, n, n_tiles, n_slots, start = task.start, step = 1 << task.shift
    cdef int found
    cdef Tile tile
    cdef Format f
    cdef double* out
    while start < task.stop:
        n, out = min(task.block_rows, task.stop - start), task.out + start * task.n_outputs
        found = survey(X, values, start, start + n)
        if found > 1:
            return False
        tile = Tile(task.shift, 0, found or task.forest.format.has_levels)
        f = format_for(task.forest.format, tile, sizeof(key))
        n_slots, n_tiles = task.slots.n << tile.is_twofold, (n - 1 >> task.shift) + 1
        for i in range(n_tiles):
            tile.n_rows = min(step, n - i * step)
            fill(task.slots, X, values, start + i * step, tile, block + i * step * n_slots)
        if not task.shift:
            at = task.first
            add_row(trees + at, task.last - at, f, block, task.width, out, task.n_outputs)
        for at in range(task.first, task.last if task.shift else 0):
            if trees[at].n_nodes < 16 * n:
                fetch(trees + at, sizeof(key))
            for i in range(n_tiles):
                tile.n_rows = min(step, n - i * step)
                add_tile(
                    trees[at], f, tile, block + i * step * n_slots, task.width,
                    out + i * step * task.n_outputs, task.n_outputs,
                )
        for i in range(n_tiles if X.row_starts else 0):
            tile.n_rows = min(step, n - i * step)
            clear(task.slots, X, start + i * step, tile, block + i * step * n_slots)
        start += n
    return True
