import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tree_oracle import assert_exact, assert_same_tree, loss, mixed_table, subset_splits

from fastclf import DecisionTreeClassifier as Tree


def levels_data(seed, n_rows, n_levels, n_classes, n_columns=1):
    """Codes, and labels whose chances depend on the first column's level."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, n_levels, (n_rows, n_columns))
    chances = rng.normal(size=(n_levels, n_classes))
    return X.astype(float), (chances[X[:, 0]] + rng.gumbel(size=(n_rows, n_classes))).argmax(1)


def test_a_stump_parts_alternate_levels():
    table, y = {"level": [*"pqrs"]}, [0, 1, 0, 1]
    assert Tree(max_depth=1).fit(table, y).score(table, y) == 1


def test_categories_are_matched_by_value():
    model = Tree().fit(pd.DataFrame({"a": pd.Categorical([10, 20, 30])}), [0, 0, 1])
    assert model.predict([[10], [20], [30]]).tolist() == [0, 0, 1]


def test_columns_are_matched_by_name():
    table = pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, 0]})
    assert Tree().fit(table, table.a).predict(table[["b", "a"]]).tolist() == [0, 1, 1]


def test_a_new_file_may_infer_other_types():
    model = Tree().fit({"a": ["1", "2", "X", None]}, [0, 1, 2, 3])
    assert model.predict(pd.DataFrame({"a": [1, 2]})).tolist() == [0, 1]
    assert model.predict(pd.DataFrame({"a": [np.nan]})).tolist() == [3]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_rows", [2, 100_000])
def test_huge_integers_beside_floats_stay_apart(frame, n_rows):
    y = np.arange(n_rows) % 2
    table = frame({"a": np.full(n_rows, np.nan), "b": 2**60 + y})
    assert Tree().fit(table, y).score(table, y) == 1


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "params",
    [{}, {"criterion": "entropy"}, {"criterion": "misclassification"}, {"min_samples_leaf": 25}],
)
def test_up_to_ten_levels_every_subset_is_the_best(isa, n_classes, params):
    X, y = levels_data(n_classes, 200, 10, n_classes, 2)
    X[::9, 0], weights = np.nan, np.random.default_rng(0).random(200) + 0.1
    model = Tree(categorical_features=[0, 1], max_depth=4, **params).fit(X, y, weights)
    assert_exact(model, X, y, weights, subset_splits)


@pytest.mark.parametrize("params", [{}, {"criterion": "entropy"}, {"cost": [[0, 1], [3, 0]]}])
def test_with_two_classes_the_subset_is_the_best_beyond_ten_levels(params):
    X, y = levels_data(0, 300, 13, 2)
    model = Tree(categorical_features=[0], max_depth=3, **params).fit(X, y)
    assert_exact(model, X, y, splits=subset_splits)


@pytest.mark.parametrize("seed", range(3))
def test_the_principal_component_comes_close_to_the_best_subset(seed):
    X, y = levels_data(seed, 3000, 14, 4)
    counts = pd.crosstab(X[:, 0], y).to_numpy(float)
    left = np.array([*itertools.product([0, 1], repeat=14)])[1:-1] @ counts
    best_gain = loss(counts.sum(0)) - (loss(left) + loss(counts.sum(0) - left)).min()
    tree = Tree(categorical_features=[0], max_depth=1).fit(X, y).tree_
    assert tree.gains()[0] * len(y) > 0.9 * best_gain


@pytest.mark.parametrize(("n_classes", "depth"), [(2, 1), (4, 3)])
def test_thousands_of_levels(n_classes, depth):
    codes = np.arange(30_000) % 3000
    y = np.random.default_rng(0).integers(0, n_classes, 3000)[codes]
    table = {"code": codes.astype(str)}
    assert Tree(max_depth=depth).fit(table, y).score(table, y) == 1


@pytest.mark.parametrize("n_levels", [62, 63, 64, 65])
def test_high_codes_and_unseen_levels_take_their_own_branches(n_levels):
    levels = [f"{i:02}" for i in range(n_levels)]
    for y in (np.arange(n_levels + 1) % 2, 1 - np.arange(n_levels + 1) % 2):
        model = Tree().fit({"a": [*levels, None] * 5}, np.tile(y, 5))
        assert model.predict({"a": [*levels, None, "new"]}).tolist() == [*y, y[-1]]


def test_without_missing_values_unseen_levels_follow_the_weight():
    table, y = {"a": [*"ppq"]}, [0, 0, 1]
    assert Tree().fit(table, y).predict({"a": "new"}) == [0]
    assert Tree().fit(table, y, [1, 1, 3]).predict({"a": "new"}) == [1]


def test_rare_levels_are_pooled_with_missing_values():
    table = {"a": ["common"] * 30 + [f"rare {i}" for i in range(30)]}
    model = Tree().fit(table, [0] * 30 + [1] * 29 + [0])
    assert model.predict({"a": ["common", "rare 29", "new", None]}).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("category_split", ["subset", "multiway"])
@pytest.mark.parametrize("n_ids", [200, 1000, 10**9])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_an_id_column_does_not_wreck_the_model(category_split, n_ids, n_classes):
    rng = np.random.default_rng(0)
    signal = rng.integers(0, n_classes, 6000)
    y = np.where(rng.random(6000) < 0.4, rng.integers(0, n_classes, 6000), signal)
    table = pd.DataFrame({"id": rng.integers(0, n_ids, 6000).astype(str), "signal": signal})
    model = Tree(category_split=category_split).fit(table[:3000], y[:3000])
    assert model.tree_.feature[0] == 1
    assert model.score(table[3000:], y[3000:]) > np.mean((signal == y)[3000:]) - 0.03


def test_an_ordered_category_is_cut_along_its_order():
    sizes = pd.Categorical(["S", "M", "L", "XL"], ["S", "M", "L", "XL"], ordered=True)
    model = Tree().fit(pd.DataFrame({"size": sizes}), [0, 0, 1, 1])
    assert model.rules() == "size <= M: 0 (100% of 2 rows)\nsize > M: 1 (100% of 2 rows)"
    assert Tree().fit(pd.DataFrame({"size": sizes}), [0, 1, 1, 0]).get_depth() == 2


def test_multiway_makes_one_branch_per_level():
    table, y = {"a": [*"pqrst", None]}, [0, 1, 0, 2, 1, 3]
    model = Tree(category_split="multiway").fit(table, y)
    assert model.tree_.n_children.tolist() == [6, 0, 0, 0, 0, 0, 0]
    assert model.predict({"a": [*"pqrst", "new"]}).tolist() == y


@pytest.mark.parametrize("seed", range(5))
def test_multiway_takes_the_best_gain_ratio_among_columns_of_average_gain(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [2, 3, 5, 9, 10], (60, 5))
    y = rng.integers(0, 3, 60)
    tables = [pd.crosstab(column, y).to_numpy(float) for column in X.T]
    gains = np.array([loss(t.sum(0), "entropy") - loss(t, "entropy").sum() for t in tables])
    ratios = gains / [loss(t.sum(1), "entropy") for t in tables]
    model = Tree(criterion="entropy", category_split="multiway", categorical_features=range(5))
    assert model.fit(X, y).tree_.feature[0] == np.argmax(ratios * (gains >= gains.mean()))


@pytest.mark.parametrize(
    "params", [{}, {"min_samples_leaf": 9}, {"max_leaf_nodes": 9}, {"max_features": 2}]
)
def test_multiway_trees_hold_their_rows_and_limits(params):
    table, y = mixed_table(0, 500)
    model = Tree(category_split="multiway", random_state=0, **params).fit(table, y)
    tree = model.tree_
    np.testing.assert_array_equal(tree.totals(model.apply(table), y, 2, None), tree.class_weights)
    assert tree.n_children.max() > 2
    assert tree.n_node_samples.min() >= model.min_samples_leaf
    assert tree.n_leaves <= (model.max_leaf_nodes or 500)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_library_gives_one_tree(convert):
    table, y = mixed_table(1, 300)
    table = table.drop(columns="size")  # polars reads it as unordered
    model, expected = Tree().fit(convert(table), y), Tree().fit(table, y)
    assert_same_tree(model, expected)
    assert model.rules() == expected.rules()
