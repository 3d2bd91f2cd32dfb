"""Turns texts into sparse rows of term counts or TF-IDF."""

import copy
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import objects
from fastclf._core.dispatch import Kernel
from fastclf._core.estimator import fitting
from fastclf._core.extras import require
from fastclf._core.matrix import MAX_LENGTH
from fastclf._core.params import (
    BOOLEAN,
    N_JOBS,
    NONE,
    Rule,
    fraction,
    integer,
    is_integer,
    one_of,
    param,
)
from fastclf._core.state import expect
from fastclf._core.threads import Job
from fastclf._core.transformer import FLOAT_TYPE, Transformer
from fastclf.exceptions import InvalidParameterError
from fastclf.text.analysis import ANALYZERS, Analysis, as_texts
from fastclf.text.vocabulary import Block, Vocabulary, choose, tallied

if TYPE_CHECKING:
    from fastclf.text import _count, _weigh
else:
    _weigh = Kernel("fastclf.text._weigh")

LANGUAGE = NONE | Rule("a language", lambda v: isinstance(v, str) and v != "")
STRINGS = Rule(
    "a list of strings",
    lambda v: (
        isinstance(v, Collection)
        and not isinstance(v, str)
        and all(isinstance(item, str) for item in v)
    ),
)
_RANGE = Rule(
    "a pair (shortest, longest) from 1 to 100",
    lambda v: (
        isinstance(v, (tuple, list))
        and len(v) == 2
        and all(map(is_integer, v))
        and 1 <= v[0] <= v[1] <= 100
    ),
)
_WIDTH = Rule("an integer from 1 to 2^31 - 1", lambda v: is_integer(v) and 1 <= v <= MAX_LENGTH)
_TEXT_COUNT = integer(1) | fraction("[]")
_NORMS = {None: 0, "l1": 1, "l2": 2}


