"""Parses blocks of delimited text on all threads, with plain numbers converted on the way.

A column is numbers only if every cell of it is one as a program writes it, or is missing. Any
other column comes as the text that is in the file, for `cells.Typist` to judge.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from fastclf._core.threads import Job, read_ahead
from fastclf.io import numbers
from fastclf.io.arrow import pa, pa_csv, pc
from fastclf.io.batching import BATCH_BYTES
from fastclf.io.options import Options
from fastclf.io.piles import Pile
from fastclf.preprocessing.kinds import MISSING_WORDS

Opener = Callable[[], Any]  # gives a stream of UTF-8 rows

BLOCK_BYTES = 2**20
_COLUMN_BYTES = 2**12  # with less of a column in a block, calls cost more than parsing
_WORK_PER_BYTE = 4
_FRACTION = re.compile(rb"-?\d+\.\d+\s*")
_WHOLE, _TEXT = pa.int64(), pa.string()
# A column takes the last of these that any of its blocks needs.
_WIDER = [pa.null(), _WHOLE, pa.float64(), _TEXT]


class Tangled(Exception):
    """From the byte `start` on, lines are not simply rows: a cell spans some, or one is wrong."""

    def __init__(self, start: int) -> None:
        self.start = start


@dataclass
class Parser:
    names: list[str]
    parsing: Any
    decimal: str = "."
    types: dict[str, Any] = field(init=False)  # as far as the file has been read
    _missing: list[str] = field(default_factory=list)
    _has_gaps: bool = False  # looking for missing values takes a fifth of the time
    _whole_only: Collection[str] = ()  # columns in which a mark may stand between thousands

    def __post_init__(self) -> None:
        self.types = dict.fromkeys(self.names, _TEXT)

    def expect_numbers(self, sample: bytes, names: Collection[str], options: Options) -> None:
        """Of the columns `names`, parse as numbers those that are so in the first rows."""
        # A number, such as -999, that stands for a missing value is found only as text.
        if any(re.search(r"(?i)\d|inf", word) for word in options.missing):
            return
        spellings = (str.lower, str.upper, str.title)
        words = {spell(word) for word in MISSING_WORDS for spell in spellings}
        self._missing = sorted(words | {*options.missing})
        try:
            found = self._probed(sample, names)
            others = (found[name] for name in names if found.field(name).type == _TEXT)
            if options.decimal or self.parsing.delimiter == ";" or numbers.have_commas(others):
                texts = self._read(sample, self.types)
                self._settle_mark({name: texts[name] for name in names}, options.decimal)
                found = self._inferred(sample, names)
        except pa.ArrowInvalid:
            return
        self._widen([found], names)
        self._has_gaps = any(cells.null_count for cells in found.columns)

    def _probed(self, sample: bytes, names: Collection[str]) -> Any:
        """Like `_inferred`, which takes 40 microseconds to find that one column has fractions."""
        first = sample.partition(b"\n")[0].split(self.parsing.delimiter.encode())
        if len(first) == len(self.names):
            free, pairs = set(names), zip(self.names, first, strict=True)
            real = {name for name, cell in pairs if name in free and _FRACTION.fullmatch(cell)}
            with suppress(pa.ArrowInvalid):
                return self._inferred(sample, names, dict.fromkeys(real, pa.float64()))
        return self._inferred(sample, names)

    def _settle_mark(self, texts: dict[str, Any], given: str | None) -> None:
        if given:
            self.decimal = given
            return
        marks = {
            name: numbers.decimal_marks(pc.utf8_trim_whitespace(cells))
            for name, cells in texts.items()
        }
        self.decimal = max(".,", key=list(marks.values()).count)
        self._whole_only = {name for name in marks if marks[name] != self.decimal}

    def batches(self, opened: Opener, n_blocks: int | None = None) -> Iterator[Any]:
        """A table for every few megabytes, or for every `n_blocks` blocks."""
        size = min(max(BLOCK_BYTES, len(self.names) * _COLUMN_BYTES), BATCH_BYTES // 2)
        start, blocks = 0, _blocks(opened, size)
        count = n_blocks or BATCH_BYTES // size
        for group in read_ahead(iter(lambda: list(islice(blocks, count)), [])):
            try:
                table = self._parsed(group)
            except (pa.ArrowInvalid, Tangled):
                raise Tangled(start) from None
            start += sum(map(len, group))
            yield table

    def whole(self, opened: Opener, likely_rows: int) -> Any:
        """All rows in one table."""
        n_blocks = max(8, 4 * Job(None).n_threads)
        piles = [Pile(likely_rows) for _ in self.names]
        for table in read_ahead(self.batches(opened, n_blocks)):
            for pile, cells in zip(piles, table.columns, strict=True):
                pile.add(cells)
        if any(pile.n_lost for pile in piles):
            for table in self.batches(opened, n_blocks):
                for pile, cells in zip(piles, table.columns, strict=True):
                    pile.restore(cells)
                if not any(pile.n_lost for pile in piles):
                    break
        return pa.table([pile.whole() for pile in piles], self.names)

    def _parsed(self, blocks: list[Any]) -> Any:
        """One table. A block is parsed anew if another showed one of its columns to be text."""
        parts: list[Any] = [None] * len(blocks)
        while due := [k for k, part in enumerate(parts) if part is None or self._is_stale(part)]:
            work = _WORK_PER_BYTE * sum(len(blocks[k]) for k in due)
            fresh = Job(None).map(lambda k: self._table(blocks[k]), due, work)
            self._widen(fresh, self._numeric())
            for k, part in zip(due, fresh, strict=True):
                parts[k] = part
        table = self._joined(parts)
        self._has_gaps |= any(table[name].null_count for name in self._numeric())
        return table

    def _table(self, block: Any) -> Any:
        table = self._typed(block)
        quote = self.parsing.quote_char
        # A block may end inside a quoted cell, which then ends in a line break too.
        if quote and quote.encode() in block and has_line_breaks(table):
            raise Tangled(0)
        kinds = zip(self.names, table.schema.types, strict=True)
        whole = [name for name, kind in kinds if kind.id == _WHOLE.id]
        suspects = whole if whole and self._has_leading_zeros(block) else []
        if suspects or blank_rows(table) is not None:
            # As numbers, 007 looks like 7, and a row of NA like a blank one.
            texts = self._read(block, dict.fromkeys(self.names, _TEXT))
            for name in suspects:
                if numbers.are_codes(pc.utf8_trim_whitespace(texts[name])):
                    table = table.set_column(self.names.index(name), name, texts[name])
            if (is_blank := blank_rows(texts)) is not None:
                table = table.filter(pc.invert(is_blank))
        return table

    def _typed(self, block: Any) -> Any:
        try:
            return self._read(block, self.types, self._has_gaps)
        except pa.ArrowInvalid:
            return self._inferred(block, self._numeric())

    def _inferred(self, block: Any, names: Collection[str], known: Any = ()) -> Any:
        """The columns `names` as numbers where they can be."""
        free = set(names)
        types = {name: _TEXT for name in self.names if name not in free} | dict(known)
        table = self._read(block, types, True)
        if odd := [column.name for column in table.schema if not self._may_be(column)]:
            return self._read(block, types | dict.fromkeys(odd, _TEXT), True)
        return table

    def _may_be(self, column: Any) -> bool:
        is_unclear = column.type == pa.float64() and column.name in self._whole_only
        return column.type in _WIDER and not is_unclear

    def _read(self, block: Any, types: dict[str, Any], has_gaps: bool = False) -> Any:
        reading = pa_csv.ReadOptions(
            use_threads=False, block_size=min(len(block) + 1, 2**31 - 1), column_names=self.names
        )
        converting = pa_csv.ConvertOptions(
            column_types=types,
            null_values=self._missing if has_gaps else [],
            decimal_point=self.decimal,
        )
        return pa_csv.read_csv(pa.BufferReader(block), reading, self.parsing, converting)

    def _has_leading_zeros(self, block: Any) -> bool:
        """Whether any cell may start like 007."""
        text = np.frombuffer(block, np.uint8)
        is_digit = text - ord("0") < 10
        is_found = (text[:-2] == ord("0")) & is_digit[1:-1] & is_digit[2:]
        before = text[:-3]
        is_edge = (before <= ord(" ")) | (before == ord(self.parsing.delimiter))
        is_found[1:] &= is_edge | (before == ord(self.parsing.quote_char or " "))
        return bool(is_found.any())

    def _numeric(self) -> list[str]:
        return [name for name, kind in self.types.items() if kind != _TEXT]

    def _widen(self, tables: list[Any], names: Collection[str]) -> None:
        schemas = _distinct(table.schema for table in tables)
        for name in names:
            kinds = [schema.field(name).type for schema in schemas]
            known = [] if self.types[name] == _TEXT else [self.types[name]]
            self.types[name] = max(kinds + known, key=_WIDER.index)

    def _is_stale(self, table: Any) -> bool:
        return table.schema.types.count(_TEXT) < list(self.types.values()).count(_TEXT)

    def _joined(self, parts: list[Any]) -> Any:
        kinds = [_WHOLE if kind == pa.null() else kind for kind in self.types.values()]
        schema = pa.schema(zip(self.names, kinds, strict=True))
        table = pa.concat_tables(
            part if part.schema == schema else part.cast(schema, safe=False) for part in parts
        )
        for j in (j for j, kind in enumerate(kinds) if kind == _TEXT):
            if pc.any(is_empty := pc.equal(table[j], "")).as_py():
                table = table.set_column(j, self.names[j], pc.if_else(is_empty, None, table[j]))
        return table


def blank_rows(table: Any) -> Any:
    """Marks the rows that hold nothing, or gives None if there is no such row."""
    is_blank = None
    for j in range(table.num_columns):
        cells = table.column(j)
        if cells.type == _TEXT:
            is_empty = pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True)
        elif cells.null_count:
            is_empty = cells.is_null()
        else:
            return None
        is_blank = is_empty if is_blank is None else pc.and_(is_blank, is_empty)
        if not pc.any(is_blank).as_py():
            return None
    return is_blank


def has_line_breaks(table: Any) -> bool:
    columns = (cells for cells in pa.table(table).columns if cells.type == _TEXT)
    texts = (chunk.buffers()[2].to_pybytes() for cells in columns for chunk in cells.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _distinct(schemas: Iterator[Any]) -> list[Any]:
    found: list[Any] = []
    for schema in schemas:
        if schema not in found:
            found.append(schema)
    return found


def _blocks(opened: Opener, size: int) -> Iterator[bytearray]:
    """Whole lines, about `size` bytes at a time."""
    rest = bytearray()
    with opened() as stream:
        while True:
            block = bytearray(len(rest) + max(size, len(rest)))
            block[: len(rest)] = rest
            with memoryview(block) as free:
                n_read = stream.readinto(free[len(rest) :])
            if not n_read:
                break
            filled = len(rest) + n_read
            end = block.rfind(b"\n", 0, filled) + 1 or block.rfind(b"\r", 0, filled) + 1
            rest = block[end:filled]
            if end:
                del block[end:]
                yield block
    if rest:
        yield rest
