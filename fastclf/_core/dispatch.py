"""Picks, among the builds of each kernel, the one for this CPU."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_kernels: list["Kernel"] = []
_chosen: str | None = None


class Kernel:
    """Stands for a compiled module, and loads the chosen build of it on first use."""

    def __init__(self, name: str) -> None:
        self.__name = name
        _kernels.append(self)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        value = getattr(import_module(f"{self.__name}_{instruction_set()}"), attribute)
        setattr(self, attribute, value)
        return value

    def _unload(self) -> None:
        self.__dict__ = {k: v for k, v in vars(self).items() if k.startswith("_")}


@cache
def instruction_sets() -> list[str]:
    """The builds that are installed and that this CPU runs, slowest first."""
    built = [i for i in ("baseline", "avx2", "avx512") if find_spec(f"{__package__}._cpu_{i}")]
    if not built:
        raise ImportError(
            f"fastclf's kernels are not built in {os.path.dirname(os.path.dirname(__file__))}. "
            "A source checkout hides an installed copy: run Python from another folder, or "
            "build in place with `pip install -e .`"
        )
    supported = import_module(f"{__package__}._cpu_{built[0]}").supported()
    return [isa for isa in built if isa in supported]


def instruction_set() -> str:
    """The build in use: FASTCLF_ISA if set, otherwise the fastest."""
    return _chosen or use(os.environ.get("FASTCLF_ISA") or instruction_sets()[-1])


def use(isa: str) -> str:
    """Switch every kernel to one build. Models that have already predicted must be refitted."""
    global _chosen
    if isa not in instruction_sets():
        raise ValueError(f"FASTCLF_ISA is {isa!r}, but this machine runs {instruction_sets()}")
    _chosen = isa
    for kernel in _kernels:
        kernel._unload()
    return isa
