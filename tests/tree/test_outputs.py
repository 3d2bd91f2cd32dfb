import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from tree_oracle import awkward_data, mixed_table, walk

from fastclf import DecisionTreeClassifier as Tree
from fastclf.tree.rules import conditions


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing", [0, 0.002, 0.1])
def test_rows_take_the_paths_that_the_arrays_describe(isa, form, dtype, missing):
    model = Tree().fit(*awkward_data(0, 300))
    X = awkward_data(1, 203, missing=missing)[0].astype(dtype)
    paths = [walk(model.tree_, row) for row in X]
    assert model.apply(form(X)).tolist() == [path[-1] for path in paths]
    assert model.decision_path(form(X)).tolil().rows.tolist() == paths


@pytest.mark.parametrize("category_split", ["subset", "multiway"])
def test_so_do_the_rows_of_a_table(isa, category_split):
    model = Tree(category_split=category_split).fit(*mixed_table(0, 900))
    table, _ = mixed_table(1, 1200)
    assert model.apply(table).tolist() == [walk(model.tree_, x)[-1] for x in model._encode(table)]


def test_nearly_empty_sparse_rows_leave_nothing_behind_for_the_next():
    X, y = scipy.sparse.eye_array(200, format="csr"), np.arange(200) % 3
    np.testing.assert_array_equal(Tree().fit(X, y).predict(X), y)


def test_a_leaf_predicts_the_cheapest_class():
    X, y = np.zeros((10, 1)), ["well"] * 8 + ["ill"] * 2
    model = Tree(cost=[[0, 5], [1, 0]]).fit(X, y)
    assert model.predict(X[:1]) == ["ill"]
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.8]])
    assert Tree(cost=[[0, 3], [1, 0]]).fit(X, y).predict(X[:1]) == ["well"]
    with pytest.raises(ValueError, match=r"cost has shape \(1, 2\)"):
        Tree(cost=[[0, 1]]).fit(X, y)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.001, 0.003], ["a <= 0.002", "a > 0.002"]),
        ([0.1, 0.2], ["a <= 0.15", "a > 0.15"]),
        ([1700000000, 1700000030], ["a <= 1700000015", "a > 1700000015"]),
        ([1.0, np.nextafter(1, 2)], ["a <= 1", "a > 1"]),
        ([2**60, 2**60 + 1], [f"a <= {2**60}", f"a > {2**60}"]),
        ([1.0, np.nan], ["a is not missing", "a is missing"]),
        ([1, 3, np.nan], ["a <= 2 or is missing", "a > 2"]),
        (np.array(["2020-01-31", "2021-01-01"], "M8[D]"), ["a <= 2020-01-31", "a > 2020-01-31"]),
        (["p", None], ["a is another level or missing", "a = p"]),
        (["p", "x\n", "q,"], ["a = 'x\\n'", "a in {p, 'q,'} or is another level or missing"]),
    ],
)
def test_rules_are_true_and_in_the_original_values(values, expected):
    model = Tree().fit({"a": values}, np.arange(len(values)) % 2)
    assert {line.split(": ")[0] for line in model.rules().splitlines()} == set(expected)


def test_rules_are_indented_and_can_be_cut_short():
    model = Tree().fit([[0, 0], [0, 1], [1, 0], [1, 0], [1, 1]], [*"abccc"])
    assert model.rules().splitlines() == [
        "x0 <= 0.5",
        "|   x1 <= 0.5: a (100% of 1 row)",
        "|   x1 > 0.5: b (100% of 1 row)",
        "x0 > 0.5: c (100% of 3 rows)",
    ]
    assert model.rules(0) == "c (60% of 5 rows, split further)"


def test_long_lists_of_levels_can_be_cut_short():
    model = Tree().fit({"a": [*"pqrstuvwx"]}, [0] * 4 + [1] * 5)
    assert "a in {p, q and 2 more}" in conditions(model.tree_, model._schema, 0, max_levels=2)


def test_importances_are_by_original_column():
    table = pd.DataFrame({"noise": [1, 2] * 4, "level": [*"ppqqrrss"]})
    assert Tree().fit(table, table.level.isin(["p", "r"])).feature_importances_.tolist() == [0, 1]
    assert Tree().fit(table, [0] * 8).feature_importances_.tolist() == [0, 0]


@pytest.mark.parametrize("value", [-5, 10**6])
@pytest.mark.parametrize(
    "name",
    ["feature", "first_child", "n_children", "missing_branch", "level_starts", "level_branches"],
)
def test_a_damaged_tree_is_noticed(name, value):
    tree = Tree(category_split="multiway").fit(*mixed_table(0, 200)).tree_
    tree.check(6)
    array = getattr(tree, name).copy()
    array[0] = value
    for damaged in (array, getattr(tree, name)[1:], getattr(tree, name).astype(np.int16)):
        with pytest.raises(ValueError, match="damaged"):
            dataclasses.replace(tree, **{name: damaged}).check(6)
