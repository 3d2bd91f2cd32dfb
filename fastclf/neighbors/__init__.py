"""Exact nearest neighbours."""

from fastclf.neighbors.classifier import KNeighborsClassifier

__all__ = ["KNeighborsClassifier"]
