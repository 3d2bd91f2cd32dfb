"""Boosted trees against Newton steps in plain numpy."""

import dataclasses
import pickle

import numpy as np
import pytest
import sklearn.ensemble
from ensemble_oracle import leaves, left_sides, numbers, rows_by_node, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from fastclf import DecisionTreeClassifier, RandomForestClassifier
from fastclf import HistGradientBoostingClassifier as Boosting
from fastclf._core.threads import Job
from fastclf.ensemble import boosting, rounds
from fastclf.ensemble.binning import learn_bins
from fastclf.ensemble.partitions import Coordinator, Partition, carry_out
from fastclf.metrics import log_loss
from fastclf.tree.columns import column_kinds


def with_slopes(model, X, y, weights):
    """Each tree, with the gradients and hessians that it was fitted to."""
    scores, n = np.tile(model.baseline_, (len(X), 1)), model.n_trees_per_iteration_
    for at, tree in enumerate(model.trees_):
        if at % n == 0:
            chances = expit(scores) if n == 1 else softmax(scores, axis=1)
        p = chances[:, at % n]
        yield tree, weights * (p - (y == (1 if n == 1 else at % n))), weights * p * (1 - p)
        scores[:, at % n] += tree.value[leaves(tree, X)]


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "n_columns", "spread", "tolerance"),
    [(500, 2, 11, 0, 1e-5), (400, 3, 4, 3, 1e-5), (20_000, 2, 4, 0, 1e-3)],
)
def test_every_split_and_step_is_the_best(isa, n_rows, n_classes, n_columns, spread, tolerance):
    X, y = numbers(n_rows, n_classes, n_columns, n_values=12)
    weights = np.exp(spread * np.random.default_rng(0).standard_normal(n_rows))
    model = Boosting(max_iter=2, max_leaf_nodes=6, l2_regularization=2, early_stopping=False)
    for tree, g, h in with_slopes(model.fit(X, y, weights), X, y, weights):
        rows, gains = rows_by_node(tree, X), {}

        def score(part, g=g, h=h):
            return g[part].sum() ** 2 / (h[part].sum() + 2) if len(part) >= 20 else -np.inf

        for node, own in rows.items():
            assert tree.n_node_samples[node] == len(own)
            step = -0.1 * g[own].sum() / (h[own].sum() + 2)
            assert_allclose(tree.value[node], step, tolerance, tolerance / 10)
            best = max(score(own[left]) + score(own[~left]) for left in left_sides(X[own]))
            gains[node] = best - score(own)
            if tree.n_children[node]:
                assert_allclose(sum(score(rows[at]) for at in tree.children(node)), best, tolerance)
                assert_allclose(tree.gain[node] * weights.max(), gains[node], 10 * tolerance)
        assert tree.n_leaves == 6
        # The last split beat every leaf that was there before it.
        last = tree.first_child.argmax()
        rivals = np.flatnonzero(tree.n_children[:-2] == 0)
        assert max(gains[node] for node in rivals) <= gains[last] * (1 + tolerance)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_is_scikit_learns_model(n_classes):
    X, y = numbers(2000, n_classes)
    params = {"max_iter": 4, "max_depth": 3, "class_weight": "balanced"}
    theirs = sklearn.ensemble.HistGradientBoostingClassifier(**params).fit(X, y)
    assert_allclose(Boosting(**params).fit(X, y).predict_proba(X), theirs.predict_proba(X), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("data", [numbers(700, 3), table(900), table(6000, n_levels=400)])
def test_scores_are_the_sum_of_the_trees(isa, data, dtype):
    X, y = data
    X = X.astype(dtype if isinstance(X, np.ndarray) else {"x": dtype, "noise": dtype})
    model = Boosting(max_iter=9, min_samples_leaf=5).fit(X[100:], y[100:])
    scores = np.tile(model.baseline_, (len(X), 1))
    for at, tree in enumerate(model.trees_):
        scores[:, at % scores.shape[1]] += tree.value[leaves(tree, model._encode(X))]
    assert_array_equal(model.decision_function(X), scores.squeeze())
    assert_array_equal(model.decision_function(X[:30]), scores.squeeze()[:30])
    for name in ("decision_function", "predict_proba", "predict"):
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == 9
        assert_array_equal(stages[-1], getattr(model, name)(X))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_training_follows_the_scores_of_large_trees(isa, n_jobs):
    X, y = table(9000, n_levels=200)
    model = Boosting(max_iter=3, max_leaf_nodes=None, min_samples_leaf=2, subsample=0.9)
    model.set_params(early_stopping=True, validation_fraction=None, random_state=0, n_jobs=n_jobs)
    y[::3] = 1 - y[::3]
    assert model.fit(X, y).trees_[0].n_leaves > 300
    expected = [-log_loss(y, chances) for chances in model.staged_predict_proba(X)]
    assert_allclose(model.train_score_[1:], expected, 1e-6)


@pytest.mark.parametrize("n_rare", [3, 300, 3000])
def test_sums_do_not_overflow_where_a_few_rows_have_all_the_gradient(isa, n_rare):
    X, _ = numbers(60_000, n_columns=4, n_values=3)
    y = np.arange(len(X)) < n_rare
    X[:n_rare, 0], weights = 0, np.where(y, 30.0, 1)
    model = Boosting(max_iter=3, max_leaf_nodes=4, early_stopping=False).fit(X, y, weights)
    for tree, g, h in with_slopes(model, X, y, weights):
        for node, own in rows_by_node(tree, X).items():
            assert tree.n_node_samples[node] == len(own)
            assert_allclose(tree.value[node], -0.1 * g[own].sum() / h[own].sum(), 0.03, 1e-3)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_columns_that_are_mostly_zero(isa, n_jobs):
    """They are counted another way than their mirror images, whose zeros are in the last bin."""
    rng = np.random.default_rng(0)
    density = np.where(np.arange(150) // 8 % 5 == 2, 1, 0.05)
    X = rng.integers(1, 9, (6000, 150)) * (rng.random((6000, 150)) < density)
    y = X @ rng.standard_normal(150) + rng.standard_normal(6000) > 0
    X = np.where(rng.random(X.shape) < 0.01, np.nan, X)
    model = Boosting(max_iter=3, max_leaf_nodes=12, min_samples_leaf=100, n_jobs=n_jobs)
    expected = model.fit(-X, y).decision_function(-X)
    assert_array_equal(model.fit(X, y).decision_function(X), expected)


def test_a_thousand_levels():
    frame, y = table(40_000, n_levels=1000)
    model = Boosting(max_iter=30, random_state=0).fit(frame[:35_000], y[:35_000])
    assert model.score(frame[35_000:], y[35_000:]) > 0.97
    assert model.feature_importances_.argmax() == 0
    assert model.is_categorical_.tolist() == [True, False, False, True]


def test_coarse_gradients_cost_no_loss_on_a_rare_class(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80_000, 3))
    y = rng.random(len(X)) < expit(2 * X[:, 0] - 9)
    model, losses = Boosting(max_iter=150, max_depth=1, early_stopping=False), []
    for bits in (boosting._COARSE_BITS, boosting._FINE_BITS):
        monkeypatch.setattr(boosting, "_COARSE_BITS", bits)
        losses.append(
            log_loss(y[40_000:], model.fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:]))
        )
    assert losses[0] == pytest.approx(losses[1], rel=0.005)
    assert losses[0] < 1.1 * log_loss(y[40_000:], expit(2 * X[40_000:, 0] - 9))


