"""Opens each format as batches of rows, as they are in the file."""

import datetime as dt
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from fastclf._core.extras import require
from fastclf.exceptions import FileWarning, warn
from fastclf.io import libsvm
from fastclf.io.arrow import pa, pc
from fastclf.io.batching import BATCH_BYTES, gathered
from fastclf.io.delimited import Delimited, TextFile
from fastclf.io.layout import SAMPLE_ROWS, find_layout, name_key
from fastclf.io.options import Options

_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\x93NUMPY": "npy"}
_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum):?\s*")
_MOST_SHEET_CELLS = 10**8
_SHEET_HEAD = 50  # rows by which a sheet is chosen


@dataclass
class Source:
    batches: Iterable[Any]  # tables, 2-D arrays or `SparseRows`
    is_text: bool = False  # then the columns' types are still to be found
    has_header: bool = True
    unnamed: set[str] = field(default_factory=set)
    delimited: Delimited | None = None


def open_source(path: str, options: Options, known: Collection[str], is_whole: bool) -> Source:
    """One batch, or one for every few megabytes. `known` are names that a header may have."""
    with open(path, "rb") as file:
        if not os.path.isfile(path):
            raise ValueError("it is a pipe or a device, but has to be read more than once.")
        start = file.read(8)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an old or an encrypted Excel file. Save it as xlsx or CSV.")
    found = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    kind = options.format or next(found, None)
    if kind in _BINARY:
        return _BINARY[kind](path, options, known, is_whole)
    text = TextFile.open(path, options.encoding)
    lines = [line for line in map(str.strip, text.lines[:5000]) if line and line[0] not in "%#"]
    if kind == "arff" or (not kind and lines and lines[0].lower().startswith("@relation")):
        return _arff(text)
    if kind == "libsvm" or (not kind and libsvm.looks_like(lines[:20])):
        return Source(gathered(libsvm.batches(text, options.first_index, is_whole), is_whole))
    table = Delimited(text, options, known)
    batches, layout = _without_total(table.tables(is_whole)), table.layout
    return Source(batches, True, layout.has_header, layout.unnamed, table)


def _without_total(tables: Iterable[Any]) -> Iterator[Any]:
    """Spreadsheets often end in a row of sums."""
    held, n_rows = None, 0
    for table in filter(len, tables):
        if held is not None:
            yield held
        n_rows += len(table)
        held = table if n_rows > 1 and _ends_in_total(table) else None
        if held is None:
            yield table
    if held is not None:
        warn(FileWarning, f"Left out the last row, which starts with {held[0][-1].as_py()!r}.")
        yield held[:-1]


def _ends_in_total(table: Any) -> bool:
    word = table[0][-1].as_py()
    if table.num_columns <= 2 or not isinstance(word, str) or not _TOTAL.fullmatch(word):
        return False
    return pc.index(table[0], word).as_py() == len(table) - 1


def _parquet(path: str, options: Options, known: Collection[str], is_whole: bool) -> Source:
    def batches() -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "cli")
        with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            # pandas stores its row numbers as such a column.
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            size = 8 * BATCH_BYTES if is_whole else BATCH_BYTES // 4
            yield from file.iter_batches(max(1024, size // (8 * len(names) + 1)), columns=names)

    return Source(gathered(batches(), is_whole))


def _npy(path: str, options: Options, known: Collection[str], is_whole: bool) -> Source:
    whole = np.load(path, "r")
    if whole.ndim != 2 or whole.dtype.kind not in "biuf":
        raise ValueError(f"it holds {whole.dtype} of the shape {whole.shape}, not a table.")
    step = max(1, len(whole) if is_whole else BATCH_BYTES // max(whole[:1].nbytes, 1))
    # Mapped anew each time, as the pages that were read count as the process's memory.
    starts = range(0, len(whole), step)
    return Source(np.array(np.load(path, "r")[start : start + step], order="C") for start in starts)


def _xlsx(path: str, options: Options, known: Collection[str], is_whole: bool) -> Source:
    from zipfile import BadZipFile

    with open(path, "rb") as file:
        try:
            book = require("openpyxl", "cli").load_workbook(file, read_only=True, data_only=True)
            rows = _sheet_rows(book, options.sheet, known)
        except (BadZipFile, KeyError, SyntaxError) as error:
            raise ValueError(
                f"it is not a sound xlsx file ({error}). If it is a zip, unpack it."
            ) from None
    used = sorted({j for row in rows for j, cell in enumerate(row) if cell})
    if len(used) * len(rows) > _MOST_SHEET_CELLS:
        raise ValueError(f"the sheet spans over {_MOST_SHEET_CELLS:,} cells. Save it as CSV.")
    rows = [[row[j] if j < len(row) else "" for j in used] for row in rows]
    layout = find_layout(rows[:SAMPLE_ROWS], options, known)
    body = [row for row in rows[layout.first_row :] if any(row)]
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*body)]  # noqa: B905
    batches = [pa.table(columns, layout.names)] if body else []
    return Source(_without_total(batches), True, layout.has_header, layout.unnamed)


def _sheet_rows(book: Any, name: str | None, known: Collection[str]) -> list[list[str]]:
    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        return ([_cell_text(value) for value in row] for row in sheet.values)

    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is None:
        visible = (title for title, sheet in sheets.items() if sheet.sheet_state == "visible")
        heads = {t: list(islice(filter(any, rows(sheets[t])), _SHEET_HEAD)) for t in visible}
        filled = [title for title, head in heads.items() if len(head) > 1]
        # Notes beside the data lack the wanted columns, or are lines of text in a single one.
        named = [t for t in filled if _has_all(heads[t], known)] if known else []
        wide = [t for t in filled if any(sum(map(bool, row)) > 1 for row in heads[t])]
        filled = named or wide or filled
        if len(filled) > 1:
            raise ValueError(f"it has the sheets {filled}. Set `sheet` to one of them.")
        name = (filled or list(sheets))[0]
    if name not in sheets:
        raise ValueError(f"it has no sheet {name!r}, only {list(sheets)}.")
    return list(rows(sheets[name]))


def _has_all(rows: list[list[str]], known: Collection[str]) -> bool:
    return any(set(known) <= set(map(name_key, row)) for row in rows)


def _cell_text(value: Any) -> str:
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value).strip()


def _arff(file: TextFile) -> Source:
    arff = require("arff", "cli")
    with file.text() as text:
        try:
            # The library knows no dates, so they are read as strings.
            lines = (re.sub(r"(?i)^(@attribute\s.*\s)date\b.*", r"\1string", line) for line in text)
            content = arff.load(lines)
        except arff.ArffException as error:
            raise ValueError(error) from None
    columns = {}
    for j, (name, kind) in enumerate(content["attributes"]):
        cells = [row[j] for row in content["data"]]
        if isinstance(kind, list):
            columns[name] = pa.array(cells, pa.string()).dictionary_encode()
        else:
            columns[name] = pa.array(cells, pa.string() if kind == "STRING" else pa.float64())
    return Source([pa.table(columns)])


_BINARY: dict[str | None, Callable[..., Source]] = {"parquet": _parquet, "npy": _npy, "xlsx": _xlsx}
