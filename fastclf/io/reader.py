"""One pass over a table file: picks its columns, types them and splits off the labels."""

import difflib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.levels import Levels
from fastclf._core.matrix import stacked
from fastclf._core.rows import renumbering
from fastclf._core.threads import read_ahead
from fastclf.exceptions import FileWarning, warn
from fastclf.io import libsvm, numbers
from fastclf.io.arrow import pa, pc
from fastclf.io.cells import Typist, is_text, warn_of_case
from fastclf.io.expected import expected_columns, first_step
from fastclf.io.layout import name_key
from fastclf.io.options import Options
from fastclf.io.sources import open_source

_BLOCK_BYTES = 2**20  # pyarrow reads some 32 blocks ahead
_BATCH_BYTES = 2**24
_MOST_DENSE_CELLS = 2**28
_MANY_LABELS = 20


class Batch(NamedTuple):
    X: Any
    y: Array | None
    kept: dict[str, Any]  # columns as they are in the file


class Reader:
    """`keep` names columns to hand back untouched, such as an id."""

    def __init__(
        self, path: str, options: Options, target: Any, model: Any, keep: Collection[str] = ()
    ) -> None:
        self.path, self.options, self.target, self.model = path, options, target, model
        self.keep = keep
        self.expected = {} if model is None else expected_columns(model)
        self.typist = Typist(options, dict(self.expected))
        self._has_integer_labels: bool | None = None
        self._width: int | None = None
        if model is not None:
            self._width = getattr(first_step(model), "n_features_in_", None)

    def batches(self, n_rows: int | None, is_whole: bool = False) -> Iterator[Batch]:
        """Of `n_rows` rows, or by default some megabytes. Errors begin with the file's name."""
        try:
            yield from self._batches(n_rows, is_whole)
        except UnicodeError as error:
            raise ValueError(f"{self.path}: {error}. Set `encoding`.") from None
        except (LookupError, ValueError, pa.ArrowException) as error:
            if isinstance(error, MemoryError):
                raise
            raise ValueError(f"{self.path}: {error}") from None

    def _batches(self, n_rows: int | None, is_whole: bool) -> Iterator[Batch]:
        named = [self.target, *self.expected, *self.keep]
        known = {name_key(name) for name in named if isinstance(name, str)}
        block = 0 if is_whole else _BLOCK_BYTES
        self.source = open_source(self.path, self.options, known, block)
        self.typist.separator, self._is_whole, n_read = self.source.separator, is_whole, 0
        parts = _regrouped(self.source.batches, n_rows, is_whole)
        for part in parts if is_whole else read_ahead(parts):
            rows = range(n_read, n_read + _length(part))
            with renumbering(rows):
                if isinstance(part, np.ndarray):
                    yield self._of_array(part, rows)
                else:
                    yield (
                        self._of_sparse(part)
                        if isinstance(part, libsvm.Rows)
                        else self._of_table(part)
                    )
            n_read = rows.stop
        if not n_read:
            raise ValueError("there are no rows.")

    def _of_table(self, table: Any) -> Batch:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        kept = {name: columns[_find(name, columns)] for name in self.keep}
        target = None if self.target is None else _find(self.target, columns)
        y = None if target is None else self._labels(target, columns.pop(target))
        for name in [_find(name, columns) for name in self.options.drop]:
            columns.pop(name, None)
        if self.expected:
            if not self.source.has_header and len(columns) == len(self.expected):
                columns = dict(zip(self.expected, columns.values(), strict=True))
            columns = {name: columns[_find(name, columns)] for name in self.expected}
        else:
            for name in self.keep:
                columns.pop(_find(name, table.column_names), None)
            for name in [name for name in columns if name in self.source.unnamed]:
                # Such a column holds row numbers or stray text, which a model must not learn.
                is_empty = columns[name].null_count == len(table)
                if target is not None and not is_empty:
                    warn(FileWarning, f"Left out column {name!r}, which has no name in the header.")
                if target is not None or (is_empty and self._is_whole):
                    del columns[name]
        for name in self.options.categorical:
            _find(name, table.column_names, is_exact=True)
        if not columns:
            raise ValueError("it has no column besides the target. Check `separator`.")
        return Batch(pa.table(self.typist.typed(columns, self.source.is_text)), y, kept)

    def _of_array(self, X: Array, rows: range) -> Batch:
        if self.target is None:
            return Batch(X, None, {})
        if isinstance(self.target, np.ndarray):
            if len(self.target) < rows.stop or (self._is_whole and len(self.target) > rows.stop):
                raise ValueError(f"its rows do not match the {len(self.target):,} labels.")
            return Batch(X, np.array(self.target[rows.start : rows.stop]), {})
        names = [f"x{j}" for j in range(X.shape[1])]
        position = names.index(_find(self.target, names))
        return Batch(np.delete(X, position, axis=1), X[:, position].copy(), {})

    def _of_sparse(self, rows: libsvm.Rows) -> Batch:
        X = rows.X
        if self.target is None and self.model is None:
            if X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
                raise ValueError("it is too wide for a table. Set `target` to get a sparse matrix.")
            first = self.options.first_index
            columns = {f"x{j}": cells for j, cells in enumerate(X.toarray("F").T, first)}
            return Batch(
                pa.table({"label": self._labels("label", rows.labels)} | columns), None, {}
            )
        if self._width is None:  # the batches of a stream must agree, so look ahead once
            parts = [rows] if self._is_whole else self._reopened()
            self._width = max(part.X.shape[1] for part in parts)
        X.resize(X.shape[0], self._width)  # a column that training never saw has no weight
        if self.target is not None:
            _find(self.target, ["label"])
        return Batch(X, None if self.target is None else self._labels("label", rows.labels), {})

    def _reopened(self) -> Any:
        return open_source(self.path, self.options, (), _BLOCK_BYTES).batches

    def _labels(self, name: str, cells: Any) -> Array:
        """As they are written: "+1" and "yes" stay text, and only plain integers become numbers."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        is_written = is_text(cells)
        cells = self.typist.cleaned(cells) if is_written else cells
        if (row := pc.index(pc.is_null(cells, nan_is_null=True), True).as_py()) >= 0:
            raise ValueError(
                f"there is no label in row {row}, column {name!r}. Remove the row or, if a word "
                "such as NA is a class, set `missing`."
            )
        levels = pc.unique(cells)
        codes = pc.index_in(cells, levels).to_numpy()
        if self.model is not None and hasattr(self.model, "classes_"):
            return _among(self.model.classes_, levels.to_pylist(), name)[codes]
        return (self._spelled(name, levels) if is_written else np.array(levels.to_pylist()))[codes]

    def _spelled(self, name: str, levels: Any) -> Array:
        values = numbers.as_plain_numbers(levels, ".")
        is_integer = values is not None and values.type == pa.int64()
        is_integer = is_integer and values.cast(levels.type).equals(levels)
        if self._has_integer_labels is None:
            self._has_integer_labels = is_integer
            warn_of_case(name, levels)
        if values is not None and len(levels) > _MANY_LABELS and (values.to_numpy() % 1).any():
            raise ValueError(f"column {name!r} holds measurements, not classes. Check `target`.")
        if values is not None and len(pc.unique(values)) < len(levels):
            warn(FileWarning, f"Column {name!r} spells one number in two ways, which stay apart.")
        if self._has_integer_labels and not is_integer:
            raise ValueError(
                f"the labels in column {name!r} start as integers, but do not stay so."
            )
        return values.to_numpy() if self._has_integer_labels else objects(levels.to_pylist())


def _among(classes: Array, written: list[Any], name: str) -> Array:
    """The model's class for each label, however it is spelled."""
    levels, rows = Levels(objects(classes.tolist()), ordered=False), np.arange(len(written))
    places = levels.encode(Column(f"column {name!r}", objects(written), rows))
    # Some files end each line, and so each label, in a full stop.
    bare = [label.removesuffix(".") if isinstance(label, str) else label for label in written]
    places = np.where(np.isnan(places), levels.encode(Column("", objects(bare), rows)), places)
    if np.isnan(places).all():
        raise ValueError(
            f"none of the labels in column {name!r}, such as {written[0]!r}, is among the "
            f"model's classes {classes.tolist()[:10]}."
        )
    if not (is_new := np.isnan(places)).any():
        return classes[places.astype(int)]
    new = [label for label, flag in zip(written, is_new, strict=True) if flag]
    warn(FileWarning, f"The model does not know the labels {new[:10]} of column {name!r}.")
    labels = objects(classes[np.nan_to_num(places).astype(int)].tolist())
    labels[is_new] = [type(labels[0])(label) for label in new]
    return labels


