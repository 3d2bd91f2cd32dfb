"""Turns a `cv` argument into folds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.params import NONE, Rule, integer, is_integer
from fastclf._core.rows import indexable, take
from fastclf._labels import as_labels, encode_labels

CV = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or a list of (train, test) row numbers",
        lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
    )
)


@dataclass
class Folds:
    """Pairs of training and test rows. Results per test row are kept in the order of `rows`."""

    rows: Array  # the test rows of all folds, one fold after another
    starts: Array  # fold i tests rows[starts[i]:starts[i + 1]]
    # None if each fold trains on the other folds' test rows, which are then listed on demand.
    trains: list[Array] | None = None

    @classmethod
    def from_numbers(cls, fold_of_row: Array) -> "Folds":
        sizes = np.bincount(fold_of_row)
        return cls(fold_of_row.argsort(kind="stable"), np.r_[0, sizes[sizes > 0].cumsum()])

    @classmethod
    def whole(cls, n_rows: int) -> "Folds":
        """One fold that tests every row."""
        return cls(np.arange(n_rows), np.array([0, n_rows]), [np.arange(0)])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return ((self.train(i), self.test(i)) for i in range(len(self)))

    def test(self, fold: int) -> Array:
        return self.rows[self.starts[fold] : self.starts[fold + 1]]

    def train(self, fold: int) -> Array:
        if self.trains is not None:
            return self.trains[fold]
        is_kept = self._is_tested.copy()
        is_kept[self.test(fold)] = False
        return np.flatnonzero(is_kept)

    def slices(self) -> list[slice]:
        """Each fold's place in `rows`."""
        return [slice(*ends) for ends in pairwise(self.starts.tolist())]

    @cached_property
    def numbers(self) -> Array:
        """The fold of each entry of `rows`."""
        return np.arange(len(self)).repeat(np.diff(self.starts))

    @property
    def is_leave_one_out(self) -> bool:
        """Whether each fold tests one row and trains on all the others."""
        return self.trains is None and len(self) == len(self.rows)

    @cached_property
    def _is_tested(self) -> Array:
        return np.bincount(self.rows) > 0


def make_folds(
    cv: Any, X: Any, labels: Array, groups: Any = None, weights: Array | None = None
) -> Folds:
    """The folds that `cv` stands for. Rows of weight zero are in none of them."""
    CV.check("cv", cv, "cross-validation")
    n_rows = len(labels)
    groups = None if groups is None else as_groups(groups, n_rows)
    present = None if weights is None or weights.all() else np.flatnonzero(weights)
    if isinstance(cv, Iterable):
        return _from_pairs(cv, n_rows, weights)
    if present is not None:
        # Split as if they had never been there, then restore the caller's row numbers.
        groups = None if groups is None else groups[present]
        folds = make_folds(cv, take(indexable(X), present), labels[present], groups)
        trains = folds.trains and [present[train] for train in folds.trains]
        return Folds(present[folds.rows], folds.starts, trains)
    if cv is None or is_integer(cv):
        return Folds.from_numbers(_default_numbers(cv or 5, labels, groups))
    if hasattr(cv, "_fold_numbers"):
        return Folds.from_numbers(cv._fold_numbers(n_rows, labels, groups))
    if type(cv).__name__ == "LeaveOneOut":  # scikit-learn's, which would list n x n row numbers
        return Folds.from_numbers(single_rows(n_rows))
    return _from_pairs(cv.split(X, labels, groups), n_rows, None)


def as_groups(groups: Any, n_rows: int) -> Array:
    checked = as_labels(groups, "groups")
    if len(checked) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(checked)}.")
    return checked


def check_fold_count(n_folds: int, available: int, unit: str = "rows") -> None:
    if n_folds > available:
        found = "one sample" if (available, unit) == (1, "rows") else f"{available} {unit}"
        raise ValueError(f"Cannot make {n_folds} folds of only {found}.")


def single_rows(n_rows: int) -> Array:
    check_fold_count(2, n_rows)
    return np.arange(n_rows)


