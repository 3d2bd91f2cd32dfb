"""Columns of free text: telling them from categories, and vectorising them."""

import copy
import re
from typing import Any

import numpy as np

from fastclf._core.column import Column

_SAMPLE = 200
_WORD = re.compile(r"\w\w\S*")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")  # Thai to Chinese
_WORDS_IN_TEXT = 3
_CHARACTERS_IN_TEXT = 10
_MOST_LEVELS = 1000
_STREAM_COLUMNS = 2**18


def is_free_text(column: Column) -> bool:
    """Values of several words that seldom repeat, or that are too many to be levels."""
    n_rows = np.count_nonzero(column.factorized()[1] >= 0)
    if len(column.values) <= min(n_rows / 2, _MOST_LEVELS):
        return False
    return sum(_lengths(column)) >= 1


def default_vectorizer(column: Column, is_stream: bool, **params: Any) -> Any:
    """TF-IDF of words, or of characters where no spaces part the words. A stream is hashed."""
    from fastclf.text.vectorizer import TextVectorizer

    by_words, by_characters = _lengths(column)
    if by_characters > by_words:
        params |= {"analyzer": "char", "ngram_range": (1, 2)}
    return TextVectorizer(n_features=_STREAM_COLUMNS if is_stream else None, **params)


def fitted(vectorizer: Any, column: Column, is_stream: bool) -> Any:
    """A copy that is fitted, or with `is_stream` that has also seen this batch."""
    twin = copy.copy(vectorizer)
    try:
        return (twin.partial_fit if is_stream else twin.fit)(texts(column))
    except ValueError as error:
        error.args = (f"In {column.label}: {error}",)
        raise


def texts(column: Column) -> list[str]:
    distinct, codes = column.factorized()
    return np.array([*map(str, distinct), ""], object)[codes].tolist()


def beside(parts: list[Any], dtype: Any) -> Any:
    """Blocks of columns as one CSR matrix, or as an array if none is sparse."""
    parts = [part for part in parts if part.shape[1]]
    if not any(hasattr(part, "tocsr") for part in parts):
        return np.hstack(parts, dtype=dtype)
    from scipy.sparse import csr_matrix, hstack

    if len(parts) == 1:
        return parts[0].astype(dtype, copy=False)
    return hstack([csr_matrix(part) for part in parts], "csr", dtype)


def _lengths(column: Column) -> tuple[float, float]:
    """A typical value's length in words and in unspaced characters; 1 is enough for a text."""
    values = column.values[:: len(column.values) // _SAMPLE + 1]
    sample = " ".join(str(value)[:200] for value in values)
    n_words, n_unspaced = len(_WORD.findall(sample)), len(_UNSPACED.findall(sample))
    n_values = max(len(values), 1)
    return n_words / _WORDS_IN_TEXT / n_values, n_unspaced / _CHARACTERS_IN_TEXT / n_values
