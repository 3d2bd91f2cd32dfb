"""The process's helper threads.

`concurrent.futures` will not do. It raises when the system refuses a thread, yet leaves the task
queued, and it takes no work once the main thread has ended.
"""

import os
from collections.abc import Callable
from queue import SimpleQueue
from threading import Lock, Thread

_offers: "SimpleQueue[Offer]" = SimpleQueue()
_idle: list[None] = []  # one token per free thread; `pop` and `append` are atomic


def _forget_threads() -> None:
    global _offers
    _offers = SimpleQueue()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


class Offer:
    """A task for a helper thread. Ctrl-C may strike anywhere, so each method can be repeated."""

    def __init__(self, task: Callable[[], None]) -> None:
        self.error: BaseException | None = None
        self._task = [task]
        self._taker: dict[str, bool] = {}  # settled once, by the atomic `setdefault`
        self._token: list[None] = []
        self._is_over = False
        self._running = Lock()
        self._running.acquire()

    def post(self) -> bool:
        """Hand the task to a thread. False if none is free and the system refuses another."""
        try:
            _idle.pop()
        except IndexError:
            try:
                Thread(target=_serve, args=(_offers,), name="fastclf", daemon=True).start()
            except RuntimeError:
                return False
        self._token.append(None)
        _offers.put(self)
        return True

    def withdraw(self) -> None:
        """Take the task back, unless a thread has begun it."""
        if not self._taker.setdefault("is_thread", False):
            self._end()

    def wait(self, seconds: float) -> bool:
        """Whether the task has ended or was withdrawn."""
        return self._is_over or self._running.acquire(timeout=seconds)

    def _run(self) -> None:
        if self._taker.setdefault("is_thread", True):
            try:
                self._task[0]()
            except BaseException as error:
                self.error = error
            self._end()
            self._running.release()

    def _end(self) -> None:
        self._task.clear()  # so that no idle thread keeps the job's arrays alive
        if self._token:
            _idle.append(self._token.pop())
        self._is_over = True


def _serve(offers: "SimpleQueue[Offer]") -> None:
    while True:
        offers.get()._run()
