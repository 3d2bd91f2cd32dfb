"""A short cut for one row of plain numbers and known levels.

Reading a frame column by column takes a hundred times longer than predicting the row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array

_NUMBERS = frozenset((int, float, bool, type(None), np.float64, np.float32, np.int64))


@dataclass
class RowReader:
    numeric: list[Any]  # column names
    categorical: list[tuple[Any, dict[Any, int]]]  # a name, and a number for each level and None

    def read(self, row: dict[Any, Any]) -> tuple[Array, Array] | None:
        """The numbers and those of the levels, or None if the row needs more care."""
        try:
            numbers = [row[name] for name in self.numeric]
            cells = [(places, row[name]) for name, places in self.categorical]
            hot = [places[None if type(v) is float and v != v else v] for places, v in cells]
            if _NUMBERS.issuperset(map(type, numbers)):
                return np.array([numbers], float), np.array(hot, np.int32)
        except (KeyError, TypeError, OverflowError):
            pass
        return None


def as_row(X: Any) -> dict[Any, Any] | None:
    """X as a dict, if it may be a single row with names."""
    if type(X) is list and len(X) == 1:
        X = X[0]
    if type(X) is dict:
        return X
    if not hasattr(type(X), "columns") or getattr(X, "shape", (0,))[0] != 1:
        return None
    if hasattr(X, "iloc"):
        row = dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))
        return row if len(row) == X.shape[1] else None
    if hasattr(X, "row"):
        return X.row(0, named=True)
    row = X.to_pylist()[0] if hasattr(X, "to_pylist") else {}
    return row if len(row) == X.shape[1] else None
