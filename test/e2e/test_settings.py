"""The MEMTRACE_ variables, and the ranks that launchers give."""

import json
import os
import pty
import subprocess

import pytest

from harness import environment, report, run
from unharmed import (
    ACTOR,
    MORE_THAN_THE_SPOOL,
    OWN_BLOCKS,
    Paused,
    await_collector,
    ends,
    exact,
    names,
    only_message,
    preloading,
    run_both,
    spool_bytes,
    tally,
    under_strace,
    with_library,
)


def tensorflow(kind, index, chiefs=0):
    cluster = {"worker": ["a:1", "b:1", "c:1"], "chief": ["d,]}:1"] * chiefs}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"index": index, "type": kind}})}


# From the innermost launcher to the outermost.
LAUNCHERS = [
    {"RANK": 11},
    {"OMPI_COMM_WORLD_RANK": 12},
    {"PMI_RANK": 13},
    {"PMI_ID": 14, "PMI_PORT": "node:1"},
    tensorflow("worker", 14, chiefs=1),
    {"SLURM_PROCID": 16, "SLURM_STEP_ID": 0},
]


def stderr_on_a_terminal(folder, *arguments, **env):
    controller, terminal = pty.openpty()
    options = {"cwd": folder, "env": environment(**env), "stdout": subprocess.DEVNULL}
    subprocess.run([ACTOR, *arguments], stderr=terminal, check=True, **options)
    os.write(terminal, b"end")
    text = b""
    while not text.endswith(b"end"):
        text += os.read(controller, 4096)
    os.close(terminal)
    os.close(controller)
    return text.decode().removesuffix("end")


@pytest.mark.parametrize("last_step", [["steps=9"], ["steps=3", "end_step", "blocks=50"]])
def test_max_steps_records_that_many_and_lets_the_program_run_on(tmp_path, last_step):
    command = [ACTOR, "hold=1", "is_recording", *last_step, "is_recording", "child=5"]
    result = run(command, tmp_path, env={"MEMTRACE_MAX_STEPS": 3})
    assert result.stdout.startswith("recording 1\nrecording 0\n")
    assert "3 steps" in only_message(result.stderr)
    assert names(tmp_path) == ["trace.zst"]

    expected = run([ACTOR, "hold=1", "steps=3"], tmp_path, traced=False).stdout
    (process,) = exact(tmp_path, expected)
    assert (process["end"], process["step_count"], process["lost_events"]) == ("stopped", 3, 0)


@pytest.mark.parametrize("limit", [4, "none"])
def test_max_steps_that_is_not_reached_changes_nothing(tmp_path, limit):
    stdout = run_both([ACTOR, "steps=4"], tmp_path, env={"MEMTRACE_MAX_STEPS": limit})
    assert ends(exact(tmp_path, stdout)) == ["exit"]


def test_max_steps_also_stops_the_workers(tmp_path):
    command = [ACTOR, *[f"worker={MORE_THAN_THE_SPOOL}"] * 2, "steps=5"]
    only_message(run(command, tmp_path, env={"MEMTRACE_MAX_STEPS": 2}).stderr)
    await_collector(tmp_path)
    processes = report(tmp_path, *OWN_BLOCKS)["processes"]
    assert ends(processes) == ["stopped"] * 3
    assert all(0 < tally(process)[0] < 1000 for process in processes)


def test_max_steps_counts_each_process_apart(tmp_path):
    command = ["sh", "-c", '"$0" steps=5; "$0" steps=5', ACTOR]
    run_both(command, tmp_path, env={"MEMTRACE_MAX_STEPS": 2, "MEMTRACE_QUIET": 1})
    steps = [process["step_count"] for process in report(tmp_path)["processes"]]
    assert [count for count in steps if count] == [2, 2]


