"""Solves the convex problems behind `LinearSVC` and `LogisticRegression`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix
from fastclf._core.params import seed_from
from fastclf._core.threads import SMALL_WORK, Job, for_rows
from fastclf.exceptions import ConvergenceWarning, warn
from fastclf.linear.base import SCORES, LinearClassifier, row_work

if TYPE_CHECKING:
    from fastclf.linear import _columns, _dual, _newton, _predict
else:
    _columns = Kernel("fastclf.linear._columns")
    _dual = Kernel("fastclf.linear._dual")
    _newton = Kernel("fastclf.linear._newton")
    _predict = Kernel("fastclf.linear._predict")

# The kernels know these by position.
LOSSES = LOGISTIC, SQUARED_HINGE, HINGE = range(3)

_MAX_CHUNKS = 32
# The Hessian's blocks may hold this many values, or a quarter as many as X has non-zeros.
_HESSIAN_VALUES = 2**20
_MAX_HESSIAN_COLUMNS = 4096
# The dual is slow on correlated columns, so it hands over after this many passes' worth of rows.
# It gets more where the primal is hard too: with the hinge, or rows few enough to be separable.
_DUAL_PASSES = 40, 400
# In the dual, the mean row counts for this much of the spread around it.
_MEAN_SHARE = 0.05


class Settings(NamedTuple):
    loss: int
    l1: tuple[float, float]  # on the weights and on the intercepts
    l2: tuple[float, float]
    fit_intercept: bool
    tol: float
    slack: float  # the share of the objective that may be left to gain
    max_iter: int


class Problem(NamedTuple):
    """Class `label` against the rest, or with several outputs all the classes at once."""

    data: Training
    settings: Settings
    n_outputs: int
    label: int
    class_weights: tuple[float, float]  # of the other rows and of that class, with the factor C


@dataclass
class Columns:
    """What the solvers need to know of X. It depends on the values, and not on how they lie."""

    means: Array
    squares: Array
    pass_work: float
    n_chunks: int  # each sums a gradient of its own
    leverages: Array | None = None  # only where the Hessian's blocks are affordable


class Rows(NamedTuple):
    """What the dual solver needs to know of X. The intercept's constant counts as a column."""

    lengths: Array  # 1 + the squared norm without that column
    axis: Array  # the weights that measure a row along the mean row
    alongs: Array
    share: float  # see _dual.pyx


class ConvexClassifier(LinearClassifier):
    """A linear model that is the optimum of a penalised loss."""

    verbose: int
    random_state: Any

    def _solve(self, problems: list[Problem], start: Array | None, dtype: Any) -> int:
        """Set `coef_` and `intercept_`, and return the most iterations that a problem took."""
        X, settings = problems[0].data.X, problems[0].settings
        n_rows, n_columns = X.shape
        with Job(self.n_jobs, "iterations" if self.verbose else None, settings.max_iter) as job:
            columns = self._describe(problems[0], job)
            is_svm = settings.loss != LOGISTIC and not settings.l1[0]
            is_wide = columns.leverages is None or n_columns > max(n_rows / 4, 100)
            rows = _measure_rows(problems[0], columns, self.n_jobs) if is_svm and is_wide else None
            seed = 0 if rows is None else seed_from(self.random_state)

            def solve(problem: Problem) -> tuple[Array, int, bool]:
                return _minimise(problem, columns, start, rows, seed, job)

            # Small problems are judged by a quick solve, to stay on this thread; large ones by a
            # slow one, to stay interruptible.
            work = len(problems) * columns.pass_work * (20 if columns.pass_work < 5e4 else 400)
            weights, counts, converged = zip(*job.map(solve, problems, work), strict=True)
        joined = weights[0] if len(weights) == 1 else np.hstack(weights)
        if not np.abs(joined).max() < np.finfo(dtype).max:
            raise _overflow()
        self.coef_ = joined[:-1].T.astype(dtype, "F" if isinstance(X, Csr) else "C")
        self.intercept_ = joined[-1].astype(dtype)
        if not all(converged):
            warn(
                ConvergenceWarning,
                f"{type(self).__name__} had not converged after {max(counts)} iterations "
                f"(max_iter={settings.max_iter}). Raise max_iter, lower C, or scale the columns.",
            )
        return max(counts)

    def _describe(self, problem: Problem, job: Job) -> Columns:
        X, n_outputs = problem.data.X, problem.n_outputs
        n_rows, n_columns = X.shape
        heaviest = 1.0 if problem.data.weights is None else float(problem.data.weights.max())
        limit = 1e290 / max(1.0, max(problem.class_weights) * heaviest)
        work = n_rows * row_work(X, 1)
        n_parts = _chunk_count(work, n_columns)

        def add_part(part: int) -> tuple[Array, int]:
            sums = np.zeros((2, n_columns))
            start, stop = n_rows * part // n_parts, n_rows * (part + 1) // n_parts
            return sums, _columns.add_moments(X, sums, start, stop)

        parts, counts = zip(*job.map(add_part, range(n_parts), work), strict=True)
        if not all(part[1].max() + n_rows < limit for part in parts):
            self._require_finite(X, problem.data.rows)
            raise _overflow()
        means, squares = sum(parts[1:], parts[0]) / n_rows
        n_values = sum(counts)
        work = n_rows * (6 + 2 * n_outputs) + n_values * (0.2 + 0.06 * n_outputs)
        if n_values < 0.1 * n_rows * n_columns:
            work += n_values * (1 + 0.2 * n_outputs)
        columns = Columns(means, squares, work, _chunk_count(work, n_columns * n_outputs))
        fits = n_outputs * n_columns**2 <= max(_HESSIAN_VALUES, n_values / 4)
        if fits and n_columns <= _MAX_HESSIAN_COLUMNS:
            columns.leverages = _lengths(X, 1 / np.maximum(squares, 1e-300), self.n_jobs)
        return columns


