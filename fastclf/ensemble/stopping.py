"""Early stopping: which rows are held out, how they are scored, and when to stop."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.params import is_integer
from fastclf._core.rows import take
from fastclf._folds import Folds, rows_by_class
from fastclf._scoring import HeldOut, as_scorer, score_model
from fastclf.ensemble.predictor import CHANCES
from fastclf.ensemble.rounds import Rounds, Rows

if TYPE_CHECKING:
    from fastclf.ensemble.boosting import HistGradientBoostingClassifier

_SCORED_ROWS = 10_000  # of the training rows, for a metric other than the loss


class Sample(NamedTuple):
    """Some rows of the data, without a copy of X."""

    data: Training
    picked: Array | None  # None for all

    def of(self, by_row: Array) -> Array:
        return by_row if self.picked is None else by_row.take(self.picked, axis=0)

    @property
    def y(self) -> Array:
        return self.of(self.data.y)

    @property
    def weights(self) -> Array | None:
        return None if self.data.weights is None else self.of(self.data.weights)

    def shares(self) -> Array:
        """The weights over the greatest."""
        weights = self.weights
        return np.ones(len(self.y)) if weights is None else weights / weights.max()


def held_out(data: Training, size: float, seed: int) -> list[Sample]:
    """Training and validation rows, with each class in proportion but never gone from training."""
    n_rows, rng = len(data.y), np.random.default_rng(seed)
    share = size / n_rows if is_integer(size) else size
    if share >= 1:
        raise ValueError(f"validation_fraction is {size}, but there are only {n_rows} rows.")
    is_held, n_seen, n_held = np.zeros(n_rows, bool), 0, 0
    for rows in rows_by_class(data.y.astype(np.min_scalar_type(data.y.max()))):
        n_seen += len(rows)
        n = min(math.ceil(share * n_seen - 1e-9) - n_held, len(rows) - 1)
        is_held[rng.choice(rows, n, replace=False, shuffle=False)] = True
        n_held += n
    if not n_held:
        raise ValueError("Early stopping has no row to hold out, as every class has only one.")
    return [Sample(data, np.flatnonzero(~is_held)), Sample(data, np.flatnonzero(is_held))]


def has_stalled(scores: Array, n_rounds: int, tol: float) -> bool:
    """Whether none of the last rounds has beaten the one before them by `tol`."""
    recent = scores[-n_rounds - 1 :]
    return len(recent) > n_rounds and not (recent > recent[0] + tol).any()


class Monitor:
    """Scores the model before each round, into its `train_score_` and `validation_score_`."""

    def __init__(
        self, model: "HistGradientBoostingClassifier", samples: list[Sample], X: Any, rows: Rows
    ) -> None:
        """`X` has the caller's table for each sample, for a scoring function."""
        self._model, self._samples, self._X, self._rows = model, samples, X, rows
        is_loss = isinstance(model.scoring, str) and model.scoring == "loss"
        self._scorer = None if is_loss else as_scorer(model.scoring, model.classes_)
        self._totals = [sample.shares().sum() for sample in samples]
        # A warm start scores its last round again.
        model.train_score_ = model.train_score_[:-1]
        model.validation_score_ = model.validation_score_[:-1]

    def should_stop(self, rounds: Rounds) -> bool:
        """Begin a round, and say whether the last ones have failed to improve the score."""
        model, losses = self._model, rounds.begin_round(self._scorer is None)
        for at, name in enumerate(("train_score_", "validation_score_")[: len(self._samples)]):
            score = self._score(at) if losses is None else -losses[at] / self._totals[at]
            history = np.append(getattr(model, name), score)
            setattr(model, name, history)
        return has_stalled(history, model.n_iter_no_change, model.tol)

    def _score(self, at: int) -> float:
        assert self._scorer is not None
        model, sample = self._model, self._samples[at]
        y, weights = sample.y, sample.weights
        places = np.arange(0, len(y), 1 if at else -(-len(y) // _SCORED_ROWS))
        y, weights = y[places], None if weights is None else weights[places]
        if self._scorer.needs == "model":
            rows = places if sample.picked is None else sample.picked[places]
            rows = rows if sample.data.rows is None else sample.data.rows[rows]
            model._cache = {}
            return score_model(
                self._scorer, model, take(self._X[at], rows), model.classes_, y, weights
            )
        scores = self._rows.scores[:, places + at * len(self._samples[0].y)].T
        output = model._finish(scores.astype(np.float64, order="C"), CHANCES)
        if self._scorer.needs == "labels":
            output = output.argmax(axis=1).astype(np.int32)
        whole = Folds.whole(len(y))
        return self._scorer.overall(HeldOut(model.classes_, whole, y, weights), output)
