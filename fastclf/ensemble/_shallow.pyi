from collections.abc import Sequence

from fastclf._core.arrays import Array
from fastclf.ensemble.binning import Bins
from fastclf.tree.structure import Splits

class Sieve:
    def __init__(
        self,
        trees: Sequence[Splits],
        values: Sequence[Array],
        bins: Bins,
        slots: Array,
        cuts: Array,
    ) -> None: ...
    def add(
        self, codes: Array, out: Array, first: int, last: int, start: int, stop: int
    ) -> None: ...
