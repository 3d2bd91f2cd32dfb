"""What estimators that wrap another one share."""

import copy
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator, is_estimator
from fastclf._core.params import Rule

Method = TypeVar("Method", bound=Callable[..., Any])

ESTIMATOR = Rule("an estimator", lambda v: is_estimator(v) and hasattr(v, "fit"))


def available_if(check: Callable[[Any], object]) -> Callable[[Method], Method]:
    """Hide a method while `check(self)` raises AttributeError, as callers choose by `hasattr`."""

    class Conditional:
        def __init__(self, method: Any) -> None:
            self.method, self.__doc__ = method, method.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self.method
            check(instance)
            return MethodType(self.method, instance)

    return cast(Any, Conditional)


def delegated(name: str) -> Callable[..., Array]:
    """A `Wrapper`'s method that is the inner model's, and exists only if that one does."""

    def method(self: "Wrapper", X: Any) -> Array:
        return getattr(self._inner(), name)(X)

    def check(self: "Wrapper") -> object:
        return getattr(self._inner() if self.__sklearn_is_fitted__() else self.estimator, name)

    method.__name__, method.__doc__ = name, f"The fitted model's `{name}`."
    return available_if(check)(method)


class Wrapper(Estimator):
    """Fits a copy of `estimator`, which then checks the input and knows the classes."""

    estimator: Any

    def _inner(self) -> Any:
        """The fitted copy."""
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        return self._inner().classes_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return self._inner().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._inner().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return copy.deepcopy(self.estimator.__sklearn_tags__())
