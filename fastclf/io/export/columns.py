"""The graph's inputs, and the steps that turn them into one matrix of float64."""

from typing import Any

import numpy as np

from fastclf._core.levels import Levels
from fastclf._core.schema import Schema
from fastclf.io.export.graph import ML, Graph, refusal
from fastclf.preprocessing import SelectKBest, TableEncoder


def encoded(graph: Graph, schema: Schema, dtype: Any) -> str:
    """The input as `Schema.encode` gives it."""
    if not schema.coded:
        return graph.cast(graph.input("X", dtype, schema.n_columns), np.float64)
    columns = [
        _positions(graph, schema.name(j), schema.coded[j], dtype)
        if j in schema.coded
        else _numbers(graph, schema.name(j), dtype)
        for j in range(schema.n_columns)
    ]
    return graph.beside(columns)


def transformed(graph: Graph, step: Any, X: str | None, dtype: Any) -> str:
    """The output of a step, which reads the graph's input if X is None."""
    if type(step) is TableEncoder:
        return _table(graph, step, X, dtype)
    if type(step) is SelectKBest and not step._fitted_schema().coded:
        return graph("Gather", X or encoded(graph, step._schema, dtype), step._kept, axis=1)
    raise refusal(f"{type(step).__name__}{' on categories' * (type(step) is SelectKBest)}")


def _table(graph: Graph, encoder: TableEncoder, X: str | None, dtype: Any) -> str:
    schema, numeric = encoder._fitted_schema(), encoder._numeric
    for j, reading in enumerate(encoder._readings):
        if reading.kind not in ("number", "ordered", "category") or (
            X and reading.kind != "number"
        ):
            raise refusal(f"the {reading.kind} column {schema.name(j)!r}")
    parts = []
    if numeric:
        if all(reading.kind == "number" for reading in encoder._readings):
            X = X or encoded(graph, schema, dtype)
        else:
            named = ((schema.name(j), encoder._readings[j].levels) for j in numeric)
            X = graph.beside(
                [
                    _numbers(graph, name, dtype)
                    if levels is None
                    else _positions(graph, name, levels, dtype)
                    for name, levels in named
                ]
            )
        fill, centre, factor = encoder._scaling
        is_missing = graph("IsNaN", X)
        parts.append(
            graph("Mul", graph("Sub", graph("Where", is_missing, fill, X), centre), factor)
        )
        if len(encoder._flagged):
            parts.append(
                graph("Gather", graph.cast(is_missing, np.float64), encoder._flagged, axis=1)
            )
    for j, one_hot in encoder._one_hots.items():
        other = one_hot.n_places if one_hot.has_other else -1
        place = _positions(
            graph, schema.name(j), one_hot.levels, dtype, other, one_hot.places(0)[None]
        )
        is_hot = graph("Equal", place, np.arange(one_hot.width, dtype=np.float64))
        parts.append(graph.cast(is_hot, np.float64))
    return graph.cast(graph.cast(graph.beside(parts), encoder.dtype), np.float64)


def _numbers(graph: Graph, name: str, dtype: Any) -> str:
    return graph.cast(graph("Unsqueeze", graph.input(name, dtype), [1]), np.float64)


def _positions(
    graph: Graph,
    name: str,
    levels: Levels,
    dtype: Any,
    other: float = np.nan,
    missing: float = np.nan,
) -> str:
    """A column of each value's position among the levels."""
    values = levels.values.tolist()
    if levels.values.dtype != object:
        raise refusal(f"column {name!r}, which holds times or integers above 2^53")
    if all(isinstance(value, str) for value in values):
        source = graph("Unsqueeze", graph.input(name, object), [1])
        keys = np.array([*values, ""], object)
    elif all(not isinstance(v, str) and float(np.array(v, dtype)) == v for v in values):
        source, keys = _numbers(graph, name, dtype), np.array([*values, np.nan], np.float64)
    else:
        raise refusal(f"column {name!r}, whose levels are neither all text nor all {dtype}")
    found = graph(
        "LabelEncoder",
        source,
        domain=ML,
        keys_tensor=keys,
        values_tensor=np.arange(len(keys)),
        default_tensor=np.array([len(keys)]),
    )
    return graph("Gather", np.append(np.arange(len(values)), [missing, other]).astype(float), found)
