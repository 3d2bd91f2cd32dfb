"""Scores over the values of one parameter: read from a fitted search, and drawn."""

from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastclf._scoring import as_scorer
from fastclf.neighbors import KNeighborsClassifierCV
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import refuse_options
from fastclf.tree import DecisionTreeClassifierCV

_MAX_MARKED = 40
_MAX_BANDS = 4


class Line(NamedTuple):
    name: str
    values: list[Any]
    scores: Any
    errors: Any


@dataclass
class Sweep:
    parameter: str
    metric: str
    lines: list[Line]
    chosen: list[Any] = field(default_factory=list)  # at most one value, which may be None
    is_joined: bool = True


def recorded_sweep(model: Any, param_name: str | None, scoring: Any) -> Sweep:
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    if hasattr(model, "cv_results_"):
        return _of_search(model, param_name, scoring)
    if not isinstance(model, (DecisionTreeClassifierCV, KNeighborsClassifierCV)):
        raise TypeError(
            f"This {type(model).__name__} has recorded no scores. Pass a fitted search, "
            "or X, y, param_name and param_range."
        )
    model._require_fitted()
    sweep = _of_tree(model) if isinstance(model, DecisionTreeClassifierCV) else _of_knn(model)
    refuse_options(
        model, scoring=scoring, param_name=None if param_name == sweep.parameter else param_name
    )
    return sweep


def _of_tree(model: DecisionTreeClassifierCV) -> Sweep:
    scoring = (
        np.asarray(model.cost)
        if model.scoring is None and model.cost is not None
        else model.scoring
    )
    line = Line("held out", model.ccp_alphas_.tolist(), model.cv_scores_, model.cv_standard_errors_)
    return Sweep("ccp_alpha", as_scorer(scoring, model.classes_).name, [line], [model.ccp_alpha_])


def _of_knn(model: KNeighborsClassifierCV) -> Sweep:
    n_ks = model.cv_scores_.shape[-1]
    ks = np.ravel(range(1, n_ks + 1) if model.n_neighbors is None else model.n_neighbors).tolist()
    varied = [values for values in (model.metric, model.weights) if not isinstance(values, str)]
    tables = (table.reshape(-1, n_ks) for table in (model.cv_scores_, model.cv_standard_errors_))
    lines = [
        Line(", ".join(names) or "held out", ks, scores, errors)
        for names, scores, errors in zip(product(*varied), *tables, strict=True)
    ]
    metric = as_scorer(model.scoring, model.classes_).name
    return Sweep("n_neighbors", metric, lines, [model.n_neighbors_])


def _of_search(search: Any, name: str | None, metric: Any) -> Sweep:
    results = search.cv_results_
    candidates = results["params"]
    recorded = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    key = metric or (search.refit if search.refit in recorded else recorded[0])
    if key not in recorded and not (isinstance(metric, str) and metric == search.scoring):
        raise ValueError(f"The search recorded no {metric!r}, only {recorded}.")
    key = key if key in recorded else "score"
    counts = {
        parameter: len({repr(other[parameter]) for other in candidates if parameter in other})
        for parameter in {parameter: None for candidate in candidates for parameter in candidate}
    }
    name = name or max(counts, key=counts.__getitem__, default="")
    if name not in counts:
        raise ValueError(f"The search did not vary {name!r}, only {list(counts)}.")

    groups: dict[str, list[int]] = {}
    for i, candidate in enumerate(candidates):
        if name in candidate:
            others = [
                f"{k}={_text(v)}" for k, v in candidate.items() if k != name and counts[k] > 1
            ]
            groups.setdefault(", ".join(others) or "held out", []).append(i)
    # A random search repeats no setting of the other parameters, so it has no lines to follow.
    is_joined = len(groups) <= canvas.DISTINCT_COLOURS and max(map(len, groups.values())) > 1
    if not is_joined:
        groups = {"held out": [i for rows in groups.values() for i in rows]}

    def line(title: str, side: str, rows: list[int]) -> Line:
        errors = results[f"std_{side}_{key}"][rows] / np.sqrt(max(search.n_splits_ - 1, 1))
        values = [candidates[i][name] for i in rows]
        return Line(title, values, results[f"mean_{side}_{key}"][rows], errors)

    lines = [line(title, "test", rows) for title, rows in groups.items()]
    if len(groups) == 1 and f"mean_train_{key}" in results:
        lines.insert(0, line("training", "train", *groups.values()))
    best = getattr(search, "best_params_", {})
    metric = search.scoring if isinstance(search.scoring, str) else key
    return Sweep(name, metric, lines, [best[name]] if name in best else [], is_joined)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def draw(sweep: Sweep, ax: "canvas.Axes | None") -> canvas.Axes:
    names = [canvas.label(line.name, 50) for line in sweep.lines]
    is_beside = len(names) > _MAX_BANDS
    ax = canvas.axes(ax, 6.4 + is_beside * canvas.legend_width(names))
    values = [value for line in sweep.lines for value in line.values]
    is_numeric = all(map(_is_number, values))
    levels = {} if is_numeric else {repr(value): value for value in values}
    if is_numeric:
        _scale(ax, np.array(values, float))
    else:
        texts = [canvas.label(_text(value), 24) for value in levels.values()]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"}
        ax.set_xticks(range(len(texts)), texts, **(slant if len("".join(texts)) > 50 else {}))

    def place(value: Any) -> float:
        return float(value) if is_numeric else list(levels).index(repr(value))

    for name, line in zip(names, sweep.lines, strict=True):
        x = np.array([place(value) for value in line.values])
        x, scores, errors = np.array([x, line.scores, line.errors])[:, x.argsort(kind="stable")]
        marker = "o" if len(x) <= _MAX_MARKED or not sweep.is_joined else ""
        (drawn,) = ax.plot(x, scores, marker + "-" * sweep.is_joined, markersize=4, label=name)
        if not sweep.is_joined:
            ax.vlines(x, scores - errors, scores + errors, drawn.get_color(), alpha=0.4)
        elif not is_beside:
            band = (x, scores - errors, scores + errors)
            ax.fill_between(*band, color=drawn.get_color(), alpha=0.18, linewidth=0)
    for value in sweep.chosen:
        text = f"chosen: {canvas.label(_text(value))}"
        ax.axvline(place(value), color=canvas.GREY, linestyle="--", linewidth=1, label=text)
    if is_beside:
        canvas.legend_beside(ax)
    else:
        ax.legend(fontsize="small")
    ax.grid(alpha=0.3)
    return canvas.finished(ax, canvas.label(sweep.parameter, 60), canvas.label(sweep.metric))


def _scale(ax: canvas.Axes, values: Any) -> None:
    """Logarithmic where most values would crowd at the left edge."""
    positive = np.unique(values[values > 0])
    if len(positive) > 2 and values.min() >= 0 and np.median(positive) < 0.15 * positive[-1]:
        if values.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.4)
    elif (values == values.round()).all():
        ticks = canvas.matplotlib_part("ticker").MaxNLocator(integer=True, steps=[1, 2, 5, 10])
        ax.xaxis.set_major_locator(ticks)
