"""Operators, ranges and optimizers' updates, and the user's line on a framework's own threads."""

import json
import re
from collections import defaultdict

import pytest

from frameworks import (
    BACKWARD,
    FAKES,
    IN_UPDATE,
    NO_GRADIENT,
    SCRIPTS,
    blocks_by_size,
    check_tensorflow_operators,
    installed_python,
    last_json,
    listed_events,
    run,
    run_fakes,
    spaces_of,
    warned,
)
from harness import report, run_report

NODE = "autograd::engine::evaluate_function: "
RANGES = ("Optimizer.", "forward", "größe", "evaluate")
MARKS = range(1000, 1006)


def names(frames):
    return [name for name, _, _ in reversed(frames)]


def described_by_the_profiler(size, scopes):
    ranges = [name for name in scopes if name.startswith(RANGES)]
    operators = [name for name in scopes if name not in ranges]
    traits = NO_GRADIENT if "evaluate" in ranges else 0
    if "Optimizer.step#Adam.step" in ranges:
        traits = IN_UPDATE
    if operators and operators[0].startswith(NODE):
        node = operators[0].removeprefix(NODE)
        traits, operators = BACKWARD, [node, *(name for name in operators[1:] if name != node)]
    return size, ranges, operators, {traits for _ in operators}


def test_each_tensor_has_the_operators_and_ranges_that_the_profiler_shows(tmp_path, torch_python):
    theirs = last_json(run([torch_python, SCRIPTS / "profile_operators.py"], tmp_path))
    first, *tensors = [event for event in listed_events(tmp_path, "torch:") if event["space"]]
    ours = [
        (
            tensor["size"],
            names(tensor["ranges"]),
            names(tensor["operators"]),
            {traits for _, _, traits in tensor["operators"]},
        )
        for tensor in tensors[-2 * len(theirs) :]
    ]
    assert names(first["operators"]) == ["aten::ones"]
    expected = [described_by_the_profiler(*tensor) for tensor in theirs]
    assert ours[len(theirs) :] == expected
    assert ours[: len(theirs)] == [
        (size, ranges, operators[:1], traits) for size, ranges, operators, traits in expected
    ]
    assert set().union(*(traits for *_, traits in ours)) == {0, BACKWARD, NO_GRADIENT, IN_UPDATE}
    assert '"name": "aten::addmm"' in (tmp_path / "observed.json").read_text()


@pytest.mark.parametrize(
    "modes", [["auto"], pytest.param(["all", "none"], marks=pytest.mark.full)], ids="+".join
)
def test_blocks_that_pytorch_makes_for_the_callbacks_do_not_count(tmp_path, torch_python, modes):
    command = [torch_python, SCRIPTS / "count_host_blocks.py"]
    env = {"PYTHONHASHSEED": 0, "OMP_NUM_THREADS": 1}
    counter = {"LD_PRELOAD": FAKES / "block_counter.so"}
    lines = run(command, tmp_path, env=env | counter).stdout.splitlines()
    untraced = [json.loads(line) for line in lines]
    assert len(untraced) == 5
    assert all(step["count"] > 50 for step in untraced)

    for mode in modes:
        run(command, tmp_path, env=env | {"MEMTRACE_STACKS": mode})
        steps = spaces_of(report(tmp_path))["host"]["steps"]
        assert [step["allocations"] for step in steps] == untraced, mode


def test_the_program_can_still_switch_pytorchs_callbacks_off_and_on(tmp_path, torch_python):
    script = """if True:
        import torch
        for is_on in (False, True):
            torch.autograd._enable_record_function(is_on)
            with torch.autograd.profiler_legacy.profile() as profile:
                torch.ones(3, requires_grad=True).sum().backward()
            print(any(event.name == "SumBackward0" for event in profile.function_events))
    """
    assert run([torch_python, "-c", script], tmp_path).stdout == "False\nTrue\n"


