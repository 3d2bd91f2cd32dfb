"""Runs the epochs of a network's training."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import Job
from fastclf.neural.layout import Layout

if TYPE_CHECKING:
    from fastclf.neural import _network
else:
    _network = Kernel("fastclf.neural._network")

# updates.pxd knows these by position. GRADIENT takes no step, and adds up the batches' gradients.
ADAM, MOMENTUM, NESTEROV, GRADIENT = range(4)
# With less of a batch than this for each thread, they would spend their time waiting.
_WORKER_WORK = 12_000


@dataclass
class Optimiser:
    """What one step hands to the next. The arrays lie like the weights."""

    method: int
    means: Array
    squares: Array | None
    rate: float
    n_steps: int

    @classmethod
    def fresh(cls, method: int, layout: Layout, dtype: Any, rate: float) -> "Optimiser":
        squares = layout.zeros(dtype) if method == ADAM else None
        return cls(method, layout.zeros(dtype), squares, rate, 0)

    def resume(self, before: "Optimiser") -> None:
        """Go on from a copy of `before`, if it is of the same kind."""
        if before.method == self.method and before.means.shape == self.means.shape:
            self.means[:], self.rate, self.n_steps = before.means, before.rate, before.n_steps
            if self.squares is not None:
                self.squares[:] = before.squares


class Plan(NamedTuple):
    batch_size: int
    alpha: float
    dropout: float
    beta_1: float  # or the momentum
    beta_2: float
    epsilon: float
    total_weight: float = 0  # for GRADIENT
    max_entries: int = 0  # in a sparse batch


class Epochs:
    """Changes `weights` and `optimiser` in place."""

    def __init__(
        self,
        layout: Layout,
        weights: Array,
        data: Training,
        optimiser: Optimiser,
        plan: Plan,
        job: Job,
    ) -> None:
        total_weight = len(data.y) if data.weights is None else data.weights.sum()
        max_entries = _max_entries(data.X, plan.batch_size)
        plan = plan._replace(total_weight=total_weight, max_entries=max_entries)
        self._trainer = _network.Trainer(layout, weights, data, optimiser, plan, job)
        self._optimiser, self._job, self._batch_size = optimiser, job, plan.batch_size
        row_work = 2.5 * layout.row_work(data.X, weights.dtype)
        self._batch_work = plan.batch_size * row_work + 0.4 * len(weights)
        self._n_workers = int(max(1, min(job.n_threads, self._batch_work / _WORKER_WORK)))

    def run(self, order: Array, seed: int) -> float:
        """One epoch over these int32 rows. Returns its loss."""
        optimiser, n_batches = self._optimiser, -(-len(order) // self._batch_size)
        self._trainer.begin(order, optimiser.rate, optimiser.n_steps, seed)
        n, work = self._n_workers, n_batches * self._batch_work
        self._job.map(lambda worker: self._trainer.work(worker, n), range(n), work)
        optimiser.n_steps += n_batches
        return self._trainer.loss()


def _max_entries(X: Matrix, batch_size: int) -> int:
    if not isinstance(X, Csr):
        return 0
    longest = np.partition(np.diff(X.row_starts), -batch_size)[-batch_size:]
    return int(longest.sum()) + batch_size


def divergence() -> ValueError:
    return ValueError(
        "The weights diverged (floating-point overflow): the steps are too large for the values "
        "in X. Scale the columns, or lower learning_rate_init."
    )
