"""Limited-memory BFGS with a strong Wolfe line search (Nocedal and Wright, 2006)."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import Array

Objective = Callable[[Array], tuple[float, Array]]

_MEMORY = 10
_MAX_TRIALS = 20


class Minimum(NamedTuple):
    point: Array
    value: float
    n_iter: int
    has_converged: bool


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float
    gradient: Array


def minimise(
    objective: Objective,
    point: Array,
    gradient_tol: float,
    value_tol: float,
    max_iter: int,
    max_calls: float,
    report: Callable[[Array, int], object],
) -> Minimum:
    """Stop at a small gradient, or a small relative gain. `objective` gives value and gradient."""
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    n_calls = 0

    def probe(step: float) -> _Trial:
        nonlocal n_calls
        n_calls += 1
        value, gradient = objective(point + step * direction)
        return _Trial(step, value, _dot(gradient, direction), gradient)

    value, gradient = objective(point)
    for n_iter in range(max_iter):
        if not np.abs(gradient).max() > gradient_tol or n_calls >= max_calls:
            return Minimum(point, value, n_iter, n_calls < max_calls)
        direction = _direction(gradient, history)
        found = _search(probe, _Trial(0, value, _dot(gradient, direction), gradient))
        move, change = found.step * direction, found.gradient - gradient
        if (curvature := _dot(move, change)) > 1e-10 * abs(_dot(move, gradient)):
            history.append((move, change, curvature))
        gain, point, value, gradient = (
            value - found.value,
            point + move,
            found.value,
            found.gradient,
        )
        report(point, n_iter + 1)
        if gain <= value_tol * max(abs(value), 1):
            return Minimum(point, value, n_iter + 1, True)
    return Minimum(point, value, max_iter, False)


def _direction(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    if not history:
        unit = gradient / np.abs(gradient).max()
        return unit / -math.sqrt(_dot(unit, unit))
    direction, shares = -gradient, []
    for move, change, curvature in reversed(history):
        shares.append(_dot(move, direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / max(_dot(change, change), 1e-300)
    for move, change, curvature in history:
        direction += (shares.pop() - _dot(change, direction) / curvature) * move
    return direction


def _search(probe: Callable[[float], _Trial], start: _Trial) -> _Trial:
    """The best step found. `low` is the best so far, and the minimum lies towards `high`."""
    low, high, step = start, None, 1.0
    for _ in range(_MAX_TRIALS):
        trial = probe(step)
        has_fallen = trial.value <= start.value + 1e-4 * step * start.slope
        if not (has_fallen and trial.value < low.value and math.isfinite(trial.slope)):
            high = trial
        elif abs(trial.slope) <= -0.9 * start.slope:
            return trial
        else:
            low, high = trial, low if trial.slope * (step - low.step) > 0 else high
        if high is None:
            step *= 4
        else:  # the bottom of a parabola, kept away from the ends
            width = high.step - low.step
            bend = high.value - low.value - low.slope * width
            share = -low.slope * width / (2 * bend) if 0 < bend < math.inf else 0.1
            step = low.step + width * min(max(share, 0.1), 0.9)
    return low


def _dot(a: Array, b: Array) -> float:
    # BLAS would start threads of its own, and round according to their number.
    return float(np.einsum("i,i", a, b))
