"""The loss of predicted probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._labels import BLOCK_ROWS
from fastclf.exceptions import warn
from fastclf.metrics._inputs import check_option
from fastclf.metrics._scores import (
    Scored,
    as_scores,
    check_cells,
    encode_scored,
    match_columns,
    unnormalised_row,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | None = None,
) -> float:
    """Return the mean, or the sum if `normalize` is false, of -ln(probability of the true class).

    The columns of `y_proba` follow `labels`, by default the sorted classes of `y_true`. A vector
    holds the probability of the greater of two labels. Probabilities are kept one machine epsilon
    of their dtype away from 0 and 1. `y_pred` is scikit-learn's older name for `y_proba`.
    """
    check_option("normalize", normalize, (True, False))
    given = y_pred if y_proba is None else y_proba
    if given is None or (y_proba is not None and y_pred is not None):
        raise ValueError("Pass the probabilities once, as y_proba or under its older name y_pred.")
    proba = as_scores(given, "y_proba")
    if proba.min(initial=0) < 0 or proba.max(initial=0) > 1:
        check_cells((proba >= 0) & (proba <= 1), proba, "y_proba must lie between 0 and 1")
    rows = match_columns(encode_scored(y_true, proba, sample_weight, "y_proba"), labels, "y_proba")
    if proba.ndim == 2 and (fault := unnormalised_row(proba)):
        warn(UserWarning, f"The y_proba values do not sum to one: {fault}.")
    total = len(rows.true) if rows.weights is None else rows.weights.sum()
    return float(_summed_log_loss(rows) / (total if normalize else 1))


def _summed_log_loss(rows: Scored) -> float:
    total = 0.0
    for start in range(0, len(rows.true), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        losses = row_log_losses(rows.true[block], rows.scores[block])
        total += (losses if rows.weights is None else losses * rows.weights[block]).sum()
    return total


def row_log_losses(true: NDArray[np.int32], proba: NDArray[Any]) -> NDArray[np.float64]:
    """The formula of `log_loss` for each row."""
    eps = float(np.finfo(proba.dtype if proba.dtype.kind == "f" else np.float64).eps)
    if proba.ndim == 1:
        own = np.abs(proba.astype(np.float64) + (true - 1))  # p for class 1, 1 - p for class 0
    else:
        own = proba[np.arange(len(true)), true].astype(np.float64)
    return -np.log(own.clip(eps, 1 - eps))
