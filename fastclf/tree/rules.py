"""A tree as text, in the names and values of the training data."""

import math
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.schema import Schema
from fastclf.tree.structure import Splits, Tree

_MAX_INDENT = 40  # Deeper lines state their depth, or a chain's text would grow quadratically.


def as_text(tree: Tree, schema: Schema, classes: Array, codes: Array, max_depth: int | None) -> str:
    """One line per branch. `codes` holds each node's prediction, as a position in `classes`."""
    lines = []
    stack = [(0, 0, "")]
    while stack:
        node, depth, condition = stack.pop()
        is_split = tree.n_children[node] > 0
        if is_split and depth != max_depth:
            branches = zip(tree.children(node), conditions(tree, schema, node), strict=True)
            stack += reversed([(child, depth + 1, text) for child, text in branches])
            outcome = ""
        else:
            weights, n_rows = tree.class_weights[node], tree.n_node_samples[node]
            share = weights[codes[node]] / weights.sum()
            rows = f"{n_rows} row{'s' * int(n_rows != 1)}{', split further' * bool(is_split)}"
            outcome = f"{_printable(classes[codes[node]])} ({share:.0%} of {rows})"
        if node or outcome:
            indent = "|   " * min(depth - 1, _MAX_INDENT) + f"[{depth}] " * (depth > _MAX_INDENT)
            lines.append(indent + ": ".join(filter(None, (condition, outcome))))
    return "\n".join(lines)


def conditions(tree: Splits, schema: Schema, node: int, max_levels: int | None = None) -> list[str]:
    """For each branch of a node, what holds for exactly the rows that take it.

    With `max_levels`, longer lists of levels are cut short and say how many more there are.
    """
    column = int(tree.feature[node])
    name, coded = _printable(schema.name(column)), schema.coded.get(column)
    missing = int(tree.missing_branch[node])
    if coded is not None and not coded.ordered:
        listed = slice(tree.level_starts[node], tree.level_starts[node + 1])
        sets: list[list[Any]] = [[] for _ in tree.children(node)]
        for code, branch in zip(tree.levels[listed], tree.level_branches[listed], strict=True):
            sets[branch].append(coded.values[code])
        texts = [f"{name} {_among(levels, max_levels)}" for levels in sets]
        known = f"{texts[missing]} or" if sets[missing] else name
        texts[missing] = f"{known} is another level or missing"
        return texts

    threshold = float(tree.threshold[node])
    if threshold == math.inf:
        return [f"{name} is not missing", f"{name} is missing"]
    if coded is None:
        bound = repr(threshold).removesuffix(".0")
    else:
        bound = _printable(coded.values[math.floor(threshold)])
    texts = [f"{name} <= {bound}", f"{name} > {bound}"]
    if tree.saw_missing[node]:
        texts[missing] += " or is missing"
    return texts


def _among(levels: list[Any], max_levels: int | None) -> str:
    listed = ", ".join(map(_printable, levels[:max_levels]))
    if max_levels is not None and len(levels) > max_levels:
        listed += f" and {len(levels) - max_levels} more"
    return f"= {listed}" if len(levels) == 1 else f"in {{{listed}}}"


def _printable(value: Any) -> str:
    """Quoted if it could be mistaken for part of the rule."""
    is_date = isinstance(value, np.datetime64)
    text = str(np.datetime_as_string(value, "auto") if is_date else value)
    is_plain = text and text.isprintable() and text == text.strip() and not set(text) & set(",{}")
    return text if is_plain else repr(text)