def stratified_numbers(codes: Array, n_folds: int, rng: np.random.RandomState | None) -> Array:
    """A fold for each row, with every class spread evenly. scikit-learn deals the same folds."""
    check_fold_count(n_folds, len(codes))
    numbers, dealt = np.empty(len(codes), np.intp), 0
    for members in sorted(rows_by_class(codes), key=lambda members: members[0]):
        # Dealing on from where the last class stopped evens out the folds' sizes too.
        turns = np.sort(np.arange(dealt, dealt + len(members)) % n_folds)
        numbers[members] = turns if rng is None else rng.permutation(turns)
        dealt += len(members)
    return numbers


def holdout_rows(
    codes: Array, n_test: int, rng: np.random.RandomState, n_train: int | None = None
) -> tuple[Array, Array]:
    """Shuffled training and test rows, each with the classes in their overall proportions.

    The generator is drawn from in the order that gives scikit-learn's split for the same seed.
    """
    members = rows_by_class(codes)
    sizes = np.array([len(rows) for rows in members])
    to_train = _apportion(len(codes) - n_test if n_train is None else n_train, sizes, rng)
    to_test = _apportion(n_test, sizes - to_train, rng)
    parts = [
        np.split(rng.permutation(rows), [a, a + b])
        for rows, a, b in zip(members, to_train, to_test, strict=True)
    ]
    train, test = (np.concatenate([part[side] for part in parts]) for side in (0, 1))
    return rng.permutation(train), rng.permutation(test)


def _apportion(total: int, sizes: Array, rng: np.random.RandomState) -> Array:
    """`total` shared in proportion to `sizes` by largest remainders, with ties drawn by lot."""
    remainders, shares = np.modf(sizes / sizes.sum() * total)
    for remainder in np.unique(remainders)[::-1]:
        if not (left := total - int(shares.sum())):
            break
        tied = np.flatnonzero(remainders == remainder)
        shares[rng.choice(tied, min(left, len(tied)), replace=False)] += 1
    return shares.astype(np.intp)


def rows_by_class(codes: Array) -> list[Array]:
    """The ascending rows of each class that occurs."""
    by_class = Folds.from_numbers(codes)
    return np.split(by_class.rows, by_class.starts[1:-1])


def _default_numbers(n_folds: int, labels: Array, groups: Array | None) -> Array:
    codes, rng = encode_labels(labels)[1], np.random.RandomState(0)
    if groups is None:
        return stratified_numbers(codes, n_folds, rng)
    # Groups are dealt whole, stratified by the rarest class that each holds.
    names, group_of_row = encode_labels(groups)
    check_fold_count(n_folds, len(names), "groups")
    rarity = np.bincount(codes).argsort(kind="stable").argsort()
    rarest = np.full(len(names), len(rarity))
    np.minimum.at(rarest, group_of_row, rarity[codes])
    return stratified_numbers(rarest, n_folds, rng)[group_of_row]


def _from_pairs(pairs: Iterable[Any], n_rows: int, weights: Array | None) -> Folds:
    trains, tests = [], []
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"Fold {number} of cv is not a pair of training and test rows.")
        train, test = (_row_numbers(part, number, n_rows) for part in pair)
        if weights is not None:
            train, test = train[weights[train] > 0], test[weights[test] > 0]
        if not len(train):
            raise ValueError(f"Fold {number} of cv has no training rows.")
        if len(test):
            trains.append(train)
            tests.append(test)
    if not tests:
        raise ValueError("cv has no fold with test rows. A generator of folds works only once.")
    return Folds(np.concatenate(tests), np.cumsum([0, *map(len, tests)]), trains)


def _row_numbers(part: Any, number: int, n_rows: int) -> Array:
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    is_valid = rows.dtype.kind in "iu" and ((rows >= 0) & (rows < n_rows)).all()
    if rows.ndim != 1 or (len(rows) and not is_valid):
        raise ValueError(f"Fold {number} of cv must list row numbers from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)


def hold_out(codes: Array, fraction: float, seed: int) -> tuple[Array, Array]:
    """Rows to learn from, and a stratified sample to stop by."""
    n_held = math.ceil(fraction * len(codes))
    if len(codes) - n_held <= codes.max():
        raise ValueError(
            f"early_stopping has no rows to hold out of {len(codes)} with "
            f"validation_fraction={fraction}. Give more rows, or turn it off."
        )
    rows, held_out = holdout_rows(codes, n_held, np.random.RandomState(seed % 2**32))
    return np.sort(rows).astype(np.int32), np.sort(held_out).astype(np.int32)
