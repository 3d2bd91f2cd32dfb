"""Lazy predictions, partition by partition."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.extras import require
from fastclf._core.table import row_count
from fastclf.distributed.clusters import on_one_core
from fastclf.distributed.partitions import pieces


def predict(model: Any, X: Any) -> Any:
    """A fitted model's labels for a Dask array or data frame, as a lazy Dask array."""
    return _lazy(model, "predict", X, model.classes_.dtype, ())


def predict_proba(model: Any, X: Any) -> Any:
    """Like `predict`, with a column of probabilities for each class."""
    return _lazy(model, "predict_proba", X, np.float64, (len(model.classes_),))


def by_partition(X: Any, task: Callable[[Any], Any], dtype: Any, width: tuple[int, ...]) -> Any:
    """The delayed results of `task` for X's partitions, as one array."""
    arrays, parts = require("dask.array", "dask"), pieces(X)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(parts)
    meta = np.empty((0, *width), dtype)
    return arrays.concatenate(
        [
            arrays.from_delayed(task(part), (n, *width), meta=meta)
            for part, n in zip(parts, lengths, strict=True)
        ]
    )


def _lazy(model: Any, method: str, X: Any, dtype: Any, width: tuple[int, ...]) -> Any:
    own = getattr(model, method)
    if hasattr(model, "_shards"):
        return own(X)
    delayed = require("dask", "dask").delayed
    shared = delayed([model], traverse=False)  # one node of the graph, so it travels once
    task = delayed(on_one_core)
    return by_partition(
        X, lambda part: task(_apply, shared, method, part, dtype, width), dtype, width
    )


def _apply(shared: list[Any], method: str, X: Any, dtype: Any, width: tuple[int, ...]) -> Array:
    if not row_count(X):
        return np.empty((0, *width), dtype)
    return np.asarray(getattr(shared[0], method)(X), dtype)
