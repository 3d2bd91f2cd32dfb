"""A fitted tree as plain arrays."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import MAX_LENGTH
from fastclf._core.threads import for_rows

if TYPE_CHECKING:
    from fastclf.tree import _shape
else:
    _shape = Kernel("fastclf.tree._shape")

_TYPES = {
    "feature": np.int32,
    "threshold": np.float64,
    "first_child": np.int64,
    "n_children": np.int32,
    "missing_branch": np.int32,
    "saw_missing": np.int32,
    "level_starts": np.int64,
    "levels": np.int32,
    "level_branches": np.int32,
}


@dataclass(eq=False)
class Splits:
    """Where a tree sends rows, with one entry per node. Every kind of tree has this form.

    The root is 0, siblings are adjacent, and parents precede children.

    A row goes to `first_child + branch`. A node without levels takes branch 0 for values up to
    `threshold` and 1 above it. A node with levels looks the row's code up in them. Missing values,
    and codes that are not listed, take `missing_branch`.
    """

    feature: Array  # int32; -1 in a leaf
    threshold: Array  # float64; infinity parts the missing values from all others
    first_child: Array  # int64
    n_children: Array  # int32; 0 in a leaf
    missing_branch: Array  # int32
    saw_missing: Array  # int32; 1 if training rows decided a threshold's `missing_branch`
    level_starts: Array  # int64; a node's levels are levels[level_starts[i]:level_starts[i + 1]]
    levels: Array  # int32 codes, increasing within a node
    level_branches: Array  # int32, beside `levels`

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.n_children == 0))

    @property
    def max_depth(self) -> int:
        return int(self.depths().max())

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def parents(self) -> Array:
        """Each node's parent. The root is its own."""
        order = self.first_child.argsort()
        return np.concatenate([[0], order.repeat(self.n_children[order])], dtype=np.int64)

    def depths(self) -> Array:
        return _shape.depths(self.parents())

    def totals(self, leaves: Array, codes: Array, n_codes: int, weights: Array | None) -> Array:
        """By node and code, the weight of the rows that pass the node on the way to `leaves`."""
        cells = np.bincount(leaves * n_codes + codes, weights, self.node_count * n_codes)
        totals = cells.astype(np.float64, copy=False).reshape(-1, n_codes)
        _shape.add_up(self.parents(), totals)
        return totals

    def paths(self, leaves: Array, n_jobs: int | None = None) -> tuple[Array, Array]:
        """The nodes on the way to each of `leaves`, as the indices and row starts of a CSR."""
        starts = np.concatenate([[0], self.depths()[leaves] + 1]).cumsum()
        # scipy would copy the indices into the narrowest type that holds them.
        index = np.int32 if max(starts[-1], self.node_count) <= MAX_LENGTH else np.int64
        nodes = np.empty(starts[-1], index)
        fill = partial(_shape.paths, self.parents(), leaves, starts, nodes)
        for_rows(fill, len(leaves), 3 * len(nodes) / len(leaves), n_jobs)
        return nodes, starts.astype(index)

    def check(self, n_columns: int) -> None:
        """Raise unless the kernels can follow these arrays, as when they come from a file."""
        n, n_listed = len(self.feature), len(self.levels)
        lengths = {"level_starts": n + 1, "levels": n_listed, "level_branches": n_listed}
        for name, dtype in _TYPES.items():
            array = getattr(self, name)
            is_typed = array.dtype == dtype and array.flags.c_contiguous
            _require(n > 0 and is_typed and array.shape == (lengths.get(name, n),), name)
        splits = np.flatnonzero(self.n_children)
        counts, firsts = self.n_children[splits], self.first_child[splits]
        _require(((self.feature >= 0) & (self.feature < n_columns))[splits].all(), "feature")
        n_levels = np.diff(self.level_starts)
        is_within = (self.level_starts >= 0) & (self.level_starts <= n_listed)
        _require(is_within.all() and n_levels.min() >= 0, "level_starts")
        _require(n_levels.sum() == n_listed, "level_starts")
        _require(((counts == 2) | ((counts > 2) & (n_levels[splits] > 0))).all(), "n_children")
        order = firsts.argsort()
        tiled = np.append(1, counts[order]).cumsum()
        is_tree = np.array_equal(np.append(firsts[order], n), tiled) and (firsts > splits).all()
        _require(is_tree, "first_child")
        missing, branches = self.missing_branch[splits], self.level_branches
        _require(((missing >= 0) & (missing < counts)).all(), "missing_branch")
        _require((self.levels >= 0).all(), "levels")
        is_branch = (branches >= 0) & (branches < self.n_children.repeat(n_levels))
        _require(is_branch.all(), "level_branches")


