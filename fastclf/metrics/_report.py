"""The table of precision, recall and F1 by class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf.metrics._averaging import PRECISION, RECALL, f_ratio, ratio_score
from fastclf.metrics._counts import ClassCounts, count_classes, encode_predictions
from fastclf.metrics._inputs import as_classes, brief, check_option

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike

    Row = tuple[Any, ...]  # A name, then a value for each column; accuracy has no first two.

_COLUMNS = ("precision", "recall", "f1-score", "support")
_RATIOS = (PRECISION, RECALL, f_ratio(1))


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Iterable[Any] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
) -> Any:
    """Return precision, recall, F1 and support for each class, then their averages.

    The result is text with `digits` decimals, or unrounded nested dicts if `output_dict` is true.
    `labels` picks and orders the classes, and `target_names` gives each a name to show. When
    `labels` leaves a class out, a micro average takes the place of accuracy.
    """
    check_option("output_dict", output_dict, (True, False))
    if not isinstance(digits, int | np.integer) or digits < 0:
        raise ValueError(f"digits must be a whole number, 0 or more; got {digits!r}.")
    counts = count_classes(encode_predictions(y_true, y_pred, sample_weight))
    present = counts.classes
    if labels is not None:
        counts = counts.select(as_classes(labels, present))
    names = list(map(str, counts.classes) if target_names is None else target_names)
    if len(names) != len(counts.classes):
        raise ValueError(
            f"target_names has {len(names)} names for the {len(counts.classes)} classes "
            f"{brief(counts.classes)}. Pass labels of the same length to say which is which."
        )
    scores = [ratio_score(ratio, counts, None, zero_division).tolist() for ratio in _RATIOS]
    rows = list(zip(names, *scores, counts.support.tolist(), strict=True))
    has_every_class = np.count_nonzero(counts.support + counts.fp) == len(present)
    # The rows above have already warned of whatever is undefined.
    averages = _averages(counts, has_every_class, 0 if zero_division == "warn" else zero_division)
    return _as_dict(rows + averages) if output_dict else _as_text(rows, averages, int(digits))


def _averages(counts: ClassCounts, has_every_class: bool, zero_division: str | float) -> list[Row]:
    total = counts.support.sum().item()
    rows: list[Row] = []
    for average in ("micro", "macro", "weighted"):
        scores = [ratio_score(ratio, counts, average, zero_division) for ratio in _RATIOS]
        if average == "micro" and has_every_class:
            rows.append(("accuracy", None, None, scores[0], total))
        else:
            rows.append((f"{average} avg", *scores, total))
    return rows


def _as_dict(rows: list[Row]) -> dict[Any, Any]:
    report: dict[Any, Any] = {}
    for name, *values in rows:
        if name in report:
            raise ValueError(f"Two rows of the report are named {name!r}; pass other target_names.")
        if values[0] is None:
            report[name] = values[2]
        else:
            report[name] = dict(zip(_COLUMNS, map(float, values), strict=True))
    return report


def _as_text(rows: list[Row], averages: list[Row], digits: int) -> str:
    width = max(digits, *(len(str(row[0])) for row in rows + averages))

    def line(name: Any, *cells: Any) -> str:
        return f"{name!s:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def score_line(row: Row) -> str:
        name, *scores, support = row
        cells = ("" if score is None else f"{score:.{digits}f}" for score in scores)
        return line(name, *cells, round(support, digits))

    sections = ("".join(map(score_line, section)) for section in (rows, averages))
    return "\n".join([line("", *_COLUMNS), *sections])
