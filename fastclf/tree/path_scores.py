"""The held-out score of every pruning, from one unpruned tree per fold.

A node is a leaf for one range of alphas. So it is enough to know the held-out weight of each class
that reaches each node: no row is predicted more than once.
"""

from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._folds import Folds
from fastclf._scoring import HeldOut, LabelScorer, Scorer, Summary
from fastclf.tree.structure import Tree

_BLOCK_CELLS = 2**20  # of confusion matrices, at a time


class Cells(NamedTuple):
    """Held-out rows that share a node and a true class, for each node that is ever a leaf."""

    low: Array  # the node is a leaf from this alpha on
    high: Array  # and gone from this one on
    true: Array
    weight: Array
    output: Array  # what the node predicts: a class, or a probability for each


def cells_of(tree: Tree, reached: Array, outputs: Array) -> Cells:
    """`reached` has the held-out weight by node and class, and `outputs` an entry per node."""
    # Splits without gain stay at alpha 0, and go at any alpha above it.
    low = np.where(tree.n_children > 0, np.maximum(tree.pruning_alphas(), 5e-324), 0)
    high = low[tree.parents()]
    high[0] = np.inf
    nodes, true = np.nonzero((reached > 0) & (low < high)[:, None])
    return Cells(low[nodes], high[nodes], true, reached[nodes, true], outputs[nodes])


def path_summary(scorer: Scorer, held: HeldOut, by_fold: list[Cells], alphas: Array) -> Summary:
    """The summary at each of `alphas`, which increase."""
    cells = Cells(*map(np.concatenate, zip(*by_fold, strict=True)))
    folds = np.arange(len(by_fold)).repeat([len(part.true) for part in by_fold])
    cells = cells._replace(low=alphas.searchsorted(cells.low), high=alphas.searchsorted(cells.high))
    n_entries = len(by_fold) * len(held.classes) ** 2
    if isinstance(scorer, LabelScorer) and n_entries <= max(len(folds), 10_000):
        return _by_tables(scorer, held, cells, folds, len(alphas))
    return _by_cells(scorer, held, cells, folds, len(alphas))


def _by_tables(
    scorer: LabelScorer, held: HeldOut, cells: Cells, folds: Array, n_alphas: int
) -> Summary:
    """Each cell enters its fold's confusion matrix at one alpha and leaves it at a later one."""
    shape = len(held.folds), len(held.classes), len(held.classes)
    size = int(np.prod(shape))
    entries = np.ravel_multi_index((folds, cells.true, cells.output), shape)
    # On this grid sums are exact, so a cell that leaves takes all its weight along.
    grid = np.spacing(4 * held.fold_weights)[folds]
    weight = np.ceil(cells.weight / grid) * grid
    at = np.concatenate([cells.low * size + entries, cells.high * size + entries])
    changes = np.concatenate([weight, -weight])
    step = max(1, _BLOCK_CELLS // size)
    parts, before = [], np.zeros(size)
    for first in range(0, n_alphas, step):
        start, stop = first * size, min(first + step, n_alphas) * size
        here = (at >= start) & (at < stop)
        tables = np.bincount(at[here] - start, changes[here], stop - start).reshape(-1, size)
        tables = tables.cumsum(axis=0) + before
        before = tables[-1]
        parts.append(scorer.summary_of_tables(held, tables.reshape(-1, *shape)))
    return Summary(*map(np.concatenate, zip(*parts, strict=True)))


def _by_cells(scorer: Scorer, held: HeldOut, cells: Cells, folds: Array, n_alphas: int) -> Summary:
    """Score the cells that are leaves at each alpha as weighted rows."""
    parts = []
    alive = np.flatnonzero(cells.low < cells.high)
    for alpha in range(n_alphas):
        alive = alive[cells.high[alive] > alpha]
        rows = alive[cells.low[alive] <= alpha]
        if len(rows) == len(held.folds) < len(held.true):
            rows = rows.repeat(2)  # Otherwise the folds would be averaged as single rows.
        starts = folds[rows].searchsorted(np.arange(len(held.folds) + 1))
        merged = HeldOut(held.classes, Folds(rows, starts), cells.true[rows], cells.weight[rows])
        parts.append(scorer.summary(merged, cells.output[rows]))
    return Summary(*map(np.array, zip(*parts, strict=True)))
