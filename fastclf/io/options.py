"""What a caller can say about a table file. Whatever is left out is found from the file."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from fastclf._core.params import BOOLEAN, NONE, Rule, integer, one_of, param
from fastclf.preprocessing.spellings import ORDERS

FORMATS = ("csv", "parquet", "xlsx", "arff", "libsvm", "npy")
_TEXT = Rule("a string", lambda v: isinstance(v, str))
_CHARACTER = Rule("one character", lambda v: isinstance(v, str) and len(v.encode()) == 1)
_TEXTS = Rule(
    "a list of strings",
    lambda v: isinstance(v, (list, tuple, set)) and all(isinstance(item, str) for item in v),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/files.md describes each."""

    format: str | None = param(None, NONE | one_of(*FORMATS))
    encoding: str | None = param(None, NONE | _TEXT)
    separator: str | None = param(None, NONE | _CHARACTER)
    quote: str | None = param(None, NONE | one_of("") | _CHARACTER)
    skip_rows: int | None = param(None, NONE | integer(0))
    header: bool | None = param(None, NONE | BOOLEAN)
    names: Any = param(None, NONE | _TEXTS)
    missing: Collection[str] = param(("?", "NA", "N/A", "#N/A", "NaN", "NULL"), _TEXTS)
    decimal: str | None = param(None, NONE | one_of(".", ","))
    date_order: str | None = param(None, NONE | one_of(*ORDERS))
    categorical: Collection[str] = param((), _TEXTS)
    drop: Collection[str] = param((), _TEXTS)
    sheet: str | None = param(None, NONE | _TEXT)
    first_index: int = param(1, integer(0))

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        """From a caller's keywords, where one string may stand for a list of them."""
        rules = {option.name: option.metadata["rule"] for option in fields(cls)}
        if unknown := given.keys() - rules.keys():
            raise TypeError(f"There is no option {min(unknown)!r}, only {', '.join(rules)}.")
        alone = {k: [v] for k, v in given.items() if rules[k] is _TEXTS and isinstance(v, str)}
        listed: dict[str, Any] = given | alone
        return cls(**listed)

    def __post_init__(self) -> None:
        for option in fields(self):
            option.metadata["rule"].check(option.name, getattr(self, option.name), "the reader")
