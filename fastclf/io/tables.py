"""Reads a table file whole or in batches."""

import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from fastclf._core.params import NONE, integer
from fastclf._core.threads import read_ahead
from fastclf.io.options import Options

Path = str | os.PathLike[str]


def read_table(path: Path, target: Any = None, *, model: Any = None, **options: Any) -> Any:
    """A CSV, TSV, Parquet, xlsx, ARFF, LIBSVM or npy file as a pyarrow table.

    With `target`, a column's name or position, it gives `(X, y)`. With a fitted `model`, X has
    that model's columns and types. The `options` settle what a file leaves open: `format`,
    `encoding`, `separator`, `quote`, `skip_rows`, `header`, `names`, `missing`, `decimal`,
    `date_order`, `categorical`, `drop`, `sheet` and `first_index`.
    """
    from fastclf.io.reader import Reader

    (batch,) = Reader(os.fspath(path), Options.of(options), target, model).batches(True)
    return batch.X if target is None else (batch.X, batch.y)


def iter_batches(
    path: Path,
    target: Any = None,
    *,
    batch_size: int | None = None,
    model: Any = None,
    **options: Any,
) -> "Batches":
    """What `read_table` gives, in batches of `batch_size` rows or by default of a few megabytes.

    The result can be looped over many times. The next batch is read while the caller works.
    """
    (NONE | integer(1)).check("batch_size", batch_size, "iter_batches")
    return Batches(os.fspath(path), Options.of(options), target, model, batch_size)


@dataclass
class Batches:
    path: str
    options: Options
    target: Any
    model: Any
    batch_size: int | None
    # An empty temporary file in which one pass over a text file leaves its batches for the next.
    copy: IO[bytes] | None = None
    _n_copied: int = 0

    def __iter__(self) -> Iterator[Any]:
        from fastclf.io.batching import resized

        batches = self._copied(self.copy) if self.copy and self._n_copied else self._parsed()
        sized = resized(batches, self.batch_size) if self.batch_size else batches
        for batch in read_ahead(sized):
            yield batch[0] if self.target is None else batch

    def _parsed(self) -> Iterator[tuple[Any, ...]]:
        from fastclf.io.reader import Reader

        reader, n_copied = Reader(self.path, self.options, self.target, self.model), 0
        for X, y, _ in read_ahead(reader.batches()) if self.copy else reader.batches():
            batch = (X,) if self.target is None else (X, y)
            if self.copy and reader.source.is_text:
                pickle.dump(batch, self.copy, pickle.HIGHEST_PROTOCOL)
                n_copied += 1
            yield batch
        self._n_copied = n_copied

    def _copied(self, file: IO[bytes]) -> Iterator[tuple[Any, ...]]:
        file.seek(0)
        for _ in range(self._n_copied):
            yield pickle.load(file)  # the file has no name, so only this process wrote to it
