"""What a column holds, judged by its values, and how it is read as one number per row."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.levels import Levels
from fastclf._core.table import as_table
from fastclf.preprocessing import spellings
from fastclf.preprocessing.free_text import is_free_text

# Among numbers, dates or durations these stand for a missing value. Elsewhere they are levels.
MISSING_WORDS: tuple[str, ...] = (
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "null",
    "none",
)
MISSING_WORDS += ("#div/0!", "#value!", "#num!", "#ref!", "#null!")  # a spreadsheet's errors
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")  # days since 1900, from 1927 on
_SERIAL_ADVICE = (
    ". It looks like a spreadsheet's serial number for one. Format the column's cells as dates, "
    "and save the file again"
)
DATE_ADVICE = (
    " but a date. If the training file had a spreadsheet's serial numbers there, format its cells "
    "as dates and train again"
)
_TRUTHS = ("false", "true")
_SAMPLE = 200  # distinct values that are looked at to guess a kind
_NEARLY_ALL = 0.95
_MANY_LEVELS = 50


@dataclass
class Reading:
    """How one column is read. `kind` is one of those that `column_kinds` lists."""

    kind: str
    date_orders: tuple[str, ...] = tuple(spellings.ORDERS)
    is_clock: bool = False  # then "4:23" is hours and minutes
    levels: Levels | None = None  # of an ordered column

    @classmethod
    def learn(cls, column: Column, date_order: str | None = None, text: bool = True) -> "Reading":
        """Without `text`, no column is taken for free text."""
        if column.is_ordered:
            return cls("ordered", levels=Levels.learn(column))
        if column.is_category:
            return cls("category")
        kind, written = column.holds(), []
        if kind == "text":
            written = [v.strip() for v in column.values if isinstance(v, str)]
            kind = _spelled_kind(column, written)
        if kind == "text":
            return cls("text" if text and is_free_text(column) else "category")
        if kind == "dates":
            return cls("date", (date_order,) if date_order else possible_orders(written))
        if kind == "durations":
            has_times = column.codes is not None and dt.time in set(map(type, column.values))
            return cls(
                "duration", is_clock=has_times or any(map(spellings.is_time_of_day, written))
            )
        return cls("number")

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("category", "text")

    def numbers(self, column: Column) -> Array:
        """One number per row, NaN where missing. Dates and durations are in seconds."""
        if self.levels is not None:
            return self.levels.encode(column)
        if self.kind == "date" and column.holds() == "numbers":
            # As text, so that the error can tell what they look like.
            distinct, codes = column.factorized()
            column = Column(column.label, objects(list(map(str, distinct))), codes)
        if column.codes is None:
            return column.numbers() if self.kind == "number" else self._seconds(column)
        is_text = np.array([isinstance(value, str) for value in column.values], bool)
        table = np.full(len(is_text) + 1, np.nan)
        table[:-1][is_text] = [self._read(text, column) for text in column.values[is_text]]
        if not is_text.all():
            # Text is masked out, so that an error names the row in the whole column.
            codes = np.append(np.where(is_text, -1, (~is_text).cumsum() - 1), -1)[column.codes]
            typed = Column(column.label, column.values[~is_text], codes)
            numbers = typed.numbers() if self.kind == "number" else self._seconds(typed)
            return np.where(codes < 0, table[column.codes], numbers)
        return table[column.codes]

    def _seconds(self, column: Column) -> Array:
        times = column.times(f"{self.kind}s")
        if self.kind == "date":
            times = times - np.datetime64(0, "s")
        return times / np.timedelta64(1, "s")

    def _read(self, text: str, column: Column) -> float:
        try:
            if self.kind == "number":
                return float(text)
            if self.kind == "date":
                return spellings.date_seconds(text.strip(), self.date_orders)
            return spellings.duration_seconds(text.strip(), self.is_clock)
        except ValueError as error:
            if text.strip().lower() in MISSING_WORDS:
                return np.nan
            if self.kind == "number" and text.strip().lower() in _TRUTHS:
                return _TRUTHS.index(text.strip().lower())  # the column was booleans at fit
            problem = f"which is not a {self.kind}"
            if isinstance(error, spellings.AmbiguousDate):
                problem = f"an ambiguous date. Set `date_order` to {error}"
            elif self.kind == "date" and _SERIAL.fullmatch(text.strip()):
                problem += _SERIAL_ADVICE
            elif self.kind == "number" and _fails_at_most(0, spellings.date_readings, [text]):
                problem += DATE_ADVICE
            elif self.kind == "date" and len(self.date_orders) == 1:
                problem += f" (read {spellings.ORDERS[self.date_orders[0]]}; see `date_order`)"
        rows = np.flatnonzero(column.codes == column.values.tolist().index(text))
        if not len(rows):
            return np.nan  # a declared level that no row has
        raise ValueError(f"X has {text!r} in row {rows[0]}, {column.label}, {problem}.")


def column_kinds(X: Any) -> dict[Any, str]:
    """What `TableEncoder` takes each column of X for, by name or position.

    The kinds are "number", "date", "duration", "ordered", "category" and "text" (free text).
    """
    table = as_table(X)
    names = table.names or range(table.shape[1])
    return {name: Reading.learn(table.column(j)).kind for j, name in enumerate(names)}


def _spelled_kind(column: Column, written: list[str]) -> str:
    """What the strings of a column spell, if that agrees with its other values."""
    typed = [value for value in column.values if not isinstance(value, str)]
    typed_kind = Column("", objects(typed), np.arange(len(typed))).holds() if typed else None
    sample = written[:: len(written) // _SAMPLE + 1]
    sample = [text for text in sample if text.lower() not in MISSING_WORDS]
    if not sample:
        return typed_kind or "text"
    # A few stray values among many do not make categories of a column: reading it names them.
    n_strays = 0
    if len(column.values) > _MANY_LEVELS:
        n_strays = int(len(sample) * (1 - _NEARLY_ALL) * len(column.values) / len(written))
    for kind, read in _READERS.items():
        if typed_kind in (None, kind) and _fails_at_most(n_strays, read, sample):
            return "text" if kind == "numbers" and any(map(_is_code, sample)) else kind
    # Cells that lost their format among dates make no categories either.
    formatted = [text for text in sample if not _SERIAL.fullmatch(text)]
    is_mixed = len(formatted) > 1 and _fails_at_most(0, spellings.date_readings, formatted)
    return "dates" if is_mixed and typed_kind is None else "text"


def _fails_at_most(limit: int, read: Callable[[str], Any], texts: list[str]) -> bool:
    for text in texts:
        try:
            read(text)
        except ValueError:
            limit -= 1
            if limit < 0:
                return False
    return True


def _is_code(text: str) -> bool:
    """Whether digits name something, as in the postcode 02134 or the cell 1_2."""
    return (text.isdigit() and text[0] == "0" and len(text) > 2) or "_" in text


def possible_orders(written: list[str]) -> tuple[str, ...]:
    """The orders of day, month and year in which every date of the column exists."""
    orders: tuple[str, ...] | None = None
    for text in written:
        try:
            found = spellings.date_readings(text)
        except ValueError:
            continue
        if isinstance(found, dict):
            usual = orders or spellings.usual_orders(text)
            orders = tuple(order for order in usual if order in found) or orders or tuple(found)
            if len(orders) == 1:
                break
    return orders or tuple(spellings.ORDERS)


_READERS: dict[str, Callable[[str], Any]] = {
    "numbers": float,
    "dates": spellings.date_readings,
    "durations": lambda text: spellings.duration_seconds(text, False),
}