def _find(wanted: Any, names: Collection[str], is_exact: bool = False) -> str:
    """A column by its name in any letter case or spacing, or by its position."""
    if isinstance(wanted, np.ndarray):
        raise ValueError("`target` can be an array only for an npy file.")
    if wanted in names:
        return wanted
    wanted, listed = str(wanted).strip(), list(names)
    by_fold = {name_key(name): name for name in listed}
    if not is_exact:
        if sum(name_key(name) == name_key(wanted) for name in listed) == 1:
            return by_fold[name_key(wanted)]
        if wanted.removeprefix("-").isdecimal() and -len(listed) <= int(wanted) < len(listed):
            return listed[int(wanted)]
    if close := difflib.get_close_matches(name_key(wanted), by_fold, 1):
        raise ValueError(f"it has no column {wanted!r}. Did you mean {by_fold[close[0]]!r}?")
    shown = ", ".join(map(repr, listed[:30])) + ", ..." * (len(listed) > 30)
    raise ValueError(f"it has no column {wanted!r}, only {shown}.")


def _length(part: Any) -> int:
    return len(part.labels if isinstance(part, libsvm.Rows) else part)


def _regrouped(parts: Any, n_rows: int | None, is_whole: bool) -> Iterator[Any]:
    held: list[Any] = []
    for part in filter(_length, parts):
        held.append(part)
        if is_whole:
            continue
        if n_rows is None:
            size = part.X.data.nbytes if isinstance(part, libsvm.Rows) else part.nbytes
            n_rows = max(1024, _length(part) * _BATCH_BYTES // max(size, 2**16))
        if (n_held := sum(map(_length, held))) >= n_rows:
            joined, end = _joined(held), n_held - n_held % n_rows
            yield from (_cut(joined, slice(at, at + n_rows)) for at in range(0, end, n_rows))
            held = [_cut(joined, slice(end, None))] if end < n_held else []
    if held:
        yield _joined(held)


def _cut(part: Any, rows: slice) -> Any:
    if isinstance(part, libsvm.Rows):
        return libsvm.Rows(part.labels[rows], part.X[rows])
    return part[rows]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if not isinstance(parts[0], libsvm.Rows):
        return pa.concat_tables(map(pa.table, parts))
    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(part.X.shape[0], width)
    return libsvm.Rows(pa.concat_arrays([p.labels for p in parts]), stacked([p.X for p in parts]))
