"""The columns that a model was fitted on, and how later input is brought into their form."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.matrix import (
    FLOAT32,
    FLOAT64,
    Matrix,
    as_csr,
    as_dense,
    check_shape,
    first_not_finite,
)

if TYPE_CHECKING:
    from fastclf._core.estimator import Estimator


@dataclass
class Levels:
    """A column whose values are encoded as their positions in `values`."""

    values: Array
    ordered: bool


@dataclass
class Schema:
    n_columns: int
    names: tuple[Any, ...] | None = None
    coded: dict[int, Levels] = field(default_factory=dict)

    @classmethod
    def learn(cls, X: Any, model: "Estimator") -> tuple["Schema", Matrix]:
        matrix = _numbers(X, model)
        return cls(matrix.shape[1]), matrix

    def encode(self, X: Any, model: "Estimator") -> Matrix:
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_columns,)
            and (X.dtype is FLOAT64 or X.dtype is FLOAT32)
            and X.flags.c_contiguous
            and len(X)
        ):
            return X
        matrix = _numbers(X, model)
        if matrix.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(model).__name__} is expecting "
                f"{self.n_columns} features as input."
            )
        return matrix

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    def name_array(self) -> Array:
        if self.names is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(self.names, object)

    def require_finite(self, X: Matrix, model: "Estimator", rows: Array | None = None) -> None:
        found = first_not_finite(X, model._takes_missing, getattr(model, "n_jobs", None))
        if found:
            row, column, value = found
            raise ValueError(
                f"X contains {'NaN' if np.isnan(value) else 'infinity'} in row "
                f"{row if rows is None else rows[row]}, column {column}."
            )


def _numbers(X: Any, model: "Estimator") -> Matrix:
    if hasattr(X, "tocsr"):
        return as_csr(X)
    array = np.asarray(X)
    check_shape(array.shape)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind not in "biuf":
        array = array.astype(float)
    return as_dense(array, model._needs_row_major, getattr(model, "n_jobs", None))
