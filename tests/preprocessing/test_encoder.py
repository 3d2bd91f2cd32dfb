import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf.datasets import load_penguins
from fastclf.preprocessing import TableEncoder, column_kinds, slabs
from fastclf.text import EmbeddingVectorizer, TextVectorizer

PENGUINS = load_penguins()[0]


def encoded(table, **params):
    encoder = TableEncoder(**params)
    out = encoder.fit_transform(table)
    return dict(zip(encoder.get_feature_names_out(), out.T.tolist(), strict=True))


def raw(values, **params):
    return encoded({"c": values}, scale=False, dtype=float, **params)["c"]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 3), (70, 1), (333, 37), (30_000, 17)])
def test_numbers_match_the_oracle(isa, order, dtype, shape):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(1000, 3, shape), dtype, order)
    X[1:, ::2][rng.random(X[1:, ::2].shape) < 0.2] = np.nan
    weights, gaps = rng.random(len(X)), np.isnan(X)
    masked = np.ma.masked_invalid(X.astype(float))
    centred = masked - np.ma.average(masked, 0, weights)
    deviation = np.sqrt(np.ma.average(centred**2, 0, weights)) if len(X) > 1 else 1
    expected = np.hstack([(centred / deviation).filled(0), gaps[:, gaps.any(axis=0)]])
    out = TableEncoder(dtype=float).fit_transform(X, None, weights)
    assert_allclose(out, expected, atol=1e-9)
    assert_array_equal(TableEncoder(dtype=float, n_jobs=1).fit_transform(X, None, weights), out)


@pytest.mark.parametrize("pair", [(1.7e9, 1.7e9 + 2), (1e200, 3e200), (1e-200, 3e-200)])
def test_close_huge_and_tiny_values_are_scaled(pair):
    assert encoded({"x": list(pair), "same": [0.1, 0.1]}) == {"x": [-1, 1], "same": [0, 0]}


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_container_and_column_order_gives_the_same(form):
    lists = {name: values.tolist() for name, values in PENGUINS.items()}
    encoder = TableEncoder().fit(form(lists))
    expected = TableEncoder().fit_transform(PENGUINS)
    assert_array_equal(encoder.transform(form(dict(reversed(lists.items())))), expected)
    for i in range(12):
        row = {name: values[i] for name, values in lists.items()}
        assert_array_equal(encoder.transform(row), expected[[i]])
        assert_array_equal(encoder.transform(form({k: [v] for k, v in row.items()})), expected[[i]])


def test_rare_unseen_and_missing_levels():
    table = {"c": [*"aaabbcd", None]}
    encoder = TableEncoder(max_categories=3).fit(table)
    assert encoder.get_feature_names_out().tolist() == ["c_a", "c_b", "c_(other)", "c_(missing)"]
    assert encoder.transform({"c": ["b", "d", "new", ""]}).argmax(axis=1).tolist() == [1, 2, 2, 3]
    assert list(encoded(table, min_frequency=3)) == ["c_a", "c_(other)", "c_(missing)"]
    assert not TableEncoder().fit({"c": ["a", "b"]}).transform({"c": ["z", None]}).any()


def test_ids_take_one_column():
    assert list(encoded({"id": [f"u{i}" for i in range(5000)]})) == ["id_(other)"]


def test_a_new_file_may_infer_other_types():
    encoder = TableEncoder().fit({"c": ["1", "2", "X"]})
    assert_array_equal(encoder.transform({"c": [2, 1]}), encoder.transform({"c": ["2", "1"]}))
    assert_array_equal(encoder.transform({"c": [np.nan]}), encoder.transform({"c": [None]}))


def test_kinds():
    table = {
        "number": ["1.5", "?", "3"],
        "category": ["02134", "10001", "94105"],
        "date": [dt.date(2020, 1, 1), "2020-01-03", None],
        "duration": ["4:23", "n/a", "1h"],
        "ordered": pd.Series(pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True)),
        "text": ["see you at noon", "call me back now", "win a prize today"],
    }
    assert column_kinds(table) == {name: name for name in table}
    assert column_kinds({"v": ["1.2.10", "1.3.11"]}) == {"v": "category"}
    assert raw(table["number"]) == [1.5, 2.25, 3]
    assert raw(table["ordered"]) == [0, 1, 0]
    assert list(encoded({"n": [1, 2]}, categorical_features=["n"])) == ["n_1", "n_2"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *(
            (text, "2021-03-14")
            for text in [
                "2021-03-14",
                "2021/3/14",
                "14/03/2021",
                "3/14/21",
                "14.3.2021",
                "14.03.21",
                "14-Mar-21",
                "14MAR2021",
                "March 14th, 2021",
                "Sunday, 14 March 2021",
                "2021 Mar 14",
                "the 14th of March 2021",
            ]
        ),
        ("4.3.2021", "2021-03-04"),
        ("2021-03", "2021-03-01"),
        ("Sept 2021", "2021-09-01"),
        ("2021-03-14T15:09:26+01:00", "2021-03-14T14:09:26"),
        ("2021-03-14 15:09:26 UTC", "2021-03-14T15:09:26"),
        ("Sun, 14 Mar 2021 15:09:26 -0500", "2021-03-14T20:09:26"),
        ("Sun Mar 14 15:09:26 2021", "2021-03-14T15:09:26"),
        ("3/14/2021 12:09 AM", "2021-03-14T00:09"),
        ("March 14, 2021 at 3pm", "2021-03-14T15:00"),
    ],
)
def test_date_spellings(text, meant):
    assert (
        raw([text]) == raw(np.array([meant], "M8[ms]")) == [np.datetime64(meant, "s").astype(int)]
    )


