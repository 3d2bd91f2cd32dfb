"""A decision tree from left to right, so that long conditions and many leaves both have room."""

import heapq
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.display import shortened
from fastclf._core.params import NONE, integer
from fastclf._core.schema import Schema
from fastclf.plot import _canvas as canvas
from fastclf.plot._sources import model_and_names
from fastclf.tree.rules import conditions
from fastclf.tree.structure import Tree

_FONT = 9
_LINE = 34  # characters
_CONDITION_LINES = 4
_MAX_LEVELS = 4
_MAX_BRANCHES = 8
# In units of the font's size.
_LINE_HEIGHT, _ROW_GAP, _COLUMN_GAP, _PAD = 1.25, 1.3, 3.0, 0.35
_MAX_INCHES = 200


@dataclass
class _Box:
    node: int | None  # None stands for the branches that are left out
    depth: int
    condition: str
    children: list["_Box"] = field(default_factory=list)
    text: str = ""
    width: float = 0
    y: float = 0


def tree(
    model: Any,
    *,
    max_depth: int | None = 4,
    max_leaves: int = 16,
    node: int = 0,
    ax: "canvas.Axes | None" = None,
) -> canvas.Axes:
    """Draw a fitted decision tree, fastclf's or scikit-learn's, alone or in a pipeline or search.

    Each box has the condition that leads to it, then its prediction with that class's share and
    the number of rows. The splits with most rows are drawn first, up to `max_depth` levels and
    `max_leaves` ends. An end that is split further is dashed and gives its number: pass that as
    `node` to draw what lies below.
    """
    (NONE | integer(0)).check("max_depth", max_depth, "tree")
    integer(1).check("max_leaves", max_leaves, "tree")
    integer(0).check("node", node, "tree")
    model, names = model_and_names(model)
    nodes, schema, codes = _read(model)
    if schema.names is None and names is not None:
        schema = replace(schema, names=tuple(names))
    if node >= nodes.node_count:
        raise ValueError(f"node is {node}, but the tree has {nodes.node_count} nodes.")

    boxes = _unfold(nodes, schema, node, max_depth, max_leaves)
    measure = canvas.matplotlib_part("textpath").text_to_path.get_text_width_height_descent
    font = canvas.matplotlib_part("font_manager").FontProperties(size=100)
    for box in boxes:
        box.text = "\n".join(_lines(box, nodes, model.classes_, codes))
        box.width = max(measure(line, font, False)[0] for line in box.text.split("\n")) / 100
    lefts, width, height = _lay_out(boxes)

    inches = np.minimum(np.array([width, height]) * _FONT / 72 + 0.2, _MAX_INCHES)
    is_new, ax = ax is None, canvas.axes(ax, *inches)
    room = inches * 72 if is_new else canvas.size_in_points(ax)
    size = min(_FONT, *(room / [width, height]))
    colours = canvas.palette(len(model.classes_))
    for box in boxes:
        fill, is_cut = np.ones(3), box.node is None
        if box.node is not None:
            fill = 1 - 0.5 * _share(nodes, box.node, codes) * (1 - colours[codes[box.node]])
            is_cut = not box.children and nodes.n_children[box.node] > 0
        frame = {"boxstyle": f"round,pad={_PAD}", "fc": fill, "ec": "0.35", "lw": 0.7}
        frame["ls"] = "--" if is_cut else "-"
        text, x = canvas.literal(box.text), lefts[box.depth]
        ax.text(x, box.y, text, size=size, color="black", va="center", bbox=frame, in_layout=False)
        for child in box.children:
            right = lefts[child.depth]
            bend = right - _COLUMN_GAP / 2
            ax.plot([x, bend, bend, right], [box.y, box.y, child.y, child.y], "0.5", lw=0.8)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return canvas.finished(ax)


def _read(model: Any) -> tuple[Tree, Schema, Array]:
    """The nodes, the columns and each node's prediction."""
    if not hasattr(model, "get_n_leaves"):
        raise TypeError(f"tree draws one decision tree, which {type(model).__name__} is not.")
    model.get_n_leaves()  # raises the model's own error for not being fitted
    if isinstance(model.tree_, Tree):
        return model.tree_, model._schema, model._node_codes()
    nodes = _from_scikit_learn(model.tree_)
    return nodes, Schema(model.n_features_in_), nodes.class_weights.argmax(axis=1)


