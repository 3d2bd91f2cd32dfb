"""Builds a job's model in each library. A library is imported only in its own process."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import joblib

from . import adapters
from .models import BOOSTING, FOREST, KNN, TREE
from .records import OURS, Job, Unavailable


@dataclass
class Library:
    module: str
    package: str
    # Models that it does not offer under scikit-learn's name and parameters.
    adapters: dict[str, Callable[..., Any]] = field(default_factory=dict)
    also_imports: tuple[str, ...] = ()

    def find(self, path: str) -> Any:
        if path in self.adapters:
            return self.adapters[path]
        module, name = path.rsplit(".", 1)
        at_top_level = getattr(import_module(self.module), name, None)
        return at_top_level or getattr(import_module(f"{self.module}.{module}"), name)


LIBRARIES = {
    OURS: Library("fastclf", "fastclf"),
    "unstemmed": Library("fastclf", "fastclf"),  # what the cost of stemming is measured against
    "numpy": Library("numpy", "numpy"),
    "sklearn": Library("sklearn", "scikit-learn"),
    "onedal": Library(
        "sklearnex",
        "scikit-learn-intelex",
        {TREE: adapters.onedal_tree, BOOSTING: adapters.onedal_boosting},
    ),
    "daal4py": Library(
        "daal4py", "scikit-learn-intelex", {BOOSTING: adapters.daal4py_predictor}, ("lightgbm",)
    ),
    "faiss": Library("faiss", "faiss-cpu", {KNN: adapters.FaissVote}),
    "pykdtree": Library("pykdtree", "pykdtree", {KNN: adapters.PykdtreeVote}),
    "snapml": Library("snapml", "snapml", {FOREST: adapters.snapml_forest}),
    "lightgbm": Library("lightgbm", "lightgbm", {BOOSTING: adapters.lightgbm}),
    "lightgbm-quantised": Library(
        "lightgbm", "lightgbm", {BOOSTING: partial(adapters.lightgbm, quantised=True)}
    ),
    "xgboost": Library("xgboost", "xgboost", {BOOSTING: adapters.xgboost}),
}


@dataclass
class Maker:
    """Makes one contender's estimators: seeded and, for a peer, told to use every thread."""

    name: str
    seed: int
    n_jobs: int | None

    @property
    def is_ours(self) -> bool:
        return LIBRARIES[self.name].module == OURS

    def __call__(self, path: str, *args: Any, **params: Any) -> Any:
        """An instance of the class at `path`, or the function there with these arguments bound."""
        found = LIBRARIES[self.name].find(path)
        accepted = inspect.signature(found).parameters
        shared = {"random_state": self.seed, "n_jobs": None if self.is_ours else self.n_jobs}
        params = {k: v for k, v in shared.items() if k in accepted and v is not None} | params
        is_function = path.rpartition(".")[2].islower()
        return partial(found, *args, **params) if is_function else found(*args, **params)


def build(job: Job, name: str, seed: int) -> Any:
    make = Maker(name, seed, joblib.cpu_count() if job.threaded_peers else None)
    return job.model(make, **job.params) if callable(job.model) else make(job.model, **job.params)


def load(name: str) -> None:
    """Import a contender's library. Only a peer may be missing."""
    library = LIBRARIES[name]
    for module in (library.module, *library.also_imports):
        try:
            import_module(module)
        except (ImportError, OSError) as error:  # OSError: a shared library that it needs
            if module == OURS:
                raise
            raise Unavailable(f"{module} cannot be imported") from error
    if name == "onedal":
        # Its log is the only place where it admits to running scikit-learn instead.
        logger = logging.getLogger("sklearnex")
        logger.setLevel(logging.INFO)
        logger.addFilter(_refuse_fallback)


def _refuse_fallback(record: logging.LogRecord) -> bool:
    if "fallback" in record.getMessage():
        raise Unavailable("oneDAL fell back to scikit-learn")
    return False
