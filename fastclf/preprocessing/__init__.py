"""Preparing tables for a model, and finding out which columns matter."""

from fastclf.preprocessing.encoder import TableEncoder
from fastclf.preprocessing.kinds import column_kinds
from fastclf.preprocessing.permutation import permutation_importance
from fastclf.preprocessing.selection import SelectKBest, chi2, f_classif, mutual_info_classif
from fastclf.preprocessing.summary import describe

__all__ = [
    "SelectKBest",
    "TableEncoder",
    "chi2",
    "column_kinds",
    "describe",
    "f_classif",
    "mutual_info_classif",
    "permutation_importance",
]
