"""Runs commands under a time limit."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# Once this is set, each running command is stopped as if its time were up.
interrupted = threading.Event()


@dataclass
class Ended:
    status: int | None  # None if the command ran out of time.
    output: str
    errors: str
    seconds: float

    def explain(self) -> str:
        how = "ran out of time" if self.status is None else f"gave status {self.status}"
        return f"{how} after {self.seconds:.0f} s\n{self.errors.strip()[-2000:]}".strip()


def signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def run_logged(
    command: Sequence[object],
    folder: Path,
    env: Mapping[str, str],
    deadline: float,
    log: str,
    watch: Callable[[], None] = lambda: None,
) -> Ended:
    """Runs the command in the folder, with its output in LOG.out and LOG.err there.

    Files are used since a process that is stuck in the driver can hold a pipe open for ever.
    `watch` is called repeatedly while the command runs. What the command started ends with it.
    """
    output, errors, started = folder / f"{log}.out", folder / f"{log}.err", time.monotonic()
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        process = subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        while not has_ended(process, 0.02):
            if time.monotonic() >= deadline or interrupted.is_set():
                break
            watch()
        status, seconds = process.returncode, time.monotonic() - started
        if status is None:
            # On this signal Python prints where each of its threads is.
            signal_group(process, signal.SIGABRT)
            has_ended(process, 2)
    finally:
        signal_group(process, signal.SIGKILL)
        has_ended(process, 1)
    texts = [path.read_text(errors="replace") for path in (output, errors)]
    return Ended(status, texts[0], texts[1], seconds)


def output_of(command: Sequence[object], seconds: float = 10) -> str | None:
    """What a short command prints, or None if it is missing, fails or is too slow."""
    try:
        words = [str(part) for part in command]
        return subprocess.check_output(words, stderr=subprocess.DEVNULL, text=True, timeout=seconds)
    except (OSError, subprocess.SubprocessError):
        return None
