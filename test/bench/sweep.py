"""Measures how near `memtrace sweep` comes to the true largest value, by really running.

Each case sweeps small values, whose runs must stay within a quarter of the limit.
The predicted value must fit, and the first value beyond the tolerance must not. With --search, the
true largest is found by bisection. The truth never comes from the sweep: for a space it is the peak
in the report of a run of that size, and for `resident` the kernel's figures for an untraced one.
"""

import argparse
import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"
MIB = 1 << 20
TOLERANCES = {"torch:cpu": 0.04, "resident": 0.15}


@dataclass(frozen=True)
class Case:
    script: str
    option: str
    values: str
    limits: tuple[int, int]  # in MiB, in the order of TOLERANCES


CASES = {
    "gpt-batch": Case("gpt.py", "--batch", "1,2,4", (512, 1536)),
    "gpt-length": Case("gpt.py", "--length", "32,64,128", (512, 1536)),
    "cnn-batch": Case("cnn.py", "--batch", "16,32,64", (512, 1536)),
}


def command_of(args: argparse.Namespace, case: Case, value: object) -> list[str]:
    words = [args.python, WORKLOADS / case.script, "--steps", args.steps, case.option, value]
    return [str(word) for word in words]


def untraced_pss(command: list[str]) -> int:
    """The high-water mark, less other processes' share of the pages in the fullest sample."""
    fullest = (0, 0)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with contextlib.suppress(OSError):
                text = Path(f"/proc/{child.pid}/smaps_rollup").read_text()
                if found := re.search(r"Rss: +(\d+) kB\nPss: +(\d+)", text):
                    fullest = max(fullest, (int(found[1]), int(found[2])))
            time.sleep(0.5)
    if ended[1]:
        sys.exit(f"{' '.join(command)} failed")
    return (ended[2].ru_maxrss - (fullest[0] - fullest[1])) << 10


def true_peak(args: argparse.Namespace, case: Case, space: str, value: int) -> int:
    command = command_of(args, case, value)
    if space == "resident":
        return untraced_pss(command)
    with tempfile.TemporaryDirectory() as folder:
        traced = [args.build / "bin/memtrace", "run", "-o", folder, *command]
        subprocess.run(traced, check=True, capture_output=True)
        report = subprocess.check_output([args.build / "bin/memtrace-report", "--json", folder])
    return int(json.loads(report)["job"]["peak_bytes"][space])


def predict(args: argparse.Namespace, case: Case, space: str, limit: int) -> int:
    options = ["--json", f"--values={case.values}", f"--space={space}", f"--limit={limit}"]
    command = [args.build / "bin/memtrace", "sweep", *options, *command_of(args, case, "{}")]
    with tempfile.TemporaryDirectory() as folder:
        result = json.loads(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL))
    fullest = max(row["peak_bytes"] for row in result["runs"])
    if 4 * fullest > limit:
        sys.exit(f"a run of {fullest / MIB:.0f} MiB is more than a quarter of the limit")
    return int(result["largest_fit"])


def judge(args: argparse.Namespace, name: str, space: str, limit: int) -> bool:
    case = CASES[name]
    peak = functools.cache(functools.partial(true_peak, args, case, space))
    predicted = predict(args, case, space, limit)
    beyond = int(predicted / (1 - TOLERANCES[space])) + 1
    passed = peak(predicted) <= limit < peak(beyond)
    fits, too_large = predicted, beyond
    while passed and args.search and fits + 1 < too_large:
        # An exact prediction needs only one more run.
        middle = fits + 1 if fits == predicted and space != "resident" else (fits + too_large) // 2
        fits, too_large = (middle, too_large) if peak(middle) <= limit else (fits, middle)
    print(
        f"{name:11} {space:10} limit {limit // MIB} MiB: predicted {predicted}"
        f" takes {peak(predicted) / MIB:.1f}, {too_large} takes {peak(too_large) / MIB:.1f}:"
        f" {'ok' if passed else 'MISSED'}"
        + (f"; true largest {fits}" if passed and fits + 1 == too_large else ""),
        flush=True,
    )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default="build")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--space", choices=list(TOLERANCES), help="only this one")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the limits")
    parser.add_argument("--search", action="store_true", help="find the true largest exactly")
    args = parser.parse_args()
    results = [
        judge(args, name, space, round(limit * args.scale) * MIB)
        for name in args.cases
        for space, limit in zip(TOLERANCES, CASES[name].limits, strict=True)
        if args.space in (None, space)
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
