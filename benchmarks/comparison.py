"""Sets each fastclf build against the peers and the goals of a job."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .records import FASTEST, OURS, Contender, Job, Result, Results


class Tolerance(NamedTuple):
    better: int  # 1 for higher, -1 for lower, 0 if the scores should be equal
    absolute: float = 0
    relative: float = 0


TOLERANCES = {
    "accuracy": Tolerance(1, absolute=0.003),
    "F1": Tolerance(1, absolute=0.005),
    "log loss": Tolerance(-1, absolute=0.001, relative=0.02),
    "objective": Tolerance(-1, relative=1e-4),
    "value": Tolerance(0, relative=1e-5),
}


def trails(ours: Result, peer: Result, name: str) -> bool:
    """Whether a score is worse than the peer's by more than the tolerance and the seeds' range."""
    better, absolute, relative = TOLERANCES[name]
    ranges = (np.ptp(result.scores[name]) for result in (ours, peer))
    gap = peer.score(name) - ours.score(name)
    slack = max(absolute, relative * abs(peer.score(name)), *ranges)
    return not (better * gap if better else abs(gap)) <= slack  # nan trails


@dataclass
class Comparison:
    job: Job
    build: Contender
    ours: Result
    peers: dict[str, Result]  # those that finished
    outrun: set[str]  # those that were stopped for being slower than another peer

    @property
    def fastest(self) -> str:
        return min(self.peers, key=lambda peer: self.peers[peer].time)

    def ratio(self, peer: str = FASTEST) -> float:
        return self.peers[self.fastest if peer == FASTEST else peer].time / self.ours.time

    def rival(self, score: str) -> Result:
        """The peer that a score is held to."""
        if not self.job.level_with_best:
            return self.peers[self.fastest]
        return max(self.peers.values(), key=lambda r: TOLERANCES[score].better * r.score(score))

    def goals(self) -> dict[str, float]:
        """Those that the peers which finished allow to check."""
        return {k: v for k, v in self.job.goals.items() if k == FASTEST or k in self.peers}

    def worse_scores(self) -> list[str]:
        return [name for name in self.ours.scores if trails(self.ours, self.rival(name), name)]

    def verdict(self) -> str:
        """The goals that were missed, and the peers that were not there."""
        missed = ["speed"] * any(self.ratio(peer) < goal for peer, goal in self.goals().items())
        missed += self.worse_scores()
        if (self.ours.memory or 0) > (self.ours.memory_limit or np.inf):
            missed.append("memory")
        if missed:
            text = f"**missed: {', '.join(missed)}**"
        elif self.job.goals:
            text = "met" if len(self.goals()) == len(self.job.goals) else "not checked"
        else:
            text = "ahead" if self.ratio() >= 1 else "**slower**"
        absent = [peer for peer in self.job.peers if peer not in {*self.peers, *self.outrun}]
        return text + f" (without {', '.join(absent)})" * bool(absent)


def finished(results: Results) -> Iterator[tuple[Job, Contender, Result]]:
    for job, entries in results.items():
        for contender, result in entries.items():
            if not result.absence:
                yield job, contender, result


def comparisons(results: Results) -> Iterator[Comparison]:
    """One for each job and fastclf build that ran beside at least one peer."""
    for job, entries in results.items():
        ran = {contender: result for _, contender, result in finished({job: entries})}
        peers = {peer.name: ran[peer] for peer in ran if peer.name != OURS}
        outrun = {peer.name for peer, result in entries.items() if result.stopped_after}
        for build in ran:
            if build.name == OURS and peers:
                yield Comparison(job, build, ran[build], peers, outrun)
