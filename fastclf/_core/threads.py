"""Runs nogil kernels on one persistent pool, with Ctrl-C and progress bars.

Callers state `work`, the job's rough cost in nanoseconds on one core. It decides only where the
tasks run, so a poor estimate costs time and never changes a result.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.cores import thread_count
from fastclf._core.pool import Offer

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this, waking a thread costs more than it saves.
SMALL_WORK = 200_000
# Python handles signals only between bytecodes, so the caller takes no task longer than this.
_LONG_TASK = 20_000_000
_CHUNK_WORK = 2_000_000
_POLL_SECONDS = 0.05
_MAX_THREADS = 1024


class _Enclosing(threading.local):
    """The job whose task this thread is running, and the threads that the task may use."""

    job: "Job | None" = None
    share = _MAX_THREADS


_enclosing = _Enclosing()


class Job:
    """One long call: its threads, its stop flag and its progress.

    With `progress`, a bar of that title counts `done` up to `total`. A job opened inside another
    job's task stops with it and uses only that task's share of the cores.
    """

    def __init__(
        self, n_jobs: int | None, progress: str | None = None, total: int | None = None
    ) -> None:
        outer = _enclosing.job
        self._n_jobs = n_jobs
        self._share = _enclosing.share
        self._is_nested = outer is not None
        # Arrays, so that kernels reach them without the GIL (see watch.pxd).
        self.stop: Array = outer.stop if outer else np.zeros(1, np.int64)
        self.done: Array = np.zeros(1, np.int64)
        self._bar: Any = None
        if progress:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=progress, total=total, unit="", unit_scale=(total or 0) > 9999)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._show_progress()
            self._bar.close()

    @cached_property
    def n_threads(self) -> int:
        return min(thread_count(self._n_jobs), self._share)

    def advance(self, amount: int = 1, note: str | None = None) -> None:
        """Count work from Python, and show `note` beside the bar."""
        if self._bar is not None:
            with self._bar.get_lock():
                self.done[0] += amount
            if note is not None:
                self._bar.set_postfix_str(note, refresh=False)
            self._show_progress()

    @contextmanager
    def limiting(self) -> Iterator[None]:
        """Hold the jobs that the calling thread opens meanwhile to this job's thread count."""
        before, _enclosing.share = _enclosing.share, self.n_threads
        try:
            yield
        finally:
            _enclosing.share = before

    def run(self, task: Callable[[], Result], work: float) -> Result:
        """One task that cannot be divided, kept interruptible."""
        return self.map(lambda _: task(), (None,), work)[0]

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], work: float
    ) -> list[Result]:
        """`task` on each item, started in order. `work` is the cost of them all."""
        if work < SMALL_WORK or not items:
            results = [task(item) for item in items]
        else:
            results = self._spread(task, items, work)
        if self.stop[0]:
            raise KeyboardInterrupt
        return results

    def _spread(
        self, task: Callable[[Item], Result], items: Sequence[Item], work: float
    ) -> list[Result]:
        n_threads = min(self.n_threads, len(items))
        results: list[Any] = [None] * len(items)
        errors: dict[int, BaseException] = {}
        queue = iter(range(len(items)))

        def drain(is_caller: bool = False) -> None:
            before = _enclosing.job, _enclosing.share
            _enclosing.job, _enclosing.share = self, self.n_threads // n_threads
            try:
                while not (errors or self.stop[0]) and (i := next(queue, None)) is not None:
                    try:
                        results[i] = task(items[i])
                    except Exception as error:
                        errors[i] = error
                    if is_caller:
                        self._show_progress()
            finally:
                _enclosing.job, _enclosing.share = before

        caller_helps = self._is_nested or work < _LONG_TASK * len(items)
        helpers = [Offer(drain) for _ in range(n_threads - caller_helps)]
        try:
            # A cap on memory or on processes can refuse a thread. Fewer give the same result.
            n_posted = sum(helper.post() for helper in helpers)
            if caller_helps or n_posted < len(helpers):
                drain(is_caller=True)
                for helper in helpers:
                    helper.withdraw()
            self._wait(helpers)
        except BaseException:
            self.stop[0] = 1
            for helper in helpers:
                helper.withdraw()
            self._wait(helpers)
            raise
        for helper in helpers:
            if helper.error is not None:
                raise helper.error
        if errors:
            raise errors[min(errors)]  # the one that a single thread would meet
        return results

    def _wait(self, helpers: list[Offer]) -> None:
        for helper in helpers:
            while not helper.wait(_POLL_SECONDS):
                self._show_progress()

    def _show_progress(self) -> None:
        if self._bar is not None:
            self._bar.update(int(self.done[0]) - self._bar.n)


def for_rows(
    task: Callable[[int, int], Result], n_rows: int, row_work: float, n_jobs: int | None
) -> list[Result]:
    """`task(start, stop)` on chunks of rows: short enough that it need not watch for Ctrl-C.

    The chunks do not depend on the thread count.
    """
    work = n_rows * row_work
    if work < SMALL_WORK:
        return [task(0, n_rows)]
    step = max(1, int(min(_CHUNK_WORK, max(work / 16, SMALL_WORK / 2)) / row_work))
    starts = range(0, n_rows, step)
    return Job(n_jobs).map(lambda start: task(start, min(start + step, n_rows)), starts, work)


def for_blocks(
    task: Callable[[int, int], Result], n_rows: int, block: int, row_work: float, n_jobs: int | None
) -> list[Result]:
    """`for_rows`, with chunks that start at multiples of `block`."""

    def on_blocks(first: int, last: int) -> Result:
        return task(first * block, min(last * block, n_rows))

    return for_rows(on_blocks, -(-n_rows // block), min(block, n_rows) * row_work, n_jobs)


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    iterator = iter(items)
    with ThreadPoolExecutor(1, "fastclf-reader") as thread:
        coming = thread.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, iterator, None)
            yield item
