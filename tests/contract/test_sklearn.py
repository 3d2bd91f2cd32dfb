"""The estimators pass scikit-learn's own checks and work inside its tools."""

import inspect

import numpy as np
import pytest
import sklearn
from models import CLASSIFIERS, blobs, each
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators
from sklearn.utils._test_common.instance_generator import PER_ESTIMATOR_XFAIL_CHECKS
from sklearn.utils.estimator_checks import check_estimator

from fastclf import DummyClassifier, LogisticRegression, MinimumCostClassifier, model_selection

model = each(CLASSIFIERS)
X, y = blobs()
NAMESAKES = dict(all_estimators())
KINDS = list(dict.fromkeys([*map(type, CLASSIFIERS), DummyClassifier]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_check_estimator(kind):
    excused = PER_ESTIMATOR_XFAIL_CHECKS.get(NAMESAKES.get(kind.__name__), {})
    results = check_estimator(kind(), expected_failed_checks=excused, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrapper",
    [
        MinimumCostClassifier(LogisticRegression()),
        model_selection.GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    ],
    ids=repr,
)
def test_check_estimator_on_wrappers(wrapper):
    excused = PER_ESTIMATOR_XFAIL_CHECKS.get(NAMESAKES.get(type(wrapper).__name__), {})
    results = check_estimator(wrapper, expected_failed_checks=excused, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.__name__ in NAMESAKES])
def test_parameters_and_defaults_are_scikit_learns(kind):
    ours = inspect.signature(kind).parameters
    theirs = inspect.signature(NAMESAKES[kind.__name__]).parameters
    assert {name: ours[name].default for name in theirs} == {
        name: parameter.default for name, parameter in theirs.items()
    }
    positional = [name for name, p in theirs.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional


def test_in_a_pipeline_under_a_grid_search(model):
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__n_jobs": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.85
    assert repr(model) in repr(search.estimator.steps)


def test_calibrated(model):
    calibrated = CalibratedClassifierCV(model, cv=3).fit(X, y)
    assert np.mean(calibrated.predict_proba(X).argmax(axis=1) == y) > 0.85


def test_bagged(model):
    assert BaggingClassifier(model, 3, random_state=0).fit(X, y).score(X, y) > 0.85


def test_with_metadata_routing(model):
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(model, X, y, cv=3).mean() > 0.85
