from fastclf._core.arrays import Array
from fastclf._core.threads import Job
from fastclf.linear.convex import Problem, Rows

def solve(
    problem: Problem,
    rows: Rows,
    weights: Array,
    multipliers: Array,
    seed: int,
    max_passes: float,
    job: Job,
) -> tuple[int, bool]: ...
