import datetime as dt
import pickle
import tracemalloc
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fastclf import DecisionTreeClassifier
from fastclf._core.estimator import Estimator


class TakesNumbers(Estimator):
    _needs_row_major = True


@dataclass
class TakesTables(Estimator):
    _takes_categories = True
    _takes_missing = True
    categorical_features: object = None


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def fitted(X, model=None):
    model = model or TakesTables()
    model._learn_columns(X)
    return pickle.loads(pickle.dumps(model))


CONTAINERS = [pd.DataFrame, pl.DataFrame, pa.table, dict, records]
containers = pytest.mark.parametrize("table", CONTAINERS)
MIXED = {
    "size": [1.5, None, 3.0],
    "count": [1, 2, None],
    "flag": [True, None, False],
    "colour": ["red", None, "blue"],
    "note": ["a", "", " "],
    "day": [dt.date(2021, 5, 1), dt.date(2020, 1, 1), None],
    "wait": [dt.timedelta(1), None, dt.timedelta(0, 5)],
    "price": [Decimal("1.5"), None, Decimal("2.5")],
}
ENCODED = [
    [1.5, 1, 1, 1, 0, 1, 1, 1.5],
    [nan, 2, nan, nan, nan, 0, nan, nan],
    [3, nan, 0, 0, nan, nan, 0, 2.5],
]


@containers
@pytest.mark.parametrize("other", CONTAINERS)
def test_every_container_gives_the_same_numbers(table, other):
    model = TakesTables()
    assert_array_equal(model._learn_columns(table(MIXED)), ENCODED)
    assert_array_equal(model._encode(other(MIXED)), ENCODED)
    assert model.feature_names_in_.tolist() == list(MIXED)


@containers
@pytest.mark.parametrize("model", [TakesNumbers, TakesTables])
def test_columns_are_matched_by_name(table, model):
    model = fitted(table({"a": [0.0, 1.0], "b": [1.0, 0.0]}), model())
    assert_array_equal(model._encode(table({"b": [5.0], "a": [4.0]})), [[4, 5]])
    assert_array_equal(model._encode(table({"b": [5], "id": ["x"], "a": [4]})), [[4, 5]])
    assert_array_equal(model._encode({"b": 5, "a": 4}), [[4, 5]])
    assert_array_equal(model._encode([[4, 5]]), [[4, 5]])
    with pytest.raises(ValueError, match=r"lacks columns .* 'b'"):
        model._encode(table({"a": [1.0], "c": [2.0]}))


def test_numbered_columns_match_by_number_or_else_by_position():
    frame = pd.DataFrame([[1.0, 2.0]])
    model = fitted(frame)
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model._encode(frame[[1, 0]]), [[1, 2]])
    assert_array_equal(model._encode(frame.set_axis(["b", "a"], axis=1)), [[1, 2]])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical([30, 10, 20], categories=[20, 30, 10, 40])}),
        pa.table({"c": pa.DictionaryArray.from_arrays([0, 2, 1], [30, 20, 10])}),
    ],
)
def test_categories_are_matched_by_value(X):
    model = fitted(X)
    assert_array_equal(model._encode([[10], [20], [30], [15]]), [[0], [1], [2], [nan]])
    assert_array_equal(model._encode({"c": ["30", "x"]}), [[2], [nan]])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"s": pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True)}),
        pl.DataFrame({"s": pl.Series(["L", None, "S"], dtype=pl.Enum(["S", "M", "L"]))}),
        pa.table({"s": pa.DictionaryArray.from_arrays([2, None, 0], list("SML"), ordered=True)}),
    ],
)
def test_ordered_categories_keep_their_order(X):
    model = TakesTables()
    assert_array_equal(model._learn_columns(X), [[2], [nan], [0]])
    assert model._schema.coded[0].ordered
    assert_array_equal(model._encode({"s": "M"}), [[1]])


@containers
def test_a_new_file_may_infer_other_types(table):
    model = fitted(table({"code": ["1", "02", "X"], "yes": ["TRUE", "FALSE", "?"], "n": [1, 2, 3]}))
    as_text = model._encode(table({"code": ["1", "02"], "yes": ["TRUE", "FALSE"], "n": [5, 6]}))
    guessed = table({"code": [1.0, 2.0], "yes": [True, False], "n": ["5", "6"]})
    assert_array_equal(model._encode(guessed), as_text)
    for blank in (None, nan, ""):
        blanks = table({name: [blank] for name in ("code", "yes", "n")})
        assert np.isnan(model._encode(blanks)).all()


def test_a_number_that_two_levels_spell_is_refused():
    with pytest.raises(ValueError, match=r"1 in column 'zip' could be any of \['01', '1'\]"):
        fitted({"zip": ["1", "01"]})._encode({"zip": 1})


@containers
@pytest.mark.parametrize("more", [[], [None]])
def test_huge_integers_stay_distinct(table, more):
    big = 2**60
    values = [big + 2, big, *more]
    column = pd.array(values, "Int64") if table is pd.DataFrame else values
    model = fitted(table({"id": column, "x": [0.5] * len(values)}))
    new = table({"id": [big - 1, big, big + 1, big + 2, big + 3], "x": [0.5] * 5})
    assert_array_equal(model._encode(new)[:, 0], [0, 0, 1, 1, 2])


