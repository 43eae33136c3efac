"""The real CUDA build of PyTorch, training over the stand-in. None of this runs on a GPU."""

import math
from collections import Counter

import pytest

import trace_file
import work_scenarios
from frameworks import figures, installed_python, last_json, spaces_of, warned
from labels import Labels
from shapes import MAKE_SHAPES, assert_has_the_scripts_shapes, assert_peak_has_shapes
from torch_standin import (
    CAPACITY,
    TorchOverStandin,
    assert_backward_has_the_users_line,
    assert_equals_memory_stats,
)

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch-cuda")]

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
PAGE = 20 << 20


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    return TorchOverStandin(installed_python("torch-cuda"), tmp_path_factory.mktemp("stubs"))


def test_training_equals_memory_stats_and_has_its_nvtx_ranges(tmp_path, torch):
    theirs, result = torch.train(tmp_path)
    assert_equals_memory_stats(theirs, result)
    assert "pinned" in spaces_of(result)

    layers = result["processes"][0]["devices"]["cuda:0"]["at_pool_peak"]
    assert layers["tensor_bytes"] == theirs["stats"]["allocated_bytes.all.peak"]
    assert layers["other_bytes"] == 0

    events = trace_file.events((tmp_path / "trace.zst").read_bytes())
    ranges = ["step", "Optimizer.zero_grad#Adam.zero_grad", "Optimizer.step#Adam.step"]
    assert [event.details for event in events if event.kind == "range_push"] == ranges * 10
    assert_backward_has_the_users_line(tmp_path)
    assert_peak_has_shapes(tmp_path, "torch:cuda:0")

    # Each weight has one parameter, ten gradients and two moments.
    labels = Labels(tmp_path / "trace.zst")
    found = Counter()
    for row in labels.tensors:
        if row["role"] and row["space"] == "torch:cuda:0":
            path = labels.modules[row["module"]][0]
            found[path, row["role"], math.prod(row["shape"])] += row["count"]
    sizes = [("0", 1500 * 500), ("0", 1500), ("2", 10 * 1500), ("2", 10)]
    counts = {1: 1, 3: 10, 5: 2}
    assert found == {(path, role, size): counts[role] for path, size in sizes for role in counts}

    process = result["processes"][0]
    weights = 4 * (501 * 1500 + 1501 * 10)
    roles = process["spaces"]["torch:cuda:0"]["peak"]["roles"]
    assert (process["step_source"], process["step_count"]) == ("optimizer", 10)
    assert roles["parameters"] == pytest.approx(weights, rel=0.02)
    assert roles["optimizer"] == pytest.approx(2 * weights, rel=0.02)


@pytest.mark.parametrize(
    ("way", "settings", "cause"),
    [
        ("full", {}, "full_device"),
        ("full", EXPANDABLE, "full_device"),
        ("fragmented", {}, "fragmentation"),
        ("fragmented", EXPANDABLE, "fragmentation"),
    ],
    ids=["full", "full-expandable", "fragmented", "fragmented-expandable"],
)
def test_running_out_is_listed_and_explained(tmp_path, torch, way, settings, cause):
    theirs, result = torch.train(tmp_path, way, **settings)
    # Of the two pages that the last request needs, PyTorch gets one, and gives it back.
    assert_equals_memory_stats(theirs, result, PAGE if way == "full" and settings else 0)
    assert ("call cuMemCreate" in (tmp_path / "ledger").read_text()) == bool(settings)

    stats, failure = theirs["stats"], spaces_of(result)["torch:cuda:0"]["failures"][-1]
    tensors, reserved = stats["allocated_bytes.all.current"], stats["reserved_bytes.all.current"]
    assert (failure["cause"], failure["capacity_bytes"]) == (cause, CAPACITY)
    assert failure["layers"]["tensor_bytes"] == tensors
    assert failure["layers"]["slack_bytes"] == reserved - tensors
    assert failure["layers"]["largest_gap_bytes"] < failure["bytes"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    ],
)
def test_without_a_pool_each_tensor_is_a_block_and_the_report_says_why(
    tmp_path, torch, variable, value
):
    _, result = torch.train(tmp_path, **{variable: value})
    assert figures(spaces_of(result)["cuda:0"])["count"] > 100
    assert not spaces_of(result, "torch:cuda")
    assert warned(result, "There is no torch:cuda:N", variable)


def test_tensors_have_their_own_shapes_and_bare_storage_has_none(tmp_path, torch):
    theirs = last_json(torch.run(tmp_path, MAKE_SHAPES, "cuda"))
    assert_has_the_scripts_shapes(tmp_path, "torch:cuda:0", theirs)


def test_backward_threads_know_the_module_of_each_node(tmp_path, torch):
    scenarios = ["nested", "layers", "checkpoints", "backward_in_forward", "threads", "failure"]
    result = torch.run(tmp_path, work_scenarios.SCRIPT, "cuda", *scenarios)
    work_scenarios.check_scenarios(tmp_path, scenarios, result)
