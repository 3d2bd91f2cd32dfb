"""The metrics that have a name: scikit-learn's scorer names and those of `fastclf.metrics`."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import NONE, Rule
from fastclf._labels import as_cost, encode_labels
from fastclf._scoring.scorers import CellMean, Counted, ModelScorer, Ranking, RowMean, Scorer
from fastclf.metrics import _averaging as ratios
from fastclf.metrics._areas import one_vs_one, one_vs_rest, precision_area, roc_area
from fastclf.metrics._counts import ClassCounts
from fastclf.metrics._inputs import brief, check_option, positive_class
from fastclf.metrics._log_loss import row_log_losses
from fastclf.metrics._overall import correlation
from fastclf.metrics._ranking import rank_sides
from fastclf.metrics._scores import Scored

SCORING = NONE | Rule(
    "a metric's name, a cost matrix or a function of (model, X, y)",
    lambda v: isinstance(v, (str, list, tuple, np.ndarray)) or callable(v),
)
_JACCARD = ratios.Ratio("Jaccard index", lambda c: (c.tp, c.fp + c.fn), "absent")


def as_scorer(scoring: Any, classes: Array) -> Scorer:
    """The scorer for a `scoring` argument. Greater is better, so a loss or a cost is negated."""
    SCORING.check("scoring", scoring, "model selection")
    if callable(scoring):
        return ModelScorer(getattr(scoring, "__name__", "score"), "model", scoring)
    if scoring is None or isinstance(scoring, str):
        scorer = named_scorer(scoring or "accuracy", classes)
    else:
        scorer = named_scorer("expected_cost", classes, cost=scoring)
    return _negated(scorer) if scorer.is_loss else scorer


def named_scorer(name: str, classes: Array, **options: Any) -> Scorer:
    """The metric as it is named, so a loss stays a loss. `options` are such as `average`."""
    key = _key(name)
    try:
        inspect.signature(_MAKERS[key]).bind(key, classes, **options)
    except TypeError as error:
        raise TypeError(f"The metric {key!r}: {error}.") from None
    scorer = _MAKERS[key](key, classes, **options)
    return _negated(scorer) if name.lower().startswith("neg_") else scorer


def positive_code(classes: Array, pos_label: Any = None) -> int:
    """The position of the positive class: by default the label 1, or else the greater label."""
    labels = classes.tolist()
    if pos_label is None or len(labels) == 1:
        ones = (k for k, label in enumerate(labels) if label in (1, "+1"))  # as LIBSVM writes it
        return next(ones, len(labels) - 1)
    return labels.index(positive_class(pos_label, classes).item(0))


def takes_pos_label(name: str) -> bool:
    return "pos_label" in inspect.signature(_MAKERS[_key(name)]).parameters


def _key(name: str) -> str:
    key = name.lower().removeprefix("neg_").removesuffix("_score")
    if key not in _MAKERS:
        close = difflib.get_close_matches(key, _MAKERS, 1)
        raise ValueError(
            f"Unknown metric {name!r}. "
            + (f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(_MAKERS)}.")
        )
    return key


def _negated(scorer: Scorer) -> Scorer:
    return replace(scorer, name=f"neg_{scorer.name}", sign=-1, is_loss=not scorer.is_loss)


def _cost(name: str, classes: Array, cost: Any) -> Scorer:
    matrix = as_cost(cost, len(classes))
    span = matrix.min(), matrix.max()
    return CellMean(name, "labels", lambda *cell: matrix[cell], is_loss=True, span=span)


def _brier(true: Array, proba: Array) -> Array:
    squares = ((proba - (true[:, None] == np.arange(proba.shape[1]))) ** 2).sum(axis=1)
    return squares / 2 if proba.shape[1] == 2 else squares


def _ratio(
    ratio: ratios.Ratio, name: str, classes: Array, average: str = "binary", pos_label: Any = None
) -> Scorer:
    check_option("average", average, ("binary", "micro", "macro", "weighted"))
    if average == "binary" and len(classes) > 2 and pos_label is None:
        raise ValueError(
            f"{name} is for two classes, but y has {brief(classes)}. "
            f"Use {name}_macro, {name}_weighted or {name}_micro."
        )
    positive = positive_code(classes, pos_label)

    def formula(counts: ClassCounts) -> Array:
        scores = ratios.class_ratios(ratio, counts, average, 0.0)
        if average in ("binary", "micro"):
            return scores[..., positive if average == "binary" else 0]
        scores[counts.support + counts.fp == 0] = np.nan  # such a class is not in this fold
        return ratios.mean_ratio(scores, counts, average)

    is_loss = ratio in (ratios.FALSE_POSITIVE_RATE, ratios.FALSE_NEGATIVE_RATE)
    return Counted(name, "labels", formula, is_loss=is_loss)


def _fbeta(
    name: str, classes: Array, beta: float, average: str = "binary", pos_label: Any = None
) -> Scorer:
    return _ratio(ratios.f_ratio(beta), name, classes, average, pos_label)


def _mean_recall(counts: ClassCounts) -> Array:
    recalls = ratios.class_ratios(ratios.RECALL, counts, "macro", np.nan)
    return ratios.mean_ratio(recalls, counts, "macro")


def _area(
    formula: Callable[..., float],
    needs: str,
    name: str,
    classes: Array,
    average: str = "macro",
    multi_class: str = "ovr",
    pos_label: Any = None,
) -> Scorer:
    check_option("average", average, ("macro", "weighted"))
    check_option("multi_class", multi_class, ("ovr", "ovo") if formula is roc_area else ("ovr",))
    positive = positive_code(classes, pos_label)

    def area(true: Array, scores: Array, weights: Array | None) -> float:
        if len(classes) == 2 or pos_label is not None:
            return formula(*rank_sides(scores[:, positive], weights, true == positive))
        present, codes = encode_labels(true)
        rows = Scored(classes[present], codes, scores[:, present], weights, true)
        if multi_class == "ovo":
            return one_vs_one(rows, average)
        return one_vs_rest(formula, rows, average)

    return Ranking(name, needs, area)


_RATIOS = {
    "f1": ratios.f_ratio(1),
    "precision": ratios.PRECISION,
    "recall": ratios.RECALL,
    "sensitivity": ratios.RECALL,
    "specificity": ratios.SPECIFICITY,
    "false_positive_rate": ratios.FALSE_POSITIVE_RATE,
    "false_negative_rate": ratios.FALSE_NEGATIVE_RATE,
    "jaccard": _JACCARD,
}
_MAKERS: dict[str, Callable[..., Scorer]] = {
    "accuracy": lambda name, _: CellMean(name, "labels", np.equal),
    "zero_one_loss": lambda name, _: CellMean(name, "labels", np.not_equal, is_loss=True),
    "expected_cost": _cost,
    "balanced_accuracy": lambda name, _: Counted(name, "labels", _mean_recall),
    "matthews_corrcoef": lambda name, _: Counted(name, "labels", correlation, span=(-1, 1)),
    "mcc": lambda name, _: Counted(name, "labels", correlation, span=(-1, 1)),
    "log_loss": lambda name, _: RowMean(
        name, "probabilities", row_log_losses, is_loss=True, span=None
    ),
    "brier": lambda name, _: RowMean(name, "probabilities", _brier, is_loss=True, span=None),
    "fbeta": _fbeta,
    "roc_auc": partial(_area, roc_area, "scores"),
    "average_precision": partial(_area, precision_area, "scores"),
    **{name: partial(_ratio, ratio) for name, ratio in _RATIOS.items()},
    **{
        f"{name}_{average}": partial(_ratio, ratio, average=average)
        for name, ratio in _RATIOS.items()
        for average in ("macro", "weighted", "micro")
    },
    **{
        f"roc_auc_{pairs}{suffix}": partial(
            _area, roc_area, "probabilities", average=average, multi_class=pairs
        )
        for pairs in ("ovr", "ovo")
        for suffix, average in (("", "macro"), ("_weighted", "weighted"))
    },
}
