"""Boosting on rows that are held in several places.

Only integers are summed over the partitions. So for the same bins, plan, baseline and seeds, the
trees are those of one machine, however the rows are divided.

Each call to the partitions is slow, so it also fetches the histograms of the splits that look like
coming next. A wrong guess costs time, and changes nothing.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.ensemble.binning import Bins
from fastclf.ensemble.rounds import BoostedTree, Plan, Rows

if TYPE_CHECKING:
    from fastclf.ensemble import _boost, _shard
else:
    _boost = Kernel("fastclf.ensemble._boost")
    _shard = Kernel("fastclf.ensemble._shard")

_POOL_BYTES = 2**28
_GROUP_SIZE = 4176  # integers, as in histograms.pxd
_GUESSED_BYTES = 2**20  # Sending a larger histogram takes longer than a call.
_GUESSES = 2  # the most for each leaf of the tree
_GUESSED_SHARE = 0.6  # of the remaining splits; the others are often overtaken

Order = tuple[str, tuple[Any, ...]]  # a method of `Partition`, and its arguments


class Partition:
    """Some of the rows. The arguments and results of its methods can be pickled."""

    def __init__(self, rows: Rows, bins: Bins, plan: Plan) -> None:
        self._rows, self._subsample, self.n_bins = rows, plan.subsample, bins.n_bins
        self._histograms = np.empty((0, _GROUP_SIZE * len(bins.group_bins)), np.int64)
        most_leaves = (1 + _GUESSES) * plan.max_leaves
        rows.arrange(bins.group_bins, 1)
        self._shard = _shard.Shard(rows.kernel, 1, most_leaves, Job(1))

    def carry_out(self, orders: list[Order]) -> Any:
        """The result of the last."""
        return [getattr(self, name)(*arguments) for name, arguments in orders][-1]

    def begin_round(self, scores_loss: bool) -> Array | None:
        return self._rows.begin_round(scores_loss)

    def begin_tree(self, output: int, row_seed: int) -> Array:
        return self._shard.begin_tree(output, self._subsample, row_seed)

    def divide(self, node: int, first_child: int, fork: bytes) -> None:
        self._shard.divide(node, first_child, fork)

    def histograms(self, nodes: list[int], scales: dict[str, float]) -> Array:
        """They last until the next call, as fresh memory is slow to touch."""
        if len(self._histograms) < len(nodes):
            self._histograms = np.empty((len(nodes), self._histograms.shape[1]), np.int64)
        histograms = self._histograms[: len(nodes)]
        histograms.fill(0)
        for node, histogram in zip(nodes, histograms, strict=True):
            self._shard.add_histogram(node, scales, histogram)
        return histograms

    def end_tree(self, values: Array) -> None:
        self._shard.end_tree(values)


def carry_out(partitions: list[Partition], orders: list[Order], n_threads: int) -> Any:
    """The sum of the results of the last order, in bytes if they are histograms."""
    first, *others = Job(n_threads).map(lambda one: one.carry_out(orders), partitions, SMALL_WORK)
    for other in others:
        first += other
    name, arguments = orders[-1]
    return _shard.wrap(first, partitions[0].n_bins, arguments[1]) if name == "histograms" else first


class Division(NamedTuple):
    """A node's best split."""

    node: int
    fork: bytes
    gain: float
    smaller: int  # the side with fewer rows
    seeds: tuple[int, int]


@dataclass(eq=False)
class _Node:
    """As the partitions know it. They may divide it, and yet the tree may not."""

    number: int
    depth: int
    seed: int
    parent: "_Node | None" = None
    children: "list[_Node]" = field(default_factory=list)
    histogram: Array | None = None
    best: Division | None = None  # known only when guessing


