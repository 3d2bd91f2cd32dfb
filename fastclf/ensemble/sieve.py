"""Predicts large batches with small trees, by binning the rows at the trees' own thresholds."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Matrix, first_not_finite
from fastclf._core.threads import for_blocks
from fastclf.ensemble.binning import MAX_BINS, MISSING_BIN, Bins
from fastclf.ensemble.predictor import Answerer, Output, Predictor
from fastclf.ensemble.rounds import BoostedTree

if TYPE_CHECKING:
    from fastclf.ensemble import _shallow
    from fastclf.ensemble._binning import Coder
else:
    _shallow = Kernel("fastclf.ensemble._shallow")

_BLOCK = 256
_MIN_ROWS = 16
_MAX_NODES = 511
_MAX_CODE = 2**16


class BoostedPredictor(Predictor):
    """Tree i adds to the output i % n_outputs. Both ways of predicting give the same bits."""

    def __init__(self, trees: Sequence[BoostedTree], baseline: Array, n_columns: int) -> None:
        def output_of(at: int) -> Output:
            return Output(None, trees[at].value, at % len(baseline))

        super().__init__(trees, output_of, baseline, False, n_columns)
        self._trees, self._used, self._n_codes = trees, self.walk.used, self.walk.n_codes
        is_narrow = self._n_codes.max(initial=0) < _MAX_CODE
        self._fits_bytes = is_narrow and self.walk.most_nodes <= _MAX_NODES
        self._coders: dict[int, Coder] = {}

    def add(
        self, X: Matrix, out: Array, n_jobs: int | None, first: int = 0, last: int | None = None
    ) -> bool:
        last, n_rows, n_used = len(self._trees) if last is None else last, len(out), len(self._used)
        # Binning a column costs about as much as walking down a quarter of a tree.
        pays = n_rows >= _MIN_ROWS and 4 * (last - first) > n_used > 0
        if not (pays and self._fits_bytes and self._sieve):
            return super().add(X, out, n_jobs, first, last)
        (bins, sieve), size = self._sieve, X.dtype.itemsize
        coder = self._coders.get(size) or self._coders.setdefault(size, bins.coder(X))

        def add_blocks(start: int, stop: int) -> None:
            codes = bins.blank_codes(stop - start)
            coder.code(X, None, start, stop, codes)
            sieve.add(codes, out[start:stop], first, last)

        for_blocks(add_blocks, n_rows, _BLOCK, last - first + n_used, n_jobs)
        return first_not_finite(X, True, n_jobs) is None

    def for_one_row(self) -> Answerer:
        if not (len(self._used) and self._fits_bytes and self._sieve):
            return super().for_one_row()
        bins, sieve = self._sieve
        sizes = len(self._trees), len(self.initial), len(bins.thresholds), len(self._used)
        if not _shallow.Lookout.suits(self.walk.most_nodes, *sizes):
            return super().for_one_row()
        fans, n_columns = bins.coder(np.empty(0)).fans, len(self.walk.of_columns)
        return _shallow.Lookout(sieve, bins, fans, self.initial, n_columns).answer

    @cached_property
    def _sieve(self) -> "tuple[Bins, _shallow.Sieve] | None":
        """None if a column has more thresholds or levels than a byte tells apart."""

        def joined(name: str) -> Array:
            return np.concatenate([getattr(tree, name) for tree in self._trees])

        features = np.where(joined("n_children") > 0, joined("feature"), -1)
        ends = np.concatenate([tree.level_starts[1:] for tree in self._trees])
        n_listed = ends - np.concatenate([tree.level_starts[:-1] for tree in self._trees])
        thresholds, levels = np.fmin(joined("threshold"), np.inf), joined("levels")
        level_features, cuts = features.repeat(n_listed), np.zeros(len(features), np.uint8)
        order = features.argsort()
        by_column = np.split(order, features[order].searchsorted(self._used))[1:]
        all_edges, all_level_bins = [], []
        for column, nodes, n_codes in zip(self._used, by_column, self._n_codes, strict=False):
            edges, level_bins = np.array([np.inf]), np.full(n_codes, MISSING_BIN, np.uint8)
            if n_codes:
                listed = np.unique(levels[level_features == column])
                if len(listed) > MAX_BINS or not n_listed[nodes].all():
                    return None
                level_bins[listed], edges = np.arange(len(listed)), edges.repeat(len(listed))
            elif len(edges := np.unique(np.append(thresholds[nodes], np.inf))) > MAX_BINS:
                return None
            cuts[nodes] = edges.searchsorted(thresholds[nodes])
            all_edges.append(edges)
            all_level_bins.append(level_bins)
        edges = np.concatenate(all_edges)
        starts = np.cumsum([0, *map(len, all_edges)], dtype=np.int64)
        level_starts = np.cumsum([0, *map(len, all_level_bins)], dtype=np.int64)
        level_bins = np.concatenate(all_level_bins)
        bins = Bins(starts, edges, edges, edges, level_starts, level_bins, self._used)
        return bins, _shallow.Sieve(self._trees, bins, self.walk.of_columns - 1, cuts)
