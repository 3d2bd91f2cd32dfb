"""What linear models share. To predict, all they need is `coef_` and `intercept_`."""

from bisect import bisect_left
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier, Training, _codes_among, class_weights
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import FLOAT32, FLOAT64, Csr, Matrix
from fastclf._core.state import expect
from fastclf._core.threads import for_rows

if TYPE_CHECKING:
    from fastclf.linear import _columns, _predict
else:
    _columns = Kernel("fastclf.linear._columns")
    _predict = Kernel("fastclf.linear._predict")

SCORES, CODES, PROBABILITIES, SOFTMAX = range(4)


def row_work(X: Matrix, n_classes: int) -> float:
    """Rough nanoseconds to score one row."""
    if isinstance(X, np.ndarray):
        return 5 + 2 * n_classes + X.shape[1] * (0.1 + 0.03 * n_classes)
    return 10 + 2 * n_classes + len(X.values) / X.shape[0] * (1 + 0.3 * n_classes)


def against_the_rest(weights: list[float]) -> tuple[range, list[tuple[float, float]]]:
    """Each problem's positive class, and the weights of its negative and positive rows."""
    if len(weights) == 2:
        return range(1, 2), [(weights[0], weights[1])]
    return range(len(weights)), [(1.0, weight) for weight in weights]


def log_softmax(scores: Array) -> Array:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


class LinearClassifier(Classifier):
    """Scores are `X @ coef_.T + intercept_`: one per class, or a single one for two classes."""

    coef_: Any
    intercept_: Array
    n_jobs: int | None

    def decision_function(self, X: Any) -> Array:
        """Each class's score. With two classes, one score that is positive for `classes_[1]`."""
        scores = self._compute(X, SCORES)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score, and the first of them in a tie."""
        codes = self._compute(X, CODES)
        classes = self.classes_
        # On narrow rows, a second array of labels would cost as much as the scores.
        is_large = len(codes) > 10_000 and classes.dtype == codes.dtype
        if is_large and np.array_equal(classes, np.arange(len(classes))):
            return codes
        return classes.take(codes)

    def margin(self, X: Any, y: Any) -> Array:
        """Each row's distance to the nearest boundary of its class, negative on the wrong side.

        The smallest is the geometric margin of the data set.
        """
        scores = self._compute(X, SCORES).astype(FLOAT64, copy=False)
        codes = _codes_among(self.classes_, self._labels(y, len(scores)))
        coef = self._weights()[0].astype(FLOAT64)
        if len(coef) == 1:
            coef = np.vstack([np.zeros_like(coef), coef])
            scores = np.hstack([np.zeros_like(scores), scores])
        margins = np.empty(len(codes))
        for k in np.unique(codes):
            rows = codes == k
            own = scores[rows]
            leads = np.delete(own[:, [k]] - own, k, axis=1)
            lengths = np.delete(np.linalg.norm(coef - coef[k], axis=1), k)
            # Classes with equal weights have no boundary: a lead is infinite and a tie is 0.
            with np.errstate(divide="ignore"):
                margins[rows] = np.divide(leads, lengths, out=leads, where=leads != 0).min(axis=1)
        return margins

    def sparsify(self) -> Self:
        """Turn `coef_` into a scipy CSR matrix, which pickles smaller after an L1 penalty."""
        self._require_fitted()
        from scipy.sparse import csr_matrix

        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Turn `coef_` back into an array."""
        self._require_fitted()
        self.coef_ = self._weights()[0]
        self._cache = {}
        return self

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any = None, **known: Any
    ) -> Training:
        # Only training needs rows; prediction reads either order. `self` is `fitting`'s copy.
        vars(self)["_needs_row_major"] = True
        data = self._training(X, y, sample_weight, class_weight, **known)
        del vars(self)["_needs_row_major"]
        if len(self.classes_) < 2:
            raise ValueError(
                f"Training needs two or more classes, but got 1 class: {self.classes_.tolist()}."
            )
        # Sorting every row would cost several epochs, and only repeats do harm.
        if isinstance(data.X, Csr) and _columns.has_repeats(data.X):
            data.X = data.X.canonical()
        return data

    def _weighted(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        class_weight: Any,
        by_weight: bool = False,
        **known: Any,
    ) -> tuple[Training, list[float]]:
        """The data, and apart from it the class weights, which differ between the problems.

        "balanced" counts rows, or with `by_weight` adds up their weights.
        """
        data = self._checked(X, y, sample_weight, **known)
        if class_weight is None:
            return data, [1.0] * len(self.classes_)
        counted = data.weights if by_weight else None
        by_class = class_weights(class_weight, self.classes_, data.y, counted)
        if not by_class.all():
            kept = dict(zip(self.classes_.tolist(), np.sign(by_class), strict=True))
            data = data.class_weighted(kept, self.classes_)
        return data, by_class.tolist()

    def _weights(self) -> tuple[Array, Array]:
        """`coef_` and `intercept_` as kernels take them. Users may have assigned either."""
        coef = self.coef_
        if type(coef) is not np.ndarray or coef.dtype not in (FLOAT64, FLOAT32):
            coef = self._converted(coef)
        intercept = np.ascontiguousarray(self.intercept_, coef.dtype)
        n = len(self.classes_)
        n = 1 if n == 2 else n
        if coef.shape != (n, self._schema.n_columns) or intercept.shape != (n,):
            raise ValueError(
                f"coef_ and intercept_ must have the shapes {(n, self._schema.n_columns)} and "
                f"{(n,)}, but have {coef.shape} and {intercept.shape}."
            )
        return coef, intercept

    def _check_state(self) -> None:
        super()._check_state()
        expect(len(self.classes_) > 1, "classes_")
        expect(np.shape(self.coef_) == (len(self.intercept_), self.n_features_in_), "coef_")

    def _converted(self, coef: Any) -> Array:
        if not hasattr(coef, "toarray"):
            array = np.asarray(coef)
            return np.asarray(array, FLOAT32 if array.dtype == FLOAT32 else FLOAT64)
        if self._cache.get("sparse") is not coef:
            self._cache.update(dense=self._converted(coef.toarray()), sparse=coef)
        return self._cache["dense"]

    def _compute(self, X: Any, output: int) -> Array:
        matrix = self._encode(X)
        coef, intercept = self._weights()
        n_rows, n = matrix.shape[0], len(coef)
        if output == CODES:
            out = np.empty(n_rows, np.int64)
        else:
            width = n if output == SCORES else len(self.classes_)
            out = np.empty((n_rows, width), np.promote_types(matrix.dtype, coef.dtype))
        task = partial(_predict.predict, matrix, coef, intercept, output, out)
        if n_rows == 1:
            is_finite = task(0, 1)
        else:
            is_finite = all(for_rows(task, n_rows, row_work(matrix, n), self.n_jobs))
        if not is_finite:
            self._require_finite(matrix)
            row = bisect_left(range(n_rows), True, key=lambda last: not task(0, last + 1))
            raise ValueError(
                f"A score overflows in row {row}: X or coef_ holds values that are too large."
            )
        return out
