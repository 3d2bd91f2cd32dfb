"""Gradient boosting on histograms."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import fitting
from fastclf._core.matrix import MAX_LENGTH
from fastclf._core.params import param
from fastclf._core.state import expect, expect_array
from fastclf._core.threads import Job
from fastclf._scoring import SCORING
from fastclf.ensemble.base import MAX_BINS_RULE, Ensemble
from fastclf.ensemble.binning import learn_bins
from fastclf.ensemble.predictor import CHANCES, LABELS, SUMS, Predictor
from fastclf.ensemble.rounds import BoostedTree, Plan, Rounds, Rows, round_seeds
from fastclf.ensemble.sieve import BoostedPredictor
from fastclf.ensemble.stopping import Monitor, Sample, held_out
from fastclf.tree.columns import column_kinds

_AUTO_STOPPING_ROWS = 10_000
MAX_PAGES = 32
# Coarse gradients are quicker to count. They serve for many rows of comparable weight.
_COARSE_BITS, _FINE_BITS, _COARSE_ROWS, _COARSE_SPREAD = 12, 50, 2500, 30
MAX_NEWTON_STEP = 10.0


@dataclass(eq=False, repr=False)
class HistGradientBoostingClassifier(Ensemble):
    """Small trees, each a Newton step on the log loss of those before it.

    It takes dense numbers, missing values, and tables with categories.

    Parameters
    ----------
    loss : "log_loss"
    learning_rate : float
        Multiplies each step.
    max_iter : int
        The most rounds. A round adds one tree, or one per class if there are more than two.
    max_leaf_nodes, max_depth : int or None
        The size of a tree, which always takes its best split next.
    min_samples_leaf : int
        The fewest rows in a leaf.
    l2_regularization : float
        Shrinks the leaves that have little weight.
    max_features : float
        The share of the columns that each node draws.
    subsample : float
        Each row's chance to take part in a round.
    max_bins : int
        The most bins per column, besides one for missing values.
    categorical_features : list of names, positions or booleans, optional
        The columns to treat as unordered categories, beyond those that a table declares.
    early_stopping : bool or "auto"
        Stop when `scoring` has not risen by `tol` in `n_iter_no_change` rounds. "auto" does so
        above 10,000 rows, or if `fit` is given a validation set.
    scoring : "loss", a metric's name, or a function of (model, X, y)
    validation_fraction : float, int or None
        The share or number of rows to hold out for it. None scores the training rows.
    class_weight : dict or "balanced", optional
    warm_start : bool
        Keep the trees of the last fit, and add to them.
    monotonic_cst, interaction_cst : None
    random_state, n_jobs, verbose

    Attributes
    ----------
    trees_ : list of BoostedTree
        Round by round, as arrays. Tree i adds to the score i % n_trees_per_iteration_.
    baseline_ : array
        The scores before any tree.
    n_iter_, train_score_, validation_score_, do_early_stopping_, feature_importances_
    """

    loss: str = param("log_loss", p.one_of("log_loss"))
    _: KW_ONLY
    learning_rate: float = param(0.1, p.real(0, math.inf, "()"))
    max_iter: int = param(100, p.integer(1))
    max_leaf_nodes: int | None = param(31, p.NONE | p.integer(2))
    max_depth: int | None = param(None, p.NONE | p.integer(1))
    min_samples_leaf: int = param(20, p.integer(1))
    l2_regularization: float = param(0.0, p.real(0))
    max_features: float = param(1.0, p.fraction())
    subsample: float = param(1.0, p.real(0, 1, "(]"))
    max_bins: int = param(255, MAX_BINS_RULE)
    categorical_features: Any = param("from_dtype", p.CATEGORICAL_FEATURES)
    monotonic_cst: None = param(None, p.NONE)
    interaction_cst: None = param(None, p.NONE)
    warm_start: bool = param(False, p.BOOLEAN)
    early_stopping: bool | str = param("auto", p.BOOLEAN | p.one_of("auto"))
    scoring: Any = param("loss", p.one_of("loss") | SCORING)
    validation_fraction: float | None = param(0.1, p.NONE | p.integer(1) | p.fraction("()"))
    n_iter_no_change: int = param(10, p.integer(1))
    tol: float = param(1e-7, p.real(0))
    verbose: bool | int = param(0, p.VERBOSE)
    random_state: Any = param(None, p.RANDOM_STATE)
    class_weight: Any = param(None, p.CLASS_WEIGHT)
    n_jobs: int | None = param(None, p.N_JOBS)

    _takes_sparse = False
    _averages = False

    if TYPE_CHECKING:
        trees_: list[BoostedTree] = field(init=False)
        baseline_: Array = field(init=False)
        train_score_: Array = field(init=False)
        validation_score_: Array = field(init=False)

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Add rounds up to `max_iter`. `X_val` and `y_val` replace the held-out rows."""
        old, data = self._resume(X, y, sample_weight)
        data = data.class_weighted(self.class_weight, self.classes_, counts_rows=True)
        self._require_finite(data.X, data.rows)
        given = self._validation(X_val, y_val, sample_weight_val)
        self.do_early_stopping_ = given is not None or self._stops_early(len(data.y))
        if not old:
            self._seed = p.seed_from(self.random_state)
            self.train_score_ = self.validation_score_ = np.empty(0)
        elif self.n_iter_ > self.max_iter:
            raise ValueError(f"max_iter is below the {self.n_iter_} rounds that warm_start keeps.")
        samples = [Sample(data, None), *([] if given is None else [Sample(given, None)])]
        if self.do_early_stopping_ and given is None and self.validation_fraction is not None:
            samples = held_out(data, self.validation_fraction, self._seed)
        self.trees_ = list(old)
        with Job(self.n_jobs, "Rounds" if self.verbose else None, self.max_iter) as job:
            self._boost(samples, (X, X if given is None else X_val), job)
        self._cache = {}
        return self

    def decision_function(self, X: Any) -> Array:
        """A score per class or, for two classes, the log odds of the second."""
        return self._decisions(self._answer(X, SUMS))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        yield from map(self._decisions, self._stages(X, SUMS))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        yield from self._stages(X, CHANCES)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from self._stages(X, LABELS)

    @property
    def n_trees_per_iteration_(self) -> int:
        self._require_fitted()
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    @property
    def n_iter_(self) -> int:
        self._require_fitted()
        return len(self.trees_) // self.n_trees_per_iteration_

    @property
    def is_categorical_(self) -> Array | None:
        """A mask of the columns that are unordered categories, or None if there are none."""
        mask = np.zeros(self._fitted_schema().n_columns, bool)
        mask[[j for j, levels in self._schema.coded.items() if not levels.ordered]] = True
        return mask if mask.any() else None

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        self._require_fitted()
        features = np.concatenate([tree.feature for tree in self.trees_])
        each = np.concatenate([tree.gain for tree in self.trees_])
        gains = np.bincount(features + 1, each, self.n_features_in_ + 1)[1:]
        return gains / (gains.sum() or 1)

    def _stops_early(self, n_rows: int) -> bool:
        is_auto = self.early_stopping == "auto"
        return n_rows > _AUTO_STOPPING_ROWS if is_auto else bool(self.early_stopping)

    def _validation(self, X: Any, y: Any, sample_weight: Any) -> Training | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        if not self.early_stopping:
            raise ValueError("X_val and y_val are for early stopping, but early_stopping is False.")
        data = self._training(X, y, sample_weight, classes=self.classes_, known_columns=True)
        self._require_finite(data.X, data.rows)
        return data.class_weighted(self.class_weight, self.classes_, counts_rows=True)

    def _boost(self, samples: list[Sample], tables: Any, job: Job) -> None:
        """The first sample trains, and a second one validates."""
        data, picked = samples[0]
        kinds = column_kinds(self._schema, data.X)
        bins = learn_bins(
            data.X, kinds, job, self.max_bins, data.weights, picked, max_pages=MAX_PAGES
        )
        y, weights, n_classes = samples[0].y, samples[0].weights, len(self.classes_)
        least, unit = (1.0, 1.0) if weights is None else map(float, (weights.min(), weights.max()))
        if not self.trees_:
            totals = np.bincount(y, None if weights is None else weights / unit, n_classes)
            self.baseline_ = baseline(totals)
        if len(samples) > 1 and samples[1].data is data:
            order = np.concatenate([sample.picked for sample in samples])
            codes = bins.codes(data.X, self.n_jobs, order)
        else:
            codes = bins.joined_codes([sample.data.X for sample in samples], self.n_jobs)
        scores = np.empty((len(self.baseline_), codes.shape[1]), np.float32)
        scores[:] = self.baseline_[:, None]
        if self.trees_:
            scores[:] = np.vstack([sample.of(self._sums(sample.data.X)) for sample in samples]).T
        all_y = np.concatenate([sample.y for sample in samples]) if len(samples) > 1 else y
        shares = None
        if any(sample.data.weights is not None for sample in samples):
            shares = np.concatenate([sample.shares() for sample in samples], dtype=np.float32)
        rows = Rows(codes, all_y, shares, scores, n_classes, len(y), self.n_jobs)
        rounds = Rounds(rows, bins, self._plan(len(y), least, unit), job)
        monitor = Monitor(self, samples, tables, rows) if self.do_early_stopping_ else None

        job.advance(self.n_iter_)
        with closing(rounds):
            while not (monitor and monitor.should_stop(rounds)) and self.n_iter_ < self.max_iter:
                if not monitor:
                    rounds.begin_round(False)
                self.trees_ += rounds.grow(*round_seeds(self._seed, self.n_iter_, len(scores)))
                job.advance()

    def _plan(self, n_rows: int, least_weight: float, greatest_weight: float) -> Plan:
        is_coarse = n_rows >= _COARSE_ROWS and greatest_weight <= _COARSE_SPREAD * least_weight
        max_depth = min(self.max_depth or MAX_LENGTH, MAX_LENGTH)
        most = min(n_rows // self.min_samples_leaf, 2 ** min(max_depth, 31))
        return Plan(
            n_rows=n_rows,
            max_leaves=max(min(self.max_leaf_nodes or most, most), 1),
            max_depth=max_depth,
            min_rows_leaf=min(self.min_samples_leaf, MAX_LENGTH),
            max_features=math.ceil(self.max_features * self.n_features_in_),
            l2=min(self.l2_regularization / greatest_weight, 1e50),
            # Weights that add up to 1 must not leave every node too light to split.
            min_hessian=1e-3 / max(greatest_weight, 1),
            level_prior=10 / max(greatest_weight, 1),
            learning_rate=self.learning_rate,
            max_step=min(self.learning_rate, 1) ** 0.5 * MAX_NEWTON_STEP,
            subsample=self.subsample,
            row_bits=_COARSE_BITS if is_coarse else _FINE_BITS,
        )

    def _new_predictor(self) -> Predictor:
        return BoostedPredictor(self.trees_, self.baseline_, self.n_features_in_)

    def _stages(self, X: Any, wanted: int) -> Iterator[Array]:
        matrix, step = self._encode(X), self.n_trees_per_iteration_
        scores = self._sums(matrix, 0)
        for first in range(0, len(self.trees_), step):
            yield self._finish(self._add_trees(matrix, scores, first, first + step).copy(), wanted)

    def _decisions(self, scores: Array) -> Array:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _check_state(self) -> None:
        super()._check_state()
        expect_array(self.baseline_, "baseline_", np.float64, (self.n_trees_per_iteration_,))
        expect(len(self.trees_) % len(self.baseline_) == 0, "the number of trees")
        for tree in self.trees_:
            expect(type(tree) is BoostedTree, "a tree")
            tree.check(self.n_features_in_)


def baseline(class_totals: Array) -> Array:
    """The best constant scores for classes of these total weights."""
    logs = np.log(np.maximum(class_totals / class_totals.sum(), 1e-15))
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()
