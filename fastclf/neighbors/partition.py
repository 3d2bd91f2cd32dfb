"""Rows split into nested boxes: finely for the k-d tree, coarsely for the screen."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import Job, for_rows
from fastclf.neighbors.space import Space

if TYPE_CHECKING:
    from fastclf.neighbors import _tree
else:
    _tree = Kernel("fastclf.neighbors._tree")

# Node in _tree.pyx.
NODE = np.dtype(
    [(name, np.float64) for name in ("threshold", "left_high", "right_low")]
    + [(name, np.int32) for name in ("column", "left", "start", "stop", "first_row", "depth")]
)


class Partition(NamedTuple):
    nodes: Array
    order: Array  # the training rows, leaf after leaf

    @classmethod
    def of(cls, space: Space, max_rows: int, job: Job) -> "Partition":
        n_rows, n_columns = space.X.shape
        min_rows = max(1, min(max_rows // 4, 64))
        nodes = np.empty(2 * (n_rows // min_rows) + 1, NODE)
        nodes[0] = (0, 0, 0, 0, 0, 0, n_rows, 0, 0)
        whole, n_nodes = cls(nodes, np.arange(n_rows, dtype=np.int32)), np.ones(1, np.int64)
        grow = partial(_tree.grow, space, whole, np.empty(n_rows, np.int32), n_nodes)
        work = n_rows * (2 + 20 * n_columns / max_rows)  # of one level
        tops = [0]
        # Each round gives the threads more subtrees to share.
        for limit in (n_rows * 3 // 4, n_rows // 12, 0) if n_rows > 20_000 else (0,):
            job.map(partial(grow, max(limit, max_rows), min_rows, job), tops, 8 * work)
            tops = np.flatnonzero(nodes["left"][: n_nodes[0]] == 0).tolist() if limit else []
        return cls(nodes[: n_nodes[0]].copy(), whole.order)

    def locate(
        self, queries: Array, norms: Array | None, max_rows: int, n_jobs: int | None
    ) -> Array:
        """Where in `order` each query's leaf, or first node of at most `max_rows`, starts."""
        starts = np.empty(len(queries), np.int32)
        locate = partial(_tree.locate, self, queries, norms, starts, max_rows)
        for_rows(locate, len(queries), 50, n_jobs)
        return starts
