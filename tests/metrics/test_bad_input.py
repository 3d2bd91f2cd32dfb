from functools import partial

import numpy as np
import pytest

from fastclf import metrics

Y2, Y3 = [0, 1, 1], [0, 1, 2]
SCORE, PROBA = [0.1, 0.8, 0.6], np.full((3, 3), 1 / 3)
OVR = {"multi_class": "ovr"}
EXTRA = {"fbeta_score": {"beta": 2}, "expected_cost": {"cost": np.eye(2)}}
every_metric = pytest.mark.parametrize(
    "metric",
    [
        pytest.param(partial(getattr(metrics, name), **EXTRA.get(name, {})), id=name)
        for name in metrics.__all__
        if name.islower()
    ],
)


@every_metric
@pytest.mark.parametrize(
    ("y_true", "other", "weights", "message"),
    [
        ([], [], None, "empty"),
        ([0, 1], Y2, None, "y_true has 2 rows, but y_.* has 3"),
        ([0, None, 1], Y2, None, "y_true has a missing label .* row 1"),
        (SCORE, Y2, None, "y_true is continuous"),
        (np.eye(3), Y2, None, "Multi-label"),
        (Y2, [0, 1, np.nan], None, "y_(pred|score|proba) .* row 2"),
        (Y2, ["0", "1", "1"], None, "y_pred holds text such as '0'|must hold real numbers"),
        (Y2, Y2, [1, 1, -1], "sample_weight .* row 2"),
        (Y2, Y2, [0, 0, 0], "sample_weight is zero"),
    ],
)
def test_bad_rows_are_named(metric, y_true, other, weights, message):
    with pytest.raises(ValueError, match=message):
        metric(y_true, other, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "y_true", "other", "options", "message"),
    [
        ("accuracy_score", Y2, SCORE, {}, "y_pred is continuous"),
        ("accuracy_score", Y2, Y2, {"normalize": "all"}, "normalize must be"),
        ("f1_score", Y3, Y3, {}, "multiclass but average='binary'"),
        ("f1_score", ["a", "b"], ["a", "b"], {}, r"pos_label=1 .* \['a', 'b'\]"),
        ("f1_score", ["a"], ["a"], {}, "pos_label=1"),
        ("f1_score", Y2, Y2, {"average": "mean"}, "average must be"),
        ("f1_score", Y2, Y2, {"average": "samples"}, "multi-label"),
        ("f1_score", Y2, Y2, {"zero_division": 2}, "zero_division must be"),
        ("f1_score", Y2, Y2, {"average": None, "labels": ["0"]}, "labels holds text"),
        ("fbeta_score", Y2, Y2, {"beta": -1}, "beta must be"),
        ("confusion_matrix", Y2, Y2, {"labels": []}, "labels is empty"),
        ("confusion_matrix", Y2, Y2, {"labels": [1, 0, 1]}, "labels repeats 1"),
        ("confusion_matrix", Y2, Y2, {"labels": [5]}, "must be in y_true"),
        ("confusion_matrix", Y2, Y2, {"normalize": True}, "normalize must be"),
        ("confusion_matrix", range(40_000), range(40_000), {}, "at most 32768 classes"),
        ("expected_cost", [1], [1], {"cost": np.eye(2)}, r"labels are taken to be \[1\]"),
        ("expected_cost", Y2, Y3, {"cost": np.eye(2), "labels": [0, 1]}, r"lacks \[2\]"),
        ("classification_report", Y2, Y2, {"target_names": ["a"]}, "1 names for the 2 classes"),
        ("classification_report", Y2, Y2, {"digits": -1}, "digits must be"),
        ("classification_report", ["accuracy"], ["accuracy"], {"output_dict": True}, "Two rows"),
        ("log_loss", Y2, [0, 1.5, 1], {}, "between 0 and 1, but row 1 holds 1.5"),
        ("log_loss", Y2, PROBA, {}, "stands for 3 classes, but y_true has 2"),
        ("log_loss", Y3, PROBA, {"labels": [0, 1, 3]}, r"lacks \[2\]"),
        ("log_loss", Y2, SCORE, {"y_pred": SCORE}, "once"),
        ("roc_curve", [1, 2, 2], SCORE, {}, "pass pos_label"),
        ("roc_curve", Y3, SCORE, {"pos_label": 5}, "pos_label=5"),
        ("roc_curve", Y2, PROBA, {}, "column of the positive class"),
        ("roc_curve", Y2, [0, np.inf, 1], {}, "finite, but row 1"),
        ("roc_auc_score", Y2, 0.5, {}, r"got shape \(\)"),
        ("roc_auc_score", Y2, SCORE, {"max_fpr": 0}, "max_fpr must be"),
        ("roc_auc_score", Y3, PROBA, {}, "multi_class must be"),
        ("roc_auc_score", Y3, SCORE, OVR, "stands for 2 classes, but y_true has 3"),
        ("roc_auc_score", Y3, PROBA * 2, OVR, "row 0 sums to 2"),
        ("roc_auc_score", Y3, PROBA, {**OVR, "max_fpr": 0.5}, "only available for two"),
        ("roc_auc_score", Y3, PROBA, {"multi_class": "ovo", "average": None}, "average must be"),
        ("average_precision_score", Y3, PROBA, {"pos_label": 2}, "only available for two"),
    ],
)
def test_bad_arguments_are_named(name, y_true, other, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(y_true, other, **options)


@pytest.mark.parametrize(
    ("name", "y_true", "other", "options", "message"),
    [
        ("log_loss", Y3, PROBA * 2, {}, "row 0 sums to 2"),
        ("roc_auc_score", [1, 1, 1], SCORE, {}, "only one class"),
        ("roc_curve", [1, 1, 1], SCORE, {}, "No negative samples"),
        ("f1_score", Y3, Y3, {"average": "macro", "pos_label": 2}, "pos_label is ignored"),
        ("confusion_matrix", [1], [1], {}, "single label"),
        ("balanced_accuracy_score", Y2, Y3, {}, "classes not in y_true"),
        ("balanced_accuracy_score", [1], [1], {"adjusted": True}, "one class"),
    ],
)
def test_doubtful_input_warns(name, y_true, other, options, message):
    with pytest.warns(UserWarning, match=message):
        getattr(metrics, name)(y_true, other, **options)
