"""Files: tables in, models and predictions out."""

from fastclf.io.export import to_onnx
from fastclf.io.models import load, save
from fastclf.io.predictions import write_predictions
from fastclf.io.streaming import fit_stream
from fastclf.io.tables import iter_batches, read_table

__all__ = [
    "fit_stream",
    "iter_batches",
    "load",
    "read_table",
    "save",
    "to_onnx",
    "write_predictions",
]
