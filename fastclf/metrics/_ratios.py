"""Precision, recall and their relatives. All take the parameters of `precision_score`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastclf.metrics._averaging import (
    FALSE_NEGATIVE_RATE,
    FALSE_POSITIVE_RATE,
    PRECISION,
    RECALL,
    SPECIFICITY,
    Ratio,
    choose_classes,
    f_ratio,
    ratio_score,
)
from fastclf.metrics._counts import count_classes, encode_predictions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _score(
    ratio: Ratio,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike | None,
    pos_label: Any,
    average: str | None,
    sample_weight: ArrayLike | None,
    zero_division: str | float,
) -> Any:
    counts = count_classes(encode_predictions(y_true, y_pred, sample_weight))
    return ratio_score(
        ratio, choose_classes(counts, labels, pos_label, average), average, zero_division
    )


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return TP / (TP + FP): the share of predicted positives that are right.

    `average="binary"` scores the class `pos_label`. Otherwise each class of `labels` (by default
    all, sorted) is scored against the rest: None returns the array, "macro" its mean, "weighted"
    its mean by true class size, and "micro" the ratio of the summed counts.

    `zero_division` stands for 0 / 0: 0, 1, nan (left out of averages) or "warn" (0 and a warning).
    """
    return _score(
        PRECISION, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
    )


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return TP / (TP + FN): the share of positives that are found.

    The parameters are those of `precision_score`.
    """
    return _score(RECALL, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return TN / (TN + FP): the share of negatives that are cleared.

    The parameters are those of `precision_score`.
    """
    return _score(
        SPECIFICITY, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
    )


def false_positive_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return FP / (FP + TN): the share of negatives that raise a false alarm.

    The parameters are those of `precision_score`.
    """
    return _score(
        FALSE_POSITIVE_RATE,
        y_true,
        y_pred,
        labels,
        pos_label,
        average,
        sample_weight,
        zero_division,
    )


def false_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return FN / (FN + TP): the share of positives that are missed.

    The parameters are those of `precision_score`.
    """
    return _score(
        FALSE_NEGATIVE_RATE,
        y_true,
        y_pred,
        labels,
        pos_label,
        average,
        sample_weight,
        zero_division,
    )


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return the harmonic mean of precision and recall.

    The parameters are those of `precision_score`.
    """
    return _score(
        f_ratio(1), y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
    )


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """Return the F-score in which recall counts `beta` times as much as precision.

    The other parameters are those of `precision_score`.
    """
    return _score(
        f_ratio(beta), y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
    )
