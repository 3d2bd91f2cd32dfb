"""Solves the dual problem of each pair of classes. _solve.pyx has the notation."""

import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.svm.kernels import Function, Rows

if TYPE_CHECKING:
    from fastclf.svm import _solve
else:
    _solve = Kernel("fastclf.svm._solve")

# A progress bar counts this many for each problem.
PROGRESS_UNITS = 100
# Cheaper values are computed faster than they are looked up.
_CACHED_WORK = 2.5
_PART_WORK = 5_000_000


class Problem(NamedTuple):
    members: Array  # int32 rows; those of the first class lead, and have y = 1
    n_first: int
    classes: tuple[int, int]
    low: Array
    high: Array
    beta: Array
    gradient: Array


class Settings(NamedTuple):
    tolerance: float
    shrinks: bool
    max_steps: int  # -1 for no limit
    max_effort: int  # ends a problem that rounding keeps from converging
    set_size: int


class Solution(NamedTuple):
    rows: Array  # the support vectors
    beta: Array
    intercept: float
    n_steps: int
    has_converged: bool


class Cache(NamedTuple):
    """The arrays of cache.pxd."""

    ring: Array
    head: Array
    limit: int
    places: Array
    starts: Array


@dataclass
class Machine:
    """What the problems of one fit share."""

    function: Function
    rows: Rows
    by_class: list[Array]  # int32 rows
    costs: Array  # by row: C times its weight
    tol: float
    shrinks: bool
    max_steps: int
    cache_bytes: float  # for each thread

    def __post_init__(self) -> None:
        self._local = threading.local()
        self._value_work = self.rows.value_work
        self._is_cached = self.function.kind != "linear" and self._value_work >= _CACHED_WORK

    def work(self, n_rows: int) -> float:
        """Rough nanoseconds for a problem of this size."""
        return n_rows * (2000 + 0.5 * n_rows * self._value_work)

    def solve(self, classes: tuple[int, int], first: Array, second: Array, outer: Job) -> Solution:
        """Separate some rows of one class, on the positive side, from some of another."""
        members, n_first = np.concatenate([first, second]), len(first)
        if not n_first or not len(second):
            outer.advance(PROGRESS_UNITS)
            return Solution(members[:0], np.empty(0), 1.0 if n_first else -1.0, 0, True)
        low, high, beta, gradient = np.zeros((4, len(members)))
        high[:n_first], low[n_first:] = self.costs.take(first), -self.costs.take(second)
        gradient[:n_first], gradient[n_first:] = 1.0, -1.0
        problem = Problem(members, n_first, classes, low, high, beta, gradient)
        # Every round packs the active rows, so long rows call for fewer and larger rounds.
        most = 512 if self._value_work < _CACHED_WORK else 1024
        set_size = min(max(len(members) // 384 * 64, 384), most)
        max_effort = 30_000_000 + 1000 * len(members)
        settings = Settings(self.tol, self.shrinks, self.max_steps, max_effort, set_size)
        solver = _solve.Solver(self.function, self.rows, problem, settings, self._cache())
        self._run(solver, outer)
        if not np.isfinite(gradient).all():
            raise overflow()
        support = beta.nonzero()[0]
        return Solution(
            members.take(support),
            beta.take(support),
            solver.intercept(),
            solver.n_steps,
            solver.gap < self.tol,
        )

    def _run(self, solver: "_solve.Solver", outer: Job) -> None:
        job, shown = None, 0
        while True:
            solver.advance(SMALL_WORK if job is None or job.n_threads > 1 else _PART_WORK)
            if solver.is_done:
                break
            # A job of its own takes only this problem's share of the threads.
            job = job or Job(outer.n_threads)
            _multiply(solver, job)
            # The gap starts at 2 and falls about geometrically.
            if self.tol < solver.gap < 2:
                reached = int(PROGRESS_UNITS * math.log(solver.gap / 2, self.tol / 2))
                outer.advance(max(reached - shown, 0))
                shown = max(shown, reached)
        outer.advance(PROGRESS_UNITS - shown)

    def _cache(self) -> Cache | None:
        """This thread's cache, ready for another problem."""
        if not self._is_cached:
            return None
        n_rows, dtype = len(self.costs), self.rows.X.dtype
        room = self.cache_bytes - 8 * n_rows * (len(self.by_class) + 1)
        if room < 64 * n_rows:
            return None
        cache: Cache | None = getattr(self._local, "cache", None)
        if cache is None:
            places = np.zeros(n_rows, np.int32)
            for rows in self.by_class:
                places[rows] = np.arange(len(rows))
            capacity = int(min(room / dtype.itemsize, n_rows**2))
            ring = np.zeros(capacity + 16, dtype)[:capacity]  # a read may run a vector over
            starts = np.zeros((len(self.by_class), n_rows), np.int64)
            head = np.array([2 * len(ring)], np.int64)
            cache = self._local.cache = Cache(ring, head, 0, places, starts)
        return cache._replace(limit=int(cache.head[0]) + len(cache.ring))


def _multiply(solver: "_solve.Solver", job: Job) -> None:
    n_panels, work = solver.n_panels, solver.work
    n_parts = min(n_panels, job.n_threads * math.ceil(work / _PART_WORK))
    job.map(
        lambda part: solver.multiply(n_panels * part // n_parts, n_panels * (part + 1) // n_parts),
        range(n_parts),
        work,
    )


def overflow() -> ValueError:
    return ValueError(
        "The kernel's values overflow: X, gamma, degree or C is too large. Scale the columns."
    )
