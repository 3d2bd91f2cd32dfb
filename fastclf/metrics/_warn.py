"""Warnings that point at the user's line."""

import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    """Warn that a metric has no value on this data."""
    # A program that filters scikit-learn's category has imported it, and its filter should hold.
    exceptions = sys.modules.get("sklearn.exceptions")
    warn(message, getattr(exceptions, "UndefinedMetricWarning", UserWarning))
