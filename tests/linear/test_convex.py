"""LinearSVC and LogisticRegression against numpy's optimality conditions and scikit-learn."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn import datasets, linear_model, svm

from fastclf import LinearSVC, LogisticRegression
from fastclf.exceptions import ConvergenceWarning
from fastclf.linear import convex

pytestmark = pytest.mark.filterwarnings("error::fastclf.exceptions.ConvergenceWarning")
quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(n_classes, n_rows=301, n_columns=37, density=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(0.5, 1, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(n_columns, n_classes))
    return X, (scores + 4 * rng.normal(size=scores.shape)).argmax(axis=1)


def objective(model, X, y, weights=1.0):
    """The value, and the largest slope at which any one weight could still lower it."""
    coef = np.column_stack([model.coef_, model.intercept_]).astype(float)
    X = np.column_stack([X, np.ones(len(X))])
    scores, weights = X @ coef.T, np.broadcast_to(weights, len(X))[:, None]
    is_own = y[:, None] == (model.classes_ if len(coef) > 1 else model.classes_[1])
    signs, is_svm = np.where(is_own, 1, -1), hasattr(model, "loss")
    if is_svm:
        gaps = np.maximum(0, 1 - signs * scores)
        losses, slopes = gaps if model.loss == "hinge" else gaps**2, -2 * signs * gaps
    elif len(coef) == 1:
        losses, slopes = np.logaddexp(0, -signs * scores), special.expit(scores) - is_own
    else:
        losses = -special.log_softmax(scores, axis=1) * is_own
        slopes = special.softmax(scores, axis=1) - is_own
    strength = np.full(X.shape[1], 1 / model.C)
    strength[-1] *= is_svm or model.solver == "liblinear"
    share = model.penalty == "l1" if is_svm else model.l1_ratio
    l1, l2 = strength * share, strength * (1 - share)
    gradient = (weights * slopes).T @ X + l2 * coef
    slope = np.where(coef, np.abs(gradient + l1 * np.sign(coef)), np.abs(gradient) - l1)
    return (weights * losses).sum() + (l1 * np.abs(coef) + l2 / 2 * coef**2).sum(), slope.max()


@pytest.fixture(params=["blocks", "diagonal"])
def curvature(request, monkeypatch):
    """Without the Hessian's blocks, an SVM starts in the dual."""
    if request.param == "diagonal":
        monkeypatch.setattr(convex, "_MAX_HESSIAN_COLUMNS", 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 9])
@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(random_state=0),
        LinearSVC("l1", C=0.1),
        LogisticRegression(C=3),
        LogisticRegression(l1_ratio=1, C=0.3),
        LogisticRegression(l1_ratio=0.4),
    ],
    ids=repr,
)
def test_no_weight_can_lower_the_objective(isa, curvature, model, n_classes, form):
    X, y = table(n_classes)
    weights = np.linspace(0.2, 3, len(y))
    model.set_params(tol=1e-8, max_iter=3000).fit(form(X), y, sample_weight=weights)
    assert objective(model, X, y, weights)[1] < 1e-3


