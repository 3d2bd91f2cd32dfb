"""Reads data frames, dicts, lists of dicts and 2-D arrays column by column."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.matrix import check_shape


@dataclass
class Table:
    """Columns are read on demand, so that the ones a model does not use cost nothing."""

    shape: tuple[int, int]
    names: tuple[Any, ...] | None
    read: Callable[[int, str], Column]

    def column(self, position: int) -> Column:
        return self.read(position, column_label(self.names, position))

    def held(self) -> "Table":
        """With every column read once, for taking rows many times."""
        columns = [self.column(j) for j in range(self.shape[1])]
        return Table(self.shape, self.names, lambda j, _: copy.copy(columns[j]))

    def take(self, rows: Array) -> "Table":
        shape = len(rows), self.shape[1]
        return Table(shape, self.names, lambda j, label: self.read(j, label).take(rows))


def column_label(names: tuple[Any, ...] | None, position: int) -> str:
    return f"column {position if names is None else names[position]!r}"


def as_table(X: Any) -> Table:
    if type(X) is Table:
        return X
    if is_named(X):
        table = _from_frame(X) if _is_frame(X) else _from_dicts(X)
        check_shape(table.shape)
        return table
    array = as_array(X)
    return Table(array.shape, None, lambda j, label: Column.from_values(label, array[:, j]))


def is_named(X: Any) -> bool:
    """Whether X carries column names."""
    if isinstance(X, (list, tuple)):
        return bool(X) and isinstance(X[0], Mapping)
    if isinstance(X, np.ndarray) or hasattr(type(X), "tocsr"):  # scipy's DOK format is a dict
        return False
    return isinstance(X, (Mapping, Table)) or _is_frame(X)


def row_count(X: Any) -> int:
    """The rows of any input: a table, an array, a sparse matrix or a list of texts."""
    if shape := getattr(X, "shape", None):
        return int(shape[0])
    if isinstance(X, Mapping):
        return _from_dicts(X).shape[0]
    return len(X) if hasattr(X, "__len__") else len(as_array(X))


def as_array(X: Any) -> Array:
    """Unnamed dense input as a 2-D array of any type."""
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of X must all have the same length: {error}") from None
    check_shape(array.shape)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.array(X, object)  # numpy turned the numbers beside the text into text
    if type(X) is not np.ndarray and isinstance(X, np.ma.MaskedArray):
        missing = np.array(np.nan, np.float32 if array.dtype.kind in "biuf" else object)
        return np.where(np.ma.getmaskarray(X), missing, array)
    return array


def number_types(X: Any) -> set[Any] | None:
    """The dtypes of a pandas or polars frame, if all are plain numbers.

    Such a frame's own `to_numpy` is many times quicker on a few rows than going by column.
    """
    if not (hasattr(type(X), "to_numpy") and hasattr(type(X), "dtypes")):
        return None
    types = set(X.dtypes.tolist() if hasattr(X, "iloc") else X.dtypes)
    for dtype in types:
        if isinstance(dtype, np.dtype):
            if dtype.kind not in "iuf":
                return None
        elif not (hasattr(dtype, "is_float") and (dtype.is_float() or dtype.is_integer())):
            return None
    return types


def _is_frame(X: Any) -> bool:
    # Asked of the class, as a lazy frame would work to answer.
    return hasattr(type(X), "columns")


def _from_dicts(X: Mapping[Any, Any] | Sequence[Mapping[Any, Any]]) -> Table:
    """A dict of columns, a dict that is one row, or a list of such rows."""
    if isinstance(X, Mapping):
        lengths = {name: len(v) for name, v in X.items() if _is_sequence(v)}
        if lengths:
            return _from_columns(X, lengths)
        X = [X]
    rows = X
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"Row 0 of X is a dict, but row {number} is a {type(row).__name__}.")
    names = tuple({name: None for row in rows for name in row})

    def read(j: int, label: str) -> Column:
        return Column.from_values(label, [row.get(names[j]) for row in rows])

    return Table((len(rows), len(names)), names, read)


def _from_columns(X: Mapping[Any, Any], lengths: dict[Any, int]) -> Table:
    first, n_rows = next(iter(lengths.items()))
    for name in X:
        if lengths.get(name) != n_rows or getattr(X[name], "ndim", 1) != 1:
            raise ValueError(
                f"Column {first!r} of X has {n_rows} values, "
                f"but column {name!r} has the shape {np.shape(X[name])}."
            )
    names = tuple(X)

    def read(j: int, label: str) -> Column:
        values = X[names[j]]
        if isinstance(values, (list, tuple, np.ndarray)):
            return Column.from_values(label, values)
        import narwhals as nw

        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(series, label)
        return Column.from_values(label, values)

    return Table((n_rows, len(names)), names, read)


def _is_sequence(value: Any) -> bool:
    is_scalar = isinstance(value, (str, bytes)) or getattr(value, "ndim", 1) == 0
    return hasattr(value, "__len__") and not is_scalar


def _from_frame(X: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    names = tuple(frame.columns)
    types = number_types(X)
    if types and all(str(dtype).lower() in ("float32", "float64") for dtype in types):
        # narwhals takes longer to ask a column's type than a model takes to read it.
        return Table(frame.shape, names, lambda j, label: _from_floats(X, j, label))
    return Table(
        frame.shape, names, lambda j, label: _from_series(frame.get_column(names[j]), label)
    )


def _from_floats(X: Any, position: int, label: str) -> Column:
    series = X[X.columns[position]] if hasattr(X, "iloc") else X.to_series(position)
    return Column.from_values(label, series.to_numpy())


def _from_series(series: Any, label: str) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"X has {dtype} in {label}. Each cell must hold a single value.")
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _factorize(series, label)
    values = series.to_numpy()
    if dtype.is_integer() and values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():
        values = objects(series.to_list())  # the nulls made numpy round the integers
    return Column.from_values(label, values)


def _factorize(series: Any, label: str) -> Column:
    """Text or categories through the library's own hashing, without a Python object per row."""
    import narwhals as nw

    native, is_category = series.to_native(), series.dtype != nw.String
    is_ordered = is_category and nw.is_ordered_categorical(series)
    if series.implementation.is_pandas_like():
        codes, found = (
            (native.cat.codes, native.cat.categories) if is_ordered else native.factorize()
        )
        distinct, codes = found.tolist(), np.asarray(codes)
    else:
        if series.implementation.is_pyarrow() and is_category:
            declared = native.combine_chunks().dictionary.drop_null().unique().to_pylist()
            series = nw.from_native(native.cast(native.type.value_type), series_only=True)
        else:
            declared = list(getattr(series.dtype, "categories", ()))
            series = series.cast(nw.String)
        distinct = declared if is_ordered else series.drop_nulls().unique().to_list()
        codes = np.full(len(series), -1)
        if distinct:
            positions = list(range(len(distinct)))
            coded = series.replace_strict(distinct, positions, return_dtype=nw.Int32)
            codes = coded.fill_null(-1).to_numpy()
    return Column.from_distinct(
        label, distinct, codes, is_category=is_category, is_ordered=is_ordered
    )
