"""Boosting's partitions as objects that live on the workers between calls.

A task for each split would spend its time in the scheduler, so calls go by `Client.run`.
"""

import asyncio
import uuid
from collections.abc import Callable
from typing import Any

from fastclf._core.threads import SMALL_WORK, Job
from fastclf.distributed.clusters import finish
from fastclf.ensemble.partitions import Order, carry_out

_RESIDENTS: dict[tuple[str, str], list[Any]] = {}  # by fit and worker


class WorkerLost(OSError):
    """The objects of a worker are gone, and have to be made again."""


class Residents:
    """`make(part, number)` runs where each of the futures `parts` is."""

    def __init__(self, client: Any, parts: list[Any], make: Callable[[Any, int], Any]) -> None:
        self._client, self._token, self._workers = client, uuid.uuid4().hex, set[str]()
        self._parts, self._make = parts, make

    def __enter__(self) -> "Residents":
        finish(self._parts)
        holders, homes = self._client.who_has(self._parts), dict[str, dict[int, Any]]()
        for number, part in enumerate(self._parts):
            if not holders[part.key]:
                raise WorkerLost("A partition is being made again.")
            least_busy = min(holders[part.key], key=lambda worker: len(homes.get(worker, ())))
            homes.setdefault(least_busy, {})[number] = part.key
        self._workers = set(homes)
        try:
            self._run(_move_in, homes, self._make)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._client.run(_move_out, self._token, on_error="ignore")

    def __call__(self, orders: list[Order]) -> list[Any]:
        """For each worker, the result of `carry_out`."""
        return self._run(_call, orders)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        answers = self._client.run(function, self._token, *arguments)
        if self._workers - answers.keys():
            raise WorkerLost("A worker has left the cluster.")
        return [answers[worker] for worker in sorted(self._workers)]


async def _move_in(token: str, homes: dict[str, Any], make: Any, dask_worker: Any) -> None:
    try:
        parts = [
            (dask_worker.data[key], k) for k, key in homes.get(dask_worker.address, {}).items()
        ]
    except KeyError:
        raise WorkerLost("A partition has moved.") from None
    if parts:
        # Off the worker's event loop, which must go on sending heartbeats.
        job = Job(dask_worker.state.nthreads)
        made = await asyncio.to_thread(job.map, lambda pair: make(*pair), parts, SMALL_WORK)
        _RESIDENTS[token, dask_worker.address] = made


async def _call(token: str, orders: list[Order], dask_worker: Any) -> Any:
    if residents := _RESIDENTS.get((token, dask_worker.address)):
        return await asyncio.to_thread(carry_out, residents, orders, dask_worker.state.nthreads)
    return None


def _move_out(token: str, dask_worker: Any) -> None:
    _RESIDENTS.pop((token, dask_worker.address), None)
