"""Trains on more rows than fit in memory."""

import copy
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator, clone
from fastclf._core.matrix import as_input, stacked
from fastclf._core.params import RANDOM_STATE, integer, real, seed_from
from fastclf._core.rows import renumbering
from fastclf._core.schema import Schema
from fastclf._core.threads import Job, read_ahead
from fastclf._labels import as_labels, codes_in, encode_labels, recode
from fastclf.io.tables import Path
from fastclf.pipeline import Pipeline

_BLOCKS_PER_BUFFER = 512


def fit_stream(
    model: Any,
    batches: Iterable[tuple[Any, Any]],
    *,
    epochs: int = 5,
    buffer_mb: float = 32,
    scratch: Path | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Any:
    """A copy of `model`, trained for `epochs` passes over `(X, y)` batches in any order.

    The model needs `partial_fit`, and so does each step before it that has something to learn.
    Such a step takes one pass over `batches`. The encoded rows then go to a temporary file in the
    folder `scratch`, from all over which each epoch fills a shuffle buffer of `buffer_mb`.
    """
    integer(1).check("epochs", epochs, "fit_stream")
    real(0, ends="()").check("buffer_mb", buffer_mb, "fit_stream")
    RANDOM_STATE.check("random_state", random_state, "fit_stream")
    model = clone(model)
    *steps, last = model._active() if isinstance(model, Pipeline) else [model]
    learners = [step for step in steps if not getattr(step, "_needs_no_fit", bool)()]
    for step in (*learners, last):
        if not hasattr(step, "partial_fit"):
            raise TypeError(
                f"{type(step).__name__} cannot learn in batches. Perceptron, SGDClassifier and "
                "MLPClassifier can, behind a TableEncoder or a TextVectorizer with n_features."
            )
    if learners and isinstance(batches, Iterator):
        raise TypeError("batches is read more than once, so it cannot be a generator.")

    for position, step in enumerate(steps):
        if step in learners:
            for X, _ in _passed(batches, steps[:position], "learning columns" * verbose):
                step.partial_fit(X)
            getattr(step, "_end_stream", bool)()
        else:
            step.fit([""])
    rng, columns = np.random.default_rng(seed_from(random_state)), _Columns(last)
    with tempfile.TemporaryFile(dir=scratch) as file:
        spill = _Spill(file, buffer_mb * 2**20 / _BLOCKS_PER_BUFFER, rng)
        for X, y in _passed(batches, [*steps, columns], "encoding" * verbose):
            spill.add(X, y)
        classes = spill.classes()
        with Job(None, "training" * verbose, epochs * spill.n_rows) as job:
            for X, y in read_ahead(spill.buffers(epochs, not getattr(last, "shuffle", False))):
                last.partial_fit(X, y, classes=classes)
                job.advance(len(y))
    if isinstance(last, Estimator):
        last._schema = columns.schema  # it saw only arrays, but is to match columns by name
    return model


def _passed(batches: Iterable[Any], steps: list[Any], title: str) -> Iterator[tuple[Any, Array]]:
    """The batches after the given steps."""
    n_rows = 0
    with Job(None, title) as job:
        for batch in batches:
            if not (isinstance(batch, (tuple, list)) and len(batch) == 2):
                raise TypeError("Each batch must be a pair (X, y). Give iter_batches a target.")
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

    def transform(self, X: Any) -> Any:
        if hasattr(self, "schema"):
            matrix = self.schema.encode(X, self.model)
        else:
            self.schema: Schema
            self.schema, matrix = Schema.learn(X, self.model)
        self.schema.require_finite(matrix, self.model)
        return as_input(matrix)


class _Spill:
    """Rows on disk in small blocks, so that a buffer can draw on the whole file."""

    def __init__(self, file: IO[bytes], block_bytes: float, rng: np.random.Generator) -> None:
        self.file, self.block_bytes, self.rng = file, block_bytes, rng
        self.starts: list[int] = []
        self.labels: dict[Any, int] = {}  # in the order of their first appearance
        self.n_rows = 0

    def add(self, X: Any, y: Array) -> None:
        if X.shape[0] != len(y):
            raise ValueError(f"A batch has {X.shape[0]} rows, but {len(y)} labels.")
        found, codes = encode_labels(y)
        table = [self.labels.setdefault(label, len(self.labels)) for label in found.tolist()]
        codes = recode(codes, np.array(table, np.int32))
        size = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
        n_blocks = min(len(y), int((size + codes.nbytes) / self.block_bytes) + 1)
        for start, stop in pairwise(np.arange(n_blocks + 1) * len(y) // n_blocks):
            self.starts.append(self.file.tell())
            pickle.dump((X[start:stop], codes[start:stop]), self.file, pickle.HIGHEST_PROTOCOL)
        self.n_rows += len(y)

    def classes(self) -> Array:
        if not self.n_rows:
            raise ValueError("batches has no rows.")
        return encode_labels(as_labels(list(self.labels)))[0]

    def buffers(self, epochs: int, shuffles: bool) -> Iterator[tuple[Any, Array]]:
        classes = self.classes()
        labels = classes[codes_in(classes, as_labels(list(self.labels)))]
        n_buffers = -(-len(self.starts) // _BLOCKS_PER_BUFFER)
        for _ in range(epochs):
            for starts in np.array_split(self.rng.permutation(self.starts), n_buffers):
                parts, codes = zip(*map(self._block, np.sort(starts)), strict=True)
                X, y = stacked(parts), labels[np.concatenate(codes)]
                order = self.rng.permutation(len(y)) if shuffles else slice(None)
                del parts
                yield X[order], y[order]

    def _block(self, start: int) -> tuple[Any, Array]:
        self.file.seek(start)
        return pickle.load(self.file)  # the file has no name, so only this process wrote to it
