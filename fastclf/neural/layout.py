"""How a network's weights lie in one array, the same on every CPU.

A layer is a row for each input and then a row of intercepts. Rows are padded with zeros.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.threads import for_rows

if TYPE_CHECKING:
    from fastclf.neural import _network
else:
    _network = Kernel("fastclf.neural._network")

# layers.pxd knows these by position.
ACTIVATIONS = "identity", "logistic", "tanh", "relu"
_PADDING = 16  # the most values in a vector
_ALIGNMENT = 64


class Layout:
    """`sizes` counts the inputs and then each layer's units."""

    def __init__(self, sizes: Sequence[int], activation: str) -> None:
        self.sizes = sizes
        self.activation = ACTIVATIONS.index(activation)
        # There is always room for the 1 that meets the next layer's intercepts.
        self.steps = [(n // _PADDING + 1) * _PADDING for n in sizes]
        lengths = ((n + 1) * step for n, step in zip(sizes, self.steps[1:], strict=False))
        self.offsets = [0, *accumulate(lengths)]

    def zeros(self, dtype: Any) -> Array:
        n_bytes = self.offsets[-1] * np.dtype(dtype).itemsize
        memory = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
        start = -memory.__array_interface__["data"][0] % _ALIGNMENT
        return memory[start : start + n_bytes].view(dtype)

    def pack(self, coefs: Sequence[Array], intercepts: Sequence[Array], dtype: Any) -> Array:
        weights = self.zeros(dtype)
        for layer, coef, intercept in zip(self._layers(weights), coefs, intercepts, strict=True):
            layer[:-1], layer[-1] = coef, intercept
        return weights

    def unpack(self, weights: Array, dtype: Any) -> tuple[list[Array], list[Array]]:
        layers = list(self._layers(weights))
        return [w[:-1].astype(dtype, "C") for w in layers], [w[-1].astype(dtype) for w in layers]

    def random(self, rng: np.random.RandomState, dtype: Any) -> Array:
        """Uniform starting weights (Glorot and Bengio, 2010), drawn as scikit-learn does."""
        weights, factor = self.zeros(dtype), 2 if ACTIVATIONS[self.activation] == "logistic" else 6
        for layer, (n_in, n_out) in zip(self._layers(weights), pairwise(self.sizes), strict=True):
            bound = np.sqrt(factor / (n_in + n_out))
            layer[:] = rng.uniform(-bound, bound, layer.shape)
        return weights

    def row_work(self, X: Matrix, dtype: Any) -> float:
        """Rough nanoseconds for one row's forward pass."""
        n_products: float = self.offsets[-1]
        if isinstance(X, Csr):
            n_products += 8 * len(X.values) / X.shape[0] * self.steps[1] - self.offsets[1]
        return 30 + n_products * np.dtype(dtype).itemsize / 300

    def probabilities(self, weights: Array, X: Matrix, rows: Array, n_jobs: int | None) -> Array:
        """For these int32 rows of X."""
        out = np.empty((len(rows), max(self.sizes[-1], 2)), weights.dtype)
        task = partial(_network.predict, self, weights, X, rows, out)
        if not all(for_rows(task, len(rows), self.row_work(X, weights.dtype), n_jobs)):
            raise ValueError("A score overflows: X or coefs_ holds values that are too large.")
        return out

    def _layers(self, weights: Array) -> Iterator[Array]:
        for k, (start, stop) in enumerate(pairwise(self.offsets)):
            yield weights[start:stop].reshape(-1, self.steps[k + 1])[:, : self.sizes[k + 1]]
