"""Runs test/programs/victim.c, and holds a report against the ledger that it leaves."""

import contextlib
import functools
import mmap
import operator
import os
import select
import signal
import struct
import subprocess
import tempfile
from collections import namedtuple
from pathlib import Path

from harness import collector_pid, environment, program, report, state_of, wait_until

MOST_THREADS, MOST_PROCESSES = 4, 3
FOREVER = 10**15
ROW = struct.Struct("2Q" + "5Qq5QqQ" * 2)
LEDGER_SIZE = 8 + MOST_PROCESSES * MOST_THREADS * ROW.size

Totals = namedtuple("Totals", "count bytes live_count live_bytes peak_bytes peak_step")
State = namedtuple("State", "host pool steps")
Row = namedtuple("Row", "pid candidates")


def parse_row(fields):
    pid, phase, *rest = fields
    before, after = (State(Totals(*s[:6]), Totals(*s[6:12]), s[12]) for s in (rest[:13], rest[13:]))
    return Row(pid, {0: [before], 1: [before, after], 3: [after]}[phase])


class Process:
    """A process that is no child of ours. Its descriptor keeps a signal from a reused pid."""

    def __init__(self, pid):
        self.fd = None
        with contextlib.suppress(ProcessLookupError):
            self.fd = pid and os.pidfd_open(pid)

    def send(self, number):
        with contextlib.suppress(ProcessLookupError):
            if self.fd:
                signal.pidfd_send_signal(self.fd, number)

    def wait(self):
        assert not self.fd or select.select([self.fd], [], [], 60)[0], "it does not end"

    def kill(self):
        self.send(signal.SIGKILL)
        self.wait()

    def close(self):
        if self.fd:
            os.close(self.fd)


class Victim:
    """Use it in a `with`, which ends whatever is left of the job."""

    def __init__(self, folder, seed=1, threads=1, children=0, calls=FOREVER, end="wait", env=None):
        self.folder, self.threads, self.children = Path(folder), threads, children
        with tempfile.TemporaryFile() as file, contextlib.ExitStack() as cleanup:
            file.truncate(LEDGER_SIZE)
            self.ledger = cleanup.enter_context(mmap.mmap(file.fileno(), 0))
            arguments = [f"/dev/fd/{file.fileno()}", seed, threads, children, calls, end]
            self.job = subprocess.Popen(
                [program("victim"), *map(str, arguments)],
                cwd=folder,
                env=environment(**(env or {})),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[file.fileno()],
                start_new_session=True,
            )
            self.cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.collector.kill()
        self.job.stdout.close()
        self.job.stderr.close()
        self.cleanup.close()

    def watch(self, pid):
        return self.cleanup.enter_context(contextlib.closing(Process(pid)))

    @functools.cached_property
    def collector(self):
        return self.watch(collector_pid(self.folder))

    @contextlib.contextmanager
    def collector_stopped(self):
        self.collector.send(signal.SIGSTOP)
        try:
            wait_until(lambda: state_of(collector_pid(self.folder)) == "T")
            yield
        finally:
            self.collector.send(signal.SIGCONT)

    def rows(self):
        """For each process, a row for each thread."""
        rows = [parse_row(fields) for fields in ROW.iter_unpack(self.ledger[8:])]
        return [rows[index * MOST_THREADS :][: self.threads] for index in range(self.children + 1)]

    def wait_for_start(self):
        wait_until(lambda: all(threads[0].pid for threads in self.rows()))

    def wait_for_steps(self, count):
        wait_until(lambda: self.rows()[0][0].candidates[0].steps >= count, seconds=120)

    def wait_for_last_call(self):
        wait_until(lambda: self.ledger[4] == self.children + 1)

    def ask_to_end(self):
        self.ledger[0] = 1

    def kill(self):
        if self.job.poll() is None:
            children = [self.watch(threads[0].pid) for threads in self.rows()[1:]]
            os.killpg(self.job.pid, signal.SIGKILL)
            self.job.wait()
            for child in children:
                child.wait()

    def wait(self):
        """Returns the lines on stderr."""
        self.job.wait(120)
        return self.job.stderr.read().decode().splitlines()

    def assert_exact(self, result):
        processes = {process["pid"]: process for process in result["processes"]}
        assert len(processes) == len(result["processes"]) == self.children + 1
        for rows in self.rows():
            assert_process_exact(processes[rows[0].pid], rows, libc_blocks(self.threads))

    def assert_understated(self, result):
        """What is reported from a part of the events can only fall short."""
        rows_by_pid = {rows[0].pid: rows for rows in self.rows()}
        for process in result["processes"]:
            for index, row in enumerate(rows_by_pid[process["pid"]]):
                found = reported_totals(process, f"pool:{index}")
                whole = row.candidates[-1].pool
                assert found.count <= whole.count
                assert found.bytes <= whole.bytes
                assert found.peak_bytes <= whole.peak_bytes


def reported_totals(process, name):
    if name not in process["spaces"]:
        return Totals(0, 0, 0, 0, 0, 0)
    space = process["spaces"][name]
    made, live, peak = space["allocations"], space["live_at_end"], space["peak"]
    return Totals(
        made["count"], made["bytes"], live["count"], live["bytes"], peak["bytes"], peak["step"]
    )


@functools.cache
def libc_blocks(threads):
    """The count and bytes of what libc keeps for the threads, from a run that does nothing else."""
    if threads == 1:
        return 0, 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Victim(folder, threads=threads, calls=0, end="_exit") as victim,
    ):
        victim.wait()
        made = reported_totals(report(folder)["processes"][0], "host")
    assert made.count == made.live_count == threads - 1
    return made.count, made.bytes


def comparable(totals, with_step):
    return totals if with_step and totals.count else totals._replace(peak_step=None)


def assert_process_exact(process, rows, libc):
    host = reported_totals(process, "host")
    count, size = libc
    host = Totals(*map(operator.sub, host, (count, size, count, size, size)), host.peak_step)
    for index, row in enumerate(rows):
        first = index == 0  # only it knows which step is open
        pool = comparable(reported_totals(process, f"pool:{index}"), first)
        found = (pool, comparable(host, True), process["step_count"]) if first else pool
        expected = [
            (comparable(state.pool, True), comparable(state.host, True), state.steps)
            if first
            else comparable(state.pool, False)
            for state in row.candidates
        ]
        assert found in expected, f"thread {index}: reported {found}, expected one of {expected}"
    assert process["lost_events"] == 0
