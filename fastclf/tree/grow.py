"""The order in which a tree's nodes are split, and on which threads."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.tree.columns import Kinds, sort_columns, spans
from fastclf.tree.structure import Tree

if TYPE_CHECKING:
    from fastclf.tree import _grow
else:
    _grow = Kernel("fastclf.tree._grow")

_SUBTREE_WORK = 30  # per entry of its root
_SHARED_SIZE = 300_000  # Below this, threads gain nothing from sharing one node.


class Limits(NamedTuple):
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    max_features: int
    min_weight_leaf: float
    min_gain: float  # in impurity times weight


class Plan(NamedTuple):
    """What to grow. criteria.pxd explains the criterion's fields."""

    n_classes: int
    is_entropy: bool
    counts_errors: bool
    cost: Array | None
    is_multiway: bool
    limits: Limits
    max_leaves: int | None
    seed: int


def grow(data: Training, kinds: Kinds, plan: Plan, job: Job) -> Tree:
    # A multiway split is made by halving, which needs its column to stay sorted.
    n_drawn = data.X.shape[1] if plan.is_multiway else plan.limits.max_features
    # Only the grower holds the columns, so that it can release them before it makes the tree.
    grower = _grow.Grower(
        sort_columns(data.X, data.y, plan.n_classes, kinds, n_drawn, job), data.weights, plan, job
    )
    growth = _Growth(grower, plan, job)
    root = grower.root(plan.seed)
    if grower.prepare(root):
        if plan.max_leaves is None:
            growth.grow_fully(root)
        else:
            growth.grow_best_first(root, plan.max_leaves)
    return Tree(**grower.export(data.y))


class _Growth:
    def __init__(self, grower: "_grow.Grower", plan: Plan, job: Job) -> None:
        self._grower = grower
        self._is_multiway = plan.is_multiway
        self._job = job

    def grow_fully(self, root: "_grow.Shoot") -> None:
        """Threads share the columns of the large nodes, and then take a subtree each."""
        shoots, subtrees = [root], []
        largest = root.size
        if root.size * _SUBTREE_WORK > 10 * SMALL_WORK and self._job.n_threads > 1:
            largest = root.size // (4 * self._job.n_threads)
        while shoots:
            shoot = shoots.pop()
            if shoot.size <= largest:
                subtrees.append(shoot)
            elif self._settle(shoot):
                shoots += self._divide(shoot)
        subtrees.sort(key=lambda shoot: -shoot.size)
        work = sum(shoot.size for shoot in subtrees) * _SUBTREE_WORK
        self._job.map(self._grower.finish, subtrees, work)

    def grow_best_first(self, root: "_grow.Shoot", max_leaves: int) -> None:
        """Always take the split of the highest gain; of equal ones, the one found first."""
        queue: list[tuple[float, int, _grow.Shoot]] = []
        shoots, n_leaves, ticket = [root], 1, count()
        while shoots or (queue and n_leaves < max_leaves):
            if not shoots:
                shoot = heapq.heappop(queue)[2]
                if n_leaves + shoot.n_children - 1 <= max_leaves:
                    n_leaves += shoot.n_children - 1
                    shoots += self._divide(shoot)
            elif (shoot := shoots.pop(0)).n_branches:
                shoots += self._divide(shoot)
            elif n_leaves < max_leaves and self._settle(shoot):
                heapq.heappush(queue, (-shoot.gain, next(ticket), shoot))

    def _settle(self, shoot: "_grow.Shoot") -> bool:
        """Choose the shoot's split, and say whether it has one."""
        search = partial(self._grower.search, shoot)
        if self._is_multiway:
            self._job.run(partial(search, 0, shoot.n_segments), shoot.size)
        else:
            self._share(search, shoot)
        self._grower.settle(shoot)
        return shoot.n_children > 0

    def _divide(self, shoot: "_grow.Shoot") -> "list[_grow.Shoot]":
        """The shoot's halves that are not leaves."""
        halves = self._grower.divide_rows(shoot)
        self._share(partial(self._grower.divide_segments, shoot, *halves), shoot)
        return [half for half in halves if self._grower.prepare(half)]

    def _share(self, step: Callable[[int, int], None], shoot: "_grow.Shoot") -> None:
        if shoot.size < _SHARED_SIZE:
            step(0, shoot.n_segments)
        else:
            parts = spans(shoot.n_segments, 7 * self._job.n_threads)
            self._job.map(lambda span: step(*span), parts, shoot.size)
