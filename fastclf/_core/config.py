"""What to quote in a bug report or beside a benchmark."""

import platform
from typing import TYPE_CHECKING

import numpy as np

import fastclf
from fastclf._core import dispatch
from fastclf._core.cores import usable_cores

if TYPE_CHECKING:
    from fastclf._core import _cpu
else:
    _cpu = dispatch.Kernel("fastclf._core._cpu")


def show_config() -> None:
    """Print the versions, the instruction set in use and the default number of threads."""
    facts = {
        "fastclf": fastclf.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "instruction set": f"{dispatch.instruction_set()} ({_cpu.vector_bits()}-bit vectors)",
        "available": ", ".join(dispatch.instruction_sets()),
        "threads": usable_cores(),
    }
    for name, value in facts.items():
        print(f"{name + ':':<17}{value}")
