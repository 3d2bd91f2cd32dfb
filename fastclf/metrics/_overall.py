"""Scores of predicted labels that treat all classes alike."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fastclf.exceptions import UndefinedMetricWarning, warn
from fastclf.metrics._averaging import divide
from fastclf.metrics._counts import ClassCounts, count_classes, encode_predictions, sum_of_others
from fastclf.metrics._inputs import check_option, check_predictions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastclf.metrics._inputs import Weights


def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of rows predicted rightly, or their number if `normalize` is false."""
    true, predicted, weights = check_predictions(y_true, y_pred, sample_weight)
    return _share(true == predicted, weights, normalize)


def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of rows predicted wrongly, or their number if `normalize` is false."""
    true, predicted, weights = check_predictions(y_true, y_pred, sample_weight)
    return _share(true != predicted, weights, normalize)


def _share(chosen: NDArray[np.bool_], weights: Weights, normalize: bool) -> float:
    check_option("normalize", normalize, (True, False))
    if weights is None:
        return float(np.count_nonzero(chosen) / (len(chosen) if normalize else 1))
    return float((weights * chosen).sum() / (weights.sum() if normalize else 1))


def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
) -> float:
    """Return the mean recall of the classes in `y_true`; `adjusted` makes chance score 0."""
    check_option("adjusted", adjusted, (True, False))
    counts = count_classes(encode_predictions(y_true, y_pred, sample_weight))
    occurs = counts.support > 0
    if not occurs.all():
        warn(UserWarning, "y_pred contains classes not in y_true; they have no recall to average.")
    recalls = counts.tp[occurs] / counts.support[occurs]
    if not adjusted:
        return float(recalls.mean())
    if len(recalls) == 1:
        warn(
            UndefinedMetricWarning,
            "Adjusted balanced accuracy is undefined when y_true has one class.",
        )
        return math.nan
    return float((recalls.sum() - 1) / (len(recalls) - 1))


def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the correlation of true and predicted labels; 0 if either is constant."""
    return float(correlation(count_classes(encode_predictions(y_true, y_pred, sample_weight))))


def correlation(counts: ClassCounts) -> NDArray[np.float64]:
    """The formula of `matthews_corrcoef`: covariances of the one-hot labels, summed by class."""
    # As shares of the total, the products neither overflow nor depend on the weights' scale.
    total = counts.support.sum(-1, keepdims=True)
    tp, fp, fn = counts.tp / total, counts.fp / total, counts.fn / total
    not_true, not_predicted = sum_of_others(tp + fn), sum_of_others(tp + fp)
    variances = ((tp + fn) * not_true).sum(-1) * ((tp + fp) * not_predicted).sum(-1)
    covariance = (tp * not_true - (tp + fn) * fp).sum(-1)
    return divide(covariance, np.sqrt(variances), 0.0).clip(-1, 1)
