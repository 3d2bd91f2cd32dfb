"""Every index gives the oracle's neighbours, bit for bit, on data that strains its bounds."""

from functools import cache

import neighbors_oracle as oracle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import KNeighborsClassifier

N_QUERIES = 14


def with_outliers(X, rng):
    X[rng.random(X.shape) < 0.003] *= 1e9
    X[5] = 1e30
    return X


def with_far_queries(X, rng):
    X[-N_QUERIES:] *= 10.0 ** np.arange(1, N_QUERIES + 1)[:, None] ** 1.2
    return X


SHAPES = {
    "normal": lambda X, rng: X,
    "outliers": with_outliers,
    "far queries": with_far_queries,
    "unequal scales": lambda X, rng: X * np.logspace(-4, 5, X.shape[1]),
    "offset": lambda X, rng: X + 1.7e9,
    "far clusters": lambda X, rng: X + 1e5 * rng.integers(0, 3, (len(X), 1)),
    "ties": lambda X, rng: np.rint(X.clip(-1, 1)),
    "copies": lambda X, rng: X[rng.geometric(0.4, len(X))],
    "mostly zero": lambda X, rng: np.rint(3 * X) ** 2 * (rng.random(X.shape) < 0.1),
    "constant": lambda X, rng: 0 * X + 3,
    "sorted": lambda X, rng: np.abs(X).cumsum(axis=0),
}
METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]


def make(shape, n_rows, n_columns, dtype, seed=0):
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng.standard_normal((n_rows + N_QUERIES, n_columns)), rng)
    return X[:n_rows].astype(dtype), np.vstack([X[n_rows:], X[:1].astype(dtype)])


def found(X, queries, k, **params):
    model = KNeighborsClassifier(k, **params).fit(X, np.zeros(X.shape[0]))
    return model.kneighbors(queries)


def check_every_path(X, queries, expected, **params):
    k = expected[1].shape[1]
    for form, algorithm in (
        (np.asarray, "brute"),
        (np.asarray, "kd_tree"),
        (sparse.csr_array, "auto"),
    ):
        distances, rows = found(form(X), form(queries), k, algorithm=algorithm, **params)
        assert_array_equal(rows, expected[1], f"{form.__name__}, {algorithm}")
        assert_array_equal(distances, expected[0])


@cache
def case(shape, metric, n_rows, n_columns, dtype, k):
    X, queries = make(shape, n_rows, n_columns, dtype)
    return X, queries, oracle.nearest(oracle.distances(X, queries, metric), k)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
def test_hard_data(isa, shape, metric):
    check_every_path(*case(shape, metric, 5000, 3, "f8", 4), metric=metric)
    check_every_path(*case(shape, metric, 700, 37, "f4", 50), metric=metric)
    check_every_path(*case(shape, metric, 1100, 9, "f4", 19), metric=metric)


@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(METRICS),
    n_rows=st.integers(30, 600),
    n_columns=st.integers(1, 140),
    dtype=st.sampled_from(["f4", "f8"]),
    share=st.floats(0, 1),
)
def test_any_size(isa, shape, metric, n_rows, n_columns, dtype, share):
    k = max(1, round(n_rows * share**3))
    X, queries = make(shape, n_rows, n_columns, dtype, seed=n_rows)
    expected = oracle.nearest(oracle.distances(X, queries, metric), k)
    check_every_path(X, queries, expected, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_rounding_errors_that_line_up(isa, metric):
    """In one or two columns the error points along the gap, so the screen's bound is tight."""
    for n_columns in (1, 2):
        X = np.random.default_rng(0).standard_normal((9400, n_columns)) + 0.5
        X, queries = X[:9000], X[9000:] * np.linspace(0.1, 9, 400)[:, None]
        expected = found(sparse.csr_array(X), queries, 3, metric=metric)
        assert_array_equal(found(X, queries, 3, metric=metric, algorithm="brute"), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["normal", "outliers", "ties"])
def test_long_rows(isa, shape, metric):
    check_every_path(*case(shape, metric, 150, 301, "f4", 3), metric=metric)


@pytest.mark.parametrize("p", [0.5, 1.5, 3, 7.5])
@pytest.mark.parametrize("shape", ["normal", "ties", "mostly zero", "unequal scales"])
def test_minkowski(isa, shape, p):
    for n_columns in (3, 27):
        X, queries = make(shape, 300, n_columns, "f8")
        # numpy's power may round otherwise, so the order comes from ranking every row.
        distances, rows = found(X, queries, len(X), p=p, algorithm="brute")
        matrix = oracle.distances(X, queries, "minkowski", p)
        assert_allclose(distances, np.take_along_axis(matrix, rows, axis=1), rtol=1e-13)
        assert_array_equal(np.lexsort((rows, distances)), np.indices(rows.shape)[1])
        check_every_path(X, queries, (distances[:, :6], rows[:, :6]), p=p)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("factor", [2.0**-700, 2.0**700])
def test_squares_out_of_range(isa, metric, factor):
    X, queries, (distances, rows) = case("normal", metric, 700, 37, "f8", 5)
    for form, algorithm in (
        (np.asarray, "brute"),
        (np.asarray, "kd_tree"),
        (sparse.csr_array, "auto"),
    ):
        result = found(form(X * factor), queries * factor, 5, metric=metric, algorithm=algorithm)
        assert_array_equal(result[1], rows)
        assert_allclose(result[0], distances * (1 if metric == "cosine" else factor), rtol=1e-12)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_huge_power_is_nearly_chebyshev(algorithm):
    X, queries = make("normal", 300, 4, "f8")
    expected = oracle.nearest(oracle.distances(1e4 * X, 1e4 * queries, "chebyshev"), 3)[0]
    for p in (500, 1e9):
        assert_allclose(
            found(1e4 * X, 1e4 * queries, 3, p=p, algorithm=algorithm)[0], expected, 3e-3
        )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_columns", [3, 20])
def test_batches_threads_and_mixed_forms(metric, n_columns):
    X = np.rint(2 * np.random.default_rng(0).standard_normal((22_000, n_columns)))
    X, queries = X[:21_000], X[21_000:]
    model = KNeighborsClassifier(metric=metric, n_jobs=3).fit(X, np.zeros(len(X)))
    whole = np.array(model.kneighbors(queries))
    expected = oracle.nearest(oracle.distances(X, queries[::200], metric), 5)
    assert_array_equal(whole[:, ::200], expected)
    assert_array_equal(model.kneighbors(sparse.csr_array(queries)), whole)
    assert_array_equal(model.kneighbors(queries[7:8]), whole[:, 7:8])
    assert_array_equal(found(sparse.csr_array(X), queries[:150], 5, metric=metric), whole[:, :150])
