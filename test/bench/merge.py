"""Measures what memtrace-report needs to merge a run, as its ranks and its nodes grow.

Each trace comes from a real process, under a host name of its own in a UTS namespace. Times are
the report's user and system time, the least of the rounds.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

RANKS_PER_NODE = 8
BLOCKS, STEPS = 5000, 100
RANK_PEAK = BLOCKS * 64 + 100 * 1024  # as rank_loop.c has them

NODE = """
hostname "$NODE" || exit
for rank in $RANKS; do SLURM_PROCID=$rank LD_PRELOAD=$LIBRARY "$@" & done
wait
"""


def run_node(build: Path, folder: Path, ranks: range) -> None:
    name = f"node{ranks.start // len(ranks)}"
    env = {
        "PATH": os.environ["PATH"],
        "NODE": name,
        "RANKS": " ".join(map(str, ranks)),
        "LIBRARY": str(build / "lib/libmemtrace.so"),
        "SLURM_JOB_ID": "81",
        "SLURM_STEP_ID": "0",
    }
    program = [build / "bench/rank_loop", BLOCKS, STEPS, len(ranks), f"{name}.count"]
    command = ["unshare", "--map-root-user", "--uts", "sh", "-c", NODE, "sh", *map(str, program)]
    if subprocess.run(command, cwd=folder, env=env, check=False).returncode != 0:
        sys.exit("merge: cannot give a process a host name; this needs user namespaces")


def record(build: Path, folder: Path, ranks: int, per_node: int) -> Path:
    folder.mkdir()
    for first in range(0, ranks, per_node):
        run_node(build, folder, range(first, first + per_node))
    return folder


def first_ranks(whole: Path, ranks: int) -> Path:
    folder = whole.with_name(f"first-{ranks}")
    folder.mkdir()
    for rank in range(ranks):
        os.link(whole / f"trace.rank{rank}.zst", folder / f"trace.rank{rank}.zst")
    return folder


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(args: argparse.Namespace, *arguments: str | Path) -> tuple[float, float]:
    """The report's CPU seconds, and its peak resident MiB."""
    command = [args.build / "test/peak_rss", args.build / "bin/memtrace-report", *arguments]
    rounds = []
    for _ in range(args.rounds):
        before = children_seconds()
        output = subprocess.check_output(command)
        rounds.append((children_seconds() - before, int(output.split()[-1]) / 1024))
    return min(seconds for seconds, _ in rounds), max(mib for _, mib in rounds)


def check(build: Path, folder: Path, ranks: int, nodes: int) -> None:
    """A merge that is quick and wrong would prove nothing."""
    report = json.loads(subprocess.check_output([build / "bin/memtrace-report", "--json", folder]))
    found = len(report["processes"]), len(report["run"]["nodes"]), report["job"]["peak_bytes"]
    if not report["complete"] or found != (ranks, nodes, {"host": ranks * RANK_PEAK}):
        sys.exit(f"merge: {ranks} ranks on {nodes} nodes gave {found}: {report['warnings']}")


def print_row(args: argparse.Namespace, folder: Path, ranks: int, per_node: int) -> None:
    check(args.build, folder, ranks, ranks // per_node)
    row = f"{ranks:6} {per_node:9}"
    for seconds, mib in measure(args, folder), measure(args, "--json", folder):
        row += f" {seconds:10.2f} {1000 * seconds / ranks:8.2f} {mib:8.1f}"
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--ranks", type=int, default=1024, help="a multiple of 64")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where the traces go (default: TMPDIR)")
    args = parser.parse_args()
    if args.ranks < 64 or args.ranks % 64 or args.rounds < 1:
        parser.error("--ranks must be a multiple of 64, and --rounds positive")

    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}")
    print(f"{'':16} {'---------- summary ---------':>28} {'---------- --json ----------':>28}")
    print(f"{'ranks':>6} {'per node':>9}" + f" {'CPU s':>10} {'ms/rank':>8} {'MiB':>8}" * 2)
    with tempfile.TemporaryDirectory(dir=args.folder, ignore_cleanup_errors=True) as name:
        whole = record(args.build, Path(name, "whole"), args.ranks, RANKS_PER_NODE)
        for ranks in (args.ranks // 8, args.ranks // 4, args.ranks // 2, args.ranks):
            print_row(args, first_ranks(whole, ranks), ranks, RANKS_PER_NODE)
        ranks = args.ranks // 8
        print_row(
            args, record(args.build, Path(name, "dense"), ranks, ranks // 2), ranks, ranks // 2
        )


if __name__ == "__main__":
    main()
