import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn import metrics as their_metrics
from sklearn import model_selection as theirs
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import fastclf
from fastclf import DecisionTreeClassifier, DummyClassifier, MinimumCostClassifier, metrics
from fastclf.datasets import load_penguins
from fastclf.exceptions import FitFailedWarning, UndefinedMetricWarning
from fastclf.model_selection import (
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    evaluate,
)
from fastclf.preprocessing import TableEncoder

FOLDS = StratifiedKFold(4, shuffle=True, random_state=1)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
BINARY = ["f1", "precision", "recall", "jaccard", "roc_auc", "average_precision"]
ANY = [
    *["accuracy", "balanced_accuracy", "matthews_corrcoef", "neg_log_loss", "neg_brier_score"],
    *["f1_macro", "precision_weighted", "recall_micro", "roc_auc_ovr", "roc_auc_ovo_weighted"],
]


def data(n_classes=2, n_rows=123):
    return make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, random_state=0)


X, y = data()


@pytest.mark.parametrize(("n_classes", "names"), [(2, BINARY + ANY), (3, ANY)])
@pytest.mark.parametrize("model", [TREE, LogisticRegression()])
def test_fold_scores_are_scikit_learns(model, n_classes, names):
    X, y = data(n_classes)
    arguments = model, X, y + 1
    result = evaluate(*arguments, cv=FOLDS)
    for name in names:
        expected = theirs.cross_val_score(*arguments, cv=FOLDS, scoring=name)
        assert_allclose(result.fold_scores(name), expected, err_msg=name)
        assert_allclose(cross_val_score(*arguments, cv=FOLDS, scoring=name), expected)
        low, high = result.interval(name)
        assert low < result.score(name) < high


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predictions_are_scikit_learns(method):
    arguments = LogisticRegression(), X, np.array(["no", "yes"])[y]
    expected = theirs.cross_val_predict(*arguments, cv=FOLDS, method=method)
    assert_array_equal(cross_val_predict(*arguments, cv=FOLDS, method=method), expected)


def test_label_metrics_are_pooled_with_their_weights():
    weights = np.random.default_rng(0).uniform(1, 5, len(y))
    result = evaluate(TREE, X, y, sample_weight=weights)
    pooled = {"y_true": y, "y_pred": result.predictions, "sample_weight": weights}
    cost = [[0, 1], [10, 0]]
    assert result.score("f1") == pytest.approx(their_metrics.f1_score(**pooled))
    assert result.score(metrics.fbeta_score, beta=2, pos_label=0) == pytest.approx(
        their_metrics.fbeta_score(**pooled, beta=2, pos_label=0)
    )
    assert result.score("expected_cost", cost=cost) == pytest.approx(
        metrics.expected_cost(**pooled, cost=cost)
    )
    assert_allclose(result.confusion_matrix(), their_metrics.confusion_matrix(**pooled))


def test_leave_one_out_is_pooled_and_has_no_auc():
    arguments = KNeighborsClassifier(1), np.c_[[0, 1, 2, 7, 8, 9]], [0, 0, 0, 1, 1, 1]
    result = evaluate(*arguments, cv=LeaveOneOut())
    assert result.score("f1") == result.score("matthews_corrcoef") == 1
    assert "roc_auc" not in repr(result)
    with pytest.raises(ValueError, match=r"both classes.*bias"):
        result.score("roc_auc")
    with pytest.warns(UndefinedMetricWarning, match="pools"):
        cross_val_score(*arguments, cv=LeaveOneOut(), scoring="f1")


def test_a_constant_model_has_an_auc_of_a_half_in_uneven_folds():
    result = evaluate(DummyClassifier(), X[:20], np.arange(20) < 3, cv=5)
    assert result.score("roc_auc") == 0.5
    assert np.isnan(result.fold_scores("roc_auc")).sum() == 2


def test_the_mean_curves_have_the_mean_areas():
    result = evaluate(TREE, X, y)
    assert their_metrics.auc(*result.roc_curve()) == pytest.approx(result.score("roc_auc"))
    precision, recall = result.precision_recall_curve()
    assert -np.diff(recall) @ precision[:-1] == pytest.approx(result.score("average_precision"))


def test_a_class_that_a_fold_lacks_keeps_its_column_and_its_costs():
    labels = np.where(np.arange(len(y)) == 7, "b", np.array(["a", "c"])[y])
    model = MinimumCostClassifier(TREE, [[0, 1, 1], [1, 0, 1], [1e6, 1e6, 0]])
    result = evaluate(model, X, labels)
    assert result.probabilities[7, 1] == 0
    assert_allclose(result.probabilities.sum(axis=1), 1)
    assert (result.predictions[result.probabilities[:, 2] > 0] == "c").all()


def test_rows_of_weight_zero_are_absent():
    kept = np.arange(len(y)) % 3 > 0
    result = evaluate(
        TREE, np.where(kept[:, None], X, np.inf), np.where(kept, y, 5), sample_weight=kept
    )
    assert_array_equal(result.rows, np.flatnonzero(kept))
    assert_array_equal(result.probabilities, evaluate(TREE, X[kept], y[kept]).probabilities)


