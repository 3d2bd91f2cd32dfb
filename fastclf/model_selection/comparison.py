"""Many models on the same folds, ranked."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fastclf._core.display import Grid, Tabular
from fastclf._core.estimator import is_estimator
from fastclf._core.params import NONE, real
from fastclf._parts import stages
from fastclf._scoring import named_scorer
from fastclf._scoring.names import positive_code, takes_pos_label
from fastclf.cost import MinimumCostClassifier
from fastclf.dummy import DummyClassifier
from fastclf.model_selection import lineup
from fastclf.model_selection.evaluation import Evaluation
from fastclf.model_selection.problem import Problem, Wanted
from fastclf.model_selection.runner import Runner

BASELINE = "majority baseline"


def compare(
    X: Any,
    y: Any,
    models: Any = None,
    *,
    cv: Any = 5,
    scoring: Any = "accuracy",
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    max_seconds: float | None = 60,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> "Comparison":
    """Cross-validate several models on the same folds, rank them, and fit the best on all rows.

    X is a table, a sparse matrix or one text per row. `models` is a list or a dict by name, of
    any library; by default one of each family, seeded by `random_state`. Each gets the
    preprocessing that it needs, fitted inside the folds, unless it is a pipeline.

    `scoring` is the name of the metric to rank by, or a cost matrix, by which the default models
    then also decide. A model that would take about `max_seconds` or more is left out; None tries
    all. The other parameters are those of `evaluate`.
    """
    (NONE | real(0, ends="(]")).check("max_seconds", max_seconds, "compare")
    problem = Problem.of(X, y, cv, groups, {"sample_weight": sample_weight})
    if len(problem.classes) < 2:
        raise ValueError(f"y has only the class {problem.classes.item(0)!r}: nothing to compare.")
    ranking = Comparison.by(scoring, pos_label, problem)
    profile = lineup.Profile.of(problem.X)
    if models is None:
        named = lineup.default_models(profile, len(problem.labels), random_state)
    else:
        named = _named(models)
    entries = {name: lineup.prepared(model, profile) for name, model in named.items()}
    entries = {BASELINE: DummyClassifier()} | entries
    for name, model in list(entries.items()):
        decides = "cost" in ranking.options and (models is None or name == BASELINE)
        if decides and hasattr(model, "predict_proba"):
            entries[name] = MinimumCostClassifier(model, ranking.options["cost"])
        if (
            max_seconds
            and (seconds := lineup.estimated_seconds(model, profile, problem)) > max_seconds
        ):
            del entries[name]
            ranking.skipped[name] = f"it would take about {seconds:,.0f} s, above max_seconds"

    with Runner(problem, len(entries), n_jobs, verbose) as runner:
        for name, model in entries.items():
            runner.advance(0, name)
            _enter(ranking, name, model, runner)
        if len(ranking.results) == 1 and ranking.failures:
            raise next(iter(ranking.failures.values()))
        ranking.sort()
        runner.advance(0, f"fitting {ranking.best_name_} on all rows")
        with runner.limiting():
            ranking.best_ = problem.fit(entries[ranking.best_name_])
    return ranking


@dataclass(repr=False, eq=False)
class Comparison(Tabular):
    """The result of `compare`. It prints as the ranked table.

    `results` has each model's `Evaluation` by name, best first, and `scores` its value of `metric`.
    `best_` is the first of them, fitted on all rows. `skipped`, `failures` and `warned` say, by
    name, why a model is absent or what it warned of.
    """

    metric: str
    options: dict[str, Any]  # of the metric
    is_loss: bool
    pos_label: Any
    results: dict[str, Evaluation] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)
    warned: dict[str, str] = field(default_factory=dict)
    best_: Any = None

    @classmethod
    def by(cls, scoring: Any, pos_label: Any, problem: Problem) -> "Comparison":
        """An empty ranking, with its metric checked."""
        if callable(scoring):
            raise TypeError("compare's scoring must be a metric's name or a cost matrix.")
        is_name = isinstance(scoring, str)
        metric, options = (scoring, {}) if is_name else ("expected_cost", {"cost": scoring})
        options |= _about(metric, pos_label)
        positive_code(problem.classes, pos_label)
        is_loss = named_scorer(metric, problem.classes, **options).is_loss
        return cls(metric, options, is_loss, pos_label)

    def sort(self) -> None:
        """Best first. The baseline loses ties."""
        sign = 1 if self.is_loss else -1
        names = sorted(self.scores, key=lambda name: (sign * self.scores[name], name == BASELINE))
        self.results = {name: self.results[name] for name in names}
        self.scores = {name: self.scores[name] for name in names}

    @property
    def best_name_(self) -> str:
        return next(iter(self.results))

    def __getitem__(self, name: str) -> Evaluation:
        return self.results[name]

    def records(self) -> list[dict[str, Any]]:
        """The table's rows as dicts of plain values. Times are seconds per fold."""
        rows = []
        for name, result in self.results.items():
            low, high = result.interval(self.metric, **self.options)
            row = {"model": name, self.metric: self.scores[name], "low": low, "high": high}
            for metric in result.usual_metrics():
                row[metric] = result.score(metric, **_about(metric, self.pos_label))
            times = {"fit_time": result.fit_times, "predict_time": result.predict_times}
            rows.append(row | {key: float(seconds.mean()) for key, seconds in times.items()})
        return rows

    def grid(self) -> Grid:
        baseline, records = self.results[BASELINE], self.records()
        others = [
            name for name in baseline.usual_metrics() if name not in (self.metric, "log_loss")
        ]
        rows = [
            [
                row["model"],
                f"{row[self.metric]:.4f}",
                f"{row['low']:.4f} to {row['high']:.4f}",
                *(f"{row[name]:.4f}" if name in row else "" for name in others),
                f"{row['fit_time']:.3f}",
                f"{row['predict_time']:.3f}",
            ]
            for row in records
        ]
        notes = [
            f"{len(baseline.fit_times):,} folds; times are seconds per fold.",
            *baseline.positive_note(self.pos_label),
            *(f"Left out {name}: {reason}." for name, reason in self.skipped.items()),
            *(f"{name} failed: {error}" for name, error in self.failures.items()),
            *(f"{name} warned: {message}" for name, message in self.warned.items()),
        ]
        return Grid(["model", self.metric, "95% interval", *others, "fit", "predict"], rows, notes)


