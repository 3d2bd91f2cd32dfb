"""Ratios of one class against the rest, and their averages over classes."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf.exceptions import UndefinedMetricWarning, warn
from fastclf.metrics._counts import ClassCounts
from fastclf.metrics._inputs import as_classes, brief, check_option, positive_class

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, NDArray


class Ratio(NamedTuple):
    """A metric of the form `part / (part + rest)`."""

    name: str
    terms: Callable[[ClassCounts], tuple[NDArray[Any], NDArray[Any]]]
    undefined_when: str


PRECISION = Ratio("Precision", lambda c: (c.tp, c.fp), "never predicted")
RECALL = Ratio("Recall", lambda c: (c.tp, c.fn), "not in y_true")
SPECIFICITY = Ratio("Specificity", lambda c: (c.tn, c.fp), "all of y_true")
FALSE_POSITIVE_RATE = Ratio("False positive rate", lambda c: (c.fp, c.tn), "all of y_true")
FALSE_NEGATIVE_RATE = Ratio("False negative rate", lambda c: (c.fn, c.tp), "not in y_true")


def f_ratio(beta: float) -> Ratio:
    """Return the F-score in which recall counts `beta` times as much as precision."""
    if not (isinstance(beta, Real) and beta >= 0):
        raise ValueError(f"beta must be a number from 0 to infinity; got {beta!r}.")
    share = 1 / (1 + float(beta) * float(beta))
    if share in (0, 1):
        return PRECISION if share else RECALL
    return Ratio(
        "F-score",
        lambda c: (c.tp, share * c.fp + (1 - share) * c.fn),
        "in neither y_true nor y_pred",
    )


def ratio_score(
    ratio: Ratio, counts: ClassCounts, average: str | None, zero_division: str | float
) -> Any:
    """Return `ratio` for each class of `counts`, or its micro, macro or weighted average."""
    scores = class_ratios(ratio, counts, average, math.nan)
    if zero_division == "warn" and np.isnan(scores).any():
        classes = counts.classes if average == "micro" else counts.classes[np.isnan(scores)]
        warn(
            UndefinedMetricWarning,
            f"{ratio.name} is ill-defined and set to 0 for {brief(classes)}: "
            f"{ratio.undefined_when}. Pass zero_division to choose the value.",
        )
    scores[np.isnan(scores)] = _fill_value(zero_division)
    return scores if average is None else float(mean_ratio(scores, counts, average))


def class_ratios(
    ratio: Ratio, counts: ClassCounts, average: str | None, fill: float
) -> NDArray[np.float64]:
    """Return `ratio` along the last axis: for each class, or once if `average` is "micro"."""
    part, rest = ratio.terms(counts)
    if average == "micro":
        part, rest = part.sum(-1, keepdims=True), rest.sum(-1, keepdims=True)
    return divide(part, part + rest, fill)


def mean_ratio(scores: NDArray[Any], counts: ClassCounts, average: str) -> NDArray[np.float64]:
    """Average the last axis, leaving out nan."""
    weights = known = ~np.isnan(scores)
    if average == "weighted":
        support = counts.support * known
        weights = np.where(support.any(-1, keepdims=True), support, known)
    return divide((np.where(known, scores, 0) * weights).sum(-1), weights.sum(-1), math.nan)


def divide(part: NDArray[Any], whole: NDArray[Any], fill: float) -> NDArray[np.float64]:
    """Return `part / whole`, or `fill` where `whole` is zero."""
    return np.divide(part, whole, out=np.full(np.shape(part), fill), where=whole > 0)


def _fill_value(zero_division: str | float) -> float:
    if zero_division == "warn":
        return 0.0
    if isinstance(zero_division, Real) and (zero_division in (0, 1) or math.isnan(zero_division)):
        return float(zero_division)
    raise ValueError(f"zero_division must be 'warn', 0, 1 or nan; got {zero_division!r}.")


def choose_classes(
    counts: ClassCounts, labels: ArrayLike | None, pos_label: Any, average: str | None
) -> ClassCounts:
    """Keep the classes that `average` is taken over."""
    if average == "samples":
        raise ValueError("average='samples' is for multi-label targets, which are not supported.")
    check_option("average", average, ("binary", "micro", "macro", "weighted", None))
    if average == "binary":
        if len(counts.classes) > 2:
            raise ValueError(
                f"Target is multiclass but average='binary': the classes are "
                f"{brief(counts.classes)}. Choose average='micro', 'macro', 'weighted' or None."
            )
        return counts.select(positive_class(pos_label, counts.classes))
    if pos_label not in (None, 1):
        warn(
            UserWarning,
            f"pos_label is ignored with average={average!r}; pass labels=[{pos_label!r}] instead.",
        )
    return counts if labels is None else counts.select(as_classes(labels, counts.classes))
