"""Checks and integer codes for class labels, shared by the metrics and the estimators."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

BLOCK_ROWS = 1 << 15  # Temporaries of this many rows stay in the cache.
_FEW_ROWS = 1000  # Up to here a sort costs less than setting up a table.


def as_labels(y: ArrayLike | None, name: str = "y") -> NDArray[Any]:
    """Return `y` as a 1-D array of class labels in its own dtype, or say why it is not one."""
    labels = _as_vector(y, name)
    kind = labels.dtype.kind
    if kind == "f":
        _check_whole(labels, name)
    elif kind in "OT":
        _check_objects(labels.tolist(), name)
    elif kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    elif kind not in "biuUS":
        raise ValueError(f"Unknown label type: {name} holds {labels.dtype}, not text or numbers.")
    # From a list, numpy silently turns numbers beside text into text, and rounds huge integers.
    if isinstance(y, list | tuple) and labels.size:
        if kind in "US":
            _check_objects(np.array(y, dtype=object).ravel().tolist(), name)
        elif kind == "f" and float(np.abs(labels).max()) >= 2**53:
            return np.array(y, dtype=object).ravel()
    return labels


def _as_vector(y: ArrayLike | None, name: str) -> NDArray[Any]:
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise ValueError(f"{name} must hold one label per row, but its rows are ragged.") from error
    if labels.ndim == 0:
        raise ValueError(f"{name} should be a 1d array of labels, got {type(y).__name__}.")
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} should be a 1d array of labels, got shape {labels.shape}. "
            "Multi-label and multi-output targets are not supported."
        )
    # np.asarray drops a mask. The first test spares plain arrays the import of numpy.ma.
    if hasattr(y, "recordmask") and isinstance(y, np.ma.MaskedArray) and y.mask.any():
        _refuse(np.ma.masked, int(y.mask.argmax()), name)
    return labels.reshape(-1)


def _check_whole(labels: NDArray[Any], name: str) -> None:
    for start in range(0, len(labels), BLOCK_ROWS):
        block = labels[start : start + BLOCK_ROWS]
        whole = np.isfinite(block) & (np.trunc(block) == block)
        if not whole.all():
            row = start + int(whole.argmin())
            _refuse(labels[row], row, name)


def _check_objects(values: list[Any], name: str) -> None:
    try:
        distinct = set(values)
    except TypeError:
        pass  # The loop below finds the unhashable value.
    else:
        if {label_family(value) for value in distinct} in ({"text"}, {"bytes"}, {"numbers"}):
            return
    for row, value in enumerate(values):
        if label_family(value) is None:
            _refuse(value, row, name)
        if label_family(value) != label_family(values[0]):
            raise ValueError(
                f"{name} mixes {label_family(values[0])} and {label_family(value)}: "
                f"row 0 is {values[0]!r} and row {row} is {value!r}."
            )


def label_family(value: Any) -> str | None:
    """Name the labels that `value` can be sorted with; None if it is no label."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, int | np.integer | np.bool_):
        return "numbers"
    if isinstance(value, Real):
        return "numbers" if float(value).is_integer() else None
    return "bytes" if isinstance(value, bytes) else None


def _refuse(value: Any, row: int, name: str) -> NoReturn:
    is_number = isinstance(value, Real)
    # pandas' markers are known by name, as pandas may not be installed.
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        raise ValueError(f"{name} has a missing label ({value}) in row {row}.")
    if is_number and math.isnan(value):
        raise ValueError(f"{name} has a missing label (NaN) in row {row}.")
    if is_number and math.isinf(value):
        raise ValueError(f"{name} contains infinity in row {row}.")
    if is_number:
        raise ValueError(
            f"Unknown label type: {name} is continuous (row {row} is {value}). "
            "Class labels are text, booleans or whole numbers."
        )
    raise ValueError(
        f"Unknown label type: row {row} of {name} is a {type(value).__name__}, not text or a "
        "number. Multi-label targets are not supported."
    )


def encode_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the sorted classes of checked labels, and each row's index into them."""
    kind = labels.dtype.kind
    if kind in "OT" or (kind in "US" and len(labels) <= _FEW_ROWS):
        return _encode_by_dict(labels)
    if len(labels) <= _FEW_ROWS:
        return _encode_by_sort(labels)
    if kind in "biuf":
        low, high = labels.min(), labels.max()
        span = int(high) - int(low) + 1
        if span <= len(labels):
            return _encode_by_offset(labels, low, span)
    return _encode_by_hash(np.ascontiguousarray(labels))


