from fastclf._core.arrays import Array
from fastclf._core.threads import Job

class Scores:
    def __init__(
        self,
        codes: Array,
        y: Array,
        weights: Array | None,
        scores: Array,
        losses: Array,
        is_binary: bool,
        n_training: int,
        first_row: int,
    ) -> None: ...
    def transpose(self, start: int, stop: int) -> None: ...
    def begin_round(self, scores_loss: bool, first: int, last: int) -> None: ...

class Shard:
    pointer: int
    def __init__(
        self, scores: Scores, group_bins: Array, n_parts: int, max_leaves: int, job: Job
    ) -> None: ...
    def begin_tree(self, output: int, subsample: float, seed: int) -> Array: ...
    def histogram(self, node: int, scales: dict[str, float]) -> Array: ...
    def divide(self, packed_fork: bytes) -> None: ...
    def end_tree(self, values: Array) -> None: ...
