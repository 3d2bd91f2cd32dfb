from fastclf._core.arrays import Array
from fastclf._core.threads import Job
from fastclf.neighbors.indexes import KdTree
from fastclf.neighbors.partition import Partition
from fastclf.neighbors.space import Space, Task

def grow(
    space: Space,
    partition: Partition,
    spare: Array,
    n_nodes: Array,
    max_rows: int,
    min_rows: int,
    job: Job,
    node: int,
) -> None: ...
def locate(
    partition: Partition,
    queries: Array,
    norms: Array | None,
    out: Array,
    max_rows: int,
    start: int,
    stop: int,
) -> None: ...
def fill(index: KdTree, start: int, stop: int, leaves: bool) -> None: ...
def search(index: KdTree, task: Task) -> None: ...
