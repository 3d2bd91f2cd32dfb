"""Decision trees."""

from fastclf.tree.classifier import DecisionTreeClassifier

__all__ = ["DecisionTreeClassifier"]
