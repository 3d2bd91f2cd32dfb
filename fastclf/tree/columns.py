"""Sorts every column once. Growing a tree only ever partitions the result."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.schema import Schema
from fastclf._core.threads import Job

if TYPE_CHECKING:
    from fastclf.tree import _sort
else:
    _sort = Kernel("fastclf.tree._sort")

_PADDING = 16  # Kernels read whole vectors, also at the end of the last column.
_ENTRY_WORK = 8
_COUNTED_FROM = 2**20  # values
_RESORT_COST = 10  # of sorting a column at every node, against keeping it sorted


class Kinds(NamedTuple):
    """What each column holds."""

    n_levels: Array  # int32: those that occur, of an unordered category; otherwise 0
    # bool: positions among the training values. A threshold between two would depend on the others.
    is_ranked: Array


def column_kinds(schema: Schema, X: Matrix) -> Kinds:
    kinds = Kinds(np.zeros(schema.n_columns, np.int32), np.zeros(schema.n_columns, bool))
    for column, levels in schema.coded.items():
        assert not isinstance(X, Csr)
        kinds.is_ranked[column] = levels.values.dtype != object
        if not levels.ordered:
            occurs = np.zeros(len(levels.values) + 1, bool)
            occurs[np.fmax(X[:, column], -1).astype(np.intp)] = True
            kinds.n_levels[column] = np.count_nonzero(occurs[:-1])
    return kinds


class Columns(NamedTuple):
    """The root's segments, as values.pxd describes them."""

    X: Matrix
    kinds: Kinds
    rows: Array  # int32, by id: the rows of X in order of class
    class_ends: Array  # int64
    entries: Array  # int64; from a column's start, its int32 ids and then its int32 keys
    starts: Array  # int64
    lengths: Array  # int32
    are_sorted: bool  # otherwise each node sorts the columns that it draws: see resort.pxd


def sort_columns(
    X: Matrix, y: Array, n_classes: int, kinds: Kinds, n_drawn: int, job: Job
) -> Columns:
    """All columns sorted, or none if each node needs only a few, `n_drawn`, of them."""
    n_rows, n_columns = X.shape
    are_sorted = n_drawn * _RESORT_COST > n_columns
    if not are_sorted:  # Dense columns get their room here, and sparse ones at each node.
        n_columns = 0 if isinstance(X, Csr) else n_drawn
    # numpy sorts narrow integers by radix.
    rows = y.astype(np.min_scalar_type(n_classes)).argsort(kind="stable").astype(np.int32)
    ids = np.empty(n_rows, np.int32)
    ids[rows] = np.arange(n_rows, dtype=np.int32)

    starts = np.zeros(n_columns + 1, np.int64)
    if isinstance(X, Csr):
        X = X.canonical()
        if are_sorted:
            np.add.at(starts[1:], X.columns, 1)
    else:
        starts[1:] = _room(X, kinds, job) if are_sorted else n_rows
    starts = starts.cumsum()
    n_entries = int(starts[-1])
    class_ends = np.bincount(y, minlength=n_classes).astype(np.int64).cumsum()
    entries, lengths = np.empty(n_entries + _PADDING, np.int64), np.zeros(n_columns, np.int32)
    columns = Columns(X, kinds, rows, class_ends, entries, starts, lengths, are_sorted)
    if not are_sorted:
        return columns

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


def _room(X: Array, kinds: Kinds, job: Job) -> Array | int:
    """The entries that each dense column needs. Zeros take none, if it pays to count them."""
    sample = X[:: len(X) // 64 + 1]
    if X.size < _COUNTED_FROM or np.count_nonzero(sample) > 0.8 * sample.size:
        return len(X)

    def count(start: int) -> Array:
        return (X[start : start + step] != 0).view(np.uint8).sum(axis=0, dtype=np.uint16)

    step = min(max(2**19 // X.shape[1], 255), 2**16 - 1)
    counts = np.sum(job.map(count, range(0, len(X), step), X.size / 4), axis=0, dtype=np.int64)
    # Packing writes a zero before it drops it, so that takes one more.
    return np.where(kinds.n_levels > 0, len(X), counts + 1)


def spans(n: int, n_spans: int) -> list[tuple[int, int]]:
    """0 to n in at most `n_spans` even parts."""
    n_spans = max(1, min(n, n_spans))
    return list(pairwise(n * i // n_spans for i in range(n_spans + 1)))