@pytest.mark.parametrize("shape", [(301, 7), (40, 150)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_hinge_reaches_scikit_learns_optimum(isa, curvature, form, shape):
    X, y = table(3, *shape)
    settings = {"loss": "hinge", "C": 0.3, "random_state": 0, "max_iter": 100_000}
    best = objective(svm.LinearSVC(tol=1e-8, **settings).fit(X, y), X, y)[0]
    assert objective(LinearSVC(**settings).fit(form(X), y), X, y)[0] == pytest.approx(best, 2e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"intercept_scaling": 300}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_rows_far_from_the_origin_reach_the_widest_margin(isa, form, settings, loss):
    X, y = table(2, 120, 200, density=1)
    X = 128 + 16 * X
    model = LinearSVC(loss=loss, random_state=0, **settings).fit(form(X), y)
    one = model.fit_intercept * model.intercept_scaling
    rows = np.column_stack([X, np.full(len(X), one)]) * (2 * y - 1)[:, None]
    # The hard margin's dual is a non-negative least squares problem (Lawson and Hanson, 1974).
    shares = optimize.nnls(np.vstack([rows.T, np.ones(len(X))]), np.eye(202)[-1])[0]
    widest = shares @ rows / (1 - shares.sum())
    found = np.append(model.coef_, model.intercept_ / (one or 1))
    assert np.linalg.norm(found - widest) < 2e-3 * np.linalg.norm(widest)


@pytest.mark.parametrize(
    ("kind", "n_classes", "settings"),
    [
        (LinearSVC, 2, {"class_weight": "balanced"}),
        (LinearSVC, 3, {"class_weight": "balanced"}),
        (LinearSVC, 3, {"class_weight": {0: 3}, "intercept_scaling": 0.1}),
        (LinearSVC, 2, {"fit_intercept": False}),
        (LinearSVC, 2, {"penalty": "l1", "intercept_scaling": 5}),
        (LogisticRegression, 2, {"solver": "liblinear", "intercept_scaling": 0.1}),
        (LogisticRegression, 2, {"class_weight": {1: 4}, "C": np.inf}),
        (LogisticRegression, 3, {"C": np.inf}),
        (LogisticRegression, 3, {"class_weight": "balanced"}),
        (LogisticRegression, 3, {"fit_intercept": False}),
    ],
    ids=str,
)
def test_parameters_mean_what_they_do_in_scikit_learn(curvature, kind, n_classes, settings):
    X, y = table(n_classes, n_columns=6)
    namesake = svm.LinearSVC if kind is LinearSVC else linear_model.LogisticRegression
    ours, theirs = (
        model(tol=1e-8, max_iter=9999, **settings).fit(X, y, sample_weight=1 + y + np.abs(X[:, 0]))
        for model in (kind, namesake)
    )
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(theirs, name):
            np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-4)


@quiet
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (LinearSVC, {}),
        (LinearSVC, {"loss": "hinge"}),
        (LinearSVC, {"penalty": "l1"}),
        (LogisticRegression, {}),
        (LogisticRegression, {"l1_ratio": 1, "solver": "liblinear"}),
    ],
    ids=str,
)
def test_unscaled_correlated_columns_converge_by_default(kind, settings):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    namesake = svm.LinearSVC if kind is LinearSVC else linear_model.LogisticRegression
    ours = kind(**settings).fit(X, y)
    assert ours.n_iter_ < 60
    assert objective(ours, X, y)[0] <= objective(namesake(**settings).fit(X, y), X, y)[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_rows_in_chunks_on_any_thread_count(n_classes):
    X, y = table(n_classes, 60_000, 20)
    X = X.astype(np.float32)
    one, many = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.coef_, many.coef_)
    assert one.coef_.dtype == np.float32
    assert objective(one, X, y)[1] < 1e-4 * len(y)


def test_offsets_scales_and_repeats_do_not_change_an_unpenalised_fit():
    X, y = table(2, n_columns=3)
    moved = np.column_stack([X * [1e-6, 1e7, 1e6] + [0, 0, 1.7e9], X[:, 0], 0 * y, 0 * y + 5])
    model = LogisticRegression(None)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(moved, y).predict_proba(moved), expected, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_rows_without_a_penalty_give_finite_weights(n_classes):
    X, y = np.arange(30.0)[:, None], np.arange(30) * n_classes // 30
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l1", 1), ("l2", 0), ("elasticnet", 0.5)])
def test_a_named_penalty_is_a_ratio(penalty, l1_ratio):
    X, y = table(2)
    named = LogisticRegression(penalty, l1_ratio=0.5, C=0.1).fit(X, y)
    assert (named.coef_ == 0).any() == (l1_ratio > 0)
    plain = LogisticRegression(l1_ratio=l1_ratio, C=0.1).fit(X, y)
    np.testing.assert_array_equal(named.coef_, plain.coef_)


def test_a_warm_start_is_at_the_optimum_already():
    X, y = table(3)
    model = LogisticRegression(warm_start=True)
    assert model.fit(X, y).n_iter_ > 3
    assert model.fit(X, y).n_iter_ <= 1
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :3], y)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(loss="hinge"), LogisticRegression()])
def test_running_out_of_iterations_warns(curvature, model):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert model.set_params(max_iter=2).fit(*table(3)).n_iter_ == 2
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(
    ("model", "scale", "message"),
    [
        (LinearSVC("l1", "hinge"), 1, "penalty='l1' and loss='hinge'"),
        (LinearSVC(multi_class="crammer_singer"), 1, "multi_class"),
        (LogisticRegression(solver="liblinear"), 1, "liblinear"),
        (LogisticRegression("elasticnet", l1_ratio=None), 1, "l1_ratio"),
        (LogisticRegression(), 1e200, "overflow"),
        (LinearSVC(C=1e307), 1, "overflow"),
    ],
)
def test_misuse_is_named(model, scale, message):
    X, y = table(3)
    with pytest.raises(ValueError, match=message):
        model.fit(X * scale, y)