@pytest.mark.full
def test_recording_goes_on_while_a_collectives_range_waits_to_begin(tmp_path, torch_python):
    """Gloo makes the range on the caller's thread, and begins it on another."""
    script = """if True:
        import torch, torch.distributed as job
        job.init_process_group("gloo", store=job.HashStore(), rank=0, world_size=1)
        tensor = torch.ones(3)
        for _ in range(10):
            work = job.all_reduce(tensor, async_op=True)
            bytearray(1_234_566)
            work.wait()
    """
    run([torch_python, "-c", script], tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert blocks_by_size(spaces_of(report(tmp_path))["host"])[1_234_567] == 10


def run_loops(folder, python, **env):
    """Each loop's events."""
    loops = last_json(run([python, SCRIPTS / "optimizer_loops.py"], folder, env=env))
    processes = defaultdict(list)
    for event in listed_events(folder, "torch:"):
        processes[event["process"]].append(event)
    return dict(zip(loops, list(processes.values())[1:], strict=True))


def rounds_at_marks(events):
    return [event["rounds"] for event in events if event.get("size") in MARKS]


def updates(events):
    return sum(not event["space"] for event in events)


def test_each_iteration_is_one_round_also_without_stacks(tmp_path, torch_python):
    loops = run_loops(tmp_path, torch_python, MEMTRACE_STACKS="none")
    for name, events in loops.items():
        assert (rounds_at_marks(events), events[-1]["rounds"]) == ([0, 1, 2, 3, 4, 5], 6), name
        assert not any(event.get("python") or event.get("operators") for event in events)
    assert {name: updates(events) for name, events in loops.items()} == {
        "one": 6,
        "three_of_one_class": 18,
        "second_now_and_then": 8,
        "one_after_another": 9,
        "nested": 12,
        "scheduled": 12,
        "closure": 6,
        "failing": 6,
        "marked": 6,
        "unruly_ranges": 6,
    }


def test_max_steps_counts_rounds_and_ranges_may_end_anywhere(tmp_path, torch_python):
    loops = run_loops(tmp_path, torch_python, MEMTRACE_MAX_STEPS=3)
    assert {len(event["operators"]) for event in loops["one"] if event["space"]} == {1}
    assert loops.pop("marked")[-1]["rounds"] == 6
    for name, events in loops.items():
        assert events[-1]["rounds"] == 3, name
    assert [updates(loops[name]) for name in ("one", "three_of_one_class")] == [3, 9]
    assert rounds_at_marks(loops["three_of_one_class"]) == [0, 1, 2]

    marks = [event for event in loops["unruly_ranges"] if event.get("size", 0) >= 1000]
    assert [names(mark["ranges"]) for mark in marks] == [
        ["early", "late"],
        [],
        ["next"],
        [],
        [],
        [],
    ]


def test_a_pytorch_without_callbacks_keeps_its_bytes_and_says_so(tmp_path):
    script = """
        fake("unknown/libtorch_cpu.so")
        print(bool(fake("new/libc10.so").make_tensor(1001)))
    """
    _, result = run_fakes(tmp_path, script)
    assert warned(
        result, "version of PyTorch", "no operator names or modules, their roles are inferred"
    )
    assert warned(result, "version of PyTorch", "have no shape")
    assert [block["size"] for block in listed_events(tmp_path, "torch:")] == [1001]


@pytest.mark.parametrize("version", ["old", "new"])
def test_a_tensorflow_worker_has_its_operator_and_the_line_that_waits(tmp_path, version):
    script = f"""
        tf = fake("{version}/libtensorflow_framework.so.2")
        def train():
            tf.execute(b"gradient_tape/dense/MatMul", 1001)
        def predict():
            tf.execute(b"my_gradients/Relu", 1002)
        train(), predict()
        tf.run_on_worker(b"Prefetch", 1003), tf.plain_malloc(1004)
    """
    run_fakes(tmp_path, script)
    assert [
        (block["size"], names(block["python"])[:2], block["operators"])
        for block in listed_events(tmp_path, "tf:")
    ] == [
        (1001, ["<module>", "train"], [["gradient_tape/dense/MatMul", "", BACKWARD]]),
        (1002, ["<module>", "predict"], [["my_gradients/Relu", "", 0]]),
        (1003, [], [["Prefetch", "", 0]]),
        (1004, ["<module>", "Library.__getattr__.<locals>.<lambda>"], []),
    ]


def test_a_long_tensorflow_name_keeps_its_pass_and_its_operator(tmp_path):
    scopes = "gradient_tape/" + "sequential_1/lstm_1/while/" * 8
    script = f"""
        tf = fake("new/libtensorflow_framework.so.2")
        tf.execute(b"{scopes}MatMul_1", 1001), tf.execute(b"{scopes}Sigmoid", 1002)
    """
    run_fakes(tmp_path, script)
    table = run_report(tmp_path, "--by", "op", "--space", "tf:cpu", "trace.zst").stdout
    assert re.findall(r" gradient_tape/\.\.\./\S+/(\w+)", table) == ["Sigmoid", "MatMul_1"]


@pytest.mark.full
def test_tensorflows_graph_has_operators_and_the_users_line(tmp_path):
    check_tensorflow_operators(tmp_path, installed_python("tensorflow"))
