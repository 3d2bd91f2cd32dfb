from fastclf._core.arrays import Array
from fastclf._core.threads import Job

def add_rows(
    z: Array,
    half_norms: Array,
    y: Array,
    depth: int,
    sums: Array,
    room: Array,
    start: int,
    stop: int,
    job: Job,
) -> float: ...
def make_room(z: Array) -> Array: ...
def multiply_rows(A: Array, B: Array, out: Array, start: int, stop: int) -> None: ...
