import pickle
import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

from fastclf.exceptions import InvalidParameterError, NotFittedError
from fastclf.text import TextVectorizer
from fastclf.text.analysis import Analysis


def corpus(n_texts, n_words, seed=0):
    rng = np.random.default_rng(seed)
    letters, gaps = list("abcdeINGs_1éЖ語𐐀"), [" ", " ", ", ", "\n", " \t", "\xa0 ", "’"]
    words = ["".join(rng.choice(letters[: 11 + k % 5], rng.integers(1, 20))) for k in range(400)]
    words += [f"samebeginning{k}" for k in range(20)]
    picks = (rng.zipf(1.2, rng.integers(n_words)) for _ in range(n_texts))
    return ["".join(words[k % 420] + gaps[k % 7] for k in pick) for pick in picks]


TEXTS, NEW = corpus(300, 12) + corpus(3, 600), corpus(40, 40, seed=1) + corpus(9, 300)


def assert_same(ours, theirs):
    assert ours.shape == theirs.shape
    assert ours.has_canonical_format
    assert ours.nnz == theirs.nnz
    assert abs(ours - theirs).max() < 1e-12


def terms(text, **params):
    vectorizer = TextVectorizer(weighting="count", **params)
    counts = vectorizer.fit_transform([text]).toarray()[0]
    return dict(zip(vectorizer.get_feature_names_out(), counts, strict=True))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"lowercase": False, "sublinear_tf": True, "smooth_idf": False, "norm": "l1"},
        {"ngram_range": (1, 3), "min_df": 2, "max_df": 0.2, "norm": None},
        {"ngram_range": (2, 2), "stop_words": [TEXTS[1].lower().split()[0].strip(",")]},
        {"analyzer": "char", "ngram_range": (1, 3)},
        {"analyzer": "char_wb", "ngram_range": (4, 5)},
        {"vocabulary": ["samebeginning3", "absent", "samebeginning1"]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Your stop_words")
def test_tfidf_is_scikit_learns(isa, params):
    ours, theirs = TextVectorizer(**params), TfidfVectorizer(**params)
    assert_same(ours.fit_transform(TEXTS), theirs.fit_transform(TEXTS))
    assert ours.vocabulary_ == theirs.vocabulary_
    assert_allclose(ours.idf_, theirs.idf_)
    ours = pickle.loads(pickle.dumps(ours))
    assert_same(ours.transform(NEW), theirs.transform(NEW))
    assert_same(ours.transform(NEW[-1:]), theirs.transform(NEW[-1:]))


@pytest.mark.parametrize(
    ("weighting", "theirs"),
    [
        ("count", CountVectorizer()),
        ("binary", CountVectorizer(binary=True)),
        ("tf", TfidfVectorizer(use_idf=False)),
    ],
)
def test_other_weightings(weighting, theirs):
    ours = TextVectorizer(weighting=weighting).fit_transform(TEXTS)
    assert_same(ours, theirs.fit_transform(TEXTS))


def test_max_features_keeps_the_most_frequent():
    assert terms("cc bb aa cc dd bb cc aa", max_features=2) == {"aa": 2, "cc": 3}


def test_hashing_needs_no_fit_and_learns_idf_in_batches(isa):
    params = {"n_features": 1000, "ngram_range": (1, 2)}
    theirs = HashingVectorizer(alternate_sign=False, **params)
    assert_same(TextVectorizer(**params).transform(TEXTS), theirs.transform(TEXTS))
    stream = TextVectorizer(weighting="tfidf", **params)
    with pytest.raises(NotFittedError):
        stream.transform(TEXTS)
    in_batches = stream.partial_fit(TEXTS[:99]).partial_fit(TEXTS[99:]).transform(NEW)
    assert_same(in_batches, stream.fit(TEXTS).transform(NEW))


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2), (2, 3)])
def test_stems_match_the_oracle(ngram_range):
    def stems(text):
        return Stemmer.Stemmer("english").stemWords(re.findall(r"\w\w+", text))

    ours = TextVectorizer(stem="english", ngram_range=ngram_range)
    theirs = TfidfVectorizer(tokenizer=stems, token_pattern=None, ngram_range=ngram_range)
    assert_same(ours.fit_transform(TEXTS), theirs.fit_transform(TEXTS))
    assert_same(ours.transform(NEW), theirs.transform(NEW))


@pytest.mark.parametrize("params", [{}, {"stem": "english", "ngram_range": (1, 2)}])
def test_threads_change_nothing(params):
    texts = [f"{text} only{i}" for i, text in enumerate(TEXTS * 30)]
    one, many = (TextVectorizer(n_jobs=n, **params).fit_transform(texts) for n in (1, 4))
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(one, part), getattr(many, part))


