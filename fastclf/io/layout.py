"""Finds where a table starts among rows of text, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

from fastclf.exceptions import FileWarning, warn
from fastclf.io.options import Options

Rows = Sequence[Sequence[str]]

# Numbers, dates and times in any spelling: digits, and no word that would make a name of them.
_FIGURE = re.compile(r"[^\w]*\d[\d\W]*(?:[eET][-+]?\d[\d\W]*)?Z?")
_MOST_TITLE_ROWS = 50
_MOST_VOTERS = 500
SAMPLE_ROWS = 2000  # from which to find a layout


@dataclass
class Layout:
    first_row: int  # of the data
    names: list[str]
    unnamed: set[str]  # the names that were made up for blank cells of a header
    has_header: bool


def find_layout(rows: Rows, options: Options, known: Collection[str]) -> Layout:
    """From the first rows of a file, blank ones too. `known` are names that a header may have."""
    rows = [list(map(str.strip, row)) for row in rows]
    skipped = options.skip_rows or 0
    filled = [i for i, row in enumerate(rows) if i >= skipped and any(row)]
    if not filled:
        raise ValueError("there are no rows.")
    width = usual_width([rows[i] for i in filled])
    body = [row for i in filled if len(row := rows[i]) == width]
    if options.skip_rows is None:
        fill = median(sum(map(bool, row)) for row in body)
        titles = (_is_title(rows[i], width, fill) for i in filled[:_MOST_TITLE_ROWS])
        skipped = next((k for k, is_title in enumerate(titles) if not is_title), 0)
        # A short line of known names is the header, whatever it looks like.
        named = (k for k in range(skipped) if _has_known(rows[filled[k]], known, width))
        skipped = next(named, skipped)
    else:
        skipped = 0
    top = filled[skipped]
    rest = [row for i in filled[skipped + 1 :] if len(row := rows[i]) == width]
    has_header = options.header
    if has_header is None:
        has_header = _is_header(rows[top], rest, known, options)
    if skipped and not has_header:
        text = " ".join(rows[filled[0]]).strip()[:60]
        warn(FileWarning, f"Skipped {skipped} line(s) above the table, from {text!r} on.")
    cells = _header_cells(rows[top], rest, width) if has_header else [""] * width
    if options.names is not None:
        cells = list(options.names)
        if len(cells) != width:
            raise ValueError(f"`names` has {len(cells)} entries, but there are {width} columns.")
    names = [cell or f"x{j}" for j, cell in enumerate(cells)]
    if len(set(names)) < width:
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"the header has {repeated!r} twice. Rename one, or set `names`.")
    unnamed = {name for name, cell in zip(names, cells, strict=True) if has_header and not cell}
    return Layout(top + has_header, names, unnamed, has_header or options.names is not None)


def name_key(name: str) -> str:
    """What stays of a column's name when someone types it anew."""
    return re.sub(r"[\s_]+", " ", name).casefold()


def usual_width(rows: Rows) -> int:
    """The commonest number of cells; of equally common ones, the greatest."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1])[0]


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _is_known(cell: str, known: Collection[str]) -> bool:
    return bool(known) and name_key(cell) in known and not _is_figure(cell)


def _is_title(row: Sequence[str], width: int, fill: float) -> bool:
    """A spreadsheet pads a title to the table's width, so count the cells that are filled."""
    n_filled = sum(map(bool, row))
    if width > 1 and row[0].startswith("#") and len(row) != width:
        return True
    if len(row) == width and (not row[0] or _is_figure(row[0])):
        return False
    return n_filled == 1 < fill or 2 * n_filled < fill


def _has_known(row: Sequence[str], known: Collection[str], width: int) -> bool:
    return len(row) == width and sum(name_key(cell) in known for cell in row) > 1


def _is_header(first: Sequence[str], rest: Rows, known: Collection[str], options: Options) -> bool:
    """Each column votes, by whether its first cell is like those below."""
    names = repeats = odd_levels = 0
    figures: list[str] = []
    cells = enumerate(first[: len(rest[0]) if rest else None])
    # A known name settles it, so those come first.
    voters = sorted(cells, key=lambda pair: not _is_known(pair[1], known))[:_MOST_VOTERS]
    for j, cell in voters:
        below = [row[j] for row in rest if row[j] and row[j] not in options.missing]
        levels, is_figure = set(below), _is_figure(cell)
        if not cell or cell in options.missing:
            continue
        if _is_known(cell, known) and cell not in levels:
            return True
        if is_figure:
            figures.append(cell)
            repeats += cell in levels and 2 * len(levels) <= len(below)
        elif cell in levels:
            repeats += 1
        elif below and sum(map(_is_figure, below[:200])) > 0.8 * len(below[:200]):
            names += 1
        else:
            odd_levels += 0 < 2 * len(levels) <= len(below)
    counts_up = all(map(str.isdigit, figures)) and len(figures) > 1
    counts_up = counts_up and {int(v) - k for k, v in enumerate(figures)} == {int(figures[0])}
    if names or (counts_up and odd_levels):
        return names + odd_levels > repeats or counts_up
    if counts_up and figures[0] == "0" and len(figures) == len(voters):
        raise _unclear(first)  # pandas numbers columns that have no names like this
    if repeats or figures:
        return False
    if not odd_levels:
        raise _unclear(first)
    return True


def _unclear(first: Sequence[str]) -> ValueError:
    return ValueError(
        f"its first row, {', '.join(first)[:60]!r}, may be a header or data. Set `header`."
    )


def _header_cells(row: Sequence[str], rest: Rows, width: int) -> list[str]:
    """A separator at the end of either the header or the data makes their lengths differ."""
    if any(row[width:]) or any(any(other[len(row) :]) for other in rest):
        raise ValueError(
            f"the header has {len(row)} cells, but the rows have {width}. "
            "Set `skip_rows` to the lines above the header, or give `names`."
        )
    cells = [*row, *[""] * width][:width]
    return [re.sub(r"^([\"'])(.*)\1$", r"\2", cell) for cell in cells]
