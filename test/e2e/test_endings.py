"""How a process ended: in order, by a signal, by a crash, or for lack of memory."""

import os
import re
import signal
import subprocess
import sys

import pytest

from harness import PREFIX, ROOT, collector_pid, environment, report, run, run_report, wait_until
from views import summary, words_of

pytestmark = pytest.mark.tools

MEMTRACE = PREFIX / "bin/memtrace"
PRELUDE = """
import concurrent.futures, ctypes, multiprocessing, os, signal, subprocess, sys, time
multiprocessing.set_start_method("fork")
def work(_=None):
    return len(bytearray(40 << 20))
def work_and_stay():
    work()
    open("ready", "w").close()
    time.sleep(100)
def await_ready():
    while not os.path.exists("ready"):
        time.sleep(0.01)
"""
ORDERLY = {
    "pool": ("with multiprocessing.Pool(2) as pool: pool.map(work, range(4))", "SIGTERM"),
    "daemon": (
        "multiprocessing.Process(target=work_and_stay, daemon=True).start(); await_ready()",
        "SIGTERM",
    ),
    "group, as a notebook's kernel": (
        "child = multiprocessing.Process(target=lambda: (os.setsid(), work_and_stay()))\n"
        "child.start(); await_ready(); os.killpg(child.pid, signal.SIGKILL); child.join()",
        "SIGKILL",
    ),
    "never reaped": (
        "pid = os.fork() or work_and_stay()\nawait_ready(); os.kill(pid, signal.SIGTERM)",
        "SIGTERM",
    ),
}


def python(folder, script, status=0, **variables):
    run([sys.executable, "-c", PRELUDE + script], folder, status=status, env=variables)
    wait_until(lambda: collector_pid(folder) is None)


def start(folder, script, *runner, **variables):
    command = [*runner, sys.executable, "-c", PRELUDE + script]
    env = environment(not runner, **variables)
    job = subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL)
    wait_until((folder / "ready").exists)
    return job


def verdict(folder, trace="trace.zst"):
    return words_of(summary(folder, trace=trace).split("\n\n")[1])


def ends(result):
    return [(p["end"], p["signal"], p["orderly"]) for p in result["processes"]]


@pytest.mark.parametrize("way", ORDERLY)
def test_a_job_that_ends_its_own_workers(tmp_path, way):
    script, name = ORDERLY[way]
    python(tmp_path, script)
    parent, *workers = report(tmp_path)["processes"]
    ended = [worker for worker in workers if worker["end"] == "killed"]

    assert workers if way == "pool" else ended  # A pool's worker may exit before the signal comes.
    for worker in ended:
        assert (worker["signal"], worker["signal_sender"]) == (name, parent["pid"])
        assert worker["orderly"]
    assert "exited normally" in verdict(tmp_path)
    assert not re.search("!|kill(ed|er)", verdict(tmp_path))
    run_report(tmp_path, "--html", "page.html", "--max-peak", "resident=1G", "trace.zst")
    assert not re.search(r'"killed": ?true', (tmp_path / "page.html").read_text())


def test_an_executor_whose_worker_crashes_ends_the_other(tmp_path):
    script = """
with concurrent.futures.ProcessPoolExecutor(2) as pool:
    pool.submit(work_and_stay)
    await_ready()
    pool.submit(ctypes.string_at, 0).result()
"""
    python(tmp_path, script, status=1)

    assert sorted(ends(report(tmp_path))[1:]) == [
        ("killed", "SIGSEGV", False),
        ("killed", "SIGTERM", True),
    ]
    assert "1 other process was killed by SIGSEGV" in verdict(tmp_path)


def test_a_launcher_ends_its_ranks_after_one_fails(tmp_path):
    script = """
def rank(number, code):
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"RANK": str(number)})
first = rank(0, "import time; open('ready', 'w').close(); time.sleep(100)")
await_ready()
rank(1, "raise SystemExit(3)").wait()
first.terminate()
first.wait()
sys.exit(1)
"""
    python(tmp_path, script, status=1)
    text = words_of(summary(tmp_path))

    assert "Rank 1 exited with an error. The job itself stopped rank 0." in text
    assert "killed" not in text


