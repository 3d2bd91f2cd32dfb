"""The estimators that the contract suite covers. A new estimator adds its lines here."""

import numpy as np
import pytest
from sklearn.base import clone

from fastclf import (
    SVC,
    DecisionTreeClassifier,
    DecisionTreeClassifierCV,
    HistGradientBoostingClassifier,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    LinearSVC,
    LogisticRegression,
    MLPClassifier,
    Perceptron,
    RandomForestClassifier,
    SGDClassifier,
)

# One entry for each path through the kernels.
CLASSIFIERS = [
    SVC(C=0.1, tol=1e-9, break_ties=True),  # a tight tol, since rounding changes the solver's path
    LinearSVC(),
    LogisticRegression(),
    MLPClassifier((70, 20), learning_rate_init=0.01, tol=0.1, n_iter_no_change=4, random_state=0),
    Perceptron(),
    SGDClassifier("log_loss", penalty="elasticnet", average=True, random_state=0),
    KNeighborsClassifier(),
    KNeighborsClassifier(metric="gower"),
    KNeighborsClassifierCV([1, 4], cv=3),
    KNeighborsClassifier(3, weights="distance", algorithm="kd_tree", p=1),
    DecisionTreeClassifier(random_state=0),
    DecisionTreeClassifier(criterion="entropy", max_depth=4, random_state=0),
    DecisionTreeClassifierCV(cv=3),
    HistGradientBoostingClassifier(max_iter=12, min_samples_leaf=5, random_state=0),
    RandomForestClassifier(12, random_state=0),
]

# These give the same bits on every instruction set. The others sum in another order.
EXACT = (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    Perceptron,
    SGDClassifier,
    KNeighborsClassifierCV,
    KNeighborsClassifier,
    DecisionTreeClassifier,
    DecisionTreeClassifierCV,
)


def each(models):
    """A fixture that gives a test an unfitted copy of each model in turn."""

    @pytest.fixture(params=models, ids=repr)
    def model(request):
        return clone(request.param)

    return model


def blobs(n_rows=150, n_columns=5, n_classes=3, seed=0):
    """Overlapping classes of small whole numbers, which every dtype holds exactly."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    centres = 6 * (np.arange(n_columns) % n_classes == np.arange(n_classes)[:, None])
    return np.rint(centres[y] + 1.5 * rng.standard_normal((n_rows, n_columns))), y


def scores(model, X):
    """The finest output that the model has."""
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    return getattr(model, method)(X)
