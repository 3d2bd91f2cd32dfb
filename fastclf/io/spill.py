"""Encoded rows on disk, from all over which a shuffle buffer is filled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.matrix import FLOAT32, Csr, Matrix
from fastclf._labels import as_labels, codes_in, encode_labels, recode

_BLOCKS_PER_BUFFER = 512


class Spill:
    """A batch is written as a few flat arrays, and read back as blocks of neighbouring rows."""

    def __init__(self, file: Any, buffer_bytes: float, rng: np.random.Generator) -> None:
        self.file, self.block_bytes, self.rng = file, buffer_bytes / _BLOCKS_PER_BUFFER, rng
        self.labels: dict[Any, int] = {}  # in the order of their first appearance
        self.n_rows = 0
        self._dtypes: list[Any] = []  # of the flat arrays; the first batch decides
        self._width = 0
        self._spans: list[Array] = []  # by block and array, the first byte and the end

    def add(self, X: Matrix, y: Array) -> None:
        if X.shape[0] != len(y):
            raise ValueError(f"A batch has {X.shape[0]} rows, but {len(y)} labels.")
        found, codes = encode_labels(y)
        table = [self.labels.setdefault(label, len(self.labels)) for label in found.tolist()]
        arrays = [(recode(codes, np.array(table, np.int32)), 1), *_flattened(X)]
        if not self._dtypes:
            self._dtypes, self._width = [array.dtype for array, _ in arrays], X.shape[1]
            if _suits_float32(X):
                self._dtypes[1] = FLOAT32  # half the disk, and half the reading in each epoch
        if len(arrays) != len(self._dtypes):
            raise TypeError("The batches must be all sparse or all dense.")
        n_blocks = min(len(y), int(sum(array.nbytes for array, _ in arrays) / self.block_bytes) + 1)
        rows, spans = np.arange(n_blocks + 1) * len(y) // n_blocks, []
        for (array, starts), dtype in zip(arrays, self._dtypes, strict=True):
            places = rows * starts if isinstance(starts, int) else starts[rows]
            edges = self.file.tell() + places * dtype.itemsize
            spans.append(np.column_stack([edges[:-1], edges[1:]]))
            self.file.write(self._cast(array, dtype))
        self._spans.append(np.stack(spans, axis=1))
        self.n_rows += len(y)

    def _cast(self, array: Array, dtype: Any) -> Array:
        try:
            with np.errstate(over="raise"):
                return array.astype(dtype, copy=False)
        except FloatingPointError:
            raise ValueError(
                f"X has a value of {np.nanmax(np.abs(array)):.3g} after row {self.n_rows}, "
                "which is too large beside those of the first batch."
            ) from None

    def classes(self) -> Array:
        if not self.n_rows:
            raise ValueError("batches has no rows.")
        return encode_labels(as_labels(list(self.labels)))[0]

    def buffers(self, epochs: int, shuffles: bool) -> Iterator[tuple[Any, Array]]:
        """Pairs `(X, y)` that hold every row once in each epoch."""
        classes, spans = self.classes(), np.concatenate(self._spans)
        labels = classes[codes_in(classes, as_labels(list(self.labels)))]
        n_buffers = -(-len(spans) // _BLOCKS_PER_BUFFER)
        for _ in range(epochs):
            for blocks in np.array_split(self.rng.permutation(len(spans)), n_buffers):
                by_array = spans[np.sort(blocks)].swapaxes(0, 1)
                codes, *arrays = map(self._read, by_array, self._dtypes)
                X, y = _rebuilt(arrays, (len(codes), self._width)), labels[codes]
                if shuffles:
                    order = self.rng.permutation(len(y))
                    X, y = X[order], y[order]
                del arrays
                yield X, y

    def _read(self, spans: Array, dtype: Any) -> Array:
        out, at = np.empty(np.diff(spans).sum(), np.uint8), 0
        free = out.data
        for start, stop in spans.tolist():
            self.file.seek(start)
            at += self.file.readinto(free[at : at + stop - start])
        return out.view(dtype)


def _suits_float32(X: Matrix) -> bool:
    """Whether each column would keep a million steps within its range, unlike timestamps."""
    if isinstance(X, Csr):
        return False
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    size = np.maximum(-low, high)
    is_fine = (size / 16 <= high / 2 - low / 2) & (size > 1e-20) & (size < 1e20)
    return bool((is_fine | ((low == high) & (size <= 1))).all())


def _flattened(X: Matrix) -> list[tuple[Array, Any]]:
    """Each array, with where its rows start or how long they all are."""
    if isinstance(X, Csr):
        return [(X.values, X.row_starts), (X.columns, X.row_starts), (np.diff(X.row_starts), 1)]
    return [(X.ravel(), X.shape[1])]


def _rebuilt(arrays: list[Array], shape: tuple[int, int]) -> Any:
    if len(arrays) == 1:
        return arrays[0].reshape(shape)
    values, columns, lengths = arrays
    return Csr(values, columns, np.r_[0, lengths.cumsum()], shape).to_scipy()
