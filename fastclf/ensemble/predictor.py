"""Adds up the leaves of many trees."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Matrix
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.tree.columns import spans
from fastclf.tree.structure import Splits

if TYPE_CHECKING:
    from fastclf.ensemble import _deep
else:
    _deep = Kernel("fastclf.ensemble._deep")

_TASK_WORK = 50_000_000


class Output(NamedTuple):
    """What one tree adds: values[leaves[node]:][:width], to the outputs from `column` on."""

    leaves: Array  # uint32
    values: Array  # float64
    column: int


class Predictor:
    """Binary trees with `n_node_samples`, packed on first use.

    Sums are in tree order, so a row's result does not depend on its batch.
    """

    def __init__(
        self, trees: Sequence[Splits], outputs: Sequence[Output], width: int, n_columns: int
    ) -> None:
        self._trees, self._outputs, self._width = trees, outputs, width
        self._walks: dict[int, _deep.Walk] = {}
        is_used, n_codes = np.zeros(n_columns, bool), np.zeros(n_columns + 1, np.int64)
        for tree in trees:
            is_used[tree.feature[tree.n_children > 0]] = True
            if len(tree.levels):
                columns = tree.feature.repeat(np.diff(tree.level_starts))
                np.maximum.at(n_codes, columns, tree.levels.astype(np.int64) + 1)
        self._used = np.flatnonzero(is_used).astype(np.int32)
        self._slots = np.where(is_used, is_used.cumsum() - 1, len(self._used)).astype(np.int32)
        self._n_codes = np.append(n_codes[self._used], 0).clip(0, 2**31 - 1).astype(np.int32)
        self._tree_work = 2 * float(np.log2([tree.node_count + 1 for tree in trees]).mean()) + width

    def add(
        self, X: Matrix, out: Array, n_jobs: int | None, first: int = 0, last: int | None = None
    ) -> bool:
        """Add trees `first` to `last` to `out`. False if X holds an infinity."""
        last = len(self._trees) if last is None else last
        walk, n_rows = self._walk(X.dtype.itemsize), X.shape[0]
        work = n_rows * ((last - first) * self._tree_work + len(self._used) / 8)
        if work < SMALL_WORK:
            return walk.add(X, out, first, last, 0, n_rows)
        # Large tasks, since each must draw every tree through the cache.
        job, add = Job(n_jobs), partial(walk.add, X, out, first, last)
        each = max(work // _TASK_WORK, min(n_rows // walk.block_rows, 8 * job.n_threads))
        parts = spans(n_rows, job.n_threads * (int(each) // job.n_threads + 1))
        return all(job.map(lambda span: add(*span), parts, work))

    def _walk(self, itemsize: int) -> "_deep.Walk":
        if itemsize not in self._walks:
            slots = self._used, self._slots, self._n_codes
            walk = _deep.Walk(self._trees, self._outputs, self._width, *slots, itemsize == 4)
            self._walks[itemsize] = walk
        return self._walks[itemsize]
