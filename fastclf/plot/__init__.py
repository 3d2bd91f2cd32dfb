"""Plots. Each draws on `ax`, or on a new figure, and returns the axes. They need matplotlib."""

from fastclf.plot._bars import comparison, importances
from fastclf.plot._boundary import decision_boundary
from fastclf.plot._confusion import confusion_matrix
from fastclf.plot._learning import learning_curve, validation_curve
from fastclf.plot._ranking import precision_recall, roc
from fastclf.plot._report import report
from fastclf.plot._tree import tree

__all__ = [
    "comparison",
    "confusion_matrix",
    "decision_boundary",
    "importances",
    "learning_curve",
    "precision_recall",
    "report",
    "roc",
    "tree",
    "validation_curve",
]
