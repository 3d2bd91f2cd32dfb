"""Choosing parameters by cross-validation."""

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, MISSING, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import objects
from fastclf._core.estimator import clone, fitting
from fastclf._core.meta import ESTIMATOR, Wrapper, delegated
from fastclf._core.params import BOOLEAN, N_JOBS, RANDOM_STATE, VERBOSE, Rule, integer, param
from fastclf._folds import CV
from fastclf._labels import as_labels, as_weights, codes_in
from fastclf._scoring import SCORING, Scorer, score_model
from fastclf.model_selection.cross_val import scorer_for
from fastclf.model_selection.grids import GRID, Candidate, all_candidates, drawn_candidates
from fastclf.model_selection.problem import Problem, Wanted
from fastclf.model_selection.runner import ERROR_SCORE, Run, Runner, report_failures

_SCORINGS = SCORING | Rule("several of these in a dict", lambda v: isinstance(v, (Mapping, set)))
_REFIT = BOOLEAN | Rule("a scorer's name or a function", lambda v: type(v) is str or callable(v))


@dataclass(eq=False, repr=False)
class Search(Wrapper):
    estimator: Any = param(MISSING, ESTIMATOR)
    _: KW_ONLY
    scoring: Any = param(None, _SCORINGS)
    n_jobs: int | None = param(None, N_JOBS)
    refit: Any = param(True, _REFIT)
    cv: Any = param(None, CV)
    verbose: int = param(0, VERBOSE)
    pre_dispatch: Any = "2*n_jobs"
    error_score: Any = param(np.nan, ERROR_SCORE)
    return_train_score: bool = param(False, BOOLEAN)

    predict = delegated("predict")
    predict_proba = delegated("predict_proba")
    predict_log_proba = delegated("predict_log_proba")
    decision_function = delegated("decision_function")
    transform = delegated("transform")

    @fitting
    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Score every candidate on the same folds, then fit the best one on all rows."""
        problem = Problem.of(X, y, self.cv, groups, {**params, "sample_weight": sample_weight})
        scorers, candidates = self._scorers(problem.classes), self._candidates()
        for name in [name for name in vars(self) if name.startswith("best_")]:
            delattr(self, name)
        models = [clone(self.estimator).set_params(**_cloned(c)) for c in candidates]
        wanted = Wanted(scorers, self.return_train_score)
        rows, errors = [], []
        with Runner(problem, len(models), self.n_jobs, self.verbose) as runner:
            for run in runner.runs(models, wanted, self.error_score != "raise"):
                rows.append(self._row(problem, scorers, run))
                errors += run.errors
            self.n_splits_ = len(problem.folds)
            report_failures(errors, len(models) * self.n_splits_, self.error_score)
            self.cv_results_ = _as_columns(rows, candidates, list(scorers))
            self._choose(candidates)
            if self.refit:
                start = time.perf_counter()
                with runner.limiting():
                    self.best_estimator_ = problem.fit(models[self.best_index_])
                self.refit_time_ = time.perf_counter() - start
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best model's score on X, by the metric that chose it."""
        model, labels = self._inner(), as_labels(y)
        classes = model.classes_
        if codes_in(classes, labels).min() < 0:
            classes = np.union1d(classes, labels)
        scorers = self._scorers(classes)
        scorer = scorers.get(self.refit) or next(iter(scorers.values()))
        weights = as_weights(sample_weight, len(labels))
        return score_model(scorer, model, X, classes, codes_in(classes, labels), weights)

    @property
    def multimetric_(self) -> bool:
        """Whether `scoring` names several metrics."""
        self._require_fitted()
        return self._named_scorings() is not None

    def _candidates(self) -> list[Candidate]:
        raise NotImplementedError

    def _inner(self) -> Any:
        self._require_fitted()
        if "best_estimator_" not in vars(self):
            raise AttributeError("This search has refit=False, so it has only best_params_.")
        return self.best_estimator_

    def _named_scorings(self) -> Mapping[str, Any] | None:
        is_listed = isinstance(self.scoring, (list, tuple, set))
        if is_listed and self.scoring and all(isinstance(name, str) for name in self.scoring):
            return {name: name for name in self.scoring}
        return self.scoring if isinstance(self.scoring, Mapping) else None

    def _scorers(self, classes: Array) -> dict[str, Scorer]:
        named = self._named_scorings()
        if named is not None and self.refit and not (callable(self.refit) or self.refit in named):
            raise ValueError(f"With several metrics, refit must be False or one of {list(named)}.")
        return {k: scorer_for(v, classes) for k, v in (named or {"score": self.scoring}).items()}

    def _row(self, problem: Problem, scorers: dict[str, Scorer], run: Run) -> dict[str, float]:
        """One candidate's entries of `cv_results_`."""
        row = _spread("fit_time", [fold.fit_time for fold in run.folds])
        row |= _spread("score_time", [fold.predict_time for fold in run.folds])
        for name, scorer in scorers.items():
            summary = run.summary(problem, name, scorer, self.error_score)
            sides = {f"test_{name}": summary.fold_scores.tolist()}
            if self.return_train_score:
                scores = [fold.train_scores.get(name, self.error_score) for fold in run.folds]
                sides[f"train_{name}"] = scores
            for key, scores in sides.items():
                row |= {f"split{i}_{key}": score for i, score in enumerate(scores)}
                row |= _spread(key, scores)
            row[f"mean_test_{name}"] = summary.score
        return row

    def _choose(self, candidates: list[Candidate]) -> None:
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
            if self.best_index_ not in range(len(candidates)):
                raise IndexError(f"refit returned {self.best_index_!r}, which is no candidate.")
        elif self.refit or not self.multimetric_:
            name = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(self.cv_results_[f"rank_test_{name}"].argmin())
            self.best_score_ = float(self.cv_results_[f"mean_test_{name}"][self.best_index_])
        else:
            return
        self.best_params_ = candidates[self.best_index_]


