"""Random problems of every label type, scored by both libraries."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose

from fastclf import metrics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeds = pytest.mark.parametrize("seed", range(30))

POOLS = [
    np.arange(6),
    np.array([-(2**40), -1, 3, 7, 100, 2**50]),
    np.array([-2.0, 0, 1, 5, 6, 9]),
    np.array(["B", "a", "ab", "b", "c", "é"]),
    np.array(["B", "a", "ab", "b", "c", "é"], dtype=object),
]


class Problem(NamedTuple):
    rng: np.random.Generator
    pool: np.ndarray
    classes: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def problem(seed, n_classes, n_rows=None):
    rng = np.random.default_rng([seed, n_classes])
    pool = POOLS[seed % 5]
    classes = np.sort(rng.choice(pool, n_classes, replace=False))
    n_rows = n_rows or rng.choice([6, 12, 60, 1200])
    y = rng.permutation(np.r_[classes, rng.choice(classes, n_rows - n_classes)])
    # Quarters add up exactly, so both libraries see the same points as collinear.
    weights = [None, rng.integers(1, 4, n_rows), rng.integers(1, 40, n_rows) / 4][seed % 3]
    return Problem(rng, pool, classes, y, weights)


def guesses(p, choices):
    return np.where(p.rng.random(len(p.y)) < 0.4, p.y, p.rng.choice(choices, len(p.y)))


def scores(p, seed):
    values = p.rng.normal(size=len(p.y)) + (p.y == p.classes[-1])
    forms = [values, values.astype(np.float32), values.round(1), values.astype(int), values > 0]
    return [*forms, values * 0, values * 1e300, 1 + values * 1e-15][seed % 8]


def probabilities(p, seed):
    raw = p.rng.random((len(p.y), len(p.classes))) + 0.3 * (p.y[:, None] == p.classes)
    raw = np.ceil(raw * 2) if seed % 2 else raw
    return (raw / raw.sum(axis=1, keepdims=True)).astype(np.float32 if seed % 4 == 0 else float)


def assert_agrees(name, *args, rtol=1e-9, **kwargs):
    ours = getattr(metrics, name)(*args, **kwargs)
    theirs = getattr(sklearn.metrics, name)(*args, **kwargs)
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
    for our, their in pairs:
        assert_allclose(our, their, rtol=rtol, atol=1e-12, strict=True, err_msg=f"{name} {kwargs}")


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) & set(sklearn.metrics.__all__)))
def test_signatures_match(name):
    ours, theirs = (
        [
            (p.name, p.kind, None if p.default == "deprecated" else p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (metrics, sklearn.metrics)
    )
    assert ours == theirs


@seeds
def test_overall_scores(seed):
    p = problem(seed, 2 + seed % 4)
    data, options = (p.y, guesses(p, p.pool)), {"sample_weight": p.weights}
    assert_agrees("matthews_corrcoef", *data, **options)
    for flag in (True, False):
        assert_agrees("accuracy_score", *data, normalize=flag, **options)
        assert_agrees("zero_one_loss", *data, normalize=flag, **options)
        assert_agrees("balanced_accuracy_score", *data, adjusted=flag, **options)


@seeds
def test_confusion_matrix(seed):
    p = problem(seed, 4)
    data = p.y, guesses(p, p.pool)
    for labels in (None, p.rng.permutation(p.pool)[:4]):
        for normalize in (None, "true", "pred", "all"):
            options = {"labels": labels, "normalize": normalize, "sample_weight": p.weights}
            assert_agrees("confusion_matrix", *data, **options)


@seeds
@pytest.mark.parametrize("average", ["binary", "micro", "macro", "weighted", None])
def test_ratios(seed, average):
    p = problem(seed, 2 if average == "binary" else 1 + seed % 4)
    options = {
        "average": average,
        "sample_weight": p.weights,
        "zero_division": ["warn", 0, 1, np.nan][p.rng.integers(4)],
    }
    if average == "binary":
        data, options["pos_label"] = (p.y, guesses(p, p.classes)), p.classes[seed % 2]
    else:
        data = p.y, guesses(p, p.pool[:4])
        options["labels"] = p.rng.permutation(p.pool)[: p.rng.integers(1, 7)] if seed % 2 else None
    for name in ("precision_score", "recall_score", "f1_score"):
        assert_agrees(name, *data, **options)
    assert_agrees("fbeta_score", *data, beta=p.rng.choice([0, 0.5, 2, np.inf]), **options)


@seeds
def test_rates_follow_from_one_vs_rest_counts(seed):
    p = problem(seed, 3)
    data, options = (p.y, guesses(p, p.pool)), {"labels": p.pool[::-1], "sample_weight": p.weights}
    (tn, fp), (fn, tp) = sklearn.metrics.multilabel_confusion_matrix(*data, **options).transpose(
        1, 2, 0
    )
    for metric, part, rest in [
        (metrics.specificity_score, tn, fp),
        (metrics.false_positive_rate, fp, tn),
        (metrics.false_negative_rate, fn, tp),
    ]:
        expected = part / np.maximum(part + rest, 1e-300)
        assert_allclose(metric(*data, average=None, **options), expected)
        assert_allclose(metric(*data, average="micro", **options), part.sum() / (part + rest).sum())


@seeds
def test_report(seed):
    p = problem(seed, 3)
    data = p.y, guesses(p, p.pool[:4])
    options = {"sample_weight": p.weights, "zero_division": ["warn", 1, np.nan][seed // 10]}
    if seed % 2:
        options["labels"] = p.rng.permutation(p.pool)[: p.rng.integers(4, 7)]
    if seed % 4 == 1:
        options["target_names"] = [f"a rather long name {x}" for x in options["labels"]]
    ours = metrics.classification_report(*data, output_dict=True, **options)
    theirs = sklearn.metrics.classification_report(*data, output_dict=True, **options)
    assert list(ours) == list(theirs)
    for name, row in theirs.items():
        assert ours[name] == pytest.approx(row, nan_ok=True)
    options["digits"] = 2 + seed % 3
    text = metrics.classification_report(*data, **options)
    assert text == sklearn.metrics.classification_report(*data, **options)


@seeds
def test_binary_ranking(seed):
    p = problem(seed, 2)
    data, options = (p.y, scores(p, seed)), {"sample_weight": p.weights}
    for max_fpr in (None, 0.05, 0.5, 1):
        assert_agrees("roc_auc_score", *data, max_fpr=max_fpr, **options)
    options["pos_label"] = p.classes[seed % 2]
    assert_agrees("average_precision_score", *data, **options)
    for drop in (True, False):
        assert_agrees("roc_curve", *data, drop_intermediate=drop, **options)
        assert_agrees("precision_recall_curve", *data, drop_intermediate=drop, **options)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize(
    "name", ["roc_curve", "precision_recall_curve", "roc_auc_score", "average_precision_score"]
)
def test_ranking_of_one_class(name, label):
    assert_agrees(name, [label] * 3, [0.1, 0.7, 0.4])


@pytest.mark.parametrize("seed", range(15))
def test_multiclass_ranking(seed):
    p = problem(seed, 3 + seed % 2)
    data = p.y, probabilities(p, seed)
    for average in ("macro", "weighted", "micro", None):
        options = {"average": average, "sample_weight": p.weights}
        assert_agrees("roc_auc_score", *data, multi_class="ovr", **options)
        assert_agrees("average_precision_score", *data, **options)
    for average in ("macro", "weighted"):
        assert_agrees("roc_auc_score", *data, multi_class="ovo", average=average)
    assert_agrees("roc_curve", p.y, data[1][:, 1], pos_label=p.classes[1])


def test_average_precision_by_sample():
    p = problem(1, 4, n_rows=20)
    options = {"average": "samples", "sample_weight": p.weights}
    assert_agrees("average_precision_score", p.y, probabilities(p, 1), **options)


@pytest.mark.parametrize(
    ("multi_class", "average"), [("ovr", None), ("ovr", "weighted"), ("ovo", "macro")]
)
def test_auc_with_a_listed_class_that_does_not_occur(multi_class, average):
    p = problem(0, 4, n_rows=60)
    kept = p.y != p.classes[1]
    options = {"multi_class": multi_class, "average": average, "labels": p.classes}
    assert_agrees("roc_auc_score", p.y[kept], probabilities(p, 1)[kept], **options)


@seeds
def test_log_loss(seed):
    p = problem(seed, 2 + seed % 4)
    proba = probabilities(p, seed)
    proba[:2] = np.eye(len(p.classes))[:2]
    options = {"sample_weight": p.weights, "normalize": seed < 20}
    options["rtol"] = 1e-5 if proba.dtype == np.float32 else 1e-9
    assert_agrees("log_loss", p.y, proba, **options)
    if len(p.classes) == 2:
        assert_agrees("log_loss", p.y, proba[:, 1], **options)


@pytest.mark.parametrize("seed", [0, 2])
def test_inputs_that_span_many_blocks(seed):
    p = problem(seed, 2, n_rows=100_000)
    options, score = {"sample_weight": p.weights}, p.rng.random(len(p.y)).round(6)
    assert_agrees("confusion_matrix", p.y, guesses(p, p.pool), **options)
    assert_agrees("roc_auc_score", p.y, score, **options)
    assert_agrees("log_loss", p.y, score, **options)
    assert_agrees("roc_curve", p.y, score, pos_label=p.classes[0], **options)
    assert_agrees("average_precision_score", p.y, score, pos_label=p.classes[0], **options)
    many = p.rng.integers(0, 300, (2, len(p.y)))
    assert_agrees("f1_score", *many, average=None, **options)
    assert_agrees("matthews_corrcoef", *many, **options)
