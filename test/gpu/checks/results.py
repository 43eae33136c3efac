"""The output folder, which is brought up to date after each check.

It is kept easy to copy off a machine: at most seven files of under 16 MiB, and under 64 MiB in all.
"""

from __future__ import annotations

import dataclasses
import json
import re
import textwrap
import threading
import zipfile
import zlib
from collections import Counter
from pathlib import Path

from .commands import interrupted
from .machine import MIB, Gpu
from .trial import Json, Trial

LOG_LIMITS = {"logs.zip": 5 * MIB}
TRACE_LIMITS = {f"traces-{number}.zip": 15 * MIB for number in range(1, 4)}
# Checks that have passed may not use up the room for the traces of those that fail later.
FAILURE_LIMITS = {"traces-of-failures.zip": 12 * MIB}
LONGEST_VALUE = 400
STANDIN_LABEL = "These results are from the stand-in driver. They say nothing about a real GPU."


def shortened(value: object) -> object:
    """The whole of a long value is in the logs, as the report's JSON or the program's ledger."""
    text = json.dumps(value)
    return value if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."


class Results:
    def __init__(self, folder: Path, gpu: Gpu, machine: Json, require_gpu: bool) -> None:
        self.folder, self.gpu, self.require_gpu = folder, gpu, require_gpu
        self.lock = threading.Lock()
        self.record: Json = {
            "is_real_gpu": not gpu.is_standin,
            "finished": False,
            "gpu": dataclasses.asdict(gpu),
            "machine": machine,
            "versions": {},
            "checks": [],
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name in "results.txt", *LOG_LIMITS, *TRACE_LIMITS, *FAILURE_LIMITS:
            (folder / name).unlink(missing_ok=True)
        self.say(f"Device 0 of {gpu.count} is {gpu.name}. The driver is for CUDA {gpu.version}.")
        if gpu.is_standin:
            self.say(STANDIN_LABEL)
        self.save()

    def say(self, text: str) -> None:
        print(text, flush=True)
        with (self.folder / "results.txt").open("a") as file:
            print(text, file=file)

    def save(self) -> None:
        draft = self.folder / "results.json.new"
        draft.write_text(json.dumps(self.record, indent=1) + "\n")
        draft.replace(self.folder / "results.json")

    def store(self, path: Path, name: str, limits: dict[str, int]) -> bool:
        """Adds the file to the first of these archives that has room, if one has."""
        if path.stat().st_size > 64 * MIB:
            return False
        data = path.read_bytes()
        size = len(zlib.compress(data)) + 1024
        for archive_name, limit in limits.items():
            archive = self.folder / archive_name
            used = archive.stat().st_size if archive.exists() else 0
            if used + size <= limit:
                with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as file:
                    file.writestr(name, data)
                return True
        return False

    def store_all(self, trial: Trial, prefix: str, has_failed: bool) -> list[str]:
        """Returns the names of the files that could not be kept."""
        left_out = []
        for path in sorted(trial.folder.rglob("*")):
            name, limits = f"{prefix}/{path.relative_to(trial.folder)}", LOG_LIMITS
            if "trace.zst" in name:
                if not (has_failed or trial.keeps_traces):
                    continue
                limits = FAILURE_LIMITS | TRACE_LIMITS if has_failed else TRACE_LIMITS
            try:
                if path.is_file() and path.stat().st_size and not self.store(path, name, limits):
                    left_out.append(f"{name}, for which there is no room")
            except OSError as cause:
                left_out.append(f"{name}: {cause}")
        return left_out

    def add(self, name: str, trial: Trial, outcome: str, reason: str, seconds: float) -> None:
        if outcome == "skipped" and self.require_gpu:
            outcome, reason = "failed", f"it was skipped, since {reason}"
        comparisons = [
            one | {"found": shortened(one["found"]), "wanted": shortened(one["wanted"])}
            for one in trial.comparisons
        ]
        details = [
            f"{one['what']}: {one['found']}, and should be {one['wanted']}"
            for one in comparisons
            if not one["holds"]
        ]
        details += [f"{what}: {value}" for what, value in trial.measures.items() if "/" in what]
        prefix = re.sub(r"\W+", "-", name.lower())
        with self.lock:
            left_out = self.store_all(trial, prefix, outcome == "failed")
            self.record["versions"].update(trial.versions)
            self.record["checks"].append(
                {
                    "name": name,
                    "outcome": outcome,
                    "reason": reason,
                    "seconds": round(seconds, 1),
                    "comparisons": comparisons,
                    "measures": trial.measures,
                    "folder": prefix,
                    "left_out": left_out,
                }
            )
            self.save()
            self.say(f"{outcome:8}{name} ({seconds:.0f} s)")
            for detail in filter(None, [reason, *details, *(f"Not kept: {x}" for x in left_out)]):
                self.say(textwrap.indent(detail, " " * 8))

    def finish(self) -> int:
        """Prints the totals, and returns the exit status."""
        self.record["finished"] = not interrupted.is_set()
        self.save()
        counts = Counter(check["outcome"] for check in self.record["checks"])
        self.say(f"The results, logs and traces are in {self.folder}.")
        totals = ", ".join(f"{counts[name]} {name}" for name in ("passed", "failed", "skipped"))
        self.say(totals + (", on the stand-in" if self.gpu.is_standin else ""))
        return int(counts["failed"] > 0 or interrupted.is_set())
