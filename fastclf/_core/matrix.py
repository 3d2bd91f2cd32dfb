"""The two forms in which kernels take numbers: a contiguous float array, or CSR."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.params import is_integer
from fastclf._core.state import expect, expect_array, expect_indices
from fastclf._core.threads import for_blocks, for_rows

if TYPE_CHECKING:
    from fastclf._core import _checks, _transpose
else:
    _checks = Kernel("fastclf._core._checks")
    _transpose = Kernel("fastclf._core._transpose")

# Kernels number rows and columns in 32 bits. Their product is not limited.
MAX_LENGTH = 2**31 - 1
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Copies between memory orders go through blocks that stay in the L2 cache.
_BLOCK_VALUES = 2**16
_TALL = 512  # rows; fewer would use too little of each page of a column


class Csr(NamedTuple):
    """Checked sparse rows. Within a row, columns may be unordered or repeat (then they add up)."""

    values: Array  # float32 or float64
    columns: Array  # int32
    row_starts: Array  # int64
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def to_scipy(self) -> Any:
        # Whoever has a Csr passed in a scipy matrix.
        from scipy.sparse import csr_array

        # scipy would widen the columns to match 64-bit row starts.
        starts = self.row_starts.astype(np.int32 if len(self.values) <= MAX_LENGTH else np.int64)
        return csr_array((self.values, self.columns, starts), self.shape)

    def check(self, name: str, n_columns: int) -> None:
        """Raise unless a stored matrix is well formed."""
        n_rows, n_stored = self.shape[0], len(self.values)
        expect(all(map(is_integer, self.shape)) and self.shape == (n_rows, n_columns), name)
        expect_array(self.values, name, (FLOAT32, FLOAT64), (None,))
        expect_indices(self.columns, name, np.int32, n_stored, n_columns)
        expect_indices(self.row_starts, name, np.int64, n_rows + 1, n_stored + 1)
        expect(self.row_starts[0] == 0 and self.row_starts[-1] == n_stored, name)
        expect((np.diff(self.row_starts) >= 0).all(), name)

    def canonical(self) -> "Csr":
        """The same matrix with each row's columns in order and without repeats."""
        if _checks.strictly_increasing(self.row_starts, self.columns):
            return self
        copy = self.to_scipy().copy()
        copy.sum_duplicates()
        return as_csr(copy)


