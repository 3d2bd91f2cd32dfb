"""Learns a distance for nearest neighbours."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Supervised
from fastclf._core.estimator import fitting
from fastclf._core.lbfgs import minimise
from fastclf._core.matrix import FLOAT64
from fastclf._core.params import (
    BOOLEAN,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    integer,
    one_of,
    param,
    real,
    seed_from,
)
from fastclf._core.threads import Job
from fastclf._core.transformer import Transformer
from fastclf._labels import as_numbers, encode_labels
from fastclf.exceptions import InvalidParameterError
from fastclf.neighbors.nca_objective import Objective, discriminants, multiply, principal_axes

_STARTS = one_of("auto", "pca", "lda", "identity", "random")


@dataclass(eq=False, repr=False)
class NeighborhoodComponentsAnalysis(Transformer, Supervised):
    """A linear map under which a row's near neighbours tend to have its class.

    It maximises the accuracy of a rule that picks near rows at random, less `alpha` times the sum
    of the squared components. Memory grows with the rows, and time with their square.

    Args:
        n_components: The columns of the output; by default as many as X has.
        init: Where to start: "identity", "pca", "lda", "random" or a matrix. "auto" is "lda" for
            fewer components than classes, "pca" for fewer than rows and columns, else "identity".
        diagonal: Whether to learn only a weight for each column.
        alpha: The penalty. It widens the neighbourhoods and takes useless columns to zero.
        warm_start: Whether to start from the last fit's components.
        max_iter, tol: The most iterations, and the relative gain or gradient at which to stop.
        callback: Called after each iteration with the flat components and its number.
        random_state: For `init="random"`.
        verbose, n_jobs: A progress bar, and the threads.

    Attributes:
        components_: The map, with a row for each column of the output.
        n_iter_: The iterations taken.
    """

    n_components: int | None = param(None, NONE | integer(1))
    _: KW_ONLY
    init: Any = param("auto", _STARTS | Rule("an array", lambda v: isinstance(v, np.ndarray)))
    warm_start: bool = param(False, BOOLEAN)
    max_iter: int = param(50, integer(1))
    tol: float = param(1e-5, real(0))
    callback: Any = param(None, NONE | Rule("a function", callable))
    verbose: int = param(0, VERBOSE)
    random_state: Any = param(None, RANDOM_STATE)
    diagonal: bool = param(False, BOOLEAN)
    alpha: float = param(0.0, real(0))
    n_jobs: int | None = param(None, N_JOBS)

    _takes_sparse = False
    _keeps_types = ("float64",)

    @fitting
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Learn `components_`."""
        rows = self._numbers(self._learn_columns(X))
        codes = encode_labels(self._labels(y, len(rows)))[1]
        if len(rows) < 2:
            raise ValueError("X has 1 sample, and a row needs another as its neighbour.")
        with (
            Job(self.n_jobs, "iterations" if self.verbose else None, self.max_iter) as job,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            # Centred, so that norms and dot products do not cancel.
            rows = np.subtract(rows, rows.mean(axis=0), order="C")
            if not max(rows.max(), -rows.min()) < 1e70:
                raise _overflow()
            start = self._start(rows, codes, job)
            objective, penalty = Objective(rows, codes, job), self.alpha * len(rows)

            def loss(point: Array) -> tuple[float, Array]:
                value, gradient = objective(point.reshape(start.shape))
                if not penalty:
                    return -value, np.negative(gradient).ravel()
                size = float(np.square(point).sum())
                return penalty * size - value, 2 * penalty * point - gradient.ravel()

            def report(point: Array, n_iter: int) -> None:
                job.advance()
                if self.callback is not None:
                    self.callback(point.copy(), n_iter)

            found = minimise(
                loss, start.ravel(), self.tol, self.tol, self.max_iter, math.inf, report
            )
        if not math.isfinite(found.value):
            raise _overflow()
        point = found.point.reshape(start.shape)
        self.components_: Array = np.diag(np.abs(point)) if self.diagonal else point
        self.n_iter_ = max(found.n_iter, 1)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> Any:
        """`X @ components_.T`, in which Euclidean distance is the learned one."""
        rows = self._numbers(self._encode(X))
        components = self._matrix(self.components_, "components_")
        return self._output(multiply(rows, components.T, Job(self.n_jobs)).copy(), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The class's name in lower case, numbered."""
        self._input_names(input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{j}" for j in range(len(self.components_))], object)

    def _numbers(self, matrix: Any) -> Array:
        self._schema.require_finite(matrix, self, None)
        return matrix.astype(FLOAT64, copy=False)

    def _matrix(self, given: Any, name: str) -> Array:
        matrix, n_columns = np.array(as_numbers(given, name), FLOAT64), self.n_features_in_
        if matrix.ndim != 2 or matrix.shape[1] != n_columns or not 0 < len(matrix) <= n_columns:
            raise ValueError(
                f"{name} must have X's {n_columns} columns and at most as many rows, but its "
                f"shape is {matrix.shape}."
            )
        if not np.isfinite(matrix).all():
            raise ValueError(f"{name} contains NaN or infinity.")
        return matrix

    def _start(self, X: Array, y: Array, job: Job) -> Array:
        """The first components; with `diagonal`, the length of each of their columns."""
        n_columns, init = X.shape[1], self.init
        n = self.n_components or n_columns
        if n > n_columns or (self.diagonal and n < n_columns):
            raise InvalidParameterError(
                f"n_components is {n}, but cannot be greater than X's {n_columns} columns, or "
                "with diagonal=True less."
            )
        if self.warm_start and hasattr(self, "components_"):
            start = self._matrix(self.components_, "With warm_start, components_")
        elif not isinstance(init, str):
            start = self._matrix(init, "init")
        elif init == "random":
            rng = np.random.RandomState(seed_from(self.random_state) % 2**32)
            start = rng.standard_normal((n, n_columns))
        elif init == "lda" or (init == "auto" and n <= y.max() and not self.diagonal):
            start = discriminants(X, y, n, job)
        elif init == "pca" or (init == "auto" and n < min(X.shape)):
            start = principal_axes(X, n, job)
        else:
            start = np.eye(n, n_columns)
        if self.n_components not in (None, len(start)):
            raise ValueError(f"n_components is {n}, but the start has {len(start)} rows.")
        return np.linalg.norm(start, axis=0) if self.diagonal else start

    def _check_state(self) -> None:
        super()._check_state()
        self._matrix(self.components_, "components_")


def _overflow() -> ValueError:
    return ValueError("X holds values so large that distances overflow. Scale the columns.")
