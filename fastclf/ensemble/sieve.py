"""Predicts large batches with small trees, by binning the rows at the trees' own thresholds."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.matrix import Matrix, first_not_finite
from fastclf._core.threads import for_rows
from fastclf.ensemble.binning import MAX_BINS, MISSING_BIN, Bins
from fastclf.ensemble.predictor import Output, Predictor
from fastclf.ensemble.rounds import BoostedTree

if TYPE_CHECKING:
    from fastclf.ensemble import _shallow
else:
    _shallow = Kernel("fastclf.ensemble._shallow")

_BLOCK = 256
_MIN_ROWS = 64
_MAX_NODES = 511
_MAX_CODE = 2**16


class BoostedPredictor(Predictor):
    """Tree i adds to the output i % n_outputs. Both ways of predicting give the same bits."""

    def __init__(self, trees: Sequence[BoostedTree], n_outputs: int, n_columns: int) -> None:
        nodes = np.arange(max(tree.node_count for tree in trees), dtype=np.uint32)
        outputs = [Output(nodes, tree.value, i % n_outputs) for i, tree in enumerate(trees)]
        super().__init__(trees, outputs, 1, n_columns)
        self._fits_bytes = len(nodes) <= _MAX_NODES and self._n_codes.max() < _MAX_CODE

    def add(
        self, X: Matrix, out: Array, n_jobs: int | None, first: int = 0, last: int | None = None
    ) -> bool:
        last, n_rows, n_used = len(self._trees) if last is None else last, len(out), len(self._used)
        # Binning a column costs about as much as walking down half a tree.
        pays = n_rows >= _MIN_ROWS and n_rows * (last - first) > (n_rows / 2 + 100) * n_used > 0
        if not (pays and self._fits_bytes and self._sieve):
            return super().add(X, out, n_jobs, first, last)
        bins, sieve = self._sieve
        codes = bins.codes(X, n_jobs)

        def add_blocks(start: int, stop: int) -> None:
            sieve.add(codes, out, first, last, start * _BLOCK, min(stop * _BLOCK, n_rows))

        for_rows(add_blocks, -(-n_rows // _BLOCK), _BLOCK * (last - first), n_jobs)
        return first_not_finite(X, True, n_jobs) is None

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
                level_bins[listed] = np.arange(len(listed))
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
        values = [output.values for output in self._outputs]
        return bins, _shallow.Sieve(self._trees, values, bins, self._slots, cuts)
