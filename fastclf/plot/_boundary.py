"""The regions that a model gives to each class, over two columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.params import integer, is_integer
from fastclf._core.table import Table, as_table, is_named
from fastclf._labels import as_labels, codes_in, encode_labels
from fastclf.plot import _canvas as canvas

_MAX_POINTS = 2000
_MAX_LEVELS = 60
_MAX_LISTED = 36
_CELLS_AT_ONCE = 2**23


@dataclass
class _Axis:
    position: int
    name: str
    places: Array  # of the rows; NaN where missing
    grid: Array
    levels: list[Any] | None = None
    examples: Array | None = None  # a row that has each level


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Any = None,
    resolution: int = 200,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Colour the plane of two columns by the fitted model's prediction, and draw the rows on it.

    `columns` are two names or positions, of numbers or categories; by default the first two
    numeric ones. Any others are held at their median or most frequent value. With `y`, the rows
    take the colour of their true class. A numeric axis has `resolution` steps.
    """
    integer(2).check("resolution", resolution, "decision_boundary")
    if hasattr(X, "tocsr"):
        raise TypeError("decision_boundary needs a dense X. Pass X.toarray().")
    table = as_table(X)
    read = [table.column(j) for j in range(table.shape[1])]
    for column, is_category in zip(read, _declared_categories(model, table), strict=True):
        column.is_category |= is_category
    labels = None if y is None else as_labels(y)
    if labels is not None and len(labels) != table.shape[0]:
        raise ValueError(f"X has {table.shape[0]} rows, but y has {len(labels)} labels.")
    across, up = (
        _axis(table, j, read[j], resolution) for j in _chosen(model, table, read, columns)
    )
    predicted = _predict_plane(model, X, table, read, across, up)
    classes = encode_labels(as_labels(getattr(model, "classes_", predicted)))[0]
    if labels is not None and (unknown := codes_in(classes, labels) < 0).any():
        classes = encode_labels(as_labels([*classes.tolist(), *labels[unknown].tolist()]))[0]

    colours = canvas.palette(len(classes))
    names = [canvas.label(value, 28) for value in classes[:_MAX_LISTED]]
    ax = canvas.axes(ax, 5.8 + canvas.legend_width(names), 4.8)
    regions = colours[codes_in(classes, predicted)].reshape(len(up.grid), len(across.grid), 3)
    extent = (*_ends(across.grid), *_ends(up.grid))
    style: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    ax.imshow(0.65 + 0.35 * regions, extent=extent, **style)
    rng = np.random.default_rng(0)
    rows = rng.permutation(table.shape[0])[:_MAX_POINTS]
    # Rows of one level are spread out, or they would hide each other.
    points = [
        a.places[rows] + rng.uniform(-0.3, 0.3, len(rows)) * bool(a.levels) for a in (across, up)
    ]
    fill = canvas.GREY if labels is None else colours[codes_in(classes, labels[rows])]
    ax.scatter(points[0], points[1], 18 if len(rows) < 500 else 9, fill, edgecolors="0.2", lw=0.3)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    if across.levels:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(across.grid, [canvas.label(v, 24) for v in across.levels], **slant)
    if up.levels:
        ax.set_yticks(up.grid, [canvas.label(v, 24) for v in up.levels])
    patch = canvas.matplotlib_part("patches").Patch
    handles = [patch(color=colours[i], label=name) for i, name in enumerate(names)]
    if len(classes) > len(names):
        handles[-1] = patch(color="none", label=f"and {len(classes) - len(names) + 1} more")
    canvas.legend_beside(ax, handles)
    if table.shape[1] > 2:
        ax.set_title("other columns at their median or most frequent value", size="small")
    return canvas.finished(ax, canvas.label(across.name, 60), canvas.label(up.name, 50))


def _declared_categories(model: Any, table: Table) -> list[bool]:
    """Numbers that the model reads as categories. Steps between them would all be unseen."""
    schema = getattr(model, "_schema", None)
    coded = {j for j, found in schema.coded.items() if not found.ordered} if schema else set()
    if schema and schema.names and table.names:
        names = {schema.names[j] for j in coded}
        return [name in names for name in table.names]
    return [j in coded for j in range(table.shape[1])]


def _is_numeric(column: Column) -> bool:
    is_boolean = column.values.dtype.kind == "b"
    return column.holds() == "numbers" and not (column.is_category or is_boolean)