def _minimise(
    problem: Problem,
    columns: Columns,
    start: Array | None,
    rows: Rows | None,
    seed: int,
    job: Job,
) -> tuple[Array, int, bool]:
    """The weights with the intercepts as a last row, the iterations, and whether they sufficed."""
    settings, (n_rows, n_columns) = problem.settings, problem.data.X.shape
    weights = np.zeros((n_columns + 1, problem.n_outputs)) if start is None else start
    n_epochs, multipliers = 0, None
    if rows is not None:
        is_hard = settings.loss == HINGE or n_rows < 2 * n_columns
        multipliers, n_passes = np.empty(n_rows), _DUAL_PASSES[is_hard]
        n_epochs, converged = _dual.solve(problem, rows, weights, multipliers, seed, n_passes, job)
        if converged or n_epochs == settings.max_iter:
            return weights, n_epochs, converged
    # A job of its own takes only this problem's share of the threads.
    is_serial = columns.n_chunks == problem.n_outputs == 1
    inner = job if is_serial else Job(job.n_threads)
    inner.stop, inner.done = job.stop, job.done
    n_iter, converged = _newton.Newton(problem, columns, inner).solve(
        weights, multipliers, settings.tol, settings.slack, settings.max_iter - n_epochs
    )
    return weights, n_epochs + n_iter, converged


def _chunk_count(work: float, n_weights: int) -> int:
    """A power of two, low enough that adding up the chunks costs little beside making them."""
    most = min(_MAX_CHUNKS, work / (2 * SMALL_WORK), work / (3 * n_weights))
    return 1 << int(max(most, 1)).bit_length() - 1


def _measure_rows(problem: Problem, columns: Columns, n_jobs: int | None) -> Rows:
    X, settings = problem.data.X, problem.settings
    one_squared = settings.fit_intercept / settings.l2[1]
    offset = float(np.square(columns.means).sum())
    spread, offset = float(columns.squares.sum()) - offset, offset + one_squared
    axis = np.append(columns.means, one_squared) / (offset**0.5 or 1)
    alongs = np.empty((X.shape[0], 1))
    task = partial(_predict.predict, X, axis[None, :-1], axis[-1:], SCORES, alongs)
    for_rows(task, len(alongs), row_work(X, 1), n_jobs)
    share = min(max(_MEAN_SHARE * spread / (offset or 1), 1e-9), 1) if offset else 1
    return Rows(_lengths(X, np.ones(X.shape[1]), n_jobs), axis, alongs, share)


def _lengths(X: Matrix, scales: Array, n_jobs: int | None) -> Array:
    out = np.empty(X.shape[0])
    for_rows(
        lambda start, stop: _columns.leverages(X, scales, out, start, stop),
        len(out),
        row_work(X, 1),
        n_jobs,
    )
    return out


def _overflow() -> ValueError:
    return ValueError("X, C or the weights are so large that the sums overflow. Scale them down.")
