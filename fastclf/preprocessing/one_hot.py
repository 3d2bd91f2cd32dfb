"""The output columns of one categorical column."""

from dataclasses import dataclass

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import Column, objects
from fastclf._core.levels import Levels
from fastclf._core.params import is_integer
from fastclf._core.state import expect

MOST_FREE_PLACES = 100_000


@dataclass
class OneHot:
    """`n_places` columns for levels, then one for all other levels and one for missing values.

    The last two exist only if needed. A stream keeps places free for the levels to come.
    """

    levels: Levels
    n_places: int
    has_other: bool
    has_missing: bool

    @classmethod
    def learn(
        cls, column: Column, weights: Array | None, limit: int | None, min_rows: int
    ) -> "OneHot":
        """At most `limit` columns for the values, the one for other levels included."""
        distinct, codes = column.factorized()
        tally = np.bincount(codes + 1, minlength=len(distinct) + 1)
        counts = tally[1:]
        kept = np.flatnonzero(counts >= min_rows)
        n_levels = int(np.count_nonzero(counts))
        if limit is not None and len(kept) + (len(kept) < n_levels) > limit:
            kept = kept[counts[kept] > 1]  # a name or an id says nothing about other rows
            mass = counts if weights is None else np.bincount(codes + 1, weights, len(tally))[1:]
            if len(kept) >= limit:
                kept = kept[mass[kept] >= np.sort(mass[kept])[-limit]]
                # Ties go by value, so that the order of the rows does not matter.
                ranked = sorted(kept.tolist(), key=lambda k: (-mass[k], str(distinct[k])))
                kept = np.array(ranked[: limit - 1], int)
        levels = _levels([distinct[k] for k in kept])
        return cls(levels, len(levels.values), len(kept) < n_levels, bool(tally[0]))

    @classmethod
    def empty(cls, limit: int) -> "OneHot":
        return cls(_levels([]), limit - 1, True, True)

    def extended(self, column: Column, weights: Array | None, min_rows: int) -> "OneHot":
        """With the commonest new levels of `column` in the free places."""
        n_free = self.n_places - len(self.levels.values)
        if not n_free:
            return self
        distinct, codes = column.factorized()
        new = Column(column.label, objects(distinct), np.where(self._find(column) < 0, codes, -1))
        added = OneHot.learn(new, weights, n_free + 1, min_rows).levels.values[:n_free]
        levels = Levels(np.concatenate([self.levels.values, added]), ordered=False)
        return OneHot(levels, self.n_places, self.has_other, self.has_missing)

    def check(self) -> None:
        """Raise unless stored levels fit their places."""
        levels = self.levels
        expect(type(levels) is Levels and levels.values.dtype == object, "a column's levels")
        expect(levels.values.ndim == 1 and not levels.measured, "a column's levels")
        expect(is_integer(self.n_places) and len(levels.values) <= self.n_places, "its width")
        expect(self.n_places <= max(len(levels.values), MOST_FREE_PLACES), "its width")
        expect(type(self.has_other) is type(self.has_missing) is bool, "its width")

    @property
    def width(self) -> int:
        return self.n_places + self.has_other + self.has_missing

    def names(self, name: str) -> list[str]:
        free = [f"(free {k})" for k in range(len(self.levels.values), self.n_places)]
        extra = ["(other)"] * self.has_other + ["(missing)"] * self.has_missing
        return [f"{name}_{level}" for level in (*self.levels.values, *free, *extra)]

    def places(self, offset: int) -> dict[object, int]:
        """The output column of each level and of None, counted from `offset`; -1 for none."""
        missing = offset + self.width - 1 if self.has_missing else -1
        return {None: missing} | {level: offset + k for k, level in enumerate(self.levels.values)}

    def write(self, column: Column, offset: int, out: Array) -> None:
        """For each row, the output column that is 1, counted from `offset`; -1 for none."""
        distinct, codes = column.factorized()
        places = self._find(Column(column.label, objects(distinct), np.arange(len(distinct))))
        other = offset + self.n_places if self.has_other else -1
        missing = offset + self.width - 1 if self.has_missing else -1
        table = np.append(np.where(places < 0, other, offset + places), missing)
        table.astype(np.int32).take(codes, out=out, mode="wrap")

    def _find(self, column: Column) -> Array:
        if not len(self.levels.values):
            return np.full(len(column), -1)
        return np.fmax(self.levels.encode(column), -1).astype(int)


def _levels(values: list[object]) -> Levels:
    levels = Levels.learn(Column("", objects(values), np.arange(len(values)), is_category=True))
    assert levels is not None
    return levels
