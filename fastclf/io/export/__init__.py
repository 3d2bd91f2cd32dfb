"""Exports fitted models to ONNX."""

import os
from typing import Any

import numpy as np

from fastclf._core.transformer import FLOAT_TYPE
from fastclf.io.atomic import replacing


def to_onnx(
    model: Any, path: str | os.PathLike[str] | None = None, *, dtype: Any = np.float64
) -> Any:
    """A fitted model as an `onnx.ModelProto`, which is also written to `path` if that is given.

    It takes linear models, trees, forests, boosting and the MLP, also inside a search, a cost
    wrapper or a pipeline with `TableEncoder`. Anything else is refused by name.

    The input is one matrix "X" of `dtype`. A model with categorical columns has instead a vector
    for each column, under its name, where NaN or "" is a missing value. The outputs are "label"
    and either "probabilities" or "scores".
    """
    from fastclf.io.export.models import exported

    FLOAT_TYPE.check("dtype", dtype, "to_onnx")
    proto = exported(model, np.dtype(dtype))
    if path is not None:
        with replacing(path) as file:
            file.write(proto.SerializeToString())
    return proto
