import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastclf._labels import as_cost, as_labels, as_weights, codes_in, encode_labels

POOLS = {
    "one": np.array([7]),
    "bool": np.array([False, True]),
    "dense": np.arange(5),
    "gaps": np.array([-3, 0, 4, 90]),
    "int8": np.array([-128, 0, 127], dtype=np.int8),
    "big-endian": np.array([1, 2, 2**40], dtype=">i8"),
    "int64 ends": np.array([-(2**63), 0, 2**63 - 1]),
    "uint64 top": np.array([2**64 - 4, 2**64 - 2, 2**64 - 1], dtype=np.uint64),
    "float": np.array([-1.0, -0.0, 0.0, 2.0]),
    "wide float": np.array([-1e300, -0.0, 0.0, 1e300]),
    "float16": np.array([-2047, 2, 2046], dtype=np.float16),
    "scattered": np.arange(20_000) * 1_000_003,
    "text": np.array(["", "spam", "ham", "hamster", "पानी"]),
    "many texts": np.array([f"class {i}" for i in range(20_000)]),
    "bytes": np.array([b"a", b"abc", b"b"]),
    "object text": np.array(["b", "a", "ab"], dtype=object),
    "object ints": np.array([2**70, -1, 2**70 + 1], dtype=object),
    "StringDType": np.array(["b", "a", "ab"], dtype="T"),
}


@pytest.mark.parametrize("n_rows", [0, 1, 200, 1001, 40_000])
@pytest.mark.parametrize("pool", POOLS)
def test_encoding_equals_unique(pool, n_rows):
    labels = np.random.default_rng(0).choice(POOLS[pool], 2 * n_rows)[::2]
    labels.flags.writeable = False
    classes, codes = encode_labels(as_labels(labels))
    expected_classes, expected_codes = np.unique(labels, return_inverse=True)
    assert (classes.dtype, codes.dtype) == (labels.dtype, np.int32)
    assert_array_equal(classes, expected_classes)
    assert_array_equal(codes, expected_codes)


def test_a_class_seen_only_in_the_last_row_is_found():
    classes, codes = encode_labels(np.array([0, 2] * 2000 + [1]))
    assert classes.tolist() == [0, 1, 2]
    assert codes[-3:].tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([[1], [2]], [1, 2]),
        ((True, False), [True, False]),
        ([2**63 + 1, -1], [2**63 + 1, -1]),
        (pd.Series(["b", "a"], index=[5, 3]), ["b", "a"]),
        (pd.Series([30, 10], dtype="category"), [30, 10]),
        (pd.Series([3, 1], dtype="Int64"), [3, 1]),
        (pd.DataFrame({"y": ["b", "a"]}), ["b", "a"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        (pl.Series(["b", "a"]), ["b", "a"]),
    ],
)
def test_containers_keep_their_values(y, expected):
    assert as_labels(y).tolist() == expected


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y should be a 1d array"),
        ("ab", "y should be a 1d array"),
        ([[0, 1], [1, 0]], "Multi-label"),
        ([[0, 1], [1]], "ragged"),
        (pd.Series([[0, 1], [1]]), "row 0 of y is a list"),
        ([0, np.nan], "missing label .* row 1"),
        (["a", np.nan], "missing label .* row 1"),
        (["a", "b", None], "missing label .* row 2"),
        (pd.Series(["a", None], dtype="string"), "missing label .* row 1"),
        (pd.Series(["a", None], dtype="category"), "missing label .* row 1"),
        (pd.Series([True, None], dtype="boolean"), "missing label .* row 1"),
        (pl.Series(["a", None]), "missing label .* row 1"),
        (np.ma.array([1, 2], mask=[False, True]), "missing label .* row 1"),
        ([0, np.inf], "infinity in row 1"),
        ([1j, 2], "Complex data not supported"),
        (np.r_[np.zeros(40_000), 0.5], "Unknown label type: y is continuous .row 40000"),
        (np.array([1, 0.5], dtype=object), "continuous"),
        ([1, "1"], "mixes numbers and text: row 0 is 1 and row 1 is '1'"),
        ([["a"], [True]], "mixes text and numbers"),
        (np.array(["2020-01-01"], dtype="datetime64[D]"), "Unknown label type"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        as_labels(y)


def test_codes_follow_the_order_of_the_classes():
    assert codes_in(np.array(["y", "n"]), np.array(["n", "?", "y"])).tolist() == [1, -1, 0]
    assert codes_in(np.array([0, 1]), np.array(["0", "1"])).tolist() == [-1, -1]
    assert codes_in(np.array([2.0**53, 1.0]), np.array([2**53 + 1, 1])).tolist() == [-1, 1]


def test_weights_become_contiguous_floats():
    assert as_weights(None, 2) is None
    assert as_weights(2, 3).tolist() == [2, 2, 2]
    weights = as_weights(np.arange(6)[::2], 3)
    assert weights.tolist() == [0, 2, 4]
    assert weights.dtype == np.float64
    assert weights.flags.c_contiguous


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "shape"),
        ([[1], [1]], "shape"),
        ([1, -1], "row 1 is -1"),
        ([1, np.nan], "row 1 is nan"),
        ([np.inf, 1], "row 0 is inf"),
        ([0, 0], "weight.*zero"),
        (["a", "b"], "real numbers"),
        ({0: 1, 1: 2}, "array of numbers"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        as_weights(weights, 2)


def test_cost_is_a_finite_square_matrix():
    assert as_cost([[0, 1], [10, -1]], 2).tolist() == [[0, 1], [10, -1]]
    with pytest.raises(ValueError, match="3 classes need"):
        as_cost([[0, 1], [1, 0]], 3)
    with pytest.raises(ValueError, match=r"cost\[1, 0\] is nan"):
        as_cost([[0, 1], [np.nan, 0]], 2)
