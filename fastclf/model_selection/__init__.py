"""Splitting data, estimating performance and choosing parameters."""

from fastclf.model_selection.cross_val import cross_val_predict, cross_val_score
from fastclf.model_selection.evaluation import Evaluation, evaluate, evaluate_fitted
from fastclf.model_selection.holdout import train_test_split, train_validation_test_split
from fastclf.model_selection.search import GridSearchCV, RandomizedSearchCV
from fastclf.model_selection.splitters import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

__all__ = [
    "Evaluation",
    "GridSearchCV",
    "GroupKFold",
    "KFold",
    "LeaveOneOut",
    "RandomizedSearchCV",
    "ShuffleSplit",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "cross_val_predict",
    "cross_val_score",
    "evaluate",
    "evaluate_fitted",
    "train_test_split",
    "train_validation_test_split",
]
