"""Decisions that weigh what each kind of mistake costs."""

from dataclasses import MISSING, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import clone, fitting
from fastclf._core.meta import ESTIMATOR, Wrapper, delegated
from fastclf._core.params import NONE, Rule, param
from fastclf._labels import as_cost
from fastclf.exceptions import InvalidParameterError
from fastclf.metrics import accuracy_score

__all__ = ["MinimumCostClassifier"]


@dataclass(eq=False, repr=False)
class MinimumCostClassifier(Wrapper):
    """Predicts the class of least expected cost under the probabilities of `estimator`.

    `cost[true, predicted]` follows the order of `classes_`, which is sorted. None makes every
    mistake cost 1. The decisions are as good as the probabilities are calibrated.
    """

    estimator: Any = param(MISSING, ESTIMATOR)
    cost: Any = param(None, NONE | Rule("a square matrix", lambda v: hasattr(v, "__len__")))

    predict_proba = delegated("predict_proba")
    predict_log_proba = delegated("predict_log_proba")

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of `estimator`, which becomes `estimator_`."""
        if not hasattr(self.estimator, "predict_proba"):
            raise InvalidParameterError(
                f"MinimumCostClassifier needs an estimator with predict_proba, "
                f"which {self.estimator!r} lacks."
            )
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X, y, **weighted, **params)
        n_classes = len(self.classes_)
        self.cost_ = 1 - np.eye(n_classes) if self.cost is None else as_cost(self.cost, n_classes)
        return self

    def expected_costs(self, X: Any) -> Array:
        """For each row, the expected cost of predicting each class."""
        # Unlike BLAS, einsum rounds a row the same way in any batch.
        return np.einsum("it,tp->ip", self._inner().predict_proba(X), self.cost_)

    def predict(self, X: Any) -> Array:
        """The cheapest class for each row; of equally cheap ones, the first."""
        return self.classes_[self.expected_costs(X).argmin(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. To select by cost, pass the matrix as `scoring`."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def _inner(self) -> Any:
        self._require_fitted()
        return self.estimator_