def test_the_column_settles_the_order_of_day_and_month():
    assert raw(["03/04/2021", "13/04/2021"]) == raw(["2021-04-03", "2021-04-13"])
    assert raw(["03/04/2021", "04/13/2021"]) == raw(["2021-03-04", "2021-04-13"])
    assert raw(["03/04/2021"], date_order="dmy") == raw(["2021-04-03"])
    with pytest.raises(
        ValueError, match=r"'03/04/2021' in row 1, column 'c', an ambig.*date_order"
    ):
        raw(["01/01/2021", "03/04/2021"])
    with pytest.raises(ValueError, match=r"'04/13/2021' in row 1.*day first"):
        raw(["13/04/2021", "04/13/2021"])
    with pytest.raises(ValueError, match="ambiguous"):
        TableEncoder().fit({"c": ["2021-04-03"]}).transform({"c": "03/04/2021"})


def test_duration_spellings():
    seconds = {"4:23": 263, "1:02:03": 3723, "-0:30.5": -30.5, "1 day, 2:00:00": 93600}
    seconds |= {"1h 30m": 5400, "2 hours and 5 minutes": 7500, "PT4M23S": 263, "1.5 days": 129600}
    assert raw(list(seconds)) == list(seconds.values())
    assert raw([dt.timedelta(seconds=5), "0:07"]) == [5, 7]
    assert raw(["4:23 PM", "9:00"]) == raw([dt.time(16, 23), "9:00"]) == [58980, 32400]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, np.inf], "infinity in row 1, column 'c'"),
        (["1", "oops"], "'oops' in row 1, column 'c', which is not a number"),
        ([1e300], "too large"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit({"c": [1.0, 2.0]}).transform({"c": values})


def test_a_stray_word_does_not_turn_numbers_into_levels():
    with pytest.raises(ValueError, match="'oops' in row 0"):
        TableEncoder().fit({"c": ["oops", *map(str, range(100))]})


def test_batches_keep_the_width_and_reach_the_same_numbers():
    frame, stream = pd.DataFrame(PENGUINS), TableEncoder(max_categories=5)
    batches = [frame[start : start + 3] for start in range(0, len(frame), 3)]
    assert len({stream.partial_fit(batch).transform(batch).shape[1] for batch in batches}) == 1
    out = dict(zip(stream.get_feature_names_out(), stream.transform(frame).T, strict=True))
    for name, values in encoded(frame).items():
        assert_allclose(out[name], values, atol=1e-6)


def test_frames_on_request():
    frame = pd.DataFrame(PENGUINS)[5:9]
    out = TableEncoder().set_output(transform="pandas").fit_transform(frame)
    assert out.index.tolist() == [5, 6, 7, 8]
    assert out.to_dict("list") == encoded(frame)


REVIEWS = {
    "stars": [1, 5, 4, 2],
    "note": ["never buy this", "buy it right now", None, "so so, not bad"],
}


def test_free_text_goes_beside_the_other_columns():
    encoder = TableEncoder()
    out, words = encoder.fit_transform(pd.DataFrame(REVIEWS)), TextVectorizer().fit(REVIEWS["note"])
    assert (out.format, out.dtype) == ("csr", np.float32)
    assert_allclose(out[:, 1:].toarray(), words.transform(REVIEWS["note"]).toarray(), 1e-6)
    assert encoder.get_feature_names_out()[:3].tolist() == ["stars", "note_bad", "note_buy"]
    assert (encoder.transform({"note": "never buy this", "stars": 1}) != out[0]).nnz == 0
    assert encoder.transform({"note": np.nan, "stars": 3}).nnz == 0
    assert TableEncoder(text_features=None).fit(REVIEWS).kinds_["note"] == "category"
    assert column_kinds({"c": ["Bachelor of Arts", "Master of Science"] * 3}) == {"c": "category"}
    chinese = TableEncoder().fit({"c": ["今天的天气非常好我们出去玩", "这个产品质量很差不要购买"]})
    assert "c_天气" in chinese.get_feature_names_out()


def test_free_text_by_request_and_in_batches():
    embedding = EmbeddingVectorizer({"hot": [1.0, 2.0]})
    out = encoded({"c": ["hot", "cold"]}, text_features=["c"], text_vectorizer=embedding)
    assert out == {"c_embedding0": [1, 0], "c_embedding1": [2, 0]}
    with pytest.raises(ValueError, match=r"column 'c'.*empty vocabulary"):
        TableEncoder(text_features=["c"]).fit({"c": ["a", "b"]})
    stream = TableEncoder().partial_fit(REVIEWS).partial_fit({"stars": 3, "note": "all new words"})
    assert stream.transform({"stars": 3, "note": "other words"}).nnz == 2


def test_a_long_table_is_encoded_in_slabs_to_the_same_numbers(monkeypatch):
    rng = np.random.default_rng(0)
    a = np.where(np.arange(900) < 200, np.nan, rng.normal(1e9, 1, 900))
    table = {"a": a, "b": np.arange(900), "c": np.full(900, 0.1), "d": rng.choice(["u", "v"], 900)}
    weights = rng.random(900)
    expected = TableEncoder().fit_transform(table, sample_weight=weights)
    monkeypatch.setattr(slabs, "_SLAB_VALUES", 0)
    monkeypatch.setattr(slabs, "_FEWEST_ROWS", 70)
    found = TableEncoder().fit_transform(table, sample_weight=weights)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    a[800] = np.inf
    with pytest.raises(ValueError, match="infinity in row 800, column 'a'"):
        TableEncoder().fit(table)


def test_booleans_may_come_back_as_text():
    encoder = TableEncoder(scale=False).fit({"smokes": [True, False]})
    assert encoder.transform({"smokes": ["false", "TRUE"]}).ravel().tolist() == [0, 1]