@dataclass(eq=False, repr=False)
class GridSearchCV(Search):
    """Tries every combination in `param_grid`: a dict from names to lists, or a list of dicts.

    `scoring` and `cv` are as in `cross_val_score`; a list or dict of scorings records several, and
    `refit` then names the one that decides. Candidates are ranked by the mean of their folds, or
    by the pooled predictions where a test fold lacks a class that the metric needs. Results are in
    `best_params_`, `best_score_`, `best_estimator_` and `cv_results_`.
    """

    param_grid: Any = param(MISSING, GRID)

    def _candidates(self) -> list[Candidate]:
        return all_candidates(self.param_grid)


@dataclass(eq=False, repr=False)
class RandomizedSearchCV(Search):
    """Like `GridSearchCV`, on `n_iter` draws from lists or from scipy's distributions."""

    param_distributions: Any = param(MISSING, GRID)
    _: KW_ONLY
    n_iter: int = param(10, integer(1))
    random_state: Any = param(None, RANDOM_STATE)

    def _candidates(self) -> list[Candidate]:
        return drawn_candidates(self.param_distributions, self.n_iter, self.random_state)


def _cloned(candidate: Candidate) -> Candidate:
    return {name: clone(value) for name, value in candidate.items()}


def _spread(key: str, values: list[float]) -> dict[str, float]:
    known = [value for value in values if value == value] or [np.nan]
    return {f"mean_{key}": float(np.mean(values)), f"std_{key}": float(np.std(known))}


def _as_columns(
    rows: list[dict[str, float]], candidates: list[Candidate], metrics: list[str]
) -> dict[str, Any]:
    columns: dict[str, Any] = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        values = objects([candidate.get(name) for candidate in candidates])
        if set(map(type, values)) in ({int}, {float}, {int, float}, {np.int64}, {np.float64}):
            values = np.array(values.tolist())
        columns[f"param_{name}"] = np.ma.array(values, mask=[name not in c for c in candidates])
    for name in metrics:
        losses = -columns[f"mean_test_{name}"]  # nan sorts last
        columns[f"rank_test_{name}"] = np.sort(losses).searchsorted(losses).astype(np.int32) + 1
    return columns | {"params": candidates}
