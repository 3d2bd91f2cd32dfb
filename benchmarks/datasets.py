"""Generated data and Fashion-MNIST. Each set is a function whose last argument is a `Supply`."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification

from .records import Data, Matrix, Supply, Unavailable

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def split(X: Matrix, y: np.ndarray, rows: int) -> Data:
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def classes_first(y: np.ndarray) -> np.ndarray:
    """An order of the rows in which one of each class leads, so that any sample has them all."""
    return np.argsort(pd.Series(y).duplicated().to_numpy(), kind="stable")


def synthetic(
    rows: int,
    columns: int,
    queries: int,
    supply: Supply,
    classes: int = 2,
    form: Callable[[np.ndarray, int], Matrix] = lambda X, rows: X,
) -> Data:
    """Float32 clusters with half the columns informative, changed by `form(X, training rows)`."""
    rows, queries = supply.rows(rows), supply.rows(queries)
    X, y = make_classification(
        rows + queries, columns, n_informative=columns // 2, n_classes=classes, random_state=0
    )
    order = classes_first(y)
    return split(form(np.ascontiguousarray(X, np.float32)[order], rows), y[order], rows)


def float64(X: np.ndarray, rows: int) -> np.ndarray:
    """Double precision, with noise in the low bits so that float32 cannot hold the values."""
    return X + np.random.default_rng(0).normal(scale=1e-6, size=X.shape)


def frame(X: np.ndarray, rows: int) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def outliers(X: np.ndarray, rows: int) -> np.ndarray:
    X[::1000] *= 1e4
    return X


def unequal_scales(X: np.ndarray, rows: int) -> np.ndarray:
    return X * np.logspace(-3, 3, X.shape[1], dtype=X.dtype)


def offset(X: np.ndarray, rows: int) -> np.ndarray:
    return X + 1e5


def duplicates(X: np.ndarray, rows: int) -> np.ndarray:
    """Half of all rows are copies of the first ten."""
    X[::2] = X[np.random.default_rng(0).integers(10, size=len(X[::2]))]
    return X


def far_queries(X: np.ndarray, rows: int) -> np.ndarray:
    X[rows:] *= 100
    return X


def word_counts(rows: int, columns: int, queries: int, supply: Supply) -> Data:
    """CSR rows of 40 words, a few common and most rare, labelled by a linear rule."""
    rows, queries = supply.rows(rows), supply.rows(queries)
    rng = np.random.default_rng(0)
    documents = np.arange(rows + queries, dtype=np.int32).repeat(40)
    words = (columns ** rng.random(len(documents))).astype(np.int32)
    ones = np.ones(len(words), np.float32)
    X = sparse.csr_array((ones, (documents, words)), shape=(rows + queries, columns))
    scores = X @ rng.normal(size=columns)
    return split(X, (scores > np.median(scores)).astype(int), rows)


def scored_labels(rows: int, supply: Supply) -> Data:
    """Binary labels in `y` and a classifier's noisy scores for them in `X`."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=supply.rows(rows))
    return split((y + rng.normal(size=len(y))).astype(np.float32), y, len(y))


def _read_idx(part: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)[:rows]
    return X / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)[:rows].astype(int)


def fashion(supply: Supply, queries: int = 10_000, standardise: bool = False) -> Data:
    """Fashion-MNIST's own split, with pixels in [0, 1] or standardised on the training rows."""
    if not FASHION_MNIST.is_dir():
        raise Unavailable("Debian's dataset-fashion-mnist is not installed")
    X, y = _read_idx("train", supply.rows(60_000))
    X_test, y_test = _read_idx("t10k", supply.rows(queries))
    if standardise:
        mean, deviation = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
        deviation[deviation == 0] = 1
        X, X_test = (((part - mean) / deviation).astype(np.float32) for part in (X, X_test))
    return Data(X, y, X_test, y_test)
