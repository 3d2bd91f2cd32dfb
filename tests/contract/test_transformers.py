"""What every transformer of tables promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from models import blobs, each
from numpy.testing import assert_array_equal
from sklearn.utils import estimator_checks

from fastclf.exceptions import NotFittedError
from fastclf.preprocessing import SelectKBest, TableEncoder

model = each([TableEncoder(), SelectKBest(k=2)])
X, y = blobs()
X = np.abs(X)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(model):
    results = estimator_checks.check_estimator(model, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
    ],
)
def test_names_and_containers(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


def test_columns_are_matched_by_name(model):
    frame = pd.DataFrame(X, columns=list("abcde"))
    expected = model.fit_transform(frame, y)
    assert_array_equal(model.transform(frame[list("edcba")].assign(extra="x")), expected)
    with pytest.raises(ValueError, match=r"lacks columns.*'a'"):
        model.transform(frame.drop(columns="a"))


def test_a_row_of_weight_zero_is_absent(model):
    kept = np.arange(len(y)) % 4 > 0
    expected = model.fit(X[kept], y[kept]).transform(X)
    model.fit(np.where(kept[:, None], X, np.inf), y, sample_weight=kept)
    assert_array_equal(model.transform(X), expected)


def test_a_failed_fit_changes_nothing(model):
    with pytest.raises(NotFittedError):
        model.transform(X)
    expected = model.fit_transform(X, y)
    with pytest.raises(ValueError, match="infinity in row 0, column 0"):
        model.fit(np.full((len(y), 3), np.inf), y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), expected)
