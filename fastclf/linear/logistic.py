"""Logistic regression, binary and multinomial."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import fitting
from fastclf._core.params import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
    param,
    real,
)
from fastclf.exceptions import InvalidParameterError
from fastclf.linear.base import SOFTMAX, log_softmax
from fastclf.linear.convex import LOGISTIC, ConvexClassifier, Problem, Settings

_SOLVERS = "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"


@dataclass(eq=False, repr=False)
class LogisticRegression(ConvexClassifier):
    """Minimises `l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2 + C * sum(weight * log loss)`.

    Args:
        penalty: "l2", "l1", "elasticnet" or None. By default `l1_ratio` and `C` decide.
        C: The weight of the loss against the penalty. Infinity means no penalty.
        l1_ratio: The L1 share of the penalty.
        dual, random_state: Accepted, and the optimum does not depend on them.
        tol: The largest gradient of the mean loss at which to stop.
        fit_intercept: Whether to add an intercept, which is not penalised.
        solver: Every name runs one optimiser, which takes every penalty. "liblinear" keeps its
            own problem: two classes, and an intercept that is `intercept_scaling` times a
            penalised weight.
        class_weight: A dict or "balanced".
        max_iter: The most iterations.
        warm_start: Whether to start from the last fit's weights.
        verbose, n_jobs: A progress bar, and the threads.

    Attributes:
        coef_, intercept_: A row per class, or one row for two classes.
        n_iter_: The iterations taken, as an array of one.
    """

    penalty: str | None = param("deprecated", NONE | one_of("l2", "l1", "elasticnet", "deprecated"))
    _: KW_ONLY
    C: float = param(1.0, real(0, ends="(]"))
    l1_ratio: float | None = param(0.0, NONE | real(0, 1, "[]"))
    dual: bool = param(False, BOOLEAN)
    tol: float = param(1e-4, real(0))
    fit_intercept: bool = param(True, BOOLEAN)
    intercept_scaling: float = param(1, real(1e-100, 1e100))
    class_weight: Any = param(None, CLASS_WEIGHT)
    random_state: Any = param(None, RANDOM_STATE)
    solver: str = param("lbfgs", one_of(*_SOLVERS))
    max_iter: int = param(100, integer(0))
    verbose: int = param(0, VERBOSE)
    warm_start: bool = param(False, BOOLEAN)
    n_jobs: int | None = param(None, N_JOBS)

    _predicts_likeliest = True

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the optimum."""
        before = self._weights() if self.warm_start and hasattr(self, "coef_") else None
        data = self._checked(X, y, sample_weight, self.class_weight)
        n_outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        if self.solver == "liblinear" and n_outputs > 1:
            raise InvalidParameterError(
                "solver='liblinear' does not support multiclass classification. Use the default."
            )
        is_penalised = self.penalty is not None and math.isfinite(self.C)
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", self.l1_ratio or 0.0)
        l1, l2, C = (share, 1 - share, self.C) if is_penalised else (0.0, 0.0, 1.0)
        reach = 1 / self.intercept_scaling if self.solver == "liblinear" else 0.0
        # The quasi-Newton names promise only a small gradient; the others come closer.
        slack = self.tol * (1 if self.solver == "lbfgs" else 1e-4)
        settings = Settings(
            LOGISTIC,
            (l1, l1 * reach),
            (l2, l2 * reach**2),
            bool(self.fit_intercept),
            self.tol,
            slack,
            self.max_iter,
        )
        start = None if before is None else self._start(*before, n_outputs, centred=not l1)
        n_iter = self._solve([Problem(data, settings, n_outputs, 1, (C, C))], start, data.X.dtype)
        if n_outputs > 1:
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_ = np.array([n_iter], np.int32)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability."""
        return self._compute(X, SOFTMAX)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return log_softmax(scores)

    def _start(self, coef: Array, intercept: Array, n_outputs: int, centred: bool) -> Array:
        if coef.shape != (n_outputs, self.n_features_in_):
            raise ValueError("With warm_start, the classes and columns must stay the same.")
        start = np.vstack([coef.T, intercept * self.fit_intercept]).astype(np.float64, "C")
        if not np.isfinite(start).all():
            raise ValueError("warm_start needs a finite coef_ and intercept_.")
        # An L2 optimum adds up to zero over the classes, and the solver's steps keep that sum.
        return start - start.mean(axis=1, keepdims=True) if centred and n_outputs > 1 else start

    def _check_params(self) -> None:
        super()._check_params()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InvalidParameterError("l1_ratio must be set when penalty is 'elasticnet'.")
