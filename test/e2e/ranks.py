"""Starts test/programs/rank_script.c as the tasks of a launcher."""

import functools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import trace_file
from harness import program, report, run
from unharmed import await_collector, with_library

SCRIPT = program("rank_script")
MIB = 1 << 20
OWN_NAME = ["unshare", "--map-root-user", "--uts"]


def slurm(rank, size=None, job=81, **more):
    env = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": 0, "SLURM_PROCID": rank}
    return env | ({"SLURM_NTASKS": size} if size else {}) | more


@functools.cache
def may_name_hosts():
    return subprocess.run([*OWN_NAME, "true"], capture_output=True, check=False).returncode == 0


def task(folder, env, script, host=None):
    """Run one task. The script is a text for rank_script, or a whole command as a list."""
    command = with_library(*([SCRIPT, *script.split()] if isinstance(script, str) else script))
    if host:
        if not may_name_hosts():
            pytest.skip("this machine allows no namespaces, so all tasks have one host name")
        command = [*OWN_NAME, "sh", "-c", 'hostname "$0" && exec "$@"', host, *command]
    return run(command, folder, traced=False, env=env)


def together(folder, tasks):
    """Run tasks at the same time; each is the arguments of task() after the folder."""
    (folder / "count").unlink(missing_ok=True)
    with ThreadPoolExecutor(len(tasks)) as pool:
        for started in [pool.submit(task, folder, *each) for each in tasks]:
            started.result()
    await_collector(folder)


def meet(count):
    return f" post count await {count} "


def merged(folder, *options, complete=True):
    return report(folder, *options, trace=".", complete=complete)


def peaks_by_rank(result, space="host"):
    found = [(p["rank"], p["spaces"][space]["peak"]["bytes"]) for p in result["processes"]]
    return sorted(found)


def shift_clock(path, seconds):
    """Rewrite a trace as a machine whose clock is that far ahead would have written it."""
    shifted = b""
    for frame in trace_file.kept_frames(path.read_bytes()):
        payload = trace_file.Cursor(trace_file.payload_of(frame))
        start, job = payload.number(), payload.sized()
        record = job.data
        if record:
            record = trace_file.number(job.number() + seconds * 10**6) + record[job.at :]
        head = trace_file.number(start) + trace_file.sized(record)
        shifted += trace_file.with_payload(frame, head + payload.data[payload.at :])
    path.write_bytes(shifted)
