"""Nearest neighbours the slow way: every distance, then a stable sort."""

import numpy as np


def ordered_sum(terms):
    """Over the last axis, in the order that defines the reference distance."""
    sums = [
        terms[..., first::8].cumsum(axis=-1)[..., -1] for first in range(min(8, terms.shape[-1]))
    ]
    return sum(sums)


def distances(X, queries, metric, p=None):
    X, queries = np.asarray(X, float), np.asarray(queries, float)
    return np.array([_from_one(X, query, metric, p) for query in queries])


def _from_one(X, query, metric, p):
    gaps = np.abs(X - query)
    if metric == "euclidean":
        return np.sqrt(ordered_sum(gaps * gaps))
    if metric == "manhattan":
        return ordered_sum(gaps)
    if metric == "chebyshev":
        return gaps.max(axis=1)
    if metric == "minkowski":
        return ordered_sum(gaps**p) ** (1 / p)
    norms, norm = np.sqrt(ordered_sum(X * X)), np.sqrt(ordered_sum(query * query))
    with np.errstate(invalid="ignore"):
        plain = 1 - ordered_sum(X * query) / (norms * norm)
        close = ordered_sum((X / norms[:, None] - query / norm) ** 2) / 2
    return np.where(norms * norm == 0, 1, np.where(plain > 1e-4, plain, close)).clip(0, 2)


def gower(X, queries, is_category):
    """For floats with NaN, in which categories are codes."""
    matrix = np.ones((len(queries), len(X)))
    for q, i in np.ndindex(matrix.shape):
        terms = []
        for j in np.flatnonzero(~np.isnan(queries[q] - X[i])):
            gap, span = abs(queries[q, j] - X[i, j]), np.nanmax(X[:, j]) - np.nanmin(X[:, j])
            terms.append(float(gap > 0) if is_category[j] or span == 0 else gap / span)
        if terms:
            matrix[q, i] = np.mean(terms)
    return matrix


def nearest(matrix, k):
    rows = matrix.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows
