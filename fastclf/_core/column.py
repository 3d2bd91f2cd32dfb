"""One column of a table, whichever library or Python container it came from."""

import datetime as dt
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastclf._core.arrays import Array

_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d(\s*$|[T ]\d\d:)")


@dataclass
class Column:
    """Either one number or time per row, or distinct Python objects and one code per row."""

    label: str  # for messages
    values: Array
    codes: Array | None = None  # positions in `values`, or -1 where missing
    is_category: bool = False  # declared so, whatever the type of its values
    is_ordered: bool = False  # then `values` has every level, in order

    @classmethod
    def from_values(cls, label: str, values: Any) -> "Column":
        """From a 1-D array or a sequence."""
        if not isinstance(values, np.ndarray):
            values = list(values)
            if set(map(type, values)) in ({float}, {int}, {bool}):
                values = np.array(values)
        if isinstance(values, np.ndarray):
            if values.dtype.kind == "c":
                raise ValueError(f"Complex data not supported, but {label} holds some.")
            if values.dtype.kind in "biufmM":
                return cls(label, values)
            values = values.tolist()
        try:
            distinct = [value for value in dict.fromkeys(values) if not _is_missing(value)]
        except TypeError as error:
            raise TypeError(
                f"Each cell of the X argument must be a string or a number, but {label} has an "
                f"{error}."
            ) from None
        position = {value: i for i, value in enumerate(distinct)}
        codes = np.array([position.get(value, -1) for value in values], np.int32)
        return cls(label, objects(distinct), codes)

    @classmethod
    def from_distinct(cls, label: str, distinct: list[Any], codes: Array, **kind: bool) -> "Column":
        """From a library's own factorisation, which does not count blank text as missing."""
        present = np.array([not _is_missing(value) for value in distinct], bool)
        if not present.all():
            codes = np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes]
        return cls(label, objects(distinct)[present], codes, **kind)

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def take(self, rows: Array) -> "Column":
        """As if only these rows had been read: a value that none has is gone, unless ordered."""
        if self.codes is None:
            return replace(self, values=self.values[rows])
        codes = self.codes.take(rows)
        occurs = np.zeros(len(self.values) + 1, bool)
        occurs[codes] = True
        if self.is_ordered or occurs[:-1].all():
            return replace(self, codes=codes)
        places = np.append(occurs[:-1].cumsum() - 1, -1)
        return replace(self, values=self.values[occurs[:-1]], codes=places[codes])

    def factorized(self) -> tuple[list[Any], Array]:
        """The distinct values, and each row's position among them or -1."""
        if self.codes is not None:
            return self.values.tolist(), self.codes
        distinct, codes = np.unique(self.values, return_inverse=True)
        n_present = np.count_nonzero(distinct == distinct)  # NaN and NaT sort last
        codes[codes >= n_present] = -1
        return distinct[:n_present].tolist(), codes

    def holds(self) -> str:
        """One of "numbers", "dates", "durations" and "text", which covers any mixture too."""
        if self.codes is None:
            return {"M": "dates", "m": "durations"}.get(self.values.dtype.kind, "numbers")
        types = set(map(type, self.values)) or {float}
        for name, family in _FAMILIES.items():
            if all(issubclass(found, family) for found in types):
                return name
        return "text"

    def spells_dates(self) -> bool:
        """Whether every value is text in the one spelling of dates that has a single meaning."""
        if not all(isinstance(value, str) and _ISO_DATE.match(value) for value in self.values):
            return False
        try:
            self.times("dates")
        except ValueError:
            return False
        return True

    def numbers(self, advice: str = "") -> Array:
        """One number per row, NaN where missing. Text is read if it spells a number."""
        if self.codes is not None:
            table = self._converted(float, f"a number{advice}")
            return np.array([*table, np.nan], np.float64)[self.codes]
        if self.holds() != "numbers":
            raise ValueError(f"X has {self.holds()} in {self.label}, not numbers{advice}.")
        return self.values

    def times(self, holds: str) -> Array:
        """One datetime64 (in UTC) or timedelta64 per row, NaT where missing."""
        convert, missing = _TIMES[holds]
        if self.codes is None and self.holds() == holds:
            return self.values
        distinct, codes = self.factorized()
        table = Column(self.label, objects(distinct), codes)._converted(convert, f"a {holds[:-1]}")
        return np.array([*table, missing])[codes]

    def _converted(self, convert: Callable[[Any], Any], wanted: str) -> list[Any]:
        converted = []
        for code, value in enumerate(self.values):
            try:
                converted.append(convert(value))
            except (TypeError, ValueError, OverflowError):
                rows = np.flatnonzero(self.codes == code)
                if len(rows):
                    raise ValueError(
                        f"X has {value!r} in row {rows[0]}, {self.label}, which is not {wanted}."
                    ) from None
                converted.append(None)  # a declared level that no row has
        return converted


def objects(values: list[Any]) -> Array:
    """A 1-D object array, even of tuples."""
    return np.fromiter(values, object, len(values))


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, (float, np.floating, Decimal)):
        return math.isnan(value)
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return bool(np.isnat(value))
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def _as_date(value: Any) -> np.datetime64:
    if isinstance(value, str):
        value = dt.datetime.fromisoformat(value.strip())
    if getattr(value, "tzinfo", None):
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if not isinstance(value, _FAMILIES["dates"]):
        raise TypeError
    return np.datetime64(getattr(value, "asm8", value))  # asm8 keeps pandas' nanoseconds


def _as_duration(value: Any) -> np.timedelta64:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value.replace(tzinfo=None)) - dt.datetime.min
    if not isinstance(value, _FAMILIES["durations"]):
        raise TypeError
    return np.timedelta64(getattr(value, "asm8", value))


_FAMILIES: dict[str, tuple[Any, ...]] = {
    "dates": (dt.date, np.datetime64),
    "durations": (dt.timedelta, dt.time, np.timedelta64),
    "numbers": (Real, Decimal, np.bool_),  # last, as numpy's durations count as integers
}
_TIMES: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "dates": (_as_date, np.datetime64("NaT", "D")),
    "durations": (_as_duration, np.timedelta64("NaT", "s")),
}
