"""Looks inside pipelines, searches and other wrappers, of any library."""

from typing import Any


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def unwrapped(model: Any) -> Any:
    """The model or pipeline within any wrappers: the fitted copy, where there is one."""
    if hasattr(model, "estimators_"):
        return model  # an ensemble's `estimator_` is only the pattern for its members
    for name in "best_estimator_", "estimator_":
        if hasattr(model, name):
            return unwrapped(getattr(model, name))
    inner = getattr(model, "estimator", None)
    is_wrapper = inner is not None and "estimator" in model.get_params(deep=False)
    return unwrapped(inner) if is_wrapper else model


def stages(model: Any) -> list[Any]:
    """What a row passes through: the first sees the input, and the last is the model itself."""
    model = unwrapped(model)
    steps = [step for _, step in getattr(model, "steps", ()) if not is_skipped(step)]
    return [stage for step in steps for stage in stages(step)] or [model]
