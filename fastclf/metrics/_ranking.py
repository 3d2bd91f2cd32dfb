"""Counting of scored rows above thresholds, for the curves and the areas under them.

Positives and negatives are sorted apart. Without weights that is a plain sort of values, which
is several times faster than an argsort that would carry the labels along.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fastclf._labels import BLOCK_ROWS

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from fastclf.metrics._inputs import Weights

_SEARCH_ROWS = 1 << 11


class Ranked(NamedTuple):
    """Ascending scores. With weights, `tail[i]` is the weight of `scores[i:]`."""

    scores: NDArray[Any]
    tail: Weights

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return float(len(self.scores) if self.tail is None else self.tail[0])

    def weight_from(self, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the weight of the rows from each position on."""
        return np.subtract(self.total, positions) if self.tail is None else self.tail[positions]

    def search(self, thresholds: NDArray[Any], side: Literal["left", "right"]) -> NDArray[np.intp]:
        """Return `searchsorted` of ascending thresholds, each block within its own short window."""
        positions = np.empty(len(thresholds), dtype=np.intp)
        lows = self.scores.searchsorted(thresholds[::_SEARCH_ROWS], side).tolist()
        for index, (low, high) in enumerate(pairwise([*lows, len(self.scores)])):
            block = slice(index * _SEARCH_ROWS, (index + 1) * _SEARCH_ROWS)
            positions[block] = low + self.scores[low:high].searchsorted(thresholds[block], side)
        return positions


class Steps(NamedTuple):
    """Where the ROC curve rises: one entry for each distinct score of the positives, ascending."""

    height: NDArray[np.float64]  # Positives at this score.
    tp: NDArray[np.float64]  # Positives at or above it.
    fp: NDArray[np.float64]  # Negatives at or above it.
    fp_above: NDArray[np.float64]  # Negatives strictly above it.


def rank(scores: NDArray[Any], weights: Weights) -> Ranked:
    """Sort rows by score. May reorder `scores` in place."""
    if weights is None:
        scores.sort()
        return Ranked(scores, None)
    order = _rough_order(scores)
    scores, weights = scores.take(order), weights.take(order)
    if n_descents := np.count_nonzero(scores[1:] < scores[:-1]):
        # The stable sort is close to linear on nearly sorted input, and slow on any other.
        order = scores.argsort(kind="stable" if n_descents < len(scores) // 8 else None)
        scores, weights = scores.take(order), weights.take(order)
    tail = np.zeros(len(scores) + 1)
    weights[::-1].cumsum(out=tail[1:])
    return Ranked(scores, tail[::-1])


def _rough_order(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Argsort by the leading bits only: the row number rides in the others through a value sort."""
    row_bits = (1 << len(scores).bit_length()) - 1
    keys = scores.astype(np.float64).view(np.int64)
    for start in range(0, len(keys), BLOCK_ROWS):
        block = keys[start : start + BLOCK_ROWS]
        block ^= (block >> 63) & (2**63 - 1)  # As integers, negative floats run backwards.
        block &= ~row_bits
        block |= np.arange(start, start + len(block))
    keys.sort()
    keys &= row_bits
    return keys


def _compress(values: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """Return `values[chosen]` without a branch per row or an index as long as the data."""
    kept, end = np.empty(np.count_nonzero(chosen), dtype=values.dtype), 0
    for start in range(0, len(values), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        rows = chosen[block].nonzero()[0]
        kept[end : end + len(rows)] = values[block][rows]
        end += len(rows)
    return kept


def rank_sides(
    scores: NDArray[Any], weights: Weights, is_positive: NDArray[np.bool_]
) -> tuple[Ranked, Ranked]:
    """Sort the positives and the negatives."""
    positives, negatives = (
        rank(_compress(scores, side), None if weights is None else _compress(weights, side))
        for side in (is_positive, ~is_positive)
    )
    return positives, negatives


def _run_bounds(ordered: NDArray[Any]) -> NDArray[np.intp]:
    """Return where each run of equal values starts, and where the last one ends."""
    is_bound = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_bound[1:-1])
    return is_bound.nonzero()[0]


def count_steps(positives: Ranked, negatives: Ranked) -> Iterator[Steps]:
    """Count the rows above each distinct score of the positives, a block of scores at a time."""
    bounds = _run_bounds(positives.scores)
    for start in range(0, len(bounds) - 1, BLOCK_ROWS):
        block = bounds[start : start + BLOCK_ROWS + 1]
        thresholds, tp = positives.scores[block[:-1]], positives.weight_from(block)
        first = negatives.search(thresholds, "left")
        after = first.copy()
        if len(negatives.scores):  # A second search is needed only where a negative ties.
            tied = (negatives.scores.take(first, mode="clip") == thresholds).nonzero()[0]
            after[tied] = negatives.search(thresholds[tied], "right")
        yield Steps(
            tp[:-1] - tp[1:], tp[:-1], negatives.weight_from(first), negatives.weight_from(after)
        )


def count_thresholds(
    positives: Ranked, negatives: Ranked
) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.float64]]:
    """Return every distinct score, ascending, and the positives and negatives at or above it."""
    merged = np.concatenate([positives.scores, negatives.scores])
    merged.sort()
    starts = _run_bounds(merged)[:-1]
    thresholds = merged if len(starts) == len(merged) else merged[starts]
    tp = positives.weight_from(positives.search(thresholds, "left"))
    if negatives.tail is not None:
        return thresholds, tp, negatives.weight_from(negatives.search(thresholds, "left"))
    fp = Ranked(merged, None).weight_from(starts)
    fp -= tp  # Exact for counts; with weights it would lose the small ones.
    return thresholds, tp, fp
