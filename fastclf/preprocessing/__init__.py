"""Preparing tables for a model, and finding out which columns matter."""

from fastclf.preprocessing.encoder import TableEncoder
from fastclf.preprocessing.kinds import column_kinds

__all__ = ["TableEncoder", "column_kinds"]
