"""Results as JSON, so that a run can be cut short and a later one can add to it."""

import json
from dataclasses import asdict
from pathlib import Path

from .records import Contender, Job, Result, Results


def save(results: Results, scale: float, path: Path) -> None:
    runs = [
        {"job": job.name, "contender": contender, "result": asdict(result)}
        for job, entries in results.items()
        for contender, result in entries.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"scale": scale, "runs": runs}))


def load(jobs: dict[str, Job], scale: float, path: Path) -> Results:
    stored, results = json.loads(path.read_text()), {}
    if stored["scale"] != scale:
        raise ValueError(f"{path} was measured at scale {stored['scale']}, not {scale}")
    for run in stored["runs"]:
        if run["job"] in jobs:
            entries = results.setdefault(jobs[run["job"]], {})
            entries[Contender(*run["contender"])] = Result(**run["result"])
    return results
