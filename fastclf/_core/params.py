"""Estimator parameters: each is declared once, as a dataclass field with its rule."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import numpy as np

from fastclf.exceptions import InvalidParameterError


class Rule:
    """The values that a parameter takes. `a | b` takes either's."""

    def __init__(self, description: str, accepts: Callable[[Any], bool]) -> None:
        self.description = description
        self.accepts = accepts

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. Got {value!r}."
            )


def param(default: Any, rule: Rule) -> Any:
    """A dataclass field that `fit` checks against `rule`."""
    return field(default=default, metadata={"rule": rule})


def is_integer(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def integer(low: int) -> Rule:
    return Rule(f"an integer of at least {low}", lambda v: is_integer(v) and low <= v < 2**63)


def real(low: float = -math.inf, high: float = math.inf, ends: str = "[)") -> Rule:
    """A number between low and high. `ends` says in interval notation which are included."""

    def accepts(v: Any) -> bool:
        return (
            (isinstance(v, (float, np.floating)) or is_integer(v))
            and (low <= v if ends[0] == "[" else low < v)
            and (v <= high if ends[1] == "]" else v < high)
        )

    return Rule(f"a number in {ends[0]}{low}, {high}{ends[1]}", accepts)


def fraction(ends: str = "(]") -> Rule:
    """A float between 0 and 1, for parameters where an integer means a count."""
    within = real(0, 1, ends)
    return Rule(
        f"a float in {ends[0]}0, 1{ends[1]}", lambda v: not is_integer(v) and within.accepts(v)
    )


def one_of(*options: str) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


NONE = Rule("None", lambda v: v is None)
BOOLEAN = Rule("True or False", lambda v: isinstance(v, (bool, np.bool_)))
VERBOSE = BOOLEAN | integer(0)
N_JOBS = NONE | Rule("an integer other than 0", lambda v: is_integer(v) and v != 0)
CLASS_WEIGHT = NONE | one_of("balanced") | Rule("a dict", lambda v: isinstance(v, Mapping))
CATEGORICAL_FEATURES = (
    NONE
    | one_of("from_dtype")
    | Rule(
        "a list of column names, positions or booleans",
        lambda v: hasattr(v, "__len__") and not isinstance(v, (str, Mapping)),
    )
)
RANDOM_STATE = (
    NONE
    | integer(0)
    | Rule(
        "a numpy RandomState or Generator",
        lambda v: isinstance(v, (np.random.RandomState, np.random.Generator)),
    )
)


def seed_from(random_state: Any) -> int:
    """A seed below 2^63 for a kernel. None draws from numpy's global state, like scikit-learn."""
    if is_integer(random_state):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(8), "little") >> 1
