"""NeighborhoodComponentsAnalysis climbs the right objective, and its distance helps kNN."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import neighbors
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

from fastclf import KNeighborsClassifier, make_pipeline
from fastclf import NeighborhoodComponentsAnalysis as NCA
from fastclf._core.threads import Job
from fastclf.model_selection import GridSearchCV
from fastclf.neighbors.nca_objective import Objective, discriminants, principal_axes


def data(n_rows=300, n_columns=9):
    """Only the first three columns matter."""
    X, y = make_classification(
        n_rows,
        n_columns,
        n_informative=3,
        n_redundant=0,
        n_classes=3,
        shuffle=False,
        random_state=0,
    )
    order = np.random.default_rng(0).permutation(n_rows)
    return X[order], y[order].astype(np.int32)


def expected_hits(X, y, components):
    z = X * components if components.ndim == 1 else X @ components.T
    squares = ((z[:, None] - z) ** 2).sum(axis=2) + np.diag(np.full(len(z), np.inf))
    return softmax(-squares, axis=1)[y[:, None] == y].sum()


def knn_accuracy(nca, X, y, n=500):
    z = nca.fit(X[:n], y[:n]).transform(X)
    return KNeighborsClassifier().fit(z[:n], y[:n]).score(z[n:], y[n:])


@pytest.mark.parametrize("scale", [0.1, 3])  # all rows are near, or few
@pytest.mark.parametrize("shape", [(9, 9), (8, 9), (1, 9), (9,)])
def test_value_and_gradient(isa, shape, scale):
    X, y = data(301)
    components, direction = scale * np.random.default_rng(0).standard_normal((2, *shape))
    value, gradient = Objective(X, y, Job(None))(components)
    assert value == pytest.approx(expected_hits(X, y, components), rel=1e-9)
    up, down = (expected_hits(X, y, components + h * direction) for h in (1e-6, -1e-6))
    assert (gradient * direction).sum() == pytest.approx((up - down) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("n_components", [None, 2, 4])
def test_as_accurate_as_scikit_learn(n_components):
    X, y = data(2500)
    theirs = knn_accuracy(neighbors.NeighborhoodComponentsAnalysis(n_components), X, y)
    assert knn_accuracy(NCA(n_components), X + 1e9, y) > theirs - 0.02


def test_starts():
    X, y = data()
    X -= X.mean(axis=0)
    assert_allclose(principal_axes(X, 4, Job(1)), PCA(4).fit(X).components_, atol=1e-9)
    scalings = LinearDiscriminantAnalysis().fit(X, y).scalings_.T
    assert_allclose(np.abs(discriminants(X, y, 2, Job(1))), np.abs(scalings), rtol=0.01)
    flat = np.column_stack([X, X[:, 0], 0 * y, y])
    assert np.isfinite(NCA(2).fit(flat, y).components_).all()


def test_a_penalised_diagonal_drops_useless_columns():
    weights = NCA(diagonal=True, alpha=0.01).fit(*data(600)).components_
    assert_array_equal(weights, np.diag(weights.diagonal()))
    assert weights.diagonal()[:3].min() > 0.5 > 0.1 > weights.diagonal()[3:].max()


def test_cross_validation_chooses_the_penalty():
    grid = {"neighborhoodcomponentsanalysis__alpha": [0, 0.02]}
    search = GridSearchCV(make_pipeline(NCA(), KNeighborsClassifier()), grid, cv=3)
    assert list(search.fit(*data(400, 25)).best_params_.values()) == [0.02]


def test_any_thread_count(isa):
    X, y = data(1500)
    one, *more = (NCA(max_iter=3, n_jobs=n).fit_transform(X, y) for n in (1, 2, 5))
    for result in more:
        assert_array_equal(result, one)


def test_memory_is_linear_in_the_rows():
    X, y = data(8000)
    tracemalloc.start()
    NCA(max_iter=1, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * len(X)


def test_callback_progress_warm_start_and_ctrl_c(capsys):
    (X, y), seen = data(), []
    model = NCA(max_iter=3, warm_start=True, verbose=True, callback=lambda _, n: seen.append(n))
    first = model.fit(X, y).components_
    assert seen == [1, 2, 3]
    assert "%|" in capsys.readouterr().err
    second = model.fit(X, y).components_
    assert expected_hits(X, y, second) > expected_hits(X, y, first)

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.set_params(callback=interrupt).fit(X, y)
    assert model.components_ is second


def test_columns_are_matched_by_name():
    X, y = data()
    frame = pd.DataFrame(X).add_prefix("x")
    model = NCA(2, max_iter=2).set_output(transform="pandas").fit(frame, y)
    assert_allclose(model.transform(frame.iloc[:, ::-1]), X @ model.components_.T, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"n_components": 10}, 1, "9 columns"),
        ({"n_components": 2, "diagonal": True}, 1, "diagonal"),
        ({"init": np.ones((2, 3))}, 1, "shape"),
        ({"init": np.ones((2, 9)), "n_components": 3}, 1, "2 rows"),
        ({"init": np.full((2, 9), 1e200)}, 1, "overflow"),
        ({}, 1e200, "overflow"),
        ({}, np.nan, "NaN in row 0"),
    ],
)
def test_bad_input(options, scale, message):
    X, y = data()
    with pytest.raises(ValueError, match=message):
        NCA(**options).fit(X * scale, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks_and_defaults():
    results = check_estimator(NCA(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    for name, given in inspect.signature(
        neighbors.NeighborhoodComponentsAnalysis
    ).parameters.items():
        assert getattr(NCA(), name) == given.default
