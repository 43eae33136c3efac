"""Runs the CUDA test programs over the stand-in driver, and reads its ledger."""

import ctypes
import itertools
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pytest

from harness import BUILD, LIBRARY, report, run

GPU = BUILD / "test/gpu"


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_hooks = pytest.mark.skipif(
    not (GPU / "driver/libcuda.so.1").exists(),
    reason="built without NVIDIA's headers, so there are no CUDA or dlsym hooks",
)
needs_no_driver = pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")


@dataclass
class Device:
    """One device's part of the stand-in's ledger."""

    gpu: str = ""
    made: list = field(default_factory=list)
    freed: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    live: int = 0
    peak: int = 0

    def figures(self):
        sizes = sorted(Counter(self.made).items())
        counts = itertools.accumulate(count for _, count in sizes)
        return {
            "gpu": self.gpu,
            "allocations": {"count": len(self.made), "bytes": sum(self.made)},
            "live_at_end": {"count": len(self.made) - len(self.freed), "bytes": self.live},
            "peak": self.peak,
            "cdf": [[size, count] for (size, _), count in zip(sizes, counts, strict=True)],
            "failures": sorted(self.refused),
        }


class Ledger:
    def __init__(self, path):
        self.devices = defaultdict(Device)
        self.calls = Counter()
        for line in path.read_text().splitlines() if path.exists() else []:
            kind, *words = line.split()
            if kind == "call":
                self.calls[words[0]] += 1
            else:
                self._enter(kind, self.devices[f"cuda:{words[0]}"], words[1])

    @staticmethod
    def _enter(kind, device, value):
        if kind == "device":
            device.gpu = f"GPU-{uuid.UUID(value)}"
        elif kind == "refuse":
            device.refused.append(int(value))
        elif kind == "alloc":
            device.made.append(int(value))
            device.live += int(value)
            device.peak = max(device.peak, device.live)
        else:
            device.freed.append(int(value))
            device.live -= int(value)

    def figures(self):
        """What a report should say of each device that was asked for memory."""
        used = {name: one for name, one in self.devices.items() if one.made or one.refused}
        return {name: device.figures() for name, device in used.items()}


def run_on_standin(folder, name, *arguments, traced=True, driver="driver", **variables):
    """Run a program of test/gpu. Returns its result and the stand-in's ledger."""
    ledger = folder / ("traced.ledger" if traced else "untraced.ledger")
    path = f"{GPU}/lib:{LIBRARY.parent}" + (f":{GPU}/{driver}" if driver else "")
    env = {"LD_LIBRARY_PATH": path, "STANDIN_LEDGER": ledger, "CUDA_VISIBLE_DEVICES": "0,1"}
    result = run([GPU / name, *arguments], folder, traced=traced, env=env | variables)
    return result, Ledger(ledger)


def run_both_ways(folder, name, *arguments, **options):
    """The same, checking that tracing changes nothing that the program prints."""
    untraced, _ = run_on_standin(folder, name, *arguments, traced=False, **options)
    traced, ledger = run_on_standin(folder, name, *arguments, **options)
    assert (traced.stdout, traced.stderr) == (untraced.stdout, untraced.stderr)
    return traced, ledger


def reported(folder, process=0, complete=True):
    """The report's devices, in the form of Ledger.figures()."""
    spaces = report(folder, complete=complete)["processes"][process]["spaces"]
    return {
        name: {
            "gpu": space.get("gpu"),
            "allocations": space["allocations"],
            "live_at_end": space["live_at_end"],
            "peak": space["peak"]["bytes"],
            "cdf": space["cdf"]["all"],
            "failures": sorted(failure["bytes"] for failure in space["failures"]),
        }
        for name, space in spaces.items()
        if name.startswith("cuda:")
    }


def assert_exact(folder, ledger):
    assert ledger.figures(), "the program asked for no device memory"
    assert reported(folder) == ledger.figures()
