"""Picks rows or columns of any input, in the container that it came in."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.matrix import as_csr
from fastclf._core.table import as_array, as_table


def indexable(X: Any) -> Any:
    """X in a form from which `take` is quick and safe. Call it once before many `take`s."""
    if hasattr(X, "tocsr"):
        as_csr(X)  # scipy trusts the indices, so a malformed matrix would crash it
        return X.tocsr()
    return X if hasattr(X, "__getitem__") else np.asarray(X)


def take(X: Any, rows: Array) -> Any:
    """The given rows of an array, sparse matrix, frame, series, dict of columns or list."""
    if isinstance(X, np.ndarray):
        is_by_column = X.ndim == 2 and X.flags.f_contiguous and not X.flags.c_contiguous
        return X.T.take(rows, axis=1).T if is_by_column else X[rows]
    if isinstance(X, Mapping):
        return {name: take(column, rows) for name, column in X.items()}
    if isinstance(X, (list, tuple, range)):
        return [X[row] for row in rows.tolist()]
    return X.take(rows) if hasattr(type(X), "take") else X[rows]


def take_columns(X: Any, positions: list[int]) -> Any:
    """The given columns of a frame, a dict, a list of dicts or an array."""
    if (names := as_table(X).names) is None:
        return as_array(X)[:, positions]
    kept = [names[j] for j in positions]
    if isinstance(X, Mapping):
        return {name: X[name] for name in kept}
    if isinstance(X, (list, tuple)):
        return {name: [row.get(name) for row in X] for name in kept}
    return X.select(kept) if hasattr(X, "column_names") else X[kept]


@contextmanager
def renumbering(rows: Array | range) -> Iterator[None]:
    """Make an error about a cell name the caller's row, not its place within a fold or batch."""
    try:
        yield
    except ValueError as error:
        pattern = r"(?<= in row )\d+(?=, column)"
        if re.search(pattern, str(error)):
            error.args = (re.sub(pattern, lambda at: str(rows[int(at[0])]), str(error)),)
        raise