@pytest.mark.parametrize("value", ["1", "yes", "TRUE"])
def test_disable_records_nothing(tmp_path, value):
    command = [ACTOR, "is_recording", "steps=2", "threads=2", "child=3"]
    run_both(command, tmp_path, env={"MEMTRACE_DISABLE": value, "MEMTRACE_MAX_SIZE": "bad"})
    assert names(tmp_path) == []


@pytest.mark.parametrize("value", ["", "0", "no", "Off", "false"])
def test_disable_can_be_switched_off(tmp_path, value):
    exact(tmp_path, run_both([ACTOR, "blocks=3"], tmp_path, env={"MEMTRACE_DISABLE": value}))


def test_disable_leaves_one_branch_out_of_a_job(tmp_path):
    script = 'MEMTRACE_DISABLE=1 "$0" blocks=5 child=5 >/dev/null; "$0" blocks=6'
    exact(tmp_path, run_both(["sh", "-c", script, ACTOR], tmp_path))


def test_a_terminal_is_told_where_the_traces_are(tmp_path):
    assert f"wrote {tmp_path}/trace.zst" in only_message(stderr_on_a_terminal(tmp_path))
    assert f"earlier trace to {tmp_path}/trace.1.zst" in stderr_on_a_terminal(tmp_path)


def test_quiet_prints_nothing_but_errors(tmp_path):
    (tmp_path / "trace.zst").touch()
    assert stderr_on_a_terminal(tmp_path, "steps=2", MEMTRACE_QUIET=1, MEMTRACE_MAX_STEPS=1) == ""
    stderr = stderr_on_a_terminal(tmp_path, MEMTRACE_QUIET=1, MEMTRACE_OUTPUT="no/trace.zst")
    assert "not recording" in only_message(stderr)


def test_spool_moves_the_events_on_their_way(tmp_path):
    command = [ACTOR, "wait_here", "change_folder=/", "blocks=20000", "child=5"]
    with Paused(command, tmp_path, {"MEMTRACE_SPOOL": "elsewhere"}) as job:
        (spool,) = (tmp_path / "elsewhere").iterdir()
        assert (tmp_path / "trace.zst.live/spool").read_text() == f"{spool}\n"
        assert spool_bytes(tmp_path) == 0
        stdout, stderr = job.finish()
    assert (stderr, names(tmp_path / "elsewhere")) == ("", [])
    exact(tmp_path, stdout)


def test_the_spool_keeps_off_a_network_file_system(tmp_path):
    """strace makes the first statfs, which is of the trace's folder, answer NFS."""
    (tmp_path / "local").mkdir()
    as_nfs = under_strace("-o/dev/null", "-einject=statfs:poke_exit=@arg2=69690000:when=1")
    command = [*as_nfs, *with_library(ACTOR, "wait_here", "blocks=5")]
    with Paused(command, tmp_path, {"TMPDIR": tmp_path / "local"} | preloading()) as job:
        assert spool_bytes(tmp_path) == 0
        assert list(tmp_path.glob("local/*/process.1"))
        exact(tmp_path, job.finish()[0])


@pytest.mark.parametrize("clock", ["auto", "system"])
def test_either_clock_gives_an_exact_trace(tmp_path, clock):
    command = [ACTOR, "threads=8", "child=100", "hold=1"]
    exact(tmp_path, run_both(command, tmp_path, env={"MEMTRACE_CLOCK": clock}))


@pytest.mark.parametrize(
    ("spelling", "size"),
    [
        ("100", 100),
        ("0.125k", 128),
        ("0.125KiB", 128),
        ("0.0625 kb", 64),
        ("0.0001M", 104),
        ("0.0000001GiB", 107),
    ],
)
def test_max_size_takes_each_spelling(tmp_path, spelling, size):
    """These are too small to keep to, so the report names them."""
    run_both([ACTOR, "blocks=100000"], tmp_path, env={"MEMTRACE_MAX_SIZE": spelling})
    assert f"MEMTRACE_MAX_SIZE ({size} bytes)" in " ".join(report(tmp_path)["warnings"])


