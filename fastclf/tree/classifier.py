"""The exact decision tree."""

from dataclasses import dataclass, replace
from typing import Any, Self

from fastclf._core import params as p
from fastclf._core.arrays import Array
from fastclf._core.estimator import fitting
from fastclf._core.params import param
from fastclf._core.threads import Job
from fastclf.tree.base import BaseTree


class PruningPath(dict[str, Array]):
    """`ccp_alphas` and `impurities`, as keys or as attributes."""

    @property
    def ccp_alphas(self) -> Array:
        return self["ccp_alphas"]

    @property
    def impurities(self) -> Array:
        return self["impurities"]


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(BaseTree):
    """A decision tree that takes the exact best split at every node.

    It takes dense or sparse numbers, missing values, and tables with categories.

    Parameters
    ----------
    criterion : "gini", "entropy" (or "log_loss") or "misclassification"
        The impurity that splits lower.
    splitter : "best"
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int, or a fraction of the rows
        The fewest rows in a node that is split, and in a leaf.
    min_weight_fraction_leaf : float
        The least share of the total weight in a leaf.
    max_features : int, fraction, "sqrt" or "log2", optional
        How many columns each node draws to choose from.
    random_state : int, RandomState or Generator, optional
        Seeds those draws. Nothing else is random.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float
        The least fall in impurity, times the node's share of the weight, that a split must bring.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its class.
    ccp_alpha : float
        The price of a leaf in cost-complexity pruning. `DecisionTreeClassifierCV` chooses it.
    monotonic_cst : None
    cost : matrix, optional
        cost[true, predicted], in the order of `classes_`. Splits and predictions then minimise
        the expected cost, and `criterion` decides between splits of equal cost.
    categorical_features : list of names, positions or booleans, optional
        The columns to treat as unordered categories, beyond those that a table declares.
    category_split : "subset" or "multiway"
        Two sets of levels, or one branch per level with columns compared by gain ratio.
    n_jobs : int, optional
        Threads; all cores by default. The tree does not depend on it.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    tree_ : Tree
        The nodes, as arrays.
    classes_, n_classes_, n_features_in_, max_features_, feature_importances_
    """

    ccp_alpha: float = param(0.0, p.real(0))

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` is positive."""
        data = self._training(X, y, sample_weight)
        self._begin(data)
        with Job(self.n_jobs, "Rows in leaves" if self.verbose else None, len(data.y)) as job:
            self.tree_ = self._grow(data, job).pruned(self.ccp_alpha)
            job.advance(len(data.y) - int(job.done[0]))
        return self

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """The `ccp_alphas` at which a tree on this data shrinks, and its `impurities` there."""
        unpruned = replace(self, ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = unpruned.tree_.pruning_path()
        return PruningPath(ccp_alphas=alphas, impurities=impurities)
