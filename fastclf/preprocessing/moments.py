"""Means and deviations of columns with missing values, which batches can add to."""

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import for_rows
from fastclf.preprocessing.slabs import Slabs

if TYPE_CHECKING:
    from fastclf.preprocessing import _encode
else:
    _encode = Kernel("fastclf.preprocessing._encode")

_SQUARE_SAFELY = 1e100


@dataclass
class Moments:
    """One entry per column. The mean and deviation are not finite where a value was infinite."""

    weight: Array  # of the present values
    mean: Array
    deviation: Array
    n_missing: Array

    @classmethod
    def of(cls, X: Array | Slabs, weights: Array | None, n_jobs: int | None) -> "Moments":
        """One pass over a contiguous float matrix."""
        if isinstance(X, Slabs):

            def measure(slab: Array, rows: slice) -> Moments:
                return cls.of(slab, None if weights is None else weights[rows], 1)

            with np.errstate(all="ignore"):
                return reduce(cls.__add__, X.map(measure, n_jobs))
        # Measuring from a value of the column avoids cancellation, and keeps a constant exact.
        origin, unit = np.zeros(X.shape[1]), np.ones(X.shape[1])
        _encode.first_present(X, origin)
        with np.errstate(all="ignore"):
            weight, first, second, reach, n_missing = _sums(X, weights, origin, unit, n_jobs)
            extreme = (reach > _SQUARE_SAFELY) | ((reach < 1 / _SQUARE_SAFELY) & (reach > 1e-300))
            if extreme.any():
                unit[extreme] = reach[extreme]
                weight, first, second, _, _ = _sums(X, weights, origin, unit, n_jobs)
            total = np.where(weight > 0, weight, 1)
            shift = first / total
            deviation = np.sqrt(np.maximum(second / total - shift**2, 0)) * unit
            return cls(weight, origin + shift * unit, deviation, n_missing)

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        gap = other.mean - self.mean
        within = np.hypot(self.deviation * np.sqrt(1 - share), other.deviation * np.sqrt(share))
        deviation = np.hypot(within, gap * np.sqrt(share * (1 - share)))
        return Moments(weight, self.mean + gap * share, deviation, self.n_missing + other.n_missing)


def _sums(X: Array, weights: Array | None, origin: Array, unit: Array, n_jobs: int | None) -> Array:
    factor = 1 / unit

    def chunk(start: int, stop: int) -> Array:
        out = np.zeros((5, X.shape[1]))
        part = np.ones(stop - start) if weights is None else weights[start:stop]
        _encode.add_sums(X, part, origin, factor, out, start)
        return out

    # Few chunks of a wide matrix, as each returns five rows of it.
    parts = np.array(for_rows(chunk, len(X), min(0.5 * X.shape[1], 5000), n_jobs))
    sums = parts.sum(axis=0)
    sums[3] = parts[:, 3].max(axis=0)
    return sums
