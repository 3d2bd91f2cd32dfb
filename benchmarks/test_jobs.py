"""Runs each contender on each job and hands the times to pytest-benchmark."""

import pytest

from .process import hopeless_after
from .records import OURS


class ReportedTime:
    """A timer that moves only by the times measured in the contender's own process.

    pytest-benchmark thus records the job alone, without start-up, imports or loading of data.
    """

    seconds = 0.0

    @classmethod
    def now(cls):
        return cls.seconds

    @classmethod
    def advance(cls, times):
        cls.seconds += next(times)


@pytest.mark.benchmark(timer=ReportedTime.now)
def test_job(benchmark, job, contender, bench, results, pytestconfig):
    entries = results.setdefault(job, {})
    entries.pop(contender, None)
    is_needed = contender.name in (OURS, *job.goals) or job.level_with_best
    may_stop = pytestconfig.option.quick and not is_needed
    result = bench.measure(job, contender, hopeless_after(entries) if may_stop else 0)
    entries[contender] = result
    if result.absence.startswith("failed"):
        pytest.fail(result.absence, pytrace=False)
    if result.absence:
        pytest.skip(result.absence)
    benchmark.group = job.name
    benchmark.extra_info.update(scores=result.scores, peak_bytes=result.memory)
    benchmark.pedantic(ReportedTime.advance, (iter(result.times),), rounds=len(result.times))
