"""Decision trees."""

from fastclf.tree.classifier import DecisionTreeClassifier
from fastclf.tree.cv import DecisionTreeClassifierCV

__all__ = ["DecisionTreeClassifier", "DecisionTreeClassifierCV"]
