"""Reads LIBSVM's sparse text, with pyarrow's string kernels."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.extras import require
from fastclf._core.matrix import MAX_LENGTH
from fastclf.io.arrow import pa, pa_csv, pc
from fastclf.io.batching import SparseRows
from fastclf.io.delimited import TextFile

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE = rf"^{_NUMBER}(?:\s+qid:\d+)?(?:\s+\d{{1,10}}:{_NUMBER})*$"


def looks_like(lines: list[str]) -> bool:
    lines = [line.partition("#")[0].strip() for line in lines]
    return any(":" in line for line in lines) and all(re.match(_LINE, line) for line in lines)


def batches(file: TextFile, first_index: int, is_whole: bool) -> Iterator[SparseRows]:
    whole_lines = pa_csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False)
    n_before = 0
    for batch in file.batches(["line"], 0, whole_lines, is_whole):
        lines = pc.fill_null(batch.column(0), "")
        lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, "#.*", ""))
        if (wrong := pc.index(pc.match_substring_regex(lines, f"^$|{_LINE}"), False).as_py()) >= 0:
            raise ValueError(
                f"line {n_before + wrong + 1} is not a label followed by index:value pairs: "
                f"{lines[wrong].as_py()[:60]!r}."
            )
        n_before += len(lines)
        yield _rows(lines.filter(pc.not_equal(lines, "")), first_index)


def _rows(lines: Any, first_index: int) -> SparseRows:
    words = pc.ascii_split_whitespace(pc.replace_substring_regex(lines, r"\s+qid:\d+", ""))
    pairs = pc.list_slice(words, 1)
    numbers = pc.split_pattern(pairs.flatten(), ":").flatten().cast(pa.float64()).to_numpy()
    columns = numbers[::2].astype(np.int64) - first_index
    if columns.min(initial=0) < 0:
        raise ValueError(f"it has an index below {first_index}. Set `first_index` to 0.")
    if (width := columns.max(initial=0) + 1) > MAX_LENGTH:
        raise ValueError(f"it has an index above the limit of {MAX_LENGTH:,}.")
    starts = np.r_[0, pc.list_value_length(pairs).to_numpy().cumsum()]
    matrix = require("scipy.sparse", "cli").csr_matrix
    X = matrix((numbers[1::2].copy(), columns, starts), (len(lines), width))
    return SparseRows(pc.list_element(words, 0), X)
