from fastclf._core.arrays import Array

def tally(block: tuple[Array, Array, Array], totals: Array) -> None: ...
def relabel(block: tuple[Array, Array, Array], new_columns: Array) -> None: ...
def weigh(
    block: tuple[Array, Array, Array],
    weighting: tuple[bool, bool, int],
    idf: Array | None,
    values: Array,
    columns: Array,
    offset: int,
) -> None: ...
