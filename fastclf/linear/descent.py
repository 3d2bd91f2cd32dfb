"""Runs the gradient descent kernel: shares the classes among threads and gathers the results."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import FLOAT64, Csr
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.linear.base import against_the_rest, row_work

if TYPE_CHECKING:
    from fastclf.linear import _sgd
else:
    _sgd = Kernel("fastclf.linear._sgd")

# The kernel knows these by position.
LOSSES = (
    "perceptron",
    "hinge",
    "log_loss",
    "modified_huber",
    "huber",
    "epsilon_insensitive",
    "squared_error",
    "squared_hinge",
    "squared_epsilon_insensitive",
)
SCHEDULES = ("constant", "adaptive", "optimal", "invscaling", "pa1", "pa2")

# Every group reads all of X and keeps its own order of rows, so more would gain little.
_MAX_GROUPS = 6


class Weights(NamedTuple):
    coef: Array
    intercept: Array


@dataclass
class Outcome:
    last: Weights
    mean: Weights | None  # over this run's averaged steps; then both are float64
    mistakes: Array  # by epoch
    losses: Array
    all_stopped: bool


@dataclass
class Run:
    """One call of `fit` or `partial_fit`."""

    plan: Mapping[str, float]  # the fields of `Plan` in state.pxd
    data: Training
    rows: Array  # int32, to learn from
    held_out: Array  # int32, to stop by
    class_weights: list[float]
    start: Weights | None
    dtype: np.dtype[np.floating]

    def descend(self, job: Job) -> Outcome | None:
        """Train. None if a score or a weight is not finite, or the weights diverge."""
        labels, class_weights = against_the_rest(self.class_weights)
        n, averages = len(labels), self.plan["first_averaged"] < math.inf
        last = self._empty(n, FLOAT64 if averages else self.dtype)
        mean = self._empty(n, FLOAT64) if averages else None

        def train(part: slice) -> tuple[Array, bool] | None:
            group = _sgd.Descent(
                self.plan, self.data, self.rows, self.held_out, labels[part],
                class_weights[part], job,
            )  # fmt: skip
            if self.start:
                group.start_from(self.start.coef[part], self.start.intercept[part])
            log = group.run()
            if log is None or not group.write(last.coef[part], last.intercept[part], False):
                return None
            if mean and not group.write(mean.coef[part], mean.intercept[part], True):
                return None
            return log, group.all_stopped()

        epoch_work = 2 * len(self.rows) * row_work(self.data.X, n) + last.coef.size
        n_groups = 1 if epoch_work < SMALL_WORK else min(job.n_threads, n, _MAX_GROUPS)
        parts = [slice(n * g // n_groups, n * (g + 1) // n_groups) for g in range(n_groups)]
        results = [r for r in job.map(train, parts, epoch_work * self.plan["max_iter"]) if r]
        if len(results) < n_groups:
            return None
        mistakes, losses = _add_logs([log for log, _ in results])
        return Outcome(last, mean, mistakes, losses, all(stopped for _, stopped in results))

    def _empty(self, n: int, dtype: np.dtype[np.floating]) -> Weights:
        # A sparse row then finds all classes' weights for a column side by side.
        X = self.data.X
        coef = np.empty((n, X.shape[1]), dtype, "F" if isinstance(X, Csr) else "C")
        return Weights(coef, np.empty(n, dtype))


def _add_logs(logs: list[Array]) -> tuple[Array, Array]:
    """Mistakes and loss by epoch, over all problems. One that has stopped keeps its last entry."""
    if len(logs) > 1:
        epochs = np.arange(max(map(len, logs)))
        logs = [np.concatenate([log.take(epochs, 0, mode="clip") for log in logs], axis=1)]
    mistakes, losses = logs[0].sum(axis=1).T
    return mistakes.astype(np.int64), losses.copy()
