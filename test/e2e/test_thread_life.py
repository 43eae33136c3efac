"""Threads that are short, small, cancelled, or still at work when the process ends."""

import signal

import pytest

from harness import program, run
from unharmed import Paused, ends, exact, run_both, spool_bytes

THREAD_LIFE = program("thread_life")
ENDINGS = {"exit": 3, "quick_exit": 3, "_exit": 3, "abort": -signal.SIGABRT}


def test_10000_threads_that_allocate_in_key_destructors_are_exact_in_a_small_spool(tmp_path):
    command = [THREAD_LIFE, "short_threads=10000"]
    with Paused(command, tmp_path) as job:
        assert 0 < spool_bytes(tmp_path) < 10 << 20  # a chunk for each thread would be 156 MiB
        stdout, stderr = job.finish()
    assert ("paused\n" + stdout, stderr) == (run(command, tmp_path, False, input="").stdout, "")
    exact(tmp_path, stdout)


def test_a_thread_with_the_smallest_stack_may_allocate_and_fork(tmp_path):
    exact(tmp_path, run_both([THREAD_LIFE, "small_stack"], tmp_path))


def test_no_hook_is_a_cancellation_point(tmp_path):
    exact(tmp_path, run_both([THREAD_LIFE, "cancelled"], tmp_path))


def test_the_main_thread_may_leave_first(tmp_path):
    assert ends(exact(tmp_path, run_both([THREAD_LIFE, "main_leaves_first"], tmp_path))) == ["exit"]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("times", [5, pytest.param(200, marks=pytest.mark.full)])
def test_a_process_may_end_while_its_threads_allocate(tmp_path, ending, times):
    command = [THREAD_LIFE, f"end_among_threads={ending}"]
    expected = run(command, tmp_path, traced=False, status=ENDINGS[ending]).stdout
    for _ in range(times):
        result = run(command, tmp_path, status=ENDINGS[ending])
        assert (result.stdout, result.stderr) == (expected, "")
        assert ends(exact(tmp_path, expected)) == ["killed" if ending == "abort" else "exit"]
        (tmp_path / "trace.zst").unlink()
