"""The linear support vector machine."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from fastclf._core.estimator import fitting
from fastclf._core.matrix import FLOAT64
from fastclf._core.params import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
    param,
    real,
)
from fastclf.exceptions import InvalidParameterError
from fastclf.linear.base import against_the_rest
from fastclf.linear.convex import HINGE, SQUARED_HINGE, ConvexClassifier, Problem, Settings


@dataclass(eq=False, repr=False)
class LinearSVC(ConvexClassifier):
    """Minimises `penalty + C * sum(weight * loss)`, for each class against the rest.

    Args:
        penalty: "l2" for half the squared norm of the weights, or "l1".
        loss: "squared_hinge", or with the L2 penalty "hinge".
        dual: Either form has the same optimum, so the shape of X chooses between them.
        tol: How close to the optimum to stop.
        C: The weight of the loss against the penalty.
        multi_class: Only "ovr".
        fit_intercept, intercept_scaling: The intercept is `intercept_scaling` times a weight that
            is penalised like the others.
        class_weight: A dict or "balanced". With more than two classes, a class's weight counts
            only in its own problem.
        random_state: Orders the rows for the dual solver.
        max_iter: The most iterations for each problem.
        verbose, n_jobs: A progress bar, and the threads.

    Attributes:
        coef_, intercept_: A row per class, or one row for two classes.
        n_iter_: The most iterations that a problem took.
    """

    penalty: str = param("l2", one_of("l2", "l1"))
    loss: str = param("squared_hinge", one_of("squared_hinge", "hinge"))
    _: KW_ONLY
    dual: bool | str = param("auto", BOOLEAN | one_of("auto"))
    tol: float = param(1e-4, real(0, ends="()"))
    C: float = param(1.0, real(0, ends="()"))
    multi_class: str = param("ovr", one_of("ovr"))
    fit_intercept: bool = param(True, BOOLEAN)
    intercept_scaling: float = param(1, real(1e-100, 1e100))
    class_weight: Any = param(None, CLASS_WEIGHT)
    verbose: int = param(0, VERBOSE)
    random_state: Any = param(None, RANDOM_STATE)
    max_iter: int = param(1000, integer(0))
    n_jobs: int | None = param(None, N_JOBS)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the optimum."""
        data, by_class = self._weighted(X, y, sample_weight, self.class_weight, by_weight=True)
        l1, scaling = float(self.penalty == "l1"), float(self.intercept_scaling)
        settings = Settings(
            HINGE if self.loss == "hinge" else SQUARED_HINGE,
            (l1, l1 / scaling),
            (1 - l1, (1 - l1) / scaling**2),
            bool(self.fit_intercept),
            self.tol,
            self.tol * (0.01 if self.loss == "hinge" else min(self.tol, 0.01)),
            self.max_iter,
        )
        problems = [
            Problem(data, settings, 1, label, (self.C * rest, self.C * own))
            for label, (rest, own) in zip(*against_the_rest(by_class), strict=True)
        ]
        self.n_iter_ = self._solve(problems, None, FLOAT64)
        return self

    def _check_params(self) -> None:
        super()._check_params()
        if self.penalty == "l1" and self.loss == "hinge":
            raise InvalidParameterError(
                "The combination of penalty='l1' and loss='hinge' is not supported. "
                "Use loss='squared_hinge'."
            )
