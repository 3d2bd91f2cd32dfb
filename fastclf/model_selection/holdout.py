"""One split of arrays or tables into two or three parts."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import BOOLEAN, fraction, integer
from fastclf._core.rows import indexable, take
from fastclf._core.table import row_count
from fastclf.model_selection.splitters import (
    SIZE,
    ShuffleSplit,
    StratifiedShuffleSplit,
    legacy_generator,
    part_sizes,
    rows_in,
)


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: Any = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """The training and the test part of each array or table, in its own container.

    A size is a share of the rows or a count; by default a quarter is for testing. With labels as
    `stratify`, both parts keep the proportions of the classes.
    """
    SIZE.check("test_size", test_size, "train_test_split")
    SIZE.check("train_size", train_size, "train_test_split")
    n_rows = _common_length(arrays)
    sizes = part_sizes(n_rows, train_size, test_size, 0.25)
    return _parts(arrays, _split(n_rows, *sizes, random_state, shuffle, stratify))


def train_validation_test_split(
    *arrays: Any,
    validation_size: float = 0.2,
    test_size: float = 0.2,
    random_state: Any = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Like `train_test_split`, with three parts of each array. Both sizes refer to all the rows."""
    for name, size in {"validation_size": validation_size, "test_size": test_size}.items():
        (fraction("()") | integer(1)).check(name, size, "train_validation_test_split")
    n_rows = _common_length(arrays)
    n_validation, n_test = rows_in(validation_size, n_rows), rows_in(test_size, n_rows)
    if (n_train := n_rows - n_validation - n_test) < 1:
        raise ValueError(
            f"validation_size={validation_size} and test_size={test_size} "
            f"leave none of the {n_rows} rows for training."
        )
    rng = None if random_state is None else legacy_generator(random_state)
    rest, test = _split(n_rows, n_rows - n_test, n_test, rng, shuffle, stratify)
    labels = None if stratify is None else take(indexable(stratify), rest)
    train, validation = _split(len(rest), n_train, n_validation, rng, shuffle, labels)
    return _parts(arrays, (rest[train], rest[validation], test))


def _split(
    n_rows: int, n_train: int, n_test: int, random_state: Any, shuffle: bool, stratify: Any
) -> tuple[Array, Array]:
    BOOLEAN.check("shuffle", shuffle, "the split")
    rows = np.arange(n_rows)
    if shuffle:
        kind = ShuffleSplit if stratify is None else StratifiedShuffleSplit
        splitter = kind(1, test_size=n_test, train_size=n_train, random_state=random_state)
        return next(splitter.split(rows, stratify))
    if stratify is not None:
        raise ValueError("stratify needs shuffle=True.")
    return rows[:n_train], rows[n_train : n_train + n_test]


def _common_length(arrays: tuple[Any, ...]) -> int:
    lengths = [row_count(array) for array in arrays]
    if len(set(lengths)) != 1:
        raise ValueError(f"Pass one or more arrays of the same length. Got the lengths {lengths}.")
    return lengths[0]


def _parts(arrays: tuple[Any, ...], parts: tuple[Array, ...]) -> list[Any]:
    return [take(array, rows) for array in map(indexable, arrays) for rows in parts]
