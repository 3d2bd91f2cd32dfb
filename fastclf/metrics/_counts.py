"""Counting of predicted labels. The formulas live elsewhere, so one count can serve many."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._labels import BLOCK_ROWS, as_labels, codes_in, encode_labels, recode
from fastclf.metrics._inputs import check_predictions, drop_absent

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastclf.metrics._inputs import Weights


class Predictions(NamedTuple):
    """True and predicted labels as indices into the sorted classes of both."""

    classes: NDArray[Any]
    true: NDArray[np.int32]
    predicted: NDArray[np.int32]
    weights: Weights


class ClassCounts(NamedTuple):
    """Each class against the rest: true and false positives, false and true negatives.

    Classes run along the last axis. Cross-validation puts folds and candidates before it.
    """

    classes: NDArray[Any]
    tp: NDArray[Any]
    fp: NDArray[Any]
    fn: NDArray[Any]
    tn: NDArray[Any]

    @classmethod
    def from_errors(
        cls, classes: NDArray[Any], tp: NDArray[Any], fp: NDArray[Any], fn: NDArray[Any]
    ) -> ClassCounts:
        """Add the true negatives."""
        return cls(classes, tp, fp, fn, np.maximum(sum_of_others(tp + fn) - fp, 0))

    @classmethod
    def from_table(cls, classes: NDArray[Any], table: NDArray[Any]) -> ClassCounts:
        """From confusion matrices in the last two axes."""
        errors = table * ~np.eye(len(classes), dtype=bool)
        return cls.from_errors(classes, table.diagonal(0, -2, -1), errors.sum(-2), errors.sum(-1))

    @property
    def support(self) -> NDArray[Any]:
        """The weight of each class in the true labels."""
        return self.tp + self.fn

    def select(self, classes: NDArray[Any]) -> ClassCounts:
        """Keep `classes`, in their order. Every row is a true negative of an unseen class."""
        index = codes_in(self.classes, classes)
        tp, fp, fn = (np.where(index < 0, 0, count[index]) for count in self[1:4])
        return ClassCounts(
            classes, tp, fp, fn, np.where(index < 0, self.support.sum(), self.tn[index])
        )


def encode_predictions(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> Predictions:
    """Check and encode the rows of positive weight."""
    y_true, y_pred, weights = drop_absent(*check_predictions(y_true, y_pred, sample_weight))
    true_classes, true = encode_labels(y_true)
    predicted_classes, predicted = encode_labels(y_pred)
    if y_true.dtype == y_pred.dtype and np.array_equal(true_classes, predicted_classes):
        return Predictions(true_classes, true, predicted, weights)
    # Joined as lists, since numpy's common type of int64 and uint64 would round them.
    classes, codes = encode_labels(as_labels(true_classes.tolist() + predicted_classes.tolist()))
    split = len(true_classes)
    return Predictions(
        classes, recode(true, codes[:split]), recode(predicted, codes[split:]), weights
    )


def count_pairs(
    rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int], weights: Weights
) -> NDArray[Any]:
    """Return the table of how often, or with what weight, each pair of codes occurs."""
    size = shape[0] * shape[1]
    step = max(BLOCK_ROWS, size)

    def count_block(start: int) -> NDArray[Any]:
        block = slice(start, start + step)
        cells = np.multiply(rows[block], shape[1], dtype=np.intp)
        cells += columns[block]
        return np.bincount(cells, None if weights is None else weights[block], size)

    table = count_block(0)
    for start in range(step, len(rows), step):
        table += count_block(start)
    return table.reshape(shape)


def count_classes(predictions: Predictions) -> ClassCounts:
    """Count each class against the rest, in memory linear in the number of classes."""
    classes, true, predicted, weights = predictions
    n_classes = len(classes)
    if n_classes**2 <= BLOCK_ROWS:  # A full matrix this small takes one pass instead of two.
        table = count_pairs(true, predicted, (n_classes, n_classes), weights)
        return ClassCounts.from_table(classes, table)
    is_right = true == predicted
    fn, tp = count_pairs(true, is_right, (n_classes, 2), weights).T
    fp = count_pairs(predicted, is_right, (n_classes, 2), weights)[:, 0]
    return ClassCounts.from_errors(classes, tp, fp, fn)


def sum_of_others(values: NDArray[Any]) -> NDArray[Any]:
    """Return `values.sum() - values` without the subtraction, which would lose tiny weights."""
    others = np.zeros_like(values)
    others[..., 1:] += values[..., :-1].cumsum(-1)
    others[..., :-1] += values[..., :0:-1].cumsum(-1)[..., ::-1]
    return others
