from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.matrix import Matrix
from fastclf._core.threads import Job
from fastclf.neural.layout import Layout
from fastclf.neural.optimiser import Optimiser, Plan

class Trainer:
    def __init__(
        self,
        layout: Layout,
        weights: Array,
        data: Training,
        optimiser: Optimiser,
        plan: Plan,
        job: Job,
    ) -> None: ...
    def begin(self, order: Array, rate: float, n_steps: int, seed: int) -> None: ...
    def work(self, worker: int, n_workers: int) -> None: ...
    def loss(self) -> float: ...

def predict(
    layout: Layout, weights: Array, X: Matrix, rows: Array, out: Array, start: int, stop: int
) -> bool: ...
