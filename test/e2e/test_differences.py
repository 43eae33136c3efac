"""Each row of "Where a traced program differs" in docs/limits.md also holds for the least recorder,
and memtrace does not differ where it need not."""

import re
import shutil
import signal
import sys

import pytest

from harness import LIBRARY, program, run
from unharmed import ACTOR, exact, in_namespaces, under_strace, with_library

LEAST = program("libleast_recorder.so")
SANDBOX = program("sandbox")
# What psutil's children() finds.
CHILDREN = """
import os
pids = [name for name in os.listdir("/proc") if name.isdigit()]
def parent(pid):
    try:
        return int(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1])
    except OSError:
        return None
print(sum(parent(pid) == os.getpid() for pid in pids))
"""
THREADS = [
    sys.executable,
    "-c",
    "from threading import Thread\n"
    "Thread(target=lambda: len([bytearray(9999) for _ in range(999)])).start()",
]
KERNELS_CHILDREN = "print(len(open('/proc/1/task/1/children').read().split()))"


def without_and_with_least(folder, command, start=(), **variables):
    return (
        run([*start, *with_library(*command, library=library)], folder, False, variables, None)
        for library in ("", LEAST)
    )


@pytest.mark.parametrize("command", [["env"], ["cat", "/proc/self/maps"]], ids=" ".join)
def test_any_preload_shows_in_the_environment_and_the_mappings(tmp_path, command):
    bare, least = without_and_with_least(tmp_path, command)
    assert LEAST.name not in bare.stdout
    assert LEAST.name in least.stdout


def test_any_preload_takes_address_space(tmp_path):
    results = without_and_with_least(tmp_path, ["cat", "/proc/self/statm"])
    bare, least = (int(result.stdout.split()[0]) for result in results)
    assert least > bare


def test_malloc_itself_opens_a_file_while_threads_run(tmp_path):
    """It reads overcommit_memory when it first shrinks a thread's heap."""
    run([*under_strace("-ff", "-ocalls", "-etrace=openat,exit"), *THREADS], tmp_path, traced=False)
    calls = [path.read_text() for path in tmp_path.glob("calls.*")]
    assert any(re.search(r"^openat.*^exit\(", text, re.M | re.S) for text in calls)


def test_any_hook_takes_stack(tmp_path):
    bare, least = without_and_with_least(tmp_path, [program("stack_need"), "context", "malloc"])
    assert int(least.stdout) > int(bare.stdout)


def test_any_recorder_makes_a_call_that_an_unseen_filter_can_kill(tmp_path):
    start = [SANDBOX, "forbid_opening_to_write", "start=execv", "--", shutil.which("env")]
    bare, least = without_and_with_least(tmp_path, ["true"], start, LEAST_FILE="record")
    assert (bare.returncode, least.returncode) == (0, -signal.SIGSYS)


def test_any_record_that_outlives_a_kill_can_be_truncated(tmp_path):
    command = [sys.executable, "-c", "open('record', 'w'); bytes(1 << 20)"]
    bare, least = without_and_with_least(tmp_path, command, LEAST_FILE="record")
    assert (bare.returncode, least.returncode) == (0, -signal.SIGBUS)


def test_any_record_is_seen_by_a_child_that_is_not_traced(tmp_path):
    command = ["env", "-i", shutil.which("ls")]
    bare, least = without_and_with_least(tmp_path, command, LEAST_FILE="record")
    assert (bare.stdout, least.stdout) == ("", "record\n")


def test_any_helper_is_a_child_of_pid_1(tmp_path):
    start = in_namespaces("--pid", "--fork", "--mount-proc")
    command = [sys.executable, "-c", KERNELS_CHILDREN]
    bare, least = without_and_with_least(tmp_path, command, start, LEAST_HELPER=1)
    assert (bare.stdout, least.stdout) == ("0\n", "1\n")


def test_pid_1_does_not_find_the_keeper_among_the_processes(tmp_path):
    start = in_namespaces("--pid", "--fork", "--mount-proc")
    command = [*start, *with_library(sys.executable, "-c", CHILDREN)]
    assert run(command, tmp_path, traced=False).stdout == "0\n"


def test_a_subreaper_has_no_keeper_and_stays_a_subreaper(tmp_path):
    script = (
        "import ctypes, os; flag = ctypes.c_int(); ctypes.CDLL(None).prctl(37, ctypes.byref(flag));"
        "print(flag.value, open(f'/proc/self/task/{os.getpid()}/children').read().split())"
    )
    command = [program("subreaper"), LIBRARY, sys.executable, "-c", script]
    assert run(command, tmp_path, traced=False).stdout == "1 []\n"


@pytest.mark.unsanitized  # LeakSanitizer cannot run in a collector that strace follows
def test_no_descriptor_is_opened_while_threads_run(tmp_path):
    """An earlier process has shared its unwinding rules, so the actor needs libunwind only late."""
    script = f"'{ACTOR}' blocks=9; '{ACTOR}' threads=16 blocks=20000"
    trace = under_strace("-ff", "-ocalls", "-etrace=openat,clone3,madvise,exit")
    result = run([*trace, *with_library("sh", "-c", script)], tmp_path, traced=False)
    exact(tmp_path, result.stdout)

    calls = [path.read_text() for path in tmp_path.glob("calls.*")]
    if any(re.search("MADV_POPULATE_WRITE.*EINVAL", text) for text in calls):
        pytest.skip("the kernel is older than 5.14")
    threads = [
        text for text in calls if "POPULATE_WRITE" in text and re.search(r"^exit\(", text, re.M)
    ]
    assert threads
    assert not any(re.search(r"openat.*(process\.|libunwind|maps)", text) for text in threads)
