"""The forest's trees against brute force, and its outputs against its trees."""

import pickle

import numpy as np
import pytest
from ensemble_oracle import leaves, left_sides, numbers, rows_by_node, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import DecisionTreeClassifier
from fastclf import RandomForestClassifier as Forest
from fastclf.ensemble import bagging


def loss(y, weights, criterion):
    totals = np.bincount(y, weights)
    shares = totals[totals > 0] / totals.sum()
    impurity = 1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
    return totals.sum() * impurity


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "params"),
    [
        (300, 2, {}),
        (2500, 2, {"max_depth": 3}),
        (200, 7, {"criterion": "entropy"}),
        (400, 3, {"min_samples_leaf": 7, "class_weight": "balanced_subsample"}),
        (400, 3, {"min_weight_fraction_leaf": 0.05, "max_samples": 0.7}),
        (300, 3, {"max_bins": None, "min_samples_leaf": 5, "class_weight": "balanced_subsample"}),
    ],
)
def test_every_split_is_the_best(isa, n_rows, n_classes, params):
    X, y = numbers(n_rows, n_classes, n_values=25)
    model = Forest(1, max_features=None, random_state=0, **params).fit(X, y)
    tree, (drawn, weights) = (
        model.trees_[0],
        np.unique(model.estimators_samples_, return_counts=True),
    )
    X, y = X[drawn], y[drawn]
    if "class_weight" in params:
        totals = np.bincount(y, weights)
        weights = weights * (totals.max() / totals)[y]
    least, rows = model.min_weight_fraction_leaf * weights.sum(), rows_by_node(tree, X)

    def loss_of(part):
        is_enough = len(part) >= model.min_samples_leaf and weights[part].sum() >= least
        return loss(y[part], weights[part], model.criterion) if is_enough else np.inf

    for node, own in rows.items():
        assert tree.n_node_samples[node] == len(own)
        assert_allclose(tree.class_weights[node], np.bincount(y[own], weights[own], n_classes))
        assert_allclose(tree.impurity[node] * weights[own].sum(), loss_of(own), atol=1e-9)
        best = min(loss_of(own[left]) + loss_of(own[~left]) for left in left_sides(X[own]))
        if tree.n_children[node]:
            assert_allclose(sum(loss_of(rows[at]) for at in tree.children(node)), best, atol=1e-9)
        else:
            assert best == np.inf or loss_of(own) == 0 or model.max_depth


@pytest.mark.parametrize("n_classes", [2, 4])
def test_categories_split_as_in_the_exact_tree(isa, n_classes):
    frame, y = table(900, n_classes)
    frame = frame[["level"]].mask(np.arange(900)[:, None] % 11 == 0)
    forest = Forest(1, bootstrap=False, max_depth=2).fit(frame, y)
    tree = DecisionTreeClassifier(max_depth=2).fit(frame, y)
    assert_allclose(forest.predict_proba(frame), tree.predict_proba(frame))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("data", [numbers(700, 3), table(3000, 3), table(9000, 2, n_levels=1500)])
def test_probabilities_are_the_mean_of_the_trees(isa, data, dtype):
    X, y = data
    X = X.astype(dtype if isinstance(X, np.ndarray) else {"x": dtype, "noise": dtype})
    model = Forest(3, min_samples_leaf=3, random_state=0).fit(X[::2], y[::2])
    found = np.column_stack([leaves(tree, model._encode(X)) for tree in model.trees_])
    shares = [tree.shares()[at] for tree, at in zip(model.trees_, found.T, strict=True)]
    assert_array_equal(model.apply(X), found)
    assert_allclose(model.predict_proba(X), np.mean(shares, axis=0))
    assert_array_equal(model.predict_proba(X[:5]), model.predict_proba(X)[:5])
    paths, starts = model.decision_path(X[:5])
    assert paths.toarray()[np.arange(5)[:, None], found[:5] + starts[:-1]].all()


