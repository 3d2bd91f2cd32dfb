"""Gives columns of text their types: as a model expects them, or as their values suggest."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf._core.table import as_table
from fastclf._core.threads import Job
from fastclf.exceptions import FileWarning, warn
from fastclf.io import numbers
from fastclf.io.arrow import pa, pc
from fastclf.io.options import Options
from fastclf.preprocessing.kinds import DATE_ADVICE, Reading, possible_orders

_SAMPLE = 500
_FEW_LEVELS, _MANY_LEVELS = 10, 50
_WITH_UNIT = r"^[-+]?[\d.,]+ [\pL°/²³]{1,8}$"


@dataclass
class Typist:
    """What the first batch of a file shows about a column holds for the later ones."""

    options: Options
    readings: dict[str, Reading]
    separator: str = ""
    decimal: str = "."  # of the columns that come as numbers already
    marks: dict[str, str] = field(default_factory=dict)  # each numeric column's decimal mark
    _has_fractions: set[str] = field(default_factory=set)
    _shown: set[str] = field(default_factory=set)  # the marks that some column must have

    def typed(self, columns: dict[str, Any], infers: bool) -> dict[str, Any]:
        """Without `infers`, text stays text unless the model expects something else."""
        texts = {name: cells for name, cells in columns.items() if is_text(cells)}
        for name in (columns.keys() - texts.keys()) & self.readings.keys():
            kind = columns[name].type
            is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
            if is_number and self.readings[name].kind == "date":
                texts[name] = columns[name].cast(pa.string())  # for the error to say what it is
        if infers:
            self._note({name: cells for name, cells in columns.items() if name not in texts})
        new = {name: cells for name, cells in texts.items() if name not in self.marks}
        plain = self._plain(new) if infers and new else {}
        unclear = {name: cells for name, cells in new.items() if name not in plain}
        tidy = _by_column(lambda _, cells: self.cleaned(cells), unclear)
        self._learn(tidy, infers)
        done = plain | {k: cells for k, cells in tidy.items() if not self.readings[k].is_numeric}
        rest = {name: tidy.get(name, cells) for name, cells in texts.items() if name not in done}
        columns = columns | done | _by_column(self._converted, rest)
        for name in new:
            if columns[name].type == pa.int64() and not self._shown:
                del self.marks[name]  # whole numbers leave it to a later batch
        for name in columns.keys() & self.options.categorical:
            columns[name] = pc.dictionary_encode(columns[name])
        return columns

    def cleaned(self, cells: Any) -> Any:
        """Trimmed, with nulls for missing values, and without quote marks around every cell."""
        if len(cells) > 10 * _SAMPLE and 2 * len(pc.unique(cells[:_SAMPLE])) < _SAMPLE:
            levels = pc.unique(cells)
            tidy = self._cleaned(levels)
            return cells if tidy.equals(levels) else tidy.take(pc.index_in(cells, levels))
        return self._cleaned(cells)

    def _cleaned(self, cells: Any) -> Any:
        cells = pc.utf8_trim_whitespace(pc.replace_substring(cells, "\u00a0", " "))
        cells = pc.if_else(pc.is_in(cells, pa.array(["", *self.options.missing])), None, cells)
        for mark in "\"'":
            if all(_are_quoted(part, mark) for part in (cells.drop_null()[:1], cells)):
                return self._cleaned(pc.utf8_slice_codeunits(cells, 1, -1))
        return cells

    def _note(self, parsed: dict[str, Any]) -> None:
        """Columns that the source has made numbers of. A later batch may have them as text."""
        for name in parsed.keys() - self.marks.keys():
            self.readings[name] = Reading("number")
            if parsed[name].type == pa.float64():
                self._has_fractions.add(name)
                self._shown.add(self.decimal)
                self.marks[name] = self.decimal

    def _plain(self, columns: dict[str, Any]) -> dict[str, Any]:
        """The short cut: columns of numbers as programs write them, if no comma casts doubt."""

        def convert(name: str, cells: Any) -> Any:
            reading = self.readings.get(name)
            if name in self.options.categorical or (reading and reading.kind != "number"):
                return None
            found = numbers.as_plain_numbers(cells, ".")
            is_code = (
                not reading and found and found.type == pa.int64() and numbers.are_codes(cells)
            )
            return None if is_code else found

        has_commas = "," in {self.options.decimal, *self._shown}
        if self.separator == ";" or has_commas or not self._has_usual_missing():
            return {}
        plain = {k: found for k, found in _by_column(convert, columns).items() if found is not None}
        if numbers.have_commas(cells for name, cells in columns.items() if name not in plain):
            return {}
        self.marks |= dict.fromkeys(plain, ".")
        self._has_fractions |= {k for k, found in plain.items() if found.type == pa.float64()}
        self.readings |= dict.fromkeys(plain, Reading("number"))
        return plain

    def _has_usual_missing(self) -> bool:
        """Otherwise a number, such as -999, may stand for a missing value."""
        return self.options.missing is Options.missing

    def _learn(self, columns: dict[str, Any], infers: bool) -> None:
        fits = {}
        for name, cells in columns.items():
            reading = self.readings.get(name)
            is_open = reading is None and infers and name not in self.options.categorical
            if is_open and not numbers.are_codes(cells) and (marks := numbers.decimal_marks(cells)):
                fits[name] = marks
            elif reading is None:
                self.readings[name] = self._reading(name, cells) if is_open else Reading("category")
            elif reading.kind == "number":
                fits[name] = numbers.decimal_marks(cells) or "."
        self._shown |= {marks for marks in fits.values() if len(marks) == 1}
        self.marks |= dict.fromkeys(columns, ".")
        for name, marks in fits.items():
            cells = columns[name]
            self.marks[name] = mark = self._mark(name, cells, marks, self._shown)
            if name not in self.readings:
                is_number = numbers.as_numbers(cells, mark) is not None
                self.readings[name] = Reading("number") if is_number else self._reading(name, cells)

    def _mark(self, name: str, cells: Any, marks: str, shown: set[str]) -> str:
        """A column that reads both ways follows the file's other columns."""
        if self.options.decimal or len(marks) == 1:
            return self.options.decimal or marks
        if len(shown) == 1:
            return min(shown)
        unclear = cells.filter(pc.match_substring_regex(cells, r"\d[.,]\d"))
        if not len(unclear) or ("." in unclear[0].as_py() and self.separator != ";" and not shown):
            return "."
        raise ValueError(
            f"in column {name!r}, {unclear[0].as_py()!r} may have decimals or thousands. "
            "Set `decimal` to '.' or ','."
        )

    def _reading(self, name: str, cells: Any) -> Reading:
        """Of a column that is not all numbers."""
        levels = pc.unique(cells).drop_null()
        sample = levels.take(np.arange(0, len(levels), len(levels) // _SAMPLE + 1))
        if Reading.learn(_column(name, sample)).kind == "date":
            return Reading("date")  # `_converted` finds the order
        if len(levels) <= _MANY_LEVELS:
            warn_of_twins(name, levels)
        # The unit stays, as a later file might have another.
        if (
            len(levels) > _FEW_LEVELS
            and pc.all(pc.match_substring_regex(sample, _WITH_UNIT)).as_py()
        ):
            example = sample[0].as_py()
            warn(FileWarning, f"Column {name!r} is read as text, as {example!r} has a unit.")
        for mark in self.options.decimal or ".,":
            if pc.mean(numbers.spelled_with(sample, mark)).as_py() > 0.9 and not numbers.are_codes(
                cells
            ):
                if (row := _first_stray(cells, mark)) >= 0:
                    warn(FileWarning, f"{_stray(name, cells, row)} The column is read as text.")
                break
        return Reading("category")

    def _converted(self, name: str, cells: Any) -> Any:
        reading, mark = self.readings[name], self.marks[name]
        if reading.kind == "number" and self._has_usual_missing():
            # Most files need no cleaning.
            found = numbers.as_plain_numbers(cells, mark, name in self._has_fractions)
            if found is not None:
                return found
        cells = self.cleaned(cells)
        if reading.kind == "number":
            # The model may have learned this column from booleans.
            truths = pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"]))
            if truths.null_count == cells.null_count < len(cells):
                return truths
            if (found := numbers.as_numbers(cells, mark)) is None:
                raise ValueError(_stray(name, cells, _first_stray(cells, mark)))
            return found
        if reading.kind not in ("date", "duration"):
            return cells
        if reading.kind == "date" and (found := _as_iso_dates(cells)) is not None:
            return found
        if self.options.date_order:
            reading = replace(reading, date_orders=(self.options.date_order,))
        elif reading.kind == "date" and len(reading.date_orders) > 1:
            # The model, or the batches so far, left the order open. These values may settle it.
            shown = possible_orders(pc.unique(cells).drop_null().to_pylist())
            orders = tuple(order for order in reading.date_orders if order in shown)
            self.readings[name] = reading = replace(reading, date_orders=orders or shown)
        kind = pa.timestamp("us") if reading.kind == "date" else pa.duration("us")
        seconds = reading.numbers(_column(name, cells))
        ticks = np.nan_to_num(seconds * 1e6).round().astype(np.int64)
        return pa.array(ticks, kind, mask=np.isnan(seconds))


def _by_column(task: Callable[[str, Any], Any], columns: dict[str, Any]) -> dict[str, Any]:
    work = 30 * sum(map(len, columns.values()))
    results = Job(None).map(lambda name: task(name, columns[name]), list(columns), work)
    return dict(zip(columns, results, strict=True))


def is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def warn_of_twins(name: str, levels: Any) -> None:
    """Of levels that differ only in case, in a last full stop or in how Unicode spells them."""
    seen: dict[str, str] = {}
    for level in levels.to_pylist():
        key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
        if len(level) > 1 and (twin := seen.setdefault(key, level)) != level:
            show = (
                ascii
                if unicodedata.normalize("NFC", twin) == unicodedata.normalize("NFC", level)
                else repr
            )
            warn(
                FileWarning,
                f"Column {name!r} has both {show(twin)} and {show(level)}, which stay apart.",
            )
            return


def _as_iso_dates(cells: Any) -> Any:
    """The quick way, or None."""
    try:
        cells[:_SAMPLE].cast(pa.timestamp("us"))  # a cast that fails goes on to the end
        return cells.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None


def _column(name: str, cells: Any) -> Any:
    return as_table(pa.table({name: cells})).column(0)


def _are_quoted(cells: Any, mark: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^{mark}[^{mark}]*{mark}$")).as_py())


def _first_stray(cells: Any, mark: str) -> int:
    return pc.index(numbers.spelled_with(numbers.present(cells), mark), False).as_py()


def _stray(name: str, cells: Any, row: int) -> str:
    problem = f"{cells[row].as_py()[:60]!r} in row {row}, column {name!r}, is not a number"
    if Reading.learn(_column(name, cells[row : row + 1])).kind == "date":
        return f"{problem}{DATE_ADVICE}."
    return f"{problem}. If it stands for a missing value, add it to `missing`."
