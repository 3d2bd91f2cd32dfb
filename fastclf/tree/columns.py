"""Sorts every column once. Growing a tree only ever partitions the result."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import Job

if TYPE_CHECKING:
    from fastclf.tree import _sort
else:
    _sort = Kernel("fastclf.tree._sort")

_PADDING = 16  # Kernels read whole vectors, also at the end of the last column.
_ENTRY_WORK = 8


class Columns(NamedTuple):
    """The root's segments, as values.pxd describes them."""

    X: Matrix
    n_levels: Array  # int32; 0 unless the column is an unordered category
    rows: Array  # int32, by id: the rows of X in order of class
    class_ends: Array  # int64
    entries: Array  # int64; from a column's start, its int32 ids and then its int32 keys
    starts: Array  # int64
    lengths: Array  # int32


def sort_columns(X: Matrix, y: Array, n_classes: int, n_levels: Array, job: Job) -> Columns:
    n_rows, n_columns = X.shape
    # numpy sorts narrow integers by radix.
    rows = y.astype(np.min_scalar_type(n_classes)).argsort(kind="stable").astype(np.int32)
    ids = np.empty(n_rows, np.int32)
    ids[rows] = np.arange(n_rows, dtype=np.int32)

    starts = np.zeros(n_columns + 1, np.int64)
    if isinstance(X, Csr):
        X = X.canonical()
        np.add.at(starts[1:], X.columns, 1)
    else:
        starts[1:] = n_rows
    starts = starts.cumsum()
    n_entries = int(starts[-1])
    class_ends = np.bincount(y, minlength=n_classes).astype(np.int64).cumsum()
    entries, lengths = np.empty(n_entries + _PADDING, np.int64), np.zeros(n_columns, np.int32)
    columns = Columns(X, n_levels, rows, class_ends, entries, starts, lengths)

    sorter = _sort.Sorter(columns, ids, job)
    work = n_entries * _ENTRY_WORK
    if isinstance(X, Csr):
        job.run(sorter.pack_sparse, work)

    def sort(span: tuple[int, int]) -> None:
        if not isinstance(X, Csr):
            sorter.pack_dense(*span)
        sorter.sort(*span)

    # A task reads every row of X, so it should use a good part of each cache line.
    n_tasks = 1 if work < 1e6 else job.n_threads * min(max(n_columns // 32, 1), 16)
    job.map(sort, spans(n_columns, n_tasks), work)
    return columns


def spans(n: int, n_spans: int) -> list[tuple[int, int]]:
    """0 to n in at most `n_spans` even parts."""
    n_spans = max(1, min(n, n_spans))
    return list(pairwise(n * i // n_spans for i in range(n_spans + 1)))
