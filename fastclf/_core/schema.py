"""The columns that a model was fitted on, and how later input is brought into their form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.levels import EXACT_IN_FLOAT64, Levels, has_huge_integers
from fastclf._core.matrix import (
    FLOAT32,
    FLOAT64,
    MAX_LENGTH,
    Matrix,
    as_csr,
    as_dense,
    check_shape,
    first_not_finite,
    from_columns,
)
from fastclf._core.one_row import RowReader, as_row
from fastclf._core.params import is_integer
from fastclf._core.state import expect
from fastclf._core.table import Table, as_array, as_table, column_label, is_named, number_types

if TYPE_CHECKING:
    from fastclf._core.estimator import Estimator

_SMALL_FRAME = 2**17  # cells; up to here a second copy costs less than reading by column
_SHORT_FRAME = 2**14  # rows; likewise, however wide
_FLOAT_TYPES = ({"float32"}, {"float64"})
_ADVICE = ". fastclf.preprocessing.TableEncoder turns such columns into numbers"


@dataclass
class Encoded:
    """An X for `fit` that is already in the form of a schema, which the model then adopts."""

    matrix: Matrix
    schema: "Schema"


@dataclass
class Schema:
    n_columns: int
    names: tuple[Any, ...] | None = None
    coded: dict[int, Levels] = field(default_factory=dict)

    @classmethod
    def learn(cls, X: Any, model: "Estimator") -> tuple["Schema", Matrix]:
        """X's schema, and X encoded by it."""
        if type(X) is Encoded:
            return X.schema, X.matrix
        declared = getattr(model, "categorical_features", None)
        declared = None if isinstance(declared, str) else declared
        if declared is None:
            X, names = _unwrap_numbers(X, model)
            is_huge = model._takes_categories and type(X) is np.ndarray and has_huge_integers(X)
            if _is_matrix(X) and not is_huge:
                matrix = _as_matrix(X, model)
                return cls(matrix.shape[1], names), matrix
            if names is not None:
                X = dict(zip(names, X.T, strict=True))
        table = _as_table(X)
        schema = cls(table.shape[1], table.names)
        columns = [table.column(j) for j in range(schema.n_columns)]
        if model._takes_categories:
            for j in () if declared is None else schema._positions_of(declared):
                columns[j].is_category = True
            for j, column in enumerate(columns):
                is_untyped = table.names is None and not column.is_category
                if is_untyped and _spells_numbers(column):
                    continue
                if found := Levels.learn(column, model._measures_levels):
                    schema.coded[j] = found
        return schema, schema._encode_columns(columns, model)

    def encode(self, X: Any, model: "Estimator") -> Matrix:
        """X with its columns matched by name and its categories by value."""
        if self.names and (self.coded or type(X) is dict) and (row := self._one_row(X)) is not None:
            return row
        if not self.coded:
            if (
                type(X) is np.ndarray
                and X.shape[1:] == (self.n_columns,)
                and X.dtype in (FLOAT64, FLOAT32)
                and (flags := X.flags).c_contiguous
                and flags.aligned
                and len(X)
            ):
                return X
            if self.names is None or not is_named(X) or _column_names(X) == self.names:
                X, _ = _unwrap_numbers(X, model)
                if _is_matrix(X):
                    self._check_width(X.shape[-1] if X.ndim == 2 else self.n_columns, model)
                    return _as_matrix(X, model)
        return self._encode_columns(self.select(_as_table(X), model), model)

    def select(self, table: Table, model: "Estimator") -> list[Column]:
        """The table's columns that the model was fitted on, in that order."""
        return [table.column(j) for j in self.positions_in(table, model)]

    def positions_in(self, table: Table, model: "Estimator") -> Sequence[int]:
        ours, theirs = self.names, table.names
        # A frame without a header is numbered, and those numbers say nothing about our names.
        if ours is None or theirs is None or _is_numbered(ours) != _is_numbered(theirs):
            self._check_width(table.shape[1], model)
            return range(self.n_columns)
        position = {name: j for j, name in enumerate(theirs)}
        if absent := [name for name in ours if name not in position]:
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise ValueError(
                f"X lacks columns that {type(model).__name__} was fitted on: "
                f"{', '.join(map(repr, absent[:10]))}{more}."
            )
        return [position[name] for name in ours]

    def check(self) -> None:
        """Raise unless the parts of a stored schema agree."""
        expect(is_integer(self.n_columns) and 0 <= self.n_columns <= MAX_LENGTH, "the width")
        expect(self.names is None or len(self.names) == self.n_columns, "the column names")
        for column, levels in self.coded.items():
            expect(is_integer(column) and 0 <= column < self.n_columns, "a coded column")
            expect(type(levels) is Levels and levels.values.ndim == 1, "a column's levels")

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    def name_array(self) -> Array:
        if self.names is None or not all(isinstance(name, str) for name in self.names):
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return objects(list(self.names))

    def require_finite(self, X: Matrix, model: "Estimator", rows: Array | None = None) -> None:
        found = first_not_finite(X, model._takes_missing, getattr(model, "n_jobs", None))
        if found is None:
            return
        row, column, value = found
        place = f"row {row if rows is None else rows[row]}, {column_label(self.names, int(column))}"
        if not np.isnan(value):
            raise ValueError(f"X contains infinity in {place}.")
        raise ValueError(
            f"X contains NaN in {place}, and {type(model).__name__} does not take missing values. "
            "fastclf.preprocessing.TableEncoder fills them in."
        )

    def _one_row(self, X: Any) -> Array | None:
        reader, places = self._row_reader
        if not (reader and (row := as_row(X)) and (found := reader.read(row))):
            return None
        codes = np.where(found[1] < 0, np.nan, found[1])
        return np.concatenate([found[0][0], codes]).take(places)[None]

    @cached_property
    def _row_reader(self) -> tuple[RowReader | None, Array]:
        """Also each column's place among the reader's numbers and levels."""
        names, coded = self.names or (), self.coded
        numeric = [j for j in range(self.n_columns) if j not in coded]
        places = np.argsort([*numeric, *coded])
        if any(levels.values.dtype != object for levels in coded.values()):
            return None, places
        levels = [(names[j], {None: -1} | coded[j].positions) for j in coded]
        return RowReader([names[j] for j in numeric], levels), places

    def __getstate__(self) -> dict[str, Any]:
        return {"n_columns": self.n_columns, "names": self.names, "coded": self.coded}

    def _encode_columns(self, columns: list[Column], model: "Estimator") -> Array:
        advice = "" if model._takes_categories else _ADVICE
        encoded = [
            self.coded[j].encode(column) if j in self.coded else column.numbers(advice)
            for j, column in enumerate(columns)
        ]
        return from_columns(encoded, model._needs_row_major, getattr(model, "n_jobs", None))

    def _check_width(self, width: int, model: "Estimator") -> None:
        if width != self.n_columns:
            raise ValueError(
                f"X has {width} features, but {type(model).__name__} is expecting "
                f"{self.n_columns} features as input."
            )

    def _positions_of(
        self, declared: Sequence[Any], name: str = "categorical_features"
    ) -> list[int]:
        """The columns that the parameter `name` lists by name, by position or as a mask."""
        if len(declared) and all(isinstance(entry, (bool, np.bool_)) for entry in declared):
            if len(declared) != self.n_columns:
                raise ValueError(
                    f"{name} is a mask of {len(declared)} columns, but X has {self.n_columns}."
                )
            return np.flatnonzero(declared).tolist()
        names = {column: j for j, column in enumerate(self.names or ())}
        for entry in declared:
            if not (0 <= entry < self.n_columns if is_integer(entry) else entry in names):
                raise ValueError(f"{name} lists {entry!r}, which is no column of X.")
        return [int(entry) if is_integer(entry) else names[entry] for entry in declared]


