"""SVC reaches the optimum of its dual problem, and reports it as scikit-learn does."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from fastclf import SVC
from fastclf.exceptions import ConvergenceWarning
from fastclf.svm.calibration import couple

KERNELS = {
    "linear": lambda A, B: A @ B.T,
    "poly": lambda A, B: (0.05 * A @ B.T + 0.5) ** 3,
    "rbf": lambda A, B: np.exp(-0.05 * np.array([((a - B) ** 2).sum(axis=1) for a in A])),
    "sigmoid": lambda A, B: np.tanh(0.05 * A @ B.T + 0.5),
}


def data(n_rows=300, n_columns=7, n_classes=2):
    return make_classification(
        n_rows, n_columns, n_informative=5, n_classes=n_classes, flip_y=0.05, random_state=0
    )


def betas(model, n_rows):
    coef, beta = model.dual_coef_, np.zeros(n_rows)
    beta[model.support_] = (coef.toarray() if sparse.issparse(coef) else coef)[0]
    return beta


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_optimality_conditions_hold(isa, kernel, form):
    X, y = data(1100)
    X = X.astype(np.float32).astype(float) * (np.abs(X) > 0.3)
    weights, signs = np.random.default_rng(0).uniform(0.2, 2, len(y)), 2 * y - 1
    options = {"kernel": kernel, "gamma": 0.05, "coef0": 0.5, "class_weight": {0: 2}}
    model = SVC(**options).fit(form(X), y, weights)
    K, beta, costs = KERNELS[kernel](X, X), betas(model, len(y)), weights * (2 - y)
    alpha, decisions = beta * signs, K @ beta + model.intercept_
    assert_allclose(model.decision_function(form(X)), decisions, atol=3e-4)
    assert abs(beta.sum()) < 1e-9
    assert ((alpha >= 0) & (alpha <= costs)).all()
    assert (signs * decisions)[alpha < costs].min() > 1 - 1.2e-3
    assert (signs * decisions)[alpha > 0].max() < 1 + 1.2e-3
    if kernel != "sigmoid":  # which is not convex
        theirs = betas(svm.SVC(**options).fit(X, y, weights), len(y))
        ours, libsvm = (signs @ b - b @ K @ b / 2 for b in (beta, theirs))
        assert ours == pytest.approx(libsvm, rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_attributes_are_scikit_learns(kernel, n_classes):
    X, y = data(200, n_classes=n_classes)
    options = {"kernel": kernel, "tol": 1e-8, "class_weight": "balanced"}
    ours, theirs = (kind(**options).fit(X + 3, y) for kind in (SVC, svm.SVC))
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ class_weight_ shape_fit_"
    for name in names.split() + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=5e-3, err_msg=name)
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X + 2), theirs.decision_function(X + 2), atol=5e-3)
    assert_array_equal(ours.predict(X + 2), theirs.predict(X + 2))


@pytest.mark.parametrize("tol", [1e-3, 1e-6])  # float32 and float64
def test_the_cache_changes_nothing(isa, tol):
    X, y = data(1500, 230, 3)
    none, *others = (
        SVC(C=10, tol=tol, cache_size=size, n_jobs=1).fit(X, y) for size in (1e-3, 0.5, 200)
    )
    for model in others:
        assert_array_equal(model.dual_coef_, none.dual_coef_)


def test_shrinking_keeps_the_optimum():
    X, y = data(1500)
    on, off = (SVC(tol=1e-7, shrinking=s).fit(X, y).decision_function(X) for s in (True, False))
    assert_allclose(on, off, atol=1e-5)


def test_precomputed_and_callable_kernels():
    (X, y), rbf = data(n_classes=3), KERNELS["rbf"]
    weights, options = np.arange(len(y)) % 4, {"tol": 1e-9, "probability": True, "random_state": 0}
    expected = SVC(gamma=0.05, **options).fit(X, y, weights).predict_proba(X[:70] + 1)
    given = SVC(kernel="precomputed", **options).fit(rbf(X, X), y, weights)
    assert_allclose(given.predict_proba(rbf(X[:70] + 1, X)), expected, atol=1e-6)
    called = SVC(kernel=rbf, **options).fit(X, y, weights)
    assert_allclose(called.predict_proba(X[:70] + 1), expected, atol=1e-6)
    with pytest.raises(ValueError, match="square"):
        given.fit(X, y)
    with pytest.raises(ValueError, match="returned the shape"):
        SVC(kernel=lambda A, B: A).fit(X, y)


def test_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert SVC().fit(X, y).predict(X).tolist() == y


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = [[0], [5], [10]], [0, 1, 2]
    assert SVC(C=10).fit(X, y, [0, 1, 1]).predict(X[1:]).tolist() == [1, 2]
    for probability in (False, True):
        model = SVC(C=10, class_weight={0: 0}, probability=probability).fit(X, y)
        assert model.predict(X).tolist() == [1, 1, 2]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("far", [0, 1.7e9])
def test_distances_do_not_cancel(form, far):
    X = np.array([[1.7e9], [1.7e9 + 3], [far], [far], [far]])
    model = SVC(gamma=1, C=10).fit(form(X), [0, 1, 0, 0, 0])
    assert model.predict(form([[1.7e9 + 0.5], [1.7e9 + 2.9]])).tolist() == [0, 1]


def test_probabilities_agree_with_labels_on_two_rows():
    model = SVC(probability=True).fit([[0], [9]], [0, 1])
    assert model.predict([[0], [9]]).tolist() == [0, 1]
    assert model.predict_proba([[0], [9]]).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_calibrated(n_classes):
    X, y = data(1600, n_classes=n_classes)
    ours, theirs = (
        kind(probability=True, random_state=0).fit(X[:600], y[:600]) for kind in (SVC, svm.SVC)
    )
    p = ours.predict_proba(X[600:])
    assert log_loss(y[600:], p) < 1.03 * log_loss(y[600:], theirs.predict_proba(X[600:]))
    assert_array_equal(ours.predict(X[600:]), p.argmax(axis=1))
    assert_allclose(np.exp(ours.predict_log_proba(X[600:])), p)
    assert not hasattr(SVC(), "predict_proba")


def test_probabilities_honour_class_weights():
    y = np.arange(1000) % 10 == 0
    X = np.random.default_rng(0).normal(y)[:, None]
    for class_weight, expected in ((None, 0.1), ("balanced", 0.5)):
        model = SVC(probability=True, class_weight=class_weight, random_state=0).fit(X, y)
        assert model.predict_proba([[0.5]])[0, 1] == pytest.approx(expected, abs=0.1)


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    assert_allclose(couple(np.log(p[:, first] / p[:, second]), 5), p, atol=1e-9)


@pytest.mark.parametrize("max_iter", [0, 7])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_stopping_short_warns(form, kernel, max_iter):
    X, y = data()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(kernel=kernel, max_iter=max_iter).fit(form(X), y)
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [max_iter])
    assert np.isfinite(pickle.loads(pickle.dumps(model)).decision_function(X)).all()


def test_overflow_is_an_error():
    X, y = data()
    for model, scale in ((SVC(), 1e200), (SVC(kernel="poly", gamma=1e9, degree=99), 1)):
        with pytest.raises(ValueError, match="overflow"):
            model.fit(X * scale, y)


@pytest.mark.parametrize("name", ["support_", "n_support_", "_dual_coef", "_vectors", "intercept_"])
def test_damaged_state_is_refused(name):
    model = SVC().fit(*data(n_classes=3))
    setattr(model, name, getattr(model, name)[1:])
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))
