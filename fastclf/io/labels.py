"""A file's column of labels, as they are written or as a model knows them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.levels import Levels
from fastclf.exceptions import FileWarning, warn
from fastclf.io import numbers
from fastclf.io.arrow import pa, pc
from fastclf.io.cells import Typist, is_text, warn_of_twins

_MANY_LABELS = 20


@dataclass
class Labels:
    typist: Typist
    classes: Array | None  # of a model
    _has_integer_labels: bool | None = None  # the first batch decides

    def read(self, name: str, cells: Any) -> Array:
        """As they are written: "+1" and "yes" stay text, and only plain integers become numbers."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        is_written = is_text(cells)
        cells = self.typist.cleaned(cells) if is_written else cells
        if (row := pc.index(pc.is_null(cells, nan_is_null=True), True).as_py()) >= 0:
            raise ValueError(
                f"there is no label in row {row}, column {name!r}. Remove the row or, if a word "
                "such as NA is a class, set `missing`."
            )
        levels = pc.unique(cells)
        codes = pc.index_in(cells, levels).to_numpy()
        if self.classes is not None:
            return _among(self.classes, levels.to_pylist(), name)[codes]
        if len(levels) == len(cells) > _MANY_LABELS:
            warn(FileWarning, f"Every row has another label in column {name!r}. Check `target`.")
        return (self._spelled(name, levels) if is_written else np.array(levels.to_pylist()))[codes]

    def _spelled(self, name: str, levels: Any) -> Array:
        values = numbers.as_plain_numbers(levels, ".")
        is_integer = values is not None and values.type == pa.int64()
        is_integer = is_integer and values.cast(levels.type).equals(levels)
        if self._has_integer_labels is None:
            self._has_integer_labels = is_integer
            warn_of_twins(name, levels)
        if values is not None and len(levels) > _MANY_LABELS and (values.to_numpy() % 1).any():
            raise ValueError(f"column {name!r} holds measurements, not classes. Check `target`.")
        if values is not None and len(pc.unique(values)) < len(levels):
            warn(FileWarning, f"Column {name!r} spells one number in two ways, which stay apart.")
        if self._has_integer_labels and not is_integer:
            raise ValueError(
                f"the labels in column {name!r} start as integers, but do not stay so."
            )
        return values.to_numpy() if self._has_integer_labels else objects(levels.to_pylist())


def _among(classes: Array, written: list[Any], name: str) -> Array:
    """The model's class for each label, however it is spelled."""
    levels, rows = Levels(objects(classes.tolist()), ordered=False), np.arange(len(written))
    places = levels.encode(Column(f"column {name!r}", objects(written), rows))
    # Some files end each line, and so each label, in a full stop.
    bare = [label.removesuffix(".") if isinstance(label, str) else label for label in written]
    places = np.where(np.isnan(places), levels.encode(Column("", objects(bare), rows)), places)
    if np.isnan(places).all():
        raise ValueError(
            f"none of the labels in column {name!r}, such as {written[0]!r}, is among the "
            f"model's classes {classes.tolist()[:10]}."
        )
    if not (is_new := np.isnan(places)).any():
        return classes[places.astype(int)]
    new = [label for label, flag in zip(written, is_new, strict=True) if flag]
    warn(FileWarning, f"The model does not know the labels {new[:10]} of column {name!r}.")
    labels = objects(classes[np.nan_to_num(places).astype(int)].tolist())
    labels[is_new] = [type(labels[0])(label) for label in new]
    return labels