def test_one_long_text():
    words = [f"w{k % 70_001}" for k in range(300_000)]
    assert terms(" ".join(words)) == Counter(words)
    assert len(terms("a" + "\u0301\u0316" * 100_000 + " " + "b" * 10**6, stem="english")) == 2


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("Σa \u0301\u1100\u1161İß")))
def test_words_match_the_oracle_on_any_text(text):
    words, inside = [], False
    for c in unicodedata.normalize("NFC", f"ok {text}").lower():
        is_mark = unicodedata.category(c)[0] == "M" or c in "\u200c\u200d"
        inside = inside if is_mark else c.isalnum() or c == "_"
        words.append(c if inside else " ")
    assert terms(f"ok {text}") == Counter(w for w in "".join(words).split(" ") if len(w) > 1)


@pytest.mark.parametrize(
    ("text", "params", "expected"),
    [
        ("पानी किताब", {}, "पानी किताब"),
        ("می\u200cخواهم", {}, "می\u200cخواهم"),
        ("cafe\u0301 CAFÉ", {}, "café café"),
        ("Café पानी", {"strip_accents": True}, "cafe पानी"),
        ("Straße STRASSE", {"lowercase": "fold"}, "strasse strasse"),
        ("\uff26\uff32\uff25\uff25 \ufb01t", {"unicode_form": "NFKC"}, "free fit"),
        ("go (HTTPS://a.bc/de) www.fg.hi awww.so", {"remove_links": True}, "go awww so"),
        ("win 1000 mp3 १२", {"remove_numbers": True}, "win mp"),
        ("a win!! £50 ❤️ok", {"remove_punctuation": False}, "win ! ! £ 50 ❤️ ok"),
        ("a bb ccc éé", {"min_word_length": 3}, "ccc"),
        ("The cats are running", {"stop_words": "english", "stem": "english"}, "cat run"),
        ("geese were", {"lemmatize": "en"}, "goose be"),
        ("ok \ud800", {"remove_punctuation": False, "stem": "english"}, "ok \ufffd"),
    ],
)
def test_cleaning(text, params, expected):
    assert terms(text, **params) == Counter(expected.split())


def test_cleaning_of_characters():
    assert terms("a,  1", analyzer="char", remove_punctuation=True) == Counter("a 1")
    assert terms("a  b", analyzer="char", collapse_whitespace=False) == Counter("a  b")


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: pd.Series(texts, dtype="string"),
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: {"text": texts},
    ],
)
def test_containers_and_missing_texts(form):
    out = TextVectorizer(weighting="count").fit_transform(form(["aa bb", None, "", "bb"]))
    assert out.toarray().tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        ("one text", {}, r"single str.*\[text\]"),
        (["ok", b"raw"], {}, "Row 1 of X is bytes"),
        (["ok", 3], {}, "Row 1 .* int"),
        ([], {}, "no texts"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), {}, "2 columns.*TableEncoder"),
        (["a !", None], {}, "empty vocabulary"),
        (["aa", "bb"], {"min_df": 2}, "min_df=2.*empty vocabulary"),
        (["aa"], {"stem": "klingon"}, "'stem'.*english"),
        (["aa"], {"stop_words": "klingon"}, "'stop_words'.*english"),
        (["aa"], {"lemmatize": "klingon"}, "'lemmatize'"),
        (["aa"], {"analyzer": "char", "stem": "english"}, "cannot use 'stem'"),
        (["aa"], {"n_features": 8, "min_df": 2}, "cannot use 'min_df'"),
        (["aa"], {"ngram_range": (2, 1)}, "ngram_range"),
        (["aa"], {"vocabulary": ["aa", "aa"]}, "'aa' more than once"),
    ],
)
def test_errors_name_the_cause_and_keep_the_model(X, params, message):
    vectorizer = TextVectorizer().fit(TEXTS)
    before = vectorizer.transform(NEW)
    with pytest.raises((ValueError, TypeError), match=message):
        vectorizer.set_params(**params).fit(X)
    assert_same(pickle.loads(pickle.dumps(vectorizer)).transform(NEW), before)


def test_limits(monkeypatch):
    with pytest.raises(InvalidParameterError, match="n_features"):
        TextVectorizer().partial_fit(TEXTS)
    monkeypatch.setattr(Analysis, "longest", 10)
    with pytest.raises(ValueError, match="Text 1 has 11 characters"):
        TextVectorizer().fit(["short", "a" * 11])


@pytest.mark.parametrize("limits", [{}, {"min_df": 3}, {"max_features": 4}])
def test_stemming_after_counting_equals_stemming_before(limits):
    words = ["run", "runs", "running", "the", "cats", "cat", "zebra", "apples", "apple", "a"]
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(words, (9000, 4))]
    texts[7] += " unique"
    vectorizer = TextVectorizer(stem="english", stop_words=["the"], **limits)
    at_fit = vectorizer.fit_transform(texts)
    assert at_fit.has_canonical_format and (at_fit != vectorizer.transform(texts)).nnz == 0
    assert vectorizer.get_feature_names_out()[:4].tolist()[::2] == ["appl", "run"]


def test_a_stored_vectorizer_without_its_terms_is_refused():
    vectorizer = TextVectorizer().fit(["some words"])
    vectorizer._vocabulary = None
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(vectorizer))
