"""Finds what to draw in the things that users pass."""

from typing import Any

from fastclf._parts import stages
from fastclf.model_selection.comparison import Comparison


def model_and_names(source: Any) -> tuple[Any, Any]:
    """The model within a ranking, pipeline or wrapper, and the names of its columns or None."""
    *steps, model = stages(source.best_ if isinstance(source, Comparison) else source)
    names = None
    for step in steps:
        is_named = hasattr(step, "get_feature_names_out")
        names = step.get_feature_names_out(names) if is_named else None
        if not is_named:
            break
    return model, getattr(model, "feature_names_in_", names)


def check_form(plot: str, is_known: bool, forms: str) -> None:
    if not is_known:
        raise TypeError(f"{plot} takes {forms}.")


def refuse_options(source: Any, **options: Any) -> None:
    """For options that would have no effect on a finished result."""
    for name, value in options.items():
        if value is not None:
            raise TypeError(f"{name} does not apply when drawing a {type(source).__name__}.")