def test_large_data_gives_consistent_nodes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((45_000, 100), np.float32)
    y = (X[:, :9].sum(axis=1) > 0).astype(int)
    tree = Forest(1, bootstrap=False, min_samples_leaf=20, random_state=0).fit(X, y).trees_[0]
    assert_array_equal(tree.totals(leaves(tree, X), y, 2, None), tree.class_weights)


def test_structure_finer_than_the_bins_is_found(isa):
    X = np.random.default_rng(0).random((30_000, 1))
    y = (X[:, 0] * 700).astype(int) % 2
    assert (
        Forest(3, random_state=0).fit(X[:25_000], y[:25_000]).score(X[25_000:], y[25_000:]) > 0.95
    )


@pytest.mark.parametrize("X", [[2e-8, 6e-8], [1700000000, 1700000030], [-1.7e308, 1.7e308]])
def test_close_or_large_values(X):
    X = np.reshape(X, (2, 1))
    assert Forest(1, bootstrap=False).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_rows_are_drawn_by_weight():
    X, y = numbers(300)
    weights = np.arange(300) % 3
    drawn = np.concatenate(Forest(50, random_state=0).fit(X, y, weights).estimators_samples_)
    assert_allclose(np.bincount(drawn % 3) / len(drawn), [0, 1 / 3, 2 / 3], atol=0.02)
    assert len(Forest(1, max_samples=0.5).fit(X, y, weights).estimators_samples_[0]) == 150


def test_out_of_bag():
    X, y = numbers(300, 3)
    model = Forest(30, oob_score=True, random_state=0).fit(X, y)
    sums = sum(
        tree.predict_proba(X) * ~np.isin(np.arange(300), drawn)[:, None]
        for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True)
    )
    assert_allclose(model.oob_decision_function_, sums / sums.sum(axis=1, keepdims=True))
    assert model.oob_score_ == np.mean(sums.argmax(axis=1) == y)
    assert model.set_params(oob_score=lambda y, predicted: len(y)).fit(X, y).oob_score_ == 300
    with pytest.warns(UserWarning, match="every tree's sample"):
        model.set_params(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="oob_score needs bootstrap"):
        model.set_params(bootstrap=False).fit(X, y)


def test_limits_and_importances():
    X, y = numbers(1000)
    assert {tree.n_leaves for tree in Forest(3, max_leaf_nodes=9).fit(X, y).trees_} == {9}
    for tree in Forest(3, min_impurity_decrease=0.003, random_state=0).fit(X, y).trees_:
        assert tree.gains()[tree.n_children > 0].min() >= 0.003
    pruned = Forest(20, ccp_alpha=0.005, random_state=0).fit(X, y)
    assert max(tree.n_leaves for tree in pruned.trees_) < 30
    assert pruned.feature_importances_.argmax() == 0
    assert pruned.feature_importances_.sum() == pytest.approx(1)


def test_wide_sparse_input_is_not_binned(monkeypatch):
    X = sparse.random_array((400, 100_000), density=1e-4, rng=0, format="csr")
    y = np.arange(400) % 2
    monkeypatch.delattr(bagging, "learn_bins")
    assert Forest(2, bootstrap=False, random_state=0).fit(X, y).score(X, y) == 1


def test_a_warm_start_gives_the_same_forest():
    X, y = table(300)
    warm = Forest(3, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=7)
    expected = Forest(7, random_state=0).fit(X, y).predict_proba(X)
    assert_array_equal(warm.fit(X, y).predict_proba(X), expected)
    with pytest.raises(ValueError, match="warm_start keeps"):
        warm.set_params(n_estimators=2).fit(X, y)


def test_joined_forests():
    X, y = numbers(400, 3)
    a, b = Forest(2).fit(X[y > 0], y[y > 0]), Forest(3).fit(X, y)
    joined = pickle.loads(pickle.dumps(Forest._joined([a, b])))
    expected = 0.4 * np.pad(a.predict_proba(X), [(0, 0), (1, 0)]) + 0.6 * b.predict_proba(X)
    assert_allclose(joined.predict_proba(X), expected)
    with pytest.raises(ValueError, match="same columns"):
        Forest._joined([a, Forest(1).fit(X[:, :2], y)])
