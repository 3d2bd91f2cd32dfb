from collections.abc import Mapping, Sequence

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.threads import Job

class Descent:
    def __init__(
        self,
        plan: Mapping[str, float],
        data: Training,
        rows: Array,
        held_out: Array,
        labels: Sequence[int],
        class_weights: Sequence[tuple[float, float]],
        job: Job,
    ) -> None: ...
    def start_from(self, coef: Array, intercept: Array) -> None: ...
    def run(self) -> Array | None: ...
    def all_stopped(self) -> bool: ...
    def write(self, coef: Array, intercept: Array, averaged: bool) -> bool: ...
