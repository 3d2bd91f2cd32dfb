"""Every way of predicting against a walk in plain numpy."""

import numpy as np
import pytest
from ensemble_oracle import leaves, numbers, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from fastclf import HistGradientBoostingClassifier as Boosting
from fastclf import RandomForestClassifier as Forest
from fastclf.ensemble.predictor import Output, Predictor
from fastclf.ensemble.rounds import BoostedTree

MODELS = [
    Boosting(max_iter=25, min_samples_leaf=3, max_leaf_nodes=32),
    Boosting(max_iter=3, min_samples_leaf=3, max_leaf_nodes=33),
    Forest(11, random_state=0),
]


@pytest.mark.parametrize("data", [numbers(700), numbers(700, 3), table(900, 3, n_levels=200)])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_batches_of_every_size_agree(isa, model, data):
    X, y = data
    model.fit(X[:600], y[:600])
    for name in ("predict", "predict_proba"):
        method = getattr(model, name)
        together = method(X)
        for n in (2, 15, 23, 64, 65, 130, 200, 300):
            assert_array_equal(method(X[-n:]), together[-n:])
        alone = [method(X[i : i + 1]) for i in range(600, 640)]
        assert_array_equal(np.concatenate(alone), together[600:640], strict=True)


def test_probabilities_are_the_softmax(isa):
    for n_classes in (2, 3):
        X, y = numbers(300, n_classes)
        model = Boosting(max_iter=5).fit(X, y)
        scores = model.decision_function(X)
        scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
        assert_allclose(model.predict_proba(X), softmax(scores, axis=1), 1e-14)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_lone_row_is_checked_like_any_other(model):
    X, y = numbers(300)
    X = np.nan_to_num(X * 40).round()
    expected = model.fit(X, y).predict_proba(X[:1])
    misaligned = np.frombuffer(b"\0" + X[0].tobytes(), offset=1)[None]
    forms = [X[:1].astype(dtype) for dtype in (">f8", "f4", "f2", "i8", object)]
    for row in (*forms, misaligned, np.asfortranarray(X)[:1], X[:1].tolist()):
        assert_array_equal(model.predict_proba(row), expected)
    for row in (X[0], X[:1, 1:], X[:1] + np.array([0, 0, 0, 0, np.inf])):
        with pytest.raises(ValueError, match=r"feature|inf|dimension|2D"):
            model.predict(row)
    model.predict(X[:1])[0] = 9
    model.classes_ = np.array(["a", "b"])
    assert model.predict(X[:1]).tolist() == ["ab"[expected.argmax()]]


def random_tree(depth, n_columns, rng):
    n, n_splits = 2 ** (depth + 1) - 1, 2**depth - 1
    is_split, none = np.arange(n) < n_splits, np.empty(0, np.int32)
    return BoostedTree(
        feature=np.where(is_split, rng.integers(n_columns, size=n), -1).astype(np.int32),
        threshold=rng.choice([-1, -0.0, 0, 0.1, 1e-50, np.inf], n, p=[0.3, 0.2, 0.2] + [0.1] * 3),
        first_child=(2 * np.arange(n) + 1) * is_split,
        n_children=2 * is_split.astype(np.int32),
        missing_branch=rng.integers(2, size=n, dtype=np.int32),
        saw_missing=np.zeros(n, np.int32),
        level_starts=np.zeros(n + 1, np.int64),
        levels=none,
        level_branches=none,
        n_node_samples=(2**20 // (np.arange(n) + 1)).astype(np.int32),
        value=np.arange(n, dtype=float),
        gain=np.zeros(n),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("depth", "n_columns"), [(6, 4), (17, 5000)])  # The second needs 64 bits.
def test_edge_values_in_any_format(isa, dtype, depth, n_columns):
    rng = np.random.default_rng(0)
    tree = random_tree(depth, n_columns, rng)
    X = rng.choice(np.array([-2, -1, -0.0, 0, 0.1, 1e-50, 3e38], dtype), (200, n_columns))
    X[150:, ::3] = np.nan
    node, rows = np.zeros(len(X), int), np.arange(len(X))
    for _ in range(depth):
        values = X[rows, tree.feature[node]].astype(float)
        sides = np.where(np.isnan(values), tree.missing_branch[node], values > tree.threshold[node])
        node = tree.first_child[node] + sides
    predictor = Predictor(
        [tree], lambda _: Output(None, tree.value, 0), np.zeros(1), False, n_columns
    )
    for own in (slice(0, 150), slice(0, 200), slice(145, 155)):
        for given in (X[own], np.asfortranarray(X[own])):
            out = np.zeros((len(given), 1))
            assert predictor.add(given, out, 1)
            assert_array_equal(out[:, 0], node[own])


def test_sparse_rows_with_missing_and_repeated_values(isa):
    X, y = numbers(600, n_columns=300, n_values=2)
    X[:300] = np.nan_to_num(X[:300])
    model = Forest(3, random_state=0).fit(X, y)
    halves = sparse.csr_array(X / 2)
    repeated = halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr
    expected = np.mean([tree.shares()[leaves(tree, X)] for tree in model.trees_], axis=0)
    for order in (
        np.arange(600),
        np.arange(600)[::-1],
        np.arange(295, 305),
        np.arange(305, 295, -1),
    ):
        assert_allclose(
            model.predict_proba(sparse.csr_array(repeated, X.shape)[order]), expected[order]
        )
