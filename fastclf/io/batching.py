"""Joins and cuts what a source gives into batches of one size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.matrix import stacked
from fastclf.io import libsvm
from fastclf.io.arrow import pa

_BATCH_BYTES = 2**24


def length(part: Any) -> int:
    return len(part.labels if isinstance(part, libsvm.Rows) else part)


def regrouped(parts: Any, n_rows: int | None, is_whole: bool) -> Iterator[Any]:
    held: list[Any] = []
    for part in filter(length, parts):
        held.append(part)
        if is_whole:
            continue
        if n_rows is None:
            size = part.X.data.nbytes if isinstance(part, libsvm.Rows) else part.nbytes
            n_rows = max(1024, length(part) * _BATCH_BYTES // max(size, 2**16))
        if (n_held := sum(map(length, held))) >= n_rows:
            joined, end = _joined(held), n_held - n_held % n_rows
            yield from (_cut(joined, slice(at, at + n_rows)) for at in range(0, end, n_rows))
            held = [_cut(joined, slice(end, None))] if end < n_held else []
    if held:
        yield _joined(held)


def _cut(part: Any, rows: slice) -> Any:
    if isinstance(part, libsvm.Rows):
        return libsvm.Rows(part.labels[rows], part.X[rows])
    return part[rows]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if not isinstance(parts[0], libsvm.Rows):
        return pa.concat_tables(map(pa.table, parts))
    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(part.X.shape[0], width)
    return libsvm.Rows(pa.concat_arrays([p.labels for p in parts]), stacked([p.X for p in parts]))
