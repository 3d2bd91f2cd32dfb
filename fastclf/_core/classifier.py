"""What classifiers share: labels, weights and scoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator
from fastclf._core.matrix import Matrix, take_rows
from fastclf._core.params import real
from fastclf._core.state import expect
from fastclf._labels import as_labels, as_weights, codes_in, encode_labels
from fastclf.exceptions import DataConversionWarning, warn


@dataclass
class Training:
    """Checked training data, without its rows of weight zero."""

    X: Matrix
    y: Array  # int32 positions in `classes_`
    weights: Array | None  # float64, positive; sample weight times class weight
    rows: Array | None  # the caller's row numbers, if some were left out

    def take(self, kept: Array) -> "Training":
        """Only the rows at these positions."""
        weights = None if self.weights is None else self.weights[kept]
        rows = kept if self.rows is None else self.rows[kept]
        return Training(take_rows(self.X, kept), self.y[kept], weights, rows)

    def class_weighted(
        self, class_weight: Any, classes: Array, counts_rows: bool = False
    ) -> "Training":
        """With `class_weight` multiplied in, and without the rows that it makes weightless.

        With `counts_rows`, "balanced" ignores the sample weights, as scikit-learn's trees do.
        """
        if class_weight is None:
            return self
        counted = None if counts_rows else self.weights
        by_row = class_weights(class_weight, classes, self.y, counted)[self.y]
        weights = by_row if self.weights is None else self.weights * by_row
        if not weights.any():
            raise ValueError("class_weight leaves every row with a weight of zero.")
        data = Training(self.X, self.y, weights, self.rows)
        return data if weights.all() else data.take(np.flatnonzero(weights))


class Supervised(Estimator):
    """Learns from labels."""

    classes_: Array

    def _training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        class_weight: Any = None,
        *,
        classes: Array | None = None,
        known_columns: bool = False,
    ) -> Training:
        """Check the arguments of `fit` and set `classes_`.

        `partial_fit` fixes `classes` and, after its first call, has `known_columns`. The values
        of X are left for `_require_finite`, as a kernel can often check them on its way.
        """
        matrix = self._encode(X) if known_columns else self._learn_columns(X)
        labels = self._labels(y, matrix.shape[0])
        weights = as_weights(sample_weight, len(labels))
        rows = None
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            labels, weights = labels[rows], weights[rows]

        if classes is None:
            self.classes_, codes = encode_labels(labels)
        else:
            self.classes_, codes = classes, _codes_among(classes, labels)

        data = Training(matrix if rows is None else take_rows(matrix, rows), codes, weights, rows)
        return data.class_weighted(class_weight, self.classes_)

    def _labels(self, y: Any, n_rows: int) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = as_labels(y)
        if len(getattr(y, "shape", ())) == 2:
            warn(
                DataConversionWarning,
                "A column-vector y was passed when a 1d array was expected. It was flattened.",
            )
        if len(labels) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but y has {len(labels)} labels.")
        return labels

    def _require_finite(self, X: Matrix, rows: Array | None = None) -> None:
        """Raise, naming row and column, for infinity or for NaN that the model does not take."""
        self._schema.require_finite(X, self, rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Classifier(Supervised):
    if TYPE_CHECKING:

        def predict(self, X: Any) -> Array: ...

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows, by weight, that are predicted correctly."""
        from fastclf.metrics import accuracy_score

        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def _fixed_classes(self, classes: Any, is_first: bool) -> Array:
        """The classes of a `partial_fit`, which its first call fixes."""
        if classes is None:
            if is_first:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return self.classes_
        given = encode_labels(as_labels(classes, "classes"))[0]
        if not is_first and given.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes={given.tolist()} is not the same as on the last call to partial_fit, "
                f"{self.classes_.tolist()}."
            )
        return given if is_first else self.classes_

    def _check_state(self) -> None:
        super()._check_state()
        classes = self.classes_
        expect(isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes), "classes_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        return tags


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array | None) -> Array:
    """One weight per class. "balanced" gives every class that occurs the same total."""
    if not isinstance(class_weight, Mapping):
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    labels = classes.tolist()
    unknown = set(class_weight) - set(labels)
    # A fold may lack a class, so a stray key is an error only if some class has no weight.
    if unknown and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight has {unknown}, which is not among the classes {labels}.")
    for label, weight in class_weight.items():
        real(0).check(f"class_weight[{label!r}]", weight, "the classifier")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def _codes_among(classes: Array, labels: Array) -> Array:
    codes = codes_in(classes, labels)
    if codes.min() < 0:
        raise ValueError(
            f"y has the label {labels[codes < 0].tolist()[0]!r}, "
            f"which is not among the classes {classes.tolist()}."
        )
    return codes
