"""Each job gets a name of its own, and no trace is ever overwritten."""

import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import COLLECTOR, LIBRARY, REPORT, report, run
from unharmed import (
    ACTOR,
    OWN_BLOCKS,
    Paused,
    await_collector,
    exact,
    ledgers,
    names,
    only_message,
    run_both,
    tallies,
)

HOST = socket.gethostname()


def assert_in_order(folder, outputs):
    """The last run has the plain name, and the earlier ones are numbered from 1."""
    await_collector(folder)
    traces = [f"trace.{number}.zst" for number in range(1, len(outputs))] + ["trace.zst"]
    assert sorted(path.name for path in folder.glob("*.zst")) == sorted(traces)
    for trace, stdout in zip(traces, outputs, strict=True):
        exact(folder, stdout, trace=trace)


@pytest.mark.parametrize(
    ("pattern", "env", "name"),
    [
        ("%h-%p-%r-100%%.zst", {"RANK": 7}, "{host}-{pid}-7-100%.zst"),
        ("rank%r", {}, "rank0"),
        ("a b\t'ü'.zst", {}, "a b\t'ü'.zst"),
        ("folder", {}, "folder/trace.zst"),
        ("folder/", {"RANK": 2}, "folder/trace.rank2.zst"),
    ],
)
def test_output_patterns(tmp_path, pattern, env, name):
    (tmp_path / "folder").mkdir()
    with Paused(
        [ACTOR, "wait_here", "blocks=3"], tmp_path, env | {"MEMTRACE_OUTPUT": pattern}
    ) as job:
        stdout, stderr = job.finish()
    assert stderr == ""
    exact(tmp_path, stdout, trace=name.format(host=HOST, pid=job.process.pid))


@pytest.mark.parametrize("output", ["fifo", "link to stdout", "x" * 300, "x/" * 3000], ids=range(4))
def test_what_cannot_be_a_trace_is_refused_and_left_alone(tmp_path, output):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link to stdout").symlink_to("/proc/self/fd/1")
    result = run([ACTOR, "blocks=3"], tmp_path, env={"MEMTRACE_OUTPUT": output})
    assert result.stdout == run([ACTOR, "blocks=3"], tmp_path, traced=False).stdout
    message = only_message(result.stderr)
    cause = "too long" if output[0] == "x" else "not a regular file"
    assert message.startswith("memtrace: not recording, but the program runs on: cannot write")
    assert f"{cause}. Set MEMTRACE_OUTPUT to" in message
    assert names(tmp_path) == ["fifo", "link to stdout"]


def test_reruns_in_a_tight_loop_keep_every_trace(tmp_path):
    script = 'for n in $(seq 25); do LD_PRELOAD=$1 "$0" blocks=$n; done'
    result = run(["sh", "-c", script, ACTOR, LIBRARY], tmp_path, traced=False)
    assert result.stderr == ""
    assert_in_order(tmp_path, result.stdout.splitlines())


def test_reruns_right_after_a_kill_keep_every_trace(tmp_path):
    results = [
        run([ACTOR, f"blocks={5000 * n}", "die"], tmp_path, status=-signal.SIGKILL)
        for n in range(1, 6)
    ]
    assert [result.stderr for result in results] == [""] * 5
    assert_in_order(tmp_path, [result.stdout for result in results])


@pytest.mark.parametrize("trace_is_left", [True, False])
@pytest.mark.parametrize("env", [{}, {"MEMTRACE_SPOOL": "spool"}])
def test_a_leftover_spool_moves_aside_with_its_trace(tmp_path, env, trace_is_left):
    with Paused([ACTOR, "wait_here", "blocks=7", "die"], tmp_path, env) as job:
        job.kill_collector()
        earlier, _ = job.finish(-signal.SIGKILL)
    if not trace_is_left:
        (tmp_path / "trace.zst").unlink()
    exact(tmp_path, run_both([ACTOR, "blocks=8"], tmp_path, env=env))
    assert (tmp_path / "trace.1.zst.live").is_dir()
    exact(tmp_path, earlier, trace="trace.1.zst", complete=trace_is_left or None)


def test_an_empty_leftover_folder_is_reused(tmp_path):
    (tmp_path / "trace.zst.live").mkdir()
    exact(tmp_path, run_both([ACTOR, "blocks=8"], tmp_path))
    assert names(tmp_path) == ["trace.zst"]


@pytest.mark.parametrize("collector_lives", [True, False])
def test_a_running_job_keeps_its_name(tmp_path, collector_lives):
    with Paused([ACTOR, "wait_here", "blocks=7"], tmp_path) as first:
        if not collector_lives:
            first.kill_collector()
        with Paused([ACTOR, "wait_here", "blocks=8"], tmp_path) as second:
            stdout, stderr = second.finish()
        name = f"trace.{HOST}.{second.process.pid}.zst"
        assert name in only_message(stderr)
        exact(tmp_path, stdout, trace=name)
        exact(tmp_path, first.finish()[0])


def test_four_ranks_in_one_folder_write_four_traces(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(
                Paused([ACTOR, "wait_here", f"hold={rank}"], tmp_path, {"RANK": rank})
            )
            for rank in range(4)
        ]
        outputs = [job.finish() for job in jobs]
    assert names(tmp_path) == [f"trace.rank{rank}.zst" for rank in range(4)]
    for rank, (stdout, stderr) in enumerate(outputs):
        assert stderr == ""
        exact(tmp_path, stdout, trace=f"trace.rank{rank}.zst")


@pytest.mark.parametrize("jobs", [40, pytest.param(1000, marks=pytest.mark.full)])
def test_jobs_that_race_for_one_name_never_mix(tmp_path, jobs):
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(lambda n: run([ACTOR, f"hold={n}"], tmp_path), range(jobs)))
    await_collector(tmp_path)
    found = [report(tmp_path, *OWN_BLOCKS, trace=name)["processes"] for name in names(tmp_path)]
    assert [len(processes) for processes in found] == [1] * jobs
    assert tallies(p for (p,) in found) == ledgers("".join(result.stdout for result in results))


def test_a_straggler_leaves_its_ended_jobs_trace_alone(tmp_path):
    variable = run(["printenv", "MEMTRACE_JOB"], tmp_path).stdout.strip()
    await_collector(tmp_path)
    earlier = (tmp_path / "trace.zst").read_bytes()
    result = run([ACTOR, "blocks=3"], tmp_path, env={"MEMTRACE_JOB": variable})
    assert (tmp_path / "trace.zst").read_bytes() == earlier
    exact(tmp_path, result.stdout, trace=only_message(result.stderr).split()[-1])


def test_memtraces_own_tools_never_record_themselves(tmp_path):
    run([ACTOR, "blocks=3"], tmp_path)
    run_both([REPORT, "--json", "trace.zst"], tmp_path)
    run_both([COLLECTOR], tmp_path, status=2)
    assert names(tmp_path) == ["trace.zst"]
