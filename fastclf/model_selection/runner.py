"""Shares the cores among folds and candidates."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator, is_estimator
from fastclf._core.params import N_JOBS, VERBOSE, Rule, one_of, real
from fastclf._core.threads import Job
from fastclf._scoring import Scorer, Summary
from fastclf.exceptions import FitFailedWarning, warn
from fastclf.model_selection import relay
from fastclf.model_selection.problem import FoldResult, Problem, Wanted

ERROR_SCORE = one_of("raise") | real(ends="[]") | Rule("nan", lambda v: v != v)
# Shorter folds are mostly Python, so threads would only queue for the GIL.
_SHORT_FOLD_SECONDS = 0.002
_SMALL_CELLS = 50_000
# Every running fold holds a copy of X. Past this many cells in all, fewer run at once.
_COPIED_CELLS = 2**28
_TASKS_PER_THREAD = 32
_CLUSTER_THREADS = 128

# Given a problem, it makes the function that runs its folds on other machines.
ELSEWHERE: ContextVar[Callable[[Problem], Callable[..., Iterator[FoldResult]]] | None] = ContextVar(
    "elsewhere", default=None
)


@dataclass
class Run:
    """One model's results on all folds."""

    folds: list[FoldResult]

    @property
    def errors(self) -> list[Exception]:
        return [fold.error for fold in self.folds if fold.error is not None]

    def output(self, kind: str) -> Array:
        return np.concatenate([fold.outputs[kind] for fold in self.folds])

    def summary(self, problem: Problem, name: str, scorer: Scorer, error_score: Any) -> Summary:
        """The scores of one of the wanted scorers, with `error_score` for folds that failed."""
        is_sound = np.array([fold.error is None for fold in self.folds])
        if is_sound.all():
            return scorer.summary(problem.held, self._read_by(name, scorer))
        scores = np.full(len(is_sound), error_score, float)
        if is_sound.any():
            sound = Run([fold for fold in self.folds if fold.error is None])
            held = problem.held.only(is_sound[problem.folds.numbers])
            scores[is_sound] = scorer.fold_scores(held, sound._read_by(name, scorer))
        return Summary.of(scores)

    def _read_by(self, name: str, scorer: Scorer) -> Array:
        if scorer.needs == "model":
            return np.array([fold.scores[name] for fold in self.folds])
        return self.output(scorer.needs)


class Runner(Job):
    """Runs models on the folds of one problem, counting the fits in a bar if `verbose`."""

    def __init__(self, problem: Problem, n_models: int, n_jobs: int | None, verbose: int) -> None:
        N_JOBS.check("n_jobs", n_jobs, "cross-validation")
        VERBOSE.check("verbose", verbose, "cross-validation")
        super().__init__(n_jobs, "fits" if verbose else None, n_models * len(problem.folds))
        self.problem = problem
        self._elsewhere = place(problem) if (place := ELSEWHERE.get()) else None

    def runs(self, models: Sequence[Any], wanted: Wanted, keep_going: bool) -> Iterator[Run]:
        """A run for each model, a few at a time so that their predictions need not pile up."""
        for model in models:
            if not (is_estimator(model) and hasattr(model, "fit")):
                raise TypeError(f"Expected an estimator such as Perceptron(), but got {model!r}.")
        n_folds = len(self.problem.folds)
        n_threads = _CLUSTER_THREADS if self._elsewhere else self.n_threads
        step = max(1, _TASKS_PER_THREAD * n_threads // n_folds)
        for first in range(0, len(models), step):
            tasks = [(m, fold) for m in models[first : first + step] for fold in range(n_folds)]
            results = self._results(tasks, wanted, keep_going)
            yield from (Run(results[i : i + n_folds]) for i in range(0, len(tasks), n_folds))

    def _results(
        self, tasks: list[tuple[Any, int]], wanted: Wanted, keep_going: bool
    ) -> list[FoldResult]:
        def counted(result: FoldResult) -> FoldResult:
            relay.repeat(result.warnings)
            if result.error is not None and not keep_going:
                raise result.error
            self.advance()
            return result

        def run(task: tuple[Any, int]) -> FoldResult:
            return counted(self.problem.run_fold(*task, wanted))

        if self._elsewhere is not None:
            return list(map(counted, self._elsewhere(tasks, wanted)))
        if not all(map(is_ours, {id(model): model for model, _ in tasks}.values())):
            # Other libraries bring their own threads, and some a global random generator.
            if self._n_jobs is None or self.n_threads == 1:
                return [run(task) for task in tasks]
            import joblib  # it comes with scikit-learn, and limits the threads of its processes

            calls = (joblib.delayed(self.problem.run_fold)(*task, wanted) for task in tasks)
            return list(map(counted, joblib.Parallel(self.n_threads, return_as="generator")(calls)))

        results: list[FoldResult] = []
        n_cells = self.problem.n_cells
        _keep_freed_memory()
        with self.limiting():
            while n_cells < _SMALL_CELLS and len(results) < len(tasks):
                results.append(last := run(tasks[len(results)]))
                if last.fit_time + last.predict_time > _SHORT_FOLD_SECONDS:
                    break
        at_once = max(2, _COPIED_CELLS // max(n_cells, 1))
        at_once = len(tasks) if at_once >= self.n_threads else at_once
        for first in range(len(results), len(tasks), at_once):
            results += self.map(run, tasks[first : first + at_once], np.inf)
        return results


def _keep_freed_memory() -> None:
    """Spare each fold the page faults for what the one before freed, a fifth of a tree's time.

    glibc hands free memory back to the system beyond twice the largest block, up to 32 MB, that
    was ever freed. This block is never touched, so it costs nothing.
    """
    np.empty(31 * 2**20, np.uint8)


def is_ours(model: Any) -> bool:
    """Whether the model and all its parts are fastclf's."""
    return isinstance(model, Estimator) and all(map(is_ours, model._parts().values()))


def report_failures(errors: list[Exception], n_fits: int, error_score: Any) -> None:
    if len(errors) == n_fits:
        raise errors[0]
    if errors:
        warn(
            FitFailedWarning,
            f"{len(errors)} of {n_fits} fits failed and scored {error_score}. "
            f"The first error was {type(errors[0]).__name__}: {errors[0]}",
        )
