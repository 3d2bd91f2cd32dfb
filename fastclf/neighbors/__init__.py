"""Exact nearest neighbours."""

from fastclf.neighbors.classifier import KNeighborsClassifier
from fastclf.neighbors.classifier_cv import KNeighborsClassifierCV
from fastclf.neighbors.nca import NeighborhoodComponentsAnalysis

__all__ = ["KNeighborsClassifier", "KNeighborsClassifierCV", "NeighborhoodComponentsAnalysis"]
