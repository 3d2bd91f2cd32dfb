"""The ways to search. Each gives the same answer, and is rebuilt from the training rows."""

import math
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import Job, for_rows
from fastclf.neighbors.partition import Partition
from fastclf.neighbors.space import Space, Task, values_per_row

if TYPE_CHECKING:
    from fastclf.neighbors import _plain, _screen, _sparse, _tree
else:
    _plain = Kernel("fastclf.neighbors._plain")
    _screen = Kernel("fastclf.neighbors._screen")
    _sparse = Kernel("fastclf.neighbors._sparse")
    _tree = Kernel("fastclf.neighbors._tree")

_MAX_SCREENED_COLUMNS = 2**16  # the screen's sums and error bounds hold up to here


class Index:
    """Measures every row. The other indexes measure fewer."""

    batch_size = 512  # the most queries worth taking together

    def __init__(self, space: Space) -> None:
        self.space = space
        self.query_work = 0.06 * space.X.shape[0] * (8 + values_per_row(space.X))

    def homes(self, queries: Matrix, norms: Array | None, n_jobs: int | None) -> Array | None:
        """A number for each query, such that those with equal numbers meet the same rows."""
        return None

    def answer(self, task: Task, homes: Array | None) -> None:
        _plain.search(task)


class KdTree(Index):
    """For few columns: skips whole boxes of rows."""

    batch_size = 4096

    def __init__(self, space: Space, leaf_size: int, job: Job) -> None:
        super().__init__(space)
        n_rows, n_columns = space.X.shape
        self.query_work = min(self.query_work, 250 * 1.5 ** min(n_columns, 64))
        per_leaf = min(max(leaf_size, 8), n_rows) * (4 if n_columns < 6 else 8)
        self.partition = Partition.of(space, per_leaf, job)
        n_nodes = len(self.partition.nodes)
        self.leaves = np.zeros(n_rows * n_columns + 16, space.X.dtype)  # strips read past the end
        self.boxes = np.empty((n_nodes, 2, n_columns), space.X.dtype)
        node_work = n_rows / n_nodes * (4 + n_columns)
        for_rows(partial(_tree.fill, self, leaves=True), n_nodes, node_work, job.n_threads)
        _tree.fill(self, 0, n_nodes, leaves=False)

    def homes(self, queries: Matrix, norms: Array | None, n_jobs: int | None) -> Array | None:
        if queries.shape[0] < 256:
            return None
        return self.partition.locate(cast(Array, queries), None, 512, n_jobs)

    def answer(self, task: Task, homes: Array | None) -> None:
        _tree.search(self, task)


