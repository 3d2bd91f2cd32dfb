"""Bins against plain numpy."""

import numpy as np
import pytest
from scipy import sparse

from fastclf._core.matrix import as_csr
from fastclf._core.threads import Job
from fastclf.ensemble.binning import MISSING_BIN, learn_bins
from fastclf.tree.columns import Kinds


def learn(X, n_levels=0, **options):
    kinds = Kinds(np.full(X.shape[1], n_levels, np.int32), np.zeros(X.shape[1], bool))
    return learn_bins(X, kinds, Job(None), **options)


def awkward(dtype, n=3000):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=n)
    columns = [
        normal,
        np.exp(8 * normal),
        rng.integers(-3, 4, n),
        rng.integers(0, 256, n),
        normal * (rng.random(n) < 0.2),
        np.where(rng.random(n) < 0.3, np.nan, normal),
        1 + rng.integers(0, 9, n) * np.finfo(dtype).eps,
        np.full(n, np.nan),
        np.zeros(n),
    ]
    return np.column_stack(columns).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("max_bins", [2, 17, 255])
def test_codes_follow_the_thresholds(isa, dtype, form, max_bins):
    X = awkward(dtype)
    given = as_csr(form(X)) if form is sparse.csr_array else form(X)
    bins = learn(given, max_bins=max_bins)
    codes = bins.codes(given, None)
    np.testing.assert_array_equal(bins.thresholds, learn(X, max_bins=max_bins).thresholds)
    np.testing.assert_array_equal(bins.codes(given, None, np.array([7, 2])), codes[:, [7, 2]])
    for j, values in enumerate(X.T.astype(np.float64)):
        own, missing = slice(*bins.starts[j : j + 2]), np.isnan(values)
        expected = np.where(missing, MISSING_BIN, bins.thresholds[own].searchsorted(values))
        np.testing.assert_array_equal(codes[j], expected)
        n_distinct = len(np.unique(values[~missing]))
        assert 0.95 * min(n_distinct, max_bins) - 1 <= bins.n_bins[j] <= max_bins
        assert n_distinct > max_bins or bins.n_bins[j] == n_distinct
        for code, ends in enumerate(zip(bins.lows[own], bins.highs[own], strict=True)):
            assert (values[codes[j] == code].min(), values[codes[j] == code].max()) == ends


def test_bins_are_even_but_finer_in_the_tails_and_around_a_heavy_value():
    X = awkward(np.float64, 50_000)[:, [0, 4]]
    smooth, mostly_zero = map(np.bincount, learn(X).codes(X, None))
    assert smooth.max() < 1.2 * len(X) / 255
    assert max(smooth[0], smooth[-1]) < 20
    assert mostly_zero.max() == np.count_nonzero(X[:, 1] == 0)
    assert np.sort(mostly_zero)[-2] < 1.2 * np.count_nonzero(X[:, 1]) / 255


@pytest.mark.parametrize("is_sparse", [False, True])
def test_weights_are_repeats_and_rows_are_a_subset(is_sparse):
    X = awkward(np.float32)
    weights, rows = np.random.default_rng(1).integers(1, 5, len(X)), np.arange(0, len(X), 2)
    given = as_csr(sparse.csr_array(X)) if is_sparse else X
    bins = learn(given, weights=weights.astype(float), rows=rows)
    repeated = learn(X[rows].repeat(weights[rows], axis=0))
    np.testing.assert_array_equal(bins.thresholds, repeated.thresholds)


def test_a_sample_sees_through_periodic_rows():
    X = (np.arange(10_000.0) % 10)[:, None]
    assert learn(X, max_rows=1000).n_bins == [10]


def test_levels_without_a_bin_are_missing(isa):
    X = np.array([0, 0, 2, 3, 5, 5, 5, np.nan])[:, None]
    later = np.array([0, 1, 2, 3, 5, 6, np.nan])[:, None]
    assert learn(X, 4).codes(later, None).tolist() == [[0, 255, 1, 2, 3, 255, 255]]
    assert learn(X, 4, max_bins=3).codes(later, None).tolist() == [[0, 255, 1, 255, 2, 255, 255]]
    paged = learn(X.repeat(10, axis=0), 4, max_bins=3, max_pages=5).codes(later, None)
    assert paged.tolist() == [[0, 255, 1, 255, 2, 255, 255], [255, 255, 255, 0, 255, 255, 255]]
