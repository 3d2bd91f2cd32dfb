"""Brings the warnings of a fold that runs in another process to the caller."""

import os
import platform
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fastclf import exceptions

Heard = tuple[type[Warning], str]

_lock = threading.Lock()
_heard: dict[int, list[Heard]] = {}  # by thread, as a worker may run several folds at once
_catching = ExitStack()


def this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


@contextmanager
def listening(heard: list[Heard]) -> Iterator[None]:
    """Collect this thread's warnings. `catch_warnings` alone would mix up those of all threads."""
    with _lock:
        if not _heard:
            _catch()
        _heard[threading.get_ident()] = heard
    try:
        yield
    finally:
        with _lock:
            del _heard[threading.get_ident()]
            if not _heard:
                _catching.close()


def repeat(heard: list[Heard]) -> None:
    for kind, message in dict.fromkeys(heard):
        if kind.__module__ == exceptions.__name__:
            exceptions.warn(kind, message)
        else:
            warnings.warn(message, kind, stacklevel=1)


def _catch() -> None:
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if (heard := _heard.get(threading.get_ident())) is None:
            usual(message, category, *place, **more)
        else:
            heard.append((next(filter(_is_importable, category.__mro__)), str(message)))

    _catching.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", UserWarning)  # the caller's filters decide
    warnings.showwarning = show


def _is_importable(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
