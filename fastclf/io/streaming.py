"""Trains on more rows than fit in memory."""

import copy
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator
from fastclf._core.matrix import Matrix
from fastclf._core.params import NONE, RANDOM_STATE, integer, real, seed_from
from fastclf._core.rows import renumbering
from fastclf._core.schema import Schema
from fastclf._core.threads import Job, read_ahead
from fastclf._labels import as_labels
from fastclf._stepwise import Stepwise
from fastclf.io.spill import Spill
from fastclf.io.tables import Batches, Path

_ENOUGH_ROWS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200_000, 5, 200


def fit_stream(
    model: Any,
    batches: Iterable[tuple[Any, Any]],
    *,
    epochs: int | None = None,
    buffer_mb: float = 32,
    scratch: Path | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Any:
    """A copy of `model`, trained for `epochs` passes over `(X, y)` batches in any order.

    By default it takes 5 passes, or up to 200 if there are too few rows to learn from in those.
    The model needs `partial_fit`, and so does each step before it that has something to learn.
    Such a step takes one pass over `batches`. The encoded rows then go to a temporary file in the
    folder `scratch`, from all over which each epoch fills a shuffle buffer of `buffer_mb`.
    """
    (NONE | integer(1)).check("epochs", epochs, "fit_stream")
    real(0, ends="()").check("buffer_mb", buffer_mb, "fit_stream")
    RANDOM_STATE.check("random_state", random_state, "fit_stream")
    fitting = Stepwise.of(model)
    learners, last = fitting.learners, fitting.last
    for step in (*learners, last):
        if not hasattr(step, "partial_fit"):
            raise TypeError(
                f"{type(step).__name__} cannot learn in batches. Perceptron, SGDClassifier and "
                "MLPClassifier can, behind a TableEncoder or a TextVectorizer with n_features."
            )
    if learners and isinstance(batches, Iterator):
        raise TypeError("batches is read more than once, so it cannot be a generator.")

    rng, columns = np.random.default_rng(seed_from(random_state)), _Columns(last)
    with tempfile.TemporaryFile(dir=scratch) as file:
        spill = Spill(file, buffer_mb * 2**20, rng)
        with tempfile.TemporaryFile(dir=scratch) as parsed:
            if learners and isinstance(batches, Batches):
                batches = replace(batches, copy=parsed)

            def learn(step: Any, before: list[Any]) -> None:
                for X, _ in _passed(batches, before, "learning columns" * verbose):
                    step.partial_fit(X)

            # No step's output is kept, so the steps fitted so far stand for the data.
            steps = fitting.transformed(list[Any](), learn, lambda step, before: [*before, step])
            for X, y in _passed(batches, [*steps, columns], "encoding" * verbose):
                spill.add(X, y)
        classes = spill.classes()
        epochs = epochs or min(max(_ENOUGH_ROWS // spill.n_rows, _FEWEST_EPOCHS), _MOST_EPOCHS)
        with Job(None, "training" * verbose, epochs * spill.n_rows) as job:
            for X, y in read_ahead(spill.buffers(epochs, not getattr(last, "shuffle", False))):
                last.partial_fit(X, y, classes=classes)
                job.advance(len(y))
    if isinstance(last, Estimator):
        last._schema = columns.schema  # it saw only arrays, but is to match columns by name
    return fitting.model


def _passed(batches: Iterable[Any], steps: list[Any], title: str) -> Iterator[tuple[Any, Array]]:
    """The batches after the given steps."""
    n_rows = 0
    with Job(None, title) as job:
        for batch in batches:
            if not (isinstance(batch, (tuple, list)) and len(batch) == 2):
                raise TypeError("Each batch must be a pair (X, y). Use iter_batches(path, target).")
            X, y = batch[0], as_labels(batch[1])
            with renumbering(range(n_rows, n_rows + len(y))):
                for step in steps:
                    X = step.transform(X)
            yield X, y
            n_rows += len(y)
            job.advance(len(y))


class _Columns:
    """Makes checked rows of numbers of each batch, as the model itself would."""

    def __init__(self, model: Any) -> None:
        self.model = copy.copy(model) if isinstance(model, Estimator) else Estimator()
        vars(self.model)["_needs_row_major"] = True

    def transform(self, X: Any) -> Matrix:
        if hasattr(self, "schema"):
            matrix = self.schema.encode(self._as_rows(X), self.model)
        else:
            self.schema: Schema
            self.schema, matrix = Schema.learn(X, self.model)
        self.schema.require_finite(matrix, self.model)
        return matrix

    def _as_rows(self, X: Any) -> Any:
        """Arrow turns a table of numbers into rows five times as fast as going by column."""
        if not hasattr(X, "to_batches") or self.schema.coded or not len(X):
            return X
        kinds = set(map(str, X.schema.types))
        if tuple(X.column_names) != self.schema.names or not kinds <= {"double", "int64"}:
            return X
        parts = [part.to_tensor(null_to_nan=True) for part in X.to_batches() if len(part)]
        return np.concatenate(parts)
