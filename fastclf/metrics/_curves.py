"""The ROC and precision-recall curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._labels import codes_in
from fastclf.exceptions import UndefinedMetricWarning, warn
from fastclf.metrics._inputs import brief, check_option, positive_class
from fastclf.metrics._ranking import Ranked, count_thresholds, rank_sides
from fastclf.metrics._scores import Scored, as_scores, encode_scored

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Curve = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[Any]]


def rank_binary(rows: Scored, pos_label: Any) -> tuple[Ranked, Ranked]:
    """Sort the rows of class `pos_label`, and all the others, by their one score."""
    if rows.scores.ndim != 1:
        raise ValueError(
            f"y_score should be a 1d array, got shape {rows.scores.shape}. Pass the column of "
            "the positive class, such as y_score[:, 1]."
        )
    if pos_label is None:
        present = set(rows.classes.tolist())
        if not (present <= {0, 1} or present <= {-1, 1}):
            raise ValueError(
                f"y_true has the classes {brief(rows.classes)}; pass pos_label to say which is "
                "positive. It may be left out only for 0 and 1, or -1 and 1."
            )
        pos_label = 1
    code = codes_in(rows.classes, positive_class(pos_label, rows.classes))[0]
    return rank_sides(rows.scores, rows.weights, rows.true == code)


def _count(
    y_true: ArrayLike, y_score: ArrayLike, pos_label: Any, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.float64]]:
    rows = encode_scored(y_true, as_scores(y_score, "y_score"), sample_weight, "y_score")
    return count_thresholds(*rank_binary(rows, pos_label))


def _thin(is_needed: NDArray[np.bool_], *arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """Keep both ends of each array, and the inner points that are needed."""
    kept = np.concatenate([[True], is_needed, [True]]).nonzero()[0]
    return [array[kept] for array in arrays]


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> Curve:
    """Return false positive rates, true positive rates and the falling thresholds that give them.

    A row is predicted `pos_label` when its score is at least the threshold; the first threshold
    is infinite. `drop_intermediate` omits points that lie midway between their neighbours.
    """
    check_option("drop_intermediate", drop_intermediate, (True, False))
    thresholds, tp, fp = _count(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and len(thresholds) > 2:
        thresholds, tp, fp = _thin(_bends(tp) | _bends(fp), thresholds, tp, fp)
    return _rate(fp, "false"), _rate(tp, "true"), np.concatenate([[np.inf], thresholds[::-1]])


def _bends(counts: NDArray[np.float64]) -> NDArray[np.bool_]:
    steps = np.diff(counts)
    return steps[1:] != steps[:-1]


def _rate(counts: NDArray[np.float64], kind: str) -> NDArray[np.float64]:
    if counts[0] == 0:
        side = "positive" if kind == "true" else "negative"
        warn(
            UndefinedMetricWarning,
            f"No {side} samples in y_true, so the {kind} positive rate is nan.",
        )
        return np.full(len(counts) + 1, np.nan)
    rate = np.zeros(len(counts) + 1)
    np.divide(counts[::-1], counts[0], out=rate[1:])
    return rate


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> Curve:
    """Return precisions, recalls and the rising thresholds that give them.

    A row is predicted `pos_label` when its score is at least the threshold. A last point of
    precision 1 and recall 0 has no threshold. `drop_intermediate` omits points whose neighbours
    both have the same recall.
    """
    check_option("drop_intermediate", drop_intermediate, (True, False))
    thresholds, tp, fp = _count(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and len(thresholds) > 2:
        thresholds, tp, fp = _thin(tp[2:] != tp[:-2], thresholds, tp, fp)
    precision, recall = np.ones(len(tp) + 1), np.zeros(len(tp) + 1)
    np.divide(tp, np.add(tp, fp, out=fp), out=precision[:-1])
    if tp[0] == 0:
        warn(
            UndefinedMetricWarning,
            "No positive class found in y_true, so recall is 1 at every threshold.",
        )
        recall[:-1] = 1
    else:
        np.divide(tp, tp[0], out=recall[:-1])
    return precision, recall, thresholds