def test_the_interval_of_accuracy_is_wilsons():
    result = evaluate(TREE, X, y)
    expected = binomtest(int((result.predictions == y).sum()), len(y)).proportion_ci(0.9, "wilson")
    assert_allclose(result.interval("accuracy", 0.9), expected)


@pytest.mark.parametrize("metric", ["accuracy", "f1", "roc_auc"])
def test_copies_of_rows_do_not_narrow_the_interval(metric):
    once = np.ptp(evaluate(TREE, X, y).interval(metric))
    groups = np.arange(len(y)).repeat(16)
    assert np.ptp(evaluate(TREE, X[groups], y[groups], groups=groups).interval(metric)) > 0.7 * once
    resampled = evaluate(TREE, X, y, cv=ShuffleSplit(30, test_size=0.5, random_state=0))
    assert np.ptp(resampled.interval(metric)) > 0.4 * once


def test_the_interval_of_f1_covers_the_truth():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(40):
        true = rng.random(120) < 0.5
        noisy = np.c_[true ^ (rng.random(120) < 0.2)]
        low, high = evaluate(TREE, noisy, true, cv=2).interval("f1")
        hits += low < 0.8 < high
        assert high - low < 0.25
    assert hits >= 35


@pytest.mark.parametrize("model", [TREE, LogisticRegression()])
def test_the_thread_count_changes_nothing(model):
    X, y = data(3, 9000)
    one, two = (evaluate(model, X, y, n_jobs=n).probabilities for n in (1, 2))
    assert_allclose(one, two, rtol=0, atol=0 if model is TREE else 1e-9)


def test_a_precomputed_kernel_is_cut_both_ways():
    scores = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y)
    assert_array_equal(scores, cross_val_score(SVC(kernel="linear"), X, y))


def test_an_error_names_the_callers_row():
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(np.arange(len(y)) == 100, np.inf, 1)})
    with pytest.raises(ValueError, match="row 100, column 'b'"):
        evaluate(TREE, frame, y)


def test_a_failing_fold_gets_the_error_score():
    cv = [(np.flatnonzero(y), np.arange(9)), (np.arange(9, 99), np.arange(9))]
    with pytest.warns(FitFailedWarning, match="1 of 2"):
        scores = cross_val_score(LogisticRegression(), X, y, cv=cv, scoring="f1", error_score=-1)
    assert scores[0] == -1 < scores[1]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("missing label .* row 1", lambda: evaluate(TREE, X[:3], ["a", None, "b"])),
        ("123 rows, but y has 9", lambda: evaluate(TREE, X, y[:9])),
        ("Did you mean 'accuracy'", lambda: cross_val_score(TREE, X, y, scoring="acuracy")),
        ("f1_macro", lambda: cross_val_score(TREE, *data(3), scoring="f1")),
        ("cost has shape", lambda: cross_val_score(TREE, X, y, scoring=np.eye(3))),
        ("SVC has no predict_proba", lambda: cross_val_score(SVC(), X, y, scoring="log_loss")),
        ("each row once", lambda: cross_val_predict(TREE, X, y, cv=ShuffleSplit())),
    ],
)
def test_errors_name_the_cause(message, call):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "model",
    [
        fastclf.DecisionTreeClassifierCV(cv=2),
        fastclf.KNeighborsClassifier(metric="gower"),
        fastclf.make_pipeline(TableEncoder(), fastclf.LogisticRegression()),
    ],
    ids=repr,
)
def test_a_frame_that_is_read_once_gives_what_its_folds_give(model):
    table, species = load_penguins()
    frame = pd.DataFrame(table).assign(
        rare=[f"r{k % 200}" for k in range(344)],
        size=pd.cut(table["body_mass_g"], [0, 10, 3500, 5000, 9000], labels=list("abcd")),
        declared=pd.Categorical(table["sex"], ["female", "male", "unused"]),
    )
    folds = list(StratifiedKFold(3).split(frame, species))
    result = evaluate(model, frame, species, cv=folds)
    for train, test in folds:
        expected = model.fit(frame.iloc[train], species[train]).predict_proba(frame.iloc[test])
        np.testing.assert_array_equal(result.probabilities[test], expected)


def test_the_auc_of_many_classes_ranks_by_probability():
    middle = np.arange(300) % 3  # the raw score of the middle class is flat
    X = (3 * middle + np.random.default_rng(0).normal(size=300))[:, None]
    result = evaluate(LogisticRegression(), X, middle)
    assert result.score("roc_auc") == pytest.approx(result.score("roc_auc_ovr"))
    assert result.score("roc_auc") > 0.95
    assert cross_val_score(LogisticRegression(), X, middle, scoring="roc_auc").min() > 0.95
    assert cross_val_predict(LogisticRegression(), X, middle, method="decision_function").min() < 0
