"""The cells of the grid: how they are drawn, named and turned into jobs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from . import models as m
from . import tasks
from .records import Data, Job, Supply

MODELS = m.MODELS | {"nca": m.Model(m.NCA, {})}
OPERATIONS = {"fit": tasks.fit, "predict": tasks.predict, "proba": tasks.predict_proba}
LACKS = {
    "perceptron": {"proba"},
    "linearsvm": {"proba"},
    "svc": {"proba"},
    "nca": {"predict", "proba", "csr"},
}
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X,
    "uint8": lambda X: X.astype(np.uint8),
    "fortran": lambda X: np.asfortranarray(X, np.float32),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr": lambda X: sparse.csr_matrix(X.astype(np.float32)),
}
VALUES = {"continuous": lambda X: X, "tied": np.round, "heavy": np.sinh}
CLASSES = (2, 2, 2, 3, 5, 10, 26, 100)
MAX_CELLS = 100_000_000
TRAINING_ROWS = 5000  # at most, where prediction is timed
TEST_ROWS = 2000  # where fitting is timed

# Rough seconds for the fastest peer to fit n rows of d columns in k classes. They only keep
# hopeless cells from being drawn.
FIT_SECONDS: dict[str, Callable[[int, int, int], float]] = {
    "perceptron": lambda n, d, k: 4e-9 * n * (d + 50) * k,
    "sgd": lambda n, d, k: 5e-9 * n * (d + 80) * k,
    "logistic": lambda n, d, k: 3e-8 * n * (d + 30) * k**0.7,
    "linearsvm": lambda n, d, k: 3e-7 * n * (d + 3) * k,
    "svc": lambda n, d, k: 4e-11 * n * n * (d + 60) + 3e-4 * k * k,
    "knn": lambda n, d, k: 5e-7 * n + 3e-11 * n * TEST_ROWS * d,
    "nca": lambda n, d, k: 2e-9 * n * (n + 2 * d) * (d + 300),
    "tree": lambda n, d, k: 2e-7 * n * d * k**0.5,
    "forest": lambda n, d, k: 6e-6 * n * d**0.5 * k**0.5,
    "boosting": lambda n, d, k: k * (2e-7 * n * (d + 10) + 3e-3 * (d + 20)),
    "mlp": lambda n, d, k: 4e-8 * n * (d + k + 200),
}
ROW_SECONDS: dict[str, Callable[[int, int], float]] = {
    "svc": lambda d, k: 2e-7 * (d + 50 + k),
    "knn": lambda d, k: 2e-7 * (d + 20),
    "forest": lambda d, k: 5e-6 + 2e-7 * k,
    "boosting": lambda d, k: 1e-6 * k,
}


@dataclass(frozen=True)
class Cell:
    model: str
    operation: str
    rows: int
    columns: int
    classes: int
    form: str
    values: str
    threads: int
    isa: str
    seed: int

    def __str__(self) -> str:
        shape = f"{self.rows}x{self.columns}-c{self.classes}"
        setting = f"t{self.threads}-{self.isa}-s{self.seed}"
        return f"{self.model}-{self.operation}-{shape}-{self.form}-{self.values}-{setting}"

    @classmethod
    def named(cls, name: str) -> Self:
        """The cell whose `str` is `name`."""
        try:
            model, operation, shape, classes, form, values, threads, isa, seed = name.split("-")
            sizes = (*map(int, shape.split("x")), int(classes[1:]))
            cell = cls(model, operation, *sizes, form, values, int(threads[1:]), isa, int(seed[1:]))
        except (TypeError, ValueError):
            cell = None
        if cell is None or str(cell) != name or not cell.is_valid():
            example = "tree-fit-5000x20-c2-float32-tied-t1-avx2-s0"
            raise ValueError(f"{name!r} is no cell's name, as {example} is")
        return cell

    def is_valid(self) -> bool:
        return (
            self.model in MODELS
            and self.operation in OPERATIONS
            and self.form in FORMS
            and self.values in VALUES
            and not {self.operation, self.form} & LACKS.get(self.model, set())
            and min(self.columns, self.threads, self.classes - 1) > 0
            and self.training_rows >= 5 * self.classes
        )

    @property
    def training_rows(self) -> int:
        return self.rows if self.operation == "fit" else min(self.rows, TRAINING_ROWS)

    def guessed_seconds(self) -> float:
        d, k = self.columns, 1 if self.classes == 2 else self.classes
        seconds = FIT_SECONDS[self.model](self.training_rows, d, k)
        per_row = ROW_SECONDS.get(self.model, lambda d, k: 1e-9 * d * k**0.5)(d, k)
        return seconds + per_row * (TEST_ROWS if self.operation == "fit" else self.rows)

    def job(self) -> Job:
        path, params, peers = MODELS[self.model]
        job = Job(str(self), path, OPERATIONS[self.operation], partial(_data, self), params, peers)
        if self.model == "nca":
            job = replace(job, task=tasks.learn_distance)
        if self.model == "knn" and self.operation == "fit":
            job = replace(job, task=tasks.fit_predict)  # A peer's fit may only store X.
        if self.model == "knn" and self.form != "csr":
            job = replace(job, peers=(*peers, "pykdtree" if self.columns <= 16 else "faiss"))
        if self.model == "boosting" and self.operation != "fit":
            job = replace(job, peers=m.BOOSTED_PREDICTORS)
        # Threads only slow the peers down on small inputs, so they keep their defaults there.
        return replace(job, threaded_peers=self.rows * self.columns > 20_000)


def _data(cell: Cell, supply: Supply) -> Data:
    """Two overlapping clusters to a class, apart in at most the first 20 columns."""
    rng, train = np.random.default_rng(cell.seed), cell.training_rows
    rows = train + (TEST_ROWS if cell.operation == "fit" else cell.rows)
    clusters = rng.integers(2 * cell.classes, size=rows)
    clusters[: cell.classes] = range(cell.classes)
    X, telling = rng.standard_normal((rows, cell.columns)), min(cell.columns, 20)
    X[:, :telling] += rng.normal(0, 2.5 / telling**0.5, (2 * cell.classes, telling))[clusters]
    X = VALUES[cell.values](X)
    if cell.form == "uint8":
        X = np.clip(128 + 16 * X, 0, 255)
    if cell.form == "csr":
        X *= rng.random(X.shape, np.float32) < min(0.5, 20 / cell.columns)
    y, form = clusters % cell.classes, FORMS[cell.form]
    return Data(form(X[:train]), y[:train], form(X[train:]), y[train:])


def draw(
    seed: int, budget: float, models: Sequence[str], threads: Sequence[int], isas: Sequence[str]
) -> Iterator[Cell]:
    """Cells without end. The models take turns; rows and columns are log-uniform."""
    rng = np.random.default_rng(seed)

    def one_of(options: Any) -> Any:
        return list(options)[rng.integers(len(options))]

    def between(low: int, high: int) -> int:
        return int(float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}"))

    while True:
        for model in rng.permutation(models).tolist():
            while True:
                shape = between(100, 5_000_000), between(2, 5000), one_of(CLASSES)
                rest = one_of(FORMS), one_of(VALUES), one_of(threads), one_of(isas)
                cell = Cell(model, one_of(OPERATIONS), *shape, *rest, int(rng.integers(1000)))
                is_small = cell.rows * cell.columns <= MAX_CELLS
                if cell.is_valid() and is_small and cell.guessed_seconds() <= budget / 2:
                    yield cell
                    break
