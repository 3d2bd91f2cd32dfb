"""`fit` and `partial_fit` of the models that learn by stochastic gradient descent."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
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
    seed_from,
)
from fastclf._core.state import expect
from fastclf._core.threads import Job
from fastclf._folds import hold_out
from fastclf._labels import as_numbers
from fastclf.exceptions import ConvergenceWarning, InvalidParameterError, warn
from fastclf.linear.base import LinearClassifier
from fastclf.linear.descent import LOSSES, Outcome, Run, Weights

PENALTY = NONE | one_of("l2", "l1", "elasticnet")


@dataclass(frozen=True)
class Averaging:
    """What `partial_fit` goes on from when `coef_` is an average."""

    last: Weights
    mean: Weights
    n_steps: float


@dataclass(eq=False, repr=False, kw_only=True)
class OnlineClassifier(LinearClassifier):
    """The parameters and training that `Perceptron` and `SGDClassifier` share."""

    penalty: str | None = param(None, PENALTY)
    alpha: float = param(0.0001, real(0))
    l1_ratio: float | None = param(0.15, NONE | real(0, 1, "[]"))
    fit_intercept: bool = param(True, BOOLEAN)
    max_iter: int = param(1000, integer(1))
    tol: float | None = param(0.001, NONE | real(0))
    shuffle: bool = param(True, BOOLEAN)
    verbose: int = param(0, VERBOSE)
    eta0: float = param(1.0, real(0, ends="()"))
    n_jobs: int | None = param(None, N_JOBS)
    random_state: Any = param(0, RANDOM_STATE)
    early_stopping: bool = param(False, BOOLEAN)
    validation_fraction: float = param(0.1, real(0, 1, "()"))
    n_iter_no_change: int = param(5, integer(1))
    class_weight: Any = param(None, CLASS_WEIGHT)
    warm_start: bool = param(False, BOOLEAN)
    average: bool | int = param(False, BOOLEAN | integer(0))
    batch_size: int | None = param(1, NONE | integer(1))

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from zero weights, the given ones, or with `warm_start` the present ones."""
        if self.warm_start and hasattr(self, "coef_"):
            coef, intercept = self._weights()
            coef_init = coef if coef_init is None else coef_init
            intercept_init = intercept if intercept_init is None else intercept_init
        data, by_class = self._weighted(X, y, sample_weight, self.class_weight)
        self.t_ = 1.0
        self._averaging: Averaging | None = None
        start = self._initial(coef_init, intercept_init)
        outcome = self._learn(data, by_class, start, data.X.dtype, self.max_iter, self.tol)
        if self.tol is not None and not outcome.all_stopped:
            warn(
                ConvergenceWarning,
                f"Maximum number of iteration reached: {type(self).__name__} had not converged "
                f"after max_iter={self.max_iter} epochs. Scale the columns, or raise max_iter.",
            )
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch, over these rows. The first call needs all the `classes`."""
        if self.early_stopping:
            raise InvalidParameterError("early_stopping should be False with partial_fit.")
        if self.class_weight == "balanced":
            raise InvalidParameterError(
                "class_weight 'balanced' is not supported for partial_fit, as one batch does not "
                "show how common the classes are. Give a dict of weights."
            )
        is_first = not hasattr(self, "coef_")
        classes = self._fixed_classes(classes, is_first)
        data, by_class = self._weighted(
            X, y, sample_weight, self.class_weight, classes=classes, known_columns=not is_first
        )
        if is_first:
            self.t_, self._averaging = 1.0, None
            self._learn(data, by_class, None, data.X.dtype, 1, None)
        else:
            present = Weights(*self._weights())
            start = self._averaging.last if self._averaging and self.average else present
            self._learn(data, by_class, start, present.coef.dtype, 1, None)
        return self

    def _steps(self) -> dict[str, float]:
        """The plan's loss, epsilon, schedule, eta0 and power_t."""
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InvalidParameterError("l1_ratio must be set when penalty is 'elasticnet'.")

    def _check_state(self) -> None:
        super()._check_state()
        if self._averaging is not None:
            shape = self._weights()[0].shape
            for coef, intercept in self._averaging.last, self._averaging.mean:
                expect(coef.dtype == np.float64 and coef.shape == shape, "the averaged weights")
                expect(intercept.shape == shape[:1], "the averaged weights")

    def _initial(self, coef_init: Any, intercept_init: Any) -> Weights | None:
        if coef_init is None and intercept_init is None:
            return None
        n = 1 if len(self.classes_) == 2 else len(self.classes_)
        return Weights(
            _given(coef_init, "coef_init", (n, self.n_features_in_)),
            _given(intercept_init, "intercept_init", (n,)),
        )

    def _plan(self, n_rows: int, max_iter: int, tol: float | None, seed: int) -> dict[str, float]:
        """The fields of `Plan` in state.pxd."""
        l1_share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "") or 0.0
        strength = self.alpha if self.penalty else 0.0
        batch_size = min(int(self.batch_size or n_rows), n_rows)
        # `average` counts rows and t counts steps.
        first_averaged = -(-int(self.average) // int(self.batch_size or n_rows)) or math.inf
        return self._steps() | {
            "alpha": self.alpha,
            "l1": strength * l1_share,
            "l2": strength * (1 - l1_share),
            "fit_intercept": self.fit_intercept,
            "batch_size": batch_size,
            "first_averaged": first_averaged,
            "max_iter": max_iter,
            "tol": -1 if tol is None else tol,
            "n_iter_no_change": self.n_iter_no_change,
            "shuffle": self.shuffle,
            "ends_apart": self.shuffle and batch_size == 1 and len(self.classes_) > 2,
            "seed": seed + int(self.t_),  # another order for each call of partial_fit
            "t": self.t_,
        }

    def _learn(
        self,
        data: Training,
        by_class: list[float],
        start: Weights | None,
        dtype: np.dtype[Any],
        max_iter: int,
        tol: float | None,
    ) -> Outcome:
        seed = seed_from(self.random_state)
        if self.early_stopping:
            rows, held_out = hold_out(data.y, self.validation_fraction, seed)
        else:
            rows, held_out = np.arange(len(data.y), dtype=np.int32), np.empty(0, np.int32)
        plan = self._plan(len(rows), max_iter, tol, seed)
        with Job(self.n_jobs, "epochs" if self.verbose else None, max_iter) as job:
            outcome = Run(plan, data, rows, held_out, by_class, start, dtype).descend(job)
        if outcome is None:
            self._require_finite(data.X, data.rows)
            raise _divergence()

        self.n_iter_ = len(outcome.mistakes)
        self.mistakes_, self.loss_curve_ = outcome.mistakes, outcome.losses
        is_perceptron = LOSSES[int(plan["loss"])] == "perceptron"
        self.converged_ = bool(outcome.mistakes[-1] == 0 if is_perceptron else outcome.all_stopped)
        self.t_ += self.n_iter_ * math.ceil(len(rows) / plan["batch_size"])
        self._adopt(outcome, self.t_ - max(plan["t"], plan["first_averaged"]), dtype)
        return outcome

    def _adopt(self, outcome: Outcome, n_averaged: float, dtype: np.dtype[Any]) -> None:
        """Set `coef_` and `intercept_`, joining the run's average to that of earlier calls."""
        mean, before = outcome.mean, self._averaging
        if mean is None:
            self._averaging = None
            self.coef_, self.intercept_ = outcome.last
            return
        n_steps = max(n_averaged, 0)
        if before and before.n_steps:
            n_steps += before.n_steps
            for new, old in zip(mean, before.mean, strict=True):
                new += (old - new) * (before.n_steps / n_steps)
        self._averaging = Averaging(outcome.last, mean, n_steps)
        try:
            with np.errstate(over="raise"):
                self.coef_, self.intercept_ = (part.astype(dtype, copy=False) for part in mean)
        except FloatingPointError:
            raise _divergence() from None


def _divergence() -> ValueError:
    return ValueError(
        "The weights diverged (floating-point overflow): the steps are too large for the values "
        "in X. Scale the columns, for example with StandardScaler, or lower eta0."
    )


def _given(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Checked starting weights. With two classes, the leading axis may be left out."""
    if values is None:
        return np.zeros(shape)
    array = np.array(as_numbers(values, name), np.float64, ndmin=len(shape))
    if array.shape != shape:
        raise ValueError(
            f"Provided {name} does not match the data: its shape is {array.shape}, not {shape}. "
            "With warm_start, the classes and columns must stay the same."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array
