"""Stop words, lemmas and stems, applied once to each distinct word."""

from collections.abc import Callable
from itertools import filterfalse
from typing import Any

from fastclf._core.extras import require
from fastclf.exceptions import InvalidParameterError

_LONGEST_WORD = 100  # anything longer is no word of a language, and is left as it is


class Rewriter:
    """Gives words their forms, and "" to stop words."""

    def __init__(
        self,
        stop_words: Any,
        lemmatize: str | None,
        stem: str | None,
        normalize: Callable[[str], str],
    ) -> None:
        listed = _stop_list(stop_words) if isinstance(stop_words, str) else stop_words
        self._stop_words = frozenset(map(normalize, () if listed is None else listed))
        self._normalize = normalize
        self._lemma = _lemmatizer(lemmatize) if lemmatize else None
        self._stems = _stemmer(stem) if stem else None

    def forms(self, words: list[str], known: dict[str, str]) -> list[str]:
        """Like `fresh_forms`, for callers that share the words that are `known`."""
        new = list(filterfalse(known.__contains__, words))
        forms = self.fresh_forms(new)
        known.update(zip(new, forms, strict=True))
        return forms if len(new) == len(words) else list(map(known.__getitem__, words))

    def fresh_forms(self, words: list[str]) -> list[str]:
        forms = words
        if self._stop_words:
            forms = ["" if word in self._stop_words else word for word in words]
        if self._lemma:
            forms = [
                self._normalize(self._lemma(word)) if 0 < len(word) <= _LONGEST_WORD else word
                for word in forms
            ]
        if self._stems:
            if max(map(len, forms), default=0) <= _LONGEST_WORD:
                forms = self._stems(forms)
            else:
                forms = [self._stems([w])[0] if len(w) <= _LONGEST_WORD else w for w in forms]
        return forms


def _stop_list(language: str) -> list[str]:
    stopwords = require("stopwords", "text")
    try:
        return stopwords.get_stopwords(language)
    except stopwords.LanguageNotAvailable:
        raise _unknown("stop_words", language, ", ".join(stopwords.languages())) from None


def _stemmer(language: str) -> Callable[[list[str]], list[str]]:
    library = require("Stemmer", "text")
    try:
        return library.Stemmer(language, 0).stemWords  # no cache, as no word comes twice
    except KeyError:
        raise _unknown("stem", language, ", ".join(library.algorithms())) from None


def _lemmatizer(language: str) -> Callable[[str], str]:
    simplemma = require("simplemma", "text")
    try:
        simplemma.lemmatize("word", language)
    except ValueError:
        raise _unknown("lemmatize", language, "simplemma's codes, such as en or de") from None
    return lambda word: simplemma.lemmatize(word, language)


def _unknown(name: str, language: str, choices: str) -> InvalidParameterError:
    return InvalidParameterError(
        f"The {name!r} parameter of TextVectorizer is {language!r}. Choose from {choices}."
    )
