"""The one array type of annotations. Docstrings give dtypes and shapes where they matter."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
