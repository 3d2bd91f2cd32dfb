"""Turns a model into JSON and a list of arrays, and back. Anything not plain is `{tag: body}`."""

import datetime as dt
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.column import objects
from fastclf._core.matrix import Csr, as_csr
from fastclf.io import classes
from fastclf.io.container import dtype_of

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_TIMES: dict[str, Any] = {kind.__name__: kind for kind in (dt.datetime, dt.date)}
_TYPES: dict[str, type] = {"float": float, "float32": np.float32, "float64": np.float64}
_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.SFC64)
}
_LONGEST_RANGE = 10**7


@dataclass
class Encoder:
    arrays: list[Array] = field(default_factory=list)

    def encode(self, value: Any, place: str) -> Any:
        """`place` says where in the model the value is, for an error."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.encode(item, place) for item in value]
        tag, body = self._tagged(value, place)
        return {tag: body}

    def _tagged(self, value: Any, place: str) -> tuple[str, Any]:
        kind = type(value)
        if name := classes.name_of(kind):
            state = _state_of(value).items()
            return "object", [name, {k: self.encode(v, f"{place}.{k}") for k, v in state}]
        if name := classes.name_of(value):
            return "function", name
        if type(value) is np.ndarray and value.dtype.kind not in "OT":
            self.arrays.append(value)
            return "array", len(self.arrays) - 1
        if (parts := _parts(value)) is None:
            raise TypeError(
                f"{place} is a {kind.__module__}.{kind.__name__}, which a model file cannot hold. "
                "It takes fastclf's own estimators and plain values, but no code."
            )
        return parts[0], self.encode(parts[1], place)


def _state_of(value: Any) -> dict[str, Any]:
    state = value._asdict() if hasattr(value, "_asdict") else value.__getstate__() or {}
    derived = {k for k in state if isinstance(getattr(type(value), k, None), cached_property)}
    return {key: item for key, item in state.items() if key not in derived}


def _parts(value: Any) -> tuple[str, Any] | None:
    """The tag, and the value in simpler terms."""
    kind = type(value)
    if kind in _COLLECTIONS.values():
        return kind.__name__, list(value) if kind is tuple else sorted(value, key=repr)
    if hasattr(value, "tocsr"):
        return "sparse", as_csr(value)
    if isinstance(value, Mapping):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, np.ma.MaskedArray):
        return "masked", [np.asarray(value.data), np.ma.getmaskarray(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return "objects", [list(value.shape), value.ravel().tolist()]
    if isinstance(value, (np.str_, np.bytes_, os.PathLike)):
        return "plain", os.fspath(value) if isinstance(value, os.PathLike) else value.item()
    if isinstance(value, np.generic):
        return "scalar", np.array(value)
    if hasattr(kind, "__array__"):  # such as a series of column names, or a memory map
        return "plain", np.asarray(value)
    if kind is range:
        return "range", [value.start, value.stop, value.step]
    if kind is bytes:
        return "bytes", value.hex()
    if kind in _TIMES.values():
        return kind.__name__, value.isoformat()
    if isinstance(value, np.dtype):
        return "dtype", value.str
    if kind is type and value in _TYPES.values():
        return "type", value.__name__
    if kind is np.random.RandomState:
        return "RandomState", value.get_state(legacy=False)
    if kind is np.random.Generator:
        return "Generator", value.bit_generator.state
    return None


@dataclass
class Decoder:
    arrays: dict[int, Array]

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [self.decode(item) for item in value]
        if type(value) is not dict:
            return value
        ((tag, body),) = value.items()
        if tag == "array":
            return self.arrays.pop(body)  # each once, so that a small file makes a small model
        if tag == "object":
            name, state = body
            return _instance(classes.by_name(name), {k: self.decode(v) for k, v in state.items()})
        return _BUILDERS[tag](self.decode(body))


def _instance(kind: Any, state: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**state)
    own = {*getattr(kind, "__dataclass_fields__", ()), "_sklearn_output_config"}
    for key in state:
        # Otherwise a file could switch off the checks that follow.
        if key not in own and hasattr(kind, key):
            raise ValueError(f"{key!r} is not part of the state of a {kind.__name__}")
    made = object.__new__(kind)
    if hasattr(made, "__setstate__"):
        made.__setstate__(state)
        if "_cache" in state:
            made._check_params()
    else:
        vars(made).update(state)
    return made


def _range(body: list[int]) -> range:
    if len(made := range(*body)) > _LONGEST_RANGE:
        raise ValueError("a range is too long")
    return made


def _sparse(matrix: Csr) -> Any:
    from scipy.sparse import csr_matrix

    Csr.check(matrix, "a sparse matrix", matrix.shape[1])
    return csr_matrix(matrix.to_scipy())


def _bit_generator(state: dict[str, Any]) -> Any:
    if not 0 <= state["state"].get("pos", 0) <= 624:  # numpy would read there unchecked
        raise ValueError("a random state is out of range")
    made: Any = _GENERATORS[state["bit_generator"]](0)
    made.state = state
    return made


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **_COLLECTIONS,
    **{name: kind.fromisoformat for name, kind in _TIMES.items()},
    "Generator": lambda state: np.random.Generator(_bit_generator(state)),
    "RandomState": lambda state: np.random.RandomState(_bit_generator(state)),
    "bytes": bytes.fromhex,
    "dict": dict,
    "dtype": dtype_of,
    "float": float,
    "function": classes.by_name,
    "masked": lambda body: np.ma.MaskedArray(body[0], body[1]),
    "objects": lambda body: objects(list(body[1])).reshape(body[0]),
    "plain": lambda value: value,
    "range": _range,
    "scalar": lambda array: array[()],
    "sparse": _sparse,
    "type": _TYPES.__getitem__,
}
