"""Command-line options, the list of runs, and the report at the end."""

from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from . import chart, report, store
from .files import own_table
from .jobs import GROUPS, own_jobs
from .process import OUTPUT, Bench, instruction_sets
from .records import OURS, Contender, Job, Results, Supply

SELECTED = pytest.StashKey[dict[str, list[Job]]]()
RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("fastclf benchmarks").addoption
    add("--scale", type=float, default=1.0, help="share of each data set's rows to use")
    add("--isa", default="", help="instruction sets to time fastclf under, such as avx2,avx512")
    add("--folder", type=Path, help="holds Letter, Adult and the other files that are not shipped")
    add("--data", type=Path, metavar="FILE", help="CSV file to use instead of the built-in data")
    add("--target", metavar="COLUMN", help="the column of --data that holds the labels")
    add("--quick", action="store_true", help="stop a peer once it is slower than another")
    add("--keep", action="store_true", help="add to the results of earlier runs")
    add("--output", type=Path, default=OUTPUT, metavar="FOLDER", help="where the results go")


def _check(option: Namespace) -> None:
    if not 0 < option.scale < float("inf"):
        raise ValueError(f"--scale must be above 0, got {option.scale}")
    if (option.data is None) != (option.target is None):
        raise ValueError("--data and --target go together")
    if option.folder and not option.folder.is_dir():
        raise ValueError(f"--folder {option.folder} is not a folder")
    if option.isa and not set(option.isa.split(",")) <= set(known := instruction_sets()):
        raise ValueError(f"--isa is {option.isa}, but this machine runs {','.join(known)}")


def _groups(option: Namespace) -> dict[str, list[Job]]:
    if option.data is None:
        return GROUPS
    data = cache(partial(own_table, option.data, option.target))
    data(Supply(option.scale, option.folder))  # a bad file stops the run here, once
    return {"own": own_jobs(data)}


def _jobs(config: pytest.Config) -> dict[str, Job]:
    return {job.name: job for jobs in config.stash[SELECTED].values() for job in jobs}


def pytest_configure(config: pytest.Config) -> None:
    option, stored = config.option, config.option.output / "results.json"
    try:
        _check(option)
        config.stash[SELECTED] = _groups(option)
        is_kept = option.keep and stored.exists()
        config.stash[RESULTS] = store.load(_jobs(config), option.scale, stored) if is_kept else {}
    except (OSError, ValueError) as error:
        raise pytest.UsageError(error) from error
    for marker in (*GROUPS, "own", "slow"):
        config.addinivalue_line("markers", f"{marker}: a group of benchmark jobs")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    builds = [Contender(OURS, isa) for isa in metafunc.config.option.isa.split(",")]
    runs = [
        pytest.param(
            job.name,  # not the job, because pytest-benchmark saves parameters as JSON
            contender,
            id=f"{job.name}-{contender}",
            marks=[getattr(pytest.mark, group), *[pytest.mark.slow] * job.slow],
        )
        for group, jobs in metafunc.config.stash[SELECTED].items()
        for job in jobs
        for contender in [*builds, *map(Contender, job.peers)]
    ]
    metafunc.parametrize(("job", "contender"), runs, indirect=["job"])


@pytest.fixture
def job(request: pytest.FixtureRequest) -> Job:
    return _jobs(request.config)[request.param]


@pytest.fixture
def results(pytestconfig: pytest.Config) -> Iterator[Results]:
    results, option = pytestconfig.stash[RESULTS], pytestconfig.option
    yield results
    store.save(results, option.scale, option.output / "results.json")


@pytest.fixture(scope="session")
def bench(pytestconfig: pytest.Config) -> Iterator[Bench]:
    # Not pytest's own temporary directories, which keep their gigabytes after the run.
    with TemporaryDirectory() as directory:
        yield Bench(Path(directory), Supply(pytestconfig.option.scale, pytestconfig.option.folder))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    config = terminalreporter.config
    measured, output = config.stash[RESULTS], config.option.output
    if results := {job: measured[job] for job in _jobs(config).values() if measured.get(job)}:
        text = report.markdown(results, config.option.scale)
        (output / "results.md").write_text(text, encoding="utf-8")
        chart.draw(results).savefig(output / "ratios.png", dpi=130)
        terminalreporter.write_line(f"Wrote results.md and ratios.png to {output}")
