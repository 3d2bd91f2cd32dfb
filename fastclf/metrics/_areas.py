"""The areas under the ROC and precision-recall curves."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf.exceptions import UndefinedMetricWarning, warn
from fastclf.metrics._curves import rank_binary
from fastclf.metrics._inputs import check_option
from fastclf.metrics._ranking import Ranked, count_steps, rank, rank_sides
from fastclf.metrics._scores import (
    Scored,
    as_scores,
    encode_scored,
    match_columns,
    unnormalised_row,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike

_AVERAGES = ("macro", "weighted", "micro", "samples", None)


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> Any:
    """Return the chance that a positive row outscores a negative one, with ties as a half.

    With two classes the greater label is positive, and `max_fpr` gives the area up to that false
    positive rate, rescaled so that chance is 0.5. With more, `y_score` holds probabilities whose
    columns follow `labels` (by default the sorted classes), and `multi_class` chooses each class
    against the rest ("ovr") or each pair ("ovo"). `average` is "macro" or "weighted", or for "ovr"
    also "micro" or None. The area is nan, with a warning, where a side has no rows.
    """
    check_option("average", average, _AVERAGES)
    check_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise ValueError(f"max_fpr must be above 0 and at most 1; got {max_fpr!r}.")
    scores = as_scores(y_score, "y_score")
    rows = encode_scored(y_true, scores, sample_weight, "y_score")
    if scores.ndim == 2 or labels is not None or len(rows.classes) > 2:
        rows = match_columns(rows, labels, "y_score")
    if len(rows.classes) <= 2:
        greater = int(rows.classes.argmax())
        column = rows.scores if scores.ndim == 1 else rows.scores[:, greater]
        return roc_area(*rank_sides(column, rows.weights, rows.true == greater), max_fpr or 1)
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr') for more than two classes.")
    if max_fpr not in (None, 1):
        raise ValueError("max_fpr is only available for two classes.")
    if fault := unnormalised_row(scores):
        raise ValueError(f"Multiclass y_score must be probabilities that sum to 1, but {fault}.")
    if multi_class == "ovo":
        check_option("With multi_class='ovo', average", average, ("macro", "weighted"))
        return one_vs_one(rows, average)
    check_option("With multi_class='ovr', average", average, ("macro", "weighted", "micro", None))
    return one_vs_rest(roc_area, rows, average)


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Return the mean, over the positive rows, of the precision at each one's score.

    With two classes `y_score` is the score of `pos_label`. With more it has a column for each
    sorted class, scored against the rest: `average` is "macro", "weighted", "micro", None, or
    "samples" for the mean of 1 / (rank of the true class within its row).
    """
    check_option("average", average, _AVERAGES)
    rows = encode_scored(y_true, as_scores(y_score, "y_score"), sample_weight, "y_score")
    if len(rows.classes) <= 2 and rows.scores.shape[1:] in ((), (2,)):
        return precision_area(*rank_binary(rows, pos_label))
    if pos_label != 1:
        raise ValueError("pos_label is only available for two classes.")
    rows = match_columns(rows, None, "y_score")
    if average == "samples":
        own = np.take_along_axis(rows.scores, rows.true[:, None], axis=1)
        return float(np.average(1 / (rows.scores >= own).sum(axis=1), weights=rows.weights))
    return one_vs_rest(precision_area, rows, average)


def roc_area(positives: Ranked, negatives: Ranked, max_fpr: float = 1) -> float:
    """The formula of `roc_auc_score` for two classes."""
    if positives.total == 0 or negatives.total == 0:
        warn(
            UndefinedMetricWarning,
            "ROC AUC is nan: y_true has only one class, or lacks one of labels.",
        )
        return math.nan
    area = 0.0
    for height, _, fp, fp_above in count_steps(positives, negatives):
        # A step climbs in a straight line from `start` to `end`, and adds the area to its right.
        start, end = fp_above / negatives.total, fp / negatives.total
        if max_fpr == 1:
            width = 1 - (start + end) / 2
        else:
            run = np.clip(max_fpr, start, end) - start
            width = np.maximum(max_fpr - end, 0) + run**2 / np.where(run > 0, 2 * (end - start), 1)
        area += float((height * width).sum())
    area = min(area / positives.total, max_fpr)
    if max_fpr == 1:
        return float(area)
    chance = max_fpr**2 / 2  # McClish's correction maps chance to 0.5 and perfection to 1.
    return float((1 + (area - chance) / (max_fpr - chance)) / 2)


def precision_area(positives: Ranked, negatives: Ranked) -> float:
    """The formula of `average_precision_score` for two classes."""
    if positives.total == 0:
        warn(
            UndefinedMetricWarning, "No positive class found in y_true, so average precision is 0."
        )
        return 0.0
    steps = count_steps(positives, negatives)
    area = sum((height * (tp / (tp + fp))).sum() for height, tp, fp, _ in steps)
    return min(float(area / positives.total), 1.0)


def one_vs_rest(area: Callable[[Ranked, Ranked], float], rows: Scored, average: str | None) -> Any:
    """Average `area` over the classes, each against all others."""
    classes, true, scores, weights, _ = rows
    if average == "micro":
        is_positive = true[:, None] == np.arange(len(classes))
        weights = None if weights is None else weights.repeat(len(classes))
        return area(*rank_sides(scores.ravel(), weights, is_positive.ravel()))
    support = np.bincount(true, weights, len(classes))
    codes = np.flatnonzero(support) if average == "weighted" else np.arange(len(classes))
    areas = np.array([area(*rank_sides(scores[:, code], weights, true == code)) for code in codes])
    if average is None:
        return areas
    return float(np.average(areas, weights=support[codes] if average == "weighted" else None))


def one_vs_one(rows: Scored, average: str | None) -> float:
    """Average over ordered pairs of the classes that occur (Hand and Till, 2001)."""
    _, true, scores, weights, _ = rows
    sizes = np.bincount(true)
    groups = np.split(true.argsort(kind="stable"), sizes.cumsum()[:-1])
    members = {int(code): groups[code] for code in np.flatnonzero(sizes)}
    if len(members) == 1:
        warn(UndefinedMetricWarning, "ROC AUC is nan: y_true has only one class.")
        return math.nan
    areas, supports = [], []
    for code in members:
        column = np.ascontiguousarray(scores[:, code])
        sides = {
            other: rank(column[group], None if weights is None else weights[group])
            for other, group in members.items()
        }
        positives = sides.pop(code)
        for negatives in sides.values():
            areas.append(roc_area(positives, negatives))
            supports.append(positives.total + negatives.total)
    return float(np.average(areas, weights=supports if average == "weighted" else None))
