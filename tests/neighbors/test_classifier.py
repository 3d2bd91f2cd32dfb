"""Voting, the scikit-learn interface and its errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors

from fastclf import KNeighborsClassifier

rng = np.random.default_rng(0)
X, y, queries = rng.normal(size=(300, 6)), rng.integers(0, 4, 300), rng.normal(size=(40, 6))


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d)])
@pytest.mark.parametrize(
    "metric",
    [{}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"metric": "cosine"}, {"metric": "cityblock"}],
    ids=str,
)
def test_equals_scikit_learn(metric, weights):
    ours = KNeighborsClassifier(6, weights=weights, **metric).fit(X, y)
    theirs = neighbors.KNeighborsClassifier(6, weights=weights, **metric).fit(X, y)
    for given in (queries, None):
        assert_array_equal(ours.predict(given), theirs.predict(given))
        assert_allclose(ours.predict_proba(given), theirs.predict_proba(given))
        assert_allclose(ours.kneighbors(given, 9), theirs.kneighbors(given, 9))
    for mode in ("connectivity", "distance"):
        graphs = (model.kneighbors_graph(queries, mode=mode).toarray() for model in (ours, theirs))
        assert_allclose(*graphs)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_a_large_offset_does_not_cancel(algorithm):
    model = KNeighborsClassifier(1, algorithm=algorithm).fit([[1.7e9], [1.7e9 + 3]], [0, 1])
    assert model.predict([[1.7e9 + 2]]) == [1]
    assert_array_equal(model.kneighbors([[1.7e9 + 2]]), [[[1]], [[1]]])


def test_a_row_is_not_its_own_neighbour_even_among_copies():
    rows = KNeighborsClassifier(2).fit(np.ones((5, 1)), np.arange(5)).kneighbors(None, None, False)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_coinciding_rows_decide_alone_and_ties_go_to_the_first_class():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [1e-9], [1]], [*"cbaa"])
    assert model.predict_proba([[0]]).tolist() == [[0, 0.5, 0.5]]
    assert model.predict([[0]]) == ["b"]


def test_distances_too_large_for_a_float_still_vote():
    model = KNeighborsClassifier(2, weights="distance").fit([[1.7e308], [1.6e308]], [0, 1])
    assert model.predict_proba([[-1.7e308]]).tolist() == [[0.5, 0.5]]


def test_voting_may_change_after_fit_but_the_metric_stays():
    model = KNeighborsClassifier().fit(X, y).set_params(n_neighbors=9, metric="gower")
    expected = KNeighborsClassifier(9).fit(X, y).predict_proba(queries)
    assert_array_equal(model.predict_proba(queries), expected)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(queries * np.nan)


def test_damaged_state_is_refused():
    model = KNeighborsClassifier().fit(sparse.csr_array(X), y)
    model._check_state()
    model._fit_X.columns[3] = 6
    with pytest.raises(ValueError, match="malformed"):
        model._check_state()
    model._fit_X = X[:, :5]
    with pytest.raises(ValueError, match="do not match"):
        model._check_state()


def test_metric_params_may_hold_the_power():
    model = KNeighborsClassifier(p=None, metric_params={"p": 3}).fit(X, y)
    assert (model.effective_metric_, model.effective_metric_params_) == ("minkowski", {"p": 3})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 301}, "n_neighbors = 301, n_samples_fit = 300"),
        ({"metric": "mahalanobis"}, "'metric'.*'mahalanobis'"),
        ({"metric_params": {"w": [1] * 6}}, "'metric_params'"),
        ({"metric": "cosine", "metric_params": {"p": 1}}, "metric_params must be empty"),
        ({"p": None}, "'p'"),
        ({"categorical_features": [0]}, "needs metric='gower'"),
        ({"weights": lambda d: d[:, :1]}, r"shape \(40, 5\)"),
        ({"weights": lambda d: 0 * d}, "for row 0"),
    ],
)
def test_errors(params, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**params).fit(X, y).predict(queries)
