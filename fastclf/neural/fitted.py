"""A fitted network: its weights and its predictions."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier
from fastclf._core.matrix import FLOAT32, FLOAT64, Csr
from fastclf._core.state import expect
from fastclf.neural.layout import ACTIVATIONS, Layout


class FittedNetwork(Classifier):
    """To predict, all it needs is `coefs_` and `intercepts_`.

    Users may assign or edit either, so they are checked and packed for each call.
    """

    activation: str
    n_jobs: int | None

    coefs_: list[Array]
    intercepts_: list[Array]

    _needs_row_major = True
    _predicts_likeliest = True

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability."""
        matrix = self._encode(X)
        self._require_finite(matrix)
        layout, coefs = self._layout(), list(self.coefs_)
        if isinstance(matrix, Csr) and 4 * len(matrix.columns) < matrix.shape[1]:
            # A few short rows meet few of the weights.
            n_rows, n_used = matrix.shape[0], len(matrix.columns)
            coefs[0] = np.asarray(coefs[0])[matrix.columns]
            matrix = matrix._replace(
                columns=np.arange(n_used, dtype=np.int32), shape=(n_rows, n_used)
            )
            layout = Layout([n_used, *layout.sizes[1:]], self.activation)
        weights = layout.pack(
            coefs, self.intercepts_, np.promote_types(matrix.dtype, self._dtype())
        )
        rows = np.arange(matrix.shape[0], dtype=np.int32)
        return layout.probabilities(weights, matrix, rows, self.n_jobs)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(codes)

    def _dtype(self) -> np.dtype[Any]:
        return FLOAT32 if getattr(self.coefs_[0], "dtype", None) == FLOAT32 else FLOAT64

    def _outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _layout(self) -> Layout:
        sizes = [self.n_features_in_, *map(len, self.intercepts_)]
        if (
            [np.shape(coef) for coef in self.coefs_] != list(pairwise(sizes))
            or len(sizes) < 2
            or sizes[-1] != self._outputs()
            or not all(sizes)
        ):
            raise ValueError(
                f"coefs_ and intercepts_ must lead from {sizes[0]} columns to {self._outputs()} "
                f"outputs, but coefs_ has the shapes {[np.shape(coef) for coef in self.coefs_]} "
                f"and intercepts_ the lengths {sizes[1:]}."
            )
        return Layout(sizes, self.activation)

    def _check_state(self) -> None:
        super()._check_state()
        expect(len(self.classes_) > 1, "classes_")
        expect(self.activation in ACTIVATIONS, "activation")
        self._layout()
