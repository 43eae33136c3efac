"""Runs the checks in order within the budget. No failure of one stops the others."""

from __future__ import annotations

import itertools
import shutil
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .commands import interrupted
from .plan import Check
from .results import Results
from .trial import Failed, Setup, Skipped, Trial


def outcome_of(check: Check, trial: Trial) -> tuple[str, str]:
    """The outcome, and its reason if that is not a comparison."""
    if interrupted.is_set():
        return "skipped", "the run was interrupted"
    if time.monotonic() >= trial.deadline:
        return "skipped", "the time budget was used up"
    outcome, reason = "passed", ""
    try:
        check.run(trial)
    except Skipped as cause:
        outcome, reason = "skipped", str(cause)
    except Failed as cause:
        is_late = time.monotonic() >= trial.setup.deadline
        outcome, reason = (
            "failed",
            f"at the end of the time budget, {cause}" if is_late else str(cause),
        )
    except Exception:
        outcome, reason = "failed", f"the check itself broke\n{traceback.format_exc()}"
    return (outcome if all(one["holds"] for one in trial.comparisons) else "failed"), reason


def run_check(check: Check, setup: Setup, results: Results) -> None:
    folder, started = Path(tempfile.mkdtemp(prefix="memtrace-check-")), time.monotonic()
    try:
        trial = Trial(setup, folder, check.seconds)
        outcome, reason = outcome_of(check, trial)
        results.add(check.name, trial, outcome, reason, time.monotonic() - started)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def run_checks(checks: list[Check], setup: Setup, results: Results, jobs: int) -> None:
    for is_alone, group in itertools.groupby(checks, lambda check: check.is_alone):
        with ThreadPoolExecutor(1 if is_alone else jobs) as pool:
            for future in [pool.submit(run_check, check, setup, results) for check in group]:
                try:
                    future.result()
                except KeyboardInterrupt:
                    interrupted.set()
