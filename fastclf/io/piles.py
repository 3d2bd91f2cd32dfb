"""Collects a column batch by batch, so that its numbers end in one piece that numpy can share."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf.io.arrow import pa


class Pile:
    """The batches' type may widen: from int64 to float64, and from either to text."""

    def __init__(self, capacity: int) -> None:
        self.kind = pa.int64()
        self.n_lost = 0  # rows that came as numbers before the column turned out to be text
        self._capacity = capacity  # a guess at the rows; room that stays unused takes no memory
        self._numbers: Array = np.empty(0, np.int64)
        self._n_numbers = 0
        self._valid: list[tuple[int, Any]] = []  # by first row, for the batches that have gaps
        self._texts: list[Any] = []
        self._restored: list[Any] = []

    def add(self, cells: Any) -> None:
        self.kind = cells.type
        if cells.type == pa.string():
            self.n_lost += self._n_numbers
            self._numbers, self._n_numbers, self._valid = np.empty(0), 0, []
            self._texts += cells.chunks
            return
        dtype = np.int64 if cells.type == pa.int64() else np.float64
        start, stop = self._n_numbers, self._n_numbers + len(cells)
        if self._capacity < stop:
            self._capacity = 2 * stop
        if len(self._numbers) < stop or self._numbers.dtype != dtype:
            old, self._numbers = self._numbers, np.empty(self._capacity, dtype)
            self._numbers[:start] = old[:start]
        chunks = filter(len, cells.chunks)
        if parts := [np.frombuffer(c.buffers()[1], dtype, len(c), 8 * c.offset) for c in chunks]:
            np.concatenate(parts, out=self._numbers[start:stop])
        if cells.null_count:
            self._valid.append((start, cells.is_valid()))
        self._n_numbers = stop

    def restore(self, cells: Any) -> None:
        """Take the lost rows from the same batches, read again as text."""
        if self.n_lost:
            self._restored += cells.chunks
            self.n_lost -= len(cells)

    def whole(self) -> Any:
        if self.kind == pa.string():
            return pa.chunked_array(self._restored + self._texts, self.kind)
        numbers, bitmap = self._numbers[: self._n_numbers], None
        if self._valid:
            is_valid = np.ones(len(numbers), bool)
            for start, flags in self._valid:
                is_valid[start : start + len(flags)] = flags.to_numpy()
            bitmap = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        return pa.Array.from_buffers(self.kind, len(numbers), [bitmap, pa.py_buffer(numbers)])
