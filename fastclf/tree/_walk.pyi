from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf.tree.structure import Tree

class Walker:
    def __init__(self, tree: Tree) -> None: ...
    def walk(self, X: Matrix, leaves: Array, start: int, stop: int) -> bool: ...
