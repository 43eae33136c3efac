"""A cut or corrupted trace gives what is still sound, and never a wrong figure called complete."""

import itertools
import json
import os
import random

import pytest

import trace_file
from harness import REPORT, program, report, run, run_report
from oracle import FREED, MADE, REPLACED, Oracle, assert_matches, read_ledger
from trace_file import number, sized
from victim import Victim


class Sample:
    def __init__(self, folder):
        self.report = report(folder)  # first, since it waits for the collector's last frame
        self.data = (folder / "trace.zst").read_bytes()
        self.frames = list(trace_file.frames_in_file_order(self.data))
        self.steps = {each["pid"]: steps_by_space(each) for each in self.report["processes"]}


def steps_by_space(process):
    return {
        name: {step["index"]: step for step in space["steps"]}
        for name, space in process["spaces"].items()
    }


@pytest.fixture(scope="module")
def ledgered(tmp_path_factory):
    """One process with its ledger, in many small frames and with no wrap."""
    folder = tmp_path_factory.mktemp("ledgered")
    run([program("random_calls"), "ledger", 5, 100, 200], folder, env={"MEMTRACE_MAX_SIZE": "160K"})
    sample = Sample(folder)
    sample.ledger = read_ledger(folder / "ledger")
    assert len(sample.frames) > 15
    assert not sample.report["processes"][0]["wrapped"]
    return sample


def three_processes(folder, max_size):
    """Their trace, and their pids in the order of their seeds."""
    env = {"MEMTRACE_MAX_SIZE": max_size}
    with Victim(folder, children=2, calls=60_000, end="return", env=env) as victim:
        victim.wait()
        return Sample(folder), [threads[0].pid for threads in victim.rows()]


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    """Three processes in a ring that has wrapped.

    Damage to its newest labels can bring back steps that they had given up. So the true steps
    come from the same calls, traced without a limit.
    """
    sample, pids = three_processes(tmp_path_factory.mktemp("wrapped"), "400K")
    twin, twins_pids = three_processes(tmp_path_factory.mktemp("unwrapped"), 0)
    sample.steps = {pid: twin.steps[same] for pid, same in zip(pids, twins_pids, strict=True)}
    assert sample.report["processes"][0]["wrapped"]
    return sample


def report_on(folder, data):
    """None if the report finds nothing usable."""
    (folder / "damaged.zst").write_bytes(data)
    result = run_report(folder, "--json", "damaged.zst", status=None)
    assert result.returncode in (0, 1), result.stderr
    found = json.loads(result.stdout) if result.returncode == 0 else None
    if not found or not found["complete"]:
        assert "damaged.zst" in result.stderr
        assert not found or found["warnings"]
    return found


def assert_no_more_than(found, sample):
    whole = sample.report
    originals = {process["pid"]: process for process in whole["processes"]}
    for name, peak in found["job"]["peak_bytes"].items():
        assert peak <= whole["job"]["peak_bytes"][name]
    for process in found["processes"]:
        original = originals[process["pid"]]
        assert process["events"] <= original["events"]
        for name, space in process["spaces"].items():
            true = original["spaces"][name]
            assert space["peak"]["bytes"] <= true["peak"]["bytes"]
            assert space["allocations"]["bytes"] <= true["allocations"]["bytes"]
            true_steps = sample.steps[process["pid"]][name]
            for step in space["steps"]:
                assert step["begin_bytes"] == true_steps[step["index"]]["begin_bytes"]
                assert step["peak_bytes"] <= true_steps[step["index"]]["peak_bytes"]


def flip_a_bit(data, dice):
    at = dice.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1 :]


def zero_a_page(data, dice):
    at = dice.randrange(len(data) - 4096)
    return data[:at] + bytes(4096) + data[at + 4096 :]


def drop_bytes(data, dice):
    at = dice.randrange(len(data) - 100)
    return data[:at] + data[at + dice.randint(1, 100) :]


def insert_bytes(data, dice):
    at = dice.randrange(len(data) + 1)
    return data[:at] + dice.randbytes(dice.randint(1, 100)) + data[at:]


def cut(data, dice):
    return data[: dice.randrange(len(data))]


@pytest.mark.parametrize("harm", [flip_a_bit, zero_a_page, drop_bytes, insert_bytes, cut])
@pytest.mark.parametrize("name", ["ledgered", "wrapped"])
def test_random_damage_is_noticed_or_changes_nothing(request, tmp_path, name, harm):
    sample = request.getfixturevalue(name)
    for seed in range(15):
        found = report_on(tmp_path, harm(sample.data, random.Random(seed)))
        if found and found["complete"]:
            assert found == sample.report, seed  # it hit a gap of the ring, or an unused bit
        elif found:
            assert_no_more_than(found, sample)


def test_steps_that_only_a_lost_label_had_given_up_come_back(tmp_path, ledgered):
    *earlier, last = ledgered.frames
    newest = max(frame.sequence for frame in earlier if frame.flags & trace_file.CHECKPOINT)
    before, giving_up = ledgered.data[: last.start], trace_file.labelled(last, first_kept=newest)
    whole = report_on(tmp_path, before + giving_up)
    damaged = report_on(tmp_path, before + bytes(len(giving_up)))

    assert (whole["complete"], damaged["complete"]) == (True, False)
    assert 0 not in steps_by_space(whole["processes"][0])["host"]
    assert 0 in steps_by_space(damaged["processes"][0])["host"]
    assert_no_more_than(damaged, ledgered)


def ledger_up_to(ledger, process):
    """The entries that hold this process's events and steps."""
    weights = {MADE: 1, FREED: 1, REPLACED: 2}
    events = itertools.accumulate(weights.get(entry.what, 0) for entry in ledger)
    longest = sum(count <= process["events"] for count in events)
    oracle = Oracle(ledger[:longest])
    return (
        ledger[: oracle.begins[process["step_count"]]]
        if len(oracle.begins) > process["step_count"]
        else ledger[:longest]
    )


