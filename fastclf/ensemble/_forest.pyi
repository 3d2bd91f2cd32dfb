from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf._core.threads import Job
from fastclf.ensemble.binning import Bins
from fastclf.tree.columns import Kinds
from fastclf.tree.grow import Plan

def draw_counts(
    seed: int, n_rows: int, n_draws: int, cumulative_weights: Array | None, job: Job
) -> Array: ...

class Grower:
    def __init__(
        self,
        X: Matrix,
        y: Array,
        rows: Array,
        bins: Bins,
        codes: Array,
        kinds: Kinds,
        plan: Plan,
        max_draws: int,
        job: Job,
    ) -> None: ...
    def grow(self, counts: Array, units: Array, seed: int) -> dict[str, Array]: ...
