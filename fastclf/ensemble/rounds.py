"""Grows the trees of boosting one round at a time, and decides how threads share them."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.state import expect_array
from fastclf._core.threads import Job, for_rows
from fastclf.ensemble.binning import Bins
from fastclf.tree.structure import Splits

if TYPE_CHECKING:
    from fastclf.ensemble import _boost, _shard
else:
    _boost = Kernel("fastclf.ensemble._boost")
    _shard = Kernel("fastclf.ensemble._shard")

_PART_ROWS = 8192  # A thread with fewer spends more time on merging histograms than it saves.
_SIDE_BY_SIDE_CELLS = 2**22  # Up to here, each thread may have its own gradients and histograms.
_MIN_POOL_BYTES = 2**22
_SHARED_WORK = 400_000  # A smaller tree is grown before a helper has paid for its waking.


@dataclass(eq=False)
class BoostedTree(Splits):
    """A tree that adds to one score."""

    n_node_samples: Array  # int32
    value: Array  # float64: what a leaf adds, with the learning rate applied
    gain: Array  # float64: twice the estimated fall in loss, over the greatest weight; 0 in a leaf

    def check(self, n_columns: int) -> None:
        super().check(n_columns)
        expect_array(self.n_node_samples, "n_node_samples", np.int32, (self.node_count,))
        for name in ("value", "gain"):
            expect_array(getattr(self, name), name, np.float64, (self.node_count,))


class Plan(NamedTuple):
    """What to grow; leaves.pxd explains the fields."""

    n_rows: int
    max_leaves: int
    max_depth: int
    min_rows_leaf: int
    max_features: int
    l2: float
    min_hessian: float
    level_prior: float
    learning_rate: float
    max_step: float
    subsample: float
    row_bits: int


class Rows:
    """The binned rows of one machine and their scores. Those after `n_training` only validate."""

    def __init__(
        self,
        codes: Array,
        y: Array,
        weights: Array | None,
        scores: Array,
        n_classes: int,
        n_training: int,
        n_jobs: int | None,
        first_row: int = 0,
    ) -> None:
        """`weights` are divided by the greatest on any machine. `scores` has a row per output."""
        self.scores = np.ascontiguousarray(scores, np.float32)
        self.n_rows, self._is_binary, self._n_jobs = len(y), n_classes == 2, n_jobs
        weights = None if weights is None else weights.astype(np.float32)
        self.kernel = _shard.Scores(
            codes, y, weights, self.scores, self._is_binary, n_training, first_row
        )
        for_rows(self.kernel.transpose, len(y), len(codes) / 2, n_jobs)

    def begin_round(self, scores_loss: bool) -> Array | None:
        """Call this before each round. It can give the summed training and validation losses."""
        if self._is_binary and not scores_loss:
            return None
        begin = partial(self.kernel.begin_round, scores_loss)
        losses = for_rows(begin, self.n_rows, len(self.scores) / 2 + 1, self._n_jobs)
        return np.sum(losses, axis=0) if scores_loss else None


def round_seeds(seed: int, number: int, n_outputs: int) -> tuple[int, list[int]]:
    """The seed of a round's sample of rows, and those of its trees' columns."""
    first = ((seed + number) * 0x9E3779B97F4A7C15 + seed) % 2**63
    return first, [first + 2**62 + k for k in range(n_outputs)]


class Rounds:
    """Boosting on one machine."""

    def __init__(self, rows: Rows, bins: Bins, plan: Plan, job: Job) -> None:
        n_threads, n_outputs, group_bins = job.n_threads, len(rows.scores), bins.group_bins
        n_cells = plan.n_rows * len(bins.sources)
        self._job, self._n_outputs = job, n_outputs
        self._work = n_cells + 8 * plan.max_leaves * int(group_bins.sum())
        # Whole trees need no synchronising at all; next best are columns, and then rows.
        is_even = n_outputs >= 0.8 * n_threads * -(-n_outputs // n_threads)
        n_growers = min(n_threads, n_outputs) if is_even and n_cells < _SIDE_BY_SIDE_CELLS else 1
        n_parts = min(n_threads // n_growers, plan.n_rows // _PART_ROWS) or 1
        if len(group_bins) >= 8 * n_threads:
            n_parts = 1
        self._n_workers = min(n_threads // n_growers, max(n_parts, len(group_bins)))
        if self._work < _SHARED_WORK:
            self._n_workers = n_parts = 1
        self._idle = []
        for _ in range(n_growers):
            shard = _shard.Shard(rows.kernel, group_bins, n_parts, 2 * plan.max_leaves, job)
            pool_bytes = max(_MIN_POOL_BYTES, 3 * n_cells // 2)
            self._idle.append(_boost.Grower(bins, plan, shard, self._n_workers, pool_bytes))

    def grow(self, row_seed: int, column_seeds: list[int]) -> list[BoostedTree]:
        """A tree for each output, added to the scores."""

        def grow_one(output: int) -> BoostedTree:
            grower = self._idle.pop()
            grower.prepare(output, row_seed, column_seeds[output])
            self._job.map(grower.work, range(self._n_workers), self._work)
            tree = BoostedTree(**grower.fields())
            self._idle.append(grower)
            return tree

        if len(self._idle) == 1:
            return list(map(grow_one, range(self._n_outputs)))
        return self._job.map(grow_one, range(self._n_outputs), self._work * self._n_outputs)
