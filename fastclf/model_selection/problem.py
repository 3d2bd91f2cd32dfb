"""The data and folds of one cross-validation, and the work on a single fold."""

import inspect
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier
from fastclf._core.estimator import Estimator, clone
from fastclf._core.meta import Wrapper
from fastclf._core.rows import indexable, renumbering, take
from fastclf._core.table import Table, as_table, is_named, number_types, row_count
from fastclf._folds import Folds, as_groups, make_folds
from fastclf._labels import as_labels, as_weights, codes_in, encode_labels
from fastclf._scoring import HeldOut, Outputs, Scorer, outputs_of, score_model
from fastclf._scoring.outputs import offered_by
from fastclf.model_selection import relay
from fastclf.pipeline import Pipeline
from fastclf.preprocessing import TableEncoder


@dataclass
class Wanted:
    """What to keep of a fitted fold. Without `scorers`, every output that the model has."""

    scorers: Mapping[str, Scorer] | None = None
    train_scores: bool = False
    model: bool = False
    caller: Any = field(default_factory=relay.this_process)  # to whom warnings must go


@dataclass
class FoldResult:
    outputs: Outputs = field(default_factory=dict)
    # By scorer, for those that are the user's own function.
    scores: dict[str, float] = field(default_factory=dict)
    train_scores: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    predict_time: float = 0.0
    model: Any = None
    error: Exception | None = None
    warnings: list[relay.Heard] = field(default_factory=list)  # if it ran in another process


