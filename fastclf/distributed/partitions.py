"""Dask collections as encoded partitions that stay on the workers.

Each is the result of a task, so Dask makes it again if its worker dies.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.column import Column, objects
from fastclf._core.extras import require
from fastclf._core.levels import Levels
from fastclf._core.matrix import as_csr, as_input, stacked
from fastclf._core.rows import renumbering, take
from fastclf._core.schema import Schema
from fastclf._core.table import row_count
from fastclf._labels import as_labels, as_weights, codes_in, encode_labels
from fastclf.distributed.clusters import submit

MOST_PARTS = 256  # dealing takes a task for each pair of partitions


class Raw(NamedTuple):
    X: Any
    y: Array
    weights: Array | None


def pieces(collection: Any, name: str = "X") -> list[Any]:
    """A Dask array's or frame's partitions of whole rows, as delayed objects."""
    if not require("dask", "dask").is_dask_collection(collection):
        raise TypeError(f"{name} must be a Dask array or data frame, not {type(collection)}.")
    if hasattr(collection, "numblocks") and math.prod(collection.numblocks[1:]) > 1:
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    found = collection.to_delayed()
    return found.ravel().tolist() if isinstance(found, np.ndarray) else found


def raw_partitions(client: Any, X: Any, y: Any, sample_weight: Any) -> tuple[list[Any], list[int]]:
    """The partitions that have rows of positive weight, and the number of those in each."""
    if isinstance(y, str) and hasattr(X, "columns"):
        if y not in X.columns:
            raise ValueError(f"X has no column {y!r}.")
        X, y = X.drop(columns=y), X[y]
    columns = [pieces(X)]
    for name, vector in ("y", y), ("sample_weight", sample_weight):
        if vector is None and name != "y":
            continue
        if hasattr(X, "chunks") and hasattr(vector, "chunks") and X.shape[0] == vector.shape[0]:
            vector = vector.rechunk({0: X.chunks[0]})
        columns.append(pieces(vector, name))
        if len(columns[-1]) != len(columns[0]):
            raise ValueError(
                f"X has {len(columns[0])} partitions, but {name} has {len(columns[-1])}."
            )
    delayed = require("dask", "dask").delayed(_raw)
    parts = client.compute([delayed(*part) for part in zip(*columns, strict=True)])
    sizes = client.gather([submit(client, _size, part) for part in parts])
    if not any(sizes):
        raise ValueError("X has no rows.")
    return [part for part, n in zip(parts, sizes, strict=True) if n], [n for n in sizes if n]


def _raw(X: Any, y: Any, sample_weight: Any = None) -> Raw | None:
    if row_count(X) != len(y):
        raise ValueError(f"A partition of X has {row_count(X)} rows, but that of y has {len(y)}.")
    if not len(y) or (sample_weight is not None and not np.any(sample_weight)):
        return None
    labels, weights = as_labels(y), as_weights(sample_weight, len(y))
    if weights is None or weights.all():
        return Raw(X, labels, weights)
    rows = np.flatnonzero(weights)
    return Raw(take(X, rows), labels[rows], weights[rows])


def _size(part: Raw | None) -> int:
    return 0 if part is None else len(part.y)


@dataclass
class Partitions:
    """`parts` are futures of `Training`, with the columns of `schema` and codes in `classes`."""

    client: Any
    parts: list[Any]
    sizes: list[int]
    schema: Schema
    classes: Array
    class_rows: Array
    class_totals: Array  # of the weights

    @classmethod
    def of(cls, client: Any, raw: list[Any], sizes: list[int], model: Any) -> "Partitions":
        surveys = client.gather([submit(client, _survey, part, model) for part in raw])
        schemas, labels, rows, totals = zip(*surveys, strict=True)
        classes, codes = encode_labels(np.concatenate(labels))
        schema, starts = _merged(schemas), np.cumsum([0, *sizes]).tolist()
        parts = [
            submit(client, _encoded, part, model, schema, classes, start)
            for part, start in zip(raw, starts, strict=False)
        ]
        by_class = (np.bincount(codes, np.concatenate(each)) for each in (rows, totals))
        return cls(client, parts, sizes, schema, classes, *by_class)

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Futures of `function(part, *args)`."""
        return [submit(self.client, function, part, *args) for part in self.parts]

    def dealt(self, n_parts: int, seed: int, shares_rare: bool = False) -> "Partitions":
        """The rows dealt at random into partitions of the same size and mix of classes.

        With `shares_rare`, a class too small to reach every partition goes whole to each, with a
        share of its weight.
        """
        is_shared = (self.class_rows < n_parts) & shares_rare
        counts = np.array(self.client.gather(self.map(_class_rows, len(self.classes))))
        # Where each partition's rows of a class stand among all rows, when sorted by class.
        firsts = (counts.T.cumsum() - counts.T.ravel()).reshape(counts.T.shape).T
        hands = [
            submit(self.client, _deal, part, first, n_parts, [seed, k], is_shared)
            for k, (part, first) in enumerate(zip(self.parts, firsts, strict=True))
        ]
        parts = [
            submit(self.client, joined, *(submit(self.client, _hand, dealt, k) for dealt in hands))
            for k in range(n_parts)
        ]
        sizes = [len(range(k, sum(self.sizes), n_parts)) for k in range(n_parts)]
        return replace(self, parts=parts, sizes=sizes)

    def class_weight(self, class_weight: Any, by_weight: bool) -> Any:
        """ "balanced" as a dict, since one partition does not show how common the classes are."""
        if not (isinstance(class_weight, str) and class_weight == "balanced"):
            return class_weight
        totals = self.class_totals if by_weight else self.class_rows
        return dict(zip(self.classes.tolist(), (totals.mean() / totals).tolist(), strict=True))


