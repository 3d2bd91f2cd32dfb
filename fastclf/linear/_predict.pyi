from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix

def predict(
    X: Matrix, coef: Array, intercept: Array, output: int, out: Array, start: int, stop: int
) -> bool: ...
