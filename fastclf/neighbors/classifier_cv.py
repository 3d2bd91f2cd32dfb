"""The nearest-neighbour classifier that chooses its own k, weighting and metric."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from fastclf._core import params
from fastclf._core.arrays import Array
from fastclf._core.estimator import fitting
from fastclf._core.params import Rule, param
from fastclf._core.rows import indexable, take
from fastclf._core.threads import Job
from fastclf._folds import CV, Folds, make_folds
from fastclf._scoring import SCORING, HeldOut, Scorer, Summary, as_scorer, score_model
from fastclf.neighbors.base import ALGORITHM, METRIC, N_NEIGHBORS, POWER, NeighborsBase
from fastclf.neighbors.classifier import KNeighborsClassifier
from fastclf.neighbors.held_out import held_out_neighbors
from fastclf.neighbors.space import Metric
from fastclf.neighbors.voting import running_votes, shares, vote_weights

_DEFAULT_MAX_NEIGHBORS = 30


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) == 1


def _listed(value: Any) -> list[Any]:
    return list(value) if _is_list(value) else [value]


def _one_or_more(rule: Rule) -> Rule:
    return rule | Rule(
        "a list of such", lambda v: _is_list(v) and len(v) > 0 and all(map(rule.accepts, v))
    )


@dataclass(eq=False, repr=False)
class KNeighborsClassifierCV(NeighborsBase):
    """Nearest neighbours with the k, weighting and metric that cross-validation favours.

    One search per fold and metric scores every candidate, exactly as refitting for each would.
    The parameters not listed here are those of `KNeighborsClassifier`.

    Parameters
    ----------
    n_neighbors : list of ints, optional
        The candidates. By default 1 to 30, or as many as every fold has training rows for.
    weights : "uniform", "distance" or a list of them
    metric : a metric's name or a list of them
    cv : int, splitter or list of (train, test) row numbers
        An integer means that many stratified folds, shuffled with a fixed seed. Leave-one-out
        takes a single search per metric.
    scoring : metric name, cost matrix or function of (model, X, y), optional
        Greater is better; accuracy by default. A function needs a search for each candidate.

    Attributes
    ----------
    n_neighbors_, weights_, metric_, best_score_
        The best candidate. Of equal ones, the first by metric, then k, then weighting.
    cv_scores_, cv_standard_errors_ : arrays
        By metric, weighting and k. The first two axes exist only where a list was given.
    """

    n_neighbors: Any = param(None, params.NONE | _one_or_more(N_NEIGHBORS))
    _: KW_ONLY
    weights: Any = param("uniform", _one_or_more(params.one_of("uniform", "distance")))
    metric: Any = param("minkowski", _one_or_more(METRIC))
    p: float = param(2, POWER)
    cv: Any = param(5, CV)
    scoring: Any = param(None, SCORING)
    algorithm: str = param("auto", ALGORITHM)
    leaf_size: int = param(30, params.integer(1))
    categorical_features: Any = param(None, params.CATEGORICAL_FEATURES)
    n_jobs: int | None = param(None, params.N_JOBS)
    verbose: bool | int = param(False, params.VERBOSE)

    @fitting
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score the candidates, and keep all rows for the best. No fold splits one of `groups`."""
        metrics, weightings = _listed(self.metric), _listed(self.weights)
        self._read(X, y, Metric.named(metrics[0], self.p))
        folds = make_folds(self.cv, X, self.classes_[self._y], groups)
        held = HeldOut.of(self.classes_, folds, self._y, None)
        scorer = as_scorer(self.scoring, self.classes_)
        candidates = self._candidates(folds)
        ks, places = np.unique(candidates, return_inverse=True)

        summaries: list[Summary] = []
        n_searched = len(metrics) * len(folds.rows)
        with Job(self.n_jobs, "Held-out rows" if self.verbose else None, n_searched) as job:
            for metric in metrics:
                self._switch(X, y, metric)
                if scorer.needs == "model":
                    summaries += self._by_function(X, metric, ks.tolist(), scorer, held, job)
                else:
                    summaries += self._by_one_search(ks.tolist(), scorer, held, job)
        table = np.array([(summary.score, summary.standard_error) for summary in summaries])
        scores, errors = table.T.reshape(2, len(metrics), len(weightings), -1)[..., places]
        if np.isnan(scores).all():
            raise ValueError("scoring gives NaN for every candidate, so none can be chosen.")

        in_grid_order = scores.swapaxes(1, 2)
        m, k, w = np.unravel_index(np.nanargmax(in_grid_order), in_grid_order.shape)
        self.metric_, self.weights_ = str(metrics[m]), str(weightings[w])
        self.n_neighbors_, self.best_score_ = int(candidates[k]), float(scores[m, w, k])
        axes = tuple(slice(None) if _is_list(v) else 0 for v in (self.metric, self.weights))
        self.cv_scores_: Array = scores[axes]
        self.cv_standard_errors_: Array = errors[axes]
        self._switch(X, y, self.metric_)
        self._store()
        return self

    def _voting(self) -> tuple[int, Any]:
        return self.n_neighbors_, self.weights_

    def _switch(self, X: Any, y: Any, name: str) -> None:
        """Read the data again if the metric changes, as Gower takes other input than the rest."""
        if (metric := Metric.named(name, self.p)).name != self.effective_metric_:
            self._read(X, y, metric)

    def _candidates(self, folds: Folds) -> list[int]:
        if folds.trains is None:
            n_training = len(folds.rows) - int(np.diff(folds.starts).max())
        else:
            n_training = min(map(len, folds.trains))
        if self.n_neighbors is None:
            return list(range(1, min(n_training, _DEFAULT_MAX_NEIGHBORS) + 1))
        candidates = _listed(self.n_neighbors)
        if max(candidates) > n_training:
            raise ValueError(
                f"n_neighbors goes up to {max(candidates)}, but a fold has only {n_training} "
                "training rows."
            )
        return candidates

    def _by_one_search(
        self, ks: list[int], scorer: Scorer, held: HeldOut, job: Job
    ) -> Iterator[Summary]:
        """A summary for each weighting and k."""
        distances, rows = held_out_neighbors(self._fit_X, held.folds, ks[-1], self._index_of, job)
        codes = self._y.take(rows)
        for weighting in _listed(self.weights):
            weights = vote_weights(weighting, distances)
            for votes, winners in running_votes(codes, weights, len(self.classes_), ks):
                yield scorer.summary(held, winners if scorer.needs == "labels" else shares(votes))

    def _by_function(
        self, X: Any, metric: str, ks: list[int], scorer: Scorer, held: HeldOut, job: Job
    ) -> Iterator[Summary]:
        """The same from the user's function, which is given a model fitted on each fold."""
        X, grid = indexable(X), list(product(_listed(self.weights), ks))
        shared = ("p", "algorithm", "leaf_size", "categorical_features", "n_jobs")
        model = KNeighborsClassifier(metric=metric, **{key: getattr(self, key) for key in shared})
        scores = np.empty((len(grid), len(held.folds)))
        for fold, (train, test) in enumerate(held.folds):
            model.fit(take(X, train), self.classes_[self._y[train]])
            tested, true = take(X, test), self._y[test]
            for i, (weighting, k) in enumerate(grid):
                model.set_params(weights=weighting, n_neighbors=k)
                scores[i, fold] = score_model(scorer, model, tested, self.classes_, true, None)
            job.advance(len(test))
        return (scorer.summary(held, fold_scores) for fold_scores in scores)
