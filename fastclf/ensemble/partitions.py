"""Boosting on rows that are held in several places, one node at a time.

Only integers are summed over the partitions. So for the same bins, plan, baseline and seeds, the
trees are those of one machine, however the rows are divided.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import Job
from fastclf.ensemble.binning import Bins
from fastclf.ensemble.rounds import BoostedTree, Plan, Rows

if TYPE_CHECKING:
    from fastclf.ensemble import _boost, _shard
else:
    _boost = Kernel("fastclf.ensemble._boost")
    _shard = Kernel("fastclf.ensemble._shard")

_POOL_BYTES = 2**28


class Partition:
    """Some of the rows. The arguments and results of its methods can be pickled."""

    def __init__(self, rows: Rows, bins: Bins, plan: Plan) -> None:
        self._rows, self._subsample = rows, plan.subsample
        self._shard = _shard.Shard(rows.kernel, bins.group_bins, 1, plan.max_leaves, Job(1))

    def begin_round(self, scores_loss: bool) -> Array | None:
        return self._rows.begin_round(scores_loss)

    def begin_tree(self, output: int, row_seed: int) -> Array:
        return self._shard.begin_tree(output, self._subsample, row_seed)

    def step(self, fork: Any, nodes: list[int], scales: dict[str, float]) -> list[Array]:
        """Make a split, unless it is None, and give the histograms of `nodes`."""
        if fork is not None:
            self._shard.divide(*fork)
        return [self._shard.histogram(node, scales) for node in nodes]

    def end_tree(self, values: Array) -> None:
        self._shard.end_tree(values)


class Coordinator:
    """Chooses the splits. `call(name, *arguments)` runs a method on every `Partition`."""

    def __init__(self, bins: Bins, plan: Plan, call: Callable[..., list[Any]]) -> None:
        self._grower, self._call = _boost.Grower(bins, plan, None, 1, 0, _POOL_BYTES), call

    def begin_round(self, scores_loss: bool) -> Array | None:
        """As `Rows.begin_round`, for all rows."""
        losses = self._call("begin_round", scores_loss)
        return sum(losses[1:], losses[0]) if scores_loss else None

    def grow(self, row_seed: int, column_seeds: list[int]) -> list[BoostedTree]:
        """As `Rounds.grow`."""
        return [self._grow(output, row_seed, seed) for output, seed in enumerate(column_seeds)]

    def _grow(self, output: int, row_seed: int, column_seed: int) -> BoostedTree:
        grower, fork = self._grower, None
        first, *others = self._call("begin_tree", output, row_seed)
        scales = grower.plant(sum(others, first), column_seed)
        while True:
            by_partition = self._call("step", fork, grower.wanted(), scales)
            grower.search(
                [sum(others, first) for first, *others in zip(*by_partition, strict=True)]
            )
            if (fork := grower.split_next()) is None:
                break
        tree = BoostedTree(**grower.fields())
        self._call("end_tree", np.where(tree.n_children, np.nan, tree.value))
        return tree
