"""Turns a text into the mean of its words' pretrained vectors."""

import copy
import gzip
import os
import re
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import objects
from fastclf._core.estimator import fitting
from fastclf._core.params import BOOLEAN, N_JOBS, Rule, one_of, param
from fastclf._core.transformer import Transformer
from fastclf.text.characters import characters
from fastclf.text.vectorizer import LANGUAGE, STRINGS, TextVectorizer

_VECTORS = Rule(
    "a mapping from words to vectors, or the path of a GloVe or word2vec text file",
    lambda v: isinstance(v, (Mapping, str, os.PathLike)),
)
_HEADER = re.compile(r"(\d+) (\d+)")


@dataclass(eq=False, repr=False)
class EmbeddingVectorizer(Transformer):
    """Gives each text the mean vector of its known words, in float32; zeros if it has none.

    - `vectors`: a mapping from words to vectors, or the path of a GloVe or word2vec text file,
      which may be gzipped.
    - `weighting`: "mean", or "idf" to weigh each word by its rarity in the training texts.
    - `lowercase`: ignore case. Of "apple" and "Apple", the first is then used.
    - `stop_words`: a language or a list of words to skip. `n_jobs`: threads, by default all.

    After `fit`, `vectors_` has a row for each word that a text may use.
    """

    vectors: Any = param(None, _VECTORS)
    _: KW_ONLY
    weighting: str = param("mean", one_of("mean", "idf"))
    lowercase: bool = param(True, BOOLEAN)
    stop_words: Any = param(None, LANGUAGE | STRINGS)
    n_jobs: int | None = param(None, N_JOBS)

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Read the vectors, and count the texts that each word is in. `y` is not used."""
        words, vectors = _load(self.vectors)
        rows = _rows_by_word(words, self.lowercase)
        self.vectors_ = vectors if len(rows) == len(words) else vectors[list(rows.values())]
        # A row of shares that sum to 1, times the vectors, is their weighted mean.
        self._shares = TextVectorizer(
            lowercase=self.lowercase,
            min_word_length=1,
            stop_words=self.stop_words,
            vocabulary=list(rows),
            weighting="tfidf" if self.weighting == "idf" else "tf",
            norm="l1",
            dtype=np.float32,
            n_jobs=self.n_jobs,
        ).fit(X)
        self._shares.vocabulary = None  # it has its own packed copy
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """`fit`, then `transform` the same texts."""
        texts = list(X) if isinstance(X, Iterator) else X
        return self.fit(texts).transform(texts)

    def transform(self, X: Any) -> Any:
        """One dense row per text."""
        self._require_fitted()
        return self._output(self._shares.transform(X) @ self.vectors_, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The dimensions, numbered."""
        self._require_fitted()
        return objects([f"embedding{j}" for j in range(self.vectors_.shape[1])])

    def __repr__(self) -> str:
        shown = copy.copy(self)
        if isinstance(self.vectors, Mapping):
            shown.vectors = f"<{len(self.vectors)} words>"
        return Transformer.__repr__(shown)

    def __sklearn_clone__(self) -> Self:
        """Clones share the vectors, which are only read and may take gigabytes."""
        twin = type(self)(**self.get_params())
        return twin.set_output(transform=(self._sklearn_output_config or {}).get("transform"))

    def __sklearn_tags__(self) -> Any:
        return TextVectorizer().__sklearn_tags__()


def _rows_by_word(words: list[str], lowercase: bool) -> dict[str, int]:
    """Each word as texts will spell it. One that is spelled so already wins over its variants."""
    normalize = characters(lowercase, "NFC", False).normalize
    rows: dict[str, int] = {}
    for row, word in enumerate(words):
        key = normalize(word)
        if key not in rows or word == key != words[rows[key]]:
            rows[key] = row
    rows.pop("", None)
    return rows


def _load(source: Any) -> tuple[list[str], Array]:
    if isinstance(source, Mapping):
        words, vectors = _from_mapping(source)
    else:
        status = os.stat(source)
        words, vectors = _from_file(os.path.abspath(source), status.st_mtime_ns, status.st_size)
    if not (fine := np.isfinite(vectors).all(axis=1)).all():
        raise ValueError(f"The vector of {words[fine.argmin()]!r} has NaN or infinity.")
    return words, vectors


def _from_mapping(source: Mapping[Any, Any]) -> tuple[list[str], Array]:
    if not source:
        raise ValueError("vectors has no words.")
    width = np.size(next(iter(source.values())))
    for word, vector in source.items():
        if not isinstance(word, str) or np.shape(vector) != (width,) or not width:
            raise ValueError(
                f"vectors must map strings to vectors of one length, but {word!r} has the shape "
                f"{np.shape(vector)} and the first has {width} numbers."
            )
    return list(source), np.array(list(source.values()), np.float32)


@lru_cache(1)  # every fold of a search asks for the same file
def _from_file(path: str, *_version: int) -> tuple[list[str], Array]:
    words: list[str] = []
    opener: Any = gzip.open if path.endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="\n") as file:
        lines = (line for line in map(str.rstrip, file) if line)
        first = next(lines, "")
        header = _HEADER.fullmatch(first)
        width = int(header[2]) if header else first.count(" ")
        if not width:
            raise ValueError(f"{path} does not start with a word and its numbers.")

        def numbers() -> Iterator[str]:
            for line in lines if header else chain([first], lines):
                word, _, rest = line.partition(" ")
                if line.count(" ") > width:  # GloVe has a few words with spaces
                    word = line.rsplit(" ", width)[0]
                    rest = line[len(word) + 1 :]
                words.append(word)
                if line.count(" ") < width or _ends_in_number(word):
                    raise ValueError(f"it has {line.count(' ')} numbers instead of {width}")
                yield rest

        try:
            vectors = np.loadtxt(numbers(), np.float32, comments=None, delimiter=" ", ndmin=2)
        except ValueError as error:
            raise ValueError(
                f"{path} is no GloVe or word2vec text file. At word {len(words)}, "
                f"{reprlib.repr(words[-1])}: {str(error)[:100]}"
            ) from None
    if header and int(header[1]) != len(words):
        raise ValueError(f"{path} announces {header[1]} words, but has {len(words)}.")
    vectors.flags.writeable = False
    return words, vectors


def _ends_in_number(word: str) -> bool:
    return " " in word and re.search(r" -?\d+(\.\d+)?(e-?\d+)?$", word) is not None
