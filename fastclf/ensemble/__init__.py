"""Forests and gradient boosting."""

from fastclf.ensemble.forest import RandomForestClassifier

__all__ = ["RandomForestClassifier"]
