"""One check as it runs: its programs, their reports, and the comparisons that it has made."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .commands import Ended, interrupted, run_logged
from .machine import SCENARIOS, Gpu, ask_about_process

Json = dict[str, Any]

# The status with which a scenario says that the interpreter lacks what it needs.
SKIP_STATUS = 77
REPORT_SECONDS = 5

# These variables would change what memtrace or a framework's allocator does.
STEERING = (
    *("MEMTRACE_", "PYTORCH_", "XLA_PYTHON_CLIENT_", "XLA_CLIENT_", "CUPY_GPU_MEMORY_LIMIT"),
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "OMPI_", "PMI_", "SLURM_", "TF_CONFIG"),
)


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


@dataclass
class Setup:
    kit: Path
    gpu: Gpu
    pythons: dict[str, str]
    deadline: float


@dataclass
class Run:
    """A program that has ended. `facts` has what each process of a scenario knew of itself."""

    ended: Ended
    facts: list[Json]
    report: Json = field(default_factory=dict)
    summary: str = ""

    def process(self, index: int = 0) -> Json:
        """The report's process for those facts, after any exec. Without facts, the first one."""
        processes: list[Json] = self.report["processes"]
        if not self.facts:
            return processes[0]
        matching = [one for one in processes if one["pid"] == self.facts[index]["pid"]]
        if not matching:
            raise Failed(f"the report has no process with pid {self.facts[index]['pid']}")
        return matching[-1]

    def space(self, name: str, index: int = 0) -> Json:
        spaces: dict[str, Json] = self.process(index)["spaces"]
        if name not in spaces:
            raise Failed(f"the report has no {name}. Its warnings are {self.report['warnings']}")
        return spaces[name]

    def peak(self, name: str, index: int = 0) -> int:
        """This is 0 for a space that the process never used."""
        space = self.process(index)["spaces"].get(name)
        return int(space["peak"]["bytes"]) if space else 0


def read_facts(folder: Path) -> list[Json]:
    return [json.loads(path.read_text()) for path in sorted(folder.glob("facts-*.json"))]


def add_nvidia_smi(folder: Path) -> None:
    """Answers each process that waits with its memory held. See finish() in scenarios/facts.py."""
    for path in folder.glob("waiting-*.json"):
        facts = json.loads(path.read_text())
        facts |= ask_about_process(facts["pid"])
        (folder / path.name.replace("waiting", "facts")).write_text(json.dumps(facts))
        path.unlink()


class Trial:
    def __init__(self, setup: Setup, folder: Path, seconds: float) -> None:
        self.setup, self.gpu, self.folder = setup, setup.gpu, folder
        self.deadline = min(setup.deadline, time.monotonic() + seconds)
        self.comparisons: list[Json] = []
        self.measures: Json = {}
        self.versions: dict[str, str] = {}
        self.keeps_traces = True  # If this is false, they are kept only after a failure.

    # A comparison that fails does not end the check, so that one run shows all that differs.

    def compare(self, what: str, found: object, wanted: object, holds: bool) -> None:
        self.comparisons.append({"what": what, "found": found, "wanted": wanted, "holds": holds})

    def equal(self, what: str, found: object, wanted: object) -> None:
        self.compare(what, found, wanted, found == wanted)

    def between(self, what: str, found: float | None, least: float, most: float) -> None:
        holds = found is not None and least <= found <= most
        self.compare(what, found, f"from {least} to {most}", holds)

    def need(self, *features: str) -> None:
        for feature in features:
            if not self.gpu.has[feature]:
                raise Skipped(f"the device has no {feature}")

    def program(self, name: str) -> Path:
        return self.setup.kit / "programs" / name

    def scenario(self, framework: str, script: str, *arguments: object) -> list[object]:
        python = self.setup.pythons[framework]
        if not os.access(python, os.X_OK):
            raise Skipped(f"there is no interpreter {python}. Name one with --{framework}-python")
        return [python, SCENARIOS / script, *arguments]

    def environment(self, all_devices: bool, variables: dict[str, str]) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith(STEERING)}
        if not all_devices:
            env["CUDA_VISIBLE_DEVICES"] = env.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        return env | {"PYTHONFAULTHANDLER": "1", "HF_HUB_OFFLINE": "1"} | variables

    def start(self, command: Sequence[object], env: dict[str, str], name: str) -> Run:
        """Runs the command in a new folder of that name."""
        folder = self.folder / name
        folder.mkdir()
        ended = run_logged(
            command, folder, env, self.deadline, "run", lambda: add_nvidia_smi(folder)
        )
        if ended.status == SKIP_STATUS:
            raise Skipped(ended.output.strip())
        run = Run(ended, read_facts(folder))
        for facts in run.facts:
            self.versions.update(facts["versions"])
        return run

    def run_untraced(self, command: Sequence[object], name: str) -> Run:
        run = self.start(command, self.environment(False, {}), name)
        if run.ended.status != 0:
            raise Failed(f"the untraced program {run.ended.explain()}")
        return run

    def trace(
        self,
        command: Sequence[object],
        *,
        name: str = "traced",
        status: int = 0,
        unpool: bool = False,
        all_devices: bool = False,
        variables: dict[str, str] | None = None,
    ) -> Run:
        """Runs the command under `memtrace run`, and reads its default summary and its JSON."""
        env = self.environment(all_devices, variables or {})
        memtrace = [self.setup.kit / "bin/memtrace", "run", *(["--unpool"] if unpool else []), "--"]
        run = self.start([*memtrace, *command], env | {"MEMTRACE_QUIET": "1"}, name)
        is_scenario = str(SCENARIOS) in str(command[1:2])
        if run.ended.status != status or (is_scenario and not run.facts):
            verdict = self.try_untraced(command, env, status, is_scenario)
            raise Failed(f"{verdict}the traced program {run.ended.explain()}")
        run.summary = self.ask_report(name, "summary")
        run.report = json.loads(self.ask_report(name, "json", "--json"))
        self.equal("whether the trace is complete", run.report["complete"], True)
        return run

    def try_untraced(
        self, command: Sequence[object], env: dict[str, str], status: int, is_scenario: bool
    ) -> str:
        """Says whether memtrace is the cause of a failure, if there is time to find out."""
        if time.monotonic() >= self.deadline or interrupted.is_set():
            return ""
        run = self.start(command, env, "again-untraced")
        if run.ended.status is None:
            return ""
        works = run.ended.status == status and (run.facts or not is_scenario)
        return "it works untraced, but " if works else "it also fails untraced: "

    def ask_report(self, name: str, log: str, *options: str) -> str:
        command = [self.setup.kit / "bin/memtrace-report", *options, "trace.zst"]
        deadline = max(self.deadline, time.monotonic() + REPORT_SECONDS)
        ended = run_logged(command, self.folder / name, self.environment(True, {}), deadline, log)
        if ended.status != 0:
            raise Failed(f"memtrace-report {ended.explain()}")
        return ended.output
