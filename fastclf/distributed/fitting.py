"""Picks the way to train a model on partitions."""

import copy
from typing import Any

import numpy as np

import fastclf
from fastclf._core.estimator import clone
from fastclf._core.rows import renumbering
from fastclf._stepwise import Stepwise
from fastclf.distributed import boosting, forest, linear, neighbors
from fastclf.distributed.clusters import cluster, current_client, submit
from fastclf.distributed.partitions import Partitions, Raw, raw_partitions
from fastclf.preprocessing import TableEncoder

_TRAINERS: dict[str, Any] = {
    "Perceptron": linear.by_epochs,
    "SGDClassifier": linear.by_epochs,
    "LinearSVC": linear.at_once,
    "LogisticRegression": linear.at_once,
    "RandomForestClassifier": forest.fit,
    "HistGradientBoostingClassifier": boosting.fit,
    "KNeighborsClassifier": neighbors.ShardedNeighbors,
}


def fit(model: Any, X: Any, y: Any, sample_weight: Any = None, *, client: Any = None) -> Any:
    """A copy of `model`, fitted on a Dask array or data frame that stays on the workers.

    `y` has the partitions of X, or names one of its columns. The result is an ordinary fastclf
    model, except for kNN, whose rows stay on the cluster. `client` is as for `cluster`.
    """
    fitting = Stepwise.of(model)
    last = fitting.last
    name = type(last).__name__
    if name not in _TRAINERS or type(last) is not getattr(fastclf, name):
        raise TypeError(
            f"{name} cannot be fitted on partitions. These can: {', '.join(_TRAINERS)}."
        )
    for step in fitting.learners:
        if not hasattr(step, "partial_fit"):
            raise TypeError(f"{type(step).__name__} cannot be fitted on partitions.")
    last._check_params()
    if name == "KNeighborsClassifier":
        neighbors.check(last, sample_weight, client or current_client())
    with cluster(client) as client:
        raw, sizes = raw_partitions(client, X, y, sample_weight)
        raw = fitting.transformed(
            raw,
            lambda step, parts: _pass_around(client, step, parts, sizes),
            lambda step, parts: [submit(client, _transform, step, part) for part in parts],
        )
        data = Partitions.of(client, raw, sizes, last)
        if name == "KNeighborsClassifier":
            return neighbors.ShardedNeighbors(last, data, fitting.transformers)
        vars(last).update(vars(_TRAINERS[name](clone(last), data)))
    return fitting.model


def _pass_around(client: Any, step: Any, raw: list[Any], sizes: list[int]) -> None:
    """Fit a transformer in place, by sending it from one partition to the next."""
    starts, fitted = np.cumsum([0, *sizes]).tolist(), step
    for part, start in zip(raw, starts, strict=False):
        fitted = submit(client, _learn, fitted, part, start)
    vars(step).update(vars(fitted.result()))


def _learn(step: Any, part: Raw, first_row: int) -> Any:
    takes_weights = part.weights is not None and isinstance(step, TableEncoder)
    with renumbering(range(first_row, first_row + len(part.y))):
        return copy.copy(step).partial_fit(part.X, None, *[part.weights] * takes_weights)


def _transform(step: Any, part: Raw) -> Raw:
    return part._replace(X=step.transform(part.X))
