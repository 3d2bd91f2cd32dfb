"""Builds an ONNX graph one operator at a time."""

from typing import Any

import numpy as np

import fastclf
from fastclf._core.extras import require

onnx = require("onnx", "onnx")

ML = "ai.onnx.ml"
_VERSIONS = {"": 21, ML: 5}  # the first with TreeEnsemble, which works in float64
_IR_VERSION = 10
_MOST_BYTES = 2**31 - 2**20  # of a protocol buffer


def refusal(what: str) -> ValueError:
    return ValueError(f"to_onnx cannot export {what}.")


class Graph:
    """Values are known by name. Any other operand becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._n_bytes = 0

    def input(self, name: str, dtype: Any, *width: int) -> str:
        self._inputs.append(_declared(name, dtype, width))
        return name

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        if any(name == taken.name for taken in self._inputs):
            raise refusal(f"a column named {name!r}, which is the name of an output")
        self._nodes.append(onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, width))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in operands]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._tensor(value)
        result = f"fastclf/{operator}{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def beside(self, matrices: list[str]) -> str:
        return self("Concat", *matrices, axis=1)

    def finished(self, name: str) -> Any:
        graph = onnx.helper.make_graph(
            self._nodes, name, self._inputs, self._outputs, self._constants
        )
        return onnx.helper.make_model(
            graph,
            opset_imports=[onnx.helper.make_opsetid(*pair) for pair in _VERSIONS.items()],
            ir_version=_IR_VERSION,
            producer_name="fastclf",
            producer_version=fastclf.__version__,
        )

    def _constant(self, value: Any) -> str:
        self._constants.append(self._tensor(np.asarray(value)))
        self._constants[-1].name = f"fastclf/constant{len(self._constants)}"
        return self._constants[-1].name

    def _tensor(self, array: Any) -> Any:
        self._n_bytes += array.nbytes
        if self._n_bytes > _MOST_BYTES:
            raise refusal("a model of more than 2 GB")
        return onnx.numpy_helper.from_array(array)


def _declared(name: str, dtype: Any, width: tuple[int, ...]) -> Any:
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, kind, ["rows", *width])
