"""Checks of scores and probabilities, and the matching of their columns to classes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._labels import as_labels, as_numbers, as_weights, encode_labels, recode
from fastclf.exceptions import warn
from fastclf.metrics._inputs import as_classes, brief, check_lengths, drop_absent, positions_in

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastclf.metrics._inputs import Weights


class Scored(NamedTuple):
    """Rows with their true class, as an index into `classes`, and a score or a row of scores."""

    classes: NDArray[Any]
    true: NDArray[np.int32]
    scores: NDArray[Any]
    weights: Weights
    all_labels: NDArray[Any]  # y_true before the rows of weight zero were left out.


def as_scores(y_score: ArrayLike, name: str) -> NDArray[Any]:
    """Return finite scores in their own dtype: a vector, or a matrix of two or more columns."""
    scores = as_numbers(y_score, name)
    if scores.ndim not in (1, 2) or scores.shape[1:] == (0,):
        raise ValueError(
            f"{name} must have a score, or a score per class, in each row; "
            f"got shape {scores.shape}."
        )
    if scores.dtype.kind == "f":
        check_cells(np.isfinite(scores), scores, f"{name} must be finite")
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


def check_cells(is_valid: NDArray[np.bool_], scores: NDArray[Any], rule: str) -> None:
    """Name the first row of `scores` that breaks `rule`."""
    if not is_valid.all():
        cell = np.unravel_index(is_valid.argmin(), is_valid.shape)
        raise ValueError(f"{rule}, but row {cell[0]} holds {scores[cell]}.")


def unnormalised_row(matrix: NDArray[Any]) -> str | None:
    """Describe the first row that does not sum to 1, if there is one."""
    # Probabilities often pass through float32 on their way here, whatever their dtype is now.
    tolerance = math.sqrt(np.finfo(np.float16 if matrix.dtype == np.float16 else np.float32).eps)
    sums = np.einsum("ij->i", matrix, dtype=np.result_type(matrix, np.float32))
    if 1 - tolerance <= sums.min() and sums.max() <= 1 + tolerance:
        return None
    row = int((abs(sums - 1) > tolerance).argmax())
    return f"row {row} sums to {sums[row]:.6g}"


def encode_scored(
    y_true: ArrayLike, scores: NDArray[Any], sample_weight: ArrayLike | None, name: str
) -> Scored:
    """Check and encode the rows of positive weight. The classes are sorted."""
    labels = as_labels(y_true, "y_true")
    check_lengths(labels, scores, name)
    true, scores, weights = drop_absent(labels, scores, as_weights(sample_weight, len(labels)))
    return Scored(*encode_labels(true), scores, weights, labels)


def match_columns(rows: Scored, labels: ArrayLike | None, name: str) -> Scored:
    """Order the classes as the columns are. A vector is the column of the greater of two."""
    classes = rows.classes if labels is None else as_classes(labels, rows.classes)
    n_columns = rows.scores.shape[1] if rows.scores.ndim == 2 else 2
    if labels is None and len(classes) < n_columns:
        # A class with only weightless rows may still have a column, and those rows name it.
        classes, _ = encode_labels(rows.all_labels)
    if len(classes) != n_columns:
        raise ValueError(
            f"{name} of shape {rows.scores.shape} stands for {n_columns} classes, but "
            f"{'y_true' if labels is None else 'labels'} has {len(classes)}: {brief(classes)}. "
            "Each class needs a column, and each column a class in y_true or labels."
        )
    if classes is rows.classes:
        return rows
    if rows.scores.ndim == 1 and classes[0] > classes[1]:
        classes = classes[::-1]
        warn(
            UserWarning,
            f"A 1-D {name} belongs to the greater label, {classes.item(1)!r}, whatever the order "
            "of labels. Pass a column per class to follow that order.",
        )
    true = recode(rows.true.copy(), positions_in(classes, rows.classes))
    return rows._replace(classes=classes, true=true)
