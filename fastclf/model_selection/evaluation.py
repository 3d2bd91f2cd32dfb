"""One cross-validation run, from which every metric can be read."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastclf import metrics
from fastclf._core.arrays import Array
from fastclf._core.display import Grid, Tabular
from fastclf._core.params import real
from fastclf._core.table import row_count
from fastclf._folds import Folds
from fastclf._labels import as_labels, codes_in, encode_labels
from fastclf._scoring import Scorer, named_scorer, outputs_of
from fastclf._scoring.names import positive_code
from fastclf._scoring.outputs import offered_by
from fastclf.model_selection.curves import mean_precision_recall, mean_roc
from fastclf.model_selection.intervals import interval
from fastclf.model_selection.problem import FoldResult, Problem, Wanted
from fastclf.model_selection.runner import Run, Runner

Metric = str | Callable[..., Any]


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    params: Mapping[str, Any] | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> "Evaluation":
    """Fit a copy of `model` on each fold and keep what it predicts for the rows left out.

    `cv` is a number of stratified, shuffled folds, a splitter or a list of (train, test) row
    numbers. With `groups`, a number of folds keeps each group whole. `sample_weight` weighs both
    the fit and the scores, and `params` are further arguments of `fit`.
    """
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    problem = Problem.of(X, y, cv, groups, {**(params or {}), **weighted})
    with Runner(problem, 1, n_jobs, verbose) as runner:
        (run,) = runner.runs([model], Wanted(model=keep_models), keep_going=False)
    return Evaluation(problem, run)


def evaluate_fitted(model: Any, X: Any, y: Any) -> "Evaluation":
    """Score a fitted model on rows that it has not seen, as one fold."""
    labels = as_labels(y)
    if row_count(X) != len(labels):
        raise ValueError(f"X has {row_count(X)} rows, but y has {len(labels)} labels.")
    classes = encode_labels(
        as_labels([*model.classes_.tolist(), *encode_labels(labels)[0].tolist()])
    )[0]
    problem = Problem(
        X, labels, classes, codes_in(classes, labels), Folds.whole(len(labels)), None, None, {}
    )
    return Evaluation(problem, Run([FoldResult(outputs_of(model, X, classes, offered_by(model)))]))


class Evaluation(Tabular):
    """Out-of-fold predictions, and the metrics of them. It prints as a table of the usual ones.

    `rows`, `folds`, `y_true`, `predictions` and `probabilities` have an entry for each time that a
    row was tested, ordered by row. With K folds or leave-one-out they thus line up with y.
    `fit_times` and `predict_times` are seconds per fold, and `models` the fitted ones if kept.
    """

    def __init__(self, problem: Problem, run: Run) -> None:
        self._held, tested = problem.held, problem.folds.rows
        self._units = tested if problem.groups is None else problem.groups[tested]
        self._outputs = {kind: run.output(kind) for kind in run.folds[0].outputs}
        self._order = tested.argsort(kind="stable")
        self.classes: Array = problem.classes
        self.rows: Array = tested[self._order]
        self.folds: Array = problem.folds.numbers[self._order]
        self.y_true: Array = self.classes[self._held.true[self._order]]
        self.predictions: Array = self.classes[self._outputs["labels"][self._order]]
        self.fit_times = np.array([fold.fit_time for fold in run.folds])
        self.predict_times = np.array([fold.predict_time for fold in run.folds])
        self.models = [fold.model for fold in run.folds if fold.model is not None]

    @property
    def probabilities(self) -> Array:
        """A column for each of `classes`."""
        return self._output("probabilities")[self._order]

    def score(self, metric: Metric = "accuracy", **options: Any) -> float:
        """The metric of the pooled predictions; an area under a curve is the mean of the folds.

        `metric` is a name such as "f1" or a function of `fastclf.metrics`. `options` are its
        `average`, `pos_label`, `beta` or `cost`.
        """
        scorer = self._scorer(metric, options)
        return scorer.overall(self._held, self._output(scorer.needs))

    def fold_scores(self, metric: Metric = "accuracy", **options: Any) -> Array:
        """The metric in each fold. An area is nan in a fold that holds one class."""
        scorer = self._scorer(metric, options)
        return scorer.fold_scores(self._held, self._output(scorer.needs))

    def interval(
        self, metric: Metric = "accuracy", level: float = 0.95, **options: Any
    ) -> tuple[float, float]:
        """A confidence interval around `score`, for the chance in which rows were collected."""
        real(0, 1, "()").check("level", level, "interval")
        scorer = self._scorer(metric, options)
        return interval(scorer, self._held, self._output(scorer.needs), self._units, level)

    def confusion_matrix(self, normalize: str | None = None) -> metrics.ConfusionMatrix:
        """The pooled confusion matrix, with every class of y."""
        return metrics.confusion_matrix(
            self.y_true, self.predictions, normalize=normalize, **self._classes_and_weights()
        )

    def classification_report(self, **options: Any) -> Any:
        """`fastclf.metrics.classification_report` of the pooled predictions."""
        options = self._classes_and_weights() | options
        return metrics.classification_report(self.y_true, self.predictions, **options)

    def roc_curve(self, pos_label: Any = None) -> tuple[Array, Array]:
        """False and true positive rates, averaged over the folds so that the area is `roc_auc`."""
        return mean_roc(self._sides(pos_label))

    def precision_recall_curve(self, pos_label: Any = None) -> tuple[Array, Array]:
        """Precision and falling recall, averaged over the folds."""
        return mean_precision_recall(self._sides(pos_label))

    def usual_metrics(self) -> list[str]:
        """The metrics that the table shows: those that this model and these folds allow."""
        names = ["accuracy", "balanced_accuracy", "f1" if len(self.classes) <= 2 else "f1_macro"]
        if "scores" in self._outputs and (self._held.classes_per_fold > 1).any():
            names.append("roc_auc")
        return names + ["log_loss"] * ("probabilities" in self._outputs)

    def grid(self) -> Grid:
        rows = [
            [name, f"{self.score(name):.4f}", "{:.4f} to {:.4f}".format(*self.interval(name))]
            for name in self.usual_metrics()
        ]
        n_folds = len(self._held.folds)
        note = f"{len(self.rows):,} predictions{f' from {n_folds:,} folds' * (n_folds > 1)}."
        return Grid(["metric", "score", "95% interval"], rows, [note, *self.positive_note()])

    def positive_note(self, pos_label: Any = None) -> list[str]:
        """Says which class the two-class metrics are about."""
        positive = self.classes.item(positive_code(self.classes, pos_label))
        return [f"The positive class is {positive!r}."] * (len(self.classes) == 2)

    def _scorer(self, metric: Metric, options: dict[str, Any]) -> Scorer:
        name = metric if isinstance(metric, str) else getattr(metric, "__name__", repr(metric))
        return named_scorer(name, self.classes, **options)

    def _output(self, kind: str) -> Array:
        if kind not in self._outputs:
            raise ValueError(f"This needs {kind}, which the model does not give.")
        return self._outputs[kind]

    def _classes_and_weights(self) -> dict[str, Any]:
        weights = None if self._held.weights is None else self._held.weights[self._order]
        return {"labels": self.classes, "sample_weight": weights}

    def _sides(self, pos_label: Any) -> list[dict[str, Any]]:
        """The arguments of a curve for each fold that holds both sides."""
        if pos_label is None and len(self.classes) > 2:
            raise ValueError("With more than two classes, a curve needs pos_label.")
        held, positive = self._held, positive_code(self.classes, pos_label)
        is_positive, scores = held.true == positive, self._output("scores")[:, positive]
        sides = [
            {
                "y_true": is_positive[rows],
                "y_score": np.nan_to_num(scores[rows]),
                "sample_weight": None if held.weights is None else held.weights[rows],
            }
            for rows in held.folds.slices()
            if is_positive[rows].any() and not is_positive[rows].all()
        ]
        if not sides:
            raise ValueError("A curve needs a test fold that holds both classes, and none does.")
        return sides
