from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf.tree.structure import Splits

class Walker:
    def __init__(self, tree: Splits) -> None: ...
    def walk(self, X: Matrix, leaves: Array, start: int, stop: int) -> bool: ...