class Coordinator:
    """Chooses the splits. `call(orders)` gives the results of `carry_out` on each machine."""

    def __init__(self, bins: Bins, plan: Plan, call: Callable[[list[Order]], list[Any]]) -> None:
        self._plan, self._call, self._n_bins = plan, call, bins.n_bins
        self._grower = _boost.Grower(bins, plan, None, 1, 0, _POOL_BYTES)
        self._scout = _boost.Grower(bins, plan._replace(max_leaves=2), None, 1, 0, 0)
        self._size = _GROUP_SIZE * len(bins.group_bins)
        size = 8 * self._size
        most_bytes = 2 * (1 + _GUESSES) * plan.max_leaves * size
        self._guesses = size <= _GUESSED_BYTES and most_bytes <= _POOL_BYTES
        self._orders: list[Order] = []  # Those that need no answer wait for one that does.
        self._known: list[_Node] = []

    def begin_round(self, scores_loss: bool) -> Array | None:
        """As `Rows.begin_round`, for all rows."""
        if scores_loss:
            return np.sum(self._ask("begin_round", True), axis=0)
        self._orders.append(("begin_round", (False,)))
        return None

    def grow(self, row_seed: int, column_seeds: list[int]) -> list[BoostedTree]:
        """As `Rounds.grow`."""
        return [self._grow(output, row_seed, seed) for output, seed in enumerate(column_seeds)]

    def _ask(self, name: str, *arguments: Any) -> list[Any]:
        orders, self._orders = [*self._orders, (name, arguments)], []
        return self._call(orders)

    def _histograms(self, nodes: list[_Node], scales: dict[str, float]) -> Array:
        histograms = np.zeros((len(nodes), self._size), np.int64)
        for parcel in self._ask("histograms", [node.number for node in nodes], scales):
            _shard.add_wrapped(parcel, self._n_bins, scales, histograms)
        return histograms

    def _grow(self, output: int, row_seed: int, column_seed: int) -> BoostedTree:
        grower, self._known = self._grower, [_Node(0, 0, column_seed)]
        magnitudes = np.sum(self._ask("begin_tree", output, row_seed), axis=0)
        scales = grower.plant(magnitudes, column_seed)
        nodes, leaves = self._known[:], {0}  # by the tree's own numbers
        while True:
            wanted = [nodes[at] for at in grower.wanted()]
            if lacking := [node for node in wanted if node.histogram is None]:
                lacking += self._guess([nodes[at] for at in leaves])
                for node, histogram in zip(lacking, self._histograms(lacking, scales), strict=True):
                    self._learn(node, histogram, magnitudes)
            grower.search([node.histogram for node in wanted if node.histogram is not None])
            for node in [] if self._guesses else wanted:
                node.histogram = None
            if (fields := grower.split_next()) is None:
                break
            division = Division(*fields)
            leaves ^= {division.node, len(nodes), len(nodes) + 1}
            nodes += nodes[division.node].children or self._divide(nodes[division.node], division)
        tree = BoostedTree(**grower.fields())
        self._end_tree({nodes[at].number: tree.value[at] for at in leaves})
        return tree

    def _end_tree(self, by_leaf: dict[int, float]) -> None:
        """A leaf that was divided in vain passes its value down."""
        values = np.full(len(self._known), np.nan)
        values[list(by_leaf)] = list(by_leaf.values())
        for node in self._known:
            if node.children and not np.isnan(value := values[node.number]):
                first = node.children[0].number
                values[node.number], values[first : first + 2] = np.nan, value
            node.parent = None  # Cycles would keep the histograms alive.
        self._orders.append(("end_tree", (values,)))

    def _divide(self, node: _Node, division: Division) -> list[_Node]:
        first = len(self._known)
        node.children = [_Node(first + i, node.depth + 1, division.seeds[i], node) for i in (0, 1)]
        self._known += node.children
        self._orders.append(("divide", (node.number, first, division.fork)))
        return node.children

    def _guess(self, leaves: list[_Node]) -> list[_Node]:
        """Grow on by the gains known so far, and give the smaller child of each new split."""
        queue = sorted((-node.best.gain, node.number) for node in leaves if node.best)
        smaller, max_leaves = [], self._plan.max_leaves
        for _ in range(int(_GUESSED_SHARE * (max_leaves - len(leaves)))):
            if not queue or len(self._known) + 2 > 2 * _GUESSES * max_leaves:
                break
            node = self._known[heapq.heappop(queue)[1]]
            if node.best and not node.children:
                smaller.append(self._divide(node, node.best)[node.best.smaller])
            for child in node.children:
                if child.best:
                    heapq.heappush(queue, (-child.best.gain, child.number))
        return smaller

    def _learn(self, node: _Node, histogram: Array, magnitudes: Array) -> None:
        """When guessing, also find its best split, and then do the same for its sibling."""
        node.histogram, parent = histogram, node.parent
        if not self._guesses:
            return
        if node.depth < self._plan.max_depth:
            self._scout.plant(magnitudes, node.seed)
            self._scout.search([histogram])
            node.best = (fields := self._scout.split_next()) and Division(*fields)
        for sibling in parent.children if parent else ():
            if parent and parent.histogram is not None and sibling.histogram is None:
                self._learn(sibling, parent.histogram - histogram, magnitudes)
