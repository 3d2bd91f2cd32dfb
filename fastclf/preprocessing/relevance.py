"""How much each column, taken alone, tells about the class."""

from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.matrix import Csr, take_rows
from fastclf._folds import rows_by_class
from fastclf.preprocessing.moments import Moments

# Rarer levels are pooled: a table of ids would otherwise seem to give the class away.
_FEWEST_ROWS = 5


class Relevance(NamedTuple):
    scores: Array
    freedom: Array  # 2 x columns: degrees of freedom between and within the classes


def f_statistic(data: Training, unordered: list[int]) -> Relevance:
    """Variance between the classes over that within. Categories get chi-squared per degree."""
    weight, mean, variance = _by_class(data)
    with np.errstate(all="ignore"):
        total, n_classes = weight.sum(axis=0), np.count_nonzero(weight, axis=0)
        # Measured from one class's mean, so that a constant column gives exactly 0 / 0.
        mean = mean - np.take_along_axis(mean, weight.argmax(axis=0)[None], 0)
        between = (weight * (mean - (weight * mean).sum(axis=0) / total) ** 2).sum(axis=0)
        freedom = np.array([n_classes - 1, total - n_classes])
        scores = between / freedom[0] / ((weight * variance).sum(axis=0) / freedom[1])
    for j in unordered:
        statistic, degrees = _pearson(_table(data, j, is_binned=False))
        scores[j], freedom[:, j] = statistic / degrees, (degrees, np.inf)
    return Relevance(scores, freedom)


def chi_squared(data: Training, unordered: list[int]) -> Relevance:
    """Of a column's totals by class, taken as counts, or of a table of levels by class."""
    weight, mean, _ = _by_class(data)
    observed = weight * mean
    with np.errstate(all="ignore"):
        expected = weight * (observed.sum(axis=0) / weight.sum(axis=0))
        scores = np.where(weight > 0, (observed - expected) ** 2 / expected, 0).sum(axis=0)
    freedom = np.array([np.count_nonzero(weight, axis=0) - 1, np.full(len(scores), np.inf)])
    for j in unordered:
        scores[j], freedom[0, j] = _pearson(_table(data, j, is_binned=False))
    return Relevance(scores, freedom)


def mutual_information(data: Training, unordered: list[int]) -> Array:
    """In nats. Numbers go into bins of equal size; of a sparse value only its presence counts."""
    if isinstance(data.X, Csr):
        present = _sparse_sums(data, data.X.values != 0)
        absent = np.bincount(data.y, data.weights)[:, None] - present
        return _information(np.array([present, absent.clip(0)]), len(data.y))
    tables = (_table(data, j, j not in unordered) for j in range(data.X.shape[1]))
    return np.array([_information(table[..., None], len(data.y))[0] for table in tables])


def _information(tables: Array, n_rows: int) -> Array:
    """Of tables of levels x classes x columns, less what chance gives (Miller and Madow)."""
    shares = tables / tables.sum(axis=(0, 1))
    levels, classes = shares.sum(axis=1, keepdims=True), shares.sum(axis=0, keepdims=True)
    ratios = np.divide(shares, levels * classes, out=np.ones_like(shares), where=shares > 0)
    degrees = (np.count_nonzero(levels, (0, 1)) - 1) * (np.count_nonzero(classes, (0, 1)) - 1)
    return ((shares * np.log(ratios)).sum(axis=(0, 1)) - degrees / (2 * n_rows)).clip(0)


def _pearson(table: Array) -> tuple[float, int]:
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    degrees = (table.shape[0] - 1) * (table.shape[1] - 1)
    return ((table - expected) ** 2 / expected).sum(), max(degrees, 1)


def _table(data: Training, column: int, is_binned: bool) -> Array:
    """Weights by level and class. Missing values are a level."""
    assert not isinstance(data.X, Csr)
    values, n_classes = np.ascontiguousarray(data.X[:, column]), int(data.y.max()) + 1
    is_missing = np.isnan(values)
    if is_binned:
        ordered, n_bins = np.sort(values[~is_missing]), round(len(values) ** (1 / 3)) + 1
        cuts = ordered[np.arange(n_bins) * len(ordered) // n_bins] if len(ordered) else ordered
        # A value that fills a bin, such as 0, gets it alone.
        cuts = np.union1d(cuts, np.nextafter(cuts[1:][cuts[1:] == cuts[:-1]], np.inf))
        levels = np.where(is_missing, 0, cuts.searchsorted(values, "right"))
    else:
        levels = np.where(is_missing, 0, values + 1).astype(np.int64)
        levels = np.where(np.bincount(levels)[levels] < _FEWEST_ROWS, levels.max() + 1, levels)
    size = (levels.max() + 1) * n_classes
    table = np.bincount(levels * n_classes + data.y, data.weights, size).reshape(-1, n_classes)
    return table[table.any(axis=1)].astype(float)


def _by_class(data: Training) -> tuple[Array, Array, Array]:
    """Weight, mean and variance of the present values, by class and column."""
    if isinstance(data.X, Csr):
        values = data.X.values.astype(float)
        weight = np.repeat(np.bincount(data.y, data.weights)[:, None], data.X.shape[1], 1)
        mean = _sparse_sums(data, values) / weight
        return weight, mean, (_sparse_sums(data, values**2) / weight - mean**2).clip(0)
    parts = []
    for rows in rows_by_class(data.y):
        weights = None if data.weights is None else data.weights[rows]
        found = Moments.of(np.asarray(take_rows(data.X, rows)), weights, None)
        parts.append((found.weight, found.mean, found.deviation**2))
    weight, mean, variance = np.array(parts).swapaxes(0, 1)
    return weight, mean, variance


def _sparse_sums(data: Training, values: Array) -> Array:
    """The sums of something of each stored value, by class and column."""
    assert isinstance(data.X, Csr)
    lengths, width = np.diff(data.X.row_starts), data.X.shape[1]
    cells = np.repeat(data.y.astype(np.int64) * width, lengths) + data.X.columns
    values = values if data.weights is None else values * np.repeat(data.weights, lengths)
    return np.bincount(cells, values, (int(data.y.max()) + 1) * width).reshape(-1, width)
