import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from fastclf._core import cores, pool
from fastclf._core.threads import Job, for_rows

LONG = 1e12


@pytest.mark.parametrize("work", [0, 1e6, LONG])
def test_results_come_in_the_order_of_the_items(work):
    assert Job(3).map(lambda i: i * i, range(50), work) == [i * i for i in range(50)]


@pytest.mark.parametrize("work", [1e6, LONG])
def test_tasks_run_at_the_same_time(work):
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(Job(3).map(lambda _: meeting.wait(), range(3), work)) == [0, 1, 2]


@pytest.mark.parametrize("work", [1e6, LONG])
def test_the_caller_finishes_a_job_whose_threads_are_refused(work, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(pool, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert Job(3).map(lambda i: i * i, range(50), work) == [i * i for i in range(50)]
    assert pool._idle == []


@pytest.mark.parametrize("work", [1e6, LONG])
def test_jobs_in_a_row_reuse_the_same_threads(work):
    def count():
        return sum(thread.name == "fastclf" for thread in threading.enumerate())

    Job(3).map(abs, range(4), work)
    before = count()
    for _ in range(500):
        Job(3).map(abs, range(4), work)
    assert count() == before


def test_jobs_run_after_the_main_thread_has_ended():
    script = """
import threading
from fastclf._core.threads import Job

def late():
    threading.main_thread().join()
    print(Job(2).map(abs, [-1, -2], 1e12))

threading.Thread(target=late).start()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert run.stdout.strip() == "[1, 2]", run.stderr


def test_small_jobs_stay_on_the_calling_thread():
    assert set(Job(4).map(lambda _: threading.get_ident(), range(8), 10)) == {threading.get_ident()}


def test_nested_jobs_share_the_threads():
    def inner_threads(_):
        return Job(64).n_threads

    assert Job(4).map(inner_threads, range(2), LONG) == [2, 2]
    assert Job(4).map(inner_threads, range(5), LONG) == [1] * 5
    assert Job(64).n_threads == 64


def test_the_first_items_error_is_raised():
    def fail(i):
        time.sleep(0.05 if i == 0 else 0)
        raise ValueError(f"item {i}")

    with pytest.raises(ValueError, match="item 0"):
        Job(2).map(fail, range(10), LONG)


def test_an_error_in_a_nested_job_spares_the_outer_one():
    def task(i):
        try:
            return Job(2).run(lambda: 1 // i, LONG)
        except ZeroDivisionError:
            return None

    assert Job(2).map(task, [0, 1, 1], LONG) == [None, 1, 1]


def test_ctrl_c_reaches_nested_tasks_and_waits_for_them():
    ended = []

    def spin(_):
        job = Job(1)
        os.kill(os.getpid(), signal.SIGINT)
        deadline = time.monotonic() + 20  # to fail instead of hanging
        while not job.stop[0] and time.monotonic() < deadline:
            time.sleep(0.001)
        ended.append(bool(job.stop[0]))

    with pytest.raises(KeyboardInterrupt):
        Job(1).map(spin, range(5), LONG)
    assert ended == [True]


def test_chunks_cover_the_rows_alike_for_any_thread_count():
    one, three = (for_rows(lambda *span: span, 100_003, 500, n) for n in (1, 3))
    assert one == three
    assert [start for start, _ in one] + [100_003] == [0] + [stop for _, stop in one]


def test_a_progress_bar_counts_to_its_total(capsys):
    with Job(2, "counting", 20) as job:
        job.map(lambda _: job.advance(2), range(10), LONG)
    assert "counting: 100%" in capsys.readouterr().err


def test_omp_num_threads_limits_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert [cores.thread_count(n) for n in (None, -1, -2, 3)] == [1, 1, 1, 3]


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 0),
        (
            "3:memory:/x\n2:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
    ],
)
def test_cgroup_quotas(tmp_path, monkeypatch, membership, files, quota):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    assert cores._cgroup_quota.__wrapped__() == quota
