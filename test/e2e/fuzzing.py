"""Makes seeds for the targets in test/fuzz by tracing the tests' programs.

As a program it also runs the fuzzers: `python3 fuzzing.py SECONDS TARGET...`, which is `make fuzz`.
"""

import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import trace_file
from gpu import GPU
from harness import BUILD, ROOT, collector_pid, environment, program, report, wait_until
from labels import SCRIPTED
from trace_file import number, sized
from victim import Process

FINDINGS = ROOT / "test/fuzz/findings"
RAW_FILE = 0x80
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SPOOL_FILES = ["job", "journal", "process.1", "process.2", "process.3"]

# Small, since a fuzzer is slow on large inputs. Together they use every kind of record.
JOBS = [
    [program("random_calls"), "ledger", 1, 0, 10],
    [program("random_calls"), "ledger", 2, 4, 12],
    [program("mappings"), 3, 25],
    [program("every_record")],
    [Path("/usr/bin/env"), f"LD_PRELOAD={SCRIPTED['LD_PRELOAD']}", program("every_label")],
    [program("scripted_calls"), "steps", 3, "children", 2, "pool", "arena", "step", "eval"],
    [GPU / "caching_pool", "fragments"],
    [GPU / "lagging", 2, 100],
    [GPU / "surface", 1, 1, 40, "driver-linked"],
]
SETTINGS = {
    "MEMTRACE_MAX_SIZE": "4K",
    "MEMTRACE_GPU_TIME": 1,
    "LD_LIBRARY_PATH": f"{GPU}/lib:{GPU}/driver",
    "STANDIN_CAPACITY": 256 << 20,
    "STANDIN_LAG_US": 300,
    "PROGRAM_LEDGER": "ledger",
}


def unpacked_trace(frames):
    return b"".join(
        number(frame.flags)
        + number(frame.sequence)
        + number(frame.first_kept)
        + sized(trace_file.payload_of(frame))
        for frame in frames
    )


def pieces_of(data):
    """The stretches that are not all zeros, and the last byte, which gives the file its size."""
    for stretch in re.finditer(rb"[^\0](?:\0{0,24}[^\0])*|\0\Z", data):
        yield stretch.start(), stretch.group()


def unpacked_spool(folder):
    packed = b""
    for index, name in enumerate(SPOOL_FILES):
        data = (folder / name).read_bytes() if (folder / name).exists() else b""
        if name == "journal":
            frames = (ZSTD_MAGIC + part for part in data.split(ZSTD_MAGIC)[1:])
            pieces = [(0, trace_file.zstd(frame, "-d")) for frame in frames]
        else:
            pieces = pieces_of(data)
        packed += b"".join(number(index) + number(at) + sized(piece) for at, piece in pieces)
    return packed


def run_job(folder, job, then=""):
    """Runs the job twice under a shell, which waits for a line on stdin before each run."""
    script = f'read line; "$@"; echo ran >&2; read line; "$@"; {then}'
    return subprocess.Popen(
        ["sh", "-c", script, "sh", *map(str, job)],
        cwd=folder,
        env=environment(**SETTINGS),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        bufsize=0,
    )


def trace_seeds(job):
    with tempfile.TemporaryDirectory() as folder, run_job(folder, job) as shell:
        shell.communicate(b"\n\n")
        report(folder, complete=None)
        data = Path(folder, "trace.zst").read_bytes()
    frames = trace_file.kept_frames(data)
    yield bytes([RAW_FILE]) + data
    for options in 0, 3, 4:
        yield bytes([options]) + unpacked_trace(frames)
    yield b"\0" + unpacked_trace(frames[:1] + frames[2:])


def spool_seed(job, journaled):
    """The spool of a job whose collector was killed before its first or its second run."""
    with tempfile.TemporaryDirectory() as folder, run_job(folder, job, "kill -9 $$") as shell:
        wait_until(Path(folder, "trace.zst").exists)
        report(folder)
        if journaled:
            shell.stdin.write(b"\n")
            shell.stderr.readline()
            report(folder, complete=None)
        collector = Process(collector_pid(folder))
        collector.kill()
        collector.close()
        shell.communicate(b"\n\n")
        assert shell.returncode == -signal.SIGKILL
        return b"\4" + unpacked_spool(next(Path(folder).glob("trace.zst.live/memtrace.*")))


def write_seeds(target, folder):
    jobs = [job for job in JOBS if job[0].exists()]  # the GPU's need NVIDIA's headers
    if target == "trace":
        seeds = [seed for job in jobs for seed in trace_seeds(job)]
    else:
        seeds = [spool_seed(job, journaled) for job in jobs for journaled in (False, True)]
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed-{index}" for index in range(len(seeds))]
    for path, seed in zip(paths, seeds, strict=True):
        path.write_bytes(seed)
    return paths


def fuzz(seconds, *targets):
    """A finding is saved where the tests replay it."""
    for target in targets:
        corpus = BUILD / "fuzzing/corpus" / target
        write_seeds(target, corpus)
        FINDINGS.mkdir(exist_ok=True)
        limits = [
            f"-max_total_time={seconds}",
            "-timeout=10",
            "-rss_limit_mb=2048",
            "-max_len=16384",
        ]
        command = [
            BUILD / "fuzzing/fuzz" / target,
            corpus,
            f"-artifact_prefix={FINDINGS}/{target}-",
        ]
        status = subprocess.run([*command, *limits, "-print_final_stats=1"], check=False).returncode
        if status:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(fuzz(*sys.argv[1:]))
