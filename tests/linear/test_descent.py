"""The training kernel against a slow, obvious oracle and against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

from fastclf import Perceptron, SGDClassifier
from fastclf.linear.descent import LOSSES

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}


def table(n_classes, n_rows=90, n_columns=13, seed=0):
    """Half zeros, and the rest on a grid of tenths, where sums in another order break ties."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (n_rows, n_columns)) / 10 * (rng.random((n_rows, n_columns)) < 0.5)
    scores = X @ rng.normal(size=(n_columns, n_classes)) + rng.normal(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


def assert_same_model(ours, theirs, tolerance=0.0):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, tolerance, tolerance)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, tolerance, tolerance)


def shrunk(w, by):
    return np.sign(w) * np.maximum(np.abs(w) - by, 0)


def oracle(X, y, weights, eta, l1, l2, batch_size, average):
    """Three epochs on log loss, with every weight touched in every step."""
    raw, penalty, b, states, mistakes, losses = np.zeros(X.shape[1]), 0, 0, [], [], []
    for _ in range(3):
        seen = []
        for start in range(0, len(X), batch_size):
            rows = slice(start, start + batch_size)
            z = y[rows] * (X[rows] @ shrunk(raw, penalty) + b)
            steps = eta * weights[rows] * y[rows] / (1 + np.exp(z)) / len(z)
            decay = max(0, 1 - eta * l2)
            raw = decay * raw + steps @ X[rows]
            penalty = decay * penalty + eta * l1
            b += steps.sum()
            states.append([*raw, penalty, b])
            seen.extend(z)
        mistakes.append(np.sum(np.array(seen) <= 0))
        losses.append(np.logaddexp(0, -np.array(seen)).mean())
    *raw, penalty, b = np.mean(states, axis=0) if average else states[-1]
    return shrunk(np.array(raw), penalty), b, mistakes, losses


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 7, None])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.02, 0.3), (0.01, 1), (1.9, 0.01), (3, 0)])
def test_equals_the_oracle(isa, form, batch_size, average, alpha, l1_ratio):
    X, y = table(7)
    weights = np.linspace(0.5, 2, len(y))
    model = SGDClassifier("log_loss", penalty="elasticnet", learning_rate="constant", eta0=0.5)
    model.set_params(alpha=alpha, l1_ratio=l1_ratio, batch_size=batch_size, average=average)
    model.set_params(**IN_ORDER).fit(form(X), y, sample_weight=weights)
    settings = 0.5, alpha * l1_ratio, alpha * (1 - l1_ratio), batch_size or len(y), average
    runs = [oracle(X, np.where(y == k, 1, -1), weights, *settings) for k in range(7)]
    coef, intercept, mistakes, losses = zip(*runs, strict=True)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-7)
    np.testing.assert_allclose(model.intercept_, intercept, atol=1e-9)
    np.testing.assert_array_equal(model.mistakes_, np.sum(mistakes, axis=0))
    np.testing.assert_allclose(model.loss_curve_, np.sum(losses, axis=0))


SETTINGS = [
    *({"loss": loss, "learning_rate": "invscaling", "eta0": 0.1} for loss in LOSSES),
    *({"learning_rate": rate} for rate in ("constant", "optimal", "adaptive", "pa1", "pa2")),
    {"loss": "log_loss", "penalty": "l1", "alpha": 0.01},
    {"loss": "modified_huber", "alpha": 0.1, "fit_intercept": False},
    {"loss": "log_loss", "learning_rate": "invscaling", "power_t": 0.3},
    {"average": True},
    {"average": 100},
    {"average": 10_000},
    {"class_weight": "balanced"},
    {"class_weight": {0: 3.0, 1: 0.5}},
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_equals_scikit_learn_in_order(n_classes, settings):
    X, y = table(n_classes)
    X += np.random.default_rng(0).normal(0, 0.01, X.shape)
    given = {"sample_weight": np.linspace(0.5, 2, len(y))}
    ours = SGDClassifier(**IN_ORDER, **settings).fit(X, y, **given)
    theirs = linear_model.SGDClassifier(**IN_ORDER, **settings).fit(X, y, **given)
    assert_same_model(ours, theirs, 1e-7)
    assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_)


@pytest.mark.parametrize("rate", ["constant", "adaptive"])
def test_each_class_stops_when_scikit_learn_does(rate):
    X, y = table(5)
    settings = {"loss": "log_loss", "penalty": None, "learning_rate": rate, "eta0": 0.3}
    ours = SGDClassifier(shuffle=False, **settings).fit(X, y)
    theirs = linear_model.SGDClassifier(shuffle=False, **settings).fit(X, y)
    assert ours.converged_
    assert ours.n_iter_ == theirs.n_iter_
    assert_same_model(ours, theirs, 1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_perceptron_equals_scikit_learn_on_integers(isa, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 256, (1500, 301)).astype(dtype), rng.integers(0, 3, 1500)
    theirs = linear_model.Perceptron(**IN_ORDER).fit(X, y)
    assert_same_model(Perceptron(**IN_ORDER).fit(X, y), theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize(
    "model",
    [
        Perceptron(eta0=0.1),
        Perceptron(penalty="l1", alpha=0.01, average=True),
        SGDClassifier(penalty="elasticnet", alpha=0.01, random_state=0),
        SGDClassifier("squared_error", batch_size=4, random_state=0),
        SGDClassifier(learning_rate="pa1", early_stopping=True, random_state=0),
    ],
    ids=repr,
)
def test_sparse_gives_the_dense_model_bit_for_bit(isa, model, n_classes, dtype):
    X, y = table(n_classes, 300, 21)
    X = X.astype(dtype)
    twin = type(model)(**model.get_params())
    assert_same_model(model.fit(X, y), twin.fit(sparse.csr_array(X), y))
    assert model.coef_.dtype == model.intercept_.dtype == dtype
    np.testing.assert_array_equal(model.loss_curve_, twin.loss_curve_)
    scores = twin.decision_function(sparse.csr_array(X))
    np.testing.assert_array_equal(model.decision_function(X), scores)


def test_repeated_sparse_entries_add_up():
    X = sparse.csr_array(([1.0, 2, 3, -1], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    fit = [SGDClassifier(learning_rate="pa2", **IN_ORDER).fit(x, [0, 1]) for x in (X, X.toarray())]
    assert_same_model(*fit)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_thread_count_changes_nothing(form):
    X, y = table(11, 4000, 30)
    one, many = (SGDClassifier(random_state=0, n_jobs=n).fit(form(X), y) for n in (1, 3))
    assert_same_model(one, many)
    np.testing.assert_array_equal(one.loss_curve_, many.loss_curve_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{}, {"average": True}, {"average": 40}, {"batch_size": 5}])
def test_partial_fit_in_pieces_equals_fit(form, settings):
    X, y = table(3)
    whole = SGDClassifier("log_loss", **IN_ORDER, **settings).fit(X, y)
    pieces = SGDClassifier("log_loss", shuffle=False, **settings)
    for rows in np.split(np.arange(len(y)), 6) * 3:
        pieces.partial_fit(form(X[rows]), y[rows], classes=[2, 0, 1])
    assert_same_model(pieces, whole, 1e-8)
    assert pieces.t_ == whole.t_


def test_float32_keeps_steps_below_its_own_precision():
    X, y = np.float32([[1], [-1]] * 5000), [1, 0] * 5000
    model = SGDClassifier(penalty=None, learning_rate="constant", eta0=1e-9, **IN_ORDER)
    assert model.fit(X, y, coef_init=[0.5]).coef_[0, 0] == pytest.approx(0.5 + 3e-5, abs=1e-7)
