"""onnxruntime gives what the model gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from models import CLASSIFIERS, blobs, each
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import (
    DecisionTreeClassifier,
    HistGradientBoostingClassifier,
    LogisticRegression,
    MinimumCostClassifier,
    RandomForestClassifier,
    SGDClassifier,
    make_pipeline,
)
from fastclf.datasets import load_penguins
from fastclf.io import to_onnx
from fastclf.model_selection import GridSearchCV
from fastclf.preprocessing import SelectKBest, TableEncoder

REFUSED = (fastclf.SVC, fastclf.KNeighborsClassifier, fastclf.KNeighborsClassifierCV)
model = each(
    [m for m in CLASSIFIERS if not isinstance(m, REFUSED)] + [SGDClassifier("modified_huber")]
)
TREES = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeClassifier(category_split="multiway", random_state=0),
    RandomForestClassifier(7, random_state=0),
    HistGradientBoostingClassifier(max_iter=7, min_samples_leaf=2),
]
trees = each(TREES)


def assert_alike(model, X, dtype=np.float64, tolerance=1e-9):
    proto = to_onnx(model, dtype=dtype)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feed = {"X": X}
    if isinstance(X, dict):
        feed = {
            name: np.array([v or "" for v in cells], object) if cells.dtype == object else cells
            for name, cells in X.items()
        }
    labels, values = session.run(None, feed)
    assert_array_equal(labels, model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(values, model.predict_proba(X), atol=tolerance)
    else:
        scores = model.decision_function(X)
        assert_allclose(values[:, 1] if scores.ndim == 1 else values, scores, atol=tolerance)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("labels", [[False, True], ["a", "b", "é"], [3, 5, 8, 9]])
def test_every_family(model, labels):
    X, y = blobs(n_classes=len(labels))
    model.fit(X, np.array(labels)[y])
    assert_alike(model, X + np.random.default_rng(0).normal(size=X.shape), tolerance=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_at_the_thresholds_and_on_missing_values(trees, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) + np.array([0, 1.7e9, 0])
    X[rng.random(300) < 0.2, 0] = np.nan
    trees.fit(X, np.isnan(X[:, 0]) | (rng.random(300) < 0.4))
    probes = [np.where(rng.random(X.shape) < 0.3, np.nan, X)]
    for tree in getattr(trees, "trees_", None) or [trees.tree_]:
        for node in np.flatnonzero(np.isfinite(tree.threshold) & (tree.n_children > 0))[:20]:
            at = dtype(tree.threshold[node])
            for value in np.nextafter(at, dtype(-np.inf)), at, np.nextafter(at, dtype(np.inf)):
                probes.append(np.where(np.arange(3) == tree.feature[node], value, X[:50]))
    assert_alike(trees, np.concatenate(probes).astype(dtype), dtype)


def test_many_levels_unseen_ones_and_a_lone_leaf(trees):
    rng = np.random.default_rng(0)

    def table(n_levels):
        codes = rng.integers(n_levels, size=3000)
        words = np.array([None, *(f"w{k}" for k in range(1, n_levels))], object)
        return {"word": words[codes], "code": np.where(codes % 9, codes % 7, np.nan)}, codes

    X, codes = table(100)
    trees.set_params(categorical_features=["word", "code"]).fit(X, codes**2 % 11 % 3)
    assert_alike(trees, table(120)[0])
    assert_alike(DecisionTreeClassifier().fit(X, np.zeros(3000)), X)


@pytest.mark.parametrize(
    "wrapped",
    [
        make_pipeline(TableEncoder(max_categories=2), LogisticRegression()),
        make_pipeline(TableEncoder(), SelectKBest(k=4), LogisticRegression()),
        MinimumCostClassifier(
            DecisionTreeClassifier(max_depth=1), [[0, 1, 1], [9, 0, 9], [1, 1, 0]]
        ),
        DecisionTreeClassifier(max_depth=1, cost=[[0, 1, 1], [9, 0, 9], [1, 1, 0]]),
        GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}),
    ],
)
def test_pipelines_and_wrappers(wrapped):
    table, species = load_penguins()
    wrapped.fit(table, species)
    table["island"][:9] = "Atlantis"
    assert_alike(wrapped, table, tolerance=1e-6)


def test_what_cannot_be_exported_is_named(tmp_path):
    X, y = blobs()
    dates = {"day": np.arange(150).astype("M8[D]")}
    for refused, name in [
        *((kind().fit(X, y), kind.__name__) for kind in REFUSED),
        (make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), "StandardScaler"),
        (DecisionTreeClassifier().fit(dates, y), "column 'day'"),
        (make_pipeline(TableEncoder(), LogisticRegression()).fit(dates, y), "column 'day'"),
        (LogisticRegression(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=name):
            to_onnx(refused, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
