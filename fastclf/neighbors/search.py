"""Feeds queries to an index in batches, on all threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.matrix import Csr, Matrix, take_rows
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.neighbors.indexes import Index
from fastclf.neighbors.space import Task, row_norms

# Takes some queries' places (a slice or an array), and their neighbours' distances and rows.
Receiver = Callable[[Any, Array, Array], None]

_BATCH_PAIRS = 2**17
_BATCH_VALUES = 2**20


def search(index: Index, queries: Matrix, k: int, job: Job, receive: Receiver) -> None:
    """Pass each batch's k nearest rows to `receive`, which may run on any thread."""
    space, (n_queries, n_columns) = index.space, queries.shape
    is_sparse = isinstance(space.X, Csr)
    if isinstance(queries, Csr):
        queries = queries.canonical()
        if not is_sparse:
            return _search_made_dense(index, queries, k, job, receive)
    work = n_queries * (index.query_work + 100 * k)
    n_threads = job.n_threads if work >= SMALL_WORK else 1
    norms = None if space.norms is None else row_norms(queries, n_threads)
    homes = index.homes(queries, norms, n_threads)

    size = min(index.batch_size, max(1, _BATCH_PAIRS // k))
    if not isinstance(queries, Csr):
        size = min(size, max(1, _BATCH_VALUES // n_columns))
    # The same number of batches for each thread; more than one each if they stay large.
    n_rounds = max(-(-n_queries // (size * n_threads)), min(4, n_queries // (256 * n_threads)))
    size = -(-n_queries // (n_rounds * n_threads))
    order = None if homes is None or size >= n_queries else homes.argsort()

    def answer(start: int) -> None:
        places = slice(start, start + size) if order is None else order[start : start + size]
        batch = _batch(queries, places, is_sparse)
        shape = (batch.shape[0], k)
        own_norms = None if norms is None else norms[places]
        task = Task(space, batch, own_norms, np.empty(shape), np.empty(shape, np.int64), job)
        index.answer(task, None if homes is None else homes[places])
        if not job.stop[0]:
            receive(places, task.distances, task.rows)
            job.advance(shape[0])

    job.map(answer, range(0, n_queries, size), work)


def nearest(index: Index, queries: Matrix, k: int, job: Job) -> tuple[Array, Array]:
    """The distances and rows of each query's k nearest."""
    shape = (queries.shape[0], k)
    all_distances, all_rows = np.empty(shape), np.empty(shape, np.intp)

    def keep(places: Any, distances: Array, rows: Array) -> None:
        all_distances[places], all_rows[places] = distances, rows

    search(index, queries, k, job, keep)
    return all_distances, all_rows


def without_own(distances: Array, rows: Array, own: Array) -> tuple[Array, Array]:
    """Training rows' neighbours less themselves, or less the last if copies crowded them out."""
    is_other = rows != own[:, None]
    is_other[:, -1] &= ~is_other.all(axis=1)
    shape = (len(rows), rows.shape[1] - 1)
    return distances[is_other].reshape(shape), rows[is_other].reshape(shape)


def _batch(queries: Matrix, places: Any, as_sparse: bool) -> Matrix:
    """Some queries as float64, in the form of the training rows."""
    if isinstance(queries, Csr):
        starts = queries.row_starts[places.start : places.stop + 1]
        stored = slice(starts[0], starts[-1])
        values, shape = queries.values[stored], (len(starts) - 1, queries.shape[1])
        return Csr(values.astype(np.float64), queries.columns[stored], starts - starts[0], shape)
    picked = queries[places] if isinstance(places, slice) else take_rows(queries, places)
    batch = np.ascontiguousarray(picked, np.float64)
    if not as_sparse:
        return batch
    rows, columns = batch.nonzero()
    starts = rows.searchsorted(np.arange(len(batch) + 1))
    return Csr(batch[rows, columns], columns.astype(np.int32), starts, batch.shape)


def _search_made_dense(index: Index, queries: Csr, k: int, job: Job, receive: Receiver) -> None:
    whole, size = queries.to_scipy(), max(1, 4 * _BATCH_VALUES // queries.shape[1])
    numbers = np.arange(queries.shape[0])

    def search_part(part: slice) -> None:
        dense = whole[part].toarray()
        search(index, dense, k, job, lambda at, *found: receive(numbers[part][at], *found))

    for start in range(0, len(numbers), size):
        search_part(slice(start, start + size))
