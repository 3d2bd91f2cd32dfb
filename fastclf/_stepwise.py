"""Fits a pipeline's transformers on rows that come in parts: batches, or a cluster's partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from fastclf._core.estimator import clone
from fastclf.pipeline import Pipeline

Data = TypeVar("Data")


@dataclass
class Stepwise:
    """An unfitted copy of a model or pipeline, whose steps are then fitted in place."""

    model: Any
    transformers: list[Any]
    last: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        model = clone(model)
        *transformers, last = model._active() if isinstance(model, Pipeline) else [model]
        return cls(model, transformers, last)

    @property
    def learners(self) -> list[Any]:
        """The transformers that need a pass over the rows, and so need `partial_fit`."""
        return [step for step in self.transformers if not _needs_no_fit(step)]

    def transformed(
        self, data: Data, learn: Callable[[Any, Data], None], apply: Callable[[Any, Data], Data]
    ) -> Data:
        """`data` as the last step gets it. `learn(step, data)` shows a step all the parts."""
        for step in self.transformers:
            if _needs_no_fit(step):
                step.fit([""])
            else:
                learn(step, data)
                getattr(step, "_end_stream", bool)()
            data = apply(step, data)
        return data


def _needs_no_fit(step: Any) -> bool:
    return getattr(step, "_needs_no_fit", bool)()
