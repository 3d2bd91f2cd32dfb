import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import metrics
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, StratifiedKFold
from tree_oracle import assert_same_tree, awkward_data, mixed_table

from fastclf import DecisionTreeClassifier as Tree
from fastclf import DecisionTreeClassifierCV as TreeCV
from fastclf._core.rows import take
from fastclf.tree import path_scores

COST = np.array([[0, 1], [4, -1]])
FOLDS = StratifiedKFold(3)


def accuracy(model, X, y, sample_weight=None):
    return np.average(model.predict(X) == y, weights=sample_weight)


def of_labels(metric, **options):
    return lambda model, X, y, w: metric(y, model.predict(X), sample_weight=w, **options)


def of_probabilities(metric, sign=1):
    return lambda model, X, y, w: sign * metric(y, model.predict_proba(X)[:, 1], sample_weight=w)


def negated_cost(model, X, y, weights):
    return -np.average(COST[y, model.predict(X)], weights=weights)


def refitted(alphas, folds, X, y, weights=None, metric=accuracy, **params):
    """Scores by alpha and fold, from a new tree for each."""

    def score(alpha, *parts):
        train, test = ((take(X, r), y[r], None if weights is None else weights[r]) for r in parts)
        return metric(Tree(ccp_alpha=alpha, **params).fit(*train), *test)

    folds = list(folds)
    return np.array([[score(alpha, *fold) for fold in folds] for alpha in alphas])


def assert_scores(model, expected):
    np.testing.assert_allclose(model.cv_scores_, expected.mean(axis=1), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"criterion": "entropy", "min_samples_leaf": 0.02},
        {"criterion": "misclassification"},
        {"class_weight": "balanced"},
        {"class_weight": {0: 0, 1: 2}},
        {"max_features": 2, "random_state": 1},
        {"max_leaf_nodes": 12},
    ],
)
def test_scores_are_those_of_refitting(params):
    X, y = awkward_data(0, 200)
    y[:60] = 0
    model = TreeCV(cv=FOLDS, **params).fit(X, y)
    expected = refitted(model.ccp_alphas_, FOLDS.split(X, y), X, y, **params)
    assert_scores(model, expected)
    errors = expected.std(axis=1, ddof=1) / np.sqrt(3)
    np.testing.assert_allclose(model.cv_standard_errors_, errors, atol=1e-12)
    assert_same_tree(model, Tree(ccp_alpha=model.ccp_alpha_, **params).fit(X, y))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("f1", of_labels(metrics.f1_score)),
        ("precision", of_labels(metrics.precision_score, zero_division=0)),
        ("roc_auc", of_probabilities(metrics.roc_auc_score)),
        ("neg_log_loss", of_probabilities(metrics.log_loss, -1)),
        (COST, negated_cost),
        (accuracy, accuracy),
    ],
)
def test_every_kind_of_scoring(scoring, metric, weighted):
    X, y = awkward_data(1, 150, 2)
    weights = np.random.default_rng(0).random(150) if weighted else None
    alphas = [0.02, 0, 1e-9, 0.008, 0.02, 1]
    model = TreeCV(cv=FOLDS, scoring=scoring, ccp_alphas=alphas).fit(X, y, weights)
    assert_scores(model, refitted(alphas, FOLDS.split(X, y), X, y, weights, metric))


@pytest.mark.parametrize("category_split", ["subset", "multiway"])
def test_a_fold_learns_nothing_from_the_levels_and_dates_of_its_test_rows(category_split):
    table, y = mixed_table(0, 90)
    params = {"category_split": category_split}
    model = TreeCV(cv=FOLDS, **params).fit(table, y)
    assert_scores(model, refitted(model.ccp_alphas_, FOLDS.split(table, y), table, y, **params))


