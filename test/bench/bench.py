"""Measures what memtrace and its peers add to the same programs, in interleaved rounds.

Each figure is the median over the rounds, with the least and the most in brackets. Added time is
counted against the bare run of the same round, so a slow minute hurts every tool alike.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WORKLOADS_FOLDER = Path(__file__).resolve().parents[1] / "workloads"
POLL_SECONDS = 0.05
RUN_SECONDS = 900


@dataclass
class Tool:
    name: str
    prefix: Callable[[argparse.Namespace], list]  # what goes before the program's command
    trace: str | None  # the file that it leaves


TOOLS = [
    Tool("bare", lambda args: [], None),
    Tool("heaptrack", lambda args: ["heaptrack", "-o", "heap"], "heap.zst"),
    Tool(
        "memtrace", lambda args: ["env", f"LD_PRELOAD={args.build}/lib/libmemtrace.so"], "trace.zst"
    ),
]
YARDSTICK = "heaptrack"


def malloc_loop(live):
    # 50 million events fill a 64 MiB spool many times over, so it cannot hide a slow collector.
    return lambda args: [args.build / "bench/malloc_loop", round(25e6 * args.scale), live]


def mlp(args):
    return [args.python, WORKLOADS_FOLDER / "mlp.py", "--steps", round(3000 * args.scale)]


WORKLOADS = {
    "loop": malloc_loop(live=10_000),
    "tight-loop": malloc_loop(live=1),
    "mlp.py": mlp,
}


@dataclass
class Run:
    loop_seconds: float  # as the program itself measured it
    whole_seconds: float  # until the prompt would return: start-up and the last flush too
    spool_bytes: int
    trace_bytes: int
    processes: list  # from memtrace's report


def disk_usage(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += 512 * os.stat(os.path.join(parent, name)).st_blocks
    return total


def run_and_watch(command, folder):
    """Returns the command's output, its seconds, and the most disk that the spool held."""
    # With a display, heaptrack would open its viewer and wait.
    unwanted = ("MEMTRACE_", "LD_PRELOAD", "DISPLAY", "WAYLAND_DISPLAY")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    spool_bytes = 0
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                spool_bytes = max(spool_bytes, disk_usage(folder / "trace.zst.live"))
                if time.perf_counter() - start > RUN_SECONDS:
                    process.kill()
                    sys.exit(f"bench: {' '.join(command)} did not finish")
    if process.returncode != 0:
        sys.exit(f"bench: {' '.join(command)} ended with status {process.returncode}:\n{output}")
    return output, time.perf_counter() - start, spool_bytes


def read_processes(args, trace):
    """A run that lost events was cheap for the wrong reason, so it ends the benchmark."""
    output = subprocess.check_output([args.build / "bin/memtrace-report", "--json", trace])
    report = json.loads(output)
    if not report["complete"]:
        sys.exit(f"bench: memtrace's trace is incomplete: {report['warnings']}")
    return report["processes"]


def measure(args, tool, program):
    with tempfile.TemporaryDirectory(dir=args.folder, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        command = [str(part) for part in tool.prefix(args) + program]
        output, whole_seconds, spool_bytes = run_and_watch(command, folder)
        return Run(
            loop_seconds=float(re.search(r"loop_seconds=(\S+)", output)[1]),
            whole_seconds=whole_seconds,
            spool_bytes=spool_bytes,
            trace_bytes=(folder / tool.trace).stat().st_size if tool.trace else 0,
            processes=read_processes(args, folder / tool.trace) if tool.name == "memtrace" else [],
        )


def measure_rounds(args, program):
    runs = {tool.name: [] for tool in TOOLS}
    for index in range(args.rounds):
        first = index % len(TOOLS)
        for tool in TOOLS[first:] + TOOLS[:first]:
            runs[tool.name].append(measure(args, tool, program))
    return runs


def spread(values, digits):
    figures = statistics.median(values), min(values), max(values)
    return "{:.{d}f} [{:.{d}f}, {:.{d}f}]".format(*figures, d=digits)


def print_row(name, *cells):
    print(f"  {name:12}" + "".join(f"{cell:26}" for cell in cells).rstrip())


def print_times(title, seconds, events):
    added = {
        name: [own - bare for own, bare in zip(values, seconds["bare"], strict=True)]
        for name, values in seconds.items()
    }
    print_row(title, "seconds", "added", f"share of {YARDSTICK}'s", "added ns/event" * bool(events))
    print_row("  bare", spread(seconds["bare"], 3))
    for name in [name for name in seconds if name != "bare"]:
        if min(added[YARDSTICK]) > 0:
            shares = zip(added[name], added[YARDSTICK], strict=True)
            share = spread([own / other for own, other in shares], 2)
        else:
            share = "lost in the noise"
        per_event = spread([1e9 * own / events for own in added[name]], 1) if events else ""
        print_row(f"  {name}", spread(seconds[name], 3), spread(added[name], 3), share, per_event)


def print_results(runs):
    ours = runs["memtrace"]
    events = statistics.median(sum(p["events"] for p in run.processes) for run in ours)
    print_row("events", f"{events:,.0f}")
    # The events include those of start-up, so only the whole run's time is divided by them.
    print_times("loop", {name: [run.loop_seconds for run in runs[name]] for name in runs}, None)
    print_times("whole run", {name: [r.whole_seconds for r in runs[name]] for name in runs}, events)

    print_row("trace", "bytes/event")
    wrapped = any(process["wrapped"] for run in ours for process in run.processes)
    for tool in (tool for tool in TOOLS if tool.trace):
        size = spread([run.trace_bytes / events for run in runs[tool.name]], 2)
        print_row(
            f"  {tool.name}", "unknown: it wrapped" if wrapped and runs[tool.name] is ours else size
        )

    spool_bytes = max(run.spool_bytes for run in ours)
    print_row("spool", f"at most {spool_bytes / 2**20:.1f} MiB" if spool_bytes else "not sampled")
    print_row("stall_us", spread([sum(p["stall_us"] for p in run.processes) for run in ours], 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's length")
    parser.add_argument("--python", default=sys.executable, help="an interpreter with PyTorch")
    parser.add_argument("--folder", help="where traces and the spool go (default: TMPDIR)")
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="run this workload")
    args = parser.parse_args()
    if args.rounds < 1 or args.scale <= 0:
        parser.error("--rounds and --scale must be positive")

    sys.stdout.reconfigure(line_buffering=True)
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"{cores} cores, load {load:.1f}; median [least, most] of {args.rounds} rounds")
    for name in args.only or WORKLOADS:
        program = WORKLOADS[name](args)
        print(f"\n{name}: {' '.join(os.path.basename(str(part)) for part in program)}")
        print_results(measure_rounds(args, program))


if __name__ == "__main__":
    main()
