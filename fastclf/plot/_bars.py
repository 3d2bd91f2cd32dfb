"""Columns by importance and models by score, each as a ranked list."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.params import NONE, integer
from fastclf._labels import as_numbers
from fastclf._scoring import named_scorer
from fastclf.model_selection import Evaluation
from fastclf.model_selection.comparison import BASELINE, Comparison, _about
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import check_form, model_and_names

_MAX_INCHES = 100


class _Importances(NamedTuple):
    values: Any
    meaning: str
    names: Any = None
    spreads: Any = None


def importances(
    source: Any, /, *, names: Any = None, top: int | None = 20, ax: "canvas.Axes | None" = None
) -> canvas.Axes:
    """Draw the `top` most important columns; None draws all.

    `source` is a fitted model or pipeline that has `feature_importances_` or `coef_`, a fitted
    `SelectKBest`, the result of `permutation_importance` or `compare`, a dict by name or an array.
    `names` replaces the columns' names.
    """
    (NONE | integer(1)).check("top", top, "importances")
    found = _importances_of(source)
    values = as_numbers(found.values, "importances").astype(float)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"importances needs one value per column, got the shape {values.shape}.")
    names = found.names if names is None else names
    names = [f"x{j}" for j in range(len(values))] if names is None else list(names)
    if len(names) != len(values):
        raise ValueError(f"There are {len(names)} names for {len(values)} columns.")
    # A negative loss of score is noise, but a negative coefficient tells as much as a positive one.
    shown = np.argsort(-(abs(values) if found.spreads is None else values), kind="stable")[:top]
    # A column that parts the classes perfectly has an infinite F score.
    longest = 1.1 * abs(values[np.isfinite(values)]).max(initial=0) or 1
    lengths = np.nan_to_num(values[shown], posinf=longest, neginf=-longest)

    ax = _list(ax, [names[j] for j in shown], 0.26)
    spreads = None if found.spreads is None else np.asarray(found.spreads)[shown]
    colours = np.where(lengths < 0, "C1", "C0").tolist()
    bars = ax.barh(range(len(shown)), lengths, 0.7, xerr=spreads, color=colours, ecolor="0.3")
    ax.bar_label(bars, [f"{value:.3g}" for value in values[shown]], padding=3, fontsize="small")
    ax.margins(x=0.15)
    count = f" (top {len(shown)} of {len(values):,})" * (len(shown) < len(values))
    return canvas.finished(ax, found.meaning + count)


def _importances_of(source: Any) -> _Importances:
    if hasattr(source, "importances_mean"):
        names = getattr(source, "feature_names", None)
        meaning = "loss of score when shuffled"
        return _Importances(source.importances_mean, meaning, names, source.importances_std)
    if not (hasattr(source, "fit") or isinstance(source, Comparison)):
        if hasattr(source, "items"):
            pairs = dict(source.items())
            return _Importances(list(pairs.values()), "importance", list(pairs))
        return _Importances(source, "importance")
    model, names = model_and_names(source)
    if hasattr(model, "feature_importances_"):
        return _Importances(model.feature_importances_, "importance", names)
    if hasattr(model, "coef_"):
        coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        if len(coef) > 1:
            return _Importances(abs(coef).mean(axis=0), "mean absolute coefficient", names)
        meaning = f"coefficient, positive for {canvas.label(model.classes_[-1], 24)}"
        return _Importances(coef[0], meaning, names)
    if hasattr(model, "scores_"):
        return _Importances(model.scores_, "score", names)
    raise TypeError(
        f"This {type(model).__name__} has no importances. If it is fitted, pass the result of "
        "fastclf.preprocessing.permutation_importance."
    )


def comparison(
    ranking: Any, /, *, metric: str | None = None, ax: "canvas.Axes | None" = None
) -> canvas.Axes:
    """Draw each model's score with its 95% interval, best first, and its time to fit a fold.

    `ranking` is the result of `compare`, or a dict of results of `evaluate` by name. `metric` is
    by default the one that ranked them, or accuracy. A model that cannot give it is left out.
    """
    if isinstance(ranking, Comparison):
        results = ranking.results
        options = ranking.options if metric is None else _about(metric, ranking.pos_label)
        metric = metric or ranking.metric
    else:
        results = dict(ranking) if isinstance(ranking, Mapping) else {}
        is_known = {*map(type, results.values())} == {Evaluation}
        check_form("comparison", is_known, "the result of compare, or a dict of those of evaluate")
        metric, options = metric or "accuracy", {}
    scorer = named_scorer(metric, next(iter(results.values())).classes, **options)
    able = {name: r for name, r in results.items() if scorer.needs in r._outputs} or results
    scores = {name: result.score(metric, **options) for name, result in able.items()}
    names = sorted(scores, key=scores.__getitem__, reverse=not scorer.is_loss)

    ax = _list(ax, names, 0.4, width=6)
    for row, name in enumerate(names):
        colour = canvas.GREY if name == BASELINE else "C0"
        ax.plot(able[name].interval(metric, **options), [row, row], color=colour, linewidth=2)
        ax.plot(scores[name], row, "o", color=colour)
        text = f"{scores[name]:.4f}   fit {able[name].fit_times.mean():.3f} s"
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", size="small")
    return canvas.finished(ax, f"{canvas.label(metric)}, with 95% interval")


def _list(
    ax: "canvas.Axes | None", names: list[Any], pitch: float, width: float = 5
) -> canvas.Axes:
    """Axes with a row for each name, the first at the top."""
    texts = [canvas.label(name, 44) for name in names]
    height = min(1 + pitch * max(len(texts), 3), _MAX_INCHES)
    ax = canvas.axes(ax, width + 0.085 * max(map(len, texts)), height)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
