"""The soft-margin support vector classifier."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training, class_weights
from fastclf._core.estimator import fitting
from fastclf._core.matrix import FLOAT32, FLOAT64, Csr, Matrix, take_rows
from fastclf._core.params import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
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
from fastclf.exceptions import ConvergenceWarning, InvalidParameterError, warn
from fastclf.svm.calibration import N_FOLDS, calibrate
from fastclf.svm.decisions import row_range
from fastclf.svm.dual import PROGRESS_UNITS, Machine, Solution, overflow
from fastclf.svm.fitted import FittedMachine
from fastclf.svm.kernels import KINDS, Rows, centre_of, prepared, variance


@dataclass(eq=False, repr=False, kw_only=True)
class SVC(FittedMachine):
    """Separates each pair of classes by the widest margin in the space of a kernel.

    Args:
        C: The weight of the hinge loss against the width of the margin.
        kernel: "rbf", "linear", "poly", "sigmoid", "precomputed", or a function of two matrices.
        degree, gamma, coef0: The kernel's constants. "scale" is `1 / (n_columns * X.var())`, and
            "auto" is `1 / n_columns`.
        shrinking: Whether to set aside the rows that seem settled. They are checked at the end.
        probability: Whether to calibrate probabilities, by five more fits. `predict` is then
            their argmax.
        tol: The largest violation of the optimality conditions at which to stop.
        cache_size: The most megabytes of kernel values to keep. It never changes the result.
        class_weight: A dict or "balanced"; it multiplies C.
        max_iter: The most steps for each pair, or -1.
        decision_function_shape: "ovr" for a score per class, "ovo" for one per pair.
        break_ties: Whether a tied vote goes to the highest score instead of the first class.
        random_state: Draws the folds for `probability`.
        verbose, n_jobs: A progress bar, and the threads.

    Attributes:
        support_, support_vectors_, n_support_: The support vectors, ordered by class.
        dual_coef_, intercept_, coef_: The decision functions of the pairs.
        probA_, probB_: A pair's first class has the log odds `-(probA_ * decision + probB_)`.
        n_iter_, fit_status_: Each pair's steps, and 1 if some pair stopped short.
    """

    C: float = param(1.0, real(0, ends="(]"))
    kernel: Any = param("rbf", one_of(*KINDS) | Rule("a function", callable))
    degree: int = param(3, integer(0))
    gamma: float | str = param("scale", one_of("scale", "auto") | real(0))
    coef0: float = param(0.0, real(ends="()"))
    shrinking: bool = param(True, BOOLEAN)
    probability: bool | str = param("deprecated", BOOLEAN | one_of("deprecated"))
    tol: float = param(1e-3, real(0, ends="()"))
    cache_size: float = param(200, real(0, ends="()"))
    class_weight: Any = param(None, CLASS_WEIGHT)
    verbose: int = param(False, VERBOSE)
    max_iter: int = param(-1, integer(-1))
    decision_function_shape: str = param("ovr", one_of("ovr", "ovo"))
    break_ties: bool = param(False, BOOLEAN)
    random_state: Any = param(None, RANDOM_STATE)
    n_jobs: int | None = param(None, N_JOBS)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem of each pair of classes."""
        data = self._checked(X, y, sample_weight)
        n_classes, is_calibrated = len(self.classes_), self._wants_probabilities
        # An infinite C asks for a hard margin.
        costs = min(self.C, 1e100) * (
            np.ones(len(data.y)) if data.weights is None else data.weights
        )
        rows, centre = self._rows(data, float(costs.max()))
        order = data.y.argsort(kind="stable").astype(np.int32)
        by_class = np.split(order, np.bincount(data.y, minlength=n_classes).cumsum()[:-1])
        pairs = list(combinations(range(n_classes), 2))
        n_fits = 1 + N_FOLDS * is_calibrated
        seed = seed_from(self.random_state) if is_calibrated else 0
        total = len(pairs) * n_fits * PROGRESS_UNITS
        with Job(self.n_jobs, "margins" if self.verbose else None, total) as job:
            cache_bytes = self.cache_size * 2**20 / (min(job.n_threads, len(pairs)))
            settings = float(self.tol), self.shrinking, self.max_iter, cache_bytes
            machine = Machine(self._function(), rows, by_class, costs, *settings)

            def solve(pair: tuple[int, int]) -> tuple[Solution, tuple[float, ...]]:
                solution = machine.solve(pair, by_class[pair[0]], by_class[pair[1]], job)
                return solution, calibrate(
                    machine, pair, solution, seed, job
                ) if is_calibrated else ()

            work = n_fits * len(pairs) * machine.work(2 * len(order) // n_classes)
            solutions, sigmoids = zip(*job.map(solve, pairs, work), strict=True)
        self._adopt(data, order, pairs, solutions, centre)
        self.probA_, self.probB_ = -np.array(sigmoids).reshape(-1, 2).T.copy()
        if self.fit_status_:
            warn(
                ConvergenceWarning,
                f"Solver terminated early: SVC had not converged after {self.n_iter_.max()} steps "
                f"(max_iter={self.max_iter}). Scale the columns, lower C, or raise tol.",
            )
        return self

    def _check_params(self) -> None:
        super()._check_params()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InvalidParameterError(
                "break_ties must be False when decision_function_shape is 'ovo'."
            )

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> Training:
        data = self._training(X, y, sample_weight)
        n_rows = len(data.y if data.rows is None else sample_weight)
        self.shape_fit_ = n_rows, self.n_features_in_
        self.class_weight_ = class_weights(self.class_weight or {}, self.classes_, data.y, None)
        data = data.class_weighted(self.class_weight, self.classes_, counts_rows=True)
        if self.kernel == "precomputed" and n_rows != self.n_features_in_:
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but X is {self.shape_fit_}."
            )
        self._require_finite(data.X, data.rows)
        if data.y.min() == data.y.max():
            label = self.classes_.tolist()[data.y[0]]
            raise ValueError(f"SVC needs two or more classes, but got 1 class: {label!r}.")
        if isinstance(data.X, Csr):
            data.X = data.X.canonical()
        return data

    def _rows(self, data: Training, largest_cost: float) -> tuple[Rows, Array | None]:
        """Settle the kernel function. Returns the rows for it, and what was taken from them."""
        X = data.X
        self._kind = "precomputed" if callable(self.kernel) else str(self.kernel)
        self._degree, self._coef0 = int(self.degree), float(self.coef0)
        self._gamma, self._is_float32 = self._choose_gamma(X), False
        if self._kind == "precomputed":
            values = self._kernel_values(X, X if callable(self.kernel) else None)
            if data.rows is not None and not callable(self.kernel):
                values = values.take(data.rows, axis=1)
            return Rows(values, None), None
        centre = centre_of(X, self._kind in ("rbf", "linear"))
        # float32 is twice as fast, and serves wherever its rounding stays below the tolerance.
        allowed = min(self.tol, 1e-3) / max(largest_cost, 1)
        if self._function().rounding(1e-20) < allowed / 10:
            rows = prepared(X, centre, FLOAT32, self.n_jobs)
            if self._function().rounding(rows.largest_norm) < allowed:
                self._is_float32 = bool(X.dtype == FLOAT32)
                return rows, centre
            del rows
        rows = prepared(X, centre, FLOAT64, self.n_jobs)
        if not max(rows.largest_norm, self._function().magnitude(rows.largest_norm)) < 1e300:
            raise overflow()
        return rows, centre

    def _choose_gamma(self, X: Matrix) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto" or self._kind in ("linear", "precomputed"):
            return 1 / X.shape[1]
        spread = X.shape[1] * variance(X, self.n_jobs)
        if not math.isfinite(spread):
            raise overflow()
        return 1 / spread if spread > 1e-300 else 1.0

    def _adopt(
        self,
        data: Training,
        order: Array,
        pairs: list[tuple[int, int]],
        solutions: tuple[Solution, ...],
        centre: Array | None,
    ) -> None:
        """Gather the pairs' support vectors. `order` lists the rows by class."""
        n_classes = len(self.classes_)
        rows = np.concatenate([solution.rows for solution in solutions])
        support = order[np.bincount(rows, minlength=len(order))[order] > 0]
        places = np.empty(len(order), np.int64)
        places[support] = np.arange(len(support))
        first, second = np.repeat(pairs, [len(s.rows) for s in solutions], axis=0).T
        sign = -1 if n_classes == 2 else 1
        self._dual_coef = np.zeros((n_classes - 1, len(support)))
        slots = np.where(data.y[rows] == first, second - 1, first)
        self._dual_coef[slots, places[rows]] = sign * np.concatenate([s.beta for s in solutions])
        self.intercept_ = sign * np.array([solution.intercept for solution in solutions])
        self.support_ = support if data.rows is None else data.rows[support].astype(np.int32)
        self.n_support_ = np.bincount(data.y[support], minlength=n_classes).astype(np.int32)
        self.n_iter_ = np.array([solution.n_steps for solution in solutions])
        self.fit_status_ = int(not all(solution.has_converged for solution in solutions))
        if self.kernel == "precomputed":
            self._vectors = None
        else:
            self._vectors = take_rows(data.X, support) if len(support) else row_range(data.X, 0, 0)
        if self._kind == "linear" and centre is not None:
            self.intercept_ -= (self.coef_ * centre).sum(axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
