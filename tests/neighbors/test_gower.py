"""Gower's distance on mixed tables."""

import neighbors_oracle as oracle
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import KNeighborsClassifier


def all_distances(X, queries, **params):
    model = KNeighborsClassifier(len(X), metric="gower", **params).fit(X, np.zeros(len(X)))
    return model.kneighbors_graph(queries, mode="distance").toarray()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equals_the_oracle(isa, dtype):
    rng = np.random.default_rng(0)
    table = np.c_[
        rng.normal(size=(80, 2)) * [1, 1e4], rng.integers(0, 4, (80, 2)), np.ones((80, 2))
    ]
    table[rng.random(table.shape) < 0.3] = np.nan
    table[[3, 75]] = table[:70, 5] = np.nan  # empty rows, and a column that training lacks
    table[72] = [9, -9e4, 7, 7, 2, 2]  # beyond every range and level
    X, queries = np.split(table.astype(dtype).astype(float), [70])
    matrix = all_distances(X.astype(dtype), queries, categorical_features=[2])
    assert_allclose(matrix, oracle.gower(X, queries, np.arange(6) == 2), rtol=1e-14)
    model = KNeighborsClassifier(metric="gower", categorical_features=[2]).fit(X, np.zeros(70))
    assert_array_equal(model.kneighbors(queries), oracle.nearest(matrix, 5))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_each_kind_of_column(library):
    def distances(train, query):
        frames = (library(pd.DataFrame({"a": values})) for values in (train, query))
        return all_distances(*frames)[0].tolist()

    days = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09", None])
    assert distances(days, pd.to_datetime(["2020-01-03"])) == [2 / 8, 1 / 8, 6 / 8, 1]
    spans = pd.to_timedelta([0, 250, 1000], "ms")
    assert distances(spans, pd.to_timedelta([500], "ms")) == [0.5, 0.25, 0.5]
    assert distances([0, 2**60, 2**62], [2**61]) == [0.5, 0.25, 0.5]
    assert distances(["x", "y", "z"], ["z"]) == [1, 1, 0]
    assert distances([True, False], [True]) == [0, 1]


def test_ordered_categories_are_as_far_apart_as_their_places():
    sizes = pd.Categorical(["s", "m", "xxl"], ["s", "m", "l", "xl", "xxl"], ordered=True)
    assert all_distances(pd.DataFrame({"size": sizes}), {"size": "l"}).tolist() == [
        [0.5, 0.25, 0.5]
    ]


def test_an_unseen_category_differs_and_a_missing_one_is_skipped():
    X = pd.DataFrame({"colour": ["red", "blue"], "size": [0.0, 4.0]})
    queries = [{"colour": "green", "size": 1}, {"colour": None, "size": 1}]
    assert all_distances(X, queries).tolist() == [[0.625, 0.875], [0.25, 0.75]]


def test_other_metrics_name_the_column_that_they_cannot_take():
    with pytest.raises(ValueError, match=r"'colour'.*TableEncoder"):
        KNeighborsClassifier(1).fit({"colour": ["red", "blue"]}, [0, 1])
