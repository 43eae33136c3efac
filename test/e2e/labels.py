"""Reads the labels of a trace's tensors, through test/frameworks/list_labels.c."""

import json
import os
import subprocess
import sys
import textwrap
from collections import Counter

from frameworks import FAKES, SCRIPTS
from harness import BUILD

# A copy of the library that lets a script label tensors, and the space that those are in.
SCRIPTED = {"LD_PRELOAD": BUILD / "test/libmemtrace_labels.so", "PYTHONPATH": SCRIPTS}
SCRIPTED_SPACE = "tf:[a]"


def script(text):
    prelude = "import os, sys\nfrom scripted_labels import *\n"
    return [sys.executable, "-S", "-B", "-c", prelude + textwrap.dedent(text)]


def listed_labels(trace, only_peaks=False):
    command = [FAKES / "list_labels", trace, *["peaks"] * only_peaks]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(os.fsdecode(line)) for line in lines]


class Labels:
    """One process of a trace. Pass `rows` from listed_labels() to read several processes."""

    def __init__(self, trace, process=1, only_peaks=False, rows=None):
        rows = rows or listed_labels(trace, only_peaks)
        self.tensors, self.failures, self.relabels, modules, spaces = (
            [row for row in rows if (row["kind"], row["process"]) == (kind, process)]
            for kind in ("tensor", "failure", "relabel", "module", "space")
        )
        self.modules = {m["serial"]: [m["path"], m["class"], m["outermost"]] for m in modules}
        self.spaces = {space["space"]: space for space in spaces}

    def at_peak(self, name):
        space = self.spaces[name]
        rows = [t for t in self.tensors if (t["space"], t["peak"]) == (name, space["peak"])]
        assert sum(row["bytes"] for row in rows) == space["bytes"]
        return rows


def bytes_by(rows, keys="phase module role dtype shape"):
    totals = Counter()
    for row in rows:
        totals[json.dumps([row[key] for key in keys.split()])] += row["bytes"]
    return totals
