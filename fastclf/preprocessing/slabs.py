"""Columns of numbers as a matrix that is put together a few rows at a time."""

from collections.abc import Callable
from typing import TypeVar

from fastclf._core.arrays import Array
from fastclf._core.matrix import from_columns
from fastclf._core.threads import Job

Result = TypeVar("Result")

_SLAB_VALUES = 2**19
_FEWEST_ROWS = 2048  # fewer would spend the time on slicing
_FEW_SLABS = 4


class Slabs:
    """A copy of a long table would cost more, in fresh memory, than all the work on it."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        self._step = max(_FEWEST_ROWS, _SLAB_VALUES // len(columns))

    @classmethod
    def of(cls, columns: list[Array], n_jobs: int | None) -> "Slabs | Array":
        """A plain matrix, if that is small."""
        slabs = cls(columns)
        is_long = slabs.shape[0] > _FEW_SLABS * slabs._step
        return slabs if is_long else from_columns(columns, False, n_jobs)

    def map(self, task: Callable[[Array, slice], Result], n_jobs: int | None) -> list[Result]:
        """`task` on each slab and its rows."""

        def run(start: int) -> Result:
            rows = slice(start, start + self._step)
            return task(from_columns([column[rows] for column in self.columns], False, 1), rows)

        n_rows, n_columns = self.shape
        return Job(n_jobs).map(run, range(0, n_rows, self._step), 2 * n_rows * n_columns)
