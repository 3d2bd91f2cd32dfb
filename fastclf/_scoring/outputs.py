"""Asks any fitted classifier for what a scorer needs, with a column for every class."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from fastclf._core.arrays import Array
from fastclf._folds import Folds
from fastclf._labels import as_labels, codes_in
from fastclf._scoring.scorers import HeldOut, ModelScorer, Scorer

Outputs: TypeAlias = dict[str, Array]


def offered_by(model: Any) -> list[str]:
    """The outputs that a fitted model has."""
    if hasattr(model, "predict_proba"):
        return ["labels", "probabilities", "scores"]
    return ["labels", "scores"] if hasattr(model, "decision_function") else ["labels"]


def outputs_of(model: Any, X: Any, classes: Array, needs: Collection[str]) -> Outputs:
    """The outputs in `needs`. The model may have been fitted on only some of `classes`.

    "decisions" are the values of `decision_function`, and "scores" what best ranks the rows.
    """
    if missing := set(needs) - {*offered_by(model), "model", "decisions"}:
        raise ValueError(
            f"This metric needs {min(missing)}, but {type(model).__name__} has no predict_proba"
            + ("." if "probabilities" in missing else " or decision_function.")
        )
    if hasattr(model, "_last_step_and_input"):
        model, X = model._last_step_and_input(X)  # a pipeline transforms X only once
    outputs: Outputs = {}
    # A softmax's raw scores rank the classes within a row, but not the rows within a class.
    is_relative = len(classes) > 2 and hasattr(model, "predict_proba")
    decides = "scores" in needs and hasattr(model, "decision_function") and not is_relative
    if "probabilities" in needs or ("scores" in needs and not decides):
        proba = _widened(model, model.predict_proba(X), classes, 0.0)
        outputs |= {"probabilities": proba, "scores": proba}
    if decides or "decisions" in needs:
        values = np.asarray(model.decision_function(X))
        values = np.column_stack([-values, values]) if values.ndim == 1 else values
        outputs["scores" if decides else "decisions"] = _widened(model, values, classes, -np.inf)
    if "labels" in needs:
        if "probabilities" in outputs and getattr(model, "_predicts_likeliest", False):
            outputs["labels"] = outputs["probabilities"].argmax(axis=1).astype(np.int32)
        else:
            outputs["labels"] = _known(classes, as_labels(model.predict(X), "the prediction"))
    return outputs


def score_model(
    scorer: Scorer, model: Any, X: Any, classes: Array, codes: Array, weights: Array | None
) -> float:
    """The score of a fitted model on X, whose true classes are `classes[codes]`."""
    if isinstance(scorer, ModelScorer):
        weighted = {} if weights is None else {"sample_weight": weights}
        return float(scorer.function(model, X, classes[codes], **weighted))
    whole = Folds.whole(len(codes))
    output = outputs_of(model, X, classes, [scorer.needs])[scorer.needs]
    return scorer.overall(HeldOut(classes, whole, codes, weights), output)


def _widened(model: Any, values: Any, classes: Array, fill: float) -> Array:
    values, columns = np.asarray(values), _known(classes, as_labels(model.classes_))
    if values.shape[1] != len(columns):
        raise ValueError(
            f"{type(model).__name__} gave {values.shape[1]} scores a row "
            f"for its {len(columns)} classes."
        )
    if np.array_equal(columns, np.arange(len(classes))):
        return values
    wide = np.full((len(values), len(classes)), fill, np.result_type(values, np.float32))
    wide[:, columns] = values
    return wide


def _known(classes: Array, labels: Array) -> Array:
    codes = codes_in(classes, labels)
    if codes.min() < 0:
        raise ValueError(f"The model gives the label {labels[codes < 0].item(0)!r}, not one of y.")
    return codes
