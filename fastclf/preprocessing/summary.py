"""Statistics of each column, for all rows and by class."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column
from fastclf._core.display import Grid, Tabular, shortened
from fastclf._core.matrix import as_csr
from fastclf._core.table import Table, as_table
from fastclf._folds import rows_by_class
from fastclf._labels import as_labels, encode_labels
from fastclf.preprocessing.kinds import Reading

_NUMERIC = ("mean", "std", "min", "median", "max")


def describe(X: Any, y: Any = None, *, date_order: str | None = None) -> "Description":
    """Statistics of each column of a table, for all rows and for each class of `y`.

    Columns are read as `TableEncoder` reads them, with its `date_order`.
    """
    table = _sparse_table(X) if hasattr(X, "tocsr") else as_table(X)
    groups: dict[Any, Any] = {None: slice(None)}
    if y is not None:
        classes, codes = encode_labels(as_labels(y))
        if len(codes) != table.shape[0]:
            raise ValueError(f"X has {table.shape[0]} rows, but y has {len(codes)} labels.")
        groups |= zip(classes.tolist(), rows_by_class(codes), strict=True)
    names = table.names or range(table.shape[1])
    return Description(
        {name: _by_group(table.column(j), groups, date_order) for j, name in enumerate(names)}
    )


def _sparse_table(X: Any) -> Table:
    columns = as_csr(X).to_scipy().tocsc()
    return Table(X.shape, None, lambda j, label: Column(label, columns[:, [j]].toarray().ravel()))


@dataclass(repr=False, eq=False)
class Description(Tabular, Mapping[Any, dict[Any, dict[str, Any]]]):
    """`result[column][label]` is a dict of statistics; the label None stands for all rows.

    All have `kind`, `count`, `missing` and `distinct`. Numbers add `mean`, `std`, `min`, `median`
    and `max`, as do dates and durations, in seconds. The rest add `top` and `top_share`.
    """

    columns: dict[Any, dict[Any, dict[str, Any]]]

    def __getitem__(self, column: Any) -> dict[Any, dict[str, Any]]:
        return self.columns[column]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def records(self) -> list[dict[str, Any]]:
        """A dict for each column and class, as `pandas.DataFrame` takes them."""
        return [
            {"column": name, "class": label, **found}
            for name, groups in self.items()
            for label, found in groups.items()
        ]

    def grid(self) -> Grid:
        rows = []
        for row in self.records():
            is_whole = row["class"] is None
            top = f"{shortened(row['top'], 24)} ({row['top_share']:.0%})" if "top" in row else ""
            rows.append(
                [
                    shortened(row["column"]) if is_whole else "",
                    row["kind"] if is_whole else "",
                    "(all)" if is_whole else shortened(row["class"], 24),
                    *(f"{row[name]:,}" for name in ("count", "missing", "distinct")),
                    *(_shown(row, name) for name in _NUMERIC),
                    top,
                ]
            )
        counts = ["count", "missing", "distinct"]
        return Grid(["column", "kind", "class", *counts, *_NUMERIC, "commonest"], rows, n_left=3)


def _by_group(
    column: Column, groups: dict[Any, Any], date_order: str | None
) -> dict[Any, dict[str, Any]]:
    reading = Reading.learn(column, date_order)
    if reading.is_numeric and reading.kind != "ordered":
        numbers = reading.numbers(column).astype(float, copy=False)
        found = [_of_numbers(numbers[rows]) for rows in groups.values()]
    else:
        levels, codes = column.factorized()
        found = [_of_levels(levels, codes[rows]) for rows in groups.values()]
    return {label: {"kind": reading.kind} | part for label, part in zip(groups, found, strict=True)}


def _of_numbers(values: Array) -> dict[str, Any]:
    present = np.sort(values[~np.isnan(values)])
    n = len(present)
    distinct = int(np.count_nonzero(present[1:] != present[:-1])) + (n > 0)
    counts = {"count": n, "missing": len(values) - n, "distinct": distinct}
    if not n:
        return counts
    with np.errstate(all="ignore"):
        std = present.std(ddof=1) if n > 1 else np.nan
        median = present[(n - 1) // 2] / 2 + present[n // 2] / 2
        found = present.mean(), std, present[0], median, present[-1]
    return counts | dict(zip(_NUMERIC, map(float, found), strict=True))


def _of_levels(levels: list[Any], codes: Array) -> dict[str, Any]:
    present, tally = np.unique(codes[codes >= 0], return_counts=True)
    n = int(tally.sum())
    counts = {"count": n, "missing": len(codes) - n, "distinct": len(present)}
    if not n:
        return counts
    top = min((levels[k] for k in present[tally == tally.max()]), key=str)
    return counts | {"top": top, "top_share": int(tally.max()) / n}


def _shown(row: dict[str, Any], name: str) -> str:
    value = row.get(name, np.nan)
    if np.isnan(value):
        return ""
    if row["kind"] == "date" and name != "std":
        return str(np.datetime64(round(value), "s").astype("M8[D]"))
    if row["kind"] != "number":
        return str(dt.timedelta(seconds=round(value))).split(",")[0]
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
