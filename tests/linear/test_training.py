"""What users are promised about stopping, continuing and failing."""

import numpy as np
import pytest
from sklearn.datasets import make_classification

from fastclf import Perceptron, SGDClassifier
from fastclf._folds import hold_out
from fastclf.exceptions import ConvergenceWarning
from fastclf.linear.descent import LOSSES

CORNERS = np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]])


def separable(seed, margin=0.03, offset=0.3):
    rng = np.random.default_rng(seed)
    X, normal = rng.uniform(-1, 1, (100, 3)), rng.normal(size=3)
    distances = X @ normal / np.linalg.norm(normal) + offset
    kept = np.abs(distances) >= margin
    return X[kept], distances[kept] > 0


def noisy(n_rows=600, n_classes=2):
    return make_classification(
        n_rows, 10, n_informative=5, n_classes=n_classes, class_sep=2, flip_y=0.05, random_state=0
    )


def test_the_textbook_run():
    model = Perceptron(shuffle=False).fit(CORNERS, [1, 1, 1, -1])
    assert model.mistakes_.tolist() == [3, 0]
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([[1, 1]], [1])
    assert (model.converged_, model.n_iter_, model.t_) == (True, 2, 9)


@pytest.mark.parametrize("shuffle", [False, True])
def test_xor_does_not_converge(shuffle):
    model = Perceptron(shuffle=shuffle).fit(CORNERS, [1, 0, 1, 0])
    assert model.converged_ is False
    assert model.mistakes_.all()


@pytest.mark.parametrize("scale", [0.2, 1, 5])
def test_the_default_separates_a_fair_margin(scale):
    for seed in range(40):
        X, y = separable(seed)
        model = Perceptron().fit(X * scale, y)
        assert model.converged_
        assert model.margin(X * scale, y).min() > 0


def test_mistakes_stay_within_novikoffs_bound():
    for seed in range(20):
        X, y = separable(seed, 0.1, offset=0)
        model = Perceptron(fit_intercept=False).fit(X, y)
        assert model.converged_
        assert model.mistakes_.sum() <= (X**2).sum(axis=1).max() / 0.1**2


def test_large_noisy_data_stops_soon():
    model = Perceptron().fit(*noisy(30_000))
    assert not model.converged_
    assert model.n_iter_ < 25


def test_without_tol_every_epoch_runs():
    model = Perceptron(tol=None, max_iter=600).fit(*separable(0))
    assert model.converged_
    assert model.n_iter_ == len(model.loss_curve_) == 600


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert not SGDClassifier(max_iter=2).fit(*noisy()).converged_


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_learns_with_the_default_schedule(loss):
    X, y = noisy(3000)
    assert SGDClassifier(loss, random_state=0).fit(X, y).score(X, y) > 0.75


def test_early_stopping_learns_only_from_the_other_rows():
    X, y = noisy(n_classes=3)
    settings = {"shuffle": False, "tol": None, "max_iter": 2, "random_state": 3}
    model = SGDClassifier(early_stopping=True, validation_fraction=0.25, **settings).fit(X, y)
    rows, held = hold_out(y, 0.25, 3)
    assert np.abs(np.bincount(y[held]) - np.bincount(y) / 4).max() < 1
    np.testing.assert_array_equal(
        model.coef_, SGDClassifier(**settings).fit(X[rows], y[rows]).coef_
    )
    assert model.set_params(tol=1, max_iter=99).fit(X, y).n_iter_ == 6


def test_warm_start_and_initial_weights_continue():
    X, y = noisy(n_classes=3)
    settings = {"shuffle": False, "tol": None, "max_iter": 2}
    first = Perceptron(warm_start=True, **settings).fit(X, y)
    coef, before = first.coef_, first.coef_.copy()
    given = Perceptron(**settings).fit(X, y, coef, first.intercept_)
    whole = Perceptron(**settings).set_params(max_iter=4).fit(X, y)
    np.testing.assert_array_equal(given.coef_, whole.coef_)
    np.testing.assert_array_equal(first.fit(X, y).coef_, whole.coef_)
    np.testing.assert_array_equal(coef, before)


def test_rows_of_weight_zero_are_absent():
    X, y = noisy(n_classes=3)
    kept = y != 1
    absent = Perceptron().fit(X[kept], y[kept])
    np.testing.assert_array_equal(Perceptron().fit(X, y, sample_weight=kept).coef_, absent.coef_)
    # Three problems are shuffled in another way than one.
    weightless = Perceptron(class_weight={1: 0}, shuffle=False).fit(X, y)
    absent = Perceptron(shuffle=False).fit(X[kept], y[kept])
    assert weightless.coef_[2].tolist() == absent.coef_[0].tolist()


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (SGDClassifier("squared_error", learning_rate="constant", eta0=10), 1.0),
        (Perceptron(), 1e200),
        (Perceptron(eta0=1e10), np.float32(1e30)),
        (Perceptron(eta0=1e10, average=True), np.float32(1e30)),
    ],
)
def test_divergence_is_named(model, scale):
    X, y = noisy()
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X.astype(type(scale)) * scale, y)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_found_in_any_row(value, early_stopping):
    X, y = noisy(20)
    model = SGDClassifier(penalty="l1", early_stopping=early_stopping).fit(X, y)
    coef = model.coef_.copy()
    for row in range(len(X)):
        bad = X.copy()
        bad[row, 9] = value
        with pytest.raises(ValueError, match=f"row {row}, column 9"):
            model.fit(bad, y)
    np.testing.assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: Perceptron().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: Perceptron().fit(X, y).partial_fit(X, y, [0, 1, 2]), "not the same"),
        (lambda X, y: Perceptron().partial_fit(X, y, [0, 2]), "label 1"),
        (lambda X, y: Perceptron(class_weight="balanced").partial_fit(X, y, y), "balanced"),
        (lambda X, y: Perceptron(early_stopping=True).partial_fit(X, y, y), "early_stopping"),
        (lambda X, y: Perceptron(early_stopping=True).fit(X[:2], [0, 1]), "no rows to hold"),
        (lambda X, y: Perceptron().fit(X, y * 0), "1 class"),
        (lambda X, y: Perceptron().fit(X, y, coef_init=[1, 2]), "coef_init"),
        (lambda X, y: Perceptron().fit(X, y, intercept_init=np.nan), "intercept_init"),
        (lambda X, y: Perceptron(penalty="elasticnet", l1_ratio=None).fit(X, y), "l1_ratio"),
        (lambda X, y: SGDClassifier(alpha=0).fit(X, y), "alpha"),
        (lambda X, y: SGDClassifier("log_loss", learning_rate="pa1").fit(X, y), "pa1"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*noisy(30))


def test_verbose_counts_epochs(capsys):
    Perceptron(verbose=True, max_iter=7, tol=None).fit(*noisy())
    assert "7/7" in capsys.readouterr().err


def test_classes_end_a_shuffled_epoch_in_orders_of_their_own():
    # With one order, the row that comes last would set all three weights at once.
    X, y = np.ones((300, 1)), np.arange(300) % 3
    settings = {"fit_intercept": False, "learning_rate": "constant", "eta0": 1, "penalty": None}
    ends = [
        SGDClassifier("squared_error", max_iter=1, tol=None, random_state=seed, **settings)
        .fit(X, y)
        .coef_.sum()
        for seed in range(10)
    ]
    assert len(set(ends)) > 1
