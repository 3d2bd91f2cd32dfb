"""The kinds of metric, and how each is summed up over folds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._folds import Folds
from fastclf.metrics._counts import ClassCounts, count_pairs


@dataclass
class HeldOut:
    """The truth about the test rows of all folds, in the order of `folds.rows`."""

    classes: Array
    folds: Folds
    true: Array  # positions in `classes`
    weights: Array | None

    @classmethod
    def of(cls, classes: Array, folds: Folds, codes: Array, weights: Array | None) -> "HeldOut":
        """From the codes and weights of all rows."""
        weights = None if weights is None else weights[folds.rows]
        return cls(classes, folds, codes[folds.rows], weights)

    def fold_sums(self, values: Array) -> Array:
        weighted = values if self.weights is None else values * self.weights
        return np.add.reduceat(weighted, self.folds.starts[:-1], dtype=np.float64)

    @cached_property
    def fold_weights(self) -> Array:
        return self.fold_sums(np.ones(len(self.true)))

    @cached_property
    def classes_per_fold(self) -> Array:
        pairs = np.unique(self.folds.numbers * len(self.classes) + self.true)
        return np.bincount(pairs // len(self.classes))

    @property
    def has_single_rows(self) -> bool:
        return len(self.folds) == len(self.true)

    def only(self, kept: Array) -> "HeldOut":
        """The entries where `kept` is true."""
        starts = Folds.from_numbers(self.folds.numbers[kept]).starts
        weights = None if self.weights is None else self.weights[kept]
        return HeldOut(self.classes, Folds(self.folds.rows[kept], starts), self.true[kept], weights)


class Summary(NamedTuple):
    """What candidates are compared by. Leading axes, if any, run over candidates."""

    score: Any
    standard_error: Any
    fold_scores: Array

    @classmethod
    def of(cls, fold_scores: Array, score: Any = None) -> "Summary":
        """`score` is the mean of the folds, unless it is given."""
        n_folds = fold_scores.shape[-1]
        error = fold_scores.std(-1) / np.sqrt(max(n_folds - 1, 1))
        return cls(fold_scores.mean(-1) if score is None else score, error, fold_scores)


@dataclass
class Scorer:
    """A metric, bound to the classes.

    `needs` names the output that it reads, one entry per held-out row: "labels" (positions in the
    classes), "probabilities" or "scores" (a column per class; probabilities serve as scores).
    With "model" it is the user's function, and the output is the value of that in each fold.
    """

    name: str
    needs: str
    is_loss: bool = field(default=False, kw_only=True)
    sign: int = field(default=1, kw_only=True)
    span: tuple[float, float] | None = field(default=(0, 1), kw_only=True)  # before the sign

    def fold_scores(self, held: HeldOut, output: Array) -> Array:
        raise NotImplementedError

    def overall(self, held: HeldOut, output: Array) -> float:
        """The metric of all folds together: pooled wherever that is sound."""
        return float(self.summary(held, output).score)

    def summary(self, held: HeldOut, output: Array) -> Summary:
        """The mean of the folds, as in scikit-learn, unless they are too small to be scored."""
        return _mean_of_folds(held, self.fold_scores(held, output))


@dataclass
class ModelScorer(Scorer):
    function: Callable[..., float]

    def fold_scores(self, held: HeldOut, output: Array) -> Array:
        return output


@dataclass
class RowMean(Scorer):
    """The mean of a value that each row has by itself."""

    of_rows: Callable[[Array, Array], Array]

    def fold_scores(self, held: HeldOut, output: Array) -> Array:
        return self.sign * held.fold_sums(self.of_rows(held.true, output)) / held.fold_weights

    def overall(self, held: HeldOut, output: Array) -> float:
        return self.sign * float(np.average(self.of_rows(held.true, output), weights=held.weights))


class LabelScorer(Scorer):
    """A metric that a confusion matrix settles."""

    def of_tables(self, classes: Array, tables: Array) -> Array:
        """The metric of each confusion matrix in the last two axes."""
        raise NotImplementedError

    def summary_of_tables(self, held: HeldOut, tables: Array) -> Summary:
        """`summary` from confusion matrices of the shape (..., fold, true, predicted)."""
        raise NotImplementedError


@dataclass
class CellMean(RowMean, LabelScorer):
    """The mean of a value that depends on the true and the predicted class: accuracy or cost."""

    def of_tables(self, classes: Array, tables: Array) -> Array:
        values = self.of_rows(*np.ogrid[: len(classes), : len(classes)])
        return self.sign * (tables * values).sum((-2, -1)) / tables.sum((-2, -1))

    def summary_of_tables(self, held: HeldOut, tables: Array) -> Summary:
        return _mean_of_folds(held, self.of_tables(held.classes, tables))


@dataclass
class Counted(LabelScorer):
    """A formula of the counts of each class. It is pooled if some fold lacks a class."""

    formula: Callable[[ClassCounts], Array]

    def of_tables(self, classes: Array, tables: Array) -> Array:
        return self.sign * self.formula(ClassCounts.from_table(classes, tables))

    def fold_scores(self, held: HeldOut, output: Array) -> Array:
        return self.sign * self.formula(_counts(held, output, held.folds.numbers))

    def overall(self, held: HeldOut, output: Array) -> float:
        return self.sign * float(self.formula(_counts(held, output, np.zeros_like(held.true)))[0])

    def summary(self, held: HeldOut, output: Array) -> Summary:
        return self._summary(held, _counts(held, output, held.folds.numbers))

    def summary_of_tables(self, held: HeldOut, tables: Array) -> Summary:
        return self._summary(held, ClassCounts.from_table(held.classes, tables))

    def _summary(self, held: HeldOut, counts: ClassCounts) -> Summary:
        n_folds = len(held.folds)
        fold_scores = self.sign * self.formula(counts)
        if n_folds == 1 or (held.classes_per_fold == len(held.classes)).all():
            return Summary.of(fold_scores)
        totals = [count.sum(-2, keepdims=True) for count in counts[1:]]
        pooled = self.sign * self.formula(ClassCounts(held.classes, *totals))[..., 0]
        # The folds' own scores mean little here, so the error comes from the jackknife.
        others = (total - count for total, count in zip(totals, counts[1:], strict=True))
        error = self.formula(ClassCounts(held.classes, *others)).std(-1) * np.sqrt(n_folds - 1)
        return Summary(pooled, error, fold_scores)


@dataclass
class Ranking(Scorer):
    """An area under a curve. Each fold's model has its own scale, so folds are never pooled."""

    area: Callable[[Array, Array, Array | None], float]

    def fold_scores(self, held: HeldOut, output: Array) -> Array:
        """nan for a fold that holds one class."""
        if (held.classes_per_fold < 2).all():
            raise ValueError(
                f"{self.name} needs a test fold that holds both classes, and none does. Pooling "
                "the scores of different folds would bias it (a constant model gets 0 under "
                "leave-one-out). Use fewer, stratified folds, or a metric of labels such as f1."
            )
        scores, slices = np.full(len(held.folds), np.nan), held.folds.slices()
        for fold in np.flatnonzero(held.classes_per_fold > 1):
            rows = slices[fold]
            weights = None if held.weights is None else held.weights[rows]
            scores[fold] = self.area(held.true[rows], output[rows], weights)
        return self.sign * scores

    def summary(self, held: HeldOut, output: Array) -> Summary:
        scores = self.fold_scores(held, output)
        return Summary.of(scores[~np.isnan(scores)])._replace(fold_scores=scores)


def _mean_of_folds(held: HeldOut, fold_scores: Array) -> Summary:
    # Within a fold of one row its weight cancels, so it has to count here.
    weights = held.weights if held.has_single_rows else None
    return Summary.of(fold_scores, np.average(fold_scores, -1, weights))


def _counts(held: HeldOut, predicted: Array, parts: Array) -> ClassCounts:
    """The counts of each part of the rows, without a matrix of classes by classes."""
    shape = int(parts[-1]) + 1, len(held.classes)
    weights = 1.0 if held.weights is None else held.weights
    right, wrong = weights * (held.true == predicted), weights * (held.true != predicted)
    return ClassCounts.from_errors(
        held.classes,
        count_pairs(parts, held.true, shape, right),
        count_pairs(parts, predicted, shape, wrong),
        count_pairs(parts, held.true, shape, wrong),
    )
