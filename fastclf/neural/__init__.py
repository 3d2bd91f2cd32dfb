"""Neural networks."""

from fastclf.neural.classifier import MLPClassifier

__all__ = ["MLPClassifier"]
