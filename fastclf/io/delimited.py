"""Reads CSV and its relatives through pyarrow."""

import codecs
import csv
import io
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice
from typing import Any, NamedTuple

from fastclf._core.extras import require
from fastclf.io.arrow import pa, pa_csv, pc
from fastclf.io.batching import gathered
from fastclf.io.blocks import BLOCK_BYTES, Parser, Tangled, blank_rows, has_line_breaks
from fastclf.io.layout import SAMPLE_ROWS, Layout, find_layout, usual_width
from fastclf.io.options import Options

_HEAD_BYTES = 2**20
# A row must fit in a block, so files of long texts get long ones.
_WHOLE_BLOCK, _LONG_BLOCK = 2**22, 2**26
_SAMPLE_CELLS = 100_000
_PROBED_LINES = 500
# In a tie the earlier wins: a comma is the likeliest to stand inside a value.
_SEPARATORS = "\t;|,"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\(\xb5/\xfd",
    "lz4": rb'\x04"M\x18',
}
_ASCII = bytes(range(128)).decode()
_UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of a byte
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


@dataclass
class TextFile:
    """A file that may be compressed, with its encoding and its first lines."""

    path: str
    encoding: str
    lines: list[str]
    is_assumed: bool = False  # the encoding, as the first lines are ASCII

    @classmethod
    def open(cls, path: str, encoding: str | None) -> "TextFile":
        with _unpacked(path) as stream:
            head = stream.read(_HEAD_BYTES)
        # The detector takes 60 ms to load.
        is_assumed = not encoding and head.isascii() and b"\0" not in head
        if not (encoding := "utf-8" if is_assumed else encoding or _encoding_of(head)):
            raise ValueError("it is not text. Set `format`, or `encoding`.")
        file = cls(path, encoding, [], is_assumed)
        try:
            file._read_lines()
        except UnicodeDecodeError:  # decoding runs a little beyond the head
            file.settle_encoding()
            file._read_lines()
        return file

    def _read_lines(self) -> None:
        with self.text() as text:
            self.lines = text.readlines(_HEAD_BYTES)

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        return io.TextIOWrapper(_unpacked(self.path), self.encoding, errors, newline="")

    def settle_encoding(self) -> None:
        """If it was assumed, go by the first character beyond ASCII, wherever that is."""
        if self.is_assumed:
            with self.text("surrogateescape") as text:
                parts = iter(partial(text.read, BLOCK_BYTES), "")
                part = next(filterfalse(str.isascii, parts), "")
            if _UNDECODED.match(part.lstrip(_ASCII)):
                self.encoding = "cp1252"

    def first_undecoded(self) -> int:
        """The number of the first line that is not in the encoding."""
        with self.text("surrogateescape") as text:
            return next((n for n, line in enumerate(text, 1) if _UNDECODED.search(line)), 1)

    def utf8(self, start: int) -> Any:
        """A stream of the text as UTF-8, from that byte of it."""
        stream = _unpacked(self.path)
        name = codecs.lookup(self.encoding).name
        if name == "utf-8-sig":
            with _unpacked(self.path) as ahead:
                start += len(codecs.BOM_UTF8) * (ahead.read(3) == codecs.BOM_UTF8)
        elif name != "utf-8":
            stream = pa.transcoding_input_stream(stream, name, "utf-8")
        while start and (skipped := stream.read(min(start, BLOCK_BYTES))):
            start -= len(skipped)
        return stream

    def batches(self, names: list[str], start: int, parsing: Any, is_whole: bool) -> Iterator[Any]:
        """Record batches of strings, from the byte `start` of `utf8`."""
        longest = max(map(len, self.lines))
        block = _WHOLE_BLOCK if is_whole else BLOCK_BYTES  # pyarrow reads some 32 blocks ahead
        reading = pa_csv.ReadOptions(
            use_threads=is_whole,
            block_size=max(block, min(256 * longest, _LONG_BLOCK), 4 * longest),
            column_names=names,
        )
        types = dict.fromkeys(names, pa.string())
        strings = pa_csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True
        )
        if is_whole:
            yield from pa_csv.read_csv(self.utf8(start), reading, parsing, strings).to_batches()
            return
        with pa_csv.open_csv(self.utf8(start), reading, parsing, strings) as reader:
            yield from reader


def _unpacked(path: str) -> Any:
    """By its first bytes, as a pipe has no ending and a browser may unpack a file but keep it."""
    with open(path, "rb") as file:
        start = file.read(10)
    codec = next((name for name, mark in _CODECS.items() if re.match(mark, start)), None)
    return pa.input_stream(path, "brotli" if path.endswith(".br") else codec)  # it has no mark


def _encoding_of(head: bytes) -> str | None:
    detect = require("chardet", "cli").detect
    rules = {"include_encodings": _ENCODINGS, "no_match_encoding": "utf-8"}
    return detect(head, max_bytes=_HEAD_BYTES, **rules)["encoding"]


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
        self._start = len("".join(file.lines[: self._n_skipped]).encode())
        self.parser = Parser(self.layout.names, self._parsing(False))

    def expect_numbers(self, names: Collection[str], options: Options) -> None:
        """Let these columns come as numbers, as far as they plainly are. The rest are text."""
        count = min(_PROBED_LINES, _SAMPLE_CELLS // len(self.layout.names) + 1)
        lines = self.file.lines[self._n_skipped :][:count]
        self.parser.expect_numbers("".join(lines).encode(), names, options)

    def tables(self, is_whole: bool) -> Iterator[Any]:
        """One table, or one for every few megabytes."""
        opened, lines = partial(self.file.utf8, self._start), self.file.lines
        try:
            if is_whole:
                line_bytes = sum(map(len, lines)) / len(lines)
                yield self.parser.whole(
                    opened, int(1.2 * os.path.getsize(self.file.path) / line_bytes)
                )
            else:
                yield from self.parser.batches(opened)
            return
        except Tangled as rest:
            start = self._start + (0 if is_whole else rest.start)
        self.file.settle_encoding()
        yield from gathered(self._in_sequence(start, is_whole), is_whole)

    def _parsing(self, spans_lines: bool) -> Any:
        separator, quote = self.dialect
        return pa_csv.ParseOptions(
            delimiter=separator,
            quote_char=quote or False,
            newlines_in_values=spans_lines,
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(f"{separator} \t") else "skip"
            ),
        )

    def _in_sequence(self, start: int, is_whole: bool) -> Iterator[Any]:
        """The slow way, for cells that span lines and for naming a line that is wrong."""
        is_checked, parsing = not self.dialect.quote, self._parsing(bool(self.dialect.quote))
        try:
            for batch in self.file.batches(self.layout.names, start, parsing, is_whole):
                # A stray quote mark swallows the lines after it, and pyarrow lets that pass.
                if not is_checked and has_line_breaks(batch):
                    self._check()
                    is_checked = True
                is_blank = blank_rows(batch)
                yield batch if is_blank is None else batch.filter(pc.invert(is_blank))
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
            except UnicodeDecodeError:
                raise ValueError(
                    f"line {self.file.first_undecoded()} is not {self.file.encoding} text. "
                    "Mend it, or set `encoding`."
                ) from None
            except csv.Error:
                raise ValueError(
                    f"line {line} opens a quote that does not close at the end of a cell. "
                    "If quote marks are plain text here, set `quote` to ''."
                ) from None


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
