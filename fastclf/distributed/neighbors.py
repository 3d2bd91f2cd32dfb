"""Exact nearest neighbours among rows that stay on the workers."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import clone
from fastclf._core.extras import require
from fastclf._core.schema import Encoded, Schema
from fastclf._core.table import row_count
from fastclf.distributed.clusters import finish, on_one_core
from fastclf.distributed.partitions import Partitions
from fastclf.distributed.prediction import by_partition
from fastclf.neighbors.voting import count_votes, shares, vote_weights, winners

_FOUND = np.dtype([("distance", np.float64), ("row", np.int64), ("code", np.int32)])


def check(model: Any, sample_weight: Any, client: Any) -> None:
    if sample_weight is not None:
        raise TypeError("KNeighborsClassifier takes no sample_weight.")
    if model.metric == "gower":
        raise ValueError("metric='gower' is not supported on a cluster.")
    if client is None:
        raise ValueError("Sharded kNN lives on the cluster: fit it in a `with cluster():` block.")


class ShardedNeighbors:
    """What `fit` gives for a `KNeighborsClassifier`. It finds the same neighbours.

    Its methods take a Dask array or data frame and give lazy Dask arrays.
    """

    def __init__(self, model: Any, data: Partitions, steps: list[Any]) -> None:
        self.n_samples_fit_, self.classes_ = sum(data.sizes), data.classes
        self.n_neighbors, self.weights = model.n_neighbors, model.weights
        if self.n_neighbors > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {self.n_neighbors}, but X has {sum(data.sizes)} rows."
            )
        self._steps, self._starts = steps, np.cumsum([0, *data.sizes]).tolist()
        self._shards = data.map(_index, model, data.schema)
        finish(self._shards)

    def predict(self, X: Any) -> Any:
        """The class with the most votes."""
        classes, weights = self.classes_, self.weights
        return self._lazy(
            X, lambda found: classes[winners(*_votes(found, weights), len(classes))], classes.dtype
        )

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes."""
        n, weights = len(self.classes_), self.weights
        return self._lazy(
            X, lambda found: shares(count_votes(*_votes(found, weights), n)), float, n
        )

    def kneighbors(self, X: Any) -> tuple[Any, Any]:
        """The distances of the nearest training rows, and their numbers over all partitions."""
        found = self._lazy(X, np.asarray, _FOUND, self.n_neighbors)
        return found["distance"], found["row"]

    def _lazy(self, X: Any, decide: Any, dtype: Any, *width: int) -> Any:
        delayed, k = require("dask", "dask").delayed, self.n_neighbors
        task, steps = delayed(on_one_core), delayed(self._steps, traverse=False)

        def search(part: Any) -> Any:
            queries = task(_prepared, steps, part)
            pairs = zip(self._shards, self._starts, strict=False)
            return task(
                _merge,
                decide,
                k,
                dtype,
                width,
                *(task(_search, *pair, queries, k) for pair in pairs),
            )

        return by_partition(X, search, dtype, width)


def _index(part: Training, model: Any, schema: Schema) -> Any:
    # The labels are codes among the classes of all shards.
    return clone(model).set_params(verbose=False).fit(Encoded(part.X, schema), part.y)


def _prepared(steps: list[Any], X: Any) -> Any:
    for step in steps if row_count(X) else ():
        X = step.transform(X)
    return X


def _search(shard: Any, first_row: int, queries: Any, k: int) -> Array:
    found = np.empty((row_count(queries), min(k, shard.n_samples_fit_)), _FOUND)
    if len(found):
        found["distance"], rows = shard.kneighbors(queries, found.shape[1])
        found["row"], found["code"] = rows + first_row, shard.classes_[shard._y[rows]]
    return found


def _merge(decide: Any, k: int, dtype: Any, width: tuple[int, ...], *found: Array) -> Array:
    # Shards come in row order, so a stable sort leaves equal distances ordered by row.
    joined = np.hstack(found)
    order = joined["distance"].argsort(axis=1, kind="stable")[:, :k]
    return (
        decide(np.take_along_axis(joined, order, 1))
        if len(joined)
        else np.empty((0, *width), dtype)
    )


def _votes(found: Array, weights: Any) -> tuple[Array, Array | None]:
    return found["code"], vote_weights(weights, found["distance"])
