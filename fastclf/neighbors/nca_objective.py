"""What neighbourhood components analysis maximises, and where it starts. _nca.pyx has the maths."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import Job

if TYPE_CHECKING:
    from fastclf.neighbors import _nca
else:
    _nca = Kernel("fastclf.neighbors._nca")

_PADDING = 8  # the most values in a vector
_MAX_PARTS = 32


class Objective:
    """The expected number of rows whose randomly picked neighbour has their class."""

    def __init__(self, X: Array, y: Array, job: Job) -> None:
        self.X, self._y, self._job = X, y, job
        self._buffers: list[tuple[Array, Array]] = []

    def __call__(self, components: Array) -> tuple[float, Array]:
        """The value and its gradient. A vector of `components` stands for a diagonal matrix."""
        X, depth, job = self.X, len(components), self._job
        z = _padded(X * components) if components.ndim == 1 else _multiply(X, components.T, job)
        half_norms = np.einsum("ij,ij->i", z, z) / 2
        if not half_norms.max() < 1e150:
            return -math.inf, np.zeros_like(components)
        z[:, depth] = 1
        value, sums = self._sum(z, half_norms, depth)
        by_z = 2 * (sums[:, :depth] - sums[:, depth, None] * z[:, :depth])
        if components.ndim == 1:
            return value, np.einsum("ij,ij->j", by_z, X)
        return value, multiply(by_z.T, X, job)

    def _sum(self, z: Array, half_norms: Array, depth: int) -> tuple[float, Array]:
        """Fixed parts, added in order, with only one part's memory for each thread."""
        n_rows, job = len(z), self._job
        size = 64 * max(4, math.ceil(n_rows / 64 / _MAX_PARTS))
        starts = range(0, n_rows, size)
        n_slots = min(job.n_threads, len(starts))
        if not self._buffers:
            self._buffers = [(np.empty_like(z), _nca.make_room(z)) for _ in range(n_slots)]

        def add_part(start: int) -> tuple[float, Array]:
            (sums, room), stop = self._buffers[start // size % n_slots], min(start + size, n_rows)
            sums.fill(0)
            return _nca.add_rows(z, half_norms, self._y, depth, sums, room, start, stop, job), sums

        value, total = 0.0, np.zeros_like(z)
        for first in range(0, len(starts), n_slots):
            wave = starts[first : first + n_slots]
            work = len(wave) * min(size, n_rows) * n_rows * (0.5 + 0.05 * depth)
            for part_value, sums in job.map(add_part, wave, work):
                value += part_value
                total += sums
        return value, total


def multiply(A: Array, B: Array, job: Job) -> Array:
    """A @ B for float64. Unlike BLAS, a row's bits depend on neither its batch nor the threads."""
    return _multiply(A, B, job)[:, : B.shape[1]]


def _multiply(A: Array, B: Array, job: Job) -> Array:
    B = _padded(B)
    out, row_work = np.empty((len(A), B.shape[1])), 0.05 * B.size
    step = 12 * math.ceil(1e5 / row_work)
    task = partial(_nca.multiply_rows, A, B, out)
    job.map(lambda at: task(at, min(at + step, len(A))), range(0, len(A), step), len(A) * row_work)
    return out


def _padded(values: Array) -> Array:
    """With at least one more column, of zeros."""
    out = np.zeros((len(values), (values.shape[1] // _PADDING + 1) * _PADDING))
    out[:, : values.shape[1]] = values
    return out


def principal_axes(X: Array, n: int, job: Job) -> Array:
    """The `n` directions in which centred rows vary most."""
    return _signed(np.linalg.eigh(multiply(X.T, X, job))[1].T[::-1][:n])


def discriminants(X: Array, y: Array, n: int, job: Job) -> Array:
    """The `n` directions that best part the classes' means, scaled to unit spread within them."""
    counts = np.bincount(y)
    means = np.stack([np.bincount(y, column) for column in X.T], axis=1) / counts[:, None]
    within = X - means[y]
    scatter = multiply(within.T, within, job) / len(X)
    # Equal scales first, so that the floor on the spreads does not depend on the units.
    scales = np.sqrt(np.maximum(scatter.diagonal(), 1e-12 * X.var(axis=0)))
    scales[scales == 0] = 1
    spreads, axes = np.linalg.eigh(scatter / scales / scales[:, None])
    whiten = axes / np.sqrt(np.maximum(spreads, 1e-8)) / scales[:, None]
    between = multiply(means * np.sqrt(counts)[:, None], whiten, job)
    return _signed(multiply(principal_axes(between, n, job), whiten.T, job))


def _signed(axes: Array) -> Array:
    """With each row's largest entry positive, since an eigenvector's sign is arbitrary."""
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], 1))