Matrix: TypeAlias = Array | Csr


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float32 if it holds every value of `dtype`, otherwise float64."""
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have 2 dimensions, rows and columns, but its shape is {shape}. Reshape your "
            "data: X.reshape(-1, 1) makes it one column, X.reshape(1, -1) one row."
        )
    for length, unit in zip(shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
        if length > MAX_LENGTH:
            raise ValueError(f"X has {length:,} {unit}s, and the limit is {MAX_LENGTH:,}.")


def as_dense(X: Array, row_major: bool, n_jobs: int | None) -> Array:
    """A 2-D array of numbers as contiguous floats. It is copied only if it is not that already."""
    dtype, flags = float_type(X.dtype), X.flags
    keeps_columns = flags.f_contiguous and not row_major
    if X.dtype == dtype and flags.aligned and (flags.c_contiguous or keeps_columns):
        return X
    if keeps_columns:
        return as_dense(X.T, True, n_jobs).T
    out = np.empty(X.shape, dtype)
    if X.dtype == dtype and flags.aligned and flags.f_contiguous:
        return _transposed(X.T, out, n_jobs)
    _by_blocks(out, lambda rows: np.copyto(out[rows], X[rows], "unsafe"), 16, n_jobs)
    return out


def from_columns(columns: list[Array], row_major: bool, n_jobs: int | None) -> Array:
    """Columns of numbers side by side, in one copy."""
    dtype = np.result_type(*{float_type(column.dtype) for column in columns})
    out = np.empty((len(columns[0]), len(columns)), dtype, "C" if row_major else "F")

    def fill_rows(rows: slice) -> None:
        block = np.array([column[rows] for column in columns], dtype)
        _transpose.fill_rows(block, out[rows], 0, block.shape[1])

    def fill_columns(first: int, last: int) -> None:
        for j in range(first, last):
            out[:, j] = columns[j]

    if row_major and all(_is_plain(column, dtype) for column in columns):
        _transposed(columns, out, n_jobs)
    elif row_major:
        _by_blocks(out, fill_rows, 2048, n_jobs)  # fewer rows would spend the time on slicing
    else:
        for_rows(fill_columns, len(columns), len(out), n_jobs)
    return out


def _is_plain(column: Array, dtype: np.dtype[Any]) -> bool:
    return column.dtype == dtype and (flags := column.flags).c_contiguous and flags.aligned


def _transposed(columns: list[Array] | Array, out: Array, n_jobs: int | None) -> Array:
    fill = partial(_transpose.fill_rows, columns, out)
    for_blocks(fill, len(out), _TALL, 0.5 * out.shape[1], n_jobs)
    return out


def _by_blocks(
    out: Array, fill: Callable[[slice], None], min_rows: int, n_jobs: int | None
) -> None:
    step = max(min_rows, _BLOCK_VALUES // out.shape[1])

    def fill_blocks(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            fill(slice(first, first + step))

    for_blocks(fill_blocks, len(out), step, out.shape[1], n_jobs)


def as_csr(X: Any) -> Csr:
    """A scipy matrix of any format. scipy does not check indices by itself, and kernels trust."""
    check_shape(X.shape)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has the type {X.dtype}.")
    if X.format == "csc":
        _check_indices(X, *X.shape[::-1])
    X = X.tocsr()
    n_stored = _check_indices(X, *X.shape)
    return Csr(
        np.require(X.data[:n_stored], float_type(X.dtype), ["C", "A"]),
        np.require(X.indices[:n_stored], np.int32, ["C", "A"]),
        np.require(X.indptr, np.int64, ["C", "A"]),
        X.shape,
    )


def _check_indices(X: Any, n_lines: int, line_length: int) -> int:
    """The number of stored values of a well-formed CSR or CSC matrix."""
    starts, indices = X.indptr, X.indices
    if starts.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
        problem = "indptr and indices must be integers"
    elif starts.shape != (n_lines + 1,) or starts[0] != 0:
        problem = f"indptr must have {n_lines + 1} entries, starting with 0"
    elif (descents := starts[1:] < starts[:-1]).any():
        problem = f"indptr decreases after entry {descents.argmax()}"
    elif (n := int(starts[-1])) > min(len(indices), len(X.data)):
        problem = f"indptr ends at {n}, past the end of indices or data"
    # Negative indices are huge when read as unsigned, so one pass checks both ends.
    elif n and (unsigned := indices[:n].view(f"u{indices.itemsize}")).max() >= line_length:
        at = unsigned.argmax()
        problem = f"indices[{at}] is {indices[at]}, outside 0 to {line_length - 1}"
    else:
        return n
    raise ValueError(f"X is a malformed {X.format.upper()} matrix: {problem}.")


def as_input(X: Matrix) -> Any:
    """X as callers pass it: an array or a scipy matrix."""
    return X.to_scipy() if isinstance(X, Csr) else X


def take_rows(X: Matrix, rows: Array) -> Matrix:
    if isinstance(X, Csr):
        return as_csr(X.to_scipy()[rows])
    return X.take(rows, axis=0) if X.flags.c_contiguous else X.T.take(rows, axis=1).T


def stacked(parts: Sequence[Any]) -> Any:
    """Arrays, or scipy matrices, one below the other."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(parts, "csr")


def first_not_finite(
    X: Matrix, allow_nan: bool, n_jobs: int | None
) -> tuple[int, int, float] | None:
    """Row, column and value of an infinity or a forbidden NaN, if there is one."""
    values = X.values if isinstance(X, Csr) else X

    def search(start: int, stop: int) -> int | None:
        if _checks.all_finite(values, start, stop, allow_nan):
            return None
        chunk = values.ravel("K")[start:stop]
        return start + int((np.isinf(chunk) if allow_nan else ~np.isfinite(chunk)).argmax())

    for at in for_rows(search, values.size, 0.2, n_jobs):
        if at is None:
            continue
        if isinstance(X, Csr):
            return int(X.row_starts.searchsorted(at, "right")) - 1, X.columns[at], values[at]
        row, column = np.unravel_index(at, X.shape, "C" if X.flags.c_contiguous else "F")
        return int(row), int(column), X[row, column]
    return None
