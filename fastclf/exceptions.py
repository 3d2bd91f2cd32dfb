"""fastclf's errors and warnings. Handlers and filters for scikit-learn's namesakes catch them."""

import sys
import warnings
from functools import cache
from typing import Any, TypeVar

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "FileWarning",
    "FitFailedWarning",
    "InvalidParameterError",
    "NotFittedError",
    "UndefinedMetricWarning",
]

Problem = TypeVar("Problem", bound=Exception)


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before `fit`."""


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a value or type that is not supported."""


class ConvergenceWarning(UserWarning):
    """Training ended before its stopping rule was met."""


class DataConversionWarning(UserWarning):
    """Input was reshaped in a way that the caller may not expect."""


class FileWarning(UserWarning):
    """A table file was read in a way that its author may not have meant."""


class FitFailedWarning(RuntimeWarning):
    """A model failed in some folds, which got the `error_score`."""


class UndefinedMetricWarning(UserWarning):
    """A metric has no value on this data, and a stand-in was returned."""


def compatible(kind: type[Problem]) -> type[Problem]:
    """`kind`, which is also scikit-learn's class of that name if the program has loaded it."""
    namesake = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    ours: type = kind
    return kind if namesake is None else _join(ours, namesake)


def warn(kind: type[Warning], message: str) -> None:
    """Warn, pointing at the first caller outside fastclf."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastclf."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, compatible(kind), stacklevel=level)


@cache
def _join(ours: type, theirs: type) -> Any:
    members = {"__module__": __name__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)
