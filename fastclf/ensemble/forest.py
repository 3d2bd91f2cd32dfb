"""The random forest."""

import copy
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import fitting
from fastclf._core.extras import require
from fastclf._core.matrix import MAX_LENGTH, take_rows
from fastclf._core.params import param
from fastclf._core.state import expect, expect_array
from fastclf._core.threads import Job
from fastclf.ensemble.bagging import Bag, Nursery
from fastclf.ensemble.base import MAX_BINS_RULE, Ensemble
from fastclf.ensemble.predictor import Output, Predictor
from fastclf.exceptions import InvalidParameterError, warn
from fastclf.tree.base import check_tree
from fastclf.tree.classifier import DecisionTreeClassifier
from fastclf.tree.structure import Tree

_TREE_RULES = dict(DecisionTreeClassifier._rules())
_PASSED_ON = [name for name in _TREE_RULES if name not in ("class_weight", "verbose")]
_OOB_ROWS = 16384  # at a time, so that the copies of X stay small


def _as_in_tree(name: str) -> Any:
    return param(DecisionTreeClassifier._defaults()[name], _TREE_RULES[name])


@dataclass(eq=False, repr=False)
class RandomForestClassifier(Ensemble):
    """The mean vote of trees, each grown on a random sample of rows with random columns.

    It takes dense or sparse numbers, missing values, and tables with categories. Parameters that
    are not listed here are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Draw each tree's rows with replacement, with a chance in proportion to their weight.
    max_samples : int or float, optional
        The number of draws, or their ratio to the total weight. By default, one per row.
    oob_score : bool, or a function of (y, predicted)
        Score each row by the trees that did not draw it.
    class_weight : dict, "balanced" or "balanced_subsample", optional
        The last balances the classes within each tree's sample.
    warm_start : bool
        Keep the trees of the last fit, and add to them.
    max_bins : int or None
        Cut between this many bins per column, and finer where a node lies within one.
        None makes every split exact.

    Attributes
    ----------
    trees_ : list of Tree
        The nodes, as arrays.
    estimators_, estimators_samples_, oob_score_, oob_decision_function_, feature_importances_
    """

    n_estimators: int = param(100, p.integer(1))
    _: KW_ONLY
    criterion: str = param("gini", p.one_of("gini", "entropy", "log_loss"))
    max_depth: int | None = _as_in_tree("max_depth")
    min_samples_split: float = _as_in_tree("min_samples_split")
    min_samples_leaf: float = _as_in_tree("min_samples_leaf")
    min_weight_fraction_leaf: float = _as_in_tree("min_weight_fraction_leaf")
    max_features: float | str | None = param("sqrt", _TREE_RULES["max_features"])
    max_leaf_nodes: int | None = _as_in_tree("max_leaf_nodes")
    min_impurity_decrease: float = _as_in_tree("min_impurity_decrease")
    bootstrap: bool = param(True, p.BOOLEAN)
    oob_score: Any = param(False, p.BOOLEAN | p.Rule("a function", callable))
    n_jobs: int | None = param(None, p.N_JOBS)
    random_state: Any = param(None, p.RANDOM_STATE)
    verbose: bool | int = param(0, p.VERBOSE)
    warm_start: bool = param(False, p.BOOLEAN)
    class_weight: Any = param(None, p.CLASS_WEIGHT | p.one_of("balanced_subsample"))
    ccp_alpha: float = _as_in_tree("ccp_alpha")
    max_samples: float | None = param(None, p.NONE | p.integer(1) | p.real(0, math.inf, "()"))
    monotonic_cst: None = param(None, p.NONE)
    categorical_features: Any = param(None, p.CATEGORICAL_FEATURES)
    max_bins: int | None = param(255, p.NONE | MAX_BINS_RULE)

    _averages = True

    if TYPE_CHECKING:
        trees_: list[Tree] = field(init=False)
        _seeds: Array = field(init=False)
        _bag: Bag | None = field(init=False)  # None if the trees come from several

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees."""
        balances = self.class_weight == "balanced_subsample"
        class_weight = (None if self.bootstrap else "balanced") if balances else self.class_weight
        old, data = self._resume(X, y, sample_weight)
        data = data.class_weighted(class_weight, self.classes_)
        if len(old) > self.n_estimators:
            raise ValueError(f"n_estimators is below the {len(old)} trees that warm_start keeps.")
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        model = self._blank_tree()
        model._begin(data)
        self._bag = self._new_bag(data)
        seeds = np.random.default_rng(p.seed_from(self.random_state)).integers(
            2**63, size=self.n_estimators
        )[len(old) :]
        with Job(self.n_jobs, "Trees" if self.verbose else None, len(seeds)) as job:
            nursery = Nursery(
                model, data, self._bag, self.max_bins, balances and self.bootstrap, job
            )

            def grow(seed: int) -> Tree:
                tree = nursery.grow(seed)
                job.advance()
                return tree

            self.trees_ = old + job.map(grow, seeds.tolist(), len(seeds) * nursery.tree_work())
        self._seeds = np.concatenate([self._seeds, seeds]) if old else seeds
        self._forget_oob()
        if self.oob_score:
            self._score_out_of_bag(data, self._bag, len(y))
        return self

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf, with a column per tree."""
        matrix = self._encode(X)
        return np.column_stack([tree._leaves(matrix) for tree in self.estimators_])

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A scipy CSR matrix of rows by the nodes of all trees, and where each tree starts."""
        paths = [tree.decision_path(X) for tree in self.estimators_]
        starts = np.cumsum([0, *(tree.node_count for tree in self.trees_)])
        return require("scipy.sparse", "sparse").hstack(paths).tocsr(), starts

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """The trees as classifiers."""
        self._require_fitted()
        if "estimators" not in self._cache:
            model = self._blank_tree()
            self._cache["estimators"] = [model._with_tree(tree) for tree in self.trees_]
        return self._cache["estimators"]

    @property
    def estimators_samples_(self) -> list[Array]:
        """For each tree, the rows that it drew."""
        self._require_fitted()
        if (bag := self._bag) is None:
            raise AttributeError("The trees of this forest were grown on different data.")
        rows = np.arange(bag.n_rows) if bag.rows is None else bag.rows
        return [rows.repeat(bag.counts(seed, Job(1))) for seed in self._seeds.tolist()]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity, averaged over the trees."""
        shares = np.sum([tree.feature_importances_ for tree in self.estimators_], axis=0)
        return shares / (shares.sum() or 1)

    @classmethod
    def _joined(cls, forests: Sequence[Self]) -> Self:
        """One forest of all their trees. They must share one schema, but may each lack classes."""
        first = forests[0]
        if not all(_same_columns(first, other) for other in forests):
            raise ValueError("Forests can be joined only if they have the same columns and levels.")
        joined = copy.copy(first)
        joined.classes_ = np.unique(np.concatenate([forest.classes_ for forest in forests]))
        joined.n_classes_, joined.trees_ = len(joined.classes_), []
        for forest in forests:
            places = joined.classes_.searchsorted(forest.classes_)
            for tree in forest.trees_:
                if len(places) < joined.n_classes_:
                    weights = np.zeros((tree.node_count, joined.n_classes_))
                    weights[:, places] = tree.class_weights
                    tree = replace(tree, class_weights=weights)
                joined.trees_.append(tree)
        joined._seeds = np.concatenate([forest._seeds for forest in forests])
        joined.n_estimators, joined._bag, joined._cache = len(joined.trees_), None, {}
        joined._forget_oob()
        return joined

    def _check_params(self) -> None:
        super()._check_params()
        for name in ("max_samples", "oob_score"):
            if getattr(self, name) and not self.bootstrap:
                raise InvalidParameterError(f"{name} needs bootstrap=True.")

    def _check_state(self) -> None:
        super()._check_state()
        for tree in self.trees_:
            check_tree(tree, self.n_features_in_, len(self.classes_))
        expect_array(self._seeds, "the seeds", np.int64, (len(self.trees_),))
        if self._bag is not None:
            expect(type(self._bag) is Bag, "the sample")
            self._bag.check()

    def _blank_tree(self) -> DecisionTreeClassifier:
        own = self.get_params(deep=False)
        model = DecisionTreeClassifier(**{name: own[name] for name in _PASSED_ON if name in own})
        for name in ("_schema", "n_features_in_", "classes_", "n_classes_", "n_outputs_"):
            setattr(model, name, getattr(self, name))
        model.random_state, model._regret, model.max_features_ = 0, None, model._count_features()
        return model

    def _new_bag(self, data: Training) -> Bag:
        n_rows, wanted, weights = len(data.y), self.max_samples, data.weights
        if not self.bootstrap:
            return Bag(n_rows, None, None, data.rows)
        n_draws: float = n_rows if wanted is None else wanted
        if wanted is not None and not p.is_integer(wanted):
            n_draws = max(wanted * (n_rows if weights is None else float(weights.sum())), 1)
            if n_draws < min(10, wanted * n_rows):
                warn(UserWarning, f"max_samples times the total weight is only {n_draws:.0f} rows.")
        if n_draws > MAX_LENGTH:
            raise ValueError(f"max_samples asks for more than {MAX_LENGTH:,} draws per tree.")
        if weights is None or weights.min() == weights.max():
            return Bag(n_rows, int(n_draws), None, data.rows)
        return Bag(n_rows, int(n_draws), (weights / weights.max()).cumsum(), data.rows)

    def _new_predictor(self) -> Predictor:
        trees, initial = self.trees_, np.zeros(len(self.classes_))
        return Predictor(trees, lambda at: _shares(trees[at]), initial, True, self.n_features_in_)

    def _forget_oob(self) -> None:
        for name in ("oob_score_", "oob_decision_function_"):
            vars(self).pop(name, None)

    def _score_out_of_bag(self, data: Training, bag: Bag, n_given: int) -> None:
        sums, job = np.zeros((bag.n_rows, self.n_classes_)), Job(self.n_jobs)
        predictor = self._predictor()
        for at, seed in enumerate(self._seeds.tolist()):
            unseen = np.flatnonzero(bag.counts(seed, job) == 0)
            for start in range(0, len(unseen), _OOB_ROWS):
                rows = unseen[start : start + _OOB_ROWS]
                part = sums.take(rows, axis=0)
                predictor.add(take_rows(data.X, rows), part, self.n_jobs, at, at + 1)
                sums[rows] = part
        totals = sums.sum(axis=1)
        if not (scored := np.flatnonzero(totals)).size:
            raise ValueError("Every tree drew every row, so there is no out-of-bag score.")
        if len(scored) < len(totals):
            warn(UserWarning, "Some rows are in every tree's sample. oob_score_ leaves them out.")
        self.oob_decision_function_ = np.zeros((n_given, self.n_classes_))
        places = scored if data.rows is None else data.rows[scored]
        self.oob_decision_function_[places] = sums[scored] / totals[scored, None]
        true, predicted = self.classes_[data.y[scored]], self.classes_[sums[scored].argmax(axis=1)]
        is_custom = callable(self.oob_score)
        self.oob_score_ = (
            self.oob_score(true, predicted) if is_custom else np.mean(true == predicted)
        )


def _shares(tree: Tree) -> Output:
    """Pure leaves share windows on one run of zeros with a 1 in the middle."""
    leaves, k = np.flatnonzero(tree.n_children == 0), tree.class_weights.shape[1]
    weights = tree.class_weights.take(leaves, axis=0)
    is_mixed = tree.impurity[leaves] > 0
    mixed = weights[is_mixed]
    places = np.zeros(tree.node_count, np.uint32)
    places[leaves] = np.where(
        is_mixed, k - 1 + k * is_mixed.cumsum(), k - 1 - weights.argmax(axis=1)
    )
    shares = mixed / mixed.sum(axis=1, keepdims=True)
    return Output(places, np.append(np.arange(2 * k - 1) == k - 1, shares), 0)


def _same_columns(a: RandomForestClassifier, b: RandomForestClassifier) -> bool:
    ours, theirs = a._fitted_schema(), b._fitted_schema()
    return (
        (ours.n_columns, ours.names) == (theirs.n_columns, theirs.names)
        and ours.coded.keys() == theirs.coded.keys()
        and all(np.array_equal(v.values, theirs.coded[j].values) for j, v in ours.coded.items())
    )
