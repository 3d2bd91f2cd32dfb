"""Reads a table file whole or in batches."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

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

    (batch,) = Reader(os.fspath(path), Options(**options), target, model).batches(None, True)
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
    return Batches(os.fspath(path), Options(**options), target, model, batch_size)


@dataclass
class Batches:
    path: str
    options: Options
    target: Any
    model: Any
    batch_size: int | None

    def __iter__(self) -> Iterator[Any]:
        from fastclf.io.reader import Reader

        reader = Reader(self.path, self.options, self.target, self.model)
        for batch in read_ahead(reader.batches(self.batch_size)):
            yield batch.X if self.target is None else (batch.X, batch.y)
