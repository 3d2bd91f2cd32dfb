"""Axes, colours and text, the same for every plot."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.display import shortened
from fastclf._core.extras import require

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"

GREY = "0.55"
DISTINCT_COLOURS = 10
_LEGEND_ROWS = 18


def matplotlib_part(name: str) -> Any:
    return require(f"matplotlib.{name}", "plot")


def axes(ax: "Axes | None", width: float = 6.4, height: float = 4.6) -> Axes:
    """`ax`, or those of a new figure of this many inches."""
    if ax is None:
        return matplotlib_part("pyplot").subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, matplotlib_part("axes").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def size_in_points(ax: Axes) -> Array:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def literal(text: str) -> str:
    """Text that matplotlib shows as it is: `$` starts no formula, and `_` hides no legend entry."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def label(value: Any, limit: int = 40) -> str:
    return literal(shortened(value, limit))


def palette(count: int) -> Array:
    """RGB colours: 60 different ones, which then repeat."""
    maps = require("matplotlib", "plot").colormaps
    paired, shades = maps["tab20"].colors, [*maps["tab20b"].colors, *maps["tab20c"].colors]
    colours = [*paired[::2], *paired[1::2], *(c for i in range(4) for c in shades[i::4])]
    return np.resize(colours, (count, 3))


def legend_beside(ax: Axes, handles: list[Any] | None = None) -> None:
    handles = handles or ax.get_legend_handles_labels()[0]
    columns = -(-len(handles) // _LEGEND_ROWS)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    ax.legend(handles=handles, ncols=columns, fontsize="small", frameon=False, **place)


def legend_width(texts: list[str]) -> float:
    """About the inches that `legend_beside` takes."""
    return -(-len(texts) // _LEGEND_ROWS) * (0.6 + 0.07 * max(map(len, texts), default=0))


def finished(ax: Axes, x: str = "", y: str = "") -> Axes:
    """Name the axes, and hold all text to what `literal` assumes, whatever the rcParams say."""
    ax.set(xlabel=x, ylabel=y)
    for text in ax.findobj(matplotlib_part("text").Text):
        text.set(usetex=False, parse_math=True)
    return ax
