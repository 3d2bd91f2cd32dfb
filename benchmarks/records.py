"""The values that pass between the main process and a contender's process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

Matrix = Any  # an array, a CSR matrix, a data frame or a list of texts
Scores = dict[str, float]  # by a name in comparison.TOLERANCES
OURS = "fastclf"
FASTEST = "fastest"


class Unavailable(Exception):
    """A peer or data set cannot run here, so it is reported as skipped."""


class Data(NamedTuple):
    X: Matrix
    y: np.ndarray
    X_test: Matrix
    y_test: np.ndarray


class Supply(NamedTuple):
    """What a data set is made from."""

    scale: float = 1.0
    folder: Path | None = None

    def rows(self, full: int) -> int:
        return max(round(full * self.scale), min(full, 200))


Source = Callable[[Supply], Data]


class Contender(NamedTuple):
    name: str  # a key of contenders.LIBRARIES
    isa: str = ""

    def __str__(self) -> str:
        return f"{self.name}-{self.isa}" if self.isa else self.name


class Task(NamedTuple):
    """The call to time, and the scores that follow from its output."""

    run: Callable[[], Any]
    score: Callable[[Any], Scores]
    is_fitted: bool = False  # Then all rounds use this task, to spare further untimed fits.


@dataclass
class Result:
    """One contender's rounds of one job, or in `absence` the reason that there are none."""

    times: list[float] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    memory: int | None = None
    memory_limit: float | None = None
    absence: str = ""
    stopped_after: float | None = None

    @property
    def time(self) -> float:
        return median(self.times)

    def score(self, name: str) -> float:
        return fmean(self.scores[name])


@dataclass(frozen=True, eq=False)
class Job:
    """What is timed: `task` applied to `model(**params)` and `data`, for ours and each peer."""

    name: str
    model: str | Callable[..., Any] = ""  # its path below `sklearn`, or a function of recipes.py
    task: Callable[[Any, Data], Task] | None = None
    data: Source | None = None
    params: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] = ("sklearn",)  # the likely fastest first
    goals: dict[str, float] = field(default_factory=dict)  # ratios to a peer, or to FASTEST
    memory_goal: float | None = None  # a multiple of the training data's size
    plus_model: bool = False  # whether the memory goal also allows for the fitted model
    level_with_best: bool = False  # whether scores are held to the best peer's, not the fastest's
    published: float | None = None  # an accuracy to reproduce
    min_rounds: int = 1
    threaded_peers: bool = True
    slow: bool = False  # whether it can take over a minute on two cores
    measure: str = "speed"  # a key of worker.MEASURES


Entries = dict[Contender, Result]
Results = dict[Job, Entries]
