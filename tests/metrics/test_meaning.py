"""Worked examples, and what holds where scikit-learn is no guide."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning

from fastclf import metrics

OF_LABELS = [
    metrics.accuracy_score,
    metrics.zero_one_loss,
    metrics.balanced_accuracy_score,
    metrics.matthews_corrcoef,
    metrics.confusion_matrix,
    metrics.f1_score,
    partial(metrics.specificity_score, average=None),
    partial(metrics.precision_score, average="macro"),
    partial(metrics.expected_cost, cost=[[0, 1], [10, 0]]),
]
OF_SCORES = [
    metrics.roc_auc_score,
    metrics.average_precision_score,
    metrics.roc_curve,
    metrics.log_loss,
    lambda *args, **kwargs: np.concatenate(metrics.precision_recall_curve(*args, **kwargs)),
]


def test_rates_of_a_screening_test():
    y_true, y_pred = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [26, 17, 7, 400], axis=1)
    assert round(metrics.recall_score(y_true, y_pred), 3) == 0.605
    assert round(metrics.specificity_score(y_true, y_pred), 3) == 0.983
    assert round(metrics.precision_score(y_true, y_pred), 3) == 0.788
    assert round(metrics.false_negative_rate(y_true, y_pred), 3) == 0.395
    assert round(metrics.false_positive_rate(y_true, y_pred), 3) == 0.017
    assert metrics.expected_cost(y_true, y_pred, [[0, 1], [10, 0]]) == (7 + 170) / 450


def test_always_guessing_the_majority_is_accurate_and_useless():
    y_true, y_pred = np.arange(1000) < 10, np.zeros(1000)
    assert metrics.accuracy_score(y_true, y_pred) == 0.99
    assert metrics.recall_score(y_true, y_pred) == 0
    assert metrics.matthews_corrcoef(y_true, y_pred) == 0
    with pytest.warns(UndefinedMetricWarning, match="never predicted") as caught:
        assert metrics.precision_score(y_true, y_pred) == 0
    assert caught[0].filename == __file__


def test_log_loss_follows_the_order_of_labels():
    loss = metrics.log_loss(["y", "n"], [[0.9, 0.1], [0.1, 0.9]], labels=["y", "n"])
    assert loss == pytest.approx(-np.log(0.9))
    assert metrics.log_loss(["y"], y_pred=[[0.9, 0.1]], labels=["y", "n"]) == pytest.approx(loss)


def test_a_vector_of_scores_belongs_to_the_greater_label():
    with pytest.warns(UserWarning, match="greater label, 'y'"):
        loss = metrics.log_loss(["y", "n"], [0.9, 0.1], labels=["y", "n"])
    assert loss == pytest.approx(-np.log(0.9))


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ([1, 0], {"max_fpr": 0.3}),
        ([2, 0, 1], {"multi_class": "ovr", "average": "weighted"}),
        ([2, 0, 1], {"multi_class": "ovo"}),
    ],
)
def test_auc_follows_the_order_of_labels(order, options):
    rng = np.random.default_rng(0)
    y, proba = rng.choice(order, 50), rng.dirichlet(np.ones(len(order)), 50)
    reordered = metrics.roc_auc_score(y, proba[:, order], labels=order, **options)
    plain = metrics.roc_auc_score(y, proba if len(order) > 2 else proba[:, 1], **options)
    assert reordered == pytest.approx(plain)


def test_expected_cost_follows_the_order_of_labels():
    cost = [[0, 10, 0], [1, 0, 0], [0, 0, 0]]
    options = {"labels": ["sick", "well", "unseen"], "sample_weight": [3, 1]}
    assert metrics.expected_cost(["sick", "well"], ["well", "sick"], cost, **options) == 31 / 4


@pytest.mark.parametrize("metric", OF_LABELS + OF_SCORES)
def test_a_row_of_weight_zero_is_absent(metric):
    y, other = [0, 1, 1, 0, 1], [0, 1, 0, 1, 1]
    extra = 0.5 if metric in OF_SCORES else 8
    weighted = metric([7, *y], [extra, *other], sample_weight=[0, 1, 1, 1, 1, 1])
    assert_allclose(weighted, metric(y, other), strict=True)


def test_a_weightless_class_may_still_have_a_column():
    proba = [[0.5, 0.2, 0.3], [0.1, 0.8, 0.1], [0.25, 0.25, 0.5]]
    assert metrics.log_loss([0, 1, 2], proba, sample_weight=[1, 0, 1]) == pytest.approx(np.log(2))


def test_one_vs_one_weights_repeat_rows():
    rng = np.random.default_rng(0)
    y, proba, weights = rng.choice(3, 40), rng.dirichlet([1, 1, 1], 40), rng.choice(4, 40)
    auc = partial(metrics.roc_auc_score, multi_class="ovo", average="weighted")
    repeated = auc(y.repeat(weights), proba.repeat(weights, axis=0))
    assert auc(y, proba, sample_weight=weights) == pytest.approx(repeated)


@pytest.mark.parametrize("weights", [1e-200, 1e200, [1, 1e-30, 1, 1e-30]])
def test_extreme_weights_keep_perfect_scores_perfect(weights):
    y = [0, 1, 0, 1]
    assert metrics.matthews_corrcoef(y, y, sample_weight=weights) == 1
    assert metrics.specificity_score(y, y, pos_label=0, sample_weight=weights) == 1
    assert metrics.roc_auc_score(y, y, sample_weight=weights) == 1


@pytest.mark.parametrize(
    "container",
    [
        list,
        np.array,
        partial(np.array, dtype="T"),
        pd.Series,
        partial(pd.Categorical, categories=["c", "unused", "b", "a"]),
        pl.Series,
        partial(pl.Series, dtype=pl.Enum(["c", "b", "a"])),
    ],
)
def test_containers_are_matched_by_value(container):
    y_true, y_pred = container(["b", "a", "c", "a"]), np.array(["b", "b", "a", "a"])
    matrix = metrics.confusion_matrix(y_true, y_pred)
    assert matrix.labels.tolist() == ["a", "b", "c"]
    assert matrix.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    assert metrics.accuracy_score(y_true, y_pred) == 0.5


def test_huge_integers_stay_distinct():
    top = 2**63 - 1
    y_true, y_pred = np.array([top, top - 1, -1]), np.array([top, top, top + 1], dtype=np.uint64)
    assert metrics.confusion_matrix(y_true, y_pred).labels.tolist() == [-1, top - 1, top, top + 1]
    assert metrics.accuracy_score(y_true, y_pred) == 1 / 3
    assert metrics.f1_score([2**70, 2**70 + 1], [2**70] * 2, pos_label=2**70) == 2 / 3
    assert metrics.roc_auc_score([1, 0], [top, top - 1]) == 1


def test_memory_is_linear_in_the_classes():
    y = np.arange(100_000)
    tracemalloc.start()
    scores = metrics.f1_score(y, y, average="macro"), metrics.matthews_corrcoef(y, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert scores == (1, 1)
    assert peak < 300 * len(y)


@pytest.mark.parametrize("metric", OF_LABELS + OF_SCORES)
def test_inputs_are_only_read(metric):
    arrays = np.array([1, 0, 1], dtype=np.int32), np.array([1.0, 0, 0]), np.array([2.0, 1, 3])
    expected = metric(arrays[0].tolist(), arrays[1].tolist(), sample_weight=arrays[2].tolist())
    for array in arrays:
        array.flags.writeable = False
    assert_allclose(metric(*arrays[:2], sample_weight=arrays[2]), expected)


def test_report_rounds_weighted_support():
    report = metrics.classification_report([0, 0, 1], [0, 0, 1], sample_weight=[0.1, 0.2, 1])
    assert report.splitlines()[2].split() == ["0", "1.00", "1.00", "1.00", "0.3"]


def test_weighted_scores_one_bit_apart_keep_their_order():
    close = np.nextafter(0.5, [1, 0.5, 0])
    scores = np.r_[close, -close, np.arange(1, 61)]
    y = np.arange(len(scores)) < 60
    weighted = metrics.precision_recall_curve(y, scores, sample_weight=2)
    for ours, plain in zip(weighted, metrics.precision_recall_curve(y, scores), strict=True):
        assert ours.tolist() == plain.tolist()
