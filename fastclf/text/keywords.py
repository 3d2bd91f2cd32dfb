"""The most frequent and the most telling words of each class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.display import Grid, Tabular
from fastclf._core.estimator import clone
from fastclf._core.params import Rule, integer
from fastclf._labels import as_labels, encode_labels
from fastclf.text.vectorizer import TextVectorizer

_VECTORIZER = Rule(
    "a TextVectorizer that does not hash",
    lambda v: isinstance(v, TextVectorizer) and v.n_features is None,
)


@dataclass(repr=False, eq=False)
class Keywords(Tabular, Mapping[Any, dict[str, float]]):
    """Maps each class to its words and their scores, best first. It prints as a table."""

    by_class: dict[Any, dict[str, float]]

    def __getitem__(self, label: Any) -> dict[str, float]:
        return self.by_class[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.by_class)

    def __len__(self) -> int:
        return len(self.by_class)

    def grid(self) -> Grid:
        columns = [
            [f"{word} ({round(score, 1)})" for word, score in words.items()]
            for words in self.values()
        ]
        rows = list(zip_longest(*columns, fillvalue=""))
        return Grid([str(label) for label in self], rows, n_left=len(self))


def frequent_words(X: Any, y: Any, n: int = 10, *, vectorizer: Any = None) -> Keywords:
    """The `n` words that occur most often in each class's texts, with their counts.

    A `TextVectorizer` as `vectorizer` says what a word is, for example without stop words.
    """
    words, by_class, _ = _totals(X, y, n, vectorizer, "count")
    return Keywords({label: _best(words, counts, n) for label, counts in by_class.items()})


def telling_words(X: Any, y: Any, n: int = 10, *, vectorizer: Any = None) -> Keywords:
    """The `n` words that most clearly set each class apart from the others.

    The score is the log odds ratio of a text having the word, in standard errors. It is thus high
    for a word that is both typical of the class and too common for that to be chance.
    A `TextVectorizer` as `vectorizer` says what a word is.
    """
    words, by_class, sizes = _totals(X, y, n, vectorizer, "binary")
    if len(sizes) < 2:
        raise ValueError("y has one class, and telling words need another to compare with.")
    everywhere = sum(by_class.values())
    best = {}
    for (label, inside), size in zip(by_class.items(), sizes, strict=True):
        outside = everywhere - inside
        # Half a text in each cell of the 2 x 2 table keeps the ratio finite.
        cells = np.array([inside, sizes.sum() - size - outside, outside, size - inside]) + 0.5
        log_odds = np.log(cells[0] * cells[1] / (cells[2] * cells[3]))
        scores = log_odds / np.sqrt((1 / cells).sum(axis=0))
        best[label] = _best(words, np.where(inside > 0, scores, 0), n)
    return Keywords(best)


def _totals(
    X: Any, y: Any, n: int, vectorizer: Any, weighting: str
) -> tuple[Array, dict[Any, Array], Array]:
    """The words, their totals in each class, and the classes' sizes."""
    integer(1).check("n", n, "the word list")
    vectorizer = TextVectorizer() if vectorizer is None else clone(vectorizer)
    _VECTORIZER.check("vectorizer", vectorizer, "the word list")
    classes, codes = encode_labels(as_labels(y))
    vectorizer.set_params(weighting=weighting, norm=None, sublinear_tf=False, dtype=np.float64)
    counts = vectorizer.fit_transform(X)
    if counts.shape[0] != len(codes):
        raise ValueError(f"X has {counts.shape[0]} texts, but y has {len(codes)} labels.")
    by_class = {
        label: np.asarray(counts[codes == code].sum(axis=0), np.int64).ravel()
        for code, label in enumerate(classes.tolist())
    }
    return vectorizer.get_feature_names_out(), by_class, np.bincount(codes)


def _best(words: Array, scores: Array, n: int) -> dict[str, float]:
    order = np.argsort(-scores, kind="stable")[:n]
    return {words[j]: scores[j].item() for j in order if scores[j] > 0}
