"""Compares traced runs with untraced ones, and reports with test/programs/own_ledger.h."""

import contextlib
import ctypes.util
import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (
    COLLECTOR,
    LIBRARY,
    PREFIX,
    TIMEOUT,
    collector_pid,
    environment,
    program,
    report,
    run,
    state_of,
    wait_until,
)

ACTOR = program("actor")
LEDGER_FLOOR = 80000
OWN_BLOCKS = ("--min-size", LEDGER_FLOOR)
FIRST_STEP = ("--steps", 0)
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# Their records take more than the 32 MiB that a process's spool can hold.
MORE_THAN_THE_SPOOL = 1_000_000


def preloading(*libraries):
    return {"LD_PRELOAD": " ".join(map(str, libraries))}


def with_library(*command, library=LIBRARY):
    """For the end of a command line whose earlier programs are to stay untraced."""
    return ["env", f"LD_PRELOAD={library}", *command]


def allocator(name):
    """The libraries to preload for this allocator."""
    if name == "glibc":
        return []
    return [ctypes.util.find_library(name) or pytest.skip(f"lib{name} is not installed")]


def run_both(command, folder, before=(), after=(), env=None, status=0, **options):
    """Run untraced and then traced, require the same output and status, and return stdout.

    `before` and `after` are other preloads. The lines of several processes may come in any order.
    """
    bare, traced = (
        run(command, folder, env=(env or {}) | preloading(*preloads), status=status, **options)
        for preloads in ([*before, *after], [*before, LIBRARY, *after])
    )
    assert sorted(traced.stdout.splitlines()) == sorted(bare.stdout.splitlines())
    assert traced.stderr == bare.stderr
    return traced.stdout


def ledgers(stdout):
    """Each (blocks, bytes, live blocks, live bytes) that was printed and has a block, sorted."""
    rows = [line.split()[1:] for line in stdout.splitlines() if line.startswith("ledger ")]
    return sorted(tuple(map(int, row)) for row in rows if row[0] != "0")


def tally(process):
    host = process["spaces"].get("host")
    totals = [host["allocations"], host["live_at_end"]] if host else []
    return tuple(total[unit] for total in totals for unit in ("count", "bytes"))


def tallies(processes):
    return sorted(row for row in map(tally, processes) if any(row))


def exact(folder, stdout, scope=OWN_BLOCKS, **options):
    """Require that the report equals the ledgers, and return its processes."""
    processes = report(folder, *scope, **options)["processes"]
    assert ledgers(stdout)
    assert tallies(processes) == ledgers(stdout)
    return processes


def ends(processes):
    return [process["end"] for process in processes]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def only_message(stderr):
    (line,) = stderr.splitlines()
    assert line.startswith("memtrace: ")
    return line


def await_collector(folder):
    wait_until(lambda: collector_pid(folder) is None)


def spool_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("*.live/*/process.*"))


class Paused:
    """A traced program that has reached pause_for_test(). It is killed if the test leaves it."""

    def __init__(self, command, folder, env=None, **options):
        self.folder = folder
        self.process = subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=environment(**(env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def __enter__(self):
        assert self.process.stdout.readline() == "paused\n"
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.__exit__(*exception)

    def finish(self, status=0):
        """Let it run to its end, and return (stdout, stderr)."""
        output = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == status, output
        return output

    def kill_collector(self):
        os.kill(collector_pid(self.folder), signal.SIGKILL)
        await_collector(self.folder)

    @contextlib.contextmanager
    def collector_stopped(self):
        pid = collector_pid(self.folder)
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_until(lambda: state_of(pid) == "T")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


@functools.cache
def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def in_namespaces(*options):
    """The start of a command line that runs in new namespaces, as their root."""
    for prefix in ["unshare", *options], ["unshare", "--map-root-user", *options]:
        if succeeds(*prefix, "true"):
            return prefix
    return pytest.skip(f"may not unshare {' '.join(options)}")


def under_strace(*options):
    if not succeeds("strace", "true"):
        pytest.skip("may not use ptrace")
    return ["strace", "-qq", *options]


def require_other_user():
    if not succeeds(*AS_NOBODY, "true"):
        pytest.skip("may not become another user")


def copy_tree(folder):
    """Copy the library, the collector and the actor. Returns the copies in that order."""
    copies = [folder / path.relative_to(PREFIX) for path in (LIBRARY, COLLECTOR)]
    copies.append(folder / "actor")
    for source, copy in zip((LIBRARY, COLLECTOR, ACTOR), copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    return copies


@contextlib.contextmanager
def public_tree():
    """Gives (a folder that anyone may write, a library, an actor), all within any user's reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        library, _, actor = copy_tree(top)
        folder = top / "work"
        folder.mkdir()
        for path in top, *top.rglob("*"):
            path.chmod(0o1777 if path == folder else 0o755)
        yield folder, library, actor
        await_collector(folder)


def unprivileged():
    """The start of a command line for which file permissions count."""
    if os.geteuid() != 0:
        return []
    require_other_user()
    return AS_NOBODY