def test_cost_is_the_default_score_of_a_tree_with_costs():
    X, y = awkward_data(2, 150, 2)
    model = TreeCV(cv=FOLDS, cost=COST).fit(X, y)
    folds = FOLDS.split(X, y)
    assert_scores(model, refitted(model.ccp_alphas_, folds, X, y, None, negated_cost, cost=COST))


@pytest.mark.parametrize("cv", [LeaveOneOut(), ShuffleSplit(3, random_state=0), GroupKFold(4)])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_other_folds_on_sparse_rows_with_a_class_of_one_row(cv):
    X, y = awkward_data(3, 40)
    X, y[0], groups = scipy.sparse.csr_array(X), 7, np.arange(40) % 9
    model = TreeCV(cv=cv).fit(X, y, groups=groups)
    assert_scores(model, refitted(model.ccp_alphas_, cv.split(X, y, groups), X, y))


def test_folds_that_fall_into_one_leaf_count_alike():
    X, groups = np.zeros((12, 1)), np.repeat([0, 1, 2, 3], [1, 2, 3, 6])
    model = TreeCV(cv=GroupKFold(4), scoring="neg_brier_score").fit(X, groups % 2, groups=groups)
    metric = of_probabilities(metrics.brier_score_loss, -1)
    folds = GroupKFold(4).split(X, groups=groups)
    assert_scores(model, refitted([0], folds, X, groups % 2, None, metric))


@pytest.mark.parametrize("n_classes", [3, 70])
def test_many_classes_and_many_blocks_of_alphas(n_classes, monkeypatch):
    monkeypatch.setattr(path_scores, "_BLOCK_CELLS", 100)
    X, y = awkward_data(4, 280, n_classes)
    model = TreeCV(cv=FOLDS).fit(X, y)
    assert_scores(model, refitted(model.ccp_alphas_, FOLDS.split(X, y), X, y))


def test_rows_of_weight_zero_are_absent():
    table, y = mixed_table(1, 200)
    kept = np.arange(200) % 3 > 0
    model, expected = TreeCV().fit(table, y, kept), TreeCV().fit(table[kept], y[kept])
    np.testing.assert_array_equal(model.cv_scores_, expected.cv_scores_)
    np.testing.assert_array_equal(model.predict(table), expected.predict(table))


def test_the_candidates_give_every_pruning_once():
    X, y = awkward_data(5)
    path = Tree().cost_complexity_pruning_path(X, y).ccp_alphas
    sizes = [Tree(ccp_alpha=a).fit(X, y).get_n_leaves() for a in TreeCV().fit(X, y).ccp_alphas_]
    along = {Tree(ccp_alpha=a * (1 + 1e-9)).fit(X, y).get_n_leaves() for a in path}
    assert sizes == sorted(along, reverse=True)


def test_the_best_and_the_one_standard_error_rule():
    X, y = awkward_data(6, 1500)
    best, simple = TreeCV().fit(X, y), TreeCV(one_standard_error=True).fit(X, y)
    alphas, scores = best.ccp_alphas_, best.cv_scores_
    assert best.ccp_alpha_ == alphas[np.isclose(scores, scores.max(), 1e-12, 0)].max()
    floor = scores.max() - best.cv_standard_errors_[alphas == best.ccp_alpha_]
    assert simple.ccp_alpha_ == alphas[scores >= floor].max()
    assert simple.get_n_leaves() < best.get_n_leaves()


def test_noise_is_pruned_away():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((2000, 3)), columns=[*"abc"])
    y = (table.b > 0.5) ^ (rng.random(2000) < 0.2)
    model = TreeCV(one_standard_error=True).fit(table, y)
    assert model.feature_importances_.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cv": 200}, "200 folds"),
        ({"ccp_alphas": []}, "ccp_alphas"),
        ({"ccp_alphas": [-1.0]}, "ccp_alphas"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"scoring": lambda *_: np.nan}, "NaN for every candidate"),
    ],
)
def test_bad_settings(params, message):
    with pytest.raises(ValueError, match=message):
        TreeCV(**params).fit(*awkward_data(0))
