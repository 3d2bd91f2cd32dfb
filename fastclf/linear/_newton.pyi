from fastclf._core.arrays import Array
from fastclf._core.threads import Job
from fastclf.linear.convex import Columns, Problem

class Newton:
    def __init__(self, problem: Problem, columns: Columns, job: Job) -> None: ...
    def solve(
        self, weights: Array, multipliers: Array | None, tol: float, slack: float, max_iter: int
    ) -> tuple[int, bool]: ...