def test_huge_integers_in_arrays_and_integer_frames_stay_distinct():
    X = np.array([[2**62 + 1, 7], [2**62, 8]])
    for given in (X, X.tolist(), pd.DataFrame(X)):
        assert_array_equal(TakesTables()._learn_columns(given), [[1, 7], [0, 8]])


def test_dates_compare_across_units_zones_and_iso_text():
    times = pd.to_datetime(["2020-01-01 12:00", "2020-01-03 12:00"]).tz_localize("UTC")
    model = fitted(pd.DataFrame({"t": times}))
    new = ["2020-01-01T13:00+01:00", "2020-01-02", dt.datetime(2021, 1, 1), None]
    assert_array_equal(model._encode({"t": new}), [[0], [1], [2], [nan]])
    with pytest.raises(ValueError, match=r"'01/02/2020' in row 0, column 't', which is not a date"):
        model._encode({"t": "01/02/2020"})


def test_iso_text_is_learned_as_dates():
    days = np.datetime64("2020-01-01") + np.arange(0, 400, 2)
    y = np.arange(len(days)) >= 100
    model = DecisionTreeClassifier().fit({"day": [*days.astype(str)[:-1], None]}, y)
    assert model.predict({"day": ["2020-02-03", "2022-01-01 10:30"]}).tolist() == [False, True]
    for text, declared in ("2020-13-45", None), ("2020-01-01-A", None), ("2020-01-01", ["day"]):
        model = DecisionTreeClassifier(categorical_features=declared)
        model.fit({"day": [*days.astype(str)[:-1], text]}, y)
        assert model.predict({"day": "any text"}).shape == (1,)


@pytest.mark.parametrize("declared", [[1], [False, True], np.array([1])])
def test_an_array_can_declare_categories(declared):
    model = fitted(np.array([[0.5, 7], [1.5, -3], [2.5, nan]]), TakesTables(declared))
    assert_array_equal(model._encode([[9, 7], [9, 8]]), [[9, 1], [9, nan]])


@pytest.mark.parametrize("declared", [[2], ["b"], [True]])
def test_a_wrong_declaration_is_named(declared):
    with pytest.raises(ValueError, match="categorical_features"):
        fitted({"a": [1], "c": [2]}, TakesTables(declared))


def test_mixed_rows_keep_their_numbers():
    rows = [[1.5, "b"], [10, "a"]]
    for X in (rows, np.array(rows), np.array(rows, object)):
        assert_array_equal(TakesTables()._learn_columns(X), [[1.5, 1], [10, 0]])


def test_masked_cells_are_missing():
    X = np.ma.array([[1, 2]], mask=[[False, True]])
    assert_array_equal(TakesTables()._learn_columns(X), [[1, nan]])


@containers
def test_a_model_of_numbers_names_the_column_it_cannot_take(table):
    with pytest.raises(ValueError, match=r"'red' in row 1, column 'colour'.*TableEncoder"):
        fitted(table({"x": [1, 2], "colour": [None, "red"]}), TakesNumbers())
    with pytest.raises(ValueError, match=r"column 'day'.*TableEncoder"):
        fitted(table({"x": [1.5], "day": [dt.datetime(2020, 1, 1)]}), TakesNumbers())


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "column 'b' has the shape"),
        ([[1, 2], [3]], "same length"),
        ([{"a": 1}, [1]], "row 1 is a list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique column names"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (pd.Series([1, 2]), "Reshape your data"),
        (pl.DataFrame({"a": [[1]]}), "column 'a'"),
        (pl.LazyFrame({"a": [1]}), "Lazy"),
        ("text", "2 dimensions"),
    ],
)
def test_malformed_tables_are_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted(X)


@pytest.mark.parametrize("model", [TakesNumbers, TakesTables])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_numeric_frame_costs_one_copy(table, model):
    values = np.random.default_rng(0).random((200_000, 10))
    X = table({f"c{j}": values[:, j].copy() for j in range(10)})
    fitted(X, model())  # imports
    tracemalloc.start()
    matrix = model()._learn_columns(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(matrix, values)
    assert peak < 1.25 * values.nbytes


@pytest.mark.parametrize(
    "form", [dict, lambda row: pd.DataFrame([row]), lambda row: pa.Table.from_pylist([row])]
)
@pytest.mark.parametrize("level", ["q", "Q ", "new", None, np.nan])
def test_one_row_is_encoded_as_in_a_batch(form, level):
    table = {"a": [0.1, 0.2], "kind": ["p", "q"], "b": [1, 2], "flag": ["x", "y"]}
    model = DecisionTreeClassifier().fit(table, [0, 1])
    row = {"flag": "x", "b": None, "kind": level, "a": 0.3, "extra": 1}
    np.testing.assert_array_equal(model._encode(form(row)), model._encode([row, row])[:1])