def _from_scikit_learn(theirs: Any) -> Tree:
    """Renumbered so that siblings are adjacent."""
    is_split = theirs.children_left >= 0
    pairs = np.column_stack([theirs.children_left, theirs.children_right])[is_split]
    order = np.append(0, pairs)
    none, zeros = np.zeros(0, np.int32), np.zeros(len(order), np.int32)
    return Tree(
        feature=theirs.feature[order],
        # It splits float32 values, so further digits are noise.
        threshold=theirs.threshold[order].astype(np.float32).astype(str).astype(float),
        first_child=2 * is_split.cumsum()[order] - 1,
        n_children=2 * is_split[order],
        missing_branch=1 - theirs.missing_go_to_left[order].astype(np.int32),
        saw_missing=zeros,
        level_starts=np.append(zeros, 0),
        levels=none,
        level_branches=none,
        n_node_samples=theirs.n_node_samples[order],
        impurity=theirs.impurity[order],
        class_weights=theirs.value[order, 0],
    )


def _unfold(
    nodes: Tree, schema: Schema, root: int, max_depth: int | None, max_leaves: int
) -> list[_Box]:
    """The boxes to draw, parents first."""
    rows = nodes.n_node_samples
    boxes = [_Box(root, 0, f"node {root}" if root else "all rows")]
    waiting, n_ends = [(0, root, boxes[0])], 1
    while waiting and n_ends < max_leaves:
        _, node, box = heapq.heappop(waiting)
        children = nodes.children(node)
        if not children or box.depth == max_depth:
            continue
        # The root's branches may use up all the room, so that any branch can be reached.
        room = (
            max_leaves - n_ends + 1 if node == root else min(max_leaves - n_ends + 1, _MAX_BRANCHES)
        )
        by_size = sorted(children, key=lambda child: -rows[child])
        shown = by_size if len(children) <= room else by_size[: room - 1]
        texts = conditions(nodes, schema, node, _MAX_LEVELS)
        for child in sorted(shown):
            box.children.append(_Box(child, box.depth + 1, texts[child - children[0]]))
            heapq.heappush(waiting, (-rows[child], child, box.children[-1]))
        if rest := by_size[len(shown) :]:
            text = f"{len(rest):,} more branches with {rows[rest].sum():,} rows"
            box.children.append(_Box(None, box.depth + 1, text))
        boxes += box.children
        n_ends += len(box.children) - 1
    return boxes


def _share(nodes: Tree, node: int, codes: Array) -> float:
    return nodes.class_weights[node, codes[node]] / nodes.class_weights[node].sum()


def _lines(box: _Box, nodes: Tree, classes: Array, codes: Array) -> list[str]:
    condition = shortened(box.condition, _LINE * _CONDITION_LINES)
    lines = textwrap.wrap(condition, _LINE, break_on_hyphens=False)
    if box.node is not None:
        name, n_rows = classes[codes[box.node]], nodes.n_node_samples[box.node]
        count = f"{_share(nodes, box.node, codes):.0%} of {n_rows:,} row{'s' * int(n_rows != 1)}"
        outcome = f"→ {shortened(name, _LINE - 2)}"
        lines += [f"{outcome} ({count})"] if len(outcome + count) < _LINE else [outcome, count]
        if nodes.n_children[box.node] and not box.children:
            lines.append(f"split further: node {box.node}")
    return lines


def _lay_out(boxes: list[_Box]) -> tuple[Array, float, float]:
    """Set each box's `y`. Returns the left edge at each depth, and the whole width and height."""
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    for box in boxes:
        widths[box.depth] = max(widths[box.depth], 1.04 * box.width + _COLUMN_GAP)
    pitch = _ROW_GAP + _LINE_HEIGHT * max(box.text.count("\n") + 1 for box in boxes)
    stack, height = [boxes[0]], 0.0
    while stack:
        box = stack.pop()
        stack += reversed(box.children)
        if not box.children:
            box.y, height = height + pitch / 2, height + pitch
    for box in reversed(boxes):
        if box.children:
            box.y = (box.children[0].y + box.children[-1].y) / 2
    return widths.cumsum() - widths + 1, widths.sum() - _COLUMN_GAP + 2, height
