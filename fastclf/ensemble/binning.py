"""Turns each value into one byte, for the histograms of forests and boosting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Csr, Matrix, take_rows
from fastclf._core.threads import Job, for_blocks
from fastclf.tree.columns import Kinds, spans

if TYPE_CHECKING:
    from fastclf.ensemble import _binning
else:
    _binning = Kernel("fastclf.ensemble._binning")

MAX_BINS = 255
MISSING_BIN = 255
SAMPLE_ROWS = 200_000
PADDING = 256  # readable bytes after the last code
_VALUE_WORK = 6
_BLOCK = 128
GROUP = 8
_PAGE_SUPPORT = 10  # A page is added only for levels with so many rows.


@dataclass(eq=False)
class Bins:
    """Each column's bins, at starts[column]:starts[column + 1] of the arrays by bin.

    Missing values are in none of them: their code is `MISSING_BIN`. A category with too many levels
    continues in further columns, or pages, after those of X. Each treats the rest as missing.
    """

    starts: Array  # int64
    lows: Array  # float64, by bin: the least value seen in it
    highs: Array  # float64, by bin: the greatest
    thresholds: Array  # float64, by bin: x <= threshold up to this bin; infinity in the last
    level_starts: Array  # int64, by column; only an unordered category has levels
    level_bins: Array  # uint8, by level's code; MISSING_BIN if it was not seen
    sources: Array  # int32, by column: the column of X

    @property
    def n_bins(self) -> Array:
        return np.diff(self.starts).astype(np.int32)

    @property
    def group_bins(self) -> Array:
        """The most bins in each group of columns that histograms.pxd describes."""
        return np.maximum.reduceat(self.n_bins.clip(1), np.arange(0, len(self.sources), GROUP))

    def codes(self, X: Matrix, n_jobs: int | None, rows: Array | None = None) -> Array:
        """The bins of X, or of X[rows], as uint8 of the shape (columns, rows)."""
        codes, coder = self.blank_codes(X.shape[0] if rows is None else len(rows)), self.coder(X)
        rows = None if rows is None else np.ascontiguousarray(rows, np.int64)
        X = X.canonical() if isinstance(X, Csr) else X

        def code_blocks(start: int, stop: int) -> None:
            coder.code(X, rows, start, stop, codes[:, start:])

        n_columns, n_rows = codes.shape
        for_blocks(code_blocks, n_rows, _BLOCK, n_columns, n_jobs)
        return codes

    def coder(self, X: Matrix) -> "_binning.Coder":
        """For any matrix of the same kind and float type."""
        return _binning.Coder(self, None if isinstance(X, Csr) else X.dtype)

    def joined_codes(self, blocks: list[Matrix], n_jobs: int | None) -> Array:
        """The `codes` of the rows of one matrix after another."""
        each = [self.codes(X, n_jobs) for X in blocks]
        if len(each) == 1:
            return each[0]
        return np.concatenate(each, axis=1, out=self.blank_codes(sum(X.shape[0] for X in blocks)))

    def blank_codes(self, n_rows: int) -> Array:
        n_columns = len(self.sources)
        return np.empty(n_rows * n_columns + PADDING, np.uint8)[:-PADDING].reshape(n_columns, -1)


def learn_bins(
    X: Matrix,
    kinds: Kinds,
    job: Job,
    max_bins: int = MAX_BINS,
    weights: Array | None = None,
    rows: Array | None = None,
    max_rows: int | None = SAMPLE_ROWS,
    max_pages: int = 1,
) -> Bins:
    """Bins of about equal weight for the finite or missing values of X, or of X[rows].

    A value or level has a bin to itself if it is frequent or if there is room for all. The
    heaviest levels come first. Numbers are cut on at most `max_rows` rows, the same for every fit.
    `weights` has one entry per row of X.
    """
    all_rows = np.arange(X.shape[0]) if rows is None else np.ascontiguousarray(rows, np.int64)
    sample = all_rows
    if max_rows is not None and len(sample) > max_rows:
        sample = sample[sample_positions(len(sample), max_rows)]
    sample_weights = None if weights is None else weights[sample] / weights.max()
    cut = _cut_sparse if isinstance(X, Csr) else _cut_dense
    ranges = cut(X, sample, sample_weights, max_bins, job)  # type: ignore[arg-type]

    level_bins = [np.empty(0, np.uint8)] * X.shape[1]
    sources = list(range(X.shape[1]))
    for column in np.flatnonzero(kinds.n_levels).tolist():
        assert not isinstance(X, Csr)
        own_weights = None if weights is None else weights[all_rows] / weights.max()
        pages = _bin_levels(X[:, column][all_rows], own_weights, max_bins, max_pages)
        level_bins[column], ranges[column] = pages[0]
        for page_bins, page_ranges in pages[1:]:
            level_bins.append(page_bins)
            ranges.append(page_ranges)
            sources.append(column)
    starts = np.cumsum([0, *map(len, ranges)], dtype=np.int64)
    lows, highs = np.concatenate(ranges).T.copy()
    thresholds = _binning.thresholds(starts, lows, highs, kinds.is_ranked[sources])
    level_starts = np.cumsum([0, *map(len, level_bins)], dtype=np.int64)
    levels = level_starts, np.concatenate(level_bins)
    return Bins(starts, lows, highs, thresholds, *levels, np.array(sources, np.int32))


def sample_positions(n_rows: int, most: int) -> Array:
    """One row from each stretch, at a random place so that no period of the data shows."""
    if n_rows <= most:
        return np.arange(n_rows)
    ends = np.arange(most + 1) * n_rows // most
    return np.random.default_rng(0).integers(ends[:-1], ends[1:])


def _cut_dense(
    X: Array, sample: Array, weights: Array | None, max_bins: int, job: Job
) -> list[Array]:
    """For each column, its bins' least and greatest values."""

    def cut(span: tuple[int, int]) -> list[Array]:
        block = np.empty((span[1] - span[0], len(sample)), X.dtype)
        _binning.copy_columns(X, sample, span[0], block)
        if weights is not None:
            return [_cut(values, weights, 0, max_bins) for values in block]
        block.sort()
        return [_binning.cut(values, None, 0, max_bins) for values in block]

    # A task should use a good part of each cache line of X, but copy only a small part of X.
    n_columns = X.shape[1]
    width = min(16, max(X.size // (4 * job.n_threads), 2**18) // len(sample) or 1)
    parts = job.map(
        cut, spans(n_columns, -(-n_columns // width)), len(sample) * n_columns * _VALUE_WORK
    )
    return [ranges for part in parts for ranges in part]


def _cut_sparse(
    X: Csr, sample: Array, weights: Array | None, max_bins: int, job: Job
) -> list[Array]:
    by_column = take_rows(X, sample).canonical().to_scipy().tocsc()  # type: ignore[union-attr]
    total, zero = len(sample) if weights is None else weights.sum(), np.zeros(1, X.dtype)

    def cut(column: int) -> Array:
        stored = slice(*by_column.indptr[column : column + 2])
        values = by_column.data[stored]
        own = None if weights is None else weights[by_column.indices[stored]]
        zeros = 0.0
        if len(values) < len(sample):
            zeros = total - len(values) - 1 if own is None else max(total - own.sum(), 1e-300)
            values = np.concatenate([values, zero])
            own = None if own is None else np.append(own, 0)
        if own is None:
            return _binning.cut(np.sort(values), None, zeros, max_bins)
        return _cut(values, own, zeros, max_bins)

    return job.map(cut, range(X.shape[1]), by_column.nnz * _VALUE_WORK)


def _cut(values: Array, weights: Array, zeros: float, max_bins: int) -> Array:
    order = values.argsort()
    return _binning.cut(values[order], weights[order], zeros, max_bins)


def _bin_levels(
    values: Array, weights: Array | None, max_bins: int, max_pages: int
) -> list[tuple[Array, Array]]:
    """For each page, each level's bin, and each bin's level as its least and greatest value."""
    codes = (np.fmax(values, -1) + 1).astype(np.intp)
    counts = np.bincount(codes)[1:]
    totals = counts if weights is None else np.bincount(codes, weights)[1:]
    seen = np.flatnonzero(counts)
    by_weight = seen[np.argsort(-totals[seen], kind="stable")]
    n_pages = -(-int((counts >= _PAGE_SUPPORT).sum()) // max_bins)
    pages = []
    for page in range(min(n_pages, max_pages) or 1):
        levels = np.sort(by_weight[page * max_bins :][:max_bins])
        bins = np.full(len(counts) or 1, MISSING_BIN, np.uint8)
        bins[levels] = np.arange(len(levels))
        pages.append((bins, np.column_stack([levels, levels]).astype(np.float64)))
    return pages
