"""Steps from PyTorch's optimizer, and the roles of its tensors."""

import json
import os

import pytest

import frameworks
from frameworks import SCRIPTS
from harness import WORKLOADS, report, run_report

pytestmark = pytest.mark.torch

STEPS = 6
OPTIMIZED = [
    "convolutional-sgd",
    "convolutional-momentum-kept-workspaces",
    "convolutional-adam-data-leaks",
    "convolutional-foreach-evaluates",
    "convolutional-two",
    "transformer-sgd-kept",
    "transformer-momentum-accumulates",
    "transformer-adam-data-teacher",
    "transformer-foreach-kept",
    "transformer-adam-killed",
    "recurrent-momentum-double",
    "recurrent-adam-frozen",
    "recurrent-foreach",
    "recurrent-adagrad",
]
BY_HAND = ["convolutional-manual", "transformer-manual-kept"]
ONCE = ["once-training", "once-inference"]
BY_PHASES = ["transformer-adam-gathers", "transformer-adam-dies", "infers"]


def train(folder, names, **env):
    """For each name, what its process said of itself and what the report says."""
    python = os.environ["MEMTRACE_TEST_TORCH_PYTHON"]
    output = frameworks.run([python, SCRIPTS / "train_variants.py", *names], folder, env=env).stdout
    processes = {process["pid"]: process for process in report(folder)["processes"]}
    told = map(json.loads, output.splitlines())
    return {one["name"]: (one, processes[one["pid"]]) for one in told}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("variants")


@pytest.fixture(scope="module")
def runs(folder):
    return train(folder, OPTIMIZED + BY_HAND + ONCE + BY_PHASES)


def pool_of(process):
    return process["spaces"]["torch:cpu"]


def blocks_by_step(process):
    return [step["allocations"]["count"] for step in pool_of(process)["steps"]]


@pytest.mark.parametrize("name", OPTIMIZED + BY_HAND + ONCE)
def test_steps_and_roles(runs, name):
    told, process = runs[name]
    source = "optimizer" if name in OPTIMIZED else "detected" if name in BY_HAND else "none"
    assert (process["step_source"], process["step_count"]) == (source, STEPS * (name not in ONCE))

    peak = pool_of(process)["peak"]
    assert sum(peak["roles"].values()) == peak["bytes"]
    assert not peak["roles_inferred"]
    assert peak["roles"]["parameters"] == told["parameters"]
    assert peak["roles"]["optimizer"] == told["optimizer"]
    temporaries = (
        row for row in pool_of(process)["tensors"] if row["kind"] == "gradient_temporary"
    )
    stored = peak["roles"]["gradients"] - sum(row["at_peak_bytes"] for row in temporaries)
    assert stored == told["weights"] if "kept" in name else stored <= told["weights"]
    if "data" in name:
        assert peak["roles"]["other"] >= 300_000 * 4


@pytest.mark.full
def test_roles_are_inferred_without_the_probe(tmp_path):
    runs = train(tmp_path, OPTIMIZED + BY_HAND + ONCE, MEMTRACE_PROBE="0")
    for name, (told, process) in runs.items():
        peak = pool_of(process)["peak"]

        assert peak["roles_inferred"]
        assert sum(peak["roles"].values()) == peak["bytes"]
        assert peak["roles"]["parameters"] == pytest.approx(told["weights"], rel=0.02), name
        assert peak["roles"]["optimizer"] == pytest.approx(told["optimizer"], rel=0.02), name
        assert peak["roles"]["gradients"] <= told["weights"], name
        if "kept" in name:
            assert peak["roles"]["gradients"] == told["weights"], name
        if "data" in name:
            assert peak["roles"]["other"] >= 300_000 * 4 + told["weights"], name


def test_importing_pytorch_is_no_step(runs, folder):
    assert runs
    assert report(folder)["processes"][0]["step_source"] == "none"


