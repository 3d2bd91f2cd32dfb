"""Joins and cuts what a source gives into batches of one size."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fastclf._core.matrix import stacked
from fastclf.io.arrow import pa

BATCH_BYTES = 2**23


class SparseRows(NamedTuple):
    labels: Any  # as text
    X: Any  # as wide as its greatest index


def length(part: Any) -> int:
    return (part.X if isinstance(part, SparseRows) else part).shape[0]


def gathered(parts: Iterable[Any], is_whole: bool) -> Iterator[Any]:
    """All parts in one, or in batches of some megabytes."""
    held, size = [], 0
    for part in filter(length, parts):
        held.append(part)
        size += part.X.data.nbytes if isinstance(part, SparseRows) else part.nbytes
        if size >= BATCH_BYTES and not is_whole:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def resized(batches: Iterable[tuple[Any, ...]], n_rows: int) -> Iterator[tuple[Any, ...]]:
    """Tuples such as `(X, y)`, with `n_rows` rows in each but the last."""
    held, n_held = [], 0
    for batch in batches:
        held.append(batch)
        n_held += length(batch[0])
        if n_held >= n_rows:
            joined = [_joined(parts) for parts in zip(*held, strict=True)]
            end, n_held = n_held - n_held % n_rows, n_held % n_rows
            for at in range(0, end, n_rows):
                yield tuple(part[at : at + n_rows] for part in joined)
            held = [tuple(part[end:] for part in joined)] if n_held else []
    if held:
        yield tuple(_joined(parts) for parts in zip(*held, strict=True))


def _joined(parts: Any) -> Any:
    if isinstance(parts[0], (pa.Table, pa.RecordBatch)):
        return _joined_tables(list(map(pa.table, parts)))
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], SparseRows):
        return stacked(parts)
    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(part.X.shape[0], width)
    return SparseRows(pa.concat_arrays([p.labels for p in parts]), stacked([p.X for p in parts]))


def _joined_tables(tables: list[Any]) -> Any:
    """A column of whole numbers may have fractions in another batch."""
    schema = pa.unify_schemas([table.schema for table in tables], promote_options="permissive")
    return pa.concat_tables(t if t.schema == schema else t.cast(schema, safe=False) for t in tables)
