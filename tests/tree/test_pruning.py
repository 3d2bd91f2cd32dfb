import numpy as np
import pytest
import sklearn.tree
from tree_oracle import awkward_data, mixed_table

from fastclf import DecisionTreeClassifier as Tree


def cheapest(tree, alpha, node=0):
    """The least risk + alpha * leaves of a subtree, and the fewest leaves that reach it."""
    alone = tree.risks()[node] + alpha, 1
    below = [cheapest(tree, alpha, child) for child in tree.children(node)]
    return min(alone, tuple(np.sum(below, axis=0))) if below else alone


@pytest.mark.parametrize("params", [{}, {"category_split": "multiway"}, {"cost": [[0, 2], [7, 0]]}])
@pytest.mark.parametrize("alpha", [1e-7, 0.00213, 0.0071, 0.0317, 9])
def test_pruning_gives_the_cheapest_subtree(params, alpha):
    table, y = mixed_table(0, 300)
    model = Tree(ccp_alpha=alpha, **params).fit(table, y)
    tree = model.tree_
    cost, n_leaves = cheapest(Tree(**params).fit(table, y).tree_, alpha)
    assert tree.n_leaves == n_leaves
    assert tree.risks()[tree.n_children == 0].sum() + alpha * n_leaves == pytest.approx(cost)
    np.testing.assert_array_equal(tree.totals(model.apply(table), y, 2, None), tree.class_weights)
    tree.check(table.shape[1])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.006},
        {"min_samples_leaf": 0.04},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"ccp_alpha": 0.007},
        {"max_depth": 3, "class_weight": "balanced"},
    ],
)
def test_limits_and_paths_mean_what_they_do_in_scikit_learn(criterion, params):
    X, y = awkward_data(0, 800, missing=0)
    X, weights = X.astype(np.float32), np.random.default_rng(0).random(800)
    params = {"criterion": criterion, "min_samples_leaf": 8, **params}
    ours = Tree(**params).fit(X, y, weights)
    theirs = sklearn.tree.DecisionTreeClassifier(random_state=0, **params).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    paths = [model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs)]
    np.testing.assert_allclose(paths[0].ccp_alphas, paths[1].ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(paths[0].impurities, paths[1].impurities, atol=1e-12)


def test_the_last_alpha_of_the_path_leaves_the_root():
    X, y = awkward_data(1)
    path = Tree().cost_complexity_pruning_path(X, y)
    assert Tree(ccp_alpha=path["ccp_alphas"][-1]).fit(X, y).get_n_leaves() == 1
    assert path.impurities[-1] == pytest.approx(2 / 3)


def test_a_positive_minimum_gain_stops_when_the_errors_no_longer_fall():
    X, y = np.arange(7.0)[:, None], [0, 0, 0, 1, 0, 0, 0]
    assert Tree(criterion="misclassification").fit(X, y).score(X, y) == 1
    assert (
        Tree(criterion="misclassification", min_impurity_decrease=1 / 4)
        .fit(X[:4], y[:4])
        .get_depth()
        == 1
    )
    assert (
        Tree(criterion="misclassification", min_impurity_decrease=1e-9).fit(X, y).get_depth() == 0
    )
