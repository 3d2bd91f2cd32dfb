"""Classification by the votes of the nearest training rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from fastclf._core import params
from fastclf._core.estimator import fitting
from fastclf._core.params import param
from fastclf.neighbors.base import ALGORITHM, METRIC, N_NEIGHBORS, POWER, WEIGHTS, NeighborsBase
from fastclf.neighbors.space import Metric

_METRIC_PARAMS = params.NONE | params.Rule(
    "a dict whose only key is 'p'", lambda v: isinstance(v, dict) and set(v) <= {"p"}
)


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(NeighborsBase):
    """Exact k nearest neighbours, ordered by distance and then by training row.

    Parameters
    ----------
    n_neighbors : int
        How many training rows vote.
    weights : "uniform", "distance" or a function of the array of distances
        With "distance" a vote weighs one over its distance, and rows at distance 0 decide alone.
    algorithm : "auto", "brute", "kd_tree" or "ball_tree"
        Changes the speed, never the answer. Both tree names select the k-d tree.
    leaf_size : int
        A leaf of the tree holds up to four times this many rows, or eight from six columns on.
    p : float
        The power of the Minkowski metric, above 0 and up to infinity.
    metric : "minkowski", "euclidean", "manhattan", "chebyshev", "cosine" or "gower"
        "gower" takes tables with categories, dates and missing values.
    metric_params : dict, optional
        May hold "p", which then replaces `p`.
    categorical_features : optional
        For "gower", the columns to treat as categories, beyond those that a table declares.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show a progress bar while searching.

    Attributes
    ----------
    classes_, effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_
    """

    n_neighbors: int = param(5, N_NEIGHBORS)
    _: KW_ONLY
    weights: Any = param("uniform", WEIGHTS)
    algorithm: str = param("auto", ALGORITHM)
    leaf_size: int = param(30, params.integer(1))
    p: float | None = param(2, POWER | params.NONE)
    metric: str = param("minkowski", METRIC)
    metric_params: dict[str, float] | None = param(None, _METRIC_PARAMS)
    categorical_features: Any = param(None, params.CATEGORICAL_FEATURES)
    n_jobs: int | None = param(None, params.N_JOBS)
    verbose: bool | int = param(False, params.VERBOSE)

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows, and index it."""
        power: Any = (self.metric_params or {}).get("p", self.p)
        if self.metric in ("minkowski", "p"):
            POWER.check("p", power, type(self).__name__)
        elif self.metric_params:
            raise ValueError(f"metric_params must be empty for metric={self.metric!r}.")
        self._read(X, y, Metric.named(self.metric, power))
        self._store()
        return self

    def _voting(self) -> tuple[int, Any]:
        return self.n_neighbors, self.weights
