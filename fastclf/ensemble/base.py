"""What forests and boosting share."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier, Training
from fastclf._core.matrix import Matrix
from fastclf._core.state import expect
from fastclf.ensemble.binning import MAX_BINS
from fastclf.ensemble.predictor import CHANCES, LABELS, SUMS, Predictor, finish

MAX_BINS_RULE = p.Rule(
    f"an integer from 2 to {MAX_BINS}", lambda v: p.is_integer(v) and 2 <= v <= MAX_BINS
)


class Ensemble(Classifier):
    """A sum of binary trees."""

    _takes_missing = True
    _takes_categories = True
    _predicts_likeliest = True
    _averages: ClassVar[bool]  # the trees' shares of classes; otherwise it adds up scores

    if TYPE_CHECKING:
        trees_: list[Any]

        @property
        def n_jobs(self) -> int | None: ...
        @property
        def warm_start(self) -> bool: ...
        def _new_predictor(self) -> Predictor: ...

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        return self._answer(X, LABELS)

    def predict_proba(self, X: Any) -> Array:
        """A forest's mean share of each class in the leaves, or the softmax of boosted scores."""
        return self._answer(X, CHANCES)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _resume(self, X: Any, y: Any, sample_weight: Any) -> tuple[list[Any], Training]:
        """The trees that `warm_start` keeps, and the data in their columns and classes."""
        if not (self.warm_start and "trees_" in vars(self)):
            return [], self._training(X, y, sample_weight)
        data = self._training(X, y, sample_weight, classes=self.classes_, known_columns=True)
        return self.trees_, data

    def _predictor(self) -> Predictor:
        if "predictor" not in self._cache:
            self._cache["predictor"] = self._new_predictor()
        return self._cache["predictor"]

    def _answer(self, X: Any, wanted: int) -> Array:
        try:
            shortcut = self._cache["shortcut"]
        except (AttributeError, KeyError):
            pass
        else:
            if (answer := shortcut(X, wanted, self.classes_)) is not None:
                return answer
        matrix, answer = self._encode(X), None
        if matrix.shape[0] == 1:
            if "one_row" not in self._cache:
                self._cache["one_row"] = self._predictor().for_one_row()
                if not self._schema.coded:  # Then floats are their own encoding.
                    self._cache["shortcut"] = self._cache["one_row"]
            answer = self._cache["one_row"](matrix, wanted, self.classes_)
        return self._finish(self._sums(matrix), wanted) if answer is None else answer

    def _sums(self, X: Matrix, last: int | None = None) -> Array:
        return self._add_trees(X, self._predictor().initial[None].repeat(X.shape[0], 0), 0, last)

    def _finish(self, sums: Array, wanted: int) -> Array:
        """`sums` are spoiled."""
        if wanted == SUMS:
            return sums
        found = finish(sums, wanted, len(self.trees_) * self._averages, self.n_jobs)
        return self.classes_.take(found) if wanted == LABELS else found

    def _add_trees(self, X: Matrix, out: Array, first: int = 0, last: int | None = None) -> Array:
        if not self._predictor().add(X, out, self.n_jobs, first, last):
            self._require_finite(X)
        return out

    def _check_state(self) -> None:
        super()._check_state()
        expect(type(self.trees_) is list and self.trees_, "trees_")
        for tree in self.trees_:
            expect(tree.node_count < 2**32 and tree.n_children.max() <= 2, "a tree")
