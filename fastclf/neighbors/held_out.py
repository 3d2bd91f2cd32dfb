"""The neighbours that each held-out row has among its fold's training rows."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix, take_rows
from fastclf._core.threads import Job
from fastclf._folds import Folds
from fastclf.neighbors.indexes import Index
from fastclf.neighbors.search import nearest, without_own
from fastclf.neighbors.space import Space, values_per_row


def held_out_neighbors(
    X: Matrix, folds: Folds, k: int, index_of: Callable[[Matrix, Job], Index], job: Job
) -> tuple[Array, Array]:
    """Distances and rows of X, as a model fitted on each fold would find them.

    They are in the order of `folds.rows`, and `job` advances by one for each.
    """
    if folds.is_leave_one_out:
        distances, rows = _leave_one_out(index_of(X, job), k, job)
        return distances[folds.rows], rows[folds.rows]
    distances, rows = np.empty((len(folds.rows), k)), np.empty((len(folds.rows), k), np.intp)
    places = folds.slices()

    def search_fold(fold: int) -> None:
        train, inner = folds.train(fold), Job(job.n_threads)
        index = index_of(take_rows(X, train), inner)
        found = nearest(index, take_rows(X, folds.test(fold)), k, inner)
        distances[places[fold]], rows[places[fold]] = found[0], train.take(found[1])
        job.advance(len(found[0]))

    # Small folds are too short to divide, and large ones too big to hold several at once.
    n_values = X.shape[0] * values_per_row(X)
    if n_values < 2**21:
        job.map(search_fold, range(len(folds)), len(folds) * n_values * 20)
    else:
        for fold in range(len(folds)):
            search_fold(fold)
    return distances, rows


def _leave_one_out(index: Index, k: int, job: Job) -> tuple[Array, Array]:
    space = index.space
    distances, rows = nearest(index, space.X, k + 1, job)
    if space.weights is not None:
        for row, narrower in _without_extremes(space):
            query = cast(Array, space.X)[[row]]
            distances[row], rows[row] = nearest(Index(narrower), query, k + 1, Job(1))
    return without_own(distances, rows, np.arange(len(rows)))


def _without_extremes(space: Space) -> Iterator[tuple[int, Space]]:
    """The rows that alone set an end of a Gower range, each with the ranges of the others."""
    X = cast(Array, space.X)
    ends: list[Any] = []
    for extreme in (np.fmin, np.fmax):
        first = extreme.reduce(X)
        holders, others = (first == X).argmax(axis=0), X.copy()
        others[holders, np.arange(X.shape[1])] = np.nan
        ends.append((holders, first, extreme.reduce(others)))
    is_category = np.asarray(space.caps) == 1  # a range of zero stays so without a row
    for row in {r for holders, a, b in ends for r in holders[(a != b) & ~is_category].tolist()}:
        lows, highs = (np.where(holders == row, b, a) for holders, a, b in ends)
        yield row, Space.gower(X, lows, highs, is_category)
