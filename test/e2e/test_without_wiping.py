"""Recording is exact where the kernel does not wipe memory in a child, as under gVisor, and when a
signal handler forks amid a hook."""

import shlex
import shutil
import signal
import sys

import pytest

from harness import program, report, run
from unharmed import (
    LEDGER_FLOOR,
    await_collector,
    ends,
    exact,
    ledgers,
    names,
    succeeds,
    tallies,
    tally,
    with_library,
)

FAMILY = program("family")
HOOKED_FORKS = ["fork", "_Fork", "clone", "clone function"]
POOL = """
import multiprocessing, sys
def work(size):
    return len(bytearray(size))
if __name__ == "__main__":
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    print(sum(pool.map(work, [30_000_000 + n for n in range(6)])))
    pool.close()
    pool.join()
"""


def in_gvisor(state):
    start = ["runsc", f"--root={state}", "--network=none", "--ignore-cgroups", "--platform=ptrace"]
    start += ["do", "-force-overlay=false"]
    if not shutil.which("runsc") or not succeeds(*start, "true"):
        pytest.skip("cannot run gVisor's runsc here")
    return start


@pytest.fixture(scope="module", params=["wipe", pytest.param("gVisor", marks=pytest.mark.full)])
def kernel(request, tmp_path_factory):
    """The start of a command line."""
    if request.param == "gVisor":
        return in_gvisor(tmp_path_factory.mktemp("runsc"))
    return [program("refuse_advice"), request.param]


def trace(kernel, folder, *command, status=0):
    result = run([*kernel, *with_library(*command)], folder, traced=False, status=status)
    assert result.stderr == ""
    await_collector(folder)
    return result.stdout


@pytest.mark.parametrize("way", [*HOOKED_FORKS, "instruction"])
def test_each_child_has_its_own_ledger(tmp_path, kernel, way):
    parent, *children = exact(tmp_path, trace(kernel, tmp_path, FAMILY, f"children={way}"))
    assert [(child["ppid"], child["end"]) for child in children] == [(parent["pid"], "exit")] * 8
    assert names(tmp_path) == ["trace.zst"]


@pytest.mark.parametrize("way", HOOKED_FORKS)
def test_without_any_advice(tmp_path, way):
    stdout = trace([program("refuse_advice"), "all"], tmp_path, FAMILY, f"children={way}")
    assert ends(exact(tmp_path, stdout)) == ["exit"] * 9


def test_forks_among_threads(tmp_path, kernel):
    stdout = trace(kernel, tmp_path, FAMILY, "forks_among_threads=30")
    assert ends(exact(tmp_path, stdout)) == ["exit"] * 31


@pytest.mark.parametrize("way", ["vfork", "posix_spawn", "system"])
def test_a_spawned_program_and_an_exec(tmp_path, kernel, way):
    processes = exact(tmp_path, trace(kernel, tmp_path, FAMILY, f"start={way}", "exec=execv"))
    assert [p["end"] for p in processes if p["pid"] == processes[0]["pid"]] == ["exec", "exit"]


def test_a_job_that_is_killed_with_its_sandbox(tmp_path, kernel):
    command = shlex.join(map(str, with_library(FAMILY, "leaf=30000", "die")))
    script = f"{command}; test $? = {128 + signal.SIGKILL}"
    stdout = run([*kernel, "sh", "-c", script], tmp_path, traced=False).stdout
    assert ends(exact(tmp_path, stdout)) == ["killed"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_python_pool(tmp_path, kernel, method):
    (tmp_path / "pool.py").write_text(POOL)
    assert trace(kernel, tmp_path, sys.executable, "pool.py", method) == "180000015\n"
    parent, *others = report(tmp_path, "--min-size", 30_000_000)["processes"]
    assert not any(tally(parent))
    assert sum(row[0] for row in tallies(others)) == 6


@pytest.mark.parametrize("way", HOOKED_FORKS[:3])
@pytest.mark.parametrize("advice", [None, "wipe", "all"])
def test_a_child_may_return_from_a_handler_into_a_hook(tmp_path, advice, way):
    start = [program("refuse_advice"), advice] if advice else []
    stdout = trace(start, tmp_path, program("handler_forks"), way, 100)
    *children, parent = (ledgers(line)[0] for line in stdout.splitlines())
    assert len(children) >= 100
    assert tally(report(tmp_path, "--min-size", LEDGER_FLOOR)["processes"][0]) == parent

    recorded = report(tmp_path, "--min-size", LEDGER_FLOOR + 1000)["processes"][1:]
    assert [tally(child) for child in recorded] == children
    for child in recorded:
        assert {site["function"] for site in child["spaces"]["host"]["sites"]} == {"take"}
