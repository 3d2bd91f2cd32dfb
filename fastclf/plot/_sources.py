"""Finds what to draw in the things that users pass."""

from typing import Any

from fastclf.model_selection.comparison import Comparison


def innermost(model: Any) -> tuple[Any, Any]:
    """The model within pipelines, searches and wrappers, and the names of its columns or None."""
    names = None
    while True:
        if isinstance(model, Comparison):
            model = model.best_
        elif hasattr(model, "steps"):
            names = _names_after(model.steps[:-1], names)
            model = model.steps[-1][1]
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "estimator_") and not hasattr(model, "estimators_"):
            model = model.estimator_  # An ensemble's is only the pattern for its members.
        else:
            return model, getattr(model, "feature_names_in_", names)


def _names_after(steps: list[tuple[str, Any]], names: Any) -> Any:
    for _, step in steps:
        if step not in (None, "passthrough"):
            if not hasattr(step, "get_feature_names_out"):
                return None
            names = step.get_feature_names_out(names)
    return names


def check_form(plot: str, is_known: bool, forms: str) -> None:
    if not is_known:
        raise TypeError(f"{plot} takes {forms}.")


def refuse_options(source: Any, **options: Any) -> None:
    """For options that would have no effect on a finished result."""
    for name, value in options.items():
        if value is not None:
            raise TypeError(f"{name} does not apply when drawing a {type(source).__name__}.")
