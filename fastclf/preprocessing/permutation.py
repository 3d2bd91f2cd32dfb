"""How much a fitted model's score depends on each column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.display import Grid, Tabular
from fastclf._core.params import N_JOBS, RANDOM_STATE, fraction, integer, is_integer, seed_from
from fastclf._core.rows import take, take_columns
from fastclf._core.table import as_array, as_table, is_named
from fastclf._core.threads import Job
from fastclf._labels import as_labels, as_weights, codes_in, encode_labels
from fastclf._scoring import as_scorer, score_model


@dataclass(repr=False, eq=False)
class Importances(Tabular):
    """`importances` is the loss of score by column and repeat. It prints largest first."""

    feature_names: list[Any]
    importances: Array

    @property
    def importances_mean(self) -> Array:
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> Array:
        return self.importances.std(axis=1)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def grid(self) -> Grid:
        mean, std = self.importances_mean, self.importances_std
        rows = [
            [str(self.feature_names[j]), f"{mean[j]:.4f}", f"{std[j]:.4f}"]
            for j in np.argsort(-mean, kind="stable")
        ]
        return Grid(["column", "loss of score", "std"], rows)


def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    n_jobs: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    max_samples: float = 1.0,
    verbose: bool = False,
) -> Importances:
    """The score that a fitted model loses when one column of X is shuffled, `n_repeats` times.

    Use rows that the model has not seen. `max_samples` is a number or share of them to draw.
    """
    owner = "permutation_importance"
    integer(1).check("n_repeats", n_repeats, owner)
    N_JOBS.check("n_jobs", n_jobs, owner)
    RANDOM_STATE.check("random_state", random_state, owner)
    (integer(1) | fraction()).check("max_samples", max_samples, owner)
    if hasattr(X, "tocsr"):
        raise TypeError("permutation_importance does not take sparse input. Use X.toarray().")
    table, labels = as_table(X), as_labels(y)
    if table.shape[0] != len(labels):
        raise ValueError(f"X has {table.shape[0]} rows, but y has {len(labels)} labels.")
    names = list(table.names or (f"x{j}" for j in range(table.shape[1])))
    if not is_named(X):
        X = as_array(X)
    elif isinstance(X, (list, tuple)):
        X = take_columns(X, list(range(len(names))))

    rng = np.random.default_rng(seed_from(random_state))
    weights = as_weights(sample_weight, len(labels))
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    n_rows = int(max_samples) if is_integer(max_samples) else max(1, int(max_samples * len(rows)))
    rows = rows if n_rows >= len(rows) else np.sort(rng.choice(rows, n_rows, replace=False))
    X, labels, weights = take(X, rows), labels[rows], None if weights is None else weights[rows]
    classes = encode_labels(np.concatenate([as_labels(estimator.classes_), labels]))[0]
    scorer, codes = as_scorer(scoring, classes), codes_in(classes, labels)

    def score(X: Any) -> float:
        return score_model(scorer, estimator, X, classes, codes, weights)

    orders = [rng.permutation(len(rows)) for _ in range(n_repeats)]
    losses = np.empty((len(names), n_repeats))
    with Job(n_jobs, "columns" if verbose else None, len(names)) as job, job.limiting():
        whole = score(X)
        for j, name in enumerate(names):
            losses[j] = [whole - score(changed) for changed in _shuffled(X, j, name, orders)]
            job.advance()
    return Importances(names, losses)


def _shuffled(X: Any, position: int, name: Any, orders: list[Array]) -> Iterator[Any]:
    """X with one column in each of the orders. An array is our own copy, so it is reused."""
    if isinstance(X, np.ndarray):
        column = X[:, position].copy()
        for order in orders:
            X[:, position] = column[order]
            yield X
        X[:, position] = column
    elif isinstance(X, Mapping):
        yield from ({**X, name: take(X[name], order)} for order in orders)
    else:
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        for order in orders:
            yield frame.with_columns(frame.get_column(name)[order]).to_native()
