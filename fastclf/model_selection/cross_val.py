"""scikit-learn's two shortcuts: the scores of the folds, and the out-of-fold predictions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import one_of
from fastclf._scoring import Scorer, as_scorer
from fastclf._scoring.scorers import Counted
from fastclf.exceptions import UndefinedMetricWarning, warn
from fastclf.model_selection.problem import Problem, Wanted
from fastclf.model_selection.runner import ERROR_SCORE, Runner, report_failures

_NEEDS = {
    "predict": "labels",
    "predict_proba": "probabilities",
    "predict_log_proba": "probabilities",
    "decision_function": "decisions",
}


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    error_score: Any = np.nan,
) -> Array:
    """The score of each fold. `evaluate` gives every metric from one run, and pools small folds.

    `scoring` is a metric's name, a cost matrix or a function of (model, X, y); by default the
    model's `score`. `params` go to `fit`. A fold that fails gets `error_score`, unless that is
    "raise". `pre_dispatch` has no effect, as no work is queued ahead.
    """
    ERROR_SCORE.check("error_score", error_score, "cross_val_score")
    # As in scikit-learn, weights among `params` are for the fit alone.
    problem = replace(Problem.of(X, y, cv, groups, params), weights=None)
    scorer = scorer_for(scoring, problem.classes)
    with Runner(problem, 1, n_jobs, verbose) as runner:
        (run,) = runner.runs([estimator], Wanted({"score": scorer}), error_score != "raise")
    report_failures(run.errors, len(run.folds), error_score)
    if isinstance(scorer, Counted) and (problem.held.classes_per_fold < 2).any():
        warn(
            UndefinedMetricWarning,
            f"Some test folds hold a single class, so their {scorer.name} means little. "
            "evaluate(...).score pools the folds instead.",
        )
    return run.summary(problem, "score", scorer, error_score).fold_scores


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    method: str = "predict",
) -> Array:
    """For each row, the output of `method` from the model that did not train on it.

    Columns follow the sorted classes of all of y, also where a fold trained without one. The
    other parameters are those of `cross_val_score`.
    """
    one_of(*_NEEDS).check("method", method, "cross_val_predict")
    # Rows of weight zero want a prediction too, so they stay in the folds.
    problem = replace(Problem.of(X, y, cv, groups), fit_params=params or {})
    order = problem.folds.rows.argsort()
    if not np.array_equal(problem.folds.rows[order], np.arange(len(problem.labels))):
        raise ValueError("cross_val_predict needs a cv that tests each row once. Use evaluate.")
    if method == "decision_function" and not hasattr(estimator, method):
        raise AttributeError(f"{type(estimator).__name__} has no decision_function.")
    with Runner(problem, 1, n_jobs, verbose) as runner:
        (run,) = runner.runs([estimator], Wanted({method: Scorer(method, _NEEDS[method])}), False)
    output = run.output(_NEEDS[method])[order]
    if method == "predict_log_proba":
        with np.errstate(divide="ignore"):
            return np.log(output)
    if method == "decision_function" and len(problem.classes) == 2:
        return output[:, 1]
    return problem.classes[output] if method == "predict" else output


def scorer_for(scoring: Any, classes: Array) -> Scorer:
    return as_scorer(_own_score if scoring is None else scoring, classes)


def _own_score(model: Any, X: Any, y: Any, **weights: Any) -> float:
    return model.score(X, y, **weights)
