"""The probe's names and roles equal PyTorch's own account, and the program cannot notice it."""

import itertools
import json
import pprint
import re
from collections import Counter

import pytest

from frameworks import SCRIPTS, installed_python, run
from labels import Labels

EXACT = """tied_and_frozen several_models one_model_after_another called_by_a_method wrapped_later
    converted_later lazy accumulated_with_autocast_and_checkpoints without_an_optimizer
    without_a_module quantized_state flat_parameters killed_in_the_first_forward
    out_of_memory_in_the_first_update ddp ddp_with_bucket_views objects_are_unchanged
    none_of_the_programs_code_runs modes_see_nothing jit_trace_sees_nothing debuggers_see_nothing
    exceptions_and_signals_arrive"""
PARAMETER, BUFFER = 1, 2


class Scenarios:
    """Runs scenarios of a script in test/frameworks, with and without memtrace."""

    def __init__(self, python, folder, names, script="probe_scenarios.py", env=None):
        command = [python, SCRIPTS / script, *names]
        env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"} | (env or {})
        self.results = [run(command, folder, env, traced=traced) for traced in (False, True)]
        assert "Traceback" not in "".join(result.stderr for result in self.results)
        self.untraced, self.traced = (
            dict(zip(names, map(json.loads, re.findall(r"(?m)^{.*", result.stdout)), strict=True))
            for result in self.results
        )
        self.labels = {}
        for process in itertools.count(1):
            labels = Labels(folder / "trace.zst", process)
            for row in labels.tensors:
                if 0 <= row["bytes"] - 1_000_004 < len(names):
                    self.labels[names[row["bytes"] - 1_000_004]] = labels
            assert process < 100
            if len(self.labels) == len(names):
                break

    def found(self, name):
        """The bytes and the modules in the trace, in the form in which the script prints them."""
        labels = self.labels[name]
        places = {
            serial: f"{labels.modules[outermost][1]}:{path}"
            for serial, (path, _, outermost) in labels.modules.items()
        }
        sums = Counter()
        for row in labels.tensors:
            if row["role"]:
                sums[f"{row['role']} {places.get(row['module'], '')}".strip()] += row["bytes"]
        return sums, sorted(f"{places[serial]} {labels.modules[serial][1]}" for serial in places)

    def differences(self, names):
        """For each scenario that is not exact or that noticed memtrace, what differs."""
        wrong = {}
        for name in names:
            truth = self.untraced[name]
            sums, modules = self.found(name)
            expected = Counter(truth["bytes"])
            parts = {
                "bytes": {
                    k: (sums[k], expected[k]) for k in sums | expected if sums[k] != expected[k]
                },
                "modules": (Counter(modules) - Counter(truth["modules"]))
                + (Counter(truth["modules"]) - Counter(modules)),
                "seen": [
                    pair
                    for pair in itertools.zip_longest(truth["seen"], self.traced[name]["seen"])
                    if pair[0] != pair[1]
                ][:3],
            }
            wrong |= {f"{name} {part}": value for part, value in parts.items() if value}
        return wrong


def check_scenarios(python, folder, names):
    scenarios = Scenarios(python, folder, [*names, "threads_train", "mapped"])
    wrong = scenarios.differences(names)
    assert not wrong, pprint.pformat(wrong)

    # Other threads' gradients and state are not labelled reliably.
    assert scenarios.traced["threads_train"] == scenarios.untraced["threads_train"]
    sums, modules = scenarios.found("threads_train")
    truth = scenarios.untraced["threads_train"]
    assert modules == truth["modules"]
    assert {key: sums[key] for key in sums if int(key[0]) <= BUFFER} == truth["bytes"]

    labels = scenarios.labels["mapped"]
    ((serial, size),) = labels.spaces["torch:cpu"]["mapped"]
    assert (labels.modules[serial][1], size) == ("Embedding", 11 * 8 * 4)
    assert all("finalized" in result.stderr for result in scenarios.results)


def test_names_and_roles_are_exact_and_nothing_is_noticed(tmp_path, torch_python):
    check_scenarios(torch_python, tmp_path, EXACT.split())


@pytest.mark.full
def test_the_same_on_current_pytorch_with_compile_and_fsdp(tmp_path):
    check_scenarios(installed_python("torch"), tmp_path, [*EXACT.split(), "compiled", "fsdp"])
