"""ROC and precision-recall curves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf import metrics
from fastclf._core.arrays import Array
from fastclf._core.display import shortened
from fastclf._labels import as_labels, codes_in
from fastclf._scoring import outputs_of
from fastclf._scoring.names import positive_code
from fastclf.metrics._scores import as_scores, encode_scored, match_columns
from fastclf.model_selection import Evaluation
from fastclf.model_selection.comparison import BASELINE, Comparison
from fastclf.model_selection.curves import mean_precision_recall, mean_roc
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import check_form, refuse_options

# The arguments of a two-class metric, for each fold and class that a curve is the mean of.
Sides = list[dict[str, Any]]

_FORMS = "(y_true, y_score), (model, X, y) or a result of evaluate or compare"


class _Curves(NamedTuple):
    sides: dict[str, Sides]  # by the name in the legend
    subject: str = ""  # what counts as positive
    by_class: bool = False


def roc(
    source: Any,
    /,
    *data: Any,
    pos_label: Any = None,
    name: str | None = None,
    sample_weight: Any = None,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw the true against the false positive rate, with the area in the legend.

    Takes `(y_true, y_score)`, `(model, X, y)`, or the result of `evaluate` (the mean of its folds)
    or of `compare` (a curve per model). With more than two classes and no `pos_label`, each class
    is set against the rest. `name` tells apart several calls on one `ax`.
    """
    curves = _curves("roc", source, data, pos_label, sample_weight)
    ax = _draw(ax, curves, name, mean_roc, metrics.roc_auc_score, "AUC", "lower right")
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linestyle=":", zorder=1)
    return canvas.finished(ax, f"false positive rate{curves.subject}", "true positive rate")


def precision_recall(
    source: Any,
    /,
    *data: Any,
    pos_label: Any = None,
    name: str | None = None,
    sample_weight: Any = None,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw precision against recall, with the average precision in the legend.

    The arguments are those of `roc`. A dotted line marks the precision of guessing.
    """
    curves = _curves("precision_recall", source, data, pos_label, sample_weight)
    ax = _draw(ax, curves, name, _steps, metrics.average_precision_score, "AP", "lower left")
    if not curves.by_class:
        sides = next(iter(curves.sides.values()))
        chance = np.mean([np.average(s["y_true"], weights=s["sample_weight"]) for s in sides])
        ax.axhline(chance, color=canvas.GREY, linestyle=":", zorder=1)
    return canvas.finished(ax, f"recall{curves.subject}", "precision")


def _steps(sides: Sides) -> tuple[Array, Array]:
    """Each precision holds down to the next recall, so that the area is the average precision."""
    precision, recall = mean_precision_recall(sides)
    return recall.repeat(2)[1:], precision.repeat(2)[:-1]


def _draw(
    ax: "canvas.Axes | None",
    curves: _Curves,
    name: str | None,
    points: Callable[[Sides], tuple[Array, Array]],
    area: Callable[..., float],
    area_name: str,
    corner: Any,
) -> canvas.Axes:
    areas = {key: np.mean([area(**side) for side in sides]) for key, sides in curves.sides.items()}
    # Colours cannot tell many classes apart, and the worst are those to look at.
    is_crowded = curves.by_class and len(areas) > canvas.DISTINCT_COLOURS
    named = sorted(areas, key=areas.__getitem__)[:6] if is_crowded else list(areas)
    texts = {}
    for key in named:
        title = ": ".join(shortened(part, 32) for part in (name, key) if part)
        score = f"{area_name} {areas[key]:.3f}"
        texts[key] = canvas.literal(f"{title} ({score})" if title else score)
    is_beside = len(texts) > 4
    ax = canvas.axes(ax, 5.2 + is_beside * canvas.legend_width(list(texts.values())), 4.8)
    for key, text in texts.items():
        ax.plot(*points(curves.sides[key]), label=text)
    if rest := [key for key in areas if key not in texts]:
        lines = [ax.plot(*points(curves.sides[k]), color="0.8", lw=0.8, zorder=1)[0] for k in rest]
        lowest = min(areas[key] for key in rest)
        lines[0].set_label(f"{len(rest)} more classes ({area_name} from {lowest:.3f})")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if is_beside:
        canvas.legend_beside(ax)
    else:
        ax.legend(loc=corner, fontsize="small")
    return ax


def _curves(plot: str, source: Any, data: tuple[Any, ...], pos_label: Any, weights: Any) -> _Curves:
    if isinstance(source, (Evaluation, Comparison)):
        check_form(plot, not data, _FORMS)
        refuse_options(source, sample_weight=weights)
        if isinstance(source, Comparison):
            return _by_model(source, source.pos_label if pos_label is None else pos_label)
        return _by_class(source.classes, source._sides, pos_label)
    is_model = hasattr(source, "predict")
    check_form(plot, len(data) == 1 + is_model, _FORMS)
    if is_model:
        if not hasattr(source, "classes_"):
            source.predict(data[0])  # raises the model's own error for not being fitted
        classes = as_labels(source.classes_)
        scores = outputs_of(source, data[0], classes, ["scores"])["scores"]
        rows = encode_scored(data[1], scores, weights, "X")
        if (codes_in(classes, rows.classes) < 0).all():
            raise ValueError(f"y has none of the model's classes, such as {classes.item(0)!r}.")
    else:
        rows = encode_scored(source, as_scores(data[0], "y_score"), weights, "y_score")
        if rows.scores.ndim == 2:
            rows = match_columns(rows, None, "y_score")
        elif len(rows.classes) > 2 and pos_label is None:
            raise ValueError(
                "With more than two classes, y_score needs pos_label or a column each."
            )
        classes = rows.classes
    true = codes_in(classes, rows.classes)[rows.true]

    def sides_of(positive: Any) -> Sides:
        code = positive_code(classes, positive)
        if len(np.unique(true == code)) < 2:
            raise ValueError(f"A curve needs rows of class {positive!r} and rows of another.")
        score = rows.scores if rows.scores.ndim == 1 else rows.scores[:, code]
        return [{"y_true": true == code, "y_score": score, "sample_weight": rows.weights}]

    is_single = pos_label is not None or len(classes) <= 2
    tested = classes if is_single else classes[np.unique(true[true >= 0])]
    return _by_class(classes, sides_of, pos_label, tested)


def _by_class(
    classes: Array, sides_of: Callable[[Any], Sides], pos_label: Any, tested: Array | None = None
) -> _Curves:
    if pos_label is None and len(classes) > 2:
        listed = (classes if tested is None else tested).tolist()
        sides = {str(positive): sides_of(positive) for positive in listed}
        return _Curves(sides, " (each class against the rest)", by_class=True)
    positive = classes.item(positive_code(classes, pos_label))
    return _Curves({"": sides_of(positive)}, f" (positive class: {canvas.label(positive)})")


def _by_model(ranking: Comparison, pos_label: Any) -> _Curves:
    each = {
        name: _by_class(result.classes, result._sides, pos_label)
        for name, result in ranking.results.items()
        if name != BASELINE and "scores" in result._outputs
    }
    if not each:
        raise ValueError("None of the compared models gives scores or probabilities.")
    first = next(iter(each.values()))
    sides = {name: [s for part in each[name].sides.values() for s in part] for name in each}
    return _Curves(sides, " (mean of the classes)" if first.by_class else first.subject)
