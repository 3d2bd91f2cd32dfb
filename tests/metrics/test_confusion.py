import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from fastclf.metrics import confusion_matrix

Y_TRUE, Y_PRED = ["ham", "ham", "ham", "spam"], ["ham", "spam", "spam", "spam"]
TABLE = """\
true \\ predicted  ham  spam
             ham    1     2
            spam    0     1"""


@pytest.fixture
def matrix():
    return confusion_matrix(Y_TRUE, Y_PRED)


def test_prints_with_its_labels(matrix):
    assert str(matrix) == repr(matrix) == f"{matrix}" == TABLE
    shares = confusion_matrix(Y_TRUE, Y_PRED, labels=["spam", "ham"], normalize="true")
    assert str(shares).splitlines()[2].split() == ["ham", "0.666667", "0.333333"]


def test_a_large_matrix_prints_its_corners():
    lines = str(confusion_matrix(range(100), range(100))).splitlines()
    assert len(lines) == 8
    assert lines[0].split()[3:] == ["0", "1", "2", "...", "97", "98", "99"]
    assert lines[-1].split() == ["99", "0", "0", "0", "...", "0", "0", "1"]


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda m: m.copy(), lambda m: pickle.loads(pickle.dumps(m))],
)
def test_copies_keep_the_labels(matrix, duplicate):
    other = duplicate(matrix)
    matrix += 1
    assert str(other) == TABLE
    assert matrix.labels.tolist() == ["ham", "spam"]


@pytest.mark.parametrize(
    "operation",
    [
        lambda m: m.ravel(),
        lambda m: m.T,
        lambda m: m[::-1],
        lambda m: m[::-1].copy(),
        lambda m: m[[1, 0]][:, [1, 0]],
        lambda m: m[0],
        lambda m: m[0, 1],
        lambda m: m.sum(),
        lambda m: m.mean(),
        lambda m: m.max(axis=0),
        lambda m: m / m.sum(axis=1, keepdims=True),
        lambda m: m + m[::-1],
        lambda m: m @ m,
        lambda m: m.astype(float).round(1),
        lambda m: np.roll(m, 1, axis=0),
        lambda m: pd.DataFrame(m),
        np.trace,
        np.diag,
        np.sort,
        lambda m: np.partition(m, 1, axis=0),
    ],
)
def test_derived_values_are_those_of_a_plain_array(matrix, operation):
    assert repr(operation(matrix)) == repr(operation(np.array([[1, 2], [0, 1]])))


def test_the_labels_are_its_own():
    labels = np.array([1, 0])
    matrix = confusion_matrix([0, 1], [0, 1], labels=labels)
    labels.sort()
    assert matrix.labels.tolist() == [1, 0]
