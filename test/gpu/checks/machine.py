"""What the machine is: its GPU, its driver, and what nvidia-smi counts."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .commands import output_of

MIB = 1 << 20
SCENARIOS = Path(__file__).resolve().parents[1] / "scenarios"


class NoGpu(Exception):
    pass


@dataclass
class Gpu:
    """Device 0, as scenarios/describe_gpu.py prints it."""

    name: str
    count: int
    version: int
    capacity: int
    has: dict[str, int]

    @property
    def is_standin(self) -> bool:
        return "stand-in" in self.name

    def default_jobs(self) -> int:
        """Each check that shares the GPU is given four cores and 4 GiB of it."""
        if self.has["compute mode"]:
            return 1
        return max(1, min(4, len(os.sched_getaffinity(0)) // 4, self.capacity >> 32))


def find_gpu() -> Gpu:
    """Asks in a process of its own, so that this one holds no driver."""
    command = [sys.executable, "-S", str(SCENARIOS / "describe_gpu.py")]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except subprocess.TimeoutExpired:
        raise NoGpu("the driver did not answer within a minute") from None
    if result.returncode:
        raise NoGpu(result.stderr.strip() or f"the query gave status {result.returncode}")
    gpu = Gpu(**json.loads(result.stdout))
    if gpu.version < 12000:
        raise NoGpu(f"the driver is for CUDA {gpu.version}, and the checks need 12000")
    return gpu


def ask_nvidia_smi(query: str) -> list[list[str]]:
    output = output_of(["nvidia-smi", query, "--format=csv,noheader,nounits"]) or ""
    return [[cell.strip() for cell in line.split(",")] for line in output.splitlines()]


def ask_about_process(pid: int) -> dict[str, object]:
    """Its bytes are None unless exactly one row has them. A container often has other pids."""
    rows = ask_nvidia_smi("--query-compute-apps=pid,used_memory")
    sizes = [int(row[-1]) * MIB for row in rows if row[0] == str(pid) and row[-1].isdigit()]
    is_listed = len(sizes) == 1 and sizes[0] > 0
    return {"nvidia_smi_rows": rows, "nvidia_smi_bytes": sizes[0] if is_listed else None}


def describe_machine(kit: Path) -> dict[str, object]:
    return {
        "memtrace": (output_of([kit / "bin/memtrace", "--version"]) or "").strip(),
        "cudart_of_the_kit": int((kit / "runtime-version").read_text()),
        "nvidia_smi": ask_nvidia_smi("--query-gpu=name,driver_version,memory.total,memory.used"),
        "kernel": f"{platform.release()} {platform.version()} {platform.machine()}",
        "libc": os.confstr("CS_GNU_LIBC_VERSION"),
        "python": platform.python_version(),
        "cores": len(os.sched_getaffinity(0)),
    }
