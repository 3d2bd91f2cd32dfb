"""Grows the trees of boosting one round at a time, and decides how threads share them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.pool import Offer
from fastclf._core.state import expect_array
from fastclf._core.threads import Job, for_rows
from fastclf.ensemble.binning import Bins
from fastclf.ensemble.sheets import cut_sheets
from fastclf.tree.structure import Splits

if TYPE_CHECKING:
    from fastclf.ensemble import _boost, _shard
else:
    _boost = Kernel("fastclf.ensemble._boost")
    _shard = Kernel("fastclf.ensemble._shard")

_BLOCK = 1024
_PART_ROWS = 1024  # times the square of the parts, as merging slows with each that counting gains
_MERGE_ROWS = 150  # per thread and group: as many are counted in the time that merging takes
_FEW_CELLS = 2**21  # Threads that share a tree of so few lose a third of their time.
_GROWER_BYTES = 10  # per row, for its gradients and nodes
_MIN_POOL_BYTES = 2**20
_SHARED_WORK = 50_000  # The steps of a smaller tree are too short to hand over.
_BRIEF_WORK = 10_000_000  # so short that Ctrl-C can wait for it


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
        self._codes = codes
        self._losses = np.zeros((-(-len(y) // _BLOCK), 2))
        self.kernel = _shard.Scores(
            codes, y, weights, self.scores, self._losses, self._is_binary, n_training, first_row
        )
        for_rows(self.kernel.transpose, len(y), len(codes) / 2, n_jobs)

    def arrange(self, group_bins: Array, n_workers: int) -> None:
        """Call this once, before the first tree."""
        size, is_sparse = cut_sheets(self._codes, group_bins, n_workers)
        self.kernel.arrange(group_bins, size, is_sparse)

        def list_sheet(sheet: int) -> None:
            starts = np.zeros(self.n_rows + 1, np.uint32)
            write = partial(self.kernel.list_cells, sheet, starts)
            for_rows(partial(write, None), self.n_rows, 2 * size, self._n_jobs)
            cells = np.empty(4 * int(starts.cumsum(out=starts)[-1]) + 1, np.uint16)
            for_rows(partial(write, cells), self.n_rows, 4 * size, self._n_jobs)
            self.kernel.keep_lists(sheet, starts, cells)

        for sheet in sorted(set((np.flatnonzero(is_sparse) // size).tolist())):
            list_sheet(sheet)

    def begin_round(
        self, scores_loss: bool, begin_all: Callable[[bool], None] | None = None
    ) -> Array | None:
        """Call this before each round. It can give the summed training and validation losses."""
        if self._is_binary and not scores_loss:
            return None
        if begin_all:
            begin_all(scores_loss)
        else:
            begin, work = partial(self.kernel.begin_round, scores_loss), len(self.scores) / 4 + 1
            for_rows(begin, len(self._losses), _BLOCK * work, self._n_jobs)
        return self._losses.sum(axis=0) if scores_loss else None


def round_seeds(seed: int, number: int, n_outputs: int) -> tuple[int, list[int]]:
    """The seed of a round's sample of rows, and those of its trees' columns."""
    first = ((seed + number) * 0x9E3779B97F4A7C15 + seed) % 2**63
    return first, [first + 2**62 + k for k in range(n_outputs)]


class Rounds:
    """Boosting on one machine. It must be closed."""

    def __init__(self, rows: Rows, bins: Bins, plan: Plan, job: Job) -> None:
        n_threads, n_outputs, group_bins = job.n_threads, len(rows.scores), bins.group_bins
        n_cells, n_groups = plan.n_rows * len(bins.sources), len(group_bins)
        self._rows, self._job, self._n_outputs = rows, job, n_outputs
        self._work = n_cells + 4 * rows.n_rows + 4 * plan.max_leaves * int(group_bins.sum())
        # Whole trees need no synchronising at all; next best are columns, and then rows.
        balance = n_outputs / (n_threads * -(-n_outputs // n_threads))
        is_even = balance >= (0.7 if n_cells < _FEW_CELLS else 0.85)
        has_room = n_cells < _FEW_CELLS or _GROWER_BYTES * (n_threads - 2) <= len(bins.sources)
        n_growers = n_threads if is_even and has_room else 1
        n_workers = n_threads // n_growers if self._work >= _SHARED_WORK else 1
        n_parts = min(n_workers, math.isqrt(plan.n_rows // _PART_ROWS)) or 1
        n_workers = min(n_workers, max(n_parts, n_groups))
        is_wide = n_parts == 1 or n_groups >= 8 * n_workers
        many_rows = 0 if is_wide else _MERGE_ROWS * n_parts * n_groups
        pool_bytes = max(_MIN_POOL_BYTES, n_cells) // n_growers
        rows.arrange(group_bins, n_workers)
        self._idle = []
        for _ in range(min(n_growers, n_outputs)):
            shard = _shard.Shard(rows.kernel, n_parts, plan.max_leaves, job)
            self._idle.append(_boost.Grower(bins, plan, shard, n_workers, many_rows, pool_bytes))
        # A long tree is grown off the calling thread, which then can take Ctrl-C.
        self._lone_work = self._work if n_growers == 1 and self._work > _BRIEF_WORK else 0
        self._helpers: dict[int, Offer | None] = dict.fromkeys(range(1, n_workers))

    def begin_round(self, scores_loss: bool) -> Array | None:
        """As `Rows.begin_round`."""
        return self._rows.begin_round(scores_loss, self._begin_all if self._helpers else None)

    def grow(self, row_seed: int, column_seeds: list[int]) -> list[BoostedTree]:
        """A tree for each output, added to the scores."""

        def grow_one(output: int) -> BoostedTree:
            grower = self._idle.pop()
            try:
                self._lead(partial(grower.grow, output, row_seed, column_seeds[output]), grower)
                return BoostedTree(**grower.fields())
            finally:
                self._idle.append(grower)

        if len(self._idle) == 1:
            return list(map(grow_one, range(self._n_outputs)))
        return self._job.map(grow_one, range(self._n_outputs), self._work * self._n_outputs)

    def close(self) -> None:
        for grower in self._idle:
            grower.dismiss()
        for helper in filter(None, self._helpers.values()):
            helper.withdraw()
            helper.wait(1)

    def _begin_all(self, scores_loss: bool) -> None:
        self._lead(partial(self._idle[0].begin_round, scores_loss), self._idle[0])

    def _lead(self, task: Callable[[], None], grower: "_boost.Grower") -> None:
        """Waking a thread can take as long as a tree, so helpers linger between tasks."""
        for worker, helper in self._helpers.items():
            if helper is None or helper.wait(0):
                helper = Offer(partial(grower.assist, worker))
                self._helpers[worker] = helper if helper.post() else None
        self._job.run(task, self._lone_work)
