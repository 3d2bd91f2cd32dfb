from fastclf.svm.dual import Cache, Problem, Settings
from fastclf.svm.kernels import Function, Rows

class Solver:
    gap: float
    n_steps: int
    is_done: bool
    n_panels: int
    work: float
    def __init__(
        self,
        function: Function,
        rows: Rows,
        problem: Problem,
        settings: Settings,
        cache: Cache | None,
    ) -> None: ...
    def multiply(self, start: int, stop: int) -> None: ...
    def advance(self, max_work: float) -> None: ...
    def intercept(self) -> float: ...