def _enter(ranking: Comparison, name: str, model: Any, runner: Runner) -> None:
    """Add one model's result, or what went wrong. Only the baseline's failure is the caller's."""
    end = int(runner.done[0]) + len(runner.problem.folds)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            (run,) = runner.runs([model], Wanted(), keep_going=False)
        result = Evaluation(runner.problem, run)
        ranking.scores[name] = result.score(ranking.metric, **ranking.options)
        ranking.results[name] = result
        if caught:
            ranking.warned[name] = str(caught[0].message).partition("\n")[0]
    except Exception as error:
        if name == BASELINE:
            raise
        ranking.failures[name] = error
        runner.advance(end - int(runner.done[0]))


def _about(metric: str, pos_label: Any) -> dict[str, Any]:
    """`pos_label` as an option, for a metric that is about one class."""
    return {"pos_label": pos_label} if pos_label is not None and takes_pos_label(metric) else {}


def _named(models: Any) -> dict[str, Any]:
    if is_estimator(models):
        models = [models]
    if not isinstance(models, Mapping):
        names = [type(stages(model)[-1]).__name__ for model in models]
        counts = Counter(names)
        models = {
            name if counts[name] == 1 else f"{name} {names[: i + 1].count(name)}": model
            for i, (name, model) in enumerate(zip(names, models, strict=True))
        }
    for name, model in models.items():
        if not is_estimator(model):
            raise TypeError(f"models must hold estimators, but {name!r} is {model!r}.")
    if not models:
        raise ValueError("models is empty.")
    return {str(name): model for name, model in models.items()}
