from collections.abc import Sequence

from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf.tree.structure import Splits

class Walk:
    block_rows: int
    def __init__(
        self,
        trees: Sequence[Splits],
        outputs: Sequence[tuple[Array, Array, int]],
        width: int,
        used: Array,
        slots: Array,
        n_codes: Array,
        is_float32: bool,
    ) -> None: ...
    def add(self, X: Matrix, out: Array, first: int, last: int, start: int, stop: int) -> bool: ...