def _encode_by_dict(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    values = labels.tolist()
    index = {value: code for code, value in enumerate(sorted(set(values)))}
    codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
    return np.array(list(index), dtype=labels.dtype), codes


def _encode_by_sort(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    ordered = np.sort(labels)
    is_first = np.empty(len(ordered), dtype=bool)
    is_first[:1] = True
    is_first[1:] = ordered[1:] != ordered[:-1]
    classes = ordered[is_first]
    return classes, classes.searchsorted(labels).astype(np.int32)


def _encode_by_offset(
    labels: NDArray[Any], low: Any, span: int
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Encode numbers that lie within `span` of `low` through a table of that length."""
    # Integers may wrap around on the way; the small differences still come out right.
    exact = np.result_type(low, np.float64) if labels.dtype.kind == "f" else np.dtype(np.int64)
    offsets = np.empty(len(labels), dtype=np.int32)
    np.subtract(labels, low, out=offsets, dtype=exact, casting="unsafe")
    seen = np.zeros(span, dtype=bool)
    seen[[0, -1]] = seen[offsets[:_FEW_ROWS]] = True
    if not seen.all():
        seen[offsets] = True
    classes = np.add(np.flatnonzero(seen), low, dtype=exact, casting="unsafe").astype(labels.dtype)
    if len(classes) == span:
        return classes, offsets
    return classes, recode(offsets, seen.cumsum(dtype=np.int32) - 1)


def _encode_by_hash(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Encode text or scattered numbers: one row stands for all equal rows in its hash slot."""
    n_rows = len(labels)
    words = labels.view(f"u{math.gcd(labels.itemsize, 4)}").reshape(n_rows, -1)
    # The hash depends on the row count, so labels that collide now part in the next round.
    base = 0x9E3779B1 * (2 * n_rows + 1) % 2**32
    factors = np.full(words.shape[1], base, dtype=np.uint32).cumprod(dtype=np.uint32)
    bits = min(n_rows.bit_length(), 22)
    owner = np.full(1 << bits, -1)
    slots = np.empty(n_rows, dtype=np.int32)
    collided = np.zeros(n_rows, dtype=bool)
    for start in range(0, n_rows, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        slots[rows] = slot = (np.einsum("ij,j", words[rows], factors) >> (32 - bits)).astype(
            np.intp
        )
        free = np.flatnonzero(owner.take(slot) < 0)
        owner[slot[free]] = start + free
        differs = words.take(owner.take(slot), axis=0) != words[rows]
        if differs.any():
            collided[rows] = differs.any(axis=1)
    used = np.flatnonzero(owner >= 0)
    other_classes, other_codes = encode_labels(labels[collided])
    found = np.concatenate([labels[owner[used]], other_classes], dtype=labels.dtype)
    classes, ranks = _encode_by_sort(found)
    table = np.empty(1 << bits, dtype=np.int32)
    table[used] = ranks[: len(used)]
    codes = recode(slots, table)
    codes[collided] = ranks[len(used) :][other_codes]
    return classes, codes


def recode(codes: NDArray[np.int32], table: NDArray[np.int32]) -> NDArray[np.int32]:
    """Replace each code by `table[code]`, in place."""
    for start in range(0, len(codes), BLOCK_ROWS):
        block = codes[start : start + BLOCK_ROWS]
        block[:] = table.take(block)
    return codes


def codes_in(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int32]:
    """Return each label's index in `classes`, which may be in any order; -1 where absent."""
    present, codes = encode_labels(labels)
    # Python compares integers and floats exactly, where numpy would round to a common type.
    index = {value: code for code, value in enumerate(classes.tolist())}
    table = [index.get(value, -1) for value in present.tolist()]
    if table == list(range(len(table))):
        return codes
    return recode(codes, np.array(table, dtype=np.int32))


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, in its own dtype if that is numeric."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    return array


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64] | None:
    """Return checked row weights. The result may be the caller's array: do not write to it."""
    if sample_weight is None:
        return None
    given = as_numbers(sample_weight, "sample_weight")
    if given.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {given.shape}, but one weight per row needs ({n_rows},)."
        )
    weights = np.ascontiguousarray(given if given.ndim else np.full(n_rows, given), np.float64)
    largest = weights.max(initial=0.0)
    if not (weights.min(initial=0.0) >= 0 and largest < np.inf):
        row = int((np.isfinite(weights) & (weights >= 0)).argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} is {weights[row]}."
        )
    if largest == 0:
        raise ValueError("Every sample_weight is zero; at least one row needs a positive weight.")
    return weights


def as_cost(cost: ArrayLike, n_classes: int) -> NDArray[np.float64]:
    """Return a checked copy of the matrix `cost[true, predicted]`. A negative cost is a gain."""
    matrix = as_numbers(cost, "cost").astype(np.float64, order="C")
    if matrix.shape != (n_classes, n_classes):
        raise ValueError(
            f"cost has shape {matrix.shape}, but {n_classes} classes need "
            f"({n_classes}, {n_classes}): a row per true class and a column per predicted class."
        )
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(
            f"cost must be finite, but cost[{row}, {column}] is {matrix[row, column]}."
        )
    return matrix
