"""Makes the samples in test/spools with a release, when the spool's version is new.

Usage, as root of a container: store_spools.py PREFIX VERSION

PREFIX is where that release is installed. The samples hold that path, the working folder and the
host's name. What they must report is taken from the programs' own ledgers, never from memtrace.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from itertools import accumulate
from pathlib import Path

from gpu import GPU, Ledger
from harness import ROOT, collector_pid, program, state_of, wait_until
from oracle import Oracle, read_ledger
from victim import Process

SPOOLS = ROOT / "test/spools"
FOLDER = Path("/srv/job")
FIRST_STAGE = "./every_record"
SECOND_STAGE = "./random_calls calls 11 4 60; ./gpu_calls 1 2 turns driver-linked; ./every_record"
EVERY_RECORD = {
    "end": "exit",
    "step_count": 2,
    "spaces": {
        "host": {"peak": {"bytes": 6000}, "allocations": {"count": 3, "bytes": 6300}},
        "pool:arena": {"peak": {"bytes": 64}, "live_at_end": {"count": 0}},
    },
}


def python_process(pid):
    spaces = {
        f"pool:{name}": {
            "peak": {"bytes": max(accumulate(sizes))},
            "allocations": {
                "count": sum(size > 0 for size in sizes),
                "bytes": sum(size for size in sizes if size > 0),
            },
            "live_at_end": {"bytes": sum(sizes)},
        }
        for name, sizes in json.loads((FOLDER / f"{pid}.ledger").read_text()).items()
    }
    spaces["shm"] = {"peak": {"bytes": 3 << 20}, "live_at_end": {"count": 0}}
    return {"pid": pid, "end": "killed", "step_count": 3, "lost_events": 0, "spaces": spaces}


def read_stage(job):
    return sorted(int(job.stdout.readline().split()[1]) for _ in range(2))


def run_until_killed(prefix, has_collector):
    """Returns the pids of the two Python processes."""
    variables = {
        "LD_PRELOAD": f"{prefix}/lib/libmemtrace.so",
        "LD_LIBRARY_PATH": ".",
        "STANDIN_LEDGER": "gpu.ledger",
        "MEMTRACE_OUTPUT": "out/trace.zst",
    }
    command = ["/usr/bin/python3", "-S", "job.py", FIRST_STAGE, SECOND_STAGE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    job = subprocess.Popen(command, cwd=FOLDER, env=variables, start_new_session=True, **pipes)
    read_stage(job)
    pid = collector_pid(FOLDER) if has_collector else int((FOLDER / "pid").read_text())
    collector = Process(pid)
    if has_collector:
        flush = [f"{prefix}/bin/memtrace-report", FOLDER / "out/trace.zst"]
        subprocess.run(flush, check=True, stdout=subprocess.DEVNULL)
        collector.send(signal.SIGSTOP)
        wait_until(lambda: state_of(pid) == "T")
    job.stdin.write(b"go")
    pids = read_stage(job)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    collector.kill()
    return pids


def without_collector(prefix):
    """A copy of the library, whose collector never gets to work."""
    stuck = FOLDER / "stuck/libexec/memtrace/memtrace-collect"
    stuck.parent.mkdir(parents=True)
    stuck.write_text(f"#!/bin/sh\necho $$ > {FOLDER}/pid\nexec /bin/sleep 600\n")
    stuck.chmod(0o755)
    shutil.copytree(f"{prefix}/lib", FOLDER / "stuck/lib")
    return FOLDER / "stuck"


def store(name, prefix, has_collector):
    (FOLDER / "out").mkdir(parents=True)
    for file in program("every_record"), program("random_calls"), SPOOLS / "job.py":
        shutil.copy(file, FOLDER)
    for file in *GPU.glob("lib/libcudart.so.*"), GPU / "driver/libcuda.so.1":
        shutil.copy(file, FOLDER)
    shutil.copy(GPU / "random_calls", FOLDER / "gpu_calls")

    pids = run_until_killed(prefix if has_collector else without_collector(prefix), has_collector)
    expected = {
        "/usr/bin/python3": [python_process(pid) for pid in pids],
        "./every_record": [EVERY_RECORD] * 2,
        "./random_calls": [Oracle(read_ledger(FOLDER / "calls")).process()],
    }
    devices = Ledger(FOLDER / "gpu.ledger").figures()
    text = json.dumps({"programs": expected, "devices": devices}, separators=(",", ":"))
    (SPOOLS / f"{name}.json").write_text(text + "\n")
    with tarfile.open(SPOOLS / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted((FOLDER / "out").iterdir()):
            archive.add(path, path.name)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    store(f"version-{sys.argv[2]}", sys.argv[1], has_collector=True)
    store(f"version-{sys.argv[2]}-no-collector", sys.argv[1], has_collector=False)
