"""Kernel functions, and rows in the form in which they are evaluated."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import for_rows

if TYPE_CHECKING:
    from fastclf.svm import _decide
else:
    _decide = Kernel("fastclf.svm._decide")

# kernel.pxd knows these by position.
KINDS = "linear", "poly", "rbf", "sigmoid", "precomputed"


class Function(NamedTuple):
    kind: str
    degree: int
    gamma: float
    coef0: float

    @property
    def code(self) -> int:
        return KINDS.index(self.kind)

    def rounding(self, largest_norm: float) -> float:
        """The error of a value in float32, for rows with at most this squared norm."""
        if self.kind == "linear" or not (1e-25 < largest_norm < 1e25 and self.gamma < 1e25):
            return np.inf
        return 2**-24 * self.magnitude(largest_norm)

    def magnitude(self, largest_norm: float) -> float:
        """The largest number on the way to a value, up to 1e300."""
        size = max(1.0, self.gamma * largest_norm + (self.kind != "rbf") * abs(self.coef0))
        return math.exp(min(math.log(size) * (self.degree if self.kind == "poly" else 1), 691))


class Rows(NamedTuple):
    X: Matrix  # row-major or canonical CSR, or else the kernel's values
    norms: Array | None  # squared; None for precomputed values

    @property
    def value_work(self) -> float:
        """Rough nanoseconds for one value of the kernel."""
        if self.norms is None:
            return 2.0
        depth = row_length(self.X) * (3 if isinstance(self.X, Csr) else 1)
        return self.X.dtype.itemsize * (0.06 + 0.003 * depth)

    @property
    def largest_norm(self) -> float:
        return 0.0 if self.norms is None else float(self.norms.max())


def row_length(X: Matrix) -> float:
    return len(X.values) / max(X.shape[0], 1) if isinstance(X, Csr) else X.shape[1]


def prepared(X: Matrix, centre: Array | None, dtype: Any, n_jobs: int | None) -> Rows:
    """A copy of X in `dtype`, less `centre` if it is dense."""
    out: Matrix
    if isinstance(X, Csr):
        out = X._replace(values=np.empty(len(X.values), dtype))
    else:
        out = np.empty(X.shape, dtype)
    norms = np.empty(X.shape[0])
    task = partial(_decide.prepare, X, centre, out, norms)
    for_rows(task, len(norms), 5 + row_length(X), n_jobs)
    return Rows(out, norms)


def centre_of(X: Matrix, may_shift: bool) -> Array | None:
    """A shift that spares the dot products their digits, where the kernel allows one."""
    if isinstance(X, Csr):
        return None
    if not may_shift or not len(X):
        return np.zeros(X.shape[1])
    # The median of a sample, which outliers cannot drag away.
    sample = np.sort(X[:: len(X) // 64 + 1], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def variance(X: Matrix, n_jobs: int | None) -> float:
    """Of all the values of X together, the zeros of a sparse matrix included."""
    size = X.shape[0] * X.shape[1]
    values = X.values if isinstance(X, Csr) else X.ravel()
    shift = float(values[0]) if len(values) == size else 0.0

    def moments(start: int, stop: int) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            part = np.subtract(values[start:stop], shift, dtype=np.float64)
            return float(part.sum()), float(np.einsum("i,i", part, part))

    sums, squares = zip(*for_rows(moments, len(values), 8, n_jobs), strict=True)
    mean = sum(sums) / size
    return sum(squares) / size - mean * mean
