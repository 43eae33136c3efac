"""Checks memtrace on this machine's NVIDIA GPU, and keeps the results, logs and traces.

It needs the folder that `make gpu-kit` builds, and Python 3.9 with no package. The checks of a
framework are skipped if the interpreter lacks it, and all are skipped without a GPU.
"""

import argparse
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from checks.machine import NoGpu, describe_machine, find_gpu
from checks.plan import CHECKS
from checks.results import Results
from checks.runner import run_checks
from checks.trial import Setup

# This leaves time to stop the last check and to store its files within eight minutes.
BUDGET_SECONDS = 450


def interpreter(name: str) -> str:
    """A link is not followed, since that would lead out of a virtual environment."""
    return os.path.abspath(shutil.which(name) or name)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, metavar="FOLDER", help="for the results (default: a temporary one)")
    add("--require-gpu", action="store_true", help="count each skipped check as a failure")
    add("--only", action="append", metavar="TEXT", help="run the checks with this in their names")
    add("--list", action="store_true", help="print the checks' names, in the order they start in")
    add(
        "--budget",
        type=float,
        default=BUDGET_SECONDS,
        metavar="SECONDS",
        help="stop after this long (default: %(default)s)",
    )
    add("--jobs", type=int, metavar="N", help="checks that may share the GPU (default: up to 4)")
    for framework in "torch", "jax", "cupy":
        add(
            f"--{framework}-python",
            type=interpreter,
            default=sys.executable,
            metavar="PYTHON",
            help=f"the interpreter that has {framework} (default: this one)",
        )
    add("--kit", type=Path, default=Path(__file__).parent, help="what `make gpu-kit` has built")
    add("--probe", action="store_true", help="only give status 0 if there is a GPU")
    return parser


def main() -> int:
    started = time.monotonic()
    parser = make_parser()
    options = parser.parse_args()
    checks = [check for check in CHECKS if any(t in check.name for t in options.only or [""])]
    if not checks:
        parser.error("no check has that text in its name. --list prints the names")
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if options.list:
        print("\n".join(check.name for check in checks))
        return 0

    try:
        gpu = find_gpu()
    except NoGpu as cause:
        if not options.probe:
            counts = "1 failed, 0 skipped" if options.require_gpu else "0 failed, 1 skipped"
            print(f"There is no GPU to test on: {cause}.\n0 passed, {counts}")
        return int(options.probe or options.require_gpu)
    if options.probe:
        return 0
    if not (options.kit / "programs").is_dir():
        parser.error(f"{options.kit} is not a folder that `make gpu-kit` has built")

    # A core file of a process with a GPU can take minutes to write.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pythons = {name: getattr(options, f"{name}_python") for name in ("torch", "jax", "cupy")}
    setup = Setup(options.kit.resolve(), gpu, pythons, started + options.budget)
    try:
        folder = options.output or Path(tempfile.mkdtemp(prefix="memtrace-gpu-"))
        results = Results(folder, gpu, describe_machine(setup.kit), options.require_gpu)
    except OSError as cause:
        parser.error(f"cannot write the results: {cause}. Name another folder with --output")
    run_checks(checks, setup, results, options.jobs or gpu.default_jobs())
    return results.finish()


if __name__ == "__main__":
    sys.exit(main())
