"""Evaluates the decision functions of all pairs of classes in one pass over the support vectors."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix, as_csr
from fastclf.svm.kernels import Function, Rows, prepared

if TYPE_CHECKING:
    from fastclf.svm import _decide
else:
    _decide = Kernel("fastclf.svm._decide")

# A multiple of the rows in any panel.
PANEL_ROWS = 64


class Terms(NamedTuple):
    """Source i adds `values[at]` times its kernel to `pairs[at]`, for `at` from `starts[i]`."""

    sources: Array  # int32
    starts: Array  # int64
    pairs: Array  # int32
    values: Array
    intercepts: Array

    @classmethod
    def of(cls, sources: Array, table: Array, pairs: Array, intercepts: Array) -> "Terms":
        """From coefficients and their pairs, both with a row for each source."""
        is_used = table != 0
        starts = np.zeros(len(sources) + 1, np.int64)
        np.cumsum(is_used.sum(axis=1), out=starts[1:])
        used = pairs[is_used].astype(np.int32)
        return cls(sources.astype(np.int32), starts, used, table[is_used], intercepts)


class Decider(NamedTuple):
    function: Function
    vectors: Rows | None  # None if the queries are the kernel's values
    centre: Array | None
    terms: Terms

    @property
    def row_work(self) -> float:
        """Rough nanoseconds for one query."""
        value_work = 2.0 if self.vectors is None else self.vectors.value_work
        return (len(self.terms.sources) + 100) * value_work + 5 * len(self.terms.intercepts)

    def decide(self, X: Matrix) -> Array:
        """A column for each pair, positive for its first class."""
        vectors = self.vectors
        if vectors is None:
            assert isinstance(X, np.ndarray)
            vectors = queries = Rows(X.T, None)
        else:
            queries = prepared(_in_form_of(vectors.X, X), self.centre, vectors.X.dtype, 1)
        picks = np.arange(X.shape[0], dtype=np.int32)
        return _decide.decide(self.function, vectors, queries, picks, self.terms)


def decide_picked(function: Function, rows: Rows, picks: Array, terms: Terms) -> Array:
    """Decisions for some of the training rows, among which are the sources."""
    return _decide.decide(function, rows, rows, picks, terms)


def vote(decisions: Array, n_classes: int, breaks_ties: bool) -> Array:
    return _decide.vote(decisions, n_classes, breaks_ties)


def pair_numbers(n_support: Array) -> Array:
    """The pair of classes that each entry of `dual_coef_.T` belongs to."""
    n = len(n_support)
    own, slot = np.arange(n)[:, None], np.arange(n - 1)
    other = slot + (slot >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    return (first * (2 * n - first - 1) // 2 + second - first - 1).repeat(n_support, axis=0)


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    if not isinstance(X, Csr):
        return X[start:stop]
    starts = X.row_starts[start : stop + 1]
    stored = slice(starts[0], starts[-1])
    shape = len(starts) - 1, X.shape[1]
    return Csr(X.values[stored], X.columns[stored], starts - starts[0], shape)


def _in_form_of(model: Matrix, X: Matrix) -> Matrix:
    if isinstance(X, Csr):
        return X.canonical() if isinstance(model, Csr) else X.to_scipy().toarray()
    if isinstance(model, Csr):
        from scipy.sparse import csr_array

        return as_csr(csr_array(X))
    return X
