"""Linear classifiers."""

from fastclf.linear.logistic import LogisticRegression
from fastclf.linear.perceptron import Perceptron
from fastclf.linear.sgd import SGDClassifier
from fastclf.linear.svc import LinearSVC

__all__ = ["LinearSVC", "LogisticRegression", "Perceptron", "SGDClassifier"]
