"""Bad input gets an error that names the cause, and a fitted model stays as it was."""

import numpy as np
import pandas as pd
import pytest
from models import CLASSIFIERS, blobs, each, scores
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastclf.exceptions import InvalidParameterError, NotFittedError

model = each(CLASSIFIERS)
X, y = blobs()


def changed(array, at, value):
    array = array.astype(float)
    array[at] = value
    return array


def damaged(form, part, at, value):
    matrix = form(X)
    getattr(matrix, part)[at] = value
    return matrix


BAD_X = {
    "infinity in row 149, column 4": changed(X, (149, 4), np.inf),
    "infinity in row 7, column 2": np.asfortranarray(changed(X, (7, 2), -np.inf), np.float32),
    "infinity in row 7, column ('c'|2)": pd.DataFrame(
        changed(X, (7, 2), np.inf), columns=[*"abcde"]
    ),
    "infinity in row 8, column 1": sparse.csr_array(changed(X, (8, 1), np.inf)),
    "2 dimensions": X[0],
    r"shape is \(150, 5, 1\)": X[..., None],
    "0 sample": X[:0],
    "Complex data": X + 1j,
    r"CSR matrix: indices\[3\] is 5": damaged(sparse.csr_array, "indices", 3, 5),
    r"CSR matrix: indices\[3\] is -1": damaged(sparse.csr_array, "indices", 3, -1),
    "CSR matrix: indptr decreases": damaged(sparse.csr_array, "indptr", 3, 0),
    "CSR matrix: indptr ends at": damaged(sparse.csr_array, "indptr", -1, 10**6),
    r"CSC matrix: indices\[3\] is 150": damaged(sparse.csc_array, "indices", 3, 150),
}
BAD_Y = {
    "150 rows, but y has 149": y[1:],
    "continuous": y + 0.5,
    "missing label .* row 4": changed(y, 4, np.nan),
    "multi-output": np.column_stack([y, y]),
    "mixes": [*y[1:].tolist(), "a"],
}
BAD_WEIGHTS = {
    "row 4 is -1": changed(y + 1, 4, -1),
    "row 4 is nan": changed(y + 1, 4, np.nan),
    "shape": y[1:],
    "zero": 0 * y,
}


@pytest.fixture
def refuses(model):
    before = scores(model.fit(X, y), X)

    def check(message, method, *args, **kwargs):
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*args, **kwargs)
        assert_array_equal(scores(model, X), before)
        assert not hasattr(model, "feature_names_in_")

    return check


@pytest.mark.parametrize("message", BAD_X)
def test_bad_x(model, refuses, message):
    if sparse.issparse(BAD_X[message]) and not get_tags(model).input_tags.sparse:
        pytest.skip("takes no sparse input")
    refuses(message, "fit", BAD_X[message], y)
    refuses(message, "predict", BAD_X[message])


def test_nan_is_taken_or_located(model, refuses):
    holed = changed(X, (7, 2), np.nan)
    if get_tags(model).input_tags.allow_nan:
        assert model.fit(holed, y).score(holed, y) > 0.8
    else:
        refuses("NaN in row 7, column 2", "fit", holed, y)
        refuses("NaN in row 7, column 2", "predict", holed)


def test_another_width(refuses):
    refuses("4 features, .* expecting 5", "predict", X[:, :4])


@pytest.mark.parametrize("message", BAD_Y)
def test_bad_y(refuses, message):
    refuses(message, "fit", X, BAD_Y[message])


def test_bad_weights(model, refuses):
    if not has_fit_parameter(model, "sample_weight"):
        pytest.skip("takes no weights")
    for message, weights in BAD_WEIGHTS.items():
        refuses(message, "fit", X, y, sample_weight=weights)
    # Rows keep the caller's numbers when others drop out.
    refuses("row 8,", "fit", changed(X, (8, 0), np.inf), y, sample_weight=y)


def test_every_parameter_is_checked(model):
    for name, value in model.get_params(deep=False).items():
        with pytest.raises(InvalidParameterError, match=name):
            model.set_params(**{name: object()}).fit(X, y)
        model.set_params(**{name: value})


def test_unfitted(model):
    for method in (model.predict, lambda X: scores(model, X)):
        with pytest.raises(NotFittedError, match=type(model).__name__):
            method(X)
