import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import model_selection as theirs
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from fastclf import DecisionTreeClassifier, make_pipeline
from fastclf.exceptions import FitFailedWarning, NotFittedError
from fastclf.model_selection import GridSearchCV, KFold, LeaveOneOut, RandomizedSearchCV, evaluate
from fastclf.preprocessing import TableEncoder

X, y = make_classification(101, 6, n_informative=4, flip_y=0.1, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
GRID = [{"max_depth": [1, 2, None], "criterion": ["gini", "entropy"]}, {"max_leaf_nodes": [4]}]


@pytest.mark.parametrize(
    "options",
    [
        {"return_train_score": True},
        {"scoring": "roc_auc"},
        {"scoring": ["f1", "accuracy"], "refit": "f1"},
        {"scoring": {"own": lambda m, X, y: -np.mean(m.predict(X) != y)}, "refit": "own"},
    ],
)
def test_results_are_scikit_learns(options):
    kinds = GridSearchCV, theirs.GridSearchCV
    found, expected = (kind(TREE, GRID, cv=KFold(3), **options).fit(X, y) for kind in kinds)
    assert found.cv_results_.keys() == expected.cv_results_.keys()
    for key, column in expected.cv_results_.items():
        if key.startswith("param"):
            assert list(found.cv_results_[key]) == list(column)
        elif "time" not in key:
            assert_allclose(found.cv_results_[key], column, atol=1e-12, err_msg=key)
    assert found.best_params_ == expected.best_params_
    assert found.score(X, y) == pytest.approx(expected.score(X, y))
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))


def test_tiny_folds_are_pooled():
    model, grid = KNeighborsClassifier(), {"n_neighbors": [1, 3]}
    search = GridSearchCV(model, grid, cv=LeaveOneOut(), scoring="f1").fit(X[:30], y[:30])
    pooled = evaluate(search.best_estimator_, X[:30], y[:30], cv=LeaveOneOut()).score("f1")
    assert search.best_score_ == pytest.approx(pooled)


def test_a_cost_matrix_selects_the_cautious_model():
    grid = {"class_weight": [None, {0: 1, 1: 50}], "max_depth": [2]}
    search = GridSearchCV(TREE, grid, scoring=[[0, 1], [50, 0]]).fit(X, y)
    assert search.best_params_["class_weight"]
    assert search.best_score_ < 0


def test_a_failing_candidate_ranks_last_and_a_failed_search_changes_nothing():
    with pytest.warns(FitFailedWarning, match="max_depth"):
        search = GridSearchCV(TREE, {"max_depth": [-1, 2]}).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="max_depth"):
        search.set_params(param_grid={"max_depth": [-1]}).fit(X, y)
    assert search.best_params_ == {"max_depth": 2}


def test_methods_are_those_of_the_model():
    search = GridSearchCV(SVC(), {"C": [1, 2]})
    assert not hasattr(search, "predict_proba")
    with pytest.raises(NotFittedError):
        search.decision_function(X)
    assert search.fit(X, y).decision_function(X).shape == y.shape
    with pytest.raises(AttributeError, match="refit=False"):
        search.set_params(refit=False).fit(X, y).predict(X)


def test_random_candidates_are_distinct_and_repeatable():
    grid = {"max_depth": range(1, 5), "min_samples_leaf": range(1, 4)}
    searches = [RandomizedSearchCV(TREE, grid, random_state=0, cv=2).fit(X, y) for _ in range(2)]
    first, second = (search.cv_results_["params"] for search in searches)
    assert first == second
    assert len({tuple(candidate.values()) for candidate in first}) == 10
    search = RandomizedSearchCV(TREE, {"ccp_alpha": stats.uniform(0, 0.1)}, n_iter=4).fit(X, y)
    assert len(set(search.cv_results_["param_ccp_alpha"])) == 4


def test_an_inner_search_keeps_groups_apart():
    groups = np.arange(200) // 5
    labels = np.random.default_rng(0).integers(0, 2, 40)[groups]
    model = make_pipeline(TableEncoder(), GridSearchCV(TREE, {"max_depth": [None]}))
    noise = np.random.default_rng(1).random((40, 3))[groups]
    result = evaluate(model, noise, labels, groups=groups, keep_models=True)
    train = result.folds != 0
    X, y = result.models[0][0].transform(noise[train]), labels[train]
    assert result.models[0][-1].best_score_ == model[-1].fit(X, y, groups=groups[train]).best_score_
    assert result.models[0][-1].best_score_ < model[-1].fit(X, y).best_score_ == 1


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("'max_depth' must be a list", {"param_grid": {"max_depth": 3}}),
        ("Invalid parameter 'depth'", {"param_grid": {"depth": [3]}}),
        ("refit must be", {"param_grid": {}, "scoring": ["f1", "recall"]}),
    ],
)
def test_errors_name_the_cause(message, options):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(TREE, **options).fit(X, y)
