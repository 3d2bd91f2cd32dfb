"""The baseline that every real model must beat."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier
from fastclf._core.estimator import fitting
from fastclf._core.matrix import Matrix
from fastclf._core.params import RANDOM_STATE, Rule, one_of, param, seed_from
from fastclf._core.schema import Schema
from fastclf._core.table import as_table, is_named, row_count
from fastclf.exceptions import InvalidParameterError


@dataclass(eq=False, repr=False)
class DummyClassifier(Classifier):
    """Predicts without looking at X, which may be anything that has rows.

    `strategy` is "prior" or "most_frequent" (the commonest class, with the class shares or with
    certainty as its probabilities), "stratified" or "uniform" (random classes, drawn by their
    shares or evenly), or "constant" (the class `constant`).
    """

    _takes_missing = True
    _reads_values = False

    _: KW_ONLY
    strategy: str = param(
        "prior", one_of("prior", "most_frequent", "stratified", "uniform", "constant")
    )
    random_state: Any = param(None, RANDOM_STATE)
    constant: Any = param(None, Rule("one label", lambda value: np.size(value) == 1))

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Count the classes."""
        data = self._training(X, y, sample_weight)
        totals = np.bincount(data.y, data.weights)
        self.class_prior_ = totals / totals.sum()
        self.n_classes_ = len(totals)
        self.n_outputs_ = 1
        self._choice = self._constant_code() if self.strategy == "constant" else totals.argmax()
        return self

    def predict(self, X: Any) -> Array:
        """One label per row."""
        codes = self._draw(X)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Array:
        """One row per row of X, with a column per class."""
        codes = self._draw(X)
        probabilities = np.zeros((len(codes), self.n_classes_))
        if self.strategy == "prior":
            probabilities[:] = self.class_prior_
        elif self.strategy == "uniform":
            probabilities[:] = 1 / self.n_classes_
        else:
            probabilities[np.arange(len(codes)), codes] = 1
        return probabilities

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _draw(self, X: Any) -> Array:
        self._require_fitted()
        if self.strategy not in ("stratified", "uniform"):
            return np.full(row_count(X), self._choice)
        shares = self.class_prior_ if self.strategy == "stratified" else None
        generator = np.random.default_rng(seed_from(self.random_state))
        return generator.choice(self.n_classes_, row_count(X), p=shares)

    def _constant_code(self) -> int:
        labels, constant = self.classes_.tolist(), np.ravel(self.constant).tolist()[0]
        if constant not in labels:
            raise InvalidParameterError(
                f"The 'constant' parameter of DummyClassifier must be one of the classes {labels}. "
                f"Got {constant!r}."
            )
        return labels.index(constant)

    def _learn_columns(self, X: Any) -> Matrix:
        """Only the shape and names are read."""
        if is_named(X):
            table = as_table(X)
            self._schema = Schema(table.shape[1], table.names)
        else:
            shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
            self._schema = Schema(shape[1] if len(shape) > 1 else 1)
        self.n_features_in_ = self._schema.n_columns
        if not row_count(X):
            raise ValueError("X has 0 samples while a minimum of 1 is required.")
        return np.empty((row_count(X), 0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.no_validation = tags.classifier_tags.poor_score = True
        return tags
