import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.pipeline
from models import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fastclf import DecisionTreeClassifier, Pipeline, make_pipeline
from fastclf.datasets import load_penguins
from fastclf.exceptions import NotFittedError
from fastclf.preprocessing import TableEncoder

X, y = blobs()


def test_it_equals_scikit_learns():
    steps = [StandardScaler(), "passthrough", PCA(3), StandardScaler(), LogisticRegression()]
    ours = make_pipeline(*clone(steps, safe=False)).fit(X, y)
    theirs = sklearn.pipeline.make_pipeline(*steps).fit(X, y)
    assert list(ours.named_steps) == list(theirs.named_steps)
    assert ours.get_params().keys() == theirs.get_params().keys()
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_array_equal(getattr(ours, method)(X), getattr(theirs, method)(X))
    assert ours.score(X, y, y + 1) == theirs.score(X, y, y + 1)
    assert_array_equal(ours[:-1].get_feature_names_out(), theirs[:-1].get_feature_names_out())
    assert_allclose(ours[:2].inverse_transform(ours[:2].transform(X)), X, atol=1e-12)
    assert (len(ours), ours.n_features_in_, ours.classes_.tolist()) == (5, 5, [0, 1, 2])
    assert ours[2] is ours["pca"] is ours.named_steps.pca
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))


def test_methods_follow_the_last_step():
    pipeline = make_pipeline(StandardScaler(), LinearSVC())
    assert hasattr(pipeline, "decision_function")
    assert not any(hasattr(pipeline, name) for name in ("predict_proba", "transform", "classes_"))
    pipeline.set_params(linearsvc="passthrough")
    assert not hasattr(pipeline, "predict")
    assert_allclose(pipeline.fit_transform(X).std(axis=0), 1)
    assert len(set(make_pipeline(PCA(2), KMeans(3, random_state=0)).fit_predict(X))) == 3


def test_inside_a_grid_search():
    table, species = load_penguins()
    pipeline = Pipeline([("encode", TableEncoder()), ("model", LogisticRegression())])
    grid = [
        {"encode__add_indicator": [True, False]},
        {"model": [DecisionTreeClassifier()], "model__max_depth": [1]},
    ]
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise")
    search.fit(pd.DataFrame(table), species)
    assert is_classifier(pipeline)
    assert search.best_score_ > 0.95 > search.cv_results_["mean_test_score"][2]
    assert search.feature_names_in_.tolist() == list(table)


def test_a_failed_fit_changes_no_step():
    inner = make_pipeline(StandardScaler(), TableEncoder())
    pipeline = make_pipeline(inner, SGDClassifier(warm_start=True))
    with pytest.raises(ValueError, match="inconsistent"):
        pipeline.fit(X, y[:-1])
    with pytest.raises(NotFittedError):
        inner[1].transform(X)
    before = pipeline.fit(X, y).decision_function(X)
    with pytest.raises(ValueError, match="inconsistent"):
        pipeline.fit(5 * X[:, :3], y[:-1])
    assert_array_equal(pipeline.decision_function(X), before)


def test_rows_of_weight_zero_reach_no_step():
    weights = np.arange(len(y)) % 4
    kept = weights > 0
    spoiled = np.where(kept[:, None], X, np.inf)
    pipeline = make_pipeline(TableEncoder(), PCA(2), LogisticRegression())
    expected = clone(pipeline).fit(X[kept], y[kept], sample_weight=weights[kept])
    pipeline.fit(spoiled, y, sample_weight=weights)
    assert_array_equal(pipeline.predict_proba(X), expected.predict_proba(X))
    assert_allclose(np.average(pipeline[0].transform(X), 0, weights), 0, atol=1e-6)
    assert len(pipeline[:-1].fit_transform(X, y, sample_weight=weights)) == len(X)


def test_fit_arguments_go_to_their_step():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", LogisticRegression())])
    pipeline.fit(X, y, scale__sample_weight=y)
    assert_allclose(pipeline[0].mean_, np.average(X, 0, y))
    with pytest.raises(ValueError, match=r"'weights'.*scale, model"):
        pipeline.fit(X, y, weights=y)
    with pytest.raises(TypeError, match="'kneighborsclassifier' does not take"):
        make_pipeline(KNeighborsClassifier()).fit(X, y, sample_weight=y)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (Pipeline([]), "pairs"),
        (Pipeline([PCA(), LinearSVC()]), "pairs"),
        (Pipeline([("a", PCA()), ("a", PCA())]), "distinct"),
        (Pipeline([("a__b", PCA())]), "a__b"),
        (Pipeline([("a", PCA)]), r"PCA\(\)"),
        (make_pipeline(LinearSVC(), PCA()), "'linearsvc' must have `transform`"),
        (make_pipeline(PCA(), memory="cache"), "memory"),
    ],
)
def test_bad_steps_are_named(pipeline, message):
    with pytest.raises(TypeError, match=message):
        pipeline.fit(X, y)
