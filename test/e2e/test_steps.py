"""Steps in programs that mark none: by name, and from repetition."""

import signal
import sys

import pytest

from harness import ROOT, program, report, run, run_report

STEPS = 40
BLOCKS = 13  # that the plain loop of loops.c makes in a step
LEAK = 24000


def record(folder, *words, steps=STEPS, status=0, **env):
    run([program("loops"), steps, *words], folder, env=env, status=status)


def process_of(folder, *options, complete=True):
    return report(folder, *options, complete=complete)["processes"][0]


def steps_of(process):
    return process["spaces"]["host"]["steps"]


@pytest.mark.parametrize("stacks", ["auto", "none"])
@pytest.mark.parametrize(
    ("shape", "blocks"),
    [
        ("plain", BLOCKS),
        ("leak", BLOCKS + 1),
        ("same", BLOCKS),
        ("same scratch bare in-place", 12),
        ("ragged", BLOCKS),
        ("ragged bare leak", BLOCKS),
        ("log leak", BLOCKS + 2),
        ("recurrent", None),
        ("warm-up", None),
        ("outlier", None),
    ],
)
def test_a_loop_is_detected(tmp_path, shape, blocks, stacks):
    record(tmp_path, *shape.split(), MEMTRACE_STACKS=stacks)
    process = process_of(tmp_path)
    assert (process["step_source"], process["step_count"]) == ("detected", STEPS)
    assert process["evaluations"] == []
    assert not blocks or {step["allocations"]["count"] for step in steps_of(process)} == {blocks}


@pytest.mark.parametrize("shape", ["little-scratch", "many-blocks"])
def test_a_leaking_loop_needs_no_large_temporaries(tmp_path, shape):
    record(tmp_path, shape)
    process = process_of(tmp_path)
    assert process["step_count"] == STEPS
    assert [finding["bytes_per_step"] for finding in process["findings"]] == [LEAK]


@pytest.mark.parametrize(("shape", "steps"), [("long-leak", 30000), ("long", 0)])
def test_only_a_leak_makes_very_many_quick_turns_steps(tmp_path, shape, steps):
    record(tmp_path, shape, steps=30000)
    process = process_of(tmp_path)
    assert process["step_count"] == steps
    assert [finding["bytes_per_step"] for finding in process["findings"]] == [200] * bool(steps)


@pytest.mark.parametrize(("sequel", "steps"), [("nothing", STEPS), ("joined", 0), ("backward", 0)])
def test_a_loop_that_gathers_for_later_work_has_no_steps(tmp_path, sequel, steps):
    record(tmp_path, "load", sequel)
    process = process_of(tmp_path)
    assert process["step_count"] == steps
    assert len(process["findings"]) == bool(steps)
    assert all("meant to collect" in finding["text"] for finding in process["findings"])


def test_classes_follow_detected_steps(tmp_path):
    record(tmp_path, "leak")
    process = process_of(tmp_path)
    host, steps = process["spaces"]["host"], steps_of(process)
    assert not process["classes_guessed"]
    assert [step["temporary"]["count"] for step in steps] == [BLOCKS] * STEPS
    assert [step["persistent"]["bytes"] for step in steps] == [LEAK] * (STEPS - 2) + [0, 0]
    assert host["undecided"] == {"count": 2, "bytes": 2 * LEAK}
    assert steps[-1]["begin_bytes"] - steps[0]["begin_bytes"] == (STEPS - 1) * LEAK
    assert f"{STEPS} detected steps" in run_report(tmp_path, "trace.zst").stdout


def test_options_leave_detected_steps_where_they_are(tmp_path):
    record(tmp_path)
    whole = [(step["index"], step["begin_us"]) for step in steps_of(process_of(tmp_path))]
    some = steps_of(process_of(tmp_path, "--min-size", "1G", "--steps", "3:7"))
    assert [(step["index"], step["begin_us"]) for step in some] == whole[3:7]


@pytest.mark.parametrize("stacks", ["auto", "none"])
def test_what_runs_between_epochs_is_no_step(tmp_path, stacks):
    record(tmp_path, "epochs", steps=45, MEMTRACE_STACKS=stacks)
    process = process_of(tmp_path)
    assert process["step_count"] == 45
    assert [pause["steps_before"] for pause in process["evaluations"]] == [10, 20, 30, 40]
    assert all(pause["spaces"]["host"]["peak_bytes"] > 32 << 20 for pause in process["evaluations"])
    assert max(step["peak_bytes"] for step in steps_of(process)) < 32 << 20
    assert "in the evaluation after step 9" in run_report(tmp_path, "trace.zst").stdout


def test_a_run_that_is_killed_ends_in_its_last_step(tmp_path):
    record(tmp_path, "killed", status=-signal.SIGKILL)
    process = process_of(tmp_path)
    assert process["step_count"] == STEPS
    assert process["spaces"]["host"]["undecided"]["count"] == 7  # the input and six layers
    assert f"killed in step {STEPS - 1}" in run_report(tmp_path, "trace.zst").stdout


def test_detected_steps_cover_what_the_ring_kept(tmp_path):
    steps = 19000
    record(tmp_path, "ragged", steps=steps, MEMTRACE_MAX_SIZE="256K", MEMTRACE_STACKS="none")
    process = process_of(tmp_path)
    listed = steps_of(process)
    assert process["wrapped"]
    assert process["step_source"] == "detected"
    assert 100 < process["step_count"] == len(listed) < steps
    assert {step["allocations"]["count"] for step in listed[1:]} == {BLOCKS}
    assert "in the part that the trace kept" in run_report(tmp_path, "trace.zst").stdout


