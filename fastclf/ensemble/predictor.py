"""Adds up the leaves of many trees."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Matrix
from fastclf._core.threads import SMALL_WORK, Job, for_rows
from fastclf.tree.columns import spans
from fastclf.tree.structure import Splits

if TYPE_CHECKING:
    from fastclf.ensemble import _deep
else:
    _deep = Kernel("fastclf.ensemble._deep")

SUMS, CHANCES, LABELS = range(3)
Answerer = Callable[[object, int, Array], Array | None]

_TASK_WORK = 50_000_000


class Output(NamedTuple):
    """What one tree adds: values[leaves[node]:][:width], to the outputs from `column` on."""

    leaves: Array | None  # uint32; None for the node itself
    values: Array  # float64
    column: int


class Predictor:
    """Binary trees with `n_node_samples`, whose outputs are added to `initial`.

    With `averages`, each tree adds a share for every class. Otherwise it adds to one score. Sums
    are in tree order, so a row's result does not depend on its batch.
    """

    def __init__(
        self,
        trees: Sequence[Splits],
        output_of: Callable[[int], Output],
        initial: Array,
        averages: bool,
        n_columns: int,
    ) -> None:
        self.initial, self._n_trees = initial, len(trees)
        self.walk = _deep.Walk(trees, output_of, initial, averages, n_columns)
        depth = math.log2(self.walk.n_nodes / (len(trees) or 1) + 1)
        self._tree_work = depth + (len(initial) / 4 if averages else 0)

    def for_one_row(self) -> Answerer:
        """A function of X, what is wanted and the classes. It declines X by returning None."""
        return self.walk.answer

    def add(
        self, X: Matrix, out: Array, n_jobs: int | None, first: int = 0, last: int | None = None
    ) -> bool:
        """Add trees `first` to `last` to `out`. False if X holds an infinity."""
        last, walk, n_rows = self._n_trees if last is None else last, self.walk, X.shape[0]
        work = n_rows * ((last - first) * self._tree_work + len(walk.used) / 4)
        if work < SMALL_WORK:
            return walk.add(X, out, first, last, 0, n_rows)
        # Large tasks, since each must draw every tree through the cache.
        job, add = Job(n_jobs), partial(walk.add, X, out, first, last)
        each = max(work // _TASK_WORK, min(n_rows // walk.prepare(X), 8 * job.n_threads))
        parts = spans(n_rows, job.n_threads * (int(each) // job.n_threads + 1))
        return all(job.map(lambda span: add(*span), parts, work))


def finish(sums: Array, wanted: int, n_averaged: int, n_jobs: int | None) -> Array:
    """Probabilities, or positions of classes. `sums` are spoiled.

    They are scores, unless they are the shares of `n_averaged` trees.
    """
    out, (n_rows, n_outputs) = sums, sums.shape
    if wanted == LABELS:
        out = np.empty(n_rows, np.intp)
    elif n_outputs == 1 and not n_averaged:
        out = np.empty((n_rows, 2))
    for_rows(partial(_deep.finish, sums, n_averaged, wanted, out), n_rows, 3 * n_outputs, n_jobs)
    return out
