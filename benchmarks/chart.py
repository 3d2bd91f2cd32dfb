"""The ratios as a bar chart."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .comparison import Comparison, comparisons
from .records import Results


def _goal(comparison: Comparison) -> float:
    """The ratio to the fastest peer at which every goal of the job is met."""
    goals = comparison.goals().items()
    needed = [goal * comparison.ratio() / comparison.ratio(peer) for peer, goal in goals]
    return max(needed, default=np.nan)


def _draw_bars(axes: Axes, bars: list[Comparison], jobs: list[str]) -> None:
    builds = list(dict.fromkeys(bar.build for bar in bars))
    height = 0.8 / len(builds)
    for index, build in enumerate(builds):
        own = [bar for bar in bars if bar.build == build]
        rows = [jobs.index(bar.job.name) - 0.4 + height * (index + 0.5) for bar in own]
        ratios = np.array([bar.ratio() for bar in own])
        # Bars start at 1, so that a loss points left.
        drawn = axes.barh(rows, ratios - 1, height, left=1, label=str(build))
        axes.bar_label(drawn, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    rows = [jobs.index(bar.job.name) for bar in bars]
    axes.scatter([_goal(bar) for bar in bars], rows, 160, "black", marker="|", label="goal")


def draw(results: Results) -> Figure:
    bars = list(comparisons(results))
    jobs = list(dict.fromkeys(bar.job.name for bar in bars))
    figure = Figure((9, 1.5 + 0.14 * len(jobs) + 0.1 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.axvline(1, color="grey", linewidth=1)
    if bars:
        _draw_bars(axes, bars, jobs)
        axes.set_ylim(len(jobs) - 0.4, -0.6)
        figure.legend(loc="outside upper right", ncols=4, frameon=False)
    axes.set_yticks(range(len(jobs)), jobs, fontsize=9)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("fastest peer's time over fastclf's (above 1x, fastclf is faster)")
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
