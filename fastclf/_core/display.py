"""Results that print as a table in a terminal and render as one in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any


@dataclass
class Grid:
    """Cells of text. The first `n_left` columns are aligned left, the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    n_left: int = 1

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(widths[j]) if j < self.n_left else cell.rjust(widths[j])
                for j, cell in enumerate(row)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([*lines, *map(printable, self.notes)])

    def html(self) -> str:
        body = "".join(self._html_row("td", row) for row in self.rows)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep Jupyter from reading the text between two $ signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<thead>{self._html_row('th', self.header)}</thead><tbody>{body}</tbody>"
            f"</table>{notes}</div>"
        )

    def _html_row(self, tag: str, row: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if j < self.n_left else "right"}">'
            f"{escape(cell)}</{tag}>"
            for j, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"


class Tabular:
    """A result that is shown as its `grid()`."""

    def grid(self) -> Grid:
        """The cells and notes that are shown."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.grid().text()

    def _repr_html_(self) -> str:
        return self.grid().html()


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(value: Any, limit: int = 40) -> str:
    """One line of at most `limit` characters. Both ends stay, as names often differ in the last."""
    text = printable(str(value))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - (limit + 1) // 2 :]}"
