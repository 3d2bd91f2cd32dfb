"""One function for each command."""

import json
import math
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import fastclf
from fastclf import io, model_selection, preprocessing
from fastclf._core.display import printable
from fastclf.io.expected import dense_if_needed
from fastclf.io.options import Options
from fastclf.io.overview import Overview
from fastclf.model_selection.catalogue import make_model


def compare(given: Namespace) -> None:
    X, y = _table(given)
    names = [name for word in given.models or () for name in word.split(",") if name]
    models = {name: make_model(name, X, cost=given.cost, random_state=given.seed) for name in names}
    for model in models.values():
        X = dense_if_needed(X, model)
    spelled = {str(label): label for label in set(y.tolist())}
    ranking = fastclf.compare(
        X,
        y,
        models or None,
        cv=given.cv,
        scoring=given.cost or given.scoring,
        pos_label=spelled.get(given.pos_label, given.pos_label),
        max_seconds=given.max_seconds,
        random_state=given.seed,
        verbose=given.progress,
    )
    failures = {name: str(error) for name, error in ranking.failures.items()}
    notes = {"skipped": ranking.skipped, "failures": failures, "warned": ranking.warned}
    try:
        _print(given, ranking, {"best": ranking.best_name_, "models": ranking.records(), **notes})
    finally:  # the files are wanted even if `| head` has closed the output
        if given.save:
            io.save(ranking.best_, given.save)
        if given.report:
            from fastclf.plot import report

            report(ranking, given.report, title=os.path.basename(given.file))


def train(given: Namespace) -> None:
    def build(X: Any, **wishes: Any) -> Any:
        params = dict(given.param)
        return make_model(
            given.model, X, params, cost=given.cost, random_state=given.seed, **wishes
        )

    if given.stream:
        with _input(given) as (path, options):
            batches = io.iter_batches(path, given.target, **options)
            model = build(next(iter(batches))[0], average=True)  # a few epochs end on noisy weights
            model = io.fit_stream(
                model, batches, epochs=given.epochs, random_state=given.seed, verbose=given.progress
            )
    elif given.epochs is not None:
        raise ValueError("--epochs goes with --stream. Without it, use --param max_iter=N.")
    else:
        X, y = _table(given)
        model = build(X, **({"verbose": True} if given.progress else {}))
        model.fit(dense_if_needed(X, model), y)
    io.save(model, given.output)
    overview = Overview.of(model)
    _print(given, "\n".join(map(printable, overview.headline())), vars(overview))


def predict(given: Namespace) -> None:
    model = io.load(given.model)
    with _input(given) as (path, options):
        io.write_predictions(
            model,
            path,
            given.output or sys.stdout.buffer,
            probabilities=given.probabilities,
            keep=given.id,
            as_json=given.json,
            verbose=given.progress,
            **options,
        )


def evaluate(given: Namespace) -> None:
    model = io.load(given.model)
    result = model_selection.evaluate_fitted(model, *_table(given, model))
    scores = {name: result.score(name) for name in result.usual_metrics()}
    matrix = result.confusion_matrix()
    plain = scores | {"classes": result.classes.tolist(), "confusion_matrix": matrix.tolist()}
    _print(given, f"{result}\n\n{matrix}", plain)


def describe(given: Namespace) -> None:
    table = _table(given)
    result = preprocessing.describe(*((table,) if given.target is None else table))
    _print(given, result, result.records())


def inspect(given: Namespace) -> None:
    overview = Overview.of(io.load(given.model))
    _print(given, overview, vars(overview))


def _table(given: Namespace, model: Any = None) -> Any:
    with _input(given) as (path, options):
        return io.read_table(path, given.target, model=model, **options)


@contextmanager
def _input(given: Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    """FILE's path and the reader's options. A pipe is copied, as it is read more than once."""
    options = {f.name: v for f in fields(Options) if (v := getattr(given, f.name)) is not None}
    sources = [given.file, *([given.model] if given.command == "predict" else [])]
    for out in filter(None, map(vars(given).get, ("output", "save", "report"))):
        if os.path.isfile(out) and any(
            os.path.isfile(s) and os.path.samefile(out, s) for s in sources
        ):
            raise ValueError(f"{out} is an input, and would be overwritten.")
    if os.path.isfile(given.file):
        yield given.file, options
        return
    with (
        open(sys.stdin.fileno() if given.file == "-" else given.file, "rb") as pipe,
        tempfile.TemporaryDirectory() as folder,
    ):
        with open(path := os.path.join(folder, "input"), "wb") as copy:
            shutil.copyfileobj(pipe, copy)
        try:
            yield path, options
        except ValueError as error:
            name = "standard input" if given.file == "-" else given.file
            raise ValueError(str(error).replace(path, name)) from None


def _print(given: Namespace, text: Any, plain: Any) -> None:
    print(json.dumps(_finite(plain), indent=2, default=str) if given.json else text)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
