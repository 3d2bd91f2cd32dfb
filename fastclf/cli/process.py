"""Savings that a library must not make, as they hold for the whole process."""

import atexit
import gc
import sys
from typing import Any

from fastclf._core.extras import require


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def prepare_process() -> None:
    # The last collection would visit every module's objects, only to free what ends anyway.
    atexit.register(gc.freeze)
    # pyarrow loads pandas, if it can, the first time that it converts a Python value. That takes
    # as long as reading 80 MB, and no command needs pandas.
    pyarrow, finder = require("pyarrow", "cli"), _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.scalar(0)
    finally:
        sys.meta_path.remove(finder)