@pytest.mark.parametrize(
    "setting",
    [
        "MEMTRACE_MAX_SIZE=lots",
        "MEMTRACE_MAX_SIZE=-1",
        "MEMTRACE_MAX_SIZE=99999999999G",
        "MEMTRACE_MAX_STEPS=0",
        "MEMTRACE_MAX_STEPS=1.5",
        "MEMTRACE_CLOCK=sundial",
        "MEMTRACE_OUTPUT=a%sb%n",
        "MEMTRACE_OUTPUT=50%",
    ],
)
def test_a_bad_value_is_named_once_and_the_default_holds(tmp_path, setting):
    command = ["sh", "-c", '"$0" steps=3; "$0" steps=4', ACTOR]
    result = run(command, tmp_path, env=dict([setting.split("=")]))
    assert setting in only_message(result.stderr)
    exact(tmp_path, result.stdout)


def test_a_bad_value_cannot_steer_the_terminal(tmp_path):
    env = {"MEMTRACE_MAX_SIZE": "\x1b[2J\n\x9b" + "x" * 5000}
    assert only_message(run([ACTOR], tmp_path, env=env).stderr).isprintable()


def assert_rank(folder, env, rank):
    run_both([ACTOR], folder, env=env)
    name = "trace.zst" if rank is None else f"trace.rank{rank}.zst"
    assert names(folder) == [name]
    assert report(folder, trace=name)["processes"][0]["rank"] == rank


@pytest.mark.parametrize("innermost", range(len(LAUNCHERS)))
def test_the_innermost_launcher_gives_the_rank(tmp_path, innermost):
    env = {name: value for launcher in LAUNCHERS[innermost:] for name, value in launcher.items()}
    assert_rank(tmp_path, env, 11 + innermost)


@pytest.mark.parametrize(
    ("env", "rank"),
    [
        ({"RANK": 0}, 0),
        ({"RANK": -1}, None),
        ({"RANK": "../x", "PMI_RANK": 2}, 2),
        ({"RANK": 1 << 40}, None),
        ({"SLURM_PROCID": 0}, None),
        ({"PMI_ID": 3}, None),
        (tensorflow("chief", 0, chiefs=1), 0),
        (tensorflow("worker", 2), 2),
        (tensorflow("ps", 0), None),
        ({"TF_CONFIG": '{"task": {"type": "wor'}, None),
    ],
)
def test_only_a_real_rank_counts(tmp_path, env, rank):
    assert_rank(tmp_path, env, rank)


def test_workers_with_ranks_share_their_launchers_trace(tmp_path):
    script = 'RANK=0 "$0" blocks=5 & RANK=1 "$0" blocks=6; wait'
    processes = exact(tmp_path, run_both(["sh", "-c", script, ACTOR], tmp_path))
    ranks = {p["command"][1]: p["rank"] for p in processes if p["command"][0] == str(ACTOR)}
    assert ranks == {"blocks=5": 0, "blocks=6": 1}
    assert names(tmp_path) == ["trace.zst"]


def test_a_job_variable_from_another_boot_starts_a_new_job(tmp_path):
    script = 'MEMTRACE_JOB="x${MEMTRACE_JOB#?}" MEMTRACE_OUTPUT=remote.zst "$0" blocks=5; true'
    stdout = run_both(["sh", "-c", script, ACTOR], tmp_path)
    exact(tmp_path, stdout, trace="remote.zst")
    assert all(process["command"][0] == "sh" for process in report(tmp_path)["processes"])


@pytest.mark.parametrize("value", ["1", "x" * 36 + ":" + "/long" * 2000], ids=["short", "long"])
def test_a_senseless_job_variable_is_ignored(tmp_path, value):
    exact(tmp_path, run_both([ACTOR, "blocks=5"], tmp_path, env={"MEMTRACE_JOB": value}))
