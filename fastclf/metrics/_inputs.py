"""Checks of the arguments that the metrics share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._labels import as_labels, as_weights, codes_in, encode_labels, label_family

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Weights = NDArray[np.float64] | None


def check_option(name: str, value: object, options: tuple[object, ...]) -> None:
    """Refuse a parameter whose value is not among `options`."""
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_lengths(y_true: NDArray[Any], other: NDArray[Any], name: str) -> None:
    """Refuse inputs that are empty or differ in length."""
    if len(y_true) != len(other):
        raise ValueError(f"y_true has {len(y_true)} rows, but {name} has {len(other)}.")
    if len(y_true) == 0:
        raise ValueError(f"y_true and {name} are empty; a metric needs at least one row.")


def check_same_family(y_true: NDArray[Any], other: NDArray[Any], name: str) -> None:
    """Refuse text beside numbers: "1" never equals 1, so every score would be silently off."""
    ours, theirs = y_true.item(0), other.item(0)
    if label_family(ours) != label_family(theirs):
        raise ValueError(
            f"y_true holds {label_family(ours)} such as {ours!r}, but {name} holds "
            f"{label_family(theirs)} such as {theirs!r}. Convert one of them."
        )


def drop_absent(
    first: NDArray[Any], second: NDArray[Any], weights: Weights
) -> tuple[NDArray[Any], NDArray[Any], Weights]:
    """Leave out the rows of weight zero."""
    if weights is None or weights.min() > 0:
        return first, second, weights
    rows = np.flatnonzero(weights > 0)
    return first[rows], second[rows], weights[rows]


def check_predictions(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any], Weights]:
    """Return the true labels, predicted labels and weights, checked against each other."""
    true, predicted = as_labels(y_true, "y_true"), as_labels(y_pred, "y_pred")
    check_lengths(true, predicted, "y_pred")
    check_same_family(true, predicted, "y_pred")
    return true, predicted, as_weights(sample_weight, len(true))


def as_classes(labels: ArrayLike, y_true: NDArray[Any], name: str = "labels") -> NDArray[Any]:
    """Check classes that the user lists, and return a copy in the user's order."""
    classes = as_labels(labels, name)
    if len(classes) == 0:
        raise ValueError(f"{name} is empty; it needs at least one class.")
    check_same_family(y_true, classes, name)
    distinct, codes = encode_labels(classes)
    if len(distinct) < len(classes):
        raise ValueError(f"{name} repeats {distinct.item(np.bincount(codes).argmax())!r}.")
    return classes.copy()


def positions_in(listed: NDArray[Any], present: NDArray[Any]) -> NDArray[np.int32]:
    """Return where each class of the data stands in `labels`, which must list them all."""
    positions = codes_in(listed, present)
    if positions.min() < 0:
        raise ValueError(f"labels lacks {brief(present[positions < 0])}, which the data holds.")
    return positions


def positive_class(pos_label: Any, classes: NDArray[Any]) -> NDArray[Any]:
    """Return `[pos_label]`. It may be absent from data of a single class, as in a small fold."""
    is_plausible = len(classes) == 1 and label_family(pos_label) == label_family(classes.item(0))
    if not is_plausible and pos_label not in classes.tolist():
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label: the classes are {brief(classes)}."
        )
    return as_labels([pos_label], "pos_label")


def brief(classes: NDArray[Any]) -> str:
    """List the first few classes for a message."""
    return f"[{', '.join(map(repr, classes[:6].tolist()))}{', ...' * (len(classes) > 6)}]"
