"""--max-peak passes only on proof. test_untraced.py has the processes that were not traced."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import (
    LIBRARY,
    PREFIX,
    ROOT,
    collector_pid,
    environment,
    program,
    report,
    run,
    run_report,
    wait_until,
)
from ranks import slurm, task
from samples import scripted
from unharmed import under_strace
from views import words_of

pytestmark = pytest.mark.tools

MIB = 1 << 20
UNPROVEN = 4


def gate(folder, limit, *options, status=UNPROVEN, trace="trace.zst"):
    said = run_report(folder, "--max-peak", limit, *options, trace, status=status).stderr
    assert ("stayed within the limit" in said) == (status == 0) or trace == "."
    return words_of(said)


def test_lost_events(tmp_path):
    command = ["sh", "-c", 'ulimit -f 400; exec "$@"', "sh", "env", f"LD_PRELOAD={LIBRARY}"]
    script = [program("scripted_calls"), "churn", 2_000_000, "keep", 90 * MIB]
    run([*command, *script], tmp_path, traced=False)

    assert "run the job again" in gate(tmp_path, "host=80M")
    gate(tmp_path, "resident=1G")
    gate(tmp_path, "host=1K", status=3)


def test_a_cut_trace_and_a_damaged_one(tmp_path):
    scripted(tmp_path, "churn", 300_000)
    gate(tmp_path, "host=1G", status=0)
    (tmp_path / "cut.zst").write_bytes((tmp_path / "trace.zst").read_bytes()[:-1])
    gate(tmp_path, "host=1G", trace="cut.zst")
    data = bytearray((tmp_path / "trace.zst").read_bytes())
    data[len(data) // 2] ^= 0xFF
    (tmp_path / "trace.zst").write_bytes(data)
    gate(tmp_path, "host=1G")


def test_a_stop_proves_only_the_steps_before_it(tmp_path):
    scripted(tmp_path, "steps", 5, "keep", 90 * MIB, MEMTRACE_MAX_STEPS="2")

    assert "MEMTRACE_MAX_STEPS" in gate(tmp_path, "host=5M")
    gate(tmp_path, "host=5M", "--steps", "0:2", status=0)
    gate(tmp_path, "host=5M", "--steps", "0:3")


def test_a_wrapped_ring_proves_the_whole_run_but_not_its_first_steps(tmp_path):
    script = ["steps", 3, "churn", 3_000_000, "steps", 3]
    scripted(tmp_path, *script, MEMTRACE_MAX_SIZE="512K")

    assert report(tmp_path)["processes"][0]["wrapped"]
    gate(tmp_path, "host=1G", status=0)
    assert "MEMTRACE_MAX_SIZE" in gate(tmp_path, "host=1G", "--steps", "0:5")
    gate(tmp_path, "host=1G", "--min-size", "1K")


def test_a_running_job_and_then_a_killed_one(tmp_path):
    command = [program("scripted_calls"), "keep", "1000", "sleep", "100000"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as job:
        try:
            wait_until(
                lambda: (
                    (tmp_path / "trace.zst").exists() and report(tmp_path)["job"]["peak_pss_bytes"]
                )
            )
            assert "is still running" in gate(tmp_path, "host=1G")
        finally:
            job.kill()
    gate(tmp_path, "host=1G", status=0)
    assert "after its RAM was last measured" in gate(tmp_path, "resident=1G")


def test_a_killed_collector_sampled_no_more(tmp_path):
    script = "import sys; print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment(), **pipes
    ) as job:
        job.stdout.readline()
        wait_until(lambda: report(tmp_path)["job"]["peak_pss_bytes"])
        os.kill(collector_pid(tmp_path), signal.SIGKILL)
    gate(tmp_path, "host=1G", status=0)
    assert "RAM was not measured" in gate(tmp_path, "resident=1G")


def test_it_waits_for_a_helper_that_outlives_the_job(tmp_path):
    run(["sh", "-c", "sleep 0.3 >/dev/null 2>&1 &"], tmp_path)
    gate(tmp_path, "host=1G", status=0)


def test_a_bypassed_malloc_leaves_only_real_memory(tmp_path):
    preload = f"libjemalloc.so.2 {LIBRARY}"
    run([program("scripted_calls"), "keep", 90 * MIB], tmp_path, env={"LD_PRELOAD": preload})

    gate(tmp_path, "host=50M")
    gate(tmp_path, "resident=1G", status=0)


def test_a_missing_rank(tmp_path):
    task(tmp_path, slurm(0, 2), f"keep {MIB}")

    gate(tmp_path, "host=1G", trace=".")
    assert "1 of the run's 2 ranks" in gate(tmp_path, "host=1G", trace="trace.rank0.zst")
    gate(tmp_path, "host=1G", "--rank", 0, trace="trace.rank0.zst", status=0)


def test_of_several_runs_the_worst_decides(tmp_path):
    scripted(tmp_path, "steps", 5, MEMTRACE_OUTPUT="trace.a.zst")
    gate(tmp_path, "host=5M", trace=".", status=0)
    (tmp_path / "trace.b.zst").write_bytes((tmp_path / "trace.a.zst").read_bytes()[:60])
    assert "cannot be read" in gate(tmp_path, "host=5M", trace=".")
    scripted(tmp_path, "steps", 5, MEMTRACE_OUTPUT="trace.c.zst", MEMTRACE_MAX_STEPS="2")
    scripted(tmp_path, "keep", 9 * MIB, MEMTRACE_OUTPUT="trace.d.zst")
    gate(tmp_path, "host=5M", trace=".", status=3)


def test_an_older_trace_that_went_on_to_an_unknown_program(tmp_path):
    shutil.copy(ROOT / "test/traces/endings/exec.zst", tmp_path / "trace.zst")
    assert "was not recorded" in gate(tmp_path, "host=1G")


def test_a_sweep_verifies_nothing_on_an_incomplete_trace(tmp_path):
    script = (
        f"{program('static_holder')} touch 48; exec {program('scripted_calls')} keep {{}}000000"
    )
    options = ["--json", "--verify", "--values", "2,4,8", "--space", "host", "--limit", "20M"]
    command = [PREFIX / "bin/memtrace", "sweep", *options, "--", "sh", "-c", script]
    result = json.loads(run(command, tmp_path, traced=False, status=UNPROVEN).stdout)

    assert result["verified"] is False
    assert {row["fits"] for row in result["runs"]} == {None}


MEETING_PEAKS = """
import multiprocessing, os, time
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
def work():
    barrier.wait()
    wait_for("stopped")
    block = b"x" * (40 << 20)
    barrier.wait()
    del block
    barrier.wait()
    wait_for("resumed")
