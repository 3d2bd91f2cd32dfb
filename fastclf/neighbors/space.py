"""The training rows under one metric, and the unit of work that kernels take."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import Job, for_rows

if TYPE_CHECKING:
    from fastclf.neighbors import _plain
else:
    _plain = Kernel("fastclf.neighbors._plain")

KINDS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "gower")
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "p": "minkowski"}
_ALIASES |= {"infinity": "chebyshev"}
METRIC_NAMES = (*KINDS, *_ALIASES)
_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class Metric(NamedTuple):
    name: str  # one of KINDS
    p: float

    @classmethod
    def named(cls, name: str, p: float) -> "Metric":
        name = _ALIASES.get(name, name)
        if name == "minkowski":
            name = _BY_POWER.get(p, name)
        return cls(name, float(p) if name == "minkowski" else 2.0 if name == "euclidean" else 1.0)


@dataclass
class Space:
    """What distance.pxd reads."""

    X: Matrix  # row-major, or canonical CSR
    metric: Metric
    norms: Array | None = None
    weights: Array | None = None
    caps: Array | None = None

    @property
    def kind(self) -> int:
        return KINDS.index(self.metric.name)

    @property
    def p(self) -> float:
        return self.metric.p

    @classmethod
    def of(cls, X: Matrix, metric: Metric, is_category: Array, n_jobs: int | None) -> "Space":
        if metric.name == "gower" and not isinstance(X, Csr):
            return cls.gower(X, np.fmin.reduce(X), np.fmax.reduce(X), is_category)
        return cls(X, metric, row_norms(X, n_jobs) if metric.name == "cosine" else None)

    @classmethod
    def gower(cls, X: Array, lows: Array, highs: Array, is_category: Array) -> "Space":
        """Gaps count in units of their column's range; without one, any gap counts as 1."""
        # Halves, so that the range itself cannot overflow.
        halves = highs.astype(np.float64) / 2 - lows.astype(np.float64) / 2
        has_range = (halves > 1e-300) & ~is_category
        weights = np.divide(0.5, halves, out=np.full(len(halves), np.inf), where=has_range)
        return cls(X, Metric("gower", 1.0), None, weights, np.where(has_range, np.inf, 1.0))


class Task(NamedTuple):
    """Queries for one kernel call, which fills `distances` and `rows` (see batch.pxd)."""

    space: Space
    queries: Matrix  # float64, in the form of the training rows
    norms: Array | None
    distances: Array
    rows: Array
    job: Job


def values_per_row(X: Matrix) -> float:
    return len(X.values) / X.shape[0] if isinstance(X, Csr) else X.shape[1]


def row_norms(X: Matrix, n_jobs: int | None) -> Array:
    norms = np.empty(X.shape[0])
    for_rows(partial(_plain.fill_norms, X, norms), len(norms), 10 + values_per_row(X), n_jobs)
    return norms
