"""The columns that a fitted model expects of a file."""

from typing import Any

from fastclf._core.schema import Schema
from fastclf._parts import stages
from fastclf.preprocessing.kinds import Reading

_KINDS = {"O": "category", "M": "date", "m": "duration"}


def dense_if_needed(X: Any, model: Any) -> Any:
    """A sparse file's rows as an array, for a model that takes no other."""
    is_refused = hasattr(X, "tocsr") and not getattr(stages(model)[0], "_takes_sparse", True)
    return X.toarray() if is_refused else X


def expected_columns(model: Any) -> dict[str, Reading]:
    """How to read each column, by name. It is empty for a model that knows no names."""
    step = stages(model)[0]
    schema: Schema | None = getattr(step, "_schema", None)
    if schema is None or schema.names is None or not hasattr(step, "feature_names_in_"):
        return {}
    if hasattr(step, "_readings"):
        return dict(zip(schema.names, step._readings, strict=True))
    if not step._reads_values:
        return dict.fromkeys(schema.names, Reading("category"))
    kinds = {
        j: _KINDS.get(levels.values.dtype.kind, "number") for j, levels in schema.coded.items()
    }
    return {name: Reading(kinds.get(j, "number")) for j, name in enumerate(schema.names)}