def test_light_rows_are_learned_beside_heavy_ones():
    X, y = numbers(12_000)
    X[:, 4] = is_heavy = np.arange(len(y)) < 200
    y[is_heavy] = X[is_heavy, 0] > 0.5
    model = Boosting(max_iter=60, early_stopping=False)
    plain = log_loss(y, model.fit(X, y).predict_proba(X))
    assert log_loss(y, model.fit(X, y, np.where(is_heavy, 1e6, 1)).predict_proba(X)) < 1.3 * plain
    assert log_loss(y, model.fit(X, y, np.full(len(y), 1e-9)).predict_proba(X)) == pytest.approx(
        plain
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_early_stopping_on_a_validation_set(isa, n_classes):
    (X, y), (X_val, y_val) = numbers(600, n_classes), numbers(301, n_classes, seed=1)
    weights = 1 + np.arange(301) % 4
    model = Boosting(learning_rate=0.3, n_iter_no_change=4, subsample=0.8, random_state=0)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    expected = [
        -log_loss(y_val, p, sample_weight=weights) for p in model.staged_predict_proba(X_val)
    ]
    assert_allclose(model.validation_score_[1:], expected, 1e-5)
    assert_allclose(model.train_score_[-1], -log_loss(y, model.predict_proba(X)), 1e-5)
    assert model.validation_score_.argmax() == model.n_iter_ - 4
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(X, y, X_val=X_val)


def test_early_stopping_by_a_metric_or_a_function():
    X, y = table(500, 3)
    y[0] = 7  # A class of one row stays in training.
    by_name, by_function = (
        Boosting(early_stopping=True, scoring=scoring, max_iter=8, random_state=0).fit(X, y)
        for scoring in ("accuracy", lambda model, X, y: model.score(X, y))
    )
    assert_allclose(by_name.validation_score_, by_function.validation_score_)
    assert_allclose(by_name.train_score_, by_function.train_score_)
    assert by_name.trees_[0].n_node_samples[0] == 450


def test_sampling():
    X, y = numbers(4000)
    model = Boosting(max_iter=30, max_depth=1, subsample=0.25, max_features=0.2, random_state=0)
    trees = model.fit(X, y).trees_
    assert_allclose([tree.n_node_samples[0] for tree in trees], 1000, 0.1)
    assert {tree.feature[0] for tree in trees} == {0, 1, 2, 3, 4}


def test_a_warm_start_continues():
    X, y = table(500, 3)
    warm = Boosting(max_iter=3, warm_start=True).fit(X, y).set_params(max_iter=5).fit(X, y)
    assert_allclose(warm.predict_proba(X), Boosting(max_iter=5).fit(X, y).predict_proba(X), 1e-4)


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 5), (2, 70), (4, 12)])
def test_threads_and_kept_histograms_change_nothing(monkeypatch, n_classes, n_columns):
    X, y = numbers(30_000, n_classes, n_columns, n_values=1000)
    model = Boosting(max_iter=3, max_leaf_nodes=60, subsample=0.9, random_state=0)
    expected = model.set_params(n_jobs=1).fit(X, y).decision_function(X)
    monkeypatch.setattr(rounds, "_MIN_POOL_BYTES", 0)
    monkeypatch.setattr(rounds, "_SHARED_WORK", 0)
    for n_jobs in (2, 3):
        assert_array_equal(model.set_params(n_jobs=n_jobs).fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(12_000, 2), (900, 3)])
