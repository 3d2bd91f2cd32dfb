"""Cuts the groups of columns into sheets, each of which is one task of counting."""

from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import Array
from fastclf.ensemble.binning import GROUP

_DENSE_GROUPS = 8  # Their bins share a row's cache line.
_MOST_GROUPS = 31  # Their cells are numbered by 16 bits.
_CACHED_BINS = 2048  # of all the groups in a sheet
_SPARSE_SHARE = 0.3  # of a group's cells, at most, are outside the first bin
_SAMPLE_ROWS = 256


class Sheets(NamedTuple):
    n_groups: int  # in each
    is_sparse: Array  # by group; see skipping.pxd


def cut_sheets(codes: Array, group_bins: Array, n_workers: int) -> Sheets:
    """The choice changes only the speed."""
    sample, n_groups = codes[:, :: codes.shape[1] // _SAMPLE_ROWS + 1], len(group_bins)
    filled = np.add.reduceat(np.count_nonzero(sample, axis=1), np.arange(0, len(codes), GROUP))
    is_sparse, most = filled < _SPARSE_SHARE * GROUP * sample.shape[1], _DENSE_GROUPS
    if is_sparse.mean() > 0.5:  # Each sheet costs a row about as much as ten cells.
        most = int(np.clip(_CACHED_BINS // group_bins.mean(), most, _MOST_GROUPS))
        n_tasks = n_workers * -(-n_groups // (most * n_workers))
        most = -(-n_groups // n_tasks)
    size = min(-(-n_groups // n_workers), most)
    is_sparse &= 2 * size * codes.shape[1] < 2**32  # The lists are found by 32 bits.
    n_sparse = np.add.reduceat(is_sparse, np.arange(0, n_groups, size))
    return Sheets(size, is_sparse & (n_sparse > 1).repeat(size)[:n_groups])