@pytest.mark.parametrize("calls", [300, 5000])
@pytest.mark.parametrize("shape", ["churn", "churn few", "churn full", "churn few full", "list"])
def test_random_calls_and_a_growing_list_have_no_steps(tmp_path, shape, calls):
    record(tmp_path, *shape.split(), steps=calls)
    process = process_of(tmp_path)
    assert (process["step_source"], process["step_count"]) == ("none", 0)


@pytest.mark.parametrize(
    "command",
    [
        ["ls", "-lR", ROOT / "lib", ROOT / "preload"],
        ["sort", ROOT / "Makefile"],
        ["cc", "-O1", "-c", ROOT / "test/programs/loops.c"],
        [sys.executable, "-c", "import asyncio, decimal, numpy, unittest"],
        ["bash", "-c", 'for i in {1..30}; do all="$all $(sleep 0.01; echo $i)"; done'],
    ],
    ids=["ls", "sort", "cc", "imports", "shell"],
)
def test_ordinary_programs_have_no_steps(tmp_path, command):
    run(command, tmp_path)
    assert {process["step_source"] for process in report(tmp_path)["processes"]} == {"none"}


FAMILY = """
import ctypes, os, sys

def work():
    for _ in range(200):
        [bytearray(1 << 20), bytearray(1 << 19)]

if not os.fork():
    if "marks" in sys.argv:
        ctypes.CDLL(None).memtrace_step_begin(None)
    if not os.fork():
        work()
        os._exit(0)
    os.wait()
    os._exit(0)
os.wait()
work()
"""


@pytest.mark.parametrize(
    ("word", "sources"),
    [("plain", ["detected", "none", "detected"]), ("marks", ["none", "api", "none"])],
)
def test_a_trainers_launcher_and_workers_have_no_steps(tmp_path, word, sources):
    run([sys.executable, "-S", "-c", FAMILY, word], tmp_path)
    assert [process["step_source"] for process in report(tmp_path)["processes"]] == sources


def test_a_function_begins_steps(tmp_path):
    record(tmp_path, "log", steps=3)
    process = process_of(tmp_path, "--step-at", "train_step")
    assert (process["step_source"], process["step_count"]) == ("named", 3)
    counts = [step["allocations"]["count"] for step in steps_of(process)]
    assert counts == [BLOCKS + 1, BLOCKS + 1, BLOCKS]
    summary = run_report(tmp_path, "--step-at", "train_step", "trace.zst").stdout
    assert "3 steps beginning at train_step" in summary


def test_calls_with_nothing_between_them_are_told_apart(tmp_path):
    record(tmp_path, "scratch", steps=3)
    result = report(tmp_path, "--step-at", "train_step")
    counts = [step["allocations"]["count"] for step in steps_of(result["processes"][0])]
    assert counts == [BLOCKS + 6] * 3
    assert "never sees that function return" in result["warnings"][0]


def test_a_name_that_matches_nothing_or_once_is_pointed_out(tmp_path):
    record(tmp_path, steps=3)
    refused = run_report(tmp_path, "--step-at", "step", "trace.zst", status=2)
    assert "--step-at step matches nothing" in refused.stderr
    assert not refused.stdout
    assert "only once" in report(tmp_path, "--step-at", "main")["warnings"][0]


RANGES = """
import ctypes, sys, time
api = ctypes.CDLL(None)

class Model:
    def fit(self):
        return bytearray(1 << 20)

for pause in [0.3] + [0.01] * 7:
    if "marks" in sys.argv:
        api.memtrace_step_begin(None)
    api.memtrace_range_push(b"batch")
    bytearray(1 << 16)
    Model().fit()
    api.memtrace_range_pop()
    time.sleep(pause)
    if "marks" in sys.argv:
        api.memtrace_step_begin(b"eval")
        api.memtrace_step_end()
"""


def test_ranges_and_python_methods_begin_steps(tmp_path):
    run([sys.executable, "-S", "-c", RANGES], tmp_path)
    for name in "batch", "fit":
        process = process_of(tmp_path, "--step-at", name)
        assert (process["step_source"], process["step_count"]) == ("named", 8)
        assert all(step["allocations"]["bytes"] > 1 << 20 for step in steps_of(process))


def test_marks_come_first_and_give_the_step_time(tmp_path):
    run([sys.executable, "-S", "-c", RANGES, "marks"], tmp_path)
    result = report(tmp_path, "--step-at", "batch", "--batch-size", 64)
    process = result["processes"][0]
    assert (process["step_source"], process["step_count"]) == ("api", 16)
    assert "marks its own steps" in result["warnings"][0]

    time = process["step_time"]
    durations = [step["duration_us"] for step in steps_of(process) if step["kind"] == "train"]
    warm_up, steady = durations[: time["warm_up_steps"]], sorted(durations[time["warm_up_steps"] :])
    assert time["warm_up_us"] == sum(warm_up) >= 300_000
    assert time["median_us"] == (steady[(len(steady) - 1) // 2] + steady[len(steady) // 2]) // 2
    assert (time["p10_us"], time["p90_us"], time["longest_us"]) == (steady[0], *[steady[-1]] * 2)
    assert time["samples_per_second"] == pytest.approx(64e6 / time["median_us"])
    assert "samples/s" in run_report(tmp_path, "--batch-size", 64, "trace.zst").stdout
    assert "--batch-size" in run_report(tmp_path, "--batch-size", 0, "trace.zst", status=2).stderr
