"""What the decision tree and its cross-validated form share: all but the choice of pruning."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.classifier import Classifier, Training
from fastclf._core.dispatch import Kernel
from fastclf._core.extras import require
from fastclf._core.matrix import MAX_LENGTH, Csr, Matrix
from fastclf._core.params import param
from fastclf._core.state import expect, expect_array
from fastclf._core.threads import Job, for_rows
from fastclf._labels import as_cost
from fastclf.tree.columns import column_kinds
from fastclf.tree.grow import Limits, Plan, grow
from fastclf.tree.rules import as_text
from fastclf.tree.structure import Tree

if TYPE_CHECKING:
    from fastclf.tree import _walk
else:
    _walk = Kernel("fastclf.tree._walk")

_MATRIX = p.Rule("a matrix", lambda v: isinstance(v, (list, tuple)) or hasattr(v, "__array__"))


class _Predictor(NamedTuple):
    walker: "_walk.Walker"
    labels: Array  # by node
    steps: float  # that the average training row takes


@dataclass(eq=False, repr=False, kw_only=True)
class BaseTree(Classifier):
    """`DecisionTreeClassifier` describes the parameters."""

    criterion: str = param("gini", p.one_of("gini", "entropy", "log_loss", "misclassification"))
    splitter: str = param("best", p.one_of("best"))
    max_depth: int | None = param(None, p.NONE | p.integer(1))
    min_samples_split: float = param(2, p.integer(2) | p.fraction())
    min_samples_leaf: float = param(1, p.integer(1) | p.fraction("()"))
    min_weight_fraction_leaf: float = param(0.0, p.real(0, 0.5, "[]"))
    max_features: float | str | None = param(
        None, p.NONE | p.integer(1) | p.fraction() | p.one_of("sqrt", "log2")
    )
    random_state: Any = param(None, p.RANDOM_STATE)
    max_leaf_nodes: int | None = param(None, p.NONE | p.integer(2))
    min_impurity_decrease: float = param(0.0, p.real(0))
    class_weight: Any = param(None, p.CLASS_WEIGHT)
    monotonic_cst: None = param(None, p.NONE)
    cost: Any = param(None, p.NONE | _MATRIX)
    categorical_features: Any = param(None, p.CATEGORICAL_FEATURES)
    category_split: str = param("subset", p.one_of("subset", "multiway"))
    n_jobs: int | None = param(None, p.N_JOBS)
    verbose: bool | int = param(False, p.VERBOSE)

    _takes_missing = True
    _takes_categories = True

    if TYPE_CHECKING:
        tree_: Tree = field(init=False)

    @property
    def _predicts_likeliest(self) -> bool:
        return self._regret is None

    def predict(self, X: Any) -> Array:
        """The heaviest class in each row's leaf or, with `cost`, the cheapest prediction."""
        return self._answer(X, self._predictor().labels)

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the training weight in each row's leaf."""
        self._require_fitted()
        if "shares" not in self._cache:
            self._cache["shares"] = self.tree_.shares()
        return self._answer(X, self._cache["shares"])

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`: minus infinity for a class that the leaf lacks."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf in `tree_`."""
        return self._leaves(self._encode(X))

    def decision_path(self, X: Any) -> Any:
        """A scipy CSR matrix of rows by nodes, with 1 where the row passes the node."""
        leaves = self.apply(X)
        nodes, starts = self.tree_.paths(leaves, self.n_jobs)
        return require("scipy.sparse", "sparse").csr_matrix(
            (np.ones(len(nodes), np.intp), nodes, starts), (len(leaves), self.tree_.node_count)
        )

    def rules(self, max_depth: int | None = None) -> str:
        """The tree as indented text, down to `max_depth`."""
        self._require_fitted()
        (p.NONE | p.integer(0)).check("max_depth", max_depth, "rules")
        return as_text(self.tree_, self._schema, self.classes_, self._node_codes(), max_depth)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._require_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity; all zero if nothing was gained."""
        self._require_fitted()
        gains = np.bincount(self.tree_.feature + 1, self.tree_.gains(), self.n_features_in_ + 1)
        return gains[1:] / (gains.sum() or 1)

    def _begin(self, data: Training) -> None:
        """Check X's values, and set what all trees of this fit share."""
        self._require_finite(data.X, data.rows)
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        self.max_features_ = self._count_features()
        self._regret = None if self.cost is None else _regret(as_cost(self.cost, self.n_classes_))
        draws = self.max_features_ < self.n_features_in_
        self._seed = p.seed_from(self.random_state) if draws else 0

    def _grow(self, data: Training, job: Job) -> Tree:
        """An unpruned tree. This changes nothing in the estimator."""
        data = data.class_weighted(self.class_weight, self.classes_, counts_rows=True)
        # Kernels take costs up to 1, so that they neither overflow nor drown in the tie-breaker.
        cost_unit = 1.0 if self._regret is None else float(self._regret.max()) or 1.0
        tree = grow(data, column_kinds(self._schema, data.X), self._plan(data, cost_unit), job)
        tree.impurity *= cost_unit
        return tree

    def _with_tree(self, tree: Tree) -> Self:
        """A copy that predicts by another tree on the same columns and classes."""
        return self._with(tree_=tree)

    def _with(self, **attributes: Any) -> Self:
        # `copy.copy` would check the fitted state, which may not be complete yet.
        other = object.__new__(type(self))
        other.__dict__ = {**vars(self), "_cache": {}, **attributes}
        return other

    def _check_state(self) -> None:
        super()._check_state()
        check_tree(self.tree_, self.n_features_in_, len(self.classes_))
        if self._regret is not None:
            expect_array(self._regret, "cost", np.float64, (len(self.classes_),) * 2)

    def _count_features(self) -> int:
        wanted, n = self.max_features, self.n_features_in_
        if wanted is None:
            return n
        if isinstance(wanted, str):
            return max(1, int(math.sqrt(n) if wanted == "sqrt" else math.log2(n)))
        return int(wanted) if p.is_integer(wanted) else max(1, int(wanted * n))

    def _plan(self, data: Training, cost_unit: float) -> Plan:
        n_rows = len(data.y)
        with np.errstate(over="ignore"):
            weight = float(n_rows if data.weights is None else data.weights.sum())
        if weight > 1e308:
            raise ValueError("The rows' weights add up to more than 1e308. Scale them down.")

        def rows(limit: float) -> int:
            return int(limit) if p.is_integer(limit) else math.ceil(limit * n_rows)

        limits = Limits(
            max_depth=self.max_depth or MAX_LENGTH,
            min_rows_split=rows(self.min_samples_split),
            min_rows_leaf=rows(self.min_samples_leaf),
            max_features=self.max_features_,
            min_weight_leaf=float(self.min_weight_fraction_leaf) * weight,
            min_gain=float(self.min_impurity_decrease) * weight / cost_unit,
        )
        return Plan(
            n_classes=self.n_classes_,
            is_entropy=self.criterion in ("entropy", "log_loss"),
            counts_errors=self.criterion == "misclassification" or self._regret is not None,
            cost=None if self._regret is None else self._regret / cost_unit,
            is_multiway=self.category_split == "multiway",
            limits=limits,
            max_leaves=self.max_leaf_nodes,
            seed=self._seed,
        )

    def _node_codes(self) -> Array:
        """Each node's prediction, as a position in `classes_`. The first of equal ones wins."""
        weights = self.tree_.class_weights
        if self._regret is None:
            return weights.argmax(axis=1)
        return np.einsum("nt,tp->np", weights, self._regret).argmin(axis=1)

    def _answer(self, X: Any, by_node: Array) -> Array:
        """What `by_node` holds for each row's leaf."""
        walker, schema = self._predictor().walker, self._schema
        # Without categories, floats are their own encoding.
        if schema.coded or (leaf := walker.leaf(X, schema.n_columns)) < 0:
            matrix = self._encode(X)
            if (leaf := walker.leaf(matrix, schema.n_columns)) < 0:
                return self._look_up(matrix, by_node)
        return by_node[leaf : leaf + 1].copy()

    def _look_up(self, matrix: Matrix, by_node: Array) -> Array:
        walker, _, steps = self._predictor()
        n_rows, n_columns = matrix.shape
        out = np.empty((n_rows, *by_node.shape[1:]), by_node.dtype)

        def walk(start: int, stop: int) -> bool:
            leaves = np.empty(stop - start, np.intp)
            is_finite = walker.walk(matrix, leaves, start, stop)
            by_node.take(leaves, 0, out[start:stop], "clip")  # the default mode copies twice
            return is_finite

        reading = len(matrix.values) / n_rows if isinstance(matrix, Csr) else 0.2 * n_columns
        if not all(for_rows(walk, n_rows, steps + reading, self.n_jobs)):
            self._require_finite(matrix)
        return out

    def _leaves(self, matrix: Matrix) -> Array:
        if "nodes" not in self._cache:
            self._cache["nodes"] = np.arange(self.tree_.node_count)
        return self._look_up(matrix, self._cache["nodes"])

    def _predictor(self) -> _Predictor:
        try:
            return self._cache["predictor"]
        except (AttributeError, KeyError):
            pass
        self._require_fitted()
        visits = self.tree_.n_node_samples
        self._cache["predictor"] = _Predictor(
            _walk.Walker(self.tree_),
            self.classes_[self._node_codes()],
            float(visits.sum() / visits[0]),
        )
        return self._cache["predictor"]


def check_tree(tree: Any, n_columns: int, n_classes: int) -> None:
    """Raise unless a stored tree is safe to use."""
    expect(type(tree) is Tree, "a tree")
    tree.check(n_columns)
    expect_array(tree.class_weights, "class_weights", np.float64, (None, n_classes))
    expect_array(tree.n_node_samples, "n_node_samples", np.int32, (None,))
    expect(tree.n_node_samples.min() > 0, "n_node_samples")


def _regret(cost: Array) -> Array:
    """Each cost above the least for its true class. This changes no split and no prediction."""
    return cost - cost.min(axis=1, keepdims=True)