@pytest.mark.parametrize("guessed_bytes", [0, 2**20])
def test_three_partitions_give_the_model_of_one_machine(
    isa, monkeypatch, n_rows, n_classes, guessed_bytes
):
    monkeypatch.setattr("fastclf.ensemble.partitions._GUESSED_BYTES", guessed_bytes)
    frame, y = table(n_rows, n_classes)
    weights = 1.0 + np.arange(n_rows) % 3
    model = Boosting(max_iter=4, subsample=0.8, max_features=0.7, early_stopping=False)
    X = model.set_params(random_state=5).fit(frame, y, weights)._encode(frame)
    bins = learn_bins(X, column_kinds(model._schema, X), Job(1), weights=weights)
    plan, partitions = model._plan(n_rows, 1.0, 3.0), []
    for own in np.split(np.arange(n_rows), [10, n_rows // 2]):
        scores, labels = np.tile(model.baseline_, (len(own), 1)).T, y[own].astype(np.int32)
        codes = bins.codes(X, 1, own)
        rows = rounds.Rows(codes, labels, weights[own] / 3, scores, n_classes, len(own), 1, own[0])
        partitions.append(Partition(rows, bins, plan))

    machines = partitions[:1], partitions[1:]

    def call(orders):
        return [carry_out(own, pickle.loads(pickle.dumps(orders)), 2) for own in machines]

    coordinator, trees = Coordinator(bins, plan, call), []
    for number in range(4):
        coordinator.begin_round(False)
        trees += coordinator.grow(*rounds.round_seeds(5, number, len(model.baseline_)))
    for tree, expected in zip(trees, model.trees_, strict=True):
        np.testing.assert_equal(vars(tree), vars(expected))


@pytest.mark.parametrize(
    "model", [Boosting(max_iter=8), RandomForestClassifier(2), DecisionTreeClassifier()], ids=repr
)
def test_a_damaged_tree_is_refused_or_harmless(model):
    X, y = table(400)
    stored, n_refused = pickle.dumps(model.set_params(random_state=0).fit(X, y)), 0
    for field in dataclasses.fields(getattr(model, "tree_", None) or model.trees_[0]):
        for value in (-1, 0, 3, 2**31 - 1, None):
            copy = pickle.loads(stored)
            tree = getattr(copy, "tree_", None) or copy.trees_[0]
            array = getattr(tree, field.name).copy()
            array[0] = value or 0
            setattr(tree, field.name, array[1:] if value is None else array)
            try:
                copy = pickle.loads(pickle.dumps(copy))
            except ValueError:
                n_refused += 1
            else:
                with np.errstate(all="ignore"):
                    copy.predict(X)
    assert n_refused > 25
