"""Linear classifiers with a choice of loss, trained by stochastic gradient descent."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import RANDOM_STATE, one_of, param, real
from fastclf.exceptions import InvalidParameterError
from fastclf.linear.base import PROBABILITIES, log_softmax
from fastclf.linear.descent import LOSSES, SCHEDULES
from fastclf.linear.online import PENALTY, OnlineClassifier


class _ProbabilityMethod:
    """A method that exists only for some losses, as meta-estimators ask with `hasattr`."""

    def __init__(self, method: Callable[..., Array]) -> None:
        self._method = method

    def __get__(self, model: "SGDClassifier | None", owner: type) -> Callable[..., Array]:
        if model is not None and model.loss not in ("log_loss", "modified_huber"):
            raise AttributeError(
                f"probability estimates are not available for loss={model.loss!r}. "
                "Use 'log_loss' or 'modified_huber'."
            )
        return self._method.__get__(model, owner)


@dataclass(eq=False, repr=False)
class SGDClassifier(OnlineClassifier):
    """A linear SVM, logistic regression or other linear model, by stochastic gradient descent.

    Takes scikit-learn's parameters, and also `batch_size`: the rows whose mean gradient makes one
    step, or None for all of them. With more than two classes, each is trained against the rest.

    Attributes:
        coef_, intercept_: A row per class, or one row for two classes.
        converged_: Whether the stopping rule was met. For the perceptron loss, whether the last
            epoch was free of mistakes.
        mistakes_, loss_curve_: Mistakes and mean loss in each epoch, added over the classes.
        n_iter_: The epochs of the last call.
        t_: One more than the steps taken.
    """

    loss: str = param("hinge", one_of(*LOSSES))
    _: KW_ONLY
    penalty: str | None = param("l2", PENALTY)
    epsilon: float = param(0.1, real(0))
    random_state: Any = param(None, RANDOM_STATE)
    learning_rate: str = param("optimal", one_of(*SCHEDULES))
    eta0: float = param(0.01, real(0, ends="()"))
    power_t: float = param(0.5, real(0))

    @_ProbabilityMethod
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability against the rest, scaled so that a row adds up to 1."""
        if self.loss == "log_loss":
            return self._compute(X, PROBABILITIES)
        # Zadrozny and Elkan (2002). A row that every class rejects is shared equally.
        shares = self._scores_by_class(X).clip(-1, 1) + 1
        if len(self.classes_) == 2:
            return shares / 2
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @_ProbabilityMethod
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`. For log loss it stays finite where that underflows."""
        if self.loss != "log_loss":
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        scores = self._scores_by_class(X)
        logs = np.minimum(scores, 0) - np.log1p(np.exp(-np.abs(scores)))
        return logs if len(self.classes_) == 2 else log_softmax(logs)

    def _scores_by_class(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _check_params(self) -> None:
        super()._check_params()
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise InvalidParameterError(
                "alpha must be > 0 when learning_rate is 'optimal', which divides by it."
            )
        if self.learning_rate in ("pa1", "pa2") and self.loss != "hinge":
            raise InvalidParameterError(
                f"learning_rate={self.learning_rate!r} only works with loss='hinge'."
            )

    def _steps(self) -> dict[str, float]:
        return {
            "loss": LOSSES.index(self.loss),
            "epsilon": self.epsilon,
            "schedule": SCHEDULES.index(self.learning_rate),
            # Bottou's first rate is the size of a typical weight.
            "eta0": self.alpha**-0.25 if self.learning_rate == "optimal" else self.eta0,
            "power_t": self.power_t,
        }