def joined(*parts: Training | None) -> Training:
    present = [part for part in parts if part is not None]
    X = stacked([as_input(part.X) for part in present])
    weights = None
    if any(part.weights is not None for part in present):
        weights = np.concatenate(
            [np.ones(len(p.y)) if p.weights is None else p.weights for p in present]
        )
    y = np.concatenate([part.y for part in present])
    return Training(X if isinstance(X, np.ndarray) else as_csr(X), y, weights, None)


def _survey(part: Raw, model: Any) -> tuple[Schema, Array, Array, Array]:
    classes, codes = encode_labels(part.y)
    return (
        Schema.learn(part.X, model)[0],
        classes,
        np.bincount(codes),
        np.bincount(codes, part.weights),
    )


def _merged(schemas: tuple[Schema, ...]) -> Schema:
    """Each column gets the levels of all partitions."""
    merged = Schema(schemas[0].n_columns, schemas[0].names)
    for j, n_seen in sorted(Counter(j for schema in schemas for j in schema.coded).items()):
        each = [schema.coded[j] for schema in schemas if j in schema.coded]
        values = np.concatenate([levels.values for levels in each])
        if values.dtype == object:
            column = Column(
                "", objects(values.tolist()), np.arange(len(values)), True, each[0].ordered
            )
            merged.coded[j] = Levels.learn(column) or each[0]
        elif values.dtype.kind in "mM" or n_seen == len(schemas):
            merged.coded[j] = Levels(np.unique(values), ordered=True)
    return merged


def _encoded(part: Raw, model: Any, schema: Schema, classes: Array, first_row: int) -> Training:
    with renumbering(range(first_row, first_row + len(part.y))):
        X = schema.encode(part.X, model)
        schema.require_finite(X, model)
    return Training(X, codes_in(classes, part.y), part.weights, None)


def _class_rows(part: Training, n_classes: int) -> Array:
    return np.bincount(part.y, minlength=n_classes)


def _deal(
    part: Training, firsts: Array, n_parts: int, seed: list[int], is_shared: Array
) -> list[Training | None]:
    order = np.random.default_rng(seed).permutation(len(part.y))
    order = order[part.y[order].argsort(kind="stable")]
    counts, hand = _class_rows(part, len(firsts)), np.empty(len(order), np.int64)
    hand[order] = (
        np.arange(len(order)) + (firsts - counts.cumsum() + counts).repeat(counts)
    ) % n_parts
    to_all = is_shared[part.y]
    if to_all.any():
        weights = np.where(to_all, 1 / n_parts, 1) * (1 if part.weights is None else part.weights)
        part = replace(part, weights=weights)
    rows = (np.flatnonzero((hand == k) | to_all) for k in range(n_parts))
    return [part.take(own) if len(own) else None for own in rows]


def _hand(dealt: list[Training | None], number: int) -> Training | None:
    return dealt[number]
