from collections.abc import Sequence

from fastclf._core.arrays import Array
from fastclf.ensemble.binning import Bins
from fastclf.tree.structure import Splits

class Sieve:
    def __init__(
        self,
        trees: Sequence[Splits],
        bins: Bins,
        slots: Array,
        cuts: Array,
    ) -> None: ...
    def add(self, codes: Array, out: Array, first: int, last: int) -> None: ...

class Lookout:
    @staticmethod
    def suits(
        most_nodes: int, n_trees: int, n_outputs: int, n_bins: int, n_columns: int
    ) -> bool: ...
    def __init__(
        self, sieve: Sieve, bins: Bins, fans: Array, baseline: Array, n_columns: int
    ) -> None: ...
    def answer(self, X: object, wanted: int, classes: Array) -> Array | None: ...