def _chosen(model: Any, table: Table, read: list[Column], columns: Any) -> list[int]:
    names = table.names or ()
    if columns is None:
        known = set(getattr(model, "feature_names_in_", names))
        used = [j for j in range(len(read)) if not known & {*names} or names[j] in known]
        if len(used) < 2:
            raise ValueError("decision_boundary needs two columns, but the model has one.")
        return sorted(used, key=lambda j: not _is_numeric(read[j]))[:2]
    positions = []
    given: Any = [columns] if isinstance(columns, (str, int)) else columns
    for column in given:
        if column not in names and not (is_integer(column) and 0 <= column < len(read)):
            raise ValueError(f"X has no column {column!r}.")
        positions.append(names.index(column) if column in names else int(column))
    if len(positions) != 2 or positions[0] == positions[1]:
        raise ValueError(f"columns must be two different columns, got {columns!r}.")
    return positions


def _axis(table: Table, position: int, column: Column, resolution: int) -> _Axis:
    name = f"x{position}" if table.names is None else str(table.names[position])
    if _is_numeric(column):
        places = column.numbers().astype(float)
        if len(known := places[np.isfinite(places)]):
            margin = 0.05 * (np.ptp(known) or abs(known[0]) or 1)
            grid = np.linspace(known.min() - margin, known.max() + margin, resolution)
            return _Axis(position, name, places, grid)
    levels, codes = column.factorized()
    present, examples = np.unique(codes, return_index=True)
    order = sorted(
        np.flatnonzero(present >= 0),
        key=lambda i: str(levels[present[i]]) if _is_unsorted(column) else "",
    )
    if _is_numeric(column) or not 0 < len(order) <= _MAX_LEVELS:
        raise ValueError(
            f"An axis needs finite numbers or 1 to {_MAX_LEVELS} levels, which {column.label} "
            "does not have. Choose another with `columns`."
        )
    place_of = np.full(len(levels) + 1, np.nan)
    place_of[present[order]] = grid = np.arange(len(order))
    named = [levels[code] for code in present[order]]
    return _Axis(position, name, place_of[codes], grid, named, examples[order])


def _is_unsorted(column: Column) -> bool:
    return column.codes is not None and not column.is_ordered


def _ends(grid: Array) -> tuple[float, float]:
    half_step = (grid[1] - grid[0]) / 2 if len(grid) > 1 else 0.5
    return grid[0] - half_step, grid[-1] + half_step


def _typical_row(column: Column) -> int:
    """A row that has the column's median or most frequent value."""
    if column.holds() == "text" or column.is_category:
        codes = column.factorized()[1]
        return int(np.argmax(codes == np.bincount(codes[codes >= 0], minlength=1).argmax()))
    values = column.numbers() if column.holds() == "numbers" else column.times(column.holds())
    return int(values.argsort()[np.count_nonzero(values == values) // 2])  # missing ones sort last


def _predict_plane(
    model: Any, X: Any, table: Table, read: list[Column], across: _Axis, up: _Axis
) -> Array:
    typical = [_typical_row(column) for column in read]
    n_points, step = len(across.grid) * len(up.grid), max(1, _CELLS_AT_ONCE // len(read))
    parts = []
    for first in range(0, n_points, step):
        ups, acrosses = np.divmod(np.arange(first, min(first + step, n_points)), len(across.grid))
        rows = {j: np.full(len(ups), row) for j, row in enumerate(typical)}
        numbers = {}
        for axis, steps in ((across, acrosses), (up, ups)):
            if axis.examples is None:
                numbers[axis.position] = axis.grid[steps]
            else:
                rows[axis.position] = axis.examples[steps]
        parts.append(as_labels(model.predict(_like(X, table, read, rows, numbers))))
    return np.concatenate(parts)


def _like(
    X: Any, table: Table, read: list[Column], rows: dict[int, Array], numbers: dict[int, Array]
) -> Any:
    """Input like X, whose column j has `numbers[j]` or else X's cells at `rows[j]`."""
    names = table.names or ()
    if is_named(X) and not isinstance(X, (dict, list, tuple)):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        series = {
            name: nw.new_series(name, numbers[j], backend=frame.implementation)
            if j in numbers
            else nw.maybe_reset_index(frame.get_column(name)[rows[j]])
            for j, name in enumerate(names)
        }
        return nw.from_dict(series, backend=frame.implementation).to_native()
    cells = [numbers[j] if j in numbers else _cells(read[j], rows[j]) for j in rows]
    return dict(zip(names, cells, strict=True)) if names else np.column_stack(cells)


def _cells(column: Column, rows: Array) -> Array:
    if column.codes is None:
        return column.values[rows]
    return objects([*column.values, None])[column.codes[rows]]
