"""Draws each tree's sample of rows, and grows the tree on it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import MAX_LENGTH, Csr
from fastclf._core.params import is_integer
from fastclf._core.state import expect, expect_array
from fastclf._core.threads import Job
from fastclf.ensemble.binning import learn_bins
from fastclf.tree.classifier import DecisionTreeClassifier
from fastclf.tree.columns import column_kinds
from fastclf.tree.structure import Tree

if TYPE_CHECKING:
    from fastclf.ensemble import _forest
else:
    _forest = Kernel("fastclf.ensemble._forest")

# Sparse input is binned, at a byte per cell, if that is small or at most this much per value.
_SMALL_CELLS, _CELLS_PER_VALUE = 2**24, 16


@dataclass(eq=False)
class Bag:
    """How rows are drawn: with replacement and by weight, or each once if `n_draws` is None."""

    n_rows: int
    n_draws: int | None
    cumulative_weights: Array | None
    rows: Array | None  # the caller's row numbers, if some were left out

    def counts(self, seed: int, job: Job) -> Array:
        if self.n_draws is None:
            return np.ones(self.n_rows, np.int32)
        # The complement gives another stream than the one that draws the columns.
        seed ^= 2**64 - 1
        return _forest.draw_counts(seed, self.n_rows, self.n_draws, self.cumulative_weights, job)

    def check(self) -> None:
        for count in self.n_rows, 1 if self.n_draws is None else self.n_draws:
            expect(is_integer(count) and 0 < count <= MAX_LENGTH, "the size of the sample")
        if self.cumulative_weights is not None:
            expect_array(self.cumulative_weights, "the weights", np.float64, (self.n_rows,))


class Nursery:
    """Grows trees like `model`, on any threads."""

    def __init__(
        self,
        model: DecisionTreeClassifier,
        data: Training,
        bag: Bag,
        max_bins: int | None,
        balances: bool,
        job: Job,
    ) -> None:
        """With `balances`, the classes of each sample get equal weight."""
        self._model, self._bag, self._balances, self._job = model, bag, balances, job
        X = data.X.canonical() if isinstance(data.X, Csr) else data.X
        self._data = Training(X, data.y, data.weights if bag.n_draws is None else None, None)
        self._idle: list[_forest.Grower] = []
        self._is_binned = max_bins is not None and self._suits_bins()
        if max_bins is not None and self._is_binned:
            kinds = column_kinds(model._schema, X)
            bins = learn_bins(X, kinds, job, max_bins, data.weights)
            narrow = data.y.astype(np.min_scalar_type(model.n_classes_))  # for a radix sort
            rows = narrow.argsort(kind="stable").astype(np.int32)
            codes, plan = bins.codes(X, model.n_jobs, rows), model._plan(self._data, 1.0)
            self._shared = X, data.y, rows, bins, codes, kinds, plan, bag.n_draws or bag.n_rows

    def tree_work(self) -> float:
        n = min(self._bag.n_draws or MAX_LENGTH, self._bag.n_rows)
        depth = min(self._model.max_depth or MAX_LENGTH, 1.3 * np.log2(n + 1))
        return n * depth * (self._model.max_features_ + 2) * (1.5 if self._is_binned else 10)

    def grow(self, seed: int) -> Tree:
        counts, data = self._bag.counts(seed, self._job), self._data
        units = np.ones(self._model.n_classes_)
        if self._job.stop[0]:
            raise KeyboardInterrupt
        if self._balances:
            totals = np.bincount(data.y, counts, len(units))
            units = totals.max() / np.maximum(totals, 1)
        if self._is_binned:
            try:
                grower = self._idle.pop()
            except IndexError:
                grower = _forest.Grower(*self._shared, self._job)
            tree = Tree(**grower.grow(counts, units, seed))
            self._idle.append(grower)
        else:
            if self._bag.n_draws is not None:
                weighted = Training(data.X, data.y, counts * units[data.y], None)
                data = weighted.take(np.flatnonzero(counts))
            tree = self._model._with(_seed=seed)._grow(data, Job(self._model.n_jobs))
        return tree if self._job.stop[0] else tree.pruned(self._model.ccp_alpha)

    def _suits_bins(self) -> bool:
        """The binned grower counts whole draws and works depth first."""
        X = self._data.X
        n_cells = X.shape[0] * X.shape[1]
        if isinstance(X, Csr) and n_cells > max(_SMALL_CELLS, _CELLS_PER_VALUE * len(X.values)):
            return False
        return self._data.weights is None and self._model.max_leaf_nodes is None