def test_a_cut_trace_is_exact_up_to_its_last_whole_frame(tmp_path, ledgered):
    for frame in ledgered.frames[3:-1:2]:
        for end in frame.end, frame.end + 20, frame.end + trace_file.LABEL.size + 5:
            found = report_on(tmp_path, ledgered.data[:end])
            (process,) = found["processes"]
            assert not found["complete"]
            assert process["end"] == "running"
        expected = Oracle(ledger_up_to(ledgered.ledger, process)).process()
        for name, space in process["spaces"].items():
            keys = "peak", "allocations", "live_at_end", "temporary", "persistent", "cdf"
            assert_matches(space, {key: expected["spaces"][name][key] for key in keys}, name)
    assert process["events"] > 0.8 * ledgered.report["processes"][0]["events"]


def test_after_a_lost_frame_the_totals_are_whole_and_steps_resume(tmp_path, ledgered):
    (whole,) = ledgered.report["processes"]
    frame = ledgered.frames[3]
    found = report_on(tmp_path, ledgered.data[: frame.start] + ledgered.data[frame.end :])
    (process,) = found["processes"]

    assert not found["complete"]
    assert found["job"] == ledgered.report["job"]
    assert (process["end"], process["events"]) == ("exit", whole["events"])
    for name, space in whole["spaces"].items():
        for key in "allocations", "live_at_end":
            assert process["spaces"][name][key] == space[key]
        assert process["spaces"][name]["peak"]["bytes"] == space["peak"]["bytes"]
        assert process["spaces"][name]["steps"][-1] == space["steps"][-1]
    assert len(process["spaces"]["host"]["steps"]) > 50


@pytest.mark.parametrize("index", [0, 1, -1])
def test_no_frame_can_go_missing_unnoticed(tmp_path, wrapped, index):
    frames = trace_file.kept_frames(wrapped.data)
    settled = next(at for at, frame in enumerate(frames) if frame.flags & trace_file.SETTLED)
    frame = frames[: settled + 1][index]  # a trace may end at any settled frame
    found = report_on(tmp_path, wrapped.data[: frame.start] + wrapped.data[frame.end :])
    assert not found["complete"]


def test_two_traces_in_one_file_are_not_mixed(tmp_path, ledgered, wrapped):
    found = report_on(tmp_path, ledgered.data + wrapped.data)
    assert not found["complete"]
    assert found["processes"] == ledgered.report["processes"]


def test_frames_hold_some_tens_of_thousands_of_events(tmp_path):
    run([program("scripted_calls"), "churn", 500_000], tmp_path)
    frames = trace_file.kept_frames((tmp_path / "trace.zst").read_bytes())
    payloads = [trace_file.read_payload(trace_file.payload_of(frame)) for frame in frames]
    ops = [sum(len(columns[0].data) for *_, columns in sections) for *_, sections in payloads]
    assert 10_000 < max(ops) <= 50_010


def one_note(process, op, body):
    columns = [number(op), number(0), number(1), *[b""] * 5, sized(body)]
    section = number(process) + number(0) + number(len(columns)) + b"".join(map(sized, columns))
    return number(0) + sized(b"") + section


def state_with(host=b"node", words=(b"train",)):
    identity = (
        number(0) + number(1) * 4 + sized(host) + number(len(words)) + b"".join(map(sized, words))
    )
    space = number(0) + sized(b"host") + sized(b"") + bytes(16)
    return identity + bytes(11) + number(1) + space + number(0)


PAST_A_LIMIT = {
    "frame": lambda: bytes(1 << 28),
    "process number": lambda: one_note(1 << 21, 16, state_with()),
    "name": lambda: one_note(1, 16, state_with(host=b"x" * 5000)),
    "command": lambda: one_note(1, 16, state_with(words=[b"word"] * 100_000)),
}


def trace_of(sample, payload):
    return trace_file.with_payload(sample.frames[0]._replace(flags=3), payload)


def test_a_made_up_trace_within_the_limits_opens(tmp_path, ledgered):
    found = report_on(tmp_path, trace_of(ledgered, one_note(1, 16, state_with())))
    assert (found["complete"], found["processes"][0]["command"]) == (True, ["train"])


@pytest.mark.parametrize("op", [0, 1])
@pytest.mark.parametrize("rest", [b"", b"\x80", b"\x80" * 5])
def test_an_op_whose_column_runs_out_is_damage(tmp_path, ledgered, op, rest):
    ops = bytes([16, 1, 1, op])
    sizes, distances = bytes([8, 8]) + rest, rest
    columns = [ops, number(0), number(len(ops)), sizes, distances, *[b""] * 3, sized(state_with())]
    section = number(1) + number(0) + number(len(columns)) + b"".join(map(sized, columns))
    found = report_on(tmp_path, trace_of(ledgered, number(0) + sized(b"") + section))
    assert (found["complete"], found["processes"][0]["events"]) == (False, 2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("what", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path, ledgered, what):
    (tmp_path / "huge.zst").write_bytes(trace_of(ledgered, PAST_A_LIMIT[what]()))
    command = ["prlimit", f"--as={64 << 20}", REPORT, "huge.zst"]
    result = run(command, tmp_path, traced=False, status=1)
    assert "limit" in result.stderr
    assert "out of memory" not in result.stderr


def test_a_huge_foreign_file_is_refused_without_being_read(tmp_path):
    with (tmp_path / "huge.zst").open("wb") as file:
        os.truncate(file.fileno(), 1 << 40)
    assert "not a memtrace trace" in run_report(tmp_path, "huge.zst", status=1).stderr