class Screen(Index):
    """For many columns: rules rows out by their rounded values.

    The rows are split into cells, each rounded around its own centre. That keeps the rounding fine
    beside the distances that matter, also for clusters that lie far apart.
    """

    def __init__(self, space: Space, job: Job) -> None:
        super().__init__(space)
        n_rows, n_columns = space.X.shape
        self.query_work /= 16
        self.batch_size = min(max(2**19 // n_columns, 24), 2048) // 6 * 6
        self.partition = Partition.of(space, max(4096, n_rows // 48), job)
        nodes = self.partition.nodes
        self._starts = np.sort(nodes["start"][nodes["left"] == 0])
        rows = np.split(self.partition.order, self._starts[1:])
        width, panel_bytes = _screen.panel_shape(space)
        ends = np.cumsum([-(-len(cell) // width) * panel_bytes for cell in rows])
        memory = np.zeros(ends[-1] + 64, np.uint8)
        panels = np.split(memory[-memory.ctypes.data % 64 :], ends[:-1])
        centres, units = zip(*job.map(self._frame, rows, 300 * len(rows) * n_columns), strict=True)
        self._cells = _screen.Cells(rows, np.array(centres), [1 / u for u in units], panels)
        job.map(partial(self._cells.pack, space), range(len(rows)), n_rows * (40 + n_columns))

    def homes(self, queries: Matrix, norms: Array | None, n_jobs: int | None) -> Array | None:
        return self._starts.searchsorted(
            self.partition.locate(cast(Array, queries), norms, 0, n_jobs)
        )

    def answer(self, task: Task, homes: Array | None) -> None:
        self._cells.search(task, homes)

    @np.errstate(all="ignore")
    def _frame(self, rows: Array) -> tuple[Array, float]:
        """A cell's centre and unit. They decide how much the screen rules out, not the answer."""
        n = min(max(len(rows) // 32, 8), 32)
        rows = rows[np.arange(n) * len(rows) // n]
        sample = cast(Array, self.space.X)[rows].astype(np.float64)
        if self.space.norms is not None:
            sample /= np.where(self.space.norms[rows], self.space.norms[rows], 1)[:, None]
        ordered = np.sort(sample, axis=0)
        if self.space.metric.name == "manhattan":
            centre, unit = _grid(ordered)
        else:
            # The mean of the middle half is near the mean, yet safe from outliers.
            centre = ordered[n // 4 : n - n // 4].mean(axis=0)
            lengths = np.sort(np.linalg.norm(sample - centre, axis=1))
            unit = float(lengths[n // 2] or lengths[-1])
        return np.nan_to_num(centre), unit if 1e-290 < unit < 1e290 else 1.0


def _grid(ordered: Array) -> tuple[Array, float]:
    """The centre and step of 256 levels that span most of each sorted column of a sample."""
    n = len(ordered)
    lows, highs, medians = ordered[n // 16], ordered[-1 - n // 16], ordered[n // 2]
    inner, outer = (highs - lows).max(), (ordered[-1] - ordered[0]).max()
    step = float(min(outer, 2 * inner or outer)) / 255
    if 0 < step < math.inf and (ordered == np.rint(ordered)).all():
        step = 2.0 ** math.ceil(math.log2(step))  # so that small integers lose nothing
    # A column's median, which is often its commonest value, falls on a level.
    return medians + (step and step * np.ceil(((lows + highs) / 2 - medians) / step)), step


class SparseScan(Index):
    """For sparse rows: one pass over the stored values serves a tile of queries."""

    batch_size = 128

    def __init__(self, space: Space, job: Job) -> None:
        super().__init__(space)
        X = cast(Csr, space.X)
        self._has_negatives = X.values.min(initial=0) < 0
        self._sizes = np.empty(X.shape[0])
        fill = partial(_sparse.fill_sizes, space, self._sizes)
        for_rows(fill, X.shape[0], 5 + 2 * values_per_row(X), job.n_threads)

    def answer(self, task: Task, homes: Array | None) -> None:
        has_negatives = cast(Csr, task.queries).values.min(initial=0) < 0
        slots = np.zeros(self.space.X.shape[1], np.int32)
        _sparse.search(task, self._sizes, slots, self._has_negatives or has_negatives)


def build_index(space: Space, algorithm: str, leaf_size: int, job: Job) -> Index:
    """The index that `algorithm` asks for, as far as the metric and the rows allow it."""
    if isinstance(space.X, Csr):
        return SparseScan(space, job)
    (n_rows, n_columns), metric = space.X.shape, space.metric.name
    can_screen = metric in ("euclidean", "manhattan", "cosine")
    if algorithm == "auto":
        # The tree copies the rows, which is not worth it for long ones that the screen can take.
        is_long = can_screen and n_columns * space.X.itemsize > 48
        wants_tree = not is_long and n_rows >= _tree_crossover(n_columns, can_screen)
    else:
        wants_tree = algorithm != "brute"
    if wants_tree and metric not in ("cosine", "gower"):
        return KdTree(space, leaf_size, job)
    if can_screen and n_columns <= _MAX_SCREENED_COLUMNS and n_rows * n_columns >= 2**13:
        return Screen(space, job)
    return Index(space)


def _tree_crossover(n_columns: int, can_screen: bool) -> float:
    """The row count from which the tree is faster, as measured on normally distributed rows."""
    if n_columns > (7 if can_screen else 16):
        return math.inf
    return 400 * 5 ** max(0, n_columns - 3) if can_screen else 400 * n_columns
