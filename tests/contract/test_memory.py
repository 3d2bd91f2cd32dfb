"""When memory runs out, a call raises MemoryError and the process lives on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import resource, threading, warnings
import numpy as np
from models import CLASSIFIERS, blobs
from fastclf._core.estimator import clone
from fastclf._core.threads import Job

# numpy 2.4 crashes by itself if a ufunc's buffer is refused (npyiter_allocate_buffers raises
# without the GIL). So every thread gets buffers of 2 kB, and the heap gets holes of 4 kB for them.
meeting = threading.Barrier(2)
Job(2).map(lambda _: (meeting.wait(), np.setbufsize(256)), range(2), 1e12)
np.setbufsize(256)
walls = [bytearray(4096) for _ in range(8000)][::2]

warnings.simplefilter("ignore")
X, y = blobs(3000, 200)
n_refused = 0
for model in CLASSIFIERS:
    short = {"max_iter": 2} if hasattr(model, "max_iter") else {}
    model = clone(model).set_params(n_jobs=2, **short)
    model.fit(X[:1000], y[:1000]).predict(X)  # loads the kernels and starts the threads
    for spare in 0, 2**16, 2**18, 2**20, 2**21, 2**22:
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
        try:
            model.fit(X, y).predict(X)
        except MemoryError:
            n_refused += 1
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        assert len(model.predict(X[:5])) == 5
print(n_refused)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer reserves terabytes")
def test_under_a_memory_cap():
    # Otherwise glibc serves most requests from address space that it already holds.
    lean = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "16384"}
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(__file__).parent.parent,
        env=os.environ | lean,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr[-2000:]
    assert int(run.stdout) > 10
