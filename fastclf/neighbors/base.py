"""What the nearest-neighbour classifiers share: the stored rows, searching and predicting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier
from fastclf._core.extras import require
from fastclf._core.matrix import Csr, Matrix, as_csr, as_dense, check_shape
from fastclf._core.state import expect_indices
from fastclf._core.threads import Job, for_rows
from fastclf.neighbors.indexes import Index, build_index
from fastclf.neighbors.search import nearest, search, without_own
from fastclf.neighbors.space import METRIC_NAMES, Metric, Space
from fastclf.neighbors.voting import count_votes, shares, vote_weights, winners

N_NEIGHBORS = p.integer(1)
WEIGHTS = p.one_of("uniform", "distance") | p.NONE | p.Rule("a function", callable)
ALGORITHM = p.one_of("auto", "brute", "kd_tree", "ball_tree")
METRIC = p.one_of(*METRIC_NAMES)
POWER = p.real(0, np.inf, "(]")

# Smaller tables get their index when first searched, which a fit alone should not pay for.
_INDEXED_AT_FIT = 2000  # rows


class NeighborsBase(Classifier):
    algorithm: str
    leaf_size: int
    metric: Any
    categorical_features: Any
    n_jobs: int | None
    verbose: bool | int

    effective_metric_: str
    effective_metric_params_: dict[str, float]
    _fit_X: Matrix
    _y: Array

    _needs_row_major = True
    _measures_levels = True
    _predicts_likeliest = True

    def _voting(self) -> tuple[int, Any]:
        """The number of neighbours and their weighting."""
        raise NotImplementedError

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        metric = vars(self).get("effective_metric_", self.metric)
        return isinstance(metric, (str, list, tuple)) and metric in ("gower", ["gower"], ("gower",))

    @property
    def _takes_categories(self) -> bool:  # type: ignore[override]
        return self._takes_missing

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return not self._takes_missing

    def predict(self, X: Any) -> Array:
        """The class with the most votes; the first in `classes_` among equal ones.

        With X=None, each training row is predicted from the others.
        """
        codes = self._poll(X, winners, (), np.intp)
        return self.classes_.take(codes)

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the votes. X=None is as for `predict`."""
        self._require_fitted()
        return self._poll(X, lambda *a: shares(count_votes(*a)), self.classes_.shape, np.float64)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and numbers of each row's nearest training rows, nearest first.

        Equal distances are ordered by training row. With X=None the queries are the training rows,
        and none is its own neighbour. Without `return_distance`, only the numbers are returned.
        """
        queries = self._queries(X)
        k = self._count(n_neighbors, X is None)
        with self._job(queries) as job:
            distances, rows = nearest(self._index(job), queries, k + (X is None), job)
        if X is None:
            distances, rows = without_own(distances, rows, np.arange(len(rows)))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of queries by training rows.

        It holds ones, or distances if `mode` is "distance".
        """
        p.one_of("connectivity", "distance").check("mode", mode, "kneighbors_graph")
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        return require("scipy.sparse", "sparse").csr_matrix(
            (values, rows.ravel(), np.arange(0, rows.size + 1, rows.shape[1])),
            (len(rows), self.n_samples_fit_),
        )

    def _read(self, X: Any, y: Any, metric: Metric) -> None:
        """Check and encode the training data. `_fit_X` may still be the caller's memory."""
        if self.categorical_features is not None and metric.name != "gower":
            raise ValueError(f"categorical_features needs metric='gower', not {metric.name!r}.")
        self.effective_metric_ = metric.name
        self.effective_metric_params_ = {"p": metric.p} if metric.name == "minkowski" else {}
        data = self._training(X, y)
        self._fit_X = data.X.canonical() if isinstance(data.X, Csr) else data.X
        self._require_finite(self._fit_X)
        self._y, self.n_samples_fit_, self.outputs_2d_ = data.y, len(data.y), False

    def _store(self) -> None:
        """Take a copy of the rows that `_read` found, and index it."""
        self._fit_X = X = _copy(self._fit_X, self.n_jobs)
        if X.shape[0] >= _INDEXED_AT_FIT:
            self._index(Job(self.n_jobs))

    def _check_state(self) -> None:
        """Refuse stored rows that would lead a kernel outside their memory."""
        super()._check_state()
        expect_indices(self._y, "the labels", np.int32, self._fit_X.shape[0], len(self.classes_))
        X = self._fit_X
        if isinstance(X, Csr):
            self._fit_X = as_csr(X.to_scipy()).canonical()
        else:
            check_shape(X.shape)
            self._fit_X = as_dense(X, True, self.n_jobs)
        is_gower = self.effective_metric_ == "gower"
        if X.shape != (len(self._y), self._schema.n_columns) or (is_gower and isinstance(X, Csr)):
            raise ValueError("The stored rows do not match the model's labels, columns or metric.")

    def _is_category(self) -> Array:
        found = np.zeros(self.n_features_in_, bool)
        found[[j for j, levels in self._schema.coded.items() if not levels.ordered]] = True
        return found

    def _index_of(self, X: Matrix, job: Job) -> Index:
        metric = Metric.named(self.effective_metric_, self.effective_metric_params_.get("p", 2))
        space = Space.of(X, metric, self._is_category(), self.n_jobs)
        return build_index(space, self.algorithm, self.leaf_size, job)

    def _index(self, job: Job) -> Index:
        if "index" not in self._cache:
            self._cache["index"] = self._index_of(self._fit_X, job)
        return self._cache["index"]

    def _queries(self, X: Any) -> Matrix:
        if X is None:
            self._require_fitted()
            return self._fit_X
        queries = self._encode(X)
        queries = queries.canonical() if isinstance(queries, Csr) else queries
        self._require_finite(queries)
        return queries

    def _count(self, n_neighbors: int | None, without_self: bool) -> int:
        k = self._voting()[0] if n_neighbors is None else n_neighbors
        N_NEIGHBORS.check("n_neighbors", k, type(self).__name__)
        if k + without_self > self._fit_X.shape[0]:
            raise ValueError(
                f"Expected n_neighbors {'<' if without_self else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self._fit_X.shape[0]}."
            )
        return int(k)

    def _job(self, queries: Matrix) -> Job:
        return Job(self.n_jobs, "Queries" if self.verbose else None, queries.shape[0])

    def _poll(
        self, X: Any, tally: Callable[..., Array], shape: tuple[int, ...], dtype: Any
    ) -> Array:
        """`tally` of the neighbours' classes and weights, which gives `shape` for each query."""
        self._require_fitted()
        weights = self._voting()[1]
        WEIGHTS.check("weights", weights, type(self).__name__)

        def decide(distances: Array, rows: Array) -> Array:
            return tally(self._y.take(rows), vote_weights(weights, distances), len(self.classes_))

        # A user's function sees all queries at once, and on the user's thread.
        if X is None or callable(weights):
            return decide(*self.kneighbors(X))
        queries = self._queries(X)
        k, result = self._count(None, False), np.empty((queries.shape[0], *shape), dtype)

        def keep(places: Any, distances: Array, rows: Array) -> None:
            result[places] = decide(distances, rows)

        with self._job(queries) as job:
            search(self._index(job), queries, k, job, keep)
        return result


def _copy(X: Matrix, n_jobs: int | None) -> Matrix:
    if isinstance(X, Csr):
        return Csr(X.values.copy(), X.columns.copy(), X.row_starts.copy(), X.shape)
    out = np.empty(X.shape, X.dtype)
    for_rows(lambda a, b: np.copyto(out[a:b], X[a:b]), len(X), X.shape[1], n_jobs)
    return out
