"""The results as a Markdown page."""

import platform
import re
from collections.abc import Iterator
from datetime import date
from importlib.metadata import distributions

from pytest_benchmark.plugin import get_cpu_info

from .comparison import Comparison, comparisons, finished
from .contenders import LIBRARIES
from .process import THREADS, python
from .records import FASTEST, OURS, Result, Results

CTRL_C_GOAL = 0.2
PUBLISHED_TOLERANCE = 0.005

Row = dict[str, object]


def duration(seconds: float) -> str:
    for unit, size in [("s", 1), ("ms", 1e-3)]:
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.{3 if seconds < 999 else 6}g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def reason(result: Result) -> str:
    """Why there is no time. Of a traceback, only the error."""
    errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", result.absence, re.MULTILINE)
    return (f"failed: {errors[-1]}" if errors else result.absence.splitlines()[0])[:200]


def table(rows: list[Row]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    cells = ([re.sub(r"([|<\[])", r"\\\1", str(cell)) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def machine() -> str:
    installed = {package.name.lower().replace("_", "-"): package for package in distributions()}
    names = dict.fromkeys(lib.package for lib in LIBRARIES.values() if lib.package != OURS)
    versions = [f"{n} {installed[n].version if n in installed else 'not installed'}" for n in names]
    cpu = get_cpu_info()
    return (
        f"{date.today()}. {cpu.get('brand_raw', platform.machine())} "
        f"(family {cpu.get('family')}, model {cpu.get('model')}), {cpu.get('count')} cores, "
        f"{THREADS} threads. {platform.system()}, Python {platform.python_version()}, "
        f"{', '.join(versions)}."
    )


def _score(result: Result, name: str) -> str:
    score = result.score(name)
    return f"{score:.4f}" if name == "accuracy" else f"{name} {score:.{4 if score < 1 else 7}g}"


def _scores(result: Result) -> str:
    return ", ".join(_score(result, name) for name in result.scores)


def _megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:.1f}"


def _comparison_row(comparison: Comparison) -> Row:
    ours, peer = comparison.ours, comparison.peers[comparison.fastest]
    goals = comparison.job.goals
    named = [name for name in goals if name in comparison.peers and name != comparison.fastest]
    ratios = [f"{comparison.ratio(name):.2f}x {name}" for name in named]
    return {
        "job": comparison.job.name,
        "build": comparison.build,
        "time": duration(ours.time),
        "fastest peer": f"{comparison.fastest} {duration(peer.time)}",
        "ratio": ", ".join([f"{comparison.ratio():.2f}x", *ratios]),
        "goal": ", ".join(f"{goals[name]}x {name}".removesuffix(f" {FASTEST}") for name in goals),
        "accuracy": _scores(ours),
        "peer's": ", ".join(_score(comparison.rival(name), name) for name in ours.scores),
        "peak MB": _megabytes(ours.memory),
        "limit MB": _megabytes(ours.memory_limit),
        "verdict": comparison.verdict(),
    }


def _ctrl_c_rows(results: Results) -> Iterator[Row]:
    for job, build, result in finished(results):
        if job.measure == "interruption":
            yield {
                "job": job.name,
                "build": build,
                "signals": len(result.times),
                "longest wait": duration(max(result.times)),
                "goal": duration(CTRL_C_GOAL),
                "verdict": "met" if max(result.times) <= CTRL_C_GOAL else "**missed**",
            }


def _published_rows(results: Results) -> Iterator[Row]:
    for job, build, result in finished(results):
        if job.published is not None:
            scores, gap = result.scores["accuracy"], result.score("accuracy") - job.published
            slack = max(PUBLISHED_TOLERANCE, max(scores) - min(scores))
            yield {
                "job": job.name,
                "build": build,
                "time": duration(result.time),
                "accuracy": _scores(result),
                "range over seeds": f"{min(scores):.3f} to {max(scores):.3f}" * (len(scores) > 1),
                "published": f"{job.published:.3f}",
                "difference": f"{gap:+.3f}",
                "verdict": "met" if gap >= -slack else "**missed**",
            }


def _contender_rows(results: Results) -> Iterator[Row]:
    for job, contender, result in finished(results):
        if job.peers:
            yield {
                "job": job.name,
                "contender": contender,
                "time": duration(result.time),
                "rounds": len(result.times),
                "accuracy": _scores(result),
                "peak MB": _megabytes(result.memory),
            }


def _absent_rows(results: Results) -> Iterator[Row]:
    for job, entries in results.items():
        reasons = {contender: reason(r) for contender, r in entries.items() if r.absence}
        for text in dict.fromkeys(reasons.values()):
            names = ", ".join(str(contender) for contender in reasons if reasons[contender] == text)
            yield {"job": job.name, "contenders": names, "outcome": text}


def _header(results: Results, scale: float) -> Iterator[str]:
    yield machine()
    if scale != 1:
        yield f"**Run at scale {scale}. Goals and published accuracies are for scale 1.**"
    for build in sorted({build for _, build, _ in finished(results) if build.name == OURS}):
        yield f"```text\n{python('import fastclf; fastclf.show_config()', build.isa)}```"


def markdown(results: Results, scale: float) -> str:
    sections = {
        "Against the fastest peer": map(_comparison_row, comparisons(results)),
        "Ctrl-C": _ctrl_c_rows(results),
        "Published Fashion-MNIST accuracies": _published_rows(results),
        "Skipped, stopped or failed": _absent_rows(results),
        "Every contender": _contender_rows(results),
    }
    blocks = ["# Benchmark results", *_header(results, scale), "![Ratios](ratios.png)"]
    for title, section in sections.items():
        if rows := list(section):
            blocks += [f"## {title}", table(rows)]
    return "\n\n".join(blocks) + "\n"
