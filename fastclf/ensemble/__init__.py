"""Forests and gradient boosting."""

from fastclf.ensemble.boosting import HistGradientBoostingClassifier
from fastclf.ensemble.forest import RandomForestClassifier

__all__ = ["HistGradientBoostingClassifier", "RandomForestClassifier"]
