"""Cross-validated scores against a parameter, or against the number of training rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import clone
from fastclf._core.params import RANDOM_STATE, fraction, is_integer, seed_from
from fastclf._folds import rows_by_class
from fastclf._scoring import Scorer, Summary, as_scorer
from fastclf.model_selection.problem import Problem, Wanted
from fastclf.model_selection.runner import Run, Runner
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import check_form, refuse_options
from fastclf.plot._sweeps import Line, Sweep, draw, recorded_sweep


def validation_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    param_name: str | None = None,
    param_range: Any = None,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw the cross-validated score against a parameter, in a band of one standard error.

    With X and y, a copy of `model` is fitted on each fold for each value in `param_range`, and
    the training score is drawn too. The other parameters are then those of `cross_val_score`.

    Without them, `model` is a fitted `KNeighborsClassifierCV`, `DecisionTreeClassifierCV` or
    search, and the scores that it recorded are drawn. `param_name` picks a search's x axis, and
    `scoring` one of its metrics.
    """
    if X is None and y is None:
        unused = {"param_range": param_range, "cv": cv, "groups": groups, "n_jobs": n_jobs}
        refuse_options(model, **unused, sample_weight=sample_weight, verbose=verbose or None)
        return draw(recorded_sweep(model, param_name, scoring), ax)
    values = [] if param_range is None else list(param_range)
    forms = "a fitted search, or (model, X, y) with param_name and some values in param_range"
    check_form("validation_curve", bool(param_name and values) and hasattr(model, "fit"), forms)
    canvas.matplotlib_part("axes")  # If it is missing, say so before the fits.
    problem = Problem.of(X, y, cv, groups, {"sample_weight": sample_weight})
    scorer = as_scorer(scoring, problem.classes)
    models = [clone(model).set_params(**{str(param_name): clone(value)}) for value in values]
    with Runner(problem, len(models), n_jobs, verbose) as runner:
        runs = runner.runs(models, Wanted({"": scorer}, train_scores=True), keep_going=False)
        lines = _lines(values, [_summaries(run, problem, scorer) for run in runs])
    best = values[int(np.nan_to_num(lines[-1].scores, nan=-np.inf).argmax())]
    return draw(Sweep(str(param_name), scorer.name, lines, [best]), ax)


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    train_sizes: Any = (0.1, 0.25, 0.5, 0.75, 1.0),
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw the training and cross-validated scores against the number of training rows.

    `train_sizes` are counts, or shares of the smallest training fold. Each sample is drawn by
    `random_state`, keeps the classes' proportions and holds the smaller samples. The other
    parameters are those of `cross_val_score`.
    """
    RANDOM_STATE.check("random_state", random_state, "learning_curve")
    canvas.matplotlib_part("axes")  # If it is missing, say so before the fits.
    problem = Problem.of(X, y, cv, groups, {"sample_weight": sample_weight})
    scorer, rng = (
        as_scorer(scoring, problem.classes),
        np.random.default_rng(seed_from(random_state)),
    )
    orders = [_evenly_mixed(train, problem.codes, rng) for train, _ in problem.folds]
    sizes = _sizes(train_sizes, min(map(len, orders)), len(problem.classes))
    summaries = []
    with Runner(problem, len(sizes), n_jobs, verbose) as runner:
        for size in sizes:
            folds = replace(problem.folds, trains=[np.sort(order[:size]) for order in orders])
            runner.problem = replace(problem, folds=folds)
            (run,) = runner.runs([model], Wanted({"": scorer}, train_scores=True), keep_going=False)
            summaries.append(_summaries(run, problem, scorer))
    return draw(Sweep("training rows", scorer.name, _lines(sizes, summaries)), ax)


def _sizes(train_sizes: Any, n_rows: int, n_classes: int) -> list[int]:
    sizes = set()
    for size in np.array(train_sizes, object).ravel().tolist() or [None]:
        if fraction().accepts(size):
            sizes.add(min(max(round(size * n_rows), n_classes), n_rows))
        elif is_integer(size) and 0 < size <= n_rows:
            sizes.add(int(size))
        else:
            raise ValueError(
                f"train_sizes must hold shares in (0, 1] or counts up to the {n_rows} rows of the "
                f"smallest training fold, got {size!r}."
            )
    return sorted(sizes)


def _evenly_mixed(rows: Array, codes: Array, rng: np.random.Generator) -> Array:
    """The rows shuffled so that every start of them has the classes in proportion."""
    rows, places = rng.permutation(rows), np.zeros(len(rows))
    for members in rows_by_class(codes[rows]):
        places[members] = np.linspace(0, 1, len(members), endpoint=False)
    return rows[places.argsort(kind="stable")]


def _summaries(run: Run, problem: Problem, scorer: Scorer) -> tuple[Summary, Summary]:
    training = Summary.of(np.array([fold.train_scores[""] for fold in run.folds]))
    return training, run.summary(problem, "", scorer, np.nan)


def _lines(values: list[Any], summaries: list[tuple[Summary, Summary]]) -> list[Line]:
    return [
        Line(name, values, [s.score for s in side], [s.standard_error for s in side])
        for name, side in zip(("training", "held out"), zip(*summaries, strict=True), strict=True)
    ]
