"""The confusion matrix, and the cost of its cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._labels import as_cost, codes_in, recode
from fastclf.exceptions import warn
from fastclf.metrics._counts import count_pairs, encode_predictions
from fastclf.metrics._inputs import as_classes, brief, check_option, positions_in

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_MAX_CLASSES = 1 << 15  # A matrix of 8 GiB.


class ConfusionMatrix(np.ndarray[Any, np.dtype[Any]]):
    """An array of true classes (rows) by predicted classes (columns) that prints its `labels`.

    Copies and pickles keep the labels. Slices, transposes and results of arithmetic may no longer
    match them, so these have none and print as plain arrays.
    """

    labels: NDArray[Any] | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_labels, (np.asarray(self), self.labels)

    def copy(self, order: Any = "C") -> ConfusionMatrix:
        """Return a copy with the same labels."""
        return _with_labels(super().copy(order), self.labels)

    def __copy__(self) -> ConfusionMatrix:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> ConfusionMatrix:
        return self.copy("K")

    # np.sort and np.partition call these on a copy, whose cells then leave their labels.
    def sort(self, *args: Any, **kwargs: Any) -> None:
        """Sort in place and drop the labels."""
        super().sort(*args, **kwargs)
        self.labels = None

    def partition(self, *args: Any, **kwargs: Any) -> None:
        """Partition in place and drop the labels."""
        super().partition(*args, **kwargs)
        self.labels = None

    def __str__(self) -> str:
        return self._table() or str(np.asarray(self))

    def __repr__(self) -> str:
        return self._table() or repr(np.asarray(self))

    def _table(self) -> str | None:
        if self.labels is None or self.shape != (len(self.labels),) * 2:
            return None
        options = np.get_printoptions()
        edge, shown = options["edgeitems"], np.arange(len(self))
        is_cut = self.size > options["threshold"] and len(self) > 2 * edge
        if is_cut:
            shown = np.r_[shown[:edge], shown[len(self) - edge :]]
        names = [str(label) for label in self.labels[shown]]
        rows = [["true \\ predicted", *names]]
        for name, values in zip(names, self[np.ix_(shown, shown)].tolist(), strict=True):
            rows.append([name, *(f"{v:.6g}" if isinstance(v, float) else str(v) for v in values)])
        if is_cut:
            rows = [[*row[: edge + 1], "...", *row[edge + 1 :]] for row in rows]
            rows.insert(edge + 1, ["..."] * len(rows[0]))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _with_labels(table: NDArray[Any], labels: NDArray[Any] | None) -> ConfusionMatrix:
    matrix = table.view(ConfusionMatrix)
    matrix.labels = labels
    return matrix


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> ConfusionMatrix:
    """Count the rows of each true class (matrix row) and predicted class (matrix column).

    `labels` picks and orders the classes; by default they are all that occur, sorted. `normalize`
    divides by the sum of each row ("true"), of each column ("pred") or of the matrix ("all").
    """
    check_option("normalize", normalize, ("true", "pred", "all", None))
    present, true, predicted, weights = encode_predictions(y_true, y_pred, sample_weight)
    classes = present if labels is None else as_classes(labels, present)
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"A confusion matrix takes at most {_MAX_CLASSES} classes, got {len(classes)}. "
            "Pass labels to pick some, or use classification_report."
        )
    if labels is None:
        table = count_pairs(true, predicted, (len(classes), len(classes)), weights)
        if len(classes) == 1:
            warn(
                UserWarning,
                "A single label was found, so the matrix is 1 x 1. Pass labels to list them all.",
            )
    else:
        # Classes that are not listed are counted in a first row and column, which are cut off.
        positions, size = codes_in(classes, present) + 1, len(classes) + 1
        table = count_pairs(
            recode(true, positions), recode(predicted, positions), (size, size), weights
        )
        if not table[1:].any():
            raise ValueError(f"At least one of labels {brief(classes)} must be in y_true.")
        table = table[1:, 1:].copy()
    if normalize is not None:
        sums = table.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
        table = table / np.where(sums > 0, sums, 1)
    elif sample_weight is not None and np.asarray(sample_weight).dtype.kind in "biu":
        table = table.astype(np.int64)
    return _with_labels(table, classes)


def expected_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    cost: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean of `cost[true, predicted]` over the rows.

    `labels` names the rows and columns of `cost`; by default they are the classes that occur,
    sorted. Pass it when the data may lack a class.
    """
    present, true, predicted, weights = encode_predictions(y_true, y_pred, sample_weight)
    classes = present if labels is None else as_classes(labels, present)
    positions = positions_in(classes, present)
    try:
        costs = as_cost(cost, len(classes))
    except ValueError as error:
        raise ValueError(f"{error} Its labels are taken to be {brief(classes)}.") from None
    table = count_pairs(true, predicted, (len(present), len(present)), weights)
    return float((table * costs[np.ix_(positions, positions)]).sum() / table.sum())
