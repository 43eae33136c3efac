"""The probe's names and roles equal PyTorch's own account, and the program cannot notice it."""

import itertools
import json
import operator
import pprint
import re
from collections import Counter

import pytest

from frameworks import PRELUDE, SCRIPTS, installed_python, run
from harness import report
from labels import Labels, listed_labels

EXACT = """tied_and_frozen several_models one_model_after_another called_by_a_method wrapped_later
    converted_later lazy accumulated_with_autocast_and_checkpoints without_an_optimizer
    without_a_module quantized_state flat_parameters killed_in_the_first_forward
    out_of_memory_in_the_first_update ddp ddp_with_bucket_views objects_are_unchanged
    none_of_the_programs_code_runs modes_see_nothing debuggers_see_nothing
    exceptions_and_signals_arrive forked_workers killed_in_the_first_update resumed_and_killed
    cache_in_tuples changes_between_surveys signals_wait_for_the_probe"""
BUFFER = 2
FIRST_MARK = (
    1_000_004  # each scenario allocates one tensor that is a byte larger than the last one's
)
PROCESS = operator.itemgetter("process")


class Scenarios:
    """Runs scenarios of test/frameworks/probe_scenarios.py, with and without memtrace."""

    def __init__(self, python, folder, names):
        command = [python, SCRIPTS / "probe_scenarios.py", *names]
        env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"}
        self.results = [run(command, folder, env, traced=traced) for traced in (False, True)]
        for result in self.results:
            assert "Traceback" not in result.stderr, result.stderr
        self.untraced, self.traced = (
            dict(zip(names, map(json.loads, re.findall(r"(?m)^{.*", result.stdout)), strict=True))
            for result in self.results
        )
        self.labels, rows = {}, listed_labels(folder / "trace.zst")
        for process, own in itertools.groupby(sorted(rows, key=PROCESS), PROCESS):
            labels = Labels(folder / "trace.zst", process, rows=list(own))
            for row in labels.tensors:
                if 0 <= row["bytes"] - FIRST_MARK < len(names):
                    self.labels[names[row["bytes"] - FIRST_MARK]] = labels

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
    scenarios = Scenarios(
        python, folder, [*names, "threads_train", "many_modules", "unknown_pytorch", "mapped"]
    )
    wrong = scenarios.differences(names)
    assert not wrong, pprint.pformat(wrong)

    # Other threads' gradients and state are not labelled reliably.
    assert scenarios.traced["threads_train"] == scenarios.untraced["threads_train"]
    sums, modules = scenarios.found("threads_train")
    truth = scenarios.untraced["threads_train"]
    assert modules == truth["modules"]
    assert {key: sums[key] for key in sums if int(key[0]) <= BUFFER} == truth["bytes"]

    # Naming them all in each of the 300 steps would take more than ten seconds.
    assert len(scenarios.labels["many_modules"].modules) > 50_000
    (seconds,), (untraced,) = (
        each["many_modules"]["seen"] for each in (scenarios.traced, scenarios.untraced)
    )
    assert seconds < 2 * untraced + 2

    assert scenarios.traced["unknown_pytorch"] == scenarios.untraced["unknown_pytorch"]
    assert scenarios.found("unknown_pytorch") == ({}, [])
    assert sum("to ask it about the model" in text for text in report(folder)["warnings"]) == 1

    labels = scenarios.labels["mapped"]
    ((serial, size),) = labels.spaces["torch:cpu"]["mapped"]
    assert (labels.modules[serial][1], size) == ("Embedding", 11 * 8 * 4)
    assert all("finalized" in result.stderr for result in scenarios.results)


def test_names_and_roles_are_exact_and_nothing_is_noticed(tmp_path, torch_python):
    check_scenarios(torch_python, tmp_path, [*EXACT.split(), "jit_trace_sees_nothing"])


@pytest.mark.full
def test_the_same_on_current_pytorch_with_compile_fsdp_and_generate(tmp_path):
    names = [*EXACT.split(), "compiled", "fsdp", "generation"]
    check_scenarios(installed_python("torch-cuda"), tmp_path, names)


@pytest.mark.full
def test_a_lazy_clone_is_not_made_to_copy_its_memory(tmp_path):
    script = (
        "import torch; model = torch.nn.Linear(3, 3); original = torch.ones(99)\n"
        "model.register_buffer('clone', original._lazy_clone()); model(torch.ones(3))\n"
        "print(torch._C._is_cow_tensor(model.clone))"
    )
    assert run([installed_python("torch"), "-c", script], tmp_path).stdout == "True\n"
    assert [name for _, name, _ in Labels(tmp_path / "trace.zst").modules.values()] == ["Linear"]


def test_a_setting_turns_it_off(tmp_path, torch_python):
    command = [torch_python, SCRIPTS / "probe_scenarios.py", "tied_and_frozen"]
    run(command, tmp_path, {"MEMTRACE_PROBE": "0"})
    labels = Labels(tmp_path / "trace.zst")
    assert {row["role"] for row in labels.tensors} == {0}
    assert labels.modules == {}


@pytest.mark.full
def test_a_python_that_cannot_be_asked_is_named_once(tmp_path):
    script = PRELUDE + "for _ in range(3): fake('new/libc10.so').make_tensor(2**60)"
    run([installed_python("python-3.9"), "-c", script], tmp_path)
    (warning,) = report(tmp_path)["warnings"]
    assert "cannot ask this Python about the model" in warning
