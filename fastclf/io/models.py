"""Saves and loads models, without pickle."""

import os
from typing import Any

import fastclf
from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator
from fastclf.io import container
from fastclf.io.atomic import replacing
from fastclf.io.values import Decoder, Encoder


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, transformer or pipeline to one file. A failure keeps the old file."""
    if not isinstance(model, Estimator):
        raise TypeError(f"save takes a fastclf estimator and then a path, not {type(model)}.")
    encoder = Encoder()
    encoded = encoder.encode(model, type(model).__name__)
    _rebuilt(encoded, encoder.arrays)  # never write what could not be loaded
    with replacing(path) as file:
        container.write(file, {"fastclf": fastclf.__version__, "model": encoded}, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file that `save` wrote. It is checked, and no code in it is run."""
    with open(path, "rb") as file:
        try:
            header, arrays = container.read(file)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}.") from None
    try:
        return _rebuilt(header["model"], arrays)
    except MemoryError:
        raise
    except Exception as error:  # whatever numpy or a check makes of values that do not fit
        raise ValueError(f"{os.fspath(path)} cannot be loaded: {error}") from None


def _rebuilt(encoded: Any, arrays: list[Array]) -> Estimator:
    model = Decoder(dict(enumerate(arrays))).decode(encoded)
    if not isinstance(model, Estimator):
        raise TypeError("it holds no estimator")
    return model
