"""Columns that models see as positions in a list of values: categories, times and huge integers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects

# float64 holds every integer up to here, and float32 up to the second.
EXACT_IN_FLOAT64 = 2**53
_EXACT_IN_FLOAT32 = 2**24
_AMBIGUOUS = -1


@dataclass
class Levels:
    """A column whose values are encoded as their positions in `values`.

    Categories have an object array of str, int, float or bool, and an unseen one is missing.
    Times and huge integers, which a float would round, have a sorted array of their own type: a
    new value takes the position of the first level that is not smaller.

    A model that takes distances needs them `measured` instead: times become seconds, huge integers
    are left as numbers, and an unseen unordered category gets a position that no level has.
    """

    values: Array
    ordered: bool
    measured: bool = False

    @classmethod
    def learn(cls, column: Column, measured: bool = False) -> "Levels | None":
        """None for a column that is fine as floats."""
        holds = column.holds()
        if holds == "text" and not column.is_category and column.spells_dates():
            holds = "dates"
        if column.is_category or holds == "text":
            values = list(dict.fromkeys(map(_plain, column.factorized()[0])))
            if not column.is_ordered:
                values.sort(key=lambda value: (isinstance(value, str), value))
            return cls(objects(values), column.is_ordered, measured)
        if holds != "numbers":
            if measured:
                return cls(column.times(holds)[:0].copy(), ordered=True, measured=True)
            times = np.unique(column.times(holds))
            return cls(times[~np.isnat(times)], ordered=True)
        if measured:
            return None
        integers = column.values if column.codes is None else np.array(column.values.tolist())
        return cls(np.unique(integers), ordered=True) if has_huge_integers(integers) else None

    def encode(self, column: Column) -> Array:
        """One position per row, as a float; NaN where missing."""
        dtype = np.float32 if len(self.values) < _EXACT_IN_FLOAT32 else np.float64
        kind = self.values.dtype.kind
        if kind in "mM":
            times = column.times("dates" if kind == "M" else "durations")
            if self.measured:
                return _seconds(times)
            return np.where(np.isnat(times), np.nan, self.values.searchsorted(times)).astype(dtype)
        if kind != "O" and column.values.dtype == self.values.dtype:
            return self.values.searchsorted(column.values).astype(dtype)
        distinct, codes = column.factorized()
        if kind == "O":
            table = [self._find(_plain(value), column.label) for value in distinct]
        else:
            column.numbers()  # for its error on text
            # As Python objects, integers and floats compare exactly.
            exact = objects([_spelled(v) if isinstance(v, str) else v for v in distinct])
            table = self.values.astype(object).searchsorted(exact).tolist()
        return np.array([*table, np.nan], dtype)[codes]

    def _find(self, value: Any, label: str) -> float:
        """A reader may make 1 of "1" in one file and not in the next, so look for both.

        Text that is no level may still be one in another letter case.
        """
        position = self.positions.get(value)
        if position is None and isinstance(value, str):
            spelled = _spelled(value)
            position = None if spelled is value else self.positions.get(spelled)
            if position is None and (spelled is value or isinstance(spelled, bool)):
                position = self._folded.get(value.strip().casefold())
        elif position is None:
            position = self._spellings.get(value)
        if position == _AMBIGUOUS:
            meant = [level for level in self.values if _spelled(str(level)) == value]
            raise ValueError(f"{value!r} in {label} could be any of {meant}. Pass it as text.")
        unseen = len(self.values) if self.measured and not self.ordered else np.nan
        return unseen if position is None else position

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values)}

    @cached_property
    def _spellings(self) -> dict[Any, int]:
        found: dict[Any, int] = {}
        for position, level in enumerate(self.values):
            if isinstance(level, str) and (value := _spelled(level)) is not level:
                found[value] = _AMBIGUOUS if value in found else position
        return found

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for position, level in enumerate(self.values):
            if isinstance(level, str):
                key = level.strip().casefold()
                found[key] = None if key in found else position
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values, "ordered": self.ordered, "measured": self.measured}


def has_huge_integers(values: Array) -> bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return max(-int(values.min()), int(values.max())) > EXACT_IN_FLOAT64


def _seconds(times: Array) -> Array:
    """Durations, or dates since 1970, with NaN for NaT. The unit of `times` does not matter."""
    whole = times.astype(f"{times.dtype.char}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")


def _plain(value: Any) -> Any:
    """A level as a built-in scalar, so that every library's form of it is equal."""
    if isinstance(value, (np.number, np.bool_)):
        value = value.item()
    return value if isinstance(value, (int, float)) else str(value)


def _spelled(text: str) -> Any:
    """The number or truth value that `text` spells, or else `text` itself."""
    for read in (int, float, lambda word: {"true": True, "false": False}[word.lower()]):
        try:
            return read(text)
        except (ValueError, KeyError):
            continue
    return text
