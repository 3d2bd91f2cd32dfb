"""The form of the input does not change the model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models import CLASSIFIERS, blobs, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

model = each(CLASSIFIERS)
X, y = blobs()


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def named(X):
    return {f"c{j}": column.copy() for j, column in enumerate(X.T)}


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    n, d = X.shape
    halves, columns = np.tile(X[:, ::-1] / 2, 2), np.tile(np.arange(d)[::-1], 2 * n)
    return sparse.csr_array((halves.ravel(), columns, np.arange(n + 1) * 2 * d), X.shape)


DENSE = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "int64": lambda X: X.astype(np.int64),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "pandas": lambda X: pd.DataFrame(named(X)),
    "polars": lambda X: pl.DataFrame(named(X)),
    "Arrow": lambda X: pa.table(named(X)),
    "dict": named,
}
SPARSE = [
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_array,
    wide_indices,
    unsorted_with_repeats,
]


@pytest.mark.parametrize("form", DENSE)
def test_dense_forms(model, form):
    given = DENSE[form](X)
    assert_array_equal(scores(clone(model).fit(given, y), given), scores(model.fit(X, y), X))


@pytest.mark.parametrize("form", SPARSE)
def test_sparse_forms(model, form):
    if not get_tags(model).input_tags.sparse:
        with pytest.raises(TypeError, match="sparse"):
            model.fit(form(X), y)
        return
    expected = scores(clone(model).fit(X, y), X)
    for train, test in ((form(X), form(X)), (form(X), X), (X, form(X))):
        assert_allclose(scores(model.fit(train, y), test), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("narrow", [X.astype(np.int8), X > 3])
def test_narrow_types_act_as_float32(model, narrow):
    floats = narrow.astype(np.float32)
    expected = scores(clone(model).fit(floats, y), floats)
    assert_array_equal(scores(model.fit(narrow, y), narrow), expected)


@pytest.mark.parametrize(("train", "test"), [("f4", "f8"), ("f8", "f4")])
def test_the_float_type_may_change_after_fit(model, train, test):
    model.fit(X.astype(train), y)
    assert_array_equal(model.predict(X.astype(test)), model.predict(X.astype(train)))


@pytest.mark.parametrize(
    "labels", [[1, 2], [-7, 2**40], ["no", "yes"], [False, True], [0.0, 3.0], np.uint8([3, 200])]
)
def test_labels_come_back_as_given(model, labels):
    labels, (X, y) = np.asarray(labels), blobs(n_classes=2)
    expected = labels[clone(model).fit(X, y).predict(X)]
    assert_array_equal(model.fit(X, labels[y]).predict(X), expected, strict=True)
    assert_array_equal(model.classes_, labels, strict=True)


def test_columns_are_matched_by_name(model):
    a = np.arange(40) % 2
    frame = pd.DataFrame({"a": a, "b": 1 - a})
    model.fit(frame, a)
    assert_array_equal(model.predict(frame.assign(id="x")[["id", "b", "a"]]), a)
    assert model.predict({"b": 0, "a": 1}).tolist() == [1]
    with pytest.raises(ValueError, match="'b'"):
        model.predict(frame[["a"]])


def test_a_row_of_weight_zero_is_absent(model):
    if not has_fit_parameter(model, "sample_weight"):
        pytest.skip("takes no weights")
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    kept = weights > 0
    # The absent rows hold a class of their own and values that would be refused.
    model.fit(np.where(kept[:, None], X, np.inf), np.where(kept, y, 9), sample_weight=weights)
    expected = clone(model).fit(X[kept], y[kept], sample_weight=weights[kept])
    assert_array_equal(scores(model, X), scores(expected, X))


def test_the_model_and_the_input_stay_independent(model):
    X_given, y_given = X.copy(), y.copy()
    before = scores(model.fit(X_given, y_given), X)
    assert_array_equal(X_given, X)
    assert_array_equal(y_given, y)
    X_given[:], y_given[:] = 0, 0
    assert_array_equal(scores(model, X), before)
