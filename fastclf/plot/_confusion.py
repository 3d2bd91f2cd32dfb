"""The confusion matrix as a heat map."""

from typing import Any

import numpy as np

from fastclf import metrics
from fastclf._core.arrays import Array
from fastclf.model_selection import Evaluation
from fastclf.model_selection.comparison import Comparison
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import check_form, refuse_options

_MAX_NAMED = 60
_SMALLEST_FONT = 4.5


def confusion_matrix(
    source: Any,
    /,
    *data: Any,
    normalize: str | None = None,
    labels: Any = None,
    sample_weight: Any = None,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw true classes (rows) against predicted ones (columns).

    Takes `(y_true, y_pred)`, `(model, X, y)`, a matrix from `fastclf.metrics`, or the result of
    `evaluate` or of `compare` (its best model). The options are those of the metric. A cell's
    colour is its share of the row, so that a rare class shows; after `normalize` it is the value.
    """
    matrix = _matrix(source, data, normalize=normalize, labels=labels, sample_weight=sample_weight)
    values, n = np.asarray(matrix), len(matrix)
    classes = range(n) if matrix.labels is None else matrix.labels
    sums = values.sum(axis=1, keepdims=True)
    shades = values if normalize else values / np.where(sums, sums, 1)

    named = range(0, n, -(-n // _MAX_NAMED))
    names = [canvas.label(classes[i], 30) for i in named]
    longest = max(map(len, names))
    side = np.clip(2.4 + 0.27 * n, 3.6, 11) + 0.075 * longest
    ax = canvas.axes(ax, side + 0.9, side)
    image = ax.imshow(shades, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    meaning = {"pred": "the predicted class", "all": "all rows"}.get(normalize or "")
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=f"share of {meaning or 'the true class'}")

    cell = 0.8 * canvas.size_in_points(ax).min() / n
    font = float(np.clip(cell * n / len(named), _SMALLEST_FONT, 10))
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(named, names, fontsize=font, **(slant if 0.6 * font * longest > cell else {}))
    ax.set_yticks(named, names, fontsize=font)
    ax.grid(False)
    if n <= _MAX_NAMED:
        _write_cells(ax, values, shades, cell)
    return canvas.finished(ax, "predicted class", "true class")


def _matrix(source: Any, data: tuple[Any, ...], **options: Any) -> metrics.ConfusionMatrix:
    if isinstance(source, Comparison):
        source = source[source.best_name_]
    if isinstance(source, metrics.ConfusionMatrix) and not data:
        refuse_options(source, **options)
        return source
    if isinstance(source, Evaluation) and not data:
        normalize = options.pop("normalize")
        refuse_options(source, **options)
        return source.confusion_matrix(normalize)
    is_model = hasattr(source, "predict")
    forms = "(y_true, y_pred), (model, X, y), a confusion matrix or a result of evaluate or compare"
    check_form("confusion_matrix", len(data) == 1 + is_model, forms)
    true, predicted = (data[1], source.predict(data[0])) if is_model else (source, data[0])
    return metrics.confusion_matrix(true, predicted, **options)


def _write_cells(ax: canvas.Axes, values: Array, shades: Array, cell: float) -> None:
    """Among many classes, empty cells stay blank so that the mistakes stand out."""
    is_whole = (values == values.round()).all()
    texts = {
        (row, column): f"{value:,.0f}" if is_whole or value >= 100 else f"{value:.2f}"
        for (row, column), value in np.ndenumerate(values)
        if len(values) <= 10 or (value and (is_whole or value >= 0.005))
    }
    font = min(11, 1.45 * cell / max(map(len, texts.values()), default=1))
    if font >= _SMALLEST_FONT:
        for (row, column), text in texts.items():
            colour = "white" if shades[row, column] > 0.55 else "black"
            ax.text(column, row, text, size=font, color=colour, ha="center", va="center")
