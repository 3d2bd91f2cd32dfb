import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn import model_selection as theirs

from fastclf import model_selection as ours
from fastclf._folds import make_folds


@pytest.mark.filterwarnings("ignore:The (least populated|groups parameter)")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("KFold", "StratifiedKFold", "GroupKFold", "LeaveOneOut")),
        *((name, {"shuffle": True}) for name in ("KFold", "StratifiedKFold", "GroupKFold")),
        ("ShuffleSplit", {"n_splits": 3, "train_size": 0.5, "test_size": 7}),
        ("StratifiedShuffleSplit", {"n_splits": 3, "test_size": 0.3}),
        ("StratifiedShuffleSplit", {"n_splits": 2, "train_size": 9, "test_size": 0.25}),
    ],
)
@given(seed=st.integers(0, 999))
def test_the_folds_are_scikit_learns(name, options, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(["c", "a", "b"], rng.integers(6, 12, 3)))
    groups = rng.permutation(np.arange(len(y)) % rng.integers(5, 12))
    options = options and options | {"random_state": seed}
    found, expected = (getattr(module, name)(**options) for module in (ours, theirs))
    assert_equal(list(found.split(y, y, groups)), list(expected.split(y, y, groups)))
    assert found.get_n_splits(y) == expected.get_n_splits(y)


@pytest.mark.parametrize(
    "options", [{}, {"test_size": 0.33}, {"train_size": 11}, {"shuffle": False}, {"stratify": True}]
)
def test_the_holdout_is_scikit_learns(options):
    X, y = np.arange(100).reshape(50, 2), np.arange(50) % 3
    options = {key: y if key == "stratify" else value for key, value in options.items()}
    parts = [m.train_test_split(X, y, random_state=4, **options) for m in (ours, theirs)]
    assert_equal(*parts)


@pytest.mark.parametrize(
    ("form", "read"),
    [
        (list, list),
        (pd.Series, list),
        (pl.Series, list),
        (lambda v: pd.DataFrame({"a": v}, index=v[::-1]), lambda t: list(t["a"])),
        (lambda v: pl.DataFrame({"a": v}), lambda t: list(t["a"])),
        (lambda v: pa.table({"a": v}), lambda t: t["a"].to_pylist()),
        (lambda v: {"a": v}, lambda t: list(t["a"])),
        (lambda v: sparse.csr_array(v[:, None]), lambda m: list(m.toarray()[:, 0])),
        (lambda v: np.asfortranarray(np.c_[v, v]), lambda m: list(m[:, 1])),
    ],
)
def test_parts_keep_their_container(form, read):
    rows = np.arange(20)
    *parts, train, test = ours.train_test_split(form(rows), rows, random_state=0)
    assert [type(part) for part in parts] == [type(form(rows))] * 2
    assert [read(part) for part in parts] == [list(train), list(test)]


def test_three_parts():
    rows, y = np.arange(100), np.arange(100) < 20
    parts = ours.train_validation_test_split(rows, y, test_size=10, stratify=y, random_state=0)
    assert_array_equal(np.sort(np.concatenate(parts[:3])), rows)
    assert [(len(part), part.sum()) for part in parts[3:]] == [(70, 14), (20, 4), (10, 2)]


def test_a_number_of_folds_is_stratified_shuffled_and_fixed():
    y = np.arange(60) // 20
    expected = theirs.StratifiedKFold(4, shuffle=True, random_state=0).split(y, y)
    assert_equal(list(make_folds(4, y, y)), list(expected))


def test_a_number_of_folds_keeps_groups_whole_and_spreads_a_rare_class():
    groups = np.arange(200) // 5
    y = (groups < 4) & (np.arange(200) % 5 == 0)
    for train, test in make_folds(4, y, y, groups):
        assert not set(groups[train]) & set(groups[test])
        assert (len(test), y[test].sum()) == (50, 1)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("9 folds of only 4 rows", lambda y: make_folds(9, y, y)),
        ("3 folds of only 2 groups", lambda y: make_folds(ours.GroupKFold(3), y, y, y)),
        ("needs groups", lambda y: make_folds(ours.GroupKFold(2), y, y)),
        ("groups has 3", lambda y: make_folds(2, y, y, y[1:])),
        ("'cv' parameter", lambda y: make_folds(1, y, y)),
        ("Fold 0 .* from 0 to 3", lambda y: make_folds([([0, 4], [1])], y, y)),
        ("only once", lambda y: make_folds(iter([]), y, y)),
        ("'n_splits' parameter", lambda y: ours.KFold(1)),
        ("shuffle=True", lambda y: ours.KFold(random_state=0)),
        ("do not fit 4 rows", lambda y: ours.train_test_split(y, test_size=4)),
        (r"lengths \[4, 3\]", lambda y: ours.train_test_split(y, y[1:])),
        ("none of the 4 rows", lambda y: ours.train_validation_test_split(y, test_size=3)),
    ],
)
def test_errors_name_the_cause(message, call):
    with pytest.raises(ValueError, match=message):
        call(np.array([0, 1, 0, 1]))