@pytest.mark.parametrize(
    ("script", "status", "end", "words"),
    [
        (
            "ctypes.string_at(0)",
            -11,
            ("killed", "SIGSEGV", False),
            "! It crashed, and was killed by SIGSEGV.",
        ),
        (
            "os.abort()",
            -6,
            ("killed", "SIGABRT", False),
            "! It crashed, and was killed by SIGABRT.",
        ),
        ("os.kill(os.getpid(), 9)", -9, ("killed", "SIGKILL", False), "that it sent itself."),
        ("ctypes.CDLL(None).syscall(EXIT, 0)", 0, ("exit", None, True), "It exited normally."),
        ("ctypes.CDLL(None).syscall(EXIT, 7)", 7, ("exit", None, True), "exited with status 7."),
    ],
)
def test_the_first_process_under_memtrace_run(tmp_path, script, status, end, words):
    exit_group = {"x86_64": "231", "aarch64": "94"}[os.uname().machine]
    command = [sys.executable, "-c", PRELUDE + script.replace("EXIT", exit_group)]
    run([MEMTRACE, "run", "--", *command], tmp_path, traced=False, status=status)

    assert ends(report(tmp_path)) == [end]
    assert words in verdict(tmp_path)


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (signal.SIGINT, "! It was interrupted by SIGINT, as from Ctrl-C."),
        (signal.SIGTERM, "! It was killed by SIGTERM."),
        (signal.SIGKILL, "! It was killed by SIGKILL, from an unknown sender."),
    ],
)
@pytest.mark.parametrize("runner", [(), (MEMTRACE, "run", "--")], ids=["preload", "run"])
def test_a_signal_from_outside(tmp_path, runner, number, words):
    with start(tmp_path, "work_and_stay()", *runner) as job:
        pid = report(tmp_path)["processes"][0]["pid"]
        os.kill(pid, number)
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        result = report(tmp_path)

    assert ends(result) == [("killed", number.name, False)]
    assert words in verdict(tmp_path)
    assert "out-of-memory" not in summary(tmp_path)


@pytest.fixture
def cgroup(tmp_path):
    """A mock of version 2, whose limit the job comes close to."""
    folder = tmp_path / "cgroup"
    folder.mkdir()
    (folder / "memory.max").write_text(f"{48 << 20}\n")
    (folder / "memory.current").write_text(f"{47 << 20}\n")
    (folder / "memory.events").write_text("oom_kill 0\n")
    return folder


@pytest.mark.parametrize(
    ("number", "kills", "is_claimed"),
    [(signal.SIGKILL, 1, True), (signal.SIGKILL, 0, False), (signal.SIGTERM, 1, False)],
)
def test_out_of_memory_takes_a_sigkill_and_a_count(tmp_path, cgroup, number, kills, is_claimed):
    script = "held = b'x' * (44 << 20); open('ready', 'w').close(); time.sleep(100)"
    with start(tmp_path, script, MEMTRACE_CGROUP=cgroup) as job:
        wait_until(lambda: (report(tmp_path)["job"]["peak_pss_bytes"] or 0) > 44 << 20)
        (cgroup / "new").write_text(f"oom_kill {kills}\n")
        (cgroup / "new").rename(cgroup / "memory.events")
        job.send_signal(number)
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        result = report(tmp_path)

    assert result["processes"][0]["resident"]["oom_killed"] == is_claimed
    assert ("out-of-memory" in summary(tmp_path)) == is_claimed


def test_the_cause_survives_a_kill_of_the_collector(tmp_path):
    script = """
child = multiprocessing.Process(target=work_and_stay)
child.start()
while not os.path.exists("go"):
    time.sleep(0.01)
child.terminate()
child.join()
"""
    with start(tmp_path, script):
        os.kill(collector_pid(tmp_path), signal.SIGKILL)
        (tmp_path / "go").touch()
    assert ends(report(tmp_path)) == [("exit", None, True), ("killed", "SIGTERM", True)]


def test_an_older_trace_of_a_pool_gets_no_false_claim(tmp_path):
    trace = ROOT / "test/traces/endings/pool.zst"

    assert ends(report(tmp_path, trace=trace)) == [("exit", None, True), ("killed", None, None)]
    assert verdict(tmp_path, trace).startswith("The job exited normally.")
    assert not re.search("!|kill", verdict(tmp_path, trace))
