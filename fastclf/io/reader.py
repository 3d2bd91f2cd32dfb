"""One pass over a table file: picks its columns, types them and splits off the labels."""

import difflib
import os
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.rows import renumbering
from fastclf._parts import stages
from fastclf.exceptions import FileWarning, warn
from fastclf.io.arrow import pa
from fastclf.io.batching import SparseRows, length
from fastclf.io.cells import Typist
from fastclf.io.delimited import Delimited
from fastclf.io.expected import dense_if_needed, expected_columns
from fastclf.io.labels import Labels
from fastclf.io.layout import name_key
from fastclf.io.options import Options
from fastclf.io.sources import open_source

_MOST_DENSE_CELLS = 2**28


class Batch(NamedTuple):
    X: Any
    y: Array | None
    kept: dict[str, Any]  # columns as they are in the file


class Reader:
    """`keep` names columns to hand back untouched, such as an id."""

    def __init__(
        self, path: str, options: Options, target: Any, model: Any, keep: Collection[str] = ()
    ) -> None:
        self.path, self.options, self.target, self.model = (
            os.path.expanduser(path),
            options,
            target,
            model,
        )
        self.keep = keep
        self.expected = {} if model is None else expected_columns(model)
        self.typist = Typist(options, dict(self.expected))
        self.labels = Labels(self.typist, getattr(model, "classes_", None))
        self._takes_texts = model is not None and _is_vectorizer(stages(model)[0])
        self._width: int | None = None
        if model is not None:
            self._width = getattr(stages(model)[0], "n_features_in_", None)

    def batches(self, is_whole: bool = False) -> Iterator[Batch]:
        """One, or one for every few megabytes. Errors begin with the file's name."""
        try:
            yield from self._batches(is_whole)
        except UnicodeError as error:
            raise ValueError(f"{self.path}: {error}. Set `encoding`.") from None
        except (LookupError, ValueError, pa.ArrowException) as error:
            if isinstance(error, MemoryError):
                raise
            raise ValueError(f"{self.path}: {error}") from None

    def _batches(self, is_whole: bool) -> Iterator[Batch]:
        named = [self.target, *self.expected, *self.keep]
        known = {name_key(name) for name in named if isinstance(name, str)}
        self.source = open_source(self.path, self.options, known, is_whole)
        if self.source.delimited is not None:
            self._expect_numbers(self.source.delimited)
        self._is_whole, n_read = is_whole, 0
        for part in filter(length, self.source.batches):
            rows = range(n_read, n_read + length(part))
            if not isinstance(part, pa.Table) and (self.options.drop or self.options.categorical):
                raise ValueError("`drop` and `categorical` do not apply to npy and LIBSVM files.")
            with renumbering(rows):
                if isinstance(part, np.ndarray):
                    yield self._of_array(part, rows)
                elif isinstance(part, SparseRows):
                    yield self._of_sparse(part)
                else:
                    yield self._of_table(part)
            n_read = rows.stop
        if not n_read:
            raise ValueError("there are no rows.")

    def _expect_numbers(self, file: Delimited) -> None:
        names = file.layout.names
        target, features = self._roles(names)
        as_written = {target, *file.layout.unnamed, *(_find(name, names) for name in self.keep)}
        free = [
            found
            for name, found in features.items()
            if found not in as_written
            and name not in self.options.categorical
            and (name not in self.expected or self.expected[name].kind == "number")
        ]
        if not self._takes_texts:
            file.expect_numbers(free, self.options)
        self.typist.separator, self.typist.decimal = file.dialect.separator, file.parser.decimal

    def _roles(self, names: list[str]) -> tuple[str | None, dict[str, str]]:
        """The file's name for the target, and for each column that X may get."""
        target = None if self.target is None else _find(self.target, names)
        features = {name: name for name in names if name != target}
        for name in [
            _find(name, features if name != target else names) for name in self.options.drop
        ]:
            features.pop(name, None)
        if not self.expected:
            return target, features
        if not self.source.has_header and len(features) == len(self.expected):
            return target, dict(zip(self.expected, features, strict=True))
        return target, {name: _find(name, features, by_position=False) for name in self.expected}

    def _of_table(self, table: Any) -> Batch:
        cells = dict(zip(table.column_names, table.columns, strict=True))
        kept = {name: cells[_find(name, cells)] for name in self.keep}
        target, features = self._roles(table.column_names)
        y = None if target is None else self.labels.read(target, cells[target])
        columns = {name: cells[found] for name, found in features.items()}
        if not self.expected:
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
            if (found := _find(name, table.column_names)) != name:
                raise ValueError(f"`categorical` has {name!r}. Did you mean {found!r}?")
        if not columns:
            raise ValueError("it has no column besides the target. Check `separator`.")
        infers = self.source.is_text and not self._takes_texts
        return Batch(pa.table(self.typist.typed(columns, infers)), y, kept)

    def _of_array(self, X: Array, rows: range) -> Batch:
        names = [f"x{j}" for j in range(X.shape[1])]
        if self.target is None:
            kept = {name: pa.array(X[:, names.index(_find(name, names))]) for name in self.keep}
            return Batch(X, None, kept)
        if isinstance(self.target, np.ndarray):
            if len(self.target) < rows.stop or (self._is_whole and len(self.target) > rows.stop):
                raise ValueError(f"its rows do not match the {len(self.target):,} labels.")
            return Batch(X, np.array(self.target[rows.start : rows.stop]), {})
        position = names.index(_find(self.target, names))
        return Batch(np.delete(X, position, axis=1), X[:, position].copy(), {})

    def _of_sparse(self, rows: SparseRows) -> Batch:
        X = rows.X
        if self.target is None and self.model is None:
            if X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
                raise ValueError("it is too wide for a table. Set `target` to get a sparse matrix.")
            first = self.options.first_index
            columns = {f"x{j}": cells for j, cells in enumerate(X.toarray("F").T, first)}
            return Batch(
                pa.table({"label": self.labels.read("label", rows.labels)} | columns), None, {}
            )
        if self._width is None:  # the batches of a stream must agree, so look ahead once
            parts = [rows] if self._is_whole else self._reopened()
            self._width = max(part.X.shape[1] for part in parts)
        X.resize(X.shape[0], self._width)  # a column that training never saw has no weight
        for name in [*self.keep, *[self.target] * (self.target is not None)]:
            _find(name, ["label"])
        y = None if self.target is None else self.labels.read("label", rows.labels)
        return Batch(dense_if_needed(X, self.model), y, dict.fromkeys(self.keep, rows.labels))

    def _reopened(self) -> Any:
        return open_source(self.path, self.options, (), False).batches


def _is_vectorizer(step: Any) -> bool:
    from fastclf.text import EmbeddingVectorizer, TextVectorizer

    return isinstance(step, (EmbeddingVectorizer, TextVectorizer))


def _find(wanted: Any, names: Collection[str], by_position: bool = True) -> str:
    """A column by its name in any letter case or spacing, or by its position."""
    if isinstance(wanted, np.ndarray):
        raise ValueError("`target` can be an array only for an npy file.")
    if wanted in names:
        return wanted
    wanted, listed = str(wanted).strip(), list(names)
    by_fold = {name_key(name): name for name in listed}
    if sum(name_key(name) == name_key(wanted) for name in listed) == 1:
        return by_fold[name_key(wanted)]
    is_position = by_position and wanted.removeprefix("-").isdecimal()
    if is_position and -len(listed) <= int(wanted) < len(listed):
        return listed[int(wanted)]
    if close := difflib.get_close_matches(name_key(wanted), by_fold, 1):
        raise ValueError(f"it has no column {wanted!r}. Did you mean {by_fold[close[0]]!r}?")
    shown = ", ".join(map(repr, listed[:30])) + ", ..." * (len(listed) > 30)
    raise ValueError(f"it has no column {wanted!r}, only {shown}.")
