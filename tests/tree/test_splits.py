from functools import partial

import numpy as np
import pytest
import scipy.sparse
from tree_oracle import assert_exact, assert_same_tree, awkward_data

from fastclf import DecisionTreeClassifier as Tree
from fastclf._core import dispatch
from fastclf.tree import columns


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_split_is_the_oracles(isa, criterion, n_classes, weighted):
    X, y = awkward_data(n_classes, n_classes=n_classes, missing=0.1 * weighted)
    weights = np.random.default_rng(0).lognormal(size=len(y)) if weighted else None
    assert_exact(Tree(criterion=criterion).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"min_samples_leaf": 170},
        {"min_weight_fraction_leaf": 0.21},
        {"min_samples_split": 400, "criterion": "entropy"},
        {"cost": [[0, 1, 2], [5, -1, 1], [9, 3, 0]]},
    ],
)
def test_no_skipped_block_hides_a_better_split(seed, limits):
    X, y = awkward_data(seed, 900)
    assert_exact(Tree(max_depth=3, **limits).fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("limits", "ratio"),
    [({}, 1), ({}, 7.3), ({"min_samples_leaf": 170}, 1), ({"min_weight_fraction_leaf": 0.21}, 0.2)],
)
def test_two_classes_are_screened_without_losing_a_split(isa, seed, limits, ratio):
    X, y = awkward_data(seed, 768 + seed % 2, n_classes=[2, 30][seed // 2], missing=seed % 2 / 10)
    y = y == 0
    weights = np.where(y, ratio, 1.0)
    assert_exact(Tree(max_depth=4, **limits).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize(("share", "ratio"), [(0.5, 1), (1e-4, 1), (1e-3, 1e9), (0.3, 1e-9)])
def test_screening_in_float32_keeps_the_best_of_many_near_equal_cuts(share, ratio):
    rng = np.random.default_rng(0)
    x = rng.permutation(300_000)
    y = rng.random(len(x)) < share * (0.5 + x / len(x))
    weights = np.where(y, ratio, 1.0)
    tree = Tree(max_depth=1).fit(x[:, None], y, weights).tree_
    ones = y[x.argsort()].cumsum()
    zeros = np.arange(1, len(x) + 1) - ones
    sides = (
        (zeros[:-1], ones[:-1] * ratio),
        (zeros[-1] - zeros[:-1], (ones[-1] - ones[:-1]) * ratio),
    )
    losses = sum(a * b / (a + b) for a, b in sides)
    assert losses[int(tree.threshold[0])] <= losses.min() * (1 + 1e-11)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"criterion": "entropy", "max_depth": 6},
        {"max_features": 2},
        {"max_leaf_nodes": 40},
        {"category_split": "multiway", "max_depth": 6},
    ],
)
def test_one_tree_for_every_cpu_thread_count_and_layout(isa, params):
    X, y = awkward_data(0, 12_000)
    X = np.hstack([X, np.random.default_rng(0).random((len(X), 25))]).astype(np.float32)
    weights = np.random.default_rng(0).random(len(y))
    forms = (np.asfortranarray(X, float), scipy.sparse.csr_array(X))
    models = [Tree(n_jobs=3, random_state=0, **params).fit(form, y, weights) for form in forms]
    dispatch.use(dispatch.instruction_sets()[-1])
    expected = Tree(n_jobs=1, random_state=0, **params).fit(X, y, weights)
    for model, form in zip(models, forms, strict=True):
        assert_same_tree(model, expected)
        np.testing.assert_array_equal(model.apply(form), expected.apply(X))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
def test_counting_the_zeros_first_changes_nothing(form, monkeypatch):
    X, y = awkward_data(0, 3000, n_classes=7)
    X[:, 0] = np.nan_to_num(X[:, 1]).clip(0)
    model = partial(Tree, categorical_features=[0])
    expected = model().fit(X, y)
    monkeypatch.setattr(columns, "_COUNTED_FROM", 0)
    assert_same_tree(model().fit(form(X), y), expected)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_integer_weights_are_repeated_rows(criterion):
    X, y = awkward_data(1, 400)
    repeats = np.random.default_rng(0).integers(0, 5, len(y))
    weighted = Tree(criterion=criterion).fit(X, y, repeats)
    repeated = Tree(criterion=criterion).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_same_tree(weighted, repeated, but=["n_node_samples"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, "categories"])
@pytest.mark.parametrize("params", [{"max_features": 1}, {"max_features": 5, "max_leaf_nodes": 50}])
def test_sorting_only_the_drawn_columns_gives_the_same_tree(isa, monkeypatch, dtype, form, params):
    X, y = awkward_data(0, 6000)
    rng = np.random.default_rng(0)
    rare = rng.integers(-2, 3, (6000, 70)) * (rng.random((6000, 70)) < 0.02)
    X = np.column_stack([X, rare, 1 + rng.integers(0, 999, 6000) * 2.0**-52]).astype(dtype)
    X[:40] = X[0]
    if form == "categories":
        params = {**params, "categorical_features": [1, 3, 8, 9]}
    else:
        X = form(X)
    model = Tree(n_jobs=3, random_state=0, **params).fit(X, y)
    monkeypatch.setattr(columns, "_RESORT_COST", 1000)
    assert_same_tree(model, Tree(n_jobs=1, random_state=0, **params).fit(X, y))


