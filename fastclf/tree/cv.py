"""The decision tree that chooses its own pruning."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import fitting
from fastclf._core.matrix import Csr
from fastclf._core.params import param
from fastclf._core.rows import indexable, take
from fastclf._core.threads import Job
from fastclf._folds import CV, Folds, make_folds
from fastclf._labels import as_labels, as_weights
from fastclf._scoring import SCORING, HeldOut, Scorer, Summary, as_scorer, score_model
from fastclf.tree.base import BaseTree
from fastclf.tree.path_scores import Cells, cells_of, path_summary
from fastclf.tree.structure import Tree

_ALPHAS = p.Rule(
    "a list of numbers of at least 0",
    lambda v: (
        (isinstance(v, (list, tuple, range)) or getattr(v, "ndim", 0) == 1)
        and len(v) > 0
        and all(map(p.real(0).accepts, v))
    ),
)
_VALUE_WORK = 40
_ROUNDING = 1e-12  # Scores and alphas closer than this share are equal.


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifierCV(BaseTree):
    """A decision tree pruned to the `ccp_alpha` that cross-validation favours.

    One tree per fold gives the scores of all alphas, and they are those of refitting for each.
    The parameters not listed here are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    ccp_alphas : list of floats, optional
        The candidates. By default, one for each step of the pruning path of the tree on all rows.
    cv : int, splitter or list of (train, test) row numbers
        An integer means that many stratified folds, shuffled with a fixed seed.
    scoring : metric name, cost matrix or function of (model, X, y), optional
        Greater is better. By default accuracy or, with `cost`, the negated expected cost.
    one_standard_error : bool
        Take the smallest tree within one standard error of the best score, not the best.

    Attributes
    ----------
    ccp_alpha_ : float
        The chosen candidate. Of equal scores, the largest alpha wins.
    ccp_alphas_, cv_scores_, cv_standard_errors_ : arrays
        The candidates, with the score of each and its standard error over the folds.
    """

    ccp_alphas: Any = param(None, p.NONE | _ALPHAS)
    cv: Any = param(5, CV)
    scoring: Any = param(None, SCORING)
    one_standard_error: bool = param(False, p.BOOLEAN)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score the candidates, and prune the tree on all rows. No fold splits one of `groups`."""
        data = self._training(X, y, sample_weight)
        self._begin(data)
        by_cost = self.scoring is None and self.cost is not None
        scorer = as_scorer(np.asarray(self.cost) if by_cost else self.scoring, self.classes_)
        labels = as_labels(y)
        folds = make_folds(self.cv, X, labels, groups, as_weights(sample_weight, len(labels)))
        if data.rows is not None:
            folds = _renumbered(folds, data.rows)

        with Job(self.n_jobs, "Trees" if self.verbose else None, len(folds) + 1) as job:
            tree = self._grow(data, Job(self.n_jobs))
            job.advance()
            self.ccp_alphas_ = (
                _candidates(tree) if self.ccp_alphas is None else np.array(self.ccp_alphas, float)
            )
            alphas, places = np.unique(self.ccp_alphas_, return_inverse=True)
            summary = self._cross_validate(X, data, folds, scorer, alphas, job)
        self.cv_scores_: Array = summary.score[places]
        self.cv_standard_errors_: Array = summary.standard_error[places]
        self.ccp_alpha_ = float(alphas[self._choose(summary)])
        self.tree_ = tree.pruned(self.ccp_alpha_)
        return self

    def _cross_validate(
        self, X: Any, data: Training, folds: Folds, scorer: Scorer, alphas: Array, job: Job
    ) -> Summary:
        held = HeldOut.of(self.classes_, folds, data.y, data.weights)
        calls_user = scorer.needs == "model"
        assess = (
            partial(self._user_scores, scorer, indexable(X), alphas)
            if calls_user
            else partial(self._cells, scorer)
        )

        def run(fold: int) -> Any:
            tree = self._grow(data.take(folds.train(fold)), Job(self.n_jobs))
            result = assess(tree, data.take(folds.test(fold)))
            job.advance()
            return result

        n_values = data.X.values.size if isinstance(data.X, Csr) else data.X.size
        results = job.map(run, range(len(folds)), len(folds) * n_values * _VALUE_WORK)
        if calls_user:
            return scorer.summary(held, np.column_stack(results))
        return path_summary(scorer, held, results, alphas)

    def _cells(self, scorer: Scorer, tree: Tree, test: Training) -> Cells:
        model = self._with_tree(tree)
        reached = tree.totals(model._leaves(test.X), test.y, self.n_classes_, test.weights)
        outputs = model._node_codes() if scorer.needs == "labels" else tree.shares()
        return cells_of(tree, reached, outputs)

    def _user_scores(
        self, scorer: Scorer, X: Any, alphas: Array, tree: Tree, test: Training
    ) -> Array:
        """The user's function, called once for each different pruning of a fold's tree."""
        assert test.rows is not None
        X = take(X, test.rows)
        steps = np.sort(tree.pruning_alphas()).searchsorted(alphas, "right") * (alphas > 0)
        _, firsts, places = np.unique(steps, return_index=True, return_inverse=True)
        models = (self._with_tree(tree.pruned(alpha)) for alpha in alphas[firsts])
        scores = [score_model(scorer, m, X, self.classes_, test.y, test.weights) for m in models]
        return np.array(scores)[places]

    def _choose(self, summary: Summary) -> int:
        scores = summary.score
        if np.isnan(scores).all():
            raise ValueError("scoring gives NaN for every candidate, so none can be chosen.")
        best = np.flatnonzero(scores >= _just_below(np.nanmax(scores)))[-1]
        margin = np.nan_to_num(summary.standard_error[best]) if self.one_standard_error else 0
        return int(np.flatnonzero(scores >= _just_below(scores[best]) - margin)[-1])


def _just_below(score: float) -> float:
    return score * (1 - _ROUNDING * np.sign(score))


def _candidates(tree: Tree) -> Array:
    """0, the geometric middle of each step of the path (Breiman et al., 1984), and a bare root."""
    steps = np.unique(tree.pruning_alphas())
    steps = steps[np.diff(steps, prepend=0) > _ROUNDING * steps]
    if not len(steps):
        return np.zeros(1)
    # A split gains no more than the root's impurity, which varies little between folds.
    return np.r_[0, np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), 2 * tree.impurity[0]]


def _renumbered(folds: Folds, rows: Array) -> Folds:
    """The folds by position in `rows`, which increase and hold all of theirs."""
    trains = folds.trains and [rows.searchsorted(train) for train in folds.trains]
    return Folds(rows.searchsorted(folds.rows), folds.starts, trains)
