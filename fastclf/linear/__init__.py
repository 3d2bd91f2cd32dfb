"""Linear classifiers."""

from fastclf.linear.perceptron import Perceptron
from fastclf.linear.sgd import SGDClassifier

__all__ = ["Perceptron", "SGDClassifier"]
