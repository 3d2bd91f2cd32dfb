"""One search gives the scores of refitting for every candidate."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as selection

from fastclf import KNeighborsClassifier, KNeighborsClassifierCV

rng = np.random.default_rng(0)
X = rng.integers(0, 3, (60, 3)).astype(float)  # ties and copies everywhere
y = (X.sum(axis=1) + rng.integers(0, 2, 60)).astype(int) % 3
KS, WEIGHTS = [4, 1, 7], ["uniform", "distance"]
SPLITTERS = [
    selection.StratifiedKFold(4, shuffle=True, random_state=0),
    selection.ShuffleSplit(3, test_size=0.3, random_state=0),  # its training rows are out of order
    selection.LeaveOneOut(),
]


def refitted(X, y, metric, cv, scoring=None):
    """Mean scores by weighting and k, and the search that found them."""
    grid = {"metric": metric, "n_neighbors": KS, "weights": WEIGHTS}
    search = selection.GridSearchCV(KNeighborsClassifier(), grid, cv=cv, scoring=scoring).fit(X, y)
    return search.cv_results_["mean_test_score"].reshape(-1, 3, 2).swapaxes(1, 2), search


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_equals_a_grid_search(cv, form):
    metrics = ["cosine", "manhattan"]
    model = KNeighborsClassifierCV(KS, weights=WEIGHTS, metric=metrics, cv=cv).fit(form(X), y)
    scores, search = refitted(X, y, metrics, cv)
    assert_array_equal(model.cv_scores_, scores)
    best = {"metric": model.metric_, "n_neighbors": model.n_neighbors_, "weights": model.weights_}
    assert (best, model.best_score_) == (search.best_params_, search.best_score_)
    assert_array_equal(model.predict_proba(X + 0.4), search.predict_proba(X + 0.4))


def first_share(model, X, y):
    return model.predict_proba(X)[:, 0].mean()


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss", "roc_auc_ovr", first_share])
def test_scoring(scoring):
    model = KNeighborsClassifierCV(KS, weights=WEIGHTS, cv=SPLITTERS[0], scoring=scoring).fit(X, y)
    assert_allclose(model.cv_scores_, refitted(X, y, ["l2"], SPLITTERS[0], scoring)[0][0], 1e-13)


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_gower_takes_ranges_and_levels_from_the_training_rows(cv):
    rng, n = np.random.default_rng(1), 24
    table = pd.DataFrame(
        {
            "heavy": rng.standard_cauchy(n),
            "holed": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "lone": np.r_[5.0, np.zeros(n - 1)],
            "text": rng.choice([*"abcdefghij", None], n),
            "rank": pd.Categorical(rng.geometric(0.4, n), range(20), ordered=True),
            "day": np.datetime64("2020-01-01") + rng.geometric(0.01, n),
        }
    )
    labels = np.arange(n) % 2
    # The Brier score under distance weights notices any change of a distance.
    model = KNeighborsClassifierCV(
        [6], weights="distance", metric="gower", cv=cv, scoring="neg_brier_score"
    )
    slow, scores = KNeighborsClassifier(6, weights="distance", metric="gower"), []
    for train, test in cv.split(table, labels):
        proba = slow.fit(table.iloc[train], labels[train]).predict_proba(table.iloc[test])
        scores.append(-np.mean((proba[:, 1] - labels[test]) ** 2))
    assert_allclose(model.fit(table, labels).cv_scores_, [np.mean(scores)], rtol=1e-14)


def test_gower_beside_other_metrics():
    wide, metrics = X * [1, 50, 1], ["gower", "euclidean"]
    model = KNeighborsClassifierCV(KS, weights=WEIGHTS, metric=metrics, cv=SPLITTERS[0]).fit(
        wide, y
    )
    scores, search = refitted(wide, y, metrics, SPLITTERS[0])
    assert_array_equal(model.cv_scores_, scores)
    assert_array_equal(model.kneighbors(), search.best_estimator_.kneighbors())


def test_leave_one_out_pools_labels():
    model = KNeighborsClassifierCV([1], cv=selection.LeaveOneOut(), scoring="f1")
    assert model.fit([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]).cv_scores_.tolist() == [1]


def test_groups_stay_together():
    pairs, labels = np.arange(40) // 2, np.arange(40) // 2 % 2
    model = KNeighborsClassifierCV([1])
    assert model.fit(pairs[:, None], labels).best_score_ > 0.6
    assert model.fit(pairs[:, None], labels, groups=pairs).best_score_ < 0.4


def test_candidates_must_fit_the_folds():
    assert KNeighborsClassifierCV().fit(X, y).cv_scores_.shape == (30,)
    assert KNeighborsClassifierCV(cv=2).fit(X[:21], y[:21]).cv_scores_.shape == (10,)
    with pytest.raises(ValueError, match="up to 49, but a fold has only 48"):
        KNeighborsClassifierCV(range(1, 50)).fit(X, y)
    with pytest.raises(ValueError, match="'n_neighbors'"):
        KNeighborsClassifierCV([]).fit(X, y)
