"""Turns a table of any columns into scaled numbers."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.dispatch import Kernel
from fastclf._core.estimator import clone, fitting, is_estimator
from fastclf._core.one_row import RowReader, as_row
from fastclf._core.params import (
    BOOLEAN,
    CATEGORICAL_FEATURES,
    N_JOBS,
    NONE,
    Rule,
    integer,
    one_of,
    param,
)
from fastclf._core.rows import take
from fastclf._core.schema import Schema
from fastclf._core.state import expect, expect_array, expect_indices
from fastclf._core.table import as_table, column_label, row_count
from fastclf._core.threads import for_rows
from fastclf._core.transformer import FLOAT_TYPE, Transformer
from fastclf._labels import as_weights
from fastclf.exceptions import InvalidParameterError
from fastclf.preprocessing import free_text
from fastclf.preprocessing.kinds import Reading
from fastclf.preprocessing.moments import Moments
from fastclf.preprocessing.one_hot import MOST_FREE_PLACES, OneHot
from fastclf.preprocessing.slabs import Slabs
from fastclf.preprocessing.spellings import ORDERS

if TYPE_CHECKING:
    from fastclf.preprocessing import _encode
else:
    _encode = Kernel("fastclf.preprocessing._encode")


@dataclass(eq=False, repr=False)
class TableEncoder(Transformer):
    """Fills in, scales and one-hot encodes a table, for the models that need numbers.

    Numbers, ordered categories, dates and durations (also as text) give one column each, with the
    mean for a missing value. The output has those first, then indicators, categories and free
    text. It is dense, unless there is free text.

    - `scale`: bring those columns to mean 0 and deviation 1.
    - `add_indicator`: add a column that marks the gaps of each one that has some at fit.
    - `max_categories`: the most columns that one column's levels get. The rarest share one.
    - `min_frequency`: levels with fewer rows than this share that column too.
    - `categorical_features`: columns that are categories whatever they look like, as names,
      positions or a mask.
    - `text_features`: the columns of free text, likewise. "auto" goes by their values.
    - `text_vectorizer`: copied for each of those. By default, TF-IDF of words.
    - `date_order`: "dmy", "mdy" or "ymd", for dates such as 03/04/2021. By default the column's
      values decide, and it is an error if they cannot.
    - `dtype`: of the output. `n_jobs`: threads, by default all.

    After `fit`, `kinds_` says what each column was taken for.
    """

    _takes_sparse = False
    _takes_missing = True
    _keeps_types = ("float32",)

    _: KW_ONLY
    scale: bool = param(True, BOOLEAN)
    add_indicator: bool = param(True, BOOLEAN)
    max_categories: int | None = param(50, NONE | integer(2))
    min_frequency: int = param(1, integer(1))
    categorical_features: Any = param(None, CATEGORICAL_FEATURES)
    text_features: Any = param("auto", one_of("auto") | CATEGORICAL_FEATURES)
    text_vectorizer: Any = param(None, NONE | Rule("a vectorizer", is_estimator))
    date_order: str | None = param(None, NONE | one_of(*ORDERS))
    dtype: Any = param(np.float32, FLOAT_TYPE)
    n_jobs: int | None = param(None, N_JOBS)

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's kind and statistics. `y` is not used."""
        self._learn(*_present_rows(X, sample_weight))
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit` and `transform`, reading the table once."""
        present, weights = _present_rows(X, sample_weight)
        numbers, columns = self._learn(present, weights)
        return self._output(self._write(numbers, columns), X) if present is X else self.transform(X)

    @fitting
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to the statistics. The first batch decides each column's kind.

        The output keeps its width: every number gets an indicator, and every categorical column
        `max_categories` columns, which levels take as they appear. Free text is hashed.
        """
        X, weights = _present_rows(X, sample_weight)
        if not hasattr(self, "_schema"):
            self._learn(X, weights, is_stream=True)
            return self
        numbers, columns = self._read(X)
        self._set_moments(self._moments + self._measure(numbers, weights))
        self._one_hots: dict[int, OneHot] = {
            j: one_hot.extended(columns[j], weights, self.min_frequency)
            for j, one_hot in self._one_hots.items()
        }
        self._texts: dict[int, Any] = {
            j: free_text.fitted(vectorizer, columns[j], True)
            for j, vectorizer in self._texts.items()
        }
        return self

    def transform(self, X: Any) -> Any:
        """X as numbers. Columns are matched by name and levels by value."""
        if (row := as_row(X)) and (out := self._one_row(row)) is not None:
            return self._output(out, X)
        return self._output(self._write(*self._read(X)), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns, such as "age", "age_(missing)" and "sex_female"."""
        names = self._input_names(input_features)
        out = [names[j] for j in self._numeric]
        out += [f"{out[k]}_(missing)" for k in self._flagged]
        out += [name for j, one_hot in self._one_hots.items() for name in one_hot.names(names[j])]
        for j, vectorizer in self._texts.items():
            out += [f"{names[j]}_{term}" for term in vectorizer.get_feature_names_out()]
        return objects(out)

    @property
    def kinds_(self) -> dict[Any, str]:
        """Each column's kind, by name or position."""
        names = self._fitted_schema().names or range(self.n_features_in_)
        return {name: reading.kind for name, reading in zip(names, self._readings, strict=True)}

    def _end_stream(self) -> None:
        """Drop the columns that `partial_fit` kept free, once no more batches come."""
        self._flagged: Array = np.flatnonzero((self._moments.n_missing > 0) & self.add_indicator)
        self._one_hots = {
            j: replace(one_hot, n_places=len(one_hot.levels.values))
            for j, one_hot in self._one_hots.items()
        }
        self._cache = {}

    def _check_state(self) -> None:
        super()._check_state()
        kinds = [reading.kind for reading in self._readings]
        expect(len(kinds) == self.n_features_in_, "the columns' kinds")
        numeric = [j for j, reading in enumerate(self._readings) if reading.is_numeric]
        expect(type(self._numeric) is list and self._numeric == numeric, "the numeric columns")
        expect_array(self._scaling, "the scaling", np.float64, (3, len(numeric)))
        expect_indices(self._flagged, "the indicators", np.int64, None, len(numeric))
        expect(not self._schema.coded, "the schema")
        for j, one_hot in self._one_hots.items():
            expect(kinds[j] == "category" and type(one_hot) is OneHot, "a categorical column")
            one_hot.check()

    def _learn(
        self, X: Any, weights: Array | None, is_stream: bool = False
    ) -> tuple[Array | Slabs, list[Column]]:
        columns: list[Column] = []
        if self.categorical_features is None and not self._lists("text_features") and _is_matrix(X):
            numbers: Any = self._learn_columns(X)
            self._readings = [Reading("number")] * self.n_features_in_
            self._numeric = list(range(self.n_features_in_))
        else:
            table = as_table(X)
            self._schema, self.n_features_in_ = Schema(table.shape[1], table.names), table.shape[1]
            columns = self._schema.select(table, self)
            self._readings = self._learn_kinds(columns)
            self._numeric = [j for j, reading in enumerate(self._readings) if reading.is_numeric]
            numbers = self._numbers(columns)
        self._set_moments(self._measure(numbers, weights))
        self._flagged = np.flatnonzero(
            ((self._moments.n_missing > 0) | is_stream) & self.add_indicator
        )
        self._one_hots = {
            j: self._learn_levels(columns[j], weights, is_stream)
            for j, reading in enumerate(self._readings)
            if reading.kind == "category"
        }
        self._texts = {
            j: free_text.fitted(self._vectorizer(columns[j], is_stream), columns[j], is_stream)
            for j, reading in enumerate(self._readings)
            if reading.kind == "text"
        }
        return numbers, columns

    def _learn_kinds(self, columns: list[Column]) -> list[Reading]:
        declared = {
            j: Reading(kind)
            for kind, name in (("category", "categorical_features"), ("text", "text_features"))
            if self._lists(name)
            for j in self._schema._positions_of(getattr(self, name), name)
        }
        guess_text = isinstance(self.text_features, str)
        return [
            declared.get(j) or Reading.learn(column, self.date_order, guess_text)
            for j, column in enumerate(columns)
        ]

    def _lists(self, parameter: str) -> bool:
        return not isinstance(getattr(self, parameter), str | None)

    def _vectorizer(self, column: Column, is_stream: bool) -> Any:
        if self.text_vectorizer is not None:
            return clone(self.text_vectorizer)
        return free_text.default_vectorizer(column, is_stream, dtype=self.dtype, n_jobs=self.n_jobs)

    def _learn_levels(self, column: Column, weights: Array | None, is_stream: bool) -> OneHot:
        if not is_stream:
            return OneHot.learn(column, weights, self.max_categories, self.min_frequency)
        if self.max_categories is None or self.max_categories > MOST_FREE_PLACES:
            raise InvalidParameterError(
                f"partial_fit needs max_categories, up to {MOST_FREE_PLACES:,}, "
                "to fix the output's width."
            )
        return OneHot.empty(self.max_categories).extended(column, weights, self.min_frequency)

    def _measure(self, numbers: Array | Slabs, weights: Array | None) -> Moments:
        if not numbers.shape[1]:
            return Moments(*np.zeros((4, 0)))
        moments = Moments.of(numbers, weights, self.n_jobs)
        if not (fine := np.isfinite(moments.mean) & np.isfinite(moments.deviation)).all():
            k = int(fine.argmin())
            raise self._too_large(numbers, int(np.nanargmax(np.abs(_column(numbers, k)))), k)
        return moments

    def _set_moments(self, moments: Moments) -> None:
        self._moments, mean = moments, moments.mean
        self._scaling = np.array([mean, mean * self.scale, np.ones(len(mean))])
        if self.scale:
            np.divide(1, moments.deviation, out=self._scaling[2], where=moments.deviation > 1e-300)
            self._scaling[2, moments.weight == 0] = 0  # nothing is known of its scale

    def _read(self, X: Any) -> tuple[Array | Slabs, list[Column]]:
        schema = self._fitted_schema()
        if _is_matrix(X) and self._holds_only_numbers():
            numbers: Any = self._encode(X)
            return numbers, []
        columns = schema.select(as_table(X), self)
        return self._numbers(columns), columns

    def _holds_only_numbers(self) -> bool:
        if "only_numbers" not in self._cache:
            self._cache["only_numbers"] = all(r.kind == "number" for r in self._readings)
        return self._cache["only_numbers"]

    def _numbers(self, columns: list[Column]) -> Array | Slabs:
        numbers = [self._readings[j].numbers(columns[j]) for j in self._numeric]
        if not numbers:
            return np.empty((len(columns[0]), 0))
        return Slabs.of(numbers, self.n_jobs)

    def _offsets(self) -> list[int]:
        """Where each categorical column's output starts, and the width of it all."""
        widths = (one_hot.width for one_hot in self._one_hots.values())
        return list(accumulate(widths, initial=len(self._numeric) + len(self._flagged)))

    def _write(self, numbers: Array | Slabs, columns: list[Column]) -> Any:
        offsets, n_rows = self._offsets(), numbers.shape[0]
        hot = np.empty((len(self._one_hots), n_rows), np.int32)
        for k, (j, one_hot) in enumerate(self._one_hots.items()):
            one_hot.write(columns[j], offsets[k], hot[k])
        out = np.empty((n_rows, offsets[-1]), self.dtype)

        def write(matrix: Any, hot: Array, out: Array, *rows: int) -> bool:
            return _encode.write_rows(matrix, self._scaling, self._flagged, hot, out, *rows)

        def write_slab(slab: Array, rows: slice) -> bool:
            return write(slab, hot[:, rows].copy(), out[rows], 0, len(slab))

        if isinstance(numbers, Slabs):
            are_finite = numbers.map(write_slab, self.n_jobs)
        else:
            task = partial(write, numbers, hot, out)
            are_finite = for_rows(task, n_rows, out.shape[1] + 5, self.n_jobs)
        if not all(are_finite):
            raise self._too_large(numbers, *np.argwhere(~np.isfinite(out))[0])
        parts = [part.transform(free_text.texts(columns[j])) for j, part in self._texts.items()]
        return free_text.beside([out, *parts], self.dtype) if parts else out

    def _one_row(self, row: dict[Any, Any]) -> Array | None:
        if "row" not in getattr(self, "_cache", ()):
            self._cache["row"] = self._row_reader(), self._offsets()[-1]
        reader, width = self._cache["row"]
        if reader is None or (found := reader.read(row)) is None:
            return None
        out = np.empty((1, width), self.dtype)
        is_finite = _encode.write_rows(found[0], self._scaling, self._flagged, found[1], out, 0, 1)
        return out if is_finite else None

    def _row_reader(self) -> RowReader | None:
        names = self._fitted_schema().names
        if names is None or any(r.kind not in ("number", "category") for r in self._readings):
            return None
        pairs = zip(self._offsets(), self._one_hots.items(), strict=False)
        categorical = [(names[j], one_hot.places(offset)) for offset, (j, one_hot) in pairs]
        return RowReader([names[j] for j in self._numeric], categorical)

    def _too_large(self, numbers: Array | Slabs, row: int, k: int) -> ValueError:
        value, label = _column(numbers, k)[row], column_label(self._schema.names, self._numeric[k])
        if np.isinf(value):
            return ValueError(f"X contains infinity in row {row}, {label}.")
        return ValueError(f"X has {value} in row {row}, {label}, which is too large to encode.")


def _is_matrix(X: Any) -> bool:
    """Whether X is all numbers, so that it need not be read by column."""
    return X.dtype.kind in "biuf" if isinstance(X, np.ndarray) else hasattr(X, "tocsr")


def _column(numbers: Array | Slabs, k: int) -> Array:
    return numbers.columns[k] if isinstance(numbers, Slabs) else numbers[:, k]


def _present_rows(X: Any, sample_weight: Any) -> tuple[Any, Array | None]:
    weights = None if sample_weight is None else as_weights(sample_weight, row_count(X))
    if weights is None or weights.all():
        return X, weights
    rows = np.flatnonzero(weights)
    return take(X, rows), weights[rows]