@dataclass(eq=False)
class Tree(Splits):
    """A classification tree: its splits, and what training left in each node."""

    n_node_samples: Array  # int32
    impurity: Array  # float64
    class_weights: Array  # float64, (nodes, classes): the training weight that reached the node

    @property
    def weighted_n_node_samples(self) -> Array:
        return self.class_weights.sum(axis=1)

    def check(self, n_columns: int) -> None:
        super().check(n_columns)
        for name, n_axes in (("n_node_samples", 1), ("impurity", 1), ("class_weights", 2)):
            array = getattr(self, name)
            _require(array.ndim == n_axes and len(array) == self.node_count, name)

    def shares(self) -> Array:
        """Each class's share of each node's weight."""
        return self.class_weights / self.class_weights.sum(axis=1, keepdims=True)

    def risks(self) -> Array:
        """Each node's impurity times its share of the training weight."""
        weights = self.weighted_n_node_samples
        return self.impurity * (weights / weights[0])

    def gains(self) -> Array:
        """By how much each node's split lowers the risk; 0 in a leaf."""
        risks = self.risks()
        gains = risks - np.bincount(self.parents()[1:], risks[1:], self.node_count)
        # Rounding must not give a useless split a gain, least of all a negative one.
        return np.where((self.n_children > 0) & (gains > 1e-14 * risks), gains, 0.0)

    def pruning_alphas(self) -> Array:
        """By node, the least positive `ccp_alpha` that leaves it unsplit; 0 if any does.

        They never rise on the way down. So at any alpha, a row's leaf is the first node on its
        path whose value is at most alpha, and one tree gives the predictions of every pruning.
        """
        return _shape.weakest_links(self.parents(), self.n_children, self.gains())[0]

    def pruning_path(self) -> tuple[Array, Array]:
        """The alpha of each step of weakest-link pruning, and the leaves' total risk after it."""
        alphas, lost = _shape.weakest_links(self.parents(), self.n_children, self.gains())
        steps = np.flatnonzero(~np.isnan(lost))
        steps = steps[alphas[steps].argsort(kind="stable")]
        unpruned = self.risks()[self.n_children == 0].sum()
        return np.append(0.0, alphas[steps]), np.append(unpruned, lost[steps]).cumsum()

    def pruned(self, alpha: float) -> "Tree":
        """The smallest subtree of least risk + alpha * leaves. At 0, nothing is pruned."""
        if not alpha:
            return self
        splits = self.pruning_alphas() > alpha
        kept = splits[self.parents()]
        kept[0] = True
        n_levels = np.diff(self.level_starts)
        listed = splits.repeat(n_levels)
        return Tree(
            feature=np.where(splits, self.feature, -1)[kept],
            threshold=np.where(splits, self.threshold, 0)[kept],
            first_child=np.where(splits, kept.cumsum()[self.first_child] - 1, 0)[kept],
            n_children=(self.n_children * splits)[kept],
            missing_branch=(self.missing_branch * splits)[kept],
            saw_missing=(self.saw_missing * splits)[kept],
            level_starts=np.append(0, (n_levels * splits)[kept].cumsum()),
            levels=self.levels[listed],
            level_branches=self.level_branches[listed],
            n_node_samples=self.n_node_samples[kept],
            impurity=self.impurity[kept],
            class_weights=self.class_weights[kept],
        )


def _require(holds: bool | np.bool_, name: str) -> None:
    if not holds:
        raise ValueError(f"The tree is damaged: its {name} array is not valid.")