def test_the_first_step_begins_with_its_batch(runs):
    told, process = runs["convolutional-sgd"]
    assert len(set(blocks_by_step(process))) == 1
    assert pool_of(process)["steps"][0]["begin_bytes"] >= told["parameters"]


def test_evaluation_is_listed_and_a_teacher_is_not(runs, folder):
    told, process = runs["convolutional-foreach-evaluates"]
    assert [pause["steps_before"] for pause in process["evaluations"]] == [0, 3, 6]
    assert len(set(blocks_by_step(process)[1:])) == 1
    assert runs["transformer-adam-data-teacher"][1]["evaluations"] == []

    summary = " ".join(run_report(folder, "--pid", told["pid"], "trace.zst").stdout.split())
    assert "6 optimizer steps and 3 evaluations" in summary
    assert f"{told['parameters'] / 1024:.1f} KiB parameters" in summary


def test_an_evaluation_includes_what_it_gathers_afterwards(runs):
    _, process = runs["transformer-adam-gathers"]
    peak, outputs = pool_of(process)["peak"], 100 * 20 * 8 * 32 * 4
    joined = pool_of(process)["tensors"][0]

    assert (peak["phase"], peak["step"]) == ("evaluation", None)
    assert 2 * outputs - outputs // 50 <= peak["roles"]["other"] <= 2 * outputs + 1024
    assert (joined["shape"], joined["phase"]) == ([2000, 8, 32], "evaluation")
    assert len(set(blocks_by_step(process)[1:])) == 1
    assert [finding["kind"] for finding in process["findings"]] == ["evaluation"]


def test_a_job_that_dies_before_its_first_update_is_in_step_0(runs):
    told, process = runs["transformer-adam-dies"]
    peak = pool_of(process)["peak"]

    assert (process["step_source"], process["step_count"]) == ("phases", 1)
    assert (peak["step"], peak["phase"]) == (0, "backward")
    assert peak["roles"]["parameters"] == told["parameters"]


def test_a_program_that_never_runs_backward_is_not_training(runs):
    _, process = runs["infers"]

    assert (process["activity"], process["evaluations"]) == ("inference", [])
    assert [step["kind"] for step in pool_of(process)["steps"]] == ["inference"] * STEPS


def test_a_killed_step_is_counted_and_not_timed(runs):
    _, process = runs["transformer-adam-killed"]
    blocks, time = blocks_by_step(process), process["step_time"]
    assert 0 < blocks[-1] < blocks[-2]
    assert time["steps"] + time["warm_up_steps"] == STEPS - 1


@pytest.mark.full
def test_steps_need_no_stacks(tmp_path):
    told, process = train(tmp_path, ["convolutional-sgd"], MEMTRACE_STACKS="none")[
        "convolutional-sgd"
    ]
    peak = pool_of(process)["peak"]
    assert (process["step_source"], process["step_count"]) == ("optimizer", STEPS)
    assert len(set(blocks_by_step(process))) == 1
    assert peak["roles"]["parameters"] == told["parameters"]


@pytest.mark.full
def test_steps_and_roles_outlast_a_wrap(tmp_path, torch_python):
    peaks = {}
    for size, steps in ("0", 5), ("1M", 1500):
        # Python's own exit frees so much that the ring would keep nothing else.
        script = (
            f"import os, runpy; runpy.run_path({str(WORKLOADS / 'mlp.py')!r}, None, '__main__')"
        )
        command = [torch_python, "-c", script + "; os._exit(0)", "--steps", steps]
        frameworks.run(command, tmp_path, env={"MEMTRACE_MAX_SIZE": size})
        process = report(tmp_path)["processes"][0]
        assert (process["step_source"], process["step_count"]) == ("optimizer", steps)
        assert pool_of(process)["steps"][-1]["index"] == steps - 1
        peaks[size] = pool_of(process)["peak"] | {"time_us": None}
    assert process["wrapped"]
    assert pool_of(process)["steps"][0]["index"] > peaks["0"]["step"]
    assert peaks["1M"] == peaks["0"]
