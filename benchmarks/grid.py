"""Times sampled cells against the fastest peer, and ranks them worst first."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from . import report
from .cells import MODELS, Cell, draw
from .comparison import trails
from .process import OUTPUT, THREADS, Bench, hopeless_after, instruction_sets
from .records import OURS, Contender, Entries, Result, Supply

SHORTEST_BUDGET = 0.5
START_UP_SECONDS = 10


@dataclass
class Outcome:
    cell: Cell
    ours: Result
    peers: Entries

    @property
    def fastest(self) -> Contender | None:
        """The fastest peer that finished or, failing that, one that ran out of time."""
        timed = [peer for peer, result in self.peers.items() if _seconds(result)]
        return min(
            timed, key=lambda p: (not self.peers[p].times, _seconds(self.peers[p])), default=None
        )

    @property
    def ratio(self) -> float | None:
        """A bound if one side ran out of time."""
        peer = self.peers.get(self.fastest)
        if peer and _seconds(self.ours) and (peer.times or self.ours.times):
            return _seconds(peer) / _seconds(self.ours)
        return None

    def row(self) -> report.Row:
        ours, peer = self.ours, self.peers.get(self.fastest, Result())
        bound = "at most " * (not ours.times) + "at least " * (not peer.times)
        is_worse = ours.times and peer.times and trails(ours, peer, "accuracy")
        absent = {OURS: ours, **self.peers}
        notes = [
            f"{name} {report.reason(result)[: None if name == OURS else 60]}"
            for name, result in absent.items()
            if result.absence and not result.stopped_after
        ]
        return {
            "cell": self.cell,
            "ratio": f"{bound}{self.ratio:.2f}x" if self.ratio else "",
            "time": _duration(ours),
            "fastest peer": f"{self.fastest or ''} {_duration(peer)}",
            "accuracy": _accuracy(ours),
            "peer's": _accuracy(peer),
            "notes": "; ".join(["**less accurate**"] * bool(is_worse) + notes),
        }


def _seconds(result: Result) -> float | None:
    return result.time if result.times else result.stopped_after


def _duration(result: Result) -> str:
    seconds = _seconds(result)
    return "over " * (not result.times) + report.duration(seconds) if seconds else ""


def _accuracy(result: Result) -> str:
    return f"{result.score('accuracy'):.4f}" if result.times else ""


def run(cell: Cell, budget: float) -> Outcome:
    job, peers = cell.job(), {}
    with TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), Supply(), cell.threads, START_UP_SECONDS + 4 * budget)
        ours = bench.measure(job, Contender(OURS, cell.isa), budget)
        for peer in map(Contender, job.peers):
            peers[peer] = bench.measure(job, peer, min(budget, hopeless_after(peers) or budget))
    return Outcome(cell, ours, peers)


def summary(outcomes: list[Outcome]) -> str:
    ratios = [outcome.ratio for outcome in outcomes if outcome.ratio]
    mean = f"{geometric_mean(ratios):.2f}x" if ratios else "unknown"
    head = (
        f"Geometric mean {mean} over {len(ratios)} cells, of which {sum(r < 1 for r in ratios)} "
        f"are below 1x. {len(outcomes) - len(ratios)} more have no ratio."
    )
    ranked = sorted(outcomes, key=lambda outcome: outcome.ratio or 0)
    return f"{head}\n\n{report.table([outcome.row() for outcome in ranked])}\n"


def _options() -> tuple[Namespace, list[Cell]]:
    parser = ArgumentParser("python -m benchmarks.grid", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="CELL", help="run these cells instead of a sample")
    add("--seed", type=int, default=0)
    add("--cells", type=int, default=44, help="how many to draw")
    add("--budget", type=float, default=3, help="seconds for one timed call; more allows larger")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--isa", nargs="+", help="by default the two best that this machine runs")
    add("--list", action="store_true", help="print the cells' names and stop")
    add("--output", type=Path, default=OUTPUT / "grid.md", help="where a sample's table goes")
    option, known = parser.parse_args(), instruction_sets()
    if not option.budget >= SHORTEST_BUDGET or option.cells < 1 or option.seed < 0:
        parser.error(f"--budget starts at {SHORTEST_BUDGET}, --cells at 1 and --seed at 0")
    threads, isas = sorted({1, THREADS}), option.isa or known[-2:]
    drawn = islice(draw(option.seed, option.budget, option.models, threads, isas), option.cells)
    try:
        cells = list(map(Cell.named, option.names) if option.names else drawn)
    except ValueError as error:
        parser.error(str(error))
    if unknown := {cell.isa for cell in cells} - set(known):
        parser.error(f"this machine runs {', '.join(known)}, not {', '.join(unknown)}")
    return option, cells


def main() -> None:
    option, cells = _options()
    if option.list:
        print(*cells, sep="\n")
        return
    outcomes = []
    head = f"# Grid\n\n{report.machine()} Seed {option.seed}, budget {option.budget:g} s.\n\n"
    for cell in cells:
        outcomes.append(run(cell, option.budget))
        print(f"{len(outcomes)}/{len(cells)} {cell} {outcomes[-1].row()['ratio']}", flush=True)
        if not option.names:  # after every cell, so that the run can be cut short
            option.output.parent.mkdir(parents=True, exist_ok=True)
            option.output.write_text(head + summary(outcomes), encoding="utf-8")
    print(f"\n{summary(outcomes)}")
    if any(outcome.ours.absence.startswith("failed") for outcome in outcomes):
        raise SystemExit("fastclf failed on a cell")


if __name__ == "__main__":
    main()
