"""Case and Unicode normalisation, as a table by character that the kernel can apply."""

import re
import sys
import unicodedata
from functools import cache
from typing import Any

import numpy as np

# As in scan.pxd.
LETTER, DIGIT, MARK, SPACE, SYMBOL = range(1, 6)
_NEEDS_CONTEXT = 8

_JOINERS = "\u200c\u200d"  # inside the words of Persian and the Indic scripts
_ACCENTS = re.compile("[\u0300-\u036f]")
# `normalize` is quadratic in a run of marks, so it gets pieces that end between letters.
_PIECE = re.compile(r"(?s).{1,256}(?:[^\w\s]|[\u1160-\u11ff]){0,30}")


class Characters:
    """`table` has each character's replacement and class. It is filled in as they are met."""

    def __init__(self, lowercase: bool | str, form: Any, strip_accents: bool) -> None:
        self.lowercase, self.form, self.strip_accents = lowercase, form, strip_accents
        self.table = np.zeros(sys.maxunicode + 1, np.int32)
        for code in range(128):
            self.learn(code)

    def normalize(self, text: str) -> str:
        if self.form:
            text = _in_form(self.form, text)
        if self.lowercase:
            text = text.casefold() if self.lowercase == "fold" else text.lower()
        if self.strip_accents:
            text = _in_form("NFC", _ACCENTS.sub("", _in_form("NFD", text)))
        return text

    def learn(self, code: int) -> None:
        own = chr(code)
        new = "\ufffd" if unicodedata.category(own) == "Cs" else self.normalize(own)
        composes = (self.form or self.strip_accents) and any(map(_joins_previous, own + new))
        # A capital sigma has another lower case at the end of a word.
        needs_context = composes or len(new) != 1 or (self.lowercase and own == "\u03a3")
        if needs_context:
            self.table[code] = code << 4 | _NEEDS_CONTEXT | _class_of(own)
        else:
            self.table[code] = ord(new) << 4 | _class_of(new)
            if not self.table[ord(new)]:
                self.learn(ord(new))


characters = cache(Characters)


def _class_of(character: str) -> int:
    if character.isdecimal():
        return DIGIT
    if character.isalnum() or character == "_":
        return LETTER
    if character.isspace():
        return SPACE
    return MARK if character in _JOINERS or unicodedata.category(character)[0] == "M" else SYMBOL


def _joins_previous(character: str) -> bool:
    """Marks, and the vowels and finals of Korean syllables."""
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"


def _in_form(form: Any, text: str) -> str:
    if unicodedata.is_normalized(form, text):
        return text
    return "".join([unicodedata.normalize(form, piece) for piece in _PIECE.findall(text)])
