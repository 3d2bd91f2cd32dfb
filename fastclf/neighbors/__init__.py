"""Exact nearest neighbours."""

from fastclf.neighbors.classifier import KNeighborsClassifier
from fastclf.neighbors.classifier_cv import KNeighborsClassifierCV

__all__ = ["KNeighborsClassifier", "KNeighborsClassifierCV"]
