"""Predicts a file in batches and writes the result as CSV."""

import os
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

import numpy as np

from fastclf._core.rows import renumbering
from fastclf._core.threads import Job, read_ahead
from fastclf._parts import stages
from fastclf._scoring import outputs_of
from fastclf.io.atomic import replacing
from fastclf.io.options import Options
from fastclf.io.tables import Path

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"^[\s]*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def write_predictions(
    model: Any,
    path: Path,
    out: Any,
    *,
    probabilities: bool = False,
    keep: Collection[str] = (),
    as_json: bool = False,
    verbose: bool = False,
    **options: Any,
) -> int:
    """Write a prediction for each row of the file at `path`, and return how many.

    `out` is a path or a binary file. It gets CSV, or JSON lines with `as_json`: the columns that
    `keep` names, "prediction", and with `probabilities` one column per class. Memory does not grow
    with the file. The `options` are those of `read_table`.
    """
    from fastclf.io.reader import Reader

    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(
            f"This {type(stages(model)[-1]).__name__} gives no probabilities. "
            "Logistic regression, trees, forests, boosting and the MLP do."
        )
    is_path = isinstance(out, (str, os.PathLike))
    if is_path and os.path.exists(out) and os.path.samefile(os.path.expanduser(path), out):
        raise ValueError(f"The predictions would overwrite their input, {os.fspath(path)}.")
    keep = [keep] if isinstance(keep, str) else keep
    batches = Reader(os.fspath(path), Options.of(options), None, model, keep).batches()
    n_rows, write = 0, _write_json if as_json else _write_csv
    with (
        replacing(out) if is_path else nullcontext(out) as file,
        Job(None, "rows" if verbose else None) as job,
    ):
        for batch in read_ahead(batches):
            rows = range(n_rows, n_rows + batch.X.shape[0])
            with renumbering(rows):
                predicted = _predicted(model, batch.X, probabilities)
            if clash := batch.kept.keys() & predicted.keys():
                raise ValueError(f"The column {min(clash)!r} cannot be kept: the output has one.")
            write(batch.kept | predicted, file, not n_rows)
            n_rows = rows.stop
            job.advance(len(rows))
    return n_rows


def _predicted(model: Any, X: Any, probabilities: bool) -> dict[str, Any]:
    from fastclf.io.arrow import pa

    classes = model.classes_
    outputs = outputs_of(model, X, classes, ["labels", "probabilities"][: 1 + probabilities])
    columns = {"prediction": pa.array(classes.tolist()).take(outputs["labels"])}
    if probabilities:
        by_class = zip(classes.tolist(), np.ascontiguousarray(outputs["probabilities"].T))  # noqa: B905
        columns |= {f"probability_{label}": pa.array(values) for label, values in by_class}
    return columns


def _write_json(columns: dict[str, Any], file: Any, is_first: bool) -> None:
    import json

    from fastclf.io.arrow import pa

    # Python's own times end at microseconds.
    fine = [name for name, cells in columns.items() if getattr(cells.type, "unit", "") == "ns"]
    rows = pa.table(columns | {name: columns[name].cast(pa.string()) for name in fine}).to_pylist()
    file.write("".join(f"{json.dumps(row, default=str)}\n" for row in rows).encode())


def _write_csv(columns: dict[str, Any], file: Any, is_first: bool) -> None:
    from fastclf.io.arrow import pa, pa_csv, pc

    if is_first:
        _write_csv({name: pa.array([name]) for name in columns}, file, False)
    quoting, written = "none", {}
    for name, cells in columns.items():
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            cells = cells.cast(pa.string())
            is_formula = pc.and_not(
                *(pc.match_substring_regex(cells, p) for p in (_FORMULA, _NUMBER))
            )
            cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
            # Where a spreadsheet splits at semicolons or tabs, those would start a new cell.
            if pc.any(pc.match_substring_regex(cells, '[",;\t\r\n]')).as_py():
                quoting = "needed"
        written[name] = cells
    style = pa_csv.WriteOptions(include_header=False, quoting_style=quoting)
    pa_csv.write_csv(pa.table(written), file, style)
