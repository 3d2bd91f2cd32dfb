"""Checks texts, and has the kernel count their terms on all threads."""

from collections.abc import Iterable, Mapping, Set
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.column import _is_missing
from fastclf._core.dispatch import Kernel
from fastclf._core.threads import SMALL_WORK, Job
from fastclf.text.characters import DIGIT, SPACE, SYMBOL, characters
from fastclf.text.vocabulary import Block, Found, rewritten
from fastclf.text.words import Rewriter

if TYPE_CHECKING:
    from fastclf.text import _count
    from fastclf.text.vectorizer import TextVectorizer
else:
    _count = Kernel("fastclf.text._count")

ANALYZERS = ("word", "char", "char_wb")
_KEEP, _BLANK, _ISOLATE = range(3)  # as in scan.pxd
_BLOCK_CHARACTERS = 2**18
_FEW_TEXTS = 8


class Analysis:
    """A vectorizer's parameters in the form that the kernel reads."""

    longest = 500_000_000  # characters; the kernel's offsets into one text have 32 bits

    def __init__(self, params: "TextVectorizer") -> None:
        self.characters = characters(params.lowercase, params.unicode_form, params.strip_accents)
        self.n_buckets = params.n_features or 0
        is_word = params.analyzer == "word"
        self.grams = (
            ANALYZERS.index(params.analyzer),
            params.collapse_whitespace,
            min(params.min_word_length, self.longest) if is_word else 1,
            *params.ngram_range,
        )

        actions = np.full(8, _KEEP, np.uint8)
        actions[DIGIT] = _BLANK if params.remove_numbers else _KEEP
        actions[SPACE] = _KEEP if params.analyzer == "char" else _BLANK
        if params.remove_punctuation or (is_word and params.remove_punctuation is None):
            actions[SYMBOL] = _BLANK
        elif is_word:
            actions[SYMBOL] = _ISOLATE
        entries, ascii = self.characters.table[:128], None
        if not params.remove_links and actions[SYMBOL] != _ISOLATE:
            ascii = np.where(actions[entries & 7] == _KEEP, entries >> 4, ord(" ")).astype(np.uint8)
        self.cleaning = (self.characters.table, actions, ascii, params.remove_links)

        self._rewriter = None
        if params.stop_words is not None or params.lemmatize or params.stem:
            steps = params.stop_words, params.lemmatize, params.stem
            self._rewriter = Rewriter(*steps, self.characters.normalize)

    def prepare(self, value: Any, row: int) -> str:
        """The kernel's call for whatever it cannot read by itself."""
        if isinstance(value, str):
            text = value if len(value) > self.longest else self.characters.normalize(value)
            if len(text) > self.longest:
                raise ValueError(
                    f"Text {row} has {len(text):,} characters, and the limit is {self.longest:,}."
                )
            return text
        if _is_missing(value) or value is np.ma.masked:
            return ""
        if isinstance(value, (bytes, bytearray)):
            raise TypeError(f"Row {row} of X is bytes. Decode it first, as in .decode('utf-8').")
        raise TypeError(f"Row {row} of X must be a string, but is of type {type(value).__name__}.")

    def count(
        self, texts: list[Any], terms: "_count.Terms | None", n_jobs: int | None
    ) -> list[Block]:
        """Count the given terms, or without any the hashes."""
        return [block for block, _ in self._count(texts, terms, False, self._rewriter, n_jobs)]

    def discover(self, texts: list[Any], n_jobs: int | None) -> Found:
        """Count all terms. Each block's columns are numbers among its thread's own terms."""
        if self._rewriter is None or self.grams[-1] > 1:
            return self._count(texts, None, True, self._rewriter, n_jobs)
        # Single words can be rewritten afterwards, so that no thread waits for Python.
        found = self._count(texts, None, True, None, n_jobs)
        return rewritten(found, self._rewriter.fresh_forms, n_jobs)

    def _count(
        self,
        texts: list[Any],
        terms: "_count.Terms | None",
        learns: bool,
        rewriter: Rewriter | None,
        n_jobs: int | None,
    ) -> Found:
        rewrite = partial(rewriter.forms, known={}) if rewriter else None
        counters: dict[int, _count.Counter] = {}

        def count(rows: slice) -> "tuple[Block, _count.Terms]":
            if (counter := counters.get(get_ident())) is None:
                own = _count.Terms() if learns else terms
                counter = counters[get_ident()] = _count.Counter(self, own, learns, rewrite)
            return counter.count(texts[rows], rows.start), counter.terms

        sample = texts[:: len(texts) // 256 + 1]
        length = 10 + sum([len(text) for text in sample if isinstance(text, str)]) // len(sample)
        work = len(texts) * length * 5
        if work < SMALL_WORK:
            return [count(slice(0, len(texts)))]
        step = max(1, min(_BLOCK_CHARACTERS // length, len(texts) // _FEW_TEXTS))
        blocks = [slice(start, start + step) for start in range(0, len(texts), step)]
        return Job(n_jobs).map(count, blocks, work)


def as_texts(X: Any) -> list[Any]:
    """A list, array, series or table of one column, as a list. Its items are checked later."""
    if type(X) is not list:
        X = _as_list(X)
    if not X:
        raise ValueError("X has no texts, while a minimum of 1 is required.")
    return X


def _as_list(X: Any) -> list[Any]:
    if isinstance(X, (str, bytes)):
        raise ValueError(
            f"X must be a list of texts, but is a single {type(X).__name__}. Pass [text] for one."
        )
    shape = (0, len(X)) if isinstance(X, Mapping) else getattr(X, "shape", (0,))
    if tuple(shape[1:]) not in ((), (1,)) or hasattr(X, "tocsr"):
        raise ValueError(
            f"X must be one column of texts, but has {shape[-1]} columns. "
            "fastclf.preprocessing.TableEncoder takes text beside other columns."
        )
    if isinstance(X, Mapping):
        (column,) = X.values()
        return [column] if column is None or isinstance(column, str) else _as_list(column)
    if isinstance(X, np.ndarray):
        return X.ravel().tolist()
    if len(shape) == 2:
        import narwhals as nw

        return nw.from_native(X, eager_only=True)[:, 0].to_list()
    if hasattr(X, "iloc"):
        return np.asarray(X, object).tolist()  # the series' own `tolist` boxes each item
    for method in ("to_list", "to_pylist"):
        if hasattr(X, method):
            return getattr(X, method)()
    if not isinstance(X, Iterable) or isinstance(X, Set):
        raise TypeError(f"X must be a list of texts, but is of type {type(X).__name__}.")
    return list(X)