context = multiprocessing.get_context("fork")
barrier = context.Barrier(4)
workers = [context.Process(target=work) for _ in range(3)]
[worker.start() for worker in workers]
barrier.wait()
os.symlink(f"/proc/{workers[1].pid}", "ready")
barrier.wait()
barrier.wait()
open("done", "w").close()
[worker.join() for worker in workers]
"""


def stop_at_once(collector, worker):
    os.kill(collector, signal.SIGSTOP)


def stop_amid_a_reading(collector, worker):
    """Stop the collector when it has read the counters of some workers, but not of all."""
    inject = ["-P", worker / "status", "-e", "inject=openat:signal=STOP:when=1", "-p", collector]
    command = [str(part) for part in under_strace(*inject)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert any("stopped by SIGSTOP" in line for line in tracer.stderr)
        tracer.terminate()


@pytest.mark.parametrize("stop", [stop_at_once, stop_amid_a_reading])
def test_peaks_that_met_between_two_samples(tmp_path, stop):
    """Three workers hold 40 MiB each at once, while the collector is stopped."""
    command = [sys.executable, "-c", MEETING_PEAKS]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()):
        try:
            wait_until((tmp_path / "ready").exists)
            collector = collector_pid(tmp_path)
            try:
                stop(collector, (tmp_path / "ready").readlink())
                (tmp_path / "stopped").touch()
                wait_until((tmp_path / "done").exists)
            finally:
                os.kill(collector, signal.SIGCONT)
            report(tmp_path, complete=None)
        finally:
            (tmp_path / "stopped").touch()
            (tmp_path / "resumed").touch()

    assert "Between two measurements" in gate(tmp_path, "resident=115M")
    gate(tmp_path, "resident=200M", status=0)