def _unwrap_numbers(X: Any, model: "Estimator") -> tuple[Any, tuple[Any, ...] | None]:
    """X as an array, with its names, unless it is sparse or better read by column."""
    if hasattr(X, "tocsr"):
        return X, None
    if not is_named(X):
        return as_array(X), None
    types = number_types(X)
    if types and len(set(names := _column_names(X))) == len(names):
        check_shape(X.shape)
        spelled = {str(t).lower() for t in types}
        is_small = X.shape[0] * X.shape[1] <= _SMALL_FRAME or X.shape[0] <= _SHORT_FRAME
        if is_small and (len(types) == 1 or not model._takes_categories):
            return X.to_numpy(), names
        if is_small or (not model._needs_row_major and len(types) > 1 and "float64" in spelled):
            array = X.to_numpy()
            # Beside floats, a huge integer has been rounded by now.
            low, high = np.fmin.reduce(array, None), np.fmax.reduce(array, None)
            if not (low <= -EXACT_IN_FLOAT64 or high >= EXACT_IN_FLOAT64):
                return array, names
        # pandas may hold this array already. Others copy more slowly than `from_columns`.
        if not model._needs_row_major and spelled in _FLOAT_TYPES and hasattr(X, "iloc"):
            return X.to_numpy(), names
    return X, None


def _column_names(X: Any) -> tuple[Any, ...]:
    names = getattr(X, "column_names", None) if not hasattr(X, "iloc") else X.columns.tolist()
    return tuple(getattr(X, "columns", ()) if names is None else names)


def _is_matrix(X: Any) -> bool:
    return X.dtype.kind in "biuf" if isinstance(X, np.ndarray) else hasattr(X, "tocsr")


def _as_matrix(X: Any, model: "Estimator") -> Matrix:
    if isinstance(X, np.ndarray):
        return as_dense(X, model._needs_row_major, getattr(model, "n_jobs", None))
    if not model._takes_sparse:
        raise TypeError(f"{type(model).__name__} does not take sparse input. Use X.toarray().")
    return as_csr(X)


def _as_table(X: Any) -> Table:
    if hasattr(X, "tocsr"):
        raise TypeError("A sparse X cannot hold categorical columns. Use X.toarray().")
    return as_table(X)


def _is_numbered(names: tuple[Any, ...]) -> bool:
    return all(map(is_integer, names))


def _spells_numbers(column: Column) -> bool:
    """An array has one type for all its columns, so its numbers may have become text."""
    if column.holds() != "text":
        return False
    try:
        column.numbers()
    except ValueError:
        return False
    return True
