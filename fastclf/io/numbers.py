"""Numbers as people write them: decimal commas, groups of thousands, currency and per cent."""

from collections.abc import Iterable
from typing import Any

from fastclf.io.arrow import pa, pc
from fastclf.preprocessing.kinds import MISSING_WORDS

_GAPS = " '\u00a0\u202f\u2019"
_SYMBOLS = "$€£¥% \u00a0"
_SAMPLE = 500


def _pattern(decimal: str) -> str:
    group = f"[{_GAPS}{_other(decimal)}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+"
    number = rf"(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity"
    sign, symbol = "[-+\u2212]", f"[{_SYMBOLS}]"
    return f"(?i)^({sign}?{symbol}*|{symbol}+{sign})({number}){symbol}*$"


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


def present(cells: Any) -> Any:
    """With nulls for the words that mean nothing else among numbers, such as "none".

    Among amounts with decimals or thousands, an accountant's (1.5) and 1.5- become -1.5.
    """
    if any(pc.any(pc.ends_with(cells, end)).as_py() for end in ")-") and has_marks(cells):
        cells = pc.replace_substring_regex(cells, r"^\(([^-]*\d.*)\)$|^([^-]*\d)-$", r"-\1\2")
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_WORDS))
    return pc.if_else(is_missing, None, cells)


def spelled_with(cells: Any, decimal: str) -> Any:
    """For each cell, whether it is a number with this decimal mark."""
    return pc.match_substring_regex(cells, _pattern(decimal))


def decimal_marks(cells: Any) -> str:
    """The marks under which a column is numbers. Whole numbers, and 1,234, fit both."""
    marks = ".,"
    for part in cells[:_SAMPLE], cells:
        part = present(part)
        marks = "".join(m for m in marks if pc.all(spelled_with(part, m), min_count=0).as_py())
        if len(marks) < 2 or not has_marks(cells):
            break
    return marks


def has_marks(cells: Any) -> bool:
    return any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,")


def have_commas(columns: Iterable[Any]) -> bool:
    """Whether a comma stands in a number, which casts doubt on what the file means by 1.234."""
    found = (pc.match_substring_regex(cells[:_SAMPLE], r"^\W*[\d.]+,\d") for cells in columns)
    return any(pc.any(flags).as_py() for flags in found)


def are_codes(cells: Any) -> bool:
    """Digits that name something, such as the postcode 02134."""
    from_zero = cells.filter(pc.starts_with(cells, "0"))
    from_zero = from_zero.filter(pc.ascii_is_decimal(from_zero))
    is_long = pc.greater(pc.binary_length(from_zero), 2)
    return bool(pc.any(is_long).as_py()) and not has_marks(cells)


def as_plain_numbers(cells: Any, decimal: str, has_fractions: bool = False) -> Any:
    """The quick way: int64 or float64, or None unless the cells are as a program writes them."""
    for kind in (pa.int64(), pa.float64())[has_fractions : 1 + (decimal == ".")]:
        try:
            if not has_fractions:  # a cast that fails is slow, as it goes on to the end
                cells[:8].cast(kind)
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def as_numbers(cells: Any, decimal: str) -> Any:
    """int64 or float64, or None if a cell is no number."""
    if (numbers := as_plain_numbers(cells, decimal)) is not None:
        return numbers
    cells = present(cells)
    if not pc.all(spelled_with(cells, decimal), min_count=0).as_py():
        return None
    bare = pc.replace_substring_regex(cells, f"[{_GAPS}{_SYMBOLS}{_other(decimal)}]|^[+]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, "\u2212", "-"), ",", ".")
    if pc.any(is_share := pc.ends_with(cells, "%")).as_py():
        # As an exponent, so that 7.1% is the same float as 0.071.
        bare = pc.if_else(is_share, pc.binary_join_element_wise(bare, "e-2", ""), bare)
    return as_plain_numbers(bare, ".")
