from collections.abc import Callable, Sequence

from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf.ensemble.predictor import Output
from fastclf.tree.structure import Splits

class Walk:
    used: Array
    of_columns: Array
    n_codes: Array
    most_nodes: int
    n_nodes: int
    def __init__(
        self,
        trees: Sequence[Splits],
        output_of: Callable[[int], Output],
        initial: Array,
        averages: bool,
        n_columns: int,
    ) -> None: ...
    def prepare(self, X: Matrix) -> int: ...
    def add(self, X: Matrix, out: Array, first: int, last: int, start: int, stop: int) -> bool: ...
    def answer(self, X: object, wanted: int, classes: Array) -> Array | None: ...

def finish(
    sums: Array, n_averaged: int, wanted: int, out: Array, start: int, stop: int
) -> None: ...
