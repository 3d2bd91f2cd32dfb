"""Reads CSV and its relatives as text, through pyarrow."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from fastclf._core.extras import require
from fastclf.io.arrow import pa, pa_csv
from fastclf.io.layout import SAMPLE_ROWS, Layout, find_layout, usual_width
from fastclf.io.options import Options

_HEAD_BYTES = 2**20
# A row must fit in a block, so files of long texts get long ones.
_WHOLE_BLOCK, _LONG_BLOCK = 2**22, 2**26
_SAMPLE_CELLS = 100_000
# In a tie the earlier wins: a comma is the likeliest to stand inside a value.
_SEPARATORS = "\t;|,"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


@dataclass
class TextFile:
    """A file that may be compressed, with its encoding and its first lines."""

    path: str
    encoding: str
    lines: list[str]

    @classmethod
    def open(cls, path: str, encoding: str | None) -> "TextFile":
        with pa.input_stream(path) as stream:
            head = stream.read(_HEAD_BYTES)
        detect = require("chardet", "cli").detect
        found = detect(head, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
        if not (encoding := encoding or found["encoding"]):
            raise ValueError("it is not text. Set `format`, or `encoding`.")
        file = cls(path, encoding, [])
        with file.text() as text:
            file.lines = text.readlines(_HEAD_BYTES)
        return file

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self.encoding, newline="")

    def batches(self, names: list[str], n_skipped: int, parsing: Any, block: int) -> Iterator[Any]:
        """Record batches of strings, of about `block` bytes. With 0, read all on all threads."""
        longest = max(map(len, self.lines))
        is_utf8 = self.encoding.lower() in ("utf-8", "utf-8-sig")  # pyarrow skips the BOM itself
        reading = pa_csv.ReadOptions(
            use_threads=not block,
            block_size=max(block or _WHOLE_BLOCK, min(256 * longest, _LONG_BLOCK), 4 * longest),
            skip_rows=n_skipped,
            column_names=names,
            encoding="utf8" if is_utf8 else self.encoding,
        )
        types = dict.fromkeys(names, pa.string())
        strings = pa_csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True
        )
        if not block:
            yield from pa_csv.read_csv(self.path, reading, parsing, strings).to_batches()
            return
        with pa_csv.open_csv(self.path, reading, parsing, strings) as reader:
            yield from reader


class Dialect(NamedTuple):
    separator: str
    quote: str

    def reader(self, lines: Any, strict: bool = False) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        quoting: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        quote = self.quote or None
        return csv.reader(
            lines, delimiter=self.separator, quotechar=quote, quoting=quoting, strict=strict
        )


class Delimited:
    def __init__(self, file: TextFile, options: Options, known: Collection[str]) -> None:
        hint = _EXCEL_HINT.fullmatch(file.lines[0]) if file.lines else None
        lines = ["\n", *file.lines[1:]] if hint else file.lines
        self.file = file
        self.dialect = _dialect(lines, options.separator or (hint and hint[1]), options.quote)
        reader, rows, ends = self.dialect.reader(lines), [], [0]
        for row in _sample(reader):
            rows.append(row)
            ends.append(reader.line_num)
        self.layout: Layout = find_layout(rows, options, known)
        self._n_skipped = ends[self.layout.first_row]

    def batches(self, block: int) -> Iterator[Any]:
        separator, quote = self.dialect
        parsing = pa_csv.ParseOptions(
            delimiter=separator,
            quote_char=quote or False,
            newlines_in_values=bool(quote),
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(f"{separator} \t") else "skip"
            ),
        )
        is_checked = not quote
        try:
            for batch in self.file.batches(self.layout.names, self._n_skipped, parsing, block):
                # A stray quote mark swallows the lines after it, and pyarrow lets that pass.
                if not is_checked and any(map(_has_line_break, batch.columns)):
                    self._check()
                    is_checked = True
                yield batch
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error):
                self._check()
                if "straddl" in str(error):
                    raise ValueError(
                        "a row is megabytes longer than the first ones. Use Parquet."
                    ) from None
                raise

    def _check(self) -> None:
        """Read the file strictly, to name the first line that is wrong."""
        width, line = len(self.layout.names), self._n_skipped + 1
        with self.file.text() as text:
            reader = self.dialect.reader(islice(text, self._n_skipped, None), strict=True)
            try:
                for row in reader:
                    if len(row) != width and "".join(row).strip():
                        raise ValueError(
                            f"line {line} has {len(row)} cell(s) instead of {width}: "
                            f"{self.dialect.separator.join(row)[:60]!r}. Mend or remove it."
                        )
                    line = self._n_skipped + reader.line_num + 1
            except csv.Error:
                raise ValueError(
                    f"line {line} opens a quote that does not close at the end of a cell. "
                    "If quote marks are plain text here, set `quote` to ''."
                ) from None


def _has_line_break(cells: Any) -> bool:
    return b"\n" in cells.buffers()[2].to_pybytes()


def _sample(reader: Any) -> Iterator[list[str]]:
    n_cells = 0
    for row in islice(reader, SAMPLE_ROWS):
        yield row
        n_cells += len(row)
        if n_cells > _SAMPLE_CELLS and reader.line_num > 100:
            return


def _dialect(lines: list[str], separator: str | None, quote: str | None) -> Dialect:
    """The separator under which most rows have the same number of cells, and more than one."""
    candidates = [
        Dialect(mark, _usual_quote(lines, mark) if quote is None else quote)
        for mark in separator or _SEPARATORS
        if separator or any(mark in line for line in lines)
    ]
    scores = [_regularity(lines, dialect) for dialect in candidates]
    if separator or max(scores, default=0) > 0.5:
        return candidates[scores.index(max(scores))]
    # Spaces part the cells only of a table of numbers, never the words of a text.
    spaced = Dialect(" ", '"')
    if _regularity(lines, spaced) > 0.9 and re.search(r"\d \S*\d", lines[len(lines) // 2]):
        return spaced
    return Dialect("\x1f", '"' if quote is None else quote)  # one column


def _usual_quote(lines: list[str], separator: str) -> str:
    """Plain TSV has no quoting, which shows when a quote mark ends inside a cell."""
    if separator == "\t":
        try:
            for _ in Dialect(separator, '"').reader(lines, strict=True):
                pass
        except csv.Error as error:
            return '"' if "unexpected end" in str(error) else ""
    return '"'


def _regularity(lines: list[str], dialect: Dialect) -> float:
    rows = [row for row in _sample(dialect.reader(lines)) if "".join(row).strip()]
    if not rows or (width := usual_width(rows)) == 1:
        return 0
    return sum(len(row) == width for row in rows) / len(rows)
