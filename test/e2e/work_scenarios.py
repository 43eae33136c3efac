"""Checks the phases and modules in a trace of test/frameworks/module_work.py."""

import json

from frameworks import SCRIPTS
from harness import report
from labels import Labels

SCRIPT = SCRIPTS / "module_work.py"
PHASES = [None, "forward", "backward", "optimizer", "inference", "generation", "recomputation"]
SCENARIOS = [
    "nested",
    "layers",
    "loss",
    "without_gradients",
    "checkpoints",
    "optimizers",
    "backward_in_forward",
    "failed_backward",
    "generation",
    "threads",
    "reused_addresses",
    "made_for_one_call",
    "changed_class",
    "failure",
]


def check_rows(scenario, labels, rows):
    """Names and serials must match one to one."""
    serials = {None: 0}
    assert rows
    for size, phase, name in rows:
        tensors = [t for t in labels.tensors + labels.failures if t["bytes"] == size]
        found = {t["module"] for t in tensors if PHASES[t["phase"]] == phase}
        assert len(found) == 1, (scenario, phase, name, tensors)
        assert found == {serials.setdefault(name, *found)}, (scenario, phase, name)
    assert len(set(serials.values())) == len(serials), (scenario, serials)


def check_scenarios(folder, scenarios, result):
    printed = zip(scenarios, result.stdout.splitlines(), strict=True)
    for process, (name, line) in enumerate(printed, 2):
        check_rows(name, Labels(folder / "trace.zst", process), json.loads(line))
    assert report(folder)["warnings"] == []
