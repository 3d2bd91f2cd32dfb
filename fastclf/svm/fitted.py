"""A fitted support vector machine: its attributes and its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier
from fastclf._core.matrix import FLOAT32, FLOAT64, Csr, Matrix, as_csr, as_dense, as_input
from fastclf._core.state import expect, expect_array, expect_indices
from fastclf._core.threads import Job
from fastclf.svm.calibration import couple
from fastclf.svm.decisions import PANEL_ROWS, Decider, Terms, pair_numbers, row_range, vote
from fastclf.svm.dual import overflow
from fastclf.svm.kernels import KINDS, Function, centre_of, prepared

_CHUNK_WORK = 1_000_000
_CHUNK_VALUES = 2**20


class FittedMachine(Classifier):
    """The state is scikit-learn's: with two classes, the signs favour the second."""

    kernel: Any
    probability: Any
    break_ties: bool
    decision_function_shape: str
    n_jobs: int | None

    support_: Array
    n_support_: Array
    intercept_: Array
    probA_: Array
    probB_: Array
    _dual_coef: Array
    _vectors: Matrix | None  # None for a precomputed kernel
    _kind: str
    _degree: int
    _gamma: float
    _coef0: float
    _is_float32: bool

    _needs_row_major = True

    @property
    def support_vectors_(self) -> Any:
        """The rows that `support_` lists; empty for a precomputed kernel."""
        self._require_fitted()
        return np.empty((0, 0)) if self._vectors is None else as_input(self._vectors)

    @property
    def dual_coef_(self) -> Any:
        """For each support vector, its label times its multiplier against each other class."""
        self._require_fitted()
        if isinstance(self._vectors, Csr):
            from scipy.sparse import csr_array

            return csr_array(self._dual_coef)
        return self._dual_coef

    @property
    def coef_(self) -> Any:
        """With the linear kernel, the weights of each pair of classes."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._require_fitted()
        return self._collapse(self._dual_coef.T)

    @property
    def predict_proba(self) -> Callable[[Any], Array]:
        """Each class's probability. It needs `probability=True`."""
        if not self._wants_probabilities:
            raise AttributeError("predict_proba is not available when probability=False")
        return self._probabilities

    @property
    def predict_log_proba(self) -> Callable[[Any], Array]:
        """The logarithm of `predict_proba`."""
        probabilities = self.predict_proba
        return lambda X: np.log(probabilities(X))

    def decision_function(self, X: Any) -> Array:
        """A score for each class, or with "ovo" for each pair. Two classes have a single one."""
        self._require_fitted()
        n = len(self.classes_)
        if n == 2:
            return self._compute(X, lambda decisions: -decisions.ravel())
        if self.decision_function_shape == "ovo":
            return self._compute(X, lambda decisions: decisions)
        return self._compute(X, lambda decisions: vote(decisions, n, True))

    def predict(self, X: Any) -> Array:
        """The class that wins the most pairs, or with probabilities the likeliest."""

        def choose(decisions: Array) -> Array:
            if self._predicts_likeliest:
                return self._couple(decisions).argmax(axis=1)
            return vote(decisions, len(self.classes_), self.break_ties).argmax(axis=1)

        codes = self._compute(X, choose)
        return self.classes_.take(codes)

    @property
    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    @property
    def _predicts_likeliest(self) -> bool:
        return self._wants_probabilities and len(getattr(self, "probA_", ())) > 0

    def _probabilities(self, X: Any) -> Array:
        self._require_fitted()
        if not len(self.probA_):
            raise type(self._not_fitted())("predict_proba needs a fit with probability=True.")
        return self._compute(X, self._couple)

    def _couple(self, decisions: Array) -> Array:
        return couple(-(self.probA_ * decisions + self.probB_), len(self.classes_))

    def _compute(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` on the pairwise decisions, in chunks since pairs can be many."""
        matrix = self._encode(X)
        self._require_finite(matrix)
        if self._kind == "precomputed":
            matrix = self._kernel_values(matrix, self._vectors)
        decider = self._cache.get("decider") or self._cache.setdefault("decider", self._decider())
        n_rows, row_work = matrix.shape[0], decider.row_work
        step = min(_CHUNK_WORK / row_work, _CHUNK_VALUES / len(self.classes_) ** 2)
        step = PANEL_ROWS * (1 + int(step / PANEL_ROWS))

        def chunk(start: int) -> Array:
            decisions = decider.decide(row_range(matrix, start, start + step))
            if not np.isfinite(decisions).all():
                raise overflow()
            return finish(decisions)

        if n_rows <= step:
            return chunk(0)
        starts = range(0, n_rows, step)
        return np.concatenate(Job(self.n_jobs).map(chunk, starts, n_rows * row_work))

    def _kernel_values(self, X: Matrix, vectors: Matrix | None) -> Array:
        """X if it is precomputed, and otherwise what the user's function makes of it."""
        if vectors is None:
            if isinstance(X, Csr):
                raise TypeError("A precomputed kernel must be dense, but X is sparse.")
            return X
        values = self.kernel(as_input(X), as_input(vectors))
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        if values.shape != (shape := (X.shape[0], vectors.shape[0])):
            raise ValueError(f"The kernel function returned the shape {values.shape}, not {shape}.")
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return as_dense(values, True, self.n_jobs)

    def _function(self) -> Function:
        return Function(self._kind, self._degree, self._gamma, self._coef0)

    def _decider(self) -> Decider:
        sign = -1 if len(self.classes_) == 2 else 1
        table, intercepts = sign * self._dual_coef.T, sign * self.intercept_
        vectors, pairs = self._vectors, pair_numbers(self.n_support_)
        if self._kind == "linear":  # each pair's weights act as its only support vector
            weights = self._collapse(table)
            vectors = weights if isinstance(weights, np.ndarray) else as_csr(weights).canonical()
            table, pairs = np.ones((len(intercepts), 1)), np.arange(len(intercepts))[:, None]
        sources = self.support_ if vectors is None else np.arange(len(table))
        terms = Terms.of(sources, table, pairs, intercepts)
        if vectors is None or self._kind == "precomputed":
            return Decider(self._function(), None, None, terms)
        centre = centre_of(vectors, self._kind == "rbf")
        rows = prepared(vectors, centre, FLOAT32 if self._is_float32 else FLOAT64, self.n_jobs)
        return Decider(self._function(), rows, centre, terms)

    def _collapse(self, table: Array) -> Any:
        """Each pair's sum of the support vectors times their entries in `table`."""
        vectors, pairs, n_pairs = self._vectors, pair_numbers(self.n_support_), len(self.intercept_)
        assert vectors is not None
        if isinstance(vectors, Csr):
            from scipy.sparse import csr_array

            at = pairs.ravel(), np.arange(len(table)).repeat(table.shape[1])
            return csr_array((table.ravel(), at), (n_pairs, len(table))) @ vectors.to_scipy()
        # A pair's entries add up to zero, so a shift changes only the rounding.
        weights, shifted = np.zeros((n_pairs, vectors.shape[1])), vectors - centre_of(vectors, True)
        for stop, n in zip(self.n_support_.cumsum(), self.n_support_, strict=True):
            if n:
                own = slice(stop - n, stop)
                weights[pairs[stop - 1]] += np.einsum("ip,ij->pj", table[own], shifted[own])
        return weights

    def _check_state(self) -> None:
        super()._check_state()
        n_classes, n, vectors = len(self.classes_), len(self.support_), self._vectors
        n_pairs, n_columns = n_classes * (n_classes - 1) // 2, self.n_features_in_
        expect(n_pairs and self._kind in KINDS, "the kernel")
        expect(isinstance(self._degree, int) and 0 <= self._degree < 2**63, "the degree")
        expect(isinstance(self._gamma, float) and isinstance(self._coef0, float), "the kernel")
        expect_indices(
            self.support_, "support_", np.int32, n, 2**31 if vectors is not None else n_columns
        )
        expect_indices(self.n_support_, "n_support_", np.int32, n_classes, n + 1)
        expect(self.n_support_.sum() == n, "n_support_")
        expect_array(self._dual_coef, "dual_coef_", FLOAT64, (n_classes - 1, n))
        expect_array(self.intercept_, "intercept_", FLOAT64, (n_pairs,))
        for name in ("probA_", "probB_"):
            expect_array(getattr(self, name), name, FLOAT64, (len(self.probA_) and n_pairs,))
        if isinstance(vectors, Csr):
            vectors.check("support_vectors_", n_columns)
            expect(vectors.shape[0] == n, "support_vectors_")
        elif vectors is not None or self._kind != "precomputed":
            expect_array(vectors, "support_vectors_", (FLOAT32, FLOAT64), (n, n_columns))