def test_columns_are_drawn_evenly_and_a_constant_one_does_not_end_the_tree():
    X = np.zeros((2, 30))
    X[1, [0, 1, 29]] = 1
    roots = [
        Tree(max_features=1, random_state=s).fit(X, [0, 1]).tree_.feature[0] for s in range(300)
    ]
    used, counts = np.unique(roots, return_counts=True)
    assert used.tolist() == [0, 1, 29]
    assert counts.min() > 75


@pytest.mark.parametrize("n_classes", [12, 150])
@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 4}])
def test_the_sweep_for_many_classes_agrees_with_the_tables_for_weights(isa, n_classes, params):
    X, y = awkward_data(n_classes, 4000, n_classes)
    assert_same_tree(Tree(**params).fit(X, y), Tree(**params).fit(X, y, np.ones(4000)))


def test_class_weights_are_row_weights():
    X, y = awkward_data(2)
    model = Tree(class_weight={0: 0.3, 2: 7}).fit(X, y)
    assert_exact(model, X, y, np.array([0.3, 1, 7])[y])


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**800])
def test_heavy_rows_do_not_blur_the_light_ones(scale):
    X, y = awkward_data(3, missing=0)
    X, y = np.vstack([X, np.full((2, 7), [[-50], [50]])]), np.append(y, [0, 1])
    weights = np.append(np.random.default_rng(0).random(150) + 0.1, [1e30, 1e18]) * scale
    model = Tree().fit(X, y, weights)
    np.testing.assert_array_equal(model.predict(X), y)
    assert_same_tree(model, Tree().fit(X, y, weights / scale), but=["class_weights"])


@pytest.mark.parametrize(
    "pair",
    [
        [2e-8, 6e-8],
        [1700000000, 1700000030],
        [2**60, 2**60 + 1],
        [1e39, 2e39],
        [1e308, 1.7e308],
        [-1.7e308, 1.7e308],
        [1.0, np.nextafter(1, 2)],
        [np.nextafter(-1, -2), -1.0],
        [0, 5e-324],
        [-5e-324, 0],
        np.array([1, np.nextafter(1, 2, dtype=np.float32)], np.float32),
    ],
)
def test_any_two_values_are_told_apart(pair):
    X = np.reshape(pair, (2, 1))
    assert Tree().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("sign", [-1, 1])
def test_values_that_differ_only_in_their_last_bits(sign):
    rng = np.random.default_rng(0)
    X = sign * (1 + rng.integers(0, 400, (300, 1)) * 2.0**-52)
    X[:5] = np.nan
    y = rng.integers(0, 2, 300)
    assert_exact(Tree(max_depth=6).fit(X, y), X, y)


def test_both_zeros_are_one_value():
    assert Tree().fit([[-0.0], [0.0]], [0, 1]).get_n_leaves() == 1


def test_wide_queries_are_not_rounded_to_the_fitted_type():
    model = Tree().fit(np.array([[1], [2]], np.float32), [0, 1])
    assert model.predict([[1.5], [1.5 + 1e-12], [1e300]]).tolist() == [0, 1, 1]


def test_xor_needs_a_split_without_gain():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert Tree().fit(X, y).predict(X).tolist() == y
    assert Tree(min_impurity_decrease=1e-9).fit(X, y).get_n_leaves() == 1


def test_missing_values_unseen_in_training_follow_the_weight():
    X, y = [[0], [1], [2]], [0, 0, 1]
    assert Tree().fit(X, y).predict([[np.nan]]) == [0]
    assert Tree().fit(X, y, [1, 1, 3]).predict([[np.nan]]) == [1]


def test_a_chain_of_depth_5000():
    X, y = np.arange(5001.0)[:, None], np.arange(5001) % 2
    model = Tree(ccp_alpha=1e-12).fit(X, y)
    assert model.get_depth() == 5000
    np.testing.assert_array_equal(model.predict(X[::99]), y[::99])
    assert len(model.rules()) < 3 * 10**6


def test_sparse_input_stays_sparse():
    n = 200_000  # dense, this would take 320 GB
    y = np.arange(n) % 2
    indices = np.column_stack([y, np.maximum(np.arange(n), 2)]).ravel()
    X = scipy.sparse.csr_array((np.ones(2 * n), indices, np.arange(n + 1) * 2))
    np.testing.assert_array_equal(Tree().fit(X, y).predict(X), y)


def test_repeated_and_stored_zero_entries_of_a_sparse_row():
    X = scipy.sparse.csr_array(([1.0, 0, 2, 1, -1, 2], [1, 0, 1, 1, 1, 1], [0, 3, 5, 6]))
    model = Tree().fit(X, [0, 1, 2])
    assert_same_tree(model, Tree().fit(X.toarray(), [0, 1, 2]))
    assert model.predict(X).tolist() == [0, 1, 2]