@dataclass
class Problem:
    X: Any
    labels: Array
    classes: Array
    codes: Array  # each row's position in `classes`
    folds: Folds
    groups: Array | None
    weights: Array | None  # for scoring
    fit_params: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        cv: Any,
        groups: Any = None,
        fit_params: Mapping[str, Any] | None = None,
    ) -> "Problem":
        """Check the arguments. A `sample_weight` among `fit_params` also weighs the scores."""
        if y is None:
            raise ValueError("Cross-validation requires y to be passed, but the target y is None.")
        X, labels = indexable(X), as_labels(y)
        if row_count(X) != len(labels):
            raise ValueError(f"X has {row_count(X)} rows, but y has {len(labels)} labels.")
        params = {name: value for name, value in (fit_params or {}).items() if value is not None}
        weights = as_weights(params.get("sample_weight"), len(labels))
        if weights is None:
            classes, codes = encode_labels(labels)
        else:
            params["sample_weight"] = weights
            classes = encode_labels(labels[weights > 0])[0]
            codes = codes_in(classes, labels)
        groups = None if groups is None else as_groups(groups, len(labels))
        folds = make_folds(cv, X, labels, groups, weights)
        return cls(X, labels, classes, codes, folds, groups, weights, params)

    @cached_property
    def held(self) -> HeldOut:
        return HeldOut.of(self.classes, self.folds, self.codes, self.weights)

    @property
    def n_cells(self) -> int:
        shape = getattr(self.X, "shape", (len(self.labels), 10))
        return int(getattr(self.X, "nnz", np.prod(shape)))

    def fit(self, model: Any, rows: Array | None = None) -> Any:
        """A copy of `model`, fitted on the given rows or on all."""
        model = clone(model)
        if rows is None:
            model.fit(self.X, self.labels, **self._params_for(model))
            return model
        params = {
            name: take(indexable(value), rows) if self._is_per_row(value) else value
            for name, value in self._params_for(model).items()
        }
        self._fit_costs_to(model, rows)
        with renumbering(rows):
            model.fit(self._input(model, rows, rows), self.labels[rows], **params)
        return model

    def part(self, model: Any, rows: Array, train: Array) -> Any:
        """Some rows of X. A matrix of pairs keeps only the columns of the training rows."""
        first = model.steps[0][1] if hasattr(model, "steps") else model
        if "precomputed" in (getattr(first, "kernel", None), getattr(first, "metric", None)):
            return np.asarray(self.X)[np.ix_(rows, train)]
        return take(self.X, rows)

    def _input(self, model: Any, rows: Array, train: Array) -> Any:
        """Like `part`, but without reading a frame's text anew, if no code of the user sees it."""
        if _keeps_input_private(model) and self._table is not None:
            return self._table.take(rows)
        return self.part(model, rows, train)

    @cached_property
    def _table(self) -> Table | None:
        if not is_named(self.X) or number_types(self.X):
            return None
        return as_table(self.X).held()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_table"}

    def run_fold(self, model: Any, fold: int, wanted: Wanted) -> FoldResult:
        """Fit and test one fold. An error is returned, so that other folds are not lost."""
        result = FoldResult()
        is_away = wanted.caller != relay.this_process()
        with relay.listening(result.warnings) if is_away else nullcontext():
            self._run_fold(model, fold, wanted, result)
        return result

    def _run_fold(self, model: Any, fold: int, wanted: Wanted, result: FoldResult) -> None:
        train, test = self.folds.train(fold), self.folds.test(fold)
        try:
            start = time.perf_counter()
            fitted = self.fit(model, train)
            result.fit_time = time.perf_counter() - start
            with renumbering(test):
                is_seen = any(s.needs == "model" for s in (wanted.scorers or {}).values())
                X = (self.part if is_seen else self._input)(fitted, test, train)
                self._test(fitted, X, test, wanted, result)
            result.predict_time = time.perf_counter() - start - result.fit_time
            if wanted.train_scores and wanted.scorers:
                X = self.part(fitted, train, train)
                result.train_scores = self._scores(wanted.scorers, fitted, X, train)
            result.model = fitted if wanted.model else None
        except Exception as error:
            result.error = error

    def _test(self, model: Any, X: Any, rows: Array, wanted: Wanted, result: FoldResult) -> None:
        if wanted.scorers is None:
            result.outputs = outputs_of(model, X, self.classes, offered_by(model))
            return
        needs = {scorer.needs for scorer in wanted.scorers.values()}
        result.outputs = outputs_of(model, X, self.classes, needs)
        functions = {name: s for name, s in wanted.scorers.items() if s.needs == "model"}
        result.scores = self._scores(functions, model, X, rows)

    def _scores(
        self, scorers: Mapping[str, Scorer], model: Any, X: Any, rows: Array
    ) -> dict[str, float]:
        weights = None if self.weights is None else self.weights[rows]
        return {
            name: score_model(scorer, model, X, self.classes, self.codes[rows], weights)
            for name, scorer in scorers.items()
        }

    def _fit_costs_to(self, model: Any, rows: Array) -> None:
        """A cost matrix is given for all classes, but these rows may lack some."""
        present = np.flatnonzero(np.bincount(self.codes[rows]))
        if len(present) < len(self.classes) and isinstance(model, Estimator):
            for name, value in model.get_params().items():
                is_cost = name.rpartition("__")[2] in ("cost", "scoring")
                if is_cost and np.shape(value) == (len(self.classes),) * 2:
                    model.set_params(**{name: np.asarray(value)[np.ix_(present, present)]})

    def _params_for(self, model: Any) -> dict[str, Any]:
        """A model that cross-validates by itself must keep the groups apart too."""
        prefix = ""
        while self.groups is not None and not _takes_groups(model):
            if hasattr(model, "steps"):
                name, model = model.steps[-1]
                prefix += f"{name}__"
            elif isinstance(model, Wrapper):
                model = model.estimator
            else:
                return dict(self.fit_params)
        return {
            **self.fit_params,
            **({} if self.groups is None else {f"{prefix}groups": self.groups}),
        }

    def _is_per_row(self, value: Any) -> bool:
        is_sized = isinstance(value, (list, tuple)) or bool(getattr(value, "shape", ()))
        return is_sized and row_count(value) == len(self.labels)


def _keeps_input_private(model: Any) -> bool:
    if type(model) is Pipeline:
        first = model.steps[0][1]
        return type(first) is TableEncoder and first._sklearn_output_config is None
    is_plain = isinstance(model, Classifier) and type(model).__module__.startswith("fastclf.")
    calls_user = callable(getattr(model, "scoring", None)) or hasattr(
        getattr(model, "cv", 0), "split"
    )
    return is_plain and model._reads_values and not calls_user


def _takes_groups(model: Any) -> bool:
    return "groups" in inspect.signature(model.fit).parameters
