"""A small real table to try things on."""

import csv
from importlib.resources import files

import numpy as np

from fastclf._core.arrays import Array

__all__ = ["load_penguins"]

_MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")


def load_penguins(*, numeric: bool = False) -> tuple[dict[str, Array], Array]:
    """The Palmer penguins as `(columns, species)`: 344 birds of three species.

    `columns` is a dict of arrays, which every fastclf model and `pandas.DataFrame` accept. It has
    text (island, sex), numbers and missing values. With `numeric`, it has only the four body
    measurements, for the 342 birds that were measured.

    Collected by Kristen Gorman and the Palmer Station LTER in Antarctica, and published as
    palmerpenguins by Allison Horst, Alison Hill and Kristen Gorman (2020) under CC0.
    """
    header, *rows = csv.reader((files(__name__) / "penguins.csv").read_text().splitlines())
    cells = np.array(rows, object)
    cells[cells == "NA"] = None
    table = dict(zip(header, cells.T, strict=True))
    species = table.pop("species").astype(str)
    for name in (*_MEASUREMENTS, "year"):
        table[name] = table[name].astype(float)
    if not numeric:
        return table, species
    measured = ~np.isnan(table["body_mass_g"])
    return {name: table[name][measured] for name in _MEASUREMENTS}, species[measured]
