"""Imports that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or one line on how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(f'This needs {error.name}: pip install "fastclf[{extra}]"') from None
