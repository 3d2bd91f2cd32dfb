"""Arrays of more than 2^31 elements, whose only signal lies beyond that mark."""

import os

import numpy as np
import pytest

import fastclf as f

pytestmark = [
    pytest.mark.skipif("FASTCLF_HUGE" not in os.environ, reason="it needs 16 GB and minutes"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def huge(n_rows, n_columns):
    """Untouched zeros take no memory."""
    X, y = np.zeros((n_rows, n_columns), np.float32), np.arange(n_rows) > 2**31 // n_columns
    X[y, -8:] = 1
    assert y.any()
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        f.Perceptron(max_iter=2, tol=None),
        f.LogisticRegression(max_iter=15),
        f.LinearSVC(max_iter=10),
        f.MLPClassifier((8,), max_iter=1, learning_rate_init=0.01, random_state=0),
        f.DecisionTreeClassifier(max_depth=2, max_features=0.5, random_state=0),
        f.RandomForestClassifier(2, max_features=None),
        f.HistGradientBoostingClassifier(max_iter=2, learning_rate=1, early_stopping=False),
    ],
    ids=repr,
)
def test_many_rows(model):
    X, y = huge(2_250_000, 1000)
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("model", [f.KNeighborsClassifier(1), f.SVC(C=100, gamma=1)], ids=repr)
def test_models_that_keep_rows(model):
    X, y = huge(225, 10_000_000)
    assert model.fit(X, y).predict(X[[0, -1]]).tolist() == [False, True]
