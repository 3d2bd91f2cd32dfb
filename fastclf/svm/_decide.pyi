from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf.svm.decisions import Terms
from fastclf.svm.kernels import Function, Rows

def prepare(
    X: Matrix, centre: Array | None, out: Matrix, norms: Array, start: int, stop: int
) -> None: ...
def decide(
    function: Function, vectors: Rows, queries: Rows, picks: Array, terms: Terms
) -> Array: ...
def vote(decisions: Array, n_classes: int, breaks_ties: bool) -> Array: ...
