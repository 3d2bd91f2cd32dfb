"""Slow, obvious versions of what the ensembles' kernels do, and data that tries them."""

import numpy as np
import pandas as pd


def branches(tree, node, values):
    own = slice(*tree.level_starts[node : node + 2])
    usual = tree.missing_branch[node]
    if own.start == own.stop:
        return np.where(np.isnan(values), usual, values.astype(float) > tree.threshold[node])
    listed = dict(zip(tree.levels[own].tolist(), tree.level_branches[own], strict=True))
    return np.array([listed.get(value, usual) for value in values.tolist()], int)


def rows_by_node(tree, X):
    rows = {0: np.arange(len(X))}
    for node in np.flatnonzero(tree.n_children):
        sides = branches(tree, node, X[rows[node], tree.feature[node]])
        rows |= {tree.first_child[node] + side: rows[node][sides == side] for side in (0, 1)}
    return rows


def leaves(tree, X):
    found = np.empty(len(X), int)
    for node, rows in rows_by_node(tree, X).items():
        if not tree.n_children[node]:
            found[rows] = node
    return found


def left_sides(X):
    """Every way to cut the rows by one column, as masks."""
    for values in X.T:
        missing = np.isnan(values)
        for cut in np.unique(values[~missing]):
            yield values <= cut
            if missing.any():
                yield (values <= cut) | missing


def numbers(n, n_classes=2, n_columns=5, n_values=40, seed=0):
    """Few enough values for a bin each, with missing ones in two columns."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, n_values, (n, n_columns)) / n_values
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n)
    y = signal.argsort().argsort() * n_classes // n
    X[rng.random(n) < 0.1 + 0.1 * (y == 0), 1] = np.nan
    X[rng.random(n) < 0.2, 3] = np.nan
    return X, y


def table(n, n_classes=2, n_levels=30, seed=0):
    rng = np.random.default_rng(seed)
    level, x = rng.integers(0, n_levels, n), rng.standard_normal(n)
    y = (level * 7919 % 13 + (x > 1)) % n_classes
    frame = pd.DataFrame({"level": [f"l{i}" for i in level], "x": x, "noise": rng.random(n)})
    frame["few"] = rng.choice(["a", "b", "c", None], n)
    frame.loc[::17, "x"] = np.nan
    return frame, y
