"""Reads a ledger, the stand-in's or a program's own, and the same figures from a report.

standin/standin.h describes the lines. This needs only the standard library.
"""

from __future__ import annotations

import itertools
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Figures = dict[str, dict[str, Any]]


@dataclass
class Space:
    """One space's part of a ledger."""

    gpu: str | None = None
    made: list[int] = field(default_factory=list)
    freed: list[int] = field(default_factory=list)
    refused: list[int] = field(default_factory=list)
    reserved: list[int] = field(default_factory=list)
    live: int = 0
    peak: int = 0

    def enter(self, kind: str, value: str) -> None:
        if kind == "device":
            self.gpu = f"GPU-{uuid.UUID(value)}"
        elif kind == "refuse":
            self.refused.append(int(value))
        elif kind == "reserved":
            self.reserved.append(int(value))
        elif kind == "alloc":
            self.made.append(int(value))
            self.live += int(value)
            self.peak = max(self.peak, self.live)
        else:
            assert kind == "free", kind
            self.freed.append(int(value))
            self.live -= int(value)

    def figures(self) -> dict[str, Any]:
        sizes = Counter(self.made)
        counts = itertools.accumulate(sizes[size] for size in sorted(sizes))
        return {
            "gpu": self.gpu,
            "allocations": {"count": len(self.made), "bytes": sum(self.made)},
            "live_at_end": {"count": len(self.made) - len(self.freed), "bytes": self.live},
            "peak": self.peak,
            "cdf": [[size, next(counts)] for size in sorted(sizes)],
            "failures": sorted(self.refused),
        }


class Ledger:
    def __init__(self, path: Path) -> None:
        self.devices: dict[str, Space] = defaultdict(Space)  # with `pinned` and `managed`
        self.calls: Counter[str] = Counter()
        self.effects: Counter[str] = Counter()
        self.elapsed_ms: list[float] = []
        self.history: list[tuple[str, str, int]] = []  # (alloc or free, space, bytes)
        for line in path.read_text().splitlines() if path.exists() else []:
            kind, word, *rest = line.split()
            if kind == "call":
                self.calls[word] += 1
            elif kind == "effect":
                self.effects[word] += 1
            elif kind == "elapsed":
                self.elapsed_ms.append(float(word))
            else:
                space = f"cuda:{word}" if word.isdigit() else word
                self.devices[space].enter(kind, rest[0])
                if kind in ("alloc", "free"):
                    self.history.append((kind, space, int(rest[0])))

    def figures(self) -> Figures:
        """What a report should say of each space that was asked for memory."""
        used = {name: one for name, one in self.devices.items() if one.made or one.refused}
        return {name: space.figures() for name, space in used.items()}


def without_peaks(figures: Figures) -> Figures:
    """When threads race, nobody can say what the peak was."""
    return {name: {**space, "peak": None} for name, space in figures.items()}


def figures_of(process: dict[str, Any]) -> Figures:
    """The CUDA spaces of one process of a JSON report, in the form of Ledger.figures()."""
    return {
        name: {
            "gpu": space.get("gpu"),
            "allocations": space["allocations"],
            "live_at_end": space["live_at_end"],
            "peak": space["peak"]["bytes"],
            "cdf": space["cdf"]["all"],
            "failures": sorted(failure["bytes"] for failure in space["failures"]),
        }
        for name, space in process["spaces"].items()
        if name.startswith("cuda:") or name in ("pinned", "managed")
    }
