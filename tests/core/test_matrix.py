import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastclf._core.matrix import as_csr, as_dense, first_not_finite, from_columns


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "form", [np.array, np.asfortranarray, lambda X: as_csr(sparse.csr_array(X))]
)
@given(st.integers(1, 40), st.integers(0, 10**6), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_the_finite_check_finds_any_cell(isa, dtype, form, n_rows, at, value):
    X = np.full((n_rows, 3), np.finfo(dtype).max)
    assert first_not_finite(form(X), False, 1) is None
    cell = divmod(at % X.size, 3)
    X[cell] = value
    assert first_not_finite(form(X), False, 1)[:2] == cell
    assert (first_not_finite(form(X), True, 1) is None) == np.isnan(value)


@given(st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=5))
def test_canonical_rows_are_sorted_sums(isa, rows):
    columns = np.array([j for row in rows for j in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), 4))
    given = as_csr(X)
    result = given.canonical()
    assert result.columns.tolist() == [j for row in rows for j in sorted(set(row))]
    assert_array_equal(result.to_scipy().toarray(), X.toarray())
    assert (result is given) == all(row == sorted(set(row)) for row in rows)
    assert X.indices.tolist() == [j for row in rows for j in row]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(1, 1200), st.integers(1, 40))
def test_columns_become_rows(isa, dtype, n_rows, n_columns):
    X = np.arange(n_rows * n_columns, dtype=dtype).reshape(n_columns, n_rows).T
    mixed = [X[:, 0].astype(np.int16), *X.T[1:]]
    for rows in (
        as_dense(X, True, 2),
        from_columns(list(X.T), True, 2),
        from_columns(mixed, True, 2),
    ):
        assert rows.flags.c_contiguous
        assert_array_equal(rows, X)


def test_contiguous_floats_are_not_copied():
    X = np.ones((3, 2), np.float32)
    assert as_dense(X, True, 1) is X
    assert as_dense(transposed := X.T, False, 1) is transposed


@pytest.mark.parametrize(
    ("given", "expected"),
    [("?", "f4"), ("u1", "f4"), ("i2", "f4"), ("f2", "f4"), (">f4", "f4"), ("i4", "f8")],
)
@pytest.mark.parametrize("order", "CF")
def test_other_types_become_the_narrowest_exact_float(given, expected, order):
    X = np.random.default_rng(0).integers(0, 100, (3001, 101)).astype(given, order=order)
    result = as_dense(X, True, 2)
    assert result.dtype == expected
    assert result.flags.c_contiguous
    assert_array_equal(result, X)
