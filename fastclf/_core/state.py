"""Checks of fitted state that comes from a file or a pickle. Kernels trust what passes them."""

from typing import Any

import numpy as np


def expect(is_sound: Any, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} does not fit the rest of the model")


def expect_array(value: Any, name: str, dtypes: Any, shape: tuple[int | None, ...]) -> None:
    """`dtypes` is one type or a tuple, and None in `shape` allows any length. Rows are packed."""
    expect(isinstance(value, np.ndarray) and value.flags.c_contiguous and value.flags.aligned, name)
    expect(value.dtype in (dtypes if isinstance(dtypes, tuple) else (dtypes,)), name)
    expect(value.ndim == len(shape), name)
    expect(all(n in (None, found) for n, found in zip(shape, value.shape, strict=True)), name)


def expect_indices(value: Any, name: str, dtype: Any, length: int | None, limit: int) -> None:
    """A vector of positions from 0 up to, but not including, `limit`."""
    expect_array(value, name, dtype, (length,))
    expect(not len(value) or (value.min() >= 0 and value.max() < limit), name)
