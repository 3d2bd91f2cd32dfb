"""Finds or starts the cluster, and runs cross-validation on it."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from fastclf._core.extras import require
from fastclf._core.threads import Job
from fastclf.model_selection.problem import FoldResult, Problem, Wanted
from fastclf.model_selection.runner import ELSEWHERE

ATTEMPTS = 4  # as often as Dask runs a task whose worker dies
WAIT_SECONDS = 120  # for a first worker


@contextmanager
def cluster(client: Any = None) -> Iterator[Any]:
    """Within this block, `evaluate`, the searches and `compare` run their folds on a cluster.

    It gives the Dask client: the one passed, or else the current one, or else that of a new
    `LocalCluster` with a process per core, which ends with the block.
    """
    dask = require("distributed", "dask")
    with ExitStack() as stack:
        client = client or current_client()
        if client is None:
            n_workers = Job(None).n_threads
            local = dask.LocalCluster(
                n_workers=n_workers, threads_per_worker=1, dashboard_address=None
            )
            client = stack.enter_context(dask.Client(stack.enter_context(local)))
        stack.callback(ELSEWHERE.reset, ELSEWHERE.set(lambda problem: _Folds(client, problem)))
        yield client


def current_client() -> Any:
    try:
        return require("distributed", "dask").default_client()
    except ValueError:
        return None


def on_one_core(function: Callable[..., Any], *args: Any) -> Any:
    """Runs a task. Dask already has a thread for each core, so a task starts no more."""
    with Job(1).limiting():
        return function(*args)


def submit(client: Any, function: Callable[..., Any], *args: Any) -> Any:
    return client.submit(on_one_core, function, *args, pure=False)


def finish(futures: list[Any]) -> None:
    """Wait for the futures without fetching their results, and raise the first error."""
    for future in futures:
        if error := future.exception():
            raise error


class _Folds:
    """Runs the folds of one problem, whose data goes to each worker once."""

    def __init__(self, client: Any, problem: Problem) -> None:
        self._client, self._problem = client, problem
        self._sent: Any = None

    def __call__(self, tasks: list[tuple[Any, int]], wanted: Wanted) -> Iterator[FoldResult]:
        n_done = 0
        for attempts_left in reversed(range(ATTEMPTS)):
            if self._sent is None:
                self._client.wait_for_workers(1, WAIT_SECONDS)
                self._sent = self._client.scatter(self._problem, broadcast=True, hash=False)
            futures = [
                submit(self._client, Problem.run_fold, self._sent, *task, wanted)
                for task in tasks[n_done:]
            ]
            try:
                for future in futures:
                    yield future.result()
                    n_done += 1
                return
            except CancelledError:  # every worker that held the data has died
                self._sent = None
                if not attempts_left:
                    raise
