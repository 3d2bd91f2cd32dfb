"""Runs each contender in a fresh interpreter, with the same threads and BLAS settings."""

import os
import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import joblib

from .records import OURS, Contender, Entries, Job, Result, Source, Supply, Unavailable

CHECKOUT = Path(__file__).parent.parent
OUTPUT = Path(__file__).parent / "results"
THREADS = joblib.cpu_count()
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
# These would hold the peers' BLAS to kernels for another CPU.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Request(NamedTuple):
    job: Job
    name: str
    data_file: Path | None
    limit: float  # seconds for the timed call, or 0 for no limit

    @property
    def is_ours(self) -> bool:
        return self.name == OURS


def python(code: str, isa: str = "", threads: int = THREADS, timeout: float | None = None) -> str:
    """Run code and return what it prints."""
    env = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    env |= dict.fromkeys(THREAD_VARIABLES, str(threads))
    if isa:
        env["FASTCLF_ISA"] = isa
    if threads < THREADS and sys.platform == "linux":
        # oneDAL's threads follow none of the variables.
        cores = sorted(os.sched_getaffinity(0))[:threads]
        code = f"import os; os.sched_setaffinity(0, {cores});{code}"
    # The checkout goes last on the path, so that it does not shadow an installed fastclf.
    command = [sys.executable, "-P", "-c", f"import sys; sys.path.append({str(CHECKOUT)!r});{code}"]
    return subprocess.run(
        command, env=env, timeout=timeout, check=True, capture_output=True, text=True
    ).stdout


def instruction_sets() -> list[str]:
    """Those that fastclf is built for and this CPU runs, slowest first."""
    return python("from fastclf._core.dispatch import *; print(*instruction_sets())").split()


def hopeless_after(entries: Entries) -> float:
    """Seconds after which a further peer is clearly not the fastest; 0 until one has finished."""
    times = [r.time for contender, r in entries.items() if r.times and contender.name != OURS]
    return 0.2 + 1.3 * min(times) if times else 0


@dataclass
class Bench:
    """Measures contenders, on data that is made once and kept in `scratch`."""

    scratch: Path
    supply: Supply
    threads: int = THREADS
    timeout: float | None = None  # for a whole process, with its untimed work
    _files: dict[str, Path] = field(default_factory=dict)

    def measure(self, job: Job, contender: Contender, limit: float = 0) -> Result:
        """A crash is returned as an absence that starts with "failed"."""
        path = self.scratch / "request.pickle"
        try:
            data_file = job.data and self._data_file(job.data)
            # Without its data function, the job does not pull scikit-learn into every process.
            request = Request(replace(job, data=None), contender.name, data_file, limit)
            path.write_bytes(pickle.dumps(request))
            code = f"from benchmarks.worker import main; main({str(path)!r})"
            python(code, contender.isa, self.threads, self.timeout)
        except Unavailable as reason:
            return Result(absence=f"skipped: {reason}")
        except subprocess.TimeoutExpired:
            return Result(absence=f"stopped: over {self.timeout:g} s with its untimed work")
        except subprocess.CalledProcessError as error:
            if limit and error.returncode == -signal.SIGALRM:
                return Result(absence=f"stopped: over {limit:.3g} s", stopped_after=limit)
            return Result(absence=f"failed: {error.stderr.strip() or f'exit {error.returncode}'}")
        return pickle.loads(path.read_bytes())

    def _data_file(self, source: Source) -> Path:
        key = repr(source)  # the same for equal partials
        if key not in self._files:
            path = self.scratch / f"{len(self._files)}.joblib"
            joblib.dump(source(self.supply), path)
            self._files[key] = path
        return self._files[key]
