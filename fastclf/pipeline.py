"""Transformers and a model, fitted and used as one estimator."""

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Self, TypeVar, cast

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator, is_estimator
from fastclf._core.meta import available_if
from fastclf._core.params import NONE, VERBOSE, param
from fastclf._core.rows import take
from fastclf._core.table import row_count
from fastclf._core.threads import Job
from fastclf._labels import as_weights
from fastclf._parts import is_skipped
from fastclf.exceptions import InvalidParameterError

__all__ = ["Pipeline", "make_pipeline"]

Method = TypeVar("Method", bound=Callable[..., Any])


def _if_last_step_has(name: str) -> Callable[[Method], Method]:
    """Hide a method, as callers choose by `hasattr`. A "passthrough" can only transform."""

    def check(pipeline: "Pipeline") -> None:
        last = pipeline.steps[-1][1]
        if not (name.endswith("transform") and is_skipped(last)):
            getattr(last, name)

    return available_if(check)


class _NamedSteps(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(eq=False, repr=False)
class Pipeline(Estimator):
    """Passes X through transformers and then to the last step.

    `steps` is a list of `(name, estimator)` pairs, where "passthrough" or None skips a step. They
    are fitted in place. `name__parameter` reaches a step's parameter in `set_params` and its
    argument in `fit`. `verbose` shows a progress bar. `transform_input` and `memory` must be None.
    """

    steps: list[tuple[str, Any]]
    _: KW_ONLY
    transform_input: None = param(None, NONE)
    memory: None = param(None, NONE)
    verbose: bool = param(False, VERBOSE)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit each step on the output of the one before. A failure leaves them all as they were.

        `sample_weight` goes to every step that takes it, and no step sees a row of weight zero.
        """
        self._fit(X, y, sample_weight, params, transform=False)
        return self

    @_if_last_step_has("transform")
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """`fit`, and return the last step's output."""
        return self._fit(X, y, sample_weight, params, transform=True)

    @_if_last_step_has("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Array:
        """Fit the transformers, and return the last step's `fit_predict`."""
        self._check_params()
        name, last = self.steps[-1]
        own = self._by_step(params)[name]
        rest = {key: value for key, value in params.items() if not key.startswith(f"{name}__")}
        head = Pipeline([*self.steps[:-1], (name, None)])
        with _restored_on_failure(self):
            return last.fit_predict(head.fit_transform(X, y, **rest), y, **own)

    @_if_last_step_has("predict")
    def predict(self, X: Any, **params: Any) -> Array:
        """The last step's labels for the transformed X."""
        return self.steps[-1][1].predict(self._prepare(X), **params)

    @_if_last_step_has("predict_proba")
    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The last step's probabilities for the transformed X."""
        return self.steps[-1][1].predict_proba(self._prepare(X), **params)

    @_if_last_step_has("predict_log_proba")
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The last step's log-probabilities for the transformed X."""
        return self.steps[-1][1].predict_log_proba(self._prepare(X), **params)

    @_if_last_step_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        """The last step's scores for the transformed X."""
        return self.steps[-1][1].decision_function(self._prepare(X))

    @_if_last_step_has("score_samples")
    def score_samples(self, X: Any) -> Array:
        """The last step's `score_samples` for the transformed X."""
        return self.steps[-1][1].score_samples(self._prepare(X))

    @_if_last_step_has("score")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The last step's score on the transformed X."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.steps[-1][1].score(self._prepare(X), y, **weighted)

    @_if_last_step_has("transform")
    def transform(self, X: Any) -> Any:
        """X after every step."""
        X, last = self._prepare(X), self.steps[-1][1]
        return X if is_skipped(last) else last.transform(X)

    @_if_last_step_has("inverse_transform")
    def inverse_transform(self, X: Any) -> Any:
        """Undo every step, from the last to the first."""
        for step in reversed(self._active()):
            X = step.inverse_transform(X)
        return X

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives. Use `pipeline[:-1]` before a model."""
        for step in self._active():
            input_features = step.get_feature_names_out(input_features)
        return input_features

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that every transformer returns."""
        for step in self._active():
            if hasattr(step, "transform"):
                step.set_output(transform=transform)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also the steps and theirs."""
        return (self._named() if deep else {}) | super().get_params(deep)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, a step's too, or replace a step by its name."""
        self.steps = params.pop("steps", self.steps)
        if params.keys() & self._named().keys():
            self.steps = [(name, params.pop(name, step)) for name, step in self.steps]
        return super().set_params(**params)

    @property
    def named_steps(self) -> Any:
        """The steps by name, as keys or attributes."""
        return _NamedSteps(self.steps)

    @property
    def classes_(self) -> Array:
        return self.steps[-1][1].classes_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return next(iter(self._active()), cast(Any, None)).n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return next(iter(self._active()), cast(Any, None)).feature_names_in_

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, key: int | str | slice) -> Any:
        """A step by position or name, or a pipeline that shares a slice of the steps."""
        if isinstance(key, slice):
            if key.step not in (None, 1):
                raise ValueError("Pipeline slicing only supports a step of 1.")
            return type(self)(self.steps[key], verbose=self.verbose)
        return self.named_steps[key] if isinstance(key, str) else self.steps[key][1]

    def _last_step_and_input(self, X: Any) -> tuple[Any, Any]:
        """For callers that ask the model for several outputs, and want to transform only once."""
        return self.steps[-1][1], self._prepare(X)

    def _prepare(self, X: Any) -> Any:
        for _, step in self.steps[:-1]:
            if not is_skipped(step):
                X = step.transform(X)
        return X

    def _fit(self, X: Any, y: Any, weights: Any, params: dict[str, Any], transform: bool) -> Any:
        self._check_params()
        everything = X
        if weights is not None:
            weights = as_weights(weights, row_count(X))
            if not weights.all():
                X, y, params = _without_absent_rows(X, y, params, weights)
                weights = weights[weights > 0]
        is_whole = X is everything
        arguments = self._by_step(params, weights)
        bar = "Pipeline" if self.verbose else None
        with _restored_on_failure(self), Job(None, bar, len(self)) as job:
            for number, (name, step) in enumerate(self.steps, 1):
                job.advance(0, name)
                if is_skipped(step):
                    pass
                elif number == len(self) and not (transform and is_whole):
                    step.fit(X, y, **arguments[name])
                elif hasattr(step, "fit_transform"):
                    X = step.fit_transform(X, y, **arguments[name])
                else:
                    X = step.fit(X, y, **arguments[name]).transform(X)
                job.advance()
            return self.transform(everything) if transform and not is_whole else X

    def _by_step(self, params: dict[str, Any], weights: Any = None) -> dict[str, dict[str, Any]]:
        arguments: dict[str, dict[str, Any]] = {name: {} for name, _ in self.steps}
        for name, step in self.steps if weights is not None else ():
            is_model = not (is_skipped(step) or hasattr(step, "transform"))
            if not is_skipped(step) and _takes_weights(step.__class__, is_model):
                arguments[name]["sample_weight"] = weights
            elif is_model and (weights != 1).any():
                raise TypeError(f"sample_weight was given, but step {name!r} does not take it.")
        for key, value in params.items():
            name, _, inner = key.partition("__")
            if not inner or name not in arguments:
                raise ValueError(
                    f"Pipeline.fit does not accept {key!r}. Pass a step's argument as "
                    f"step__argument, where the steps are: {', '.join(arguments)}."
                )
            arguments[name][inner] = value
        return arguments

    def _active(self) -> list[Any]:
        return [step for _, step in self.steps if not is_skipped(step)]

    def _named(self) -> dict[str, Any]:
        try:
            return dict(self.steps)
        except (TypeError, ValueError):
            return {}  # `fit` says what is wrong

    def _parts(self) -> dict[str, Any]:
        return {name: step for name, step in self._named().items() if is_estimator(step)}

    def _check_params(self) -> None:
        super()._check_params()
        if not (named := self._named()) or len(named) != len(self.steps):
            raise InvalidParameterError(
                "The 'steps' parameter of Pipeline must be a list of (name, estimator) pairs with "
                f"distinct names. Got {self.steps!r}."
            )
        for number, (name, step) in enumerate(self.steps, 1):
            if not isinstance(name, str) or "__" in name or name in self._defaults():
                raise InvalidParameterError(
                    f"A step cannot be named {name!r}: names are text without '__', "
                    "and differ from Pipeline's parameters."
                )
            if isinstance(step, type):
                raise TypeError(f"Step {name!r} is a class. Write {step.__name__}() instead.")
            for method in ("fit",) if number == len(self) else ("fit", "transform"):
                if not (is_skipped(step) or hasattr(step, method)):
                    raise TypeError(
                        f"Step {name!r} must have `{method}` or be 'passthrough'. Got {step!r}."
                    )

    def __sklearn_is_fitted__(self) -> bool:
        for last in self._active()[-1:]:
            if hasattr(last, "__sklearn_is_fitted__"):
                return last.__sklearn_is_fitted__()
            return any(name.endswith("_") and not name.startswith("__") for name in vars(last))
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        steps = [step for step in self._parts().values() if hasattr(step, "__sklearn_tags__")]
        if steps:
            each = [step.__sklearn_tags__() for step in steps]
            tags = copy.deepcopy(each[-1])
            tags.input_tags = copy.copy(each[0].input_tags)
            tags.input_tags.sparse = all(step.input_tags.sparse for step in each)
            tags.requires_fit = any(step.requires_fit for step in each)
        return tags


def make_pipeline(
    *steps: Any, memory: None = None, transform_input: None = None, verbose: bool = False
) -> Pipeline:
    """A `Pipeline` whose steps are named after their classes, in lower case."""
    names = [step if isinstance(step, str) else type(step).__name__.lower() for step in steps]
    counts = Counter(names)
    numbered = [
        name if counts[name] == 1 else f"{name}-{names[: i + 1].count(name)}"
        for i, name in enumerate(names)
    ]
    pairs = list(zip(numbered, steps, strict=True))
    return Pipeline(pairs, memory=memory, transform_input=transform_input, verbose=verbose)


@cache
def _takes_weights(kind: Any, is_model: bool) -> bool:
    """A model that wraps another, such as a search, passes them on through `**params`."""
    parameters = inspect.signature(kind.fit).parameters
    passes_on = is_model and any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return "sample_weight" in parameters or passes_on


def _without_absent_rows(
    X: Any, y: Any, params: dict[str, Any], weights: Array
) -> tuple[Any, Any, dict[str, Any]]:
    rows = np.flatnonzero(weights)
    if y is not None and len(y) != len(weights):
        raise ValueError(f"X has {len(weights)} rows, but y has {len(y)} labels.")

    def cut(value: Any) -> Any:
        is_array = isinstance(value, list) or getattr(value, "ndim", 0) > 0
        return take(value, rows) if is_array and row_count(value) == len(weights) else value

    labels = None if y is None else take(y, rows)
    return take(X, rows), labels, {key: cut(value) for key, value in params.items()}


@contextmanager
def _restored_on_failure(pipeline: Pipeline) -> Iterator[None]:
    """Steps are fitted in place, as callers hold them, so a failure has to be undone."""
    saved = [(part, _state(part)) for part in _estimators_in(pipeline)]
    try:
        yield
    except BaseException:
        for part, state in saved:
            part.__dict__ = state
        raise


def _estimators_in(part: Any) -> Iterator[Any]:
    if isinstance(part, (list, tuple)):
        for item in part:
            yield from _estimators_in(item)
    elif hasattr(part, "fit") and hasattr(part, "__dict__") and not isinstance(part, type):
        yield part
        for name in ("steps", "transformer_list"):
            yield from _estimators_in(getattr(part, name, None))


def _state(part: Any) -> dict[str, Any]:
    # Only a warm start writes into fitted arrays, and ours never do.
    writes = getattr(part, "warm_start", False) and not isinstance(part, Estimator)
    return copy.deepcopy(vars(part)) if writes else dict(vars(part))
