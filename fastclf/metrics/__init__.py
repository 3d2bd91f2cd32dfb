"""Classification metrics with scikit-learn's names and meanings, in pure numpy."""

from fastclf.metrics._areas import average_precision_score, roc_auc_score
from fastclf.metrics._confusion import ConfusionMatrix, confusion_matrix, expected_cost
from fastclf.metrics._curves import precision_recall_curve, roc_curve
from fastclf.metrics._log_loss import log_loss
from fastclf.metrics._overall import (
    accuracy_score,
    balanced_accuracy_score,
    matthews_corrcoef,
    zero_one_loss,
)
from fastclf.metrics._ratios import (
    f1_score,
    false_negative_rate,
    false_positive_rate,
    fbeta_score,
    precision_score,
    recall_score,
    specificity_score,
)
from fastclf.metrics._report import classification_report

__all__ = [
    "ConfusionMatrix",
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "classification_report",
    "confusion_matrix",
    "expected_cost",
    "f1_score",
    "false_negative_rate",
    "false_positive_rate",
    "fbeta_score",
    "log_loss",
    "matthews_corrcoef",
    "precision_recall_curve",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "specificity_score",
    "zero_one_loss",
]
