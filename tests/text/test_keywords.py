import pytest

from fastclf.text import TextVectorizer, frequent_words, telling_words

TEXTS = ["the the prize", "the prize now", "the prize", "the lunch", "the lunch now", "the end"]
LABELS = ["<spam>"] * 3 + ["ham"] * 3


def test_frequent_words():
    assert frequent_words(TEXTS, LABELS, 2) == {
        "<spam>": {"the": 4, "prize": 3},
        "ham": {"the": 3, "lunch": 2},
    }
    words = frequent_words(TEXTS, LABELS, 1, vectorizer=TextVectorizer(stop_words=["the"]))
    assert repr(words).split() == ["<spam>", "ham", "prize", "(3)", "lunch", "(2)"]
    assert "&lt;spam&gt;" in words._repr_html_()


def test_telling_words_leave_out_what_all_classes_share():
    words = telling_words(TEXTS, LABELS)
    assert words["<spam>"] == {"prize": pytest.approx(3.8918 / 2.1381, 1e-4)}
    assert list(words["ham"]) == ["lunch", "end"]


def test_errors():
    with pytest.raises(ValueError, match="6 texts, but y has 5"):
        frequent_words(TEXTS, LABELS[1:])
    with pytest.raises(ValueError, match="one class"):
        telling_words(TEXTS, [1] * 6)
    with pytest.raises(ValueError, match="does not hash"):
        telling_words(TEXTS, LABELS, vectorizer=TextVectorizer(n_features=8))
