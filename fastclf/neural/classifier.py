"""The multilayer perceptron."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import fitting
from fastclf._core.lbfgs import minimise
from fastclf._core.matrix import FLOAT64
from fastclf._core.params import (
    BOOLEAN,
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
from fastclf._folds import hold_out
from fastclf.exceptions import ConvergenceWarning, InvalidParameterError, warn
from fastclf.neural.fitted import FittedNetwork
from fastclf.neural.layout import ACTIVATIONS, Layout
from fastclf.neural.optimiser import (
    ADAM,
    GRADIENT,
    MOMENTUM,
    NESTEROV,
    Epochs,
    Optimiser,
    Plan,
    divergence,
)

_SIZES = integer(1) | Rule(
    "a sequence of them",
    lambda v: isinstance(v, (tuple, list, range, np.ndarray)) and all(map(integer(1).accepts, v)),
)


@dataclass(eq=False, repr=False)
class MLPClassifier(FittedNetwork):
    """Fully connected layers that minimise the log loss.

    Args:
        hidden_layer_sizes: The units in each hidden layer.
        activation: "relu", "tanh", "logistic" or "identity".
        solver: "adam", "sgd", or for small data "lbfgs".
        alpha: The L2 penalty. As in scikit-learn, it is divided by the weight of a batch.
        dropout: The share of hidden units that is left out for each training row.
        batch_size: The rows in a step; "auto" is 200.
        learning_rate, learning_rate_init, power_t: The size of steps, and for "sgd" its schedule.
        max_iter, tol, n_iter_no_change: Training ends after `max_iter` epochs, or once more than
            `n_iter_no_change` in a row have gained less than `tol`.
        early_stopping, validation_fraction: Judge by the accuracy on held-out rows instead of the
            loss, and keep the best weights.
        momentum, nesterovs_momentum: For "sgd".
        beta_1, beta_2, epsilon: For "adam".
        max_fun: The most passes for "lbfgs".
        shuffle, random_state: The order of the rows, the starting weights and the dropout.
        warm_start: Whether `fit` starts from the present weights.
        verbose, n_jobs: A progress bar, and the threads.

    Attributes:
        coefs_, intercepts_: For each layer, its (inputs, units) weights and its intercepts. Two
            classes have one output.
        loss_curve_, loss_, best_loss_: Each epoch's loss, the last and the least.
        validation_scores_, best_validation_score_: With `early_stopping`, the accuracies.
        n_iter_, t_: The epochs of the last call, and the rows seen in all.
    """

    hidden_layer_sizes: Any = param((100,), _SIZES)
    activation: str = param("relu", one_of(*ACTIVATIONS))
    _: KW_ONLY
    solver: str = param("adam", one_of("adam", "sgd", "lbfgs"))
    alpha: float = param(0.0001, real(0))
    batch_size: int | str = param("auto", one_of("auto") | integer(1))
    learning_rate: str = param("constant", one_of("constant", "invscaling", "adaptive"))
    learning_rate_init: float = param(0.001, real(0, ends="()"))
    power_t: float = param(0.5, real(0))
    max_iter: int = param(200, integer(1))
    shuffle: bool = param(True, BOOLEAN)
    random_state: Any = param(None, RANDOM_STATE)
    tol: float = param(1e-4, real(0))
    verbose: int = param(False, VERBOSE)
    warm_start: bool = param(False, BOOLEAN)
    momentum: float = param(0.9, real(0, 1, "[]"))
    nesterovs_momentum: bool = param(True, BOOLEAN)
    early_stopping: bool = param(False, BOOLEAN)
    validation_fraction: float = param(0.1, real(0, 1, "()"))
    beta_1: float = param(0.9, real(0, 1))
    beta_2: float = param(0.999, real(0, 1))
    epsilon: float = param(1e-8, real(0, ends="()"))
    n_iter_no_change: int = param(10, integer(1) | real(math.inf, ends="[]"))
    max_fun: int = param(15000, integer(1))
    dropout: float = param(0.0, real(0, 1))
    n_jobs: int | None = param(None, N_JOBS)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from random weights, or with `warm_start` from the present ones."""
        before = self.classes_ if self.warm_start and hasattr(self, "coefs_") else None
        data = self._training(X, y, sample_weight, known_columns=before is not None)
        if before is not None and before.tolist() != self.classes_.tolist():
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. They were {before.tolist()}, and are {self.classes_.tolist()}."
            )
        self._optimiser: Optimiser | None = None
        has_converged = self._learn(data, before is None, self.max_iter)
        if self._optimiser and self.loss_ > 2 * self.loss_curve_[-self.n_iter_] + 1:
            warn(
                ConvergenceWarning,
                f"The loss of MLPClassifier rose to {self.loss_:.3g}. Scale the columns, or lower "
                "learning_rate_init.",
            )
        elif not has_converged:
            warn(
                ConvergenceWarning,
                f"Maximum iterations reached: MLPClassifier had not converged after {self.n_iter_} "
                f"(max_iter={self.max_iter}). Scale the columns, or raise max_iter.",
            )
        return self

    @property
    def partial_fit(self) -> Any:
        """`partial_fit(X, y, sample_weight=None, classes=None)` is one more epoch, over these rows.

        The first call needs all the `classes`.
        """
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs the solver 'adam' or 'sgd', not 'lbfgs'.")
        return self._partial_fit

    @fitting
    def _partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        if self.early_stopping:
            raise InvalidParameterError("partial_fit does not support early_stopping=True.")
        is_first = not hasattr(self, "coefs_")
        classes = self._fixed_classes(classes, is_first)
        data = self._training(X, y, sample_weight, classes=classes, known_columns=not is_first)
        self._learn(data, is_first, 1)
        return self

    def _check_params(self) -> None:
        super()._check_params()
        if self.solver == "lbfgs" and self.dropout:
            raise InvalidParameterError("dropout needs the solver 'adam' or 'sgd', not 'lbfgs'.")

    def _learn(self, data: Training, is_first: bool, max_iter: int) -> bool:
        """Set the weights and the record of training. Says whether it converged."""
        self._require_finite(data.X, data.rows)
        if len(self.classes_) < 2:
            raise ValueError(
                f"MLPClassifier needs two or more classes, but got 1 class: {self.classes_}."
            )
        seed = seed_from(self.random_state)
        dtype = data.X.dtype if is_first else self._dtype()
        working = FLOAT64 if self.solver == "lbfgs" else dtype
        if is_first:
            hidden = np.ravel(self.hidden_layer_sizes).tolist()
            layout = Layout([self.n_features_in_, *hidden, self._outputs()], self.activation)
            weights = layout.random(np.random.RandomState(seed % 2**32), working)
            self.t_, self._optimiser = 0, None
            self.loss_curve_: list[float] = []
        else:
            layout = self._layout()
            weights = layout.pack(self.coefs_, self.intercepts_, working)
        self.n_layers_, self.n_outputs_ = len(layout.sizes), layout.sizes[-1]
        self.out_activation_ = "logistic" if self.n_outputs_ == 1 else "softmax"
        with Job(self.n_jobs, "epochs" if self.verbose else None, max_iter) as job:
            if self.solver == "lbfgs":
                has_converged = self._minimise(layout, weights, data, job)
            else:
                has_converged = self._descend(layout, weights, data, max_iter, seed, job)
        if not max(weights.max(), -weights.min()) < np.finfo(dtype).max:
            raise divergence()
        self.coefs_, self.intercepts_ = layout.unpack(weights, dtype)
        return has_converged

    def _plan(self, batch_size: int) -> Plan:
        beta_1 = self.beta_1 if self.solver == "adam" else self.momentum
        return Plan(batch_size, self.alpha, self.dropout, beta_1, self.beta_2, self.epsilon)

    def _minimise(self, layout: Layout, weights: Array, data: Training, job: Job) -> bool:
        rows = np.arange(len(data.y), dtype=np.int32)
        sums = Optimiser.fresh(GRADIENT, layout, FLOAT64, 0)
        batch_size = min(len(rows), 432)
        epochs = Epochs(layout, weights, data, sums, self._plan(batch_size), job)

        def objective(point: Array) -> tuple[float, Array]:
            weights[:], sums.means[:] = point, 0
            return epochs.run(rows, 0), sums.means.copy()

        found = minimise(
            objective,
            weights.copy(),
            self.tol,
            2e-9,
            self.max_iter,
            self.max_fun,
            lambda *_: job.advance(),
        )
        if not math.isfinite(found.value):
            raise divergence()
        weights[:], self.loss_, self.n_iter_ = found.point, found.value, found.n_iter
        return found.has_converged

    def _descend(
        self, layout: Layout, weights: Array, data: Training, max_iter: int, seed: int, job: Job
    ) -> bool:
        rows, held_out = np.arange(len(data.y), dtype=np.int32), None
        if self.early_stopping:
            rows, held_out = hold_out(data.y, self.validation_fraction, seed)
        method = (
            ADAM if self.solver == "adam" else NESTEROV if self.nesterovs_momentum else MOMENTUM
        )
        optimiser = Optimiser.fresh(method, layout, weights.dtype, float(self.learning_rate_init))
        if self._optimiser:
            optimiser.resume(self._optimiser)
        batch_size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(rows))
        epochs = Epochs(layout, weights, data, optimiser, self._plan(batch_size), job)
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        rng = np.random.default_rng([seed, self.t_])  # another order for each call of partial_fit
        losses: list[float] = []
        merits: list[float] = []
        best, best_weights, n_idle, has_converged = -math.inf, weights, 0, False
        while len(losses) < max_iter and not has_converged:
            order = rows[rng.permutation(len(rows))] if self.shuffle else rows
            losses.append(epochs.run(order, seed))
            if not math.isfinite(losses[-1]):
                raise divergence()
            self.t_ += len(rows)
            job.advance(note=f"loss {losses[-1]:.4g}")
            if held_out is None:
                merits.append(-losses[-1])
            else:
                merits.append(self._accuracy(layout, weights, data, held_out))
                best_weights = weights.copy() if merits[-1] > best else best_weights
            n_idle, best = n_idle + 1 if merits[-1] < best + self.tol else 0, max(best, merits[-1])
            if schedule == "invscaling":
                optimiser.rate = self.learning_rate_init * (self.t_ + 1) ** -float(self.power_t)
            if n_idle > self.n_iter_no_change:
                has_converged = schedule != "adaptive" or optimiser.rate <= 1e-6
                optimiser.rate, n_idle = optimiser.rate / (1 if has_converged else 5), 0
        if optimiser.squares is not None and not math.isfinite(optimiser.squares.max()):
            raise divergence()
        self._optimiser, self.n_iter_, self.loss_ = optimiser, len(losses), losses[-1]
        self.loss_curve_ = self.loss_curve_ + losses
        self.best_loss_ = min(self.loss_curve_) if held_out is None else None
        self.validation_scores_ = None if held_out is None else merits
        self.best_validation_score_ = None if held_out is None else best
        weights[:] = best_weights
        return has_converged

    def _accuracy(self, layout: Layout, weights: Array, data: Training, rows: Array) -> float:
        codes = layout.probabilities(weights, data.X, rows, self.n_jobs).argmax(axis=1)
        row_weights = None if data.weights is None else data.weights[rows]
        return float(np.average(codes == data.y[rows], weights=row_weights))
