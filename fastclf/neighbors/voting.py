"""From neighbours' classes and distances to votes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastclf._core.arrays import Array

_TOUCHING = 1e-290  # nearer than this, sums of inverse distances could overflow


def vote_weights(weights: Any, distances: Array) -> Array | None:
    """Each neighbour's weight, or None for equal ones. `distances` ascend along each row."""
    if callable(weights):
        return _checked(weights(distances), distances.shape)
    if weights != "distance":
        return None
    result = 1 / np.clip(distances, _TOUCHING, np.finfo(np.float64).max)
    # Rows that the query coincides with decide alone.
    touches = np.flatnonzero(distances[:, 0] < _TOUCHING)
    result[touches] = distances[touches] < _TOUCHING
    return result


def count_votes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """The total weight of each class among each row of `codes`, added nearest first."""
    cells = codes + np.arange(0, len(codes) * n_classes, n_classes)[:, None]
    flat_weights = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat_weights, len(codes) * n_classes).reshape(-1, n_classes)


def winners(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """The class with the most votes; the first of equal ones."""
    step = max(1, 2**18 // n_classes)  # bounds the table of votes
    result = np.empty(len(codes), np.intp)
    for start in range(0, len(codes), step):
        part = slice(start, start + step)
        votes = count_votes(codes[part], None if weights is None else weights[part], n_classes)
        result[part] = votes.argmax(axis=1)
    return result


def shares(votes: Array) -> Array:
    """Summed in order, so that a class without votes does not change the rounding."""
    return votes / votes.cumsum(axis=1)[:, -1:]


def running_votes(
    codes: Array, weights: Array | None, n_classes: int, ks: Sequence[int]
) -> Iterator[tuple[Array, Array]]:
    """`count_votes` and `winners` among the first k, for ascending k. The arrays are reused."""
    votes = np.zeros((len(codes), n_classes))
    flat, firsts = votes.ravel(), np.arange(0, votes.size, n_classes)
    leaders, most = np.zeros(len(codes), np.intp), np.zeros(len(codes))
    for done, k in zip([0, *ks], ks, strict=False):
        for j in range(done, k):
            voted = codes[:, j].astype(np.intp)
            cells = firsts + voted
            flat[cells] = totals = flat[cells] + (1 if weights is None else weights[:, j])
            leaders += ((totals > most) | ((totals == most) & (voted < leaders))) * (
                voted - leaders
            )
            np.maximum(most, totals, out=most)
        yield votes, leaders


def _checked(given: Any, shape: tuple[int, ...]) -> Array:
    weights = np.asarray(given, np.float64)
    if weights.shape != shape:
        raise ValueError(f"The weights function must return shape {shape}, not {weights.shape}.")
    is_valid = (np.isfinite(weights) & (weights >= 0)).all(axis=1) & weights.any(axis=1)
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(
            f"The weights function gave {weights[row]} for row {row}. Weights must be finite, "
            "not negative and not all zero."
        )
    return weights
