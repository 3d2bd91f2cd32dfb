"""MLPClassifier's gradients are its loss's, and its optimisers take scikit-learn's steps."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_softmax
from sklearn import neural_network
from sklearn.datasets import make_classification

from fastclf import MLPClassifier
from fastclf.exceptions import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*Maximum iterations")

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": lambda x: x,
}


def data(n_rows=130, n_columns=50, n_classes=3):
    X, y = make_classification(
        n_rows, n_columns, n_informative=8, n_classes=n_classes, random_state=0
    )
    return X * (np.abs(X) > 0.5), y


def log_probabilities(model, X):
    for coef, intercept in zip(model.coefs_, model.intercepts_, strict=True):
        scores = X @ coef + intercept
        X = ACTIVATIONS[model.activation](scores)
    return log_softmax(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)


def one_step(model, X, y, weights=None):
    """A copy after one more epoch."""
    return pickle.loads(pickle.dumps(model)).partial_fit(X, y, weights)


def assert_gradient(model, stepped, loss):
    """One plain step of size 1 subtracts the gradient."""
    rng = np.random.default_rng(0)
    before, after = (m.coefs_ + m.intercepts_ for m in (model, stepped))
    for values, new in zip(before, after, strict=True):
        start, direction = values.copy(), rng.standard_normal(values.shape)
        ends = []
        for step in (1e-7, -1e-7):
            values[:] = start + step * direction
            ends.append(loss())
        values[:] = start
        slope = (ends[0] - ends[1]) / 2e-7
        assert ((start - new) * direction).sum() == pytest.approx(slope, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("hidden", "n_classes"), [((), 2), ((70,), 2), ((48, 16, 5), 17)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_match_finite_differences(isa, activation, hidden, n_classes, form):
    X, y = data(130, 260 if len(hidden) == 1 else 50, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 1, "alpha": 0.3}
    model = MLPClassifier(hidden, activation, max_iter=1, random_state=0, **options).fit(X / 9, y)

    def loss():
        penalty = 0.3 / 2 * sum((coef**2).sum() for coef in model.coefs_)
        return (penalty - weights @ log_probabilities(model, X)[range(len(y)), y]) / weights.sum()

    stepped = one_step(model, form(X), y, weights)
    assert stepped.loss_ == pytest.approx(loss())
    assert_allclose(model.predict_proba(form(X)), np.exp(log_probabilities(model, X)), atol=1e-12)
    assert_gradient(model, stepped, loss)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_under_dropout(activation):
    X, y = data()
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 1, "dropout": 0.4}
    model = MLPClassifier((21, 9), activation, max_iter=1, random_state=0, **options).fit(X / 9, y)
    assert_gradient(model, one_step(model, X, y), lambda: one_step(model, X, y).loss_)


def test_dropout_keeps_the_mean_and_only_acts_in_training():
    X, y = np.ones((2000, 1)), np.arange(2000) % 2
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 1, "alpha": 0, "dropout": 0.3}
    model = MLPClassifier(50, batch_size=2000, max_iter=1, random_state=0, **options).fit(X, y)
    model.coefs_ = [np.ones((1, 50)), np.zeros((50, 1))]
    model.intercepts_ = [np.zeros(50), np.zeros(1)]
    steps = one_step(model, X, np.ones(2000, int)).coefs_[1]  # half of each unit's mean output
    assert_allclose(steps, 0.5, atol=0.03)
    assert steps.std() == pytest.approx(0.5 * np.sqrt(0.3 / 0.7 / 2000), rel=0.3)
    assert np.ptp(model.fit(X, y).predict_proba(X)[:, 0]) == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 2},
        {"tol": 0.1, "n_iter_no_change": 3},
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4)])
def test_the_steps_are_scikit_learns(isa, options, dtype, tolerance):
    X, y = data()
    options = {"batch_size": 60, "shuffle": False, "random_state": 0, "max_iter": 25} | options
    ours, theirs = (
        kind((70, 20), "tanh", **options).fit(X.astype(dtype), y)
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, atol=tolerance)
    for mine, other in zip(ours.coefs_, theirs.coefs_, strict=True):
        assert_allclose(mine, other, atol=tolerance, strict=True)
    for name in ("t_", "n_iter_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_goes_on_where_it_stopped(solver):
    X, y = data(120)
    options = {"solver": solver, "batch_size": 30, "shuffle": False, "random_state": 0}
    whole, streamed = MLPClassifier(max_iter=2, **options).fit(X, y), MLPClassifier(**options)
    with pytest.raises(ValueError, match="classes must be passed"):
        streamed.partial_fit(X, y)
    for rows in 2 * [slice(60), slice(60, None)]:
        streamed.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        streamed = pickle.loads(pickle.dumps(streamed))
    assert_array_equal(streamed.predict_proba(X), whole.predict_proba(X))
    with pytest.raises(ValueError, match="label 3"):
        streamed.partial_fit(X, y + 1)


def test_threads_change_nothing_with_sparse_rows_and_dropout():
    X, y = data(900, 200)
    options = {"dropout": 0.2, "max_iter": 3, "random_state": 0}
    one, *more = (
        MLPClassifier((150, 30), n_jobs=n, **options).fit(sparse.csr_array(X), y) for n in (1, 2, 5)
    )
    for model in more:
        assert model.loss_curve_ == one.loss_curve_
        assert_array_equal(model.coefs_[0], one.coefs_[0])


def test_warm_start():
    X, y = data()
    model = MLPClassifier(max_iter=9, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    assert model.loss_curve_ == sorted(model.loss_curve_, reverse=True)
    assert len(model.loss_curve_) == 18
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, y % 2)


def test_early_stopping_keeps_the_best_epoch():
    X, y = data(600)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.02, random_state=0).fit(X, y)
    best = int(np.argmax(model.validation_scores_)) + 1
    assert model.n_iter_ == best + 11
    assert model.best_validation_score_ == max(model.validation_scores_)
    expected = model.predict_proba(X)
    assert_array_equal(model.set_params(max_iter=best).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_xor(solver):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for seed in range(5):
        assert MLPClassifier(solver=solver, random_state=seed).fit(X, y).predict(X).tolist() == y


def test_lbfgs_reaches_the_optimum_of_a_convex_network():
    X, y = data(1000)
    options = {"solver": "lbfgs", "alpha": 5, "random_state": 0}
    ours, theirs = (
        kind((), **options).fit(X, y, 1 + y)
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-5)
    assert not hasattr(ours, "partial_fit")


def test_a_few_sparse_rows_of_many_columns():
    X = sparse.random_array((60, 900), density=0.01, format="lil", rng=0)
    X[0] = 0
    X = X.tocsr()
    model = MLPClassifier(max_iter=3, random_state=0).fit(X, np.arange(60) % 3)
    for rows in (slice(1), slice(5)):
        assert_array_equal(model.predict_proba(X[rows]), model.predict_proba(X)[rows])


def test_trouble_is_named():
    X, y = data()
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = MLPClassifier(max_iter=2, random_state=0).fit(X.astype("f4"), y)
    for rate, outcome in (
        (100, pytest.warns(ConvergenceWarning, match="rose")),
        (1e99, pytest.raises(ValueError, match="diverged")),
    ):
        with outcome:
            MLPClassifier(solver="sgd", learning_rate_init=rate, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(1e30 * X.astype("f4"), y)
    model.coefs_[1][:] = np.nan
    with pytest.raises(ValueError, match="overflows"):
        model.predict(X)
    model.coefs_[0] = model.coefs_[0][1:]
    with pytest.raises(ValueError, match="coefs_"):
        model.predict(X)
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))
