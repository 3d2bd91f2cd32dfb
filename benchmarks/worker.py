"""Measures one contender on one job, in a process that does nothing else."""

import math
import pickle
import re
import signal
import sys
import timeit
from pathlib import Path
from time import perf_counter
from typing import Any

import joblib
import numpy as np

from . import contenders
from .process import Request, python
from .records import Data, Result, Task, Unavailable

MAX_ROUNDS = 5
ROUNDS_BUDGET = 1.0  # seconds after which no further round starts
SHORTEST_ROUND = 0.03
WARM_UP_ROWS = 300
SPARE_BYTES_PER_ROW = 32
INTERRUPT_DELAYS = (0.01, 0.03, 0.1, 0.2, 0.4, 0.8, 1.6)


def _prepare(request: Request, data: Data, seed: int = 0) -> Task:
    return request.job.task(contenders.build(request.job, request.name, seed), data)


def _warm_up(request: Request, data: Data) -> None:
    """Keep lazy imports and the loading of shared libraries out of the time and the memory."""
    _prepare(request, Data(*(part[:WARM_UP_ROWS] for part in data))).run()


def _peak_rss() -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _reset_peak_rss() -> int | None:
    """Lower the high-water mark to the present resident size, which only Linux can do."""
    if sys.platform != "linux":
        return None
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_rss()


def _array_bytes(output: Any) -> int:
    if hasattr(output, "indptr"):
        return output.data.nbytes + output.indices.nbytes + output.indptr.nbytes
    return getattr(output, "nbytes", 0)


def _first_call(request: Request, task: Task, data: Data, result: Result) -> tuple[float, Any]:
    """Memory is read here alone, as later calls reuse the pages that this one freed."""
    resident = _reset_peak_rss()
    # The signal's default action ends the process, even in the middle of a peer's C code.
    signal.setitimer(signal.ITIMER_REAL, request.limit)
    seconds, output = _call(task)
    signal.setitimer(signal.ITIMER_REAL, 0)
    if resident is not None:
        result.memory = max(0, _peak_rss() - resident - _array_bytes(output))
    job = request.job
    if job.memory_goal is not None and isinstance(data.X, np.ndarray) and request.is_ours:
        model = len(pickle.dumps(output)) if job.plus_model else 0
        spare = SPARE_BYTES_PER_ROW * len(data.y)
        result.memory_limit = job.memory_goal * data.X.nbytes + model + spare
    return seconds, output


def _call(task: Task) -> tuple[float, Any]:
    start = perf_counter()
    output = task.run()
    return perf_counter() - start, output


def speed(request: Request, data: Data) -> Result:
    """Time, scores and peak memory. Each round that fits has a new model and seed."""
    _warm_up(request, data)
    result, task = Result(), _prepare(request, data)
    deadline = perf_counter() + ROUNDS_BUDGET
    for seed in range(MAX_ROUNDS):
        if seed and not task.is_fitted:
            task = _prepare(request, data, seed)
        seconds, output = _call(task) if seed else _first_call(request, task, data, result)
        if seconds < SHORTEST_ROUND:
            calls = math.ceil(SHORTEST_ROUND / seconds)
            seconds = timeit.timeit(task.run, number=calls) / calls
        result.times.append(seconds)
        if not (seed and task.is_fitted):
            for name, score in task.score(output).items():
                result.scores.setdefault(name, []).append(float(score))
        if seed + 1 >= request.job.min_rounds and perf_counter() > deadline:
            break
    return result


def interruption(request: Request, data: Data) -> Result:
    """Seconds from a signal to its KeyboardInterrupt, at several points of the job."""
    _warm_up(request, data)
    # The kernel's timer fires on time even while the job holds the GIL; a thread would not.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    result = Result()
    for delay in INTERRUPT_DELAYS:
        task = _prepare(request, data)
        due = perf_counter() + delay
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            task.run()
            signal.setitimer(signal.ITIMER_REAL, 0)
            break
        except KeyboardInterrupt:
            result.times.append(perf_counter() - due)
    if not result.times:
        raise Unavailable("it ended before the first signal")
    return result


def import_time(request: Request, data: None) -> Result:
    """Names load on first use, so ours is timed up to a usable model, and so is scikit-learn."""
    statement = {
        "fastclf": "from fastclf import DecisionTreeClassifier",
        "sklearn": "from sklearn.tree import DecisionTreeClassifier",
        "numpy": "import numpy",
    }[request.name]
    code = f"from time import perf_counter as t; s = t(); {statement}; print(t() - s)"
    return Result([float(python(code)) for _ in range(MAX_ROUNDS)])


MEASURES = {"speed": speed, "interruption": interruption, "import": import_time}


def main(request_file: str) -> None:
    """Replace the pickled request in the file with its result."""
    path = Path(request_file)
    request = pickle.loads(path.read_bytes())
    try:
        contenders.load(request.name)
        data = request.data_file and joblib.load(request.data_file)
        result = MEASURES[request.job.measure](request, data)
    except Unavailable as reason:
        result = Result(absence=f"skipped: {reason}")
    path.write_bytes(pickle.dumps(result))
