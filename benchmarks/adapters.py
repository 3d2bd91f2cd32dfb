"""scikit-learn's names and parameters for the peers that have their own."""

from importlib import import_module
from typing import Any, Self

import numpy as np


class NeighborVote:
    """A majority vote over the rows that a search library finds."""

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.X, self.y = np.asarray(X), y
        return self

    def search(self, queries: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, queries: Any) -> np.ndarray:
        found, classes = self.search(np.asarray(queries)), self.y.max() + 1
        cells = self.y[found] + classes * np.arange(len(found))[:, None]
        votes = np.bincount(cells.ravel(), minlength=classes * len(found))
        return votes.reshape(-1, classes) / self.n_neighbors

    def predict(self, queries: Any) -> np.ndarray:
        return self.predict_proba(queries).argmax(axis=1)


class FaissVote(NeighborVote):
    def search(self, queries: np.ndarray) -> np.ndarray:
        return import_module("faiss").knn(queries, self.X, self.n_neighbors)[1]


class PykdtreeVote(NeighborVote):
    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.tree = import_module("pykdtree.kdtree").KDTree(super().fit(X, y).X)
        return self

    def search(self, queries: np.ndarray) -> np.ndarray:
        return self.tree.query(queries, k=self.n_neighbors)[1]


def onedal_tree(random_state: int, n_jobs: int | None = None, **params: Any) -> Any:
    """sklearnex has no lone tree; a forest of one, on all rows and columns, is the same model."""
    forest = import_module("sklearnex.ensemble").RandomForestClassifier
    return forest(
        1, bootstrap=False, max_features=None, random_state=random_state, n_jobs=n_jobs, **params
    )


def snapml_forest(random_state: int, n_jobs: int = 1, n_estimators: int = 100) -> Any:
    return import_module("snapml").RandomForestClassifier(
        n_estimators, max_features="sqrt", random_state=random_state, n_jobs=n_jobs
    )


def _refuse(early_stopping: bool) -> None:
    if early_stopping:
        raise ValueError("Boosting is compared at a fixed number of rounds.")


def onedal_boosting(random_state: int, max_iter: int, early_stopping: bool) -> Any:
    """oneDAL has no limit on leaves. Depth 5 allows 32."""
    _refuse(early_stopping)
    return import_module("daal4py.sklearn.ensemble").GBTDAALClassifier(
        max_iterations=max_iter,
        max_tree_depth=5,
        shrinkage=0.1,
        min_observations_in_leaf_node=20,
        random_state=random_state,
    )


def lightgbm(
    random_state: int,
    max_iter: int,
    early_stopping: bool,
    n_jobs: int | None = None,
    quantised: bool = False,
) -> Any:
    """Its defaults for leaves, rows in a leaf and the learning rate are scikit-learn's."""
    _refuse(early_stopping)
    return import_module("lightgbm").LGBMClassifier(
        n_estimators=max_iter,
        use_quantized_grad=quantised,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=-1,
    )


def xgboost(
    random_state: int, max_iter: int, early_stopping: bool, n_jobs: int | None = None
) -> Any:
    _refuse(early_stopping)
    return import_module("xgboost").XGBClassifier(
        n_estimators=max_iter,
        grow_policy="lossguide",
        max_leaves=31,
        max_depth=0,
        learning_rate=0.1,
        enable_categorical=True,
        random_state=random_state,
        n_jobs=n_jobs,
    )


def daal4py_predictor(random_state: int, **params: Any) -> Any:
    """LightGBM's trees, whose `fit` returns them converted for oneDAL's predictor."""
    return _Converting(lightgbm(random_state, **params))


class _Converting:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def fit(self, X: Any, y: np.ndarray) -> Any:
        return import_module("daal4py.mb").convert_model(self.trainer.fit(X, y).booster_)
