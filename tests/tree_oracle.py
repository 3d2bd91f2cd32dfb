"""A slow, obvious account of what a decision tree must be."""

import dataclasses
import itertools

import numpy as np
import pandas as pd


def loss(weights, criterion="gini", cost=None):
    """Impurity times weight, for class weights along the last axis."""
    total = weights.sum(axis=-1)
    shares = weights / total[..., None]
    if cost is not None:
        return (weights @ np.asarray(cost, float)).min(axis=-1)
    if criterion == "gini":
        return total * (1 - (shares**2).sum(axis=-1))
    if criterion == "entropy":
        return -(weights * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)
    return total - weights.max(axis=-1)


def threshold_splits(values):
    """Masks of the rows that go left, in the order that settles ties."""
    missing = np.isnan(values)
    masks = [values <= value for value in np.unique(values[~missing])]
    return masks + ([mask | missing for mask in masks] if missing.any() else [])


def subset_splits(values):
    values = np.nan_to_num(values, nan=-1)
    levels = np.unique(values)
    sizes = range(1, len(levels) // 2 + 1)
    return [np.isin(values, s) for size in sizes for s in itertools.combinations(levels, size)]


def allowed_splits(model, X, by_class, total_weight, splits=threshold_splits):
    """The column, mask and loss of every split that the model's limits allow."""
    pairs = [(j, mask) for j in range(X.shape[1]) for mask in splits(X[:, j])]
    columns = np.array([j for j, _ in pairs], int)
    masks = np.array([mask for _, mask in pairs], bool).reshape(-1, len(X))
    left, right = masks @ by_class, ~masks @ by_class
    ok = np.minimum(masks.sum(1), (~masks).sum(1)) >= model.min_samples_leaf
    ok &= np.minimum(left.sum(1), right.sum(1)) >= model.min_weight_fraction_leaf * total_weight
    losses = sum(loss(side[ok], model.criterion, model.cost) for side in (left, right))
    return columns[ok], masks[ok], losses


def assert_exact(model, X, y, weights=None, splits=threshold_splits):
    """Each node of a fitted model holds the right weights and takes a best split, if it has one."""
    tree, passes = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    weights = np.ones(len(y)) if weights is None else weights
    by_class = (y[:, None] == model.classes_) * weights[:, None]
    for node, (rows, depth) in enumerate(zip(passes, tree.depths(), strict=True)):
        here = by_class[rows]
        assert tree.n_node_samples[node] == rows.sum()
        np.testing.assert_allclose(tree.class_weights[node], here.sum(axis=0))
        is_open = len(set(y[rows])) > 1 and depth != model.max_depth
        if not is_open or rows.sum() < model.min_samples_split:
            assert tree.n_children[node] == 0
            continue
        columns, masks, losses = allowed_splits(model, X[rows], here, weights.sum(), splits)
        assert tree.n_children[node] == (2 if len(losses) else 0)
        if not len(losses):
            continue
        left = passes[tree.first_child[node]][rows]
        ours = sum(loss(side @ here, model.criterion, model.cost) for side in (left, ~left))
        margin = 1e-11 * here.sum()
        assert ours <= losses.min() + margin
        if splits is threshold_splits and model.criterion == "gini" and model.cost is None:
            first = np.argmax(losses <= losses.min() + margin)
            assert tree.feature[node] == columns[first]
            np.testing.assert_array_equal(left, masks[first])


def assert_same_tree(a, b, but=()):
    for field in dataclasses.fields(a.tree_):
        if field.name not in but:
            ours, theirs = getattr(a.tree_, field.name), getattr(b.tree_, field.name)
            np.testing.assert_array_equal(ours, theirs, field.name)


def awkward_data(seed, n_rows=150, n_classes=3, missing=0.1):
    """Columns that are continuous, tied, mostly zero, of one sign, constant and partly missing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7))
    signal = X[:, :5] @ rng.normal(size=5) + rng.normal(size=n_rows)
    X[:, 1] = X[:, 1].round()
    X[:, 2] *= rng.random(n_rows) < 0.3
    X[:, 3] = np.maximum(X[:, 3], 0).round(1)
    X[:, 4] = np.minimum(X[:, 4], 0)
    X[:, 5] = 7
    X[:, 1:][rng.random((n_rows, 6)) < missing] = np.nan
    return X, signal.argsort().argsort() * n_classes // n_rows


def mixed_table(seed, n_rows):
    """A frame with every kind of column, and noisy labels that depend on several."""
    rng = np.random.default_rng(seed)
    colour, size, town, day = (rng.integers(0, n, n_rows) for n in (4, 4, 12, 400))
    table = pd.DataFrame(
        {
            "length": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "colour": np.array(["red", "green", "blue", None])[colour],
            "size": pd.Categorical.from_codes(size, ["S", "M", "L", "XL"], ordered=True),
            "town": [f"town {number}" for number in town**2 // 10],
            "day": np.datetime64("2020-01-01") + day,
            "id": [f"id {number}" for number in rng.integers(0, n_rows // 3, n_rows)],
        }
    )
    signal = colour % 2 + (size > 1) + town % 2 + day / 200 + rng.normal(size=n_rows) / 2
    return table, (signal > 2.5).astype(int)


def walk(tree, row):
    """The nodes that an encoded row passes."""
    path = [0]
    while tree.n_children[node := path[-1]]:
        value, listed = float(row[tree.feature[node]]), slice(*tree.level_starts[node : node + 2])
        branches = dict(zip(tree.levels[listed].tolist(), tree.level_branches[listed], strict=True))
        if branches or np.isnan(value):
            branch = branches.get(value, tree.missing_branch[node])
        else:
            branch = value > tree.threshold[node]
        path.append(int(tree.first_child[node] + branch))
    return path
