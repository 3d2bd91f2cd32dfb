"""Gradient boosting by summing the partitions' histograms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.matrix import MAX_LENGTH
from fastclf._core.params import is_integer, seed_from
from fastclf._core.threads import Job
from fastclf.distributed.clusters import ATTEMPTS, submit
from fastclf.distributed.partitions import Partitions, joined
from fastclf.distributed.residents import Residents
from fastclf.ensemble.binning import SAMPLE_ROWS, Bins, learn_bins, sample_positions
from fastclf.ensemble.boosting import MAX_PAGES, baseline
from fastclf.ensemble.partitions import Coordinator, Partition
from fastclf.ensemble.rounds import BoostedTree, Plan, Rows, round_seeds
from fastclf.ensemble.sieve import BoostedPredictor
from fastclf.ensemble.stopping import has_stalled, held_out
from fastclf.exceptions import InvalidParameterError
from fastclf.tree.columns import column_kinds

_SAMPLE_CELLS = 2**26


def fit(model: Any, data: Partitions) -> Any:
    if model.scoring != "loss":
        raise InvalidParameterError("On a cluster, scoring must be 'loss'.")
    if sum(data.sizes) > MAX_LENGTH:
        raise ValueError(f"Boosting takes at most {MAX_LENGTH:,} rows in all.")
    model._schema, model.n_features_in_ = data.schema, data.schema.n_columns
    model.classes_, model._cache, model.trees_ = data.classes, {}, []
    model._seed = seed_from(model.random_state)
    model.do_early_stopping_ = model._stops_early(sum(data.sizes))
    share = model.validation_fraction if model.do_early_stopping_ else None
    if share and is_integer(share):
        share /= sum(data.sizes)
    class_weight = data.class_weight(model.class_weight, False)
    parts = [
        submit(data.client, _arranged, part, class_weight, data.classes, share, model._seed + k)
        for k, part in enumerate(data.parts)
    ]
    surveys = data.client.gather(
        [submit(data.client, _survey, part, len(data.classes)) for part in parts]
    )
    sizes, totals, held, least, greatest = map(np.array, zip(*surveys, strict=True))
    if share is not None and not held.sum():
        raise ValueError("Early stopping has no row to hold out, as the partitions are too small.")
    unit, starts = float(greatest.max()), np.cumsum([0, *sizes])
    model.baseline_ = baseline(totals.sum(axis=0) / unit)
    plan = model._plan(int(starts[-1]), float(least.min()), unit)
    bins, n_classes = _bins(model, data, parts, starts), len(data.classes)
    layout = _Layout(model.trees_, model.baseline_, n_classes, bins, plan, starts.tolist(), unit)
    weights = np.array([totals.sum(), held.sum()]) / unit

    with Job(1, "Rounds" if model.verbose else None, model.max_iter) as job:
        history: list[Array] = []
        n_failures = 0
        while True:
            n_before = len(model.trees_)
            try:
                with Residents(data.client, parts, layout.partition) as call:
                    _grow(model, Coordinator(bins, plan, call), weights, history, job)
                break
            except OSError:  # a worker died; the scores are made again from the trees so far
                n_failures = n_failures + 1 if len(model.trees_) == n_before else 1
                if n_failures > ATTEMPTS:
                    raise
    scores = np.array(history).reshape(-1, 2).T
    model.train_score_ = scores[0].copy()
    model.validation_score_ = scores[1].copy() if share else np.empty(0)
    model._cache = {}
    return model


def _grow(
    model: Any, coordinator: Coordinator, weights: Array, history: list[Array], job: Job
) -> None:
    del history[model.n_iter_ :]
    while True:
        if (losses := coordinator.begin_round(model.do_early_stopping_)) is not None:
            history.append(-losses / np.where(weights > 0, weights, 1))
            watched = np.array(history)[:, int(weights[1] > 0)]
            if has_stalled(watched, model.n_iter_no_change, model.tol):
                return
        if model.n_iter_ == model.max_iter:
            return
        model.trees_ += coordinator.grow(
            *round_seeds(model._seed, model.n_iter_, len(model.baseline_))
        )
        job.advance()


@dataclass
class _Arranged:
    """A partition whose first `n_training` of `order` train, and whose others validate."""

    data: Training
    order: Array
    n_training: int


def _arranged(
    part: Training, class_weight: Any, classes: Array, share: float | None, seed: int
) -> _Arranged:
    part = part.class_weighted(class_weight, classes)
    if share is None or np.bincount(part.y).max() < 2:
        return _Arranged(part, np.arange(len(part.y)), len(part.y))
    training, validation = (np.asarray(sample.picked) for sample in held_out(part, share, seed))
    return _Arranged(part, np.concatenate([training, validation]), len(training))


def _survey(part: _Arranged, n_classes: int) -> tuple[int, Array, float, float, float]:
    data, n = part.data, part.n_training
    weights = np.ones(len(data.y)) if data.weights is None else data.weights[part.order]
    totals = np.bincount(data.y[part.order[:n]], weights[:n], n_classes)
    return n, totals, weights[n:].sum(), weights[:n].min(), weights[:n].max()


def _bins(model: Any, data: Partitions, parts: list[Any], starts: Array) -> Bins:
    """From the sample of rows that one machine would take."""
    n_rows = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // data.schema.n_columns, 10_000))
    positions = sample_positions(int(starts[-1]), n_rows)
    own = np.split(positions, positions.searchsorted(starts[1:-1]))
    drawn = [
        submit(data.client, _draw, part, rows - start)
        for part, rows, start in zip(parts, own, starts, strict=False)
        if len(rows)
    ]
    return submit(data.client, _learn_bins, model._schema, model.max_bins, *drawn).result()


def _draw(part: _Arranged, positions: Array) -> Training:
    return part.data.take(part.order[positions])


def _learn_bins(schema: Any, max_bins: int, *drawn: Training) -> Bins:
    sample = joined(*drawn)
    kinds = column_kinds(schema, sample.X)
    return learn_bins(sample.X, kinds, Job(None), max_bins, sample.weights, max_pages=MAX_PAGES)


@dataclass
class _Layout:
    """What every worker needs to bin its rows and to score them by the trees so far."""

    trees: list[BoostedTree]  # the model's own list, which grows
    baseline: Array
    n_classes: int
    bins: Bins
    plan: Plan
    starts: list[int]
    unit: float  # the greatest weight

    def partition(self, part: _Arranged, number: int) -> Partition:
        data, order = part.data, part.order
        weights = None if data.weights is None else data.weights[order] / self.unit
        if weights is None and self.unit != 1:
            weights = np.full(len(order), 1 / self.unit)
        given = self.bins.codes(data.X, 1, order), data.y[order], weights, self._scores(part)
        rows = Rows(*given, self.n_classes, part.n_training, 1, self.starts[number])
        return Partition(rows, self.bins, self.plan)

    def _scores(self, part: _Arranged) -> Array:
        X, n_outputs = part.data.X, len(self.baseline)
        scores = np.repeat(self.baseline.astype(np.float32)[:, None], X.shape[0], 1)
        if self.trees:
            predictor = BoostedPredictor(self.trees, self.baseline, X.shape[1])
            # Round by round in float32, as training added them.
            for first in range(0, len(self.trees), n_outputs):
                steps = np.zeros(scores.shape[::-1])
                predictor.add(X, steps, 1, first, first + n_outputs)
                scores += steps[part.order].T.astype(np.float32)
        return scores
