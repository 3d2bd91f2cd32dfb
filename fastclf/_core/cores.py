"""How many threads `n_jobs` means."""

import math
import os
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are every usable core, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, usable_cores() + 1 + int(n_jobs or -1))


def usable_cores() -> int:
    """The least of CPU affinity, cgroup quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP allows a list, with one count per level of nesting.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = (cores or 1, _cgroup_quota(), int(requested) if requested.isdecimal() else 0)
    return min(limit for limit in limits if limit)


@cache
def _cgroup_quota() -> int:
    """The tightest quota, in cores, on this process's cgroup or above it; 0 if there is none."""
    quotas = []
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for folder in (_CGROUPS / controllers / f for f in (relative, *relative.parents)):
            # Version 2 has one file, version 1 two. Without a quota they say "max" and -1.
            files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            words = " ".join(_read(folder / name) for name in files).split()
            if words and words[0].isdecimal():
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=0)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
