"""Curves averaged over folds. Heights are averaged, as each fold's scores have their own scale."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf.metrics import precision_recall_curve, roc_curve


def mean_roc(folds: list[dict[str, Any]]) -> tuple[Array, Array]:
    curves = [roc_curve(**fold)[:2] for fold in folds]
    rates = np.unique(np.concatenate([x for x, _ in curves]))
    # A curve may rise straight up, so each rate gets the foot and the top of that step.
    feet = sum(np.interp(-rates, -x[::-1], y[::-1]) for x, y in curves)
    tops = sum(np.interp(rates, x, y) for x, y in curves)
    return rates.repeat(2), np.column_stack([feet, tops]).ravel() / len(curves)


def mean_precision_recall(folds: list[dict[str, Any]]) -> tuple[Array, Array]:
    curves = [precision_recall_curve(**fold)[:2] for fold in folds]
    recalls = np.unique(np.concatenate([recall for _, recall in curves]))[::-1]
    # The precision at the highest threshold that reaches each recall.
    heights = [p[np.searchsorted(-recall, -recalls, "right") - 1] for p, recall in curves]
    return np.mean(heights, axis=0), recalls