@dataclass(eq=False, repr=False)
class TextVectorizer(Transformer):
    """Turns a list of texts into a CSR matrix, by default of TF-IDF. Missing ones give empty rows.

    Cleaning, in this order:

    - `unicode_form`: "NFC", "NFKC" (which also unifies widths and styled letters) or None.
    - `lowercase`: True, False or "fold" for full case folding. `strip_accents`: é becomes e.
    - `remove_links`, `remove_numbers`, `remove_punctuation`: put a space in their place. The last
      is by default on for words and off for characters. Each symbol that is kept is a word.
    - `collapse_whitespace`: runs of white space become one space. Only "char" can tell.
    - `min_word_length`, `stop_words` (a language or a list), `lemmatize` (a code such as "en")
      and `stem` (a language such as "english"): for words.

    Terms:

    - `analyzer`: "word", "char", or "char_wb" for characters within words padded by spaces.
    - `ngram_range`: the fewest and most of those in a term.
    - `min_df`, `max_df`: the number, or as a float the share, of texts that a term must be in.
    - `max_features`: keep only so many terms, the most frequent. `vocabulary`: use just these.
    - `n_features`: hash the terms into so many columns instead, which needs no fit.

    Values:

    - `weighting`: "tfidf", "tf", "count" or "binary". "auto" is "tfidf", or "tf" when hashing.
    - `norm`: "l2", "l1" or None. "auto" is "l2" for "tfidf" and "tf", and otherwise None.
    - `sublinear_tf`: 1 + log(count) for the count.
    - `smooth_idf`: as if one more text had every term.
    - `dtype`: of the output. `n_jobs`: threads, by default all.
    """

    _: KW_ONLY
    unicode_form: str | None = param("NFC", NONE | one_of("NFC", "NFKC"))
    lowercase: bool | str = param(True, BOOLEAN | one_of("fold"))
    strip_accents: bool = param(False, BOOLEAN)
    remove_links: bool = param(False, BOOLEAN)
    remove_numbers: bool = param(False, BOOLEAN)
    remove_punctuation: bool | None = param(None, NONE | BOOLEAN)
    collapse_whitespace: bool = param(True, BOOLEAN)
    min_word_length: int = param(2, integer(1))
    stop_words: Any = param(None, LANGUAGE | STRINGS)
    lemmatize: str | None = param(None, LANGUAGE)
    stem: str | None = param(None, LANGUAGE)
    analyzer: str = param("word", one_of(*ANALYZERS))
    ngram_range: tuple[int, int] = param((1, 1), _RANGE)
    min_df: float = param(1, _TEXT_COUNT)
    max_df: float = param(1.0, _TEXT_COUNT)
    max_features: int | None = param(None, NONE | integer(1))
    vocabulary: Any = param(None, NONE | STRINGS)
    n_features: int | None = param(None, NONE | _WIDTH)
    weighting: str = param("auto", one_of("auto", "tfidf", "tf", "count", "binary"))
    norm: str | None = param("auto", NONE | one_of("auto", "l1", "l2"))
    sublinear_tf: bool = param(False, BOOLEAN)
    smooth_idf: bool = param(True, BOOLEAN)
    dtype: Any = param(np.float64, FLOAT_TYPE)
    n_jobs: int | None = param(None, N_JOBS)

    if TYPE_CHECKING:
        _frequencies: Array | None = None

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Learn the terms and in how many texts each is. `y` is not used."""
        self._learn(as_texts(X))
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """`fit` and `transform`, reading the texts once."""
        return self._output(self._matrix(self._learn(as_texts(X))), X)

    @fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch to the document frequencies. It needs `n_features` or `vocabulary`."""
        if self.n_features is None and self.vocabulary is None:
            raise InvalidParameterError("partial_fit needs fixed columns: set n_features.")
        before = (self._frequencies, self._n_texts) if hasattr(self, "_n_texts") else None
        self._learn(as_texts(X))
        if before and self._frequencies is not None and before[0] is not None:
            self._frequencies = self._frequencies + before[0]
            self._n_texts += before[1]
        return self

    def transform(self, X: Any) -> Any:
        """One sparse row per text. Terms that were not learned are skipped."""
        if not hasattr(self, "_cache"):
            if not self._needs_no_fit():
                raise self._not_fitted()
            return copy.copy(self).fit([""]).transform(X)
        if (ready := self._cache.get("counting")) is None:
            ready = self._cache["counting"] = Analysis(self._as_fitted()), self._lookup()
        return self._output(self._matrix(ready[0].count(as_texts(X), ready[1], self.n_jobs)), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The term of each column. Hashed columns are numbered."""
        self._require_fitted()
        terms = self._lookup()
        numbered = (f"hash{j}" for j in range(self._width))
        return objects(list(numbered) if terms is None else terms.strings())

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Each term's column."""
        self._require_fitted()
        if self._vocabulary is None:
            raise AttributeError("Hashed terms have no vocabulary_.")
        if "columns" not in self._cache:
            self._cache["columns"] = {t: j for j, t in enumerate(self.get_feature_names_out())}
        return self._cache["columns"]

    @property
    def idf_(self) -> Array:
        """Each column's inverse document frequency, log(texts / texts with the term) + 1."""
        self._require_fitted()
        if self._frequencies is None:
            raise AttributeError("idf_ exists only with weighting='tfidf'.")
        extra = int(self._fitted_params["smooth_idf"])
        return np.log((self._n_texts + extra) / np.maximum(self._frequencies + extra, 1)) + 1

    def _learn(self, texts: list[Any]) -> list[Block]:
        # Texts must be read as they were at fit, whatever `set_params` does afterwards.
        self._fitted_params: dict[str, Any] = {**self.get_params(), "vocabulary": None}
        if not isinstance(self.stop_words, str | None):
            self._fitted_params["stop_words"] = sorted(self.stop_words)
        self._n_texts = len(texts)
        self._vocabulary: Vocabulary | None = None
        self._frequencies = None
        analysis, needs_idf = Analysis(self), self._weighting() == "tfidf"
        if self.n_features is None and self.vocabulary is None:
            found = analysis.discover(texts, self.n_jobs)
            limits = self.min_df, self.max_df, self.max_features
            self._vocabulary, frequencies = choose(found, *limits, self.n_jobs)
            self._frequencies = frequencies if needs_idf else None
            return [block for block, _ in found]
        if self.vocabulary is not None:
            self._vocabulary = Vocabulary.given(self.vocabulary)
        blocks = analysis.count(texts, self._lookup(), self.n_jobs)
        if needs_idf:
            self._frequencies = tallied(blocks, self._width)[:, 0].copy()
        return blocks

    def _as_fitted(self) -> "TextVectorizer":
        params = TextVectorizer(**self._fitted_params)
        params._check_params()
        return params

    @property
    def _width(self) -> int:
        terms = self._vocabulary
        return self._fitted_params["n_features"] if terms is None else len(terms)

    def _lookup(self) -> "_count.Terms | None":
        if "terms" not in self._cache:
            self._cache["terms"] = None if self._vocabulary is None else self._vocabulary.lookup()
        return self._cache["terms"]

    def _weighting(self) -> str:
        if self.weighting == "auto":
            return "tfidf" if self.n_features is None else "tf"
        return self.weighting

    def _weights(self) -> tuple[tuple[bool, bool, int], Array | None, Any, int]:
        params = self._as_fitted()
        weighting, norm = params._weighting(), params.norm
        if norm == "auto":
            norm = "l2" if weighting in ("tfidf", "tf") else None
        idf = None if self._frequencies is None else self.idf_.astype(np.float64)
        if not self._width or (idf is not None and idf.shape != (self._width,)):
            raise ValueError("The vocabulary is damaged: it does not match its frequencies.")
        rule = weighting == "binary", params.sublinear_tf, _NORMS[norm]
        return rule, idf, np.dtype(params.dtype), self._width

    def _matrix(self, blocks: list[Block]) -> Any:
        if (ready := self._cache.get("weights")) is None:
            ready = self._cache["weights"] = self._weights()
        rule, idf, dtype, width = ready
        offsets = list(accumulate([int(starts[-1]) for starts, _, _ in blocks], initial=0))
        values, columns = np.empty(offsets[-1], dtype), np.empty(offsets[-1], np.int32)

        def weigh(k: int) -> None:
            _weigh.weigh(blocks[k], rule, idf, values, columns, offsets[k])

        if len(blocks) == 1:
            weigh(0)
            return _csr(values, columns, blocks[0][0], width)
        Job(self.n_jobs).map(weigh, range(len(blocks)), 4 * len(values))
        ends = [starts[1:] + at for (starts, _, _), at in zip(blocks, offsets, strict=False)]
        return _csr(values, columns, np.concatenate([[0], *ends]), width)

    def _needs_no_fit(self) -> bool:
        is_fixed = self.n_features is not None or self.vocabulary is not None
        return is_fixed and self._weighting() != "tfidf"

    def _check_state(self) -> None:
        super()._check_state()
        is_hashed = self._as_fitted().n_features is not None
        expect(
            self._vocabulary is None if is_hashed else type(self._vocabulary) is Vocabulary,
            "the vocabulary",
        )

    def _check_params(self) -> None:
        super()._check_params()
        refused: dict[str, str] = {}
        if self.analyzer != "word":
            by_word = ("stop_words", "lemmatize", "stem", "min_word_length")
            refused |= dict.fromkeys(by_word, f"analyzer={self.analyzer!r}")
        if self.vocabulary is not None:
            refused |= dict.fromkeys(("min_df", "max_df", "max_features"), "a given vocabulary")
        if self.n_features is not None:
            by_term = ("min_df", "max_df", "max_features", "vocabulary")
            refused |= dict.fromkeys(by_term, "hashing (n_features)")
        for name, other in refused.items():
            value, default = getattr(self, name), self._defaults()[name]
            if value is not None and (default is None or value != default):
                raise InvalidParameterError(f"TextVectorizer cannot use {name!r} with {other}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.input_tags.sparse = False
        tags.requires_fit = not self._needs_no_fit()
        return tags


def _csr(values: Array, columns: Array, starts: Array, width: int) -> Any:
    if len(starts) > 2:
        kind = require("scipy.sparse", "text").csr_matrix
        starts = starts.astype(np.int32) if len(values) <= MAX_LENGTH else starts
        return kind((values, columns, starts), (len(starts) - 1, width))
    # scipy's constructor would take longer than all the other work on one message.
    row = copy.copy(_empty_row(width))
    row.data, row.indices, row.indptr = values, columns, starts.astype(np.int32)
    return row


@lru_cache(16)
def _empty_row(width: int) -> Any:
    return require("scipy.sparse", "text").csr_matrix((1, width))
