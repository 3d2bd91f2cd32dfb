"""Ways to divide rows into folds. A seed gives the folds that it gives in scikit-learn."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    fraction,
    integer,
    is_integer,
    param,
    seed_from,
)
from fastclf._core.table import row_count
from fastclf._folds import (
    Folds,
    as_groups,
    check_fold_count,
    holdout_rows,
    single_rows,
    stratified_numbers,
)
from fastclf._labels import as_labels, encode_labels

SIZE = NONE | fraction("()") | integer(1)


@dataclass
class Splitter:
    _uses_groups: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            field.metadata["rule"].check(field.name, getattr(self, field.name), type(self).__name__)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """The training and test row numbers of each fold."""
        raise NotImplementedError

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return vars(self)["n_splits"]

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's tools whether `split` wants `groups`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if self._uses_groups:
            request.split.add_request(param="groups", alias=True)
        return request

    def _class_codes(self, y: Any, n_rows: int) -> Array:
        if y is None:
            raise ValueError(f"{type(self).__name__} needs the labels y.")
        labels = as_labels(y)
        if len(labels) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but y has {len(labels)} labels.")
        return encode_labels(labels)[1]


class Partition(Splitter):
    """Tests every row exactly once."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        return iter(Folds.from_numbers(self._fold_numbers(row_count(X), y, groups)))

    def _fold_numbers(self, n_rows: int, y: Any, groups: Any) -> Array:
        raise NotImplementedError


@dataclass
class LeaveOneOut(Partition):
    """Each row is the test set once."""

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None:
            raise ValueError("LeaveOneOut needs X to count its folds.")
        return row_count(X)

    def _fold_numbers(self, n_rows: int, y: Any, groups: Any) -> Array:
        return single_rows(n_rows)


@dataclass
class KFold(Partition):
    """`n_splits` runs of consecutive rows, or of rows shuffled by `random_state`."""

    n_splits: int = param(5, integer(2))
    _: KW_ONLY
    shuffle: bool = param(False, BOOLEAN)
    random_state: Any = param(None, RANDOM_STATE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.random_state is not None and not self.shuffle:
            raise ValueError("random_state has no effect unless shuffle=True.")

    def _fold_numbers(self, n_rows: int, y: Any, groups: Any) -> Array:
        check_fold_count(self.n_splits, n_rows)
        numbers = np.sort(np.arange(n_rows) % self.n_splits)
        if self.shuffle:
            numbers[legacy_generator(self.random_state).permutation(n_rows)] = numbers.copy()
        return numbers


class StratifiedKFold(KFold):
    """Like `KFold`, with every class spread evenly over the folds."""

    def _fold_numbers(self, n_rows: int, y: Any, groups: Any) -> Array:
        rng = legacy_generator(self.random_state) if self.shuffle else None
        return stratified_numbers(self._class_codes(y, n_rows), self.n_splits, rng)


class GroupKFold(KFold):
    """Keeps the rows of a group in one fold. Without `shuffle`, the folds' sizes are evened out."""

    _uses_groups = True

    def _fold_numbers(self, n_rows: int, y: Any, groups: Any) -> Array:
        if groups is None:
            raise ValueError("GroupKFold needs groups, with one entry for each row.")
        names, group_of_row = encode_labels(as_groups(groups, n_rows))
        check_fold_count(self.n_splits, len(names), "groups")
        if self.shuffle:
            return super()._fold_numbers(len(names), None, None)[group_of_row]
        sizes, numbers = np.bincount(group_of_row), np.empty(len(names), np.intp)
        loads = [(0, fold) for fold in range(self.n_splits)]
        for group in sizes.argsort(kind="stable")[::-1]:
            load, numbers[group] = lightest = loads[0]
            heapq.heapreplace(loads, (load + sizes[group], lightest[1]))
        return numbers[group_of_row]


@dataclass
class ShuffleSplit(Splitter):
    """`n_splits` independent random holdouts. A size is a share of the rows or a count."""

    n_splits: int = param(10, integer(1))
    _: KW_ONLY
    test_size: float | None = param(None, SIZE)
    train_size: float | None = param(None, SIZE)
    random_state: Any = param(None, RANDOM_STATE)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        n_rows, rng = row_count(X), legacy_generator(self.random_state)
        n_train, n_test = part_sizes(n_rows, self.train_size, self.test_size, 0.1)
        for _ in range(self.n_splits):
            rows = rng.permutation(n_rows)
            yield rows[n_test : n_test + n_train], rows[:n_test]


class StratifiedShuffleSplit(ShuffleSplit):
    """Like `ShuffleSplit`, with the classes in their overall proportions on both sides."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        codes, rng = self._class_codes(y, row_count(X)), legacy_generator(self.random_state)
        n_train, n_test = part_sizes(len(codes), self.train_size, self.test_size, 0.1)
        return (holdout_rows(codes, n_test, rng, n_train) for _ in range(self.n_splits))


def part_sizes(
    n_rows: int, train_size: float | None, test_size: float | None, default_test_size: float
) -> tuple[int, int]:
    """The numbers of training and test rows. A size of None takes what the other leaves."""
    if test_size is None and train_size is None:
        test_size = default_test_size
    n_test = 0 if test_size is None else rows_in(test_size, n_rows)
    if train_size is None:
        n_train = n_rows - n_test
    else:
        n_train = int(train_size if is_integer(train_size) else train_size * n_rows)
    n_test = n_test or n_rows - n_train
    if min(n_train, n_test) < 1 or n_train + n_test > n_rows:
        raise ValueError(
            f"train_size={train_size} and test_size={test_size} do not fit {n_rows} rows: "
            f"they mean {n_train} for training and {n_test} for testing."
        )
    return n_train, n_test


def rows_in(size: float, n_rows: int) -> int:
    return int(size) if is_integer(size) else math.ceil(size * n_rows)


def legacy_generator(random_state: Any) -> Any:
    """The generator that scikit-learn would draw from."""
    if random_state is None:
        return np.random
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.RandomState(seed_from(random_state) % 2**32)
