"""Labels reach the reader as a script gave them, also through a kill and a wrapped ring."""

import json
import signal
import subprocess

import pytest

import trace_file
from harness import ROOT, collector_pid, environment, report, run
from labels import SCRIPTED, SCRIPTED_SPACE, Labels, bytes_by, script
from victim import Process

TRACES = ROOT / "test/traces"
# Enough events to push all earlier ones out of a small ring, without a new peak or a new label.
CHURN = """
def churn():
    dice = random.Random(0)
    for _ in range(60_000):
        bytearray(dice.randint(600, 4000))
"""
SMALL_RING = {"MEMTRACE_MAX_SIZE": "64K", "MEMTRACE_STACKS": "none"}


def run_script(folder, text, env=None):
    result = run(script(text), folder, env=SCRIPTED | (env or {}))
    assert result.stderr == ""
    return [json.loads(line) for line in result.stdout.splitlines()]


def check(labels, ledger):
    modules = {int(serial): name for serial, name in ledger["modules"].items()}
    needed = {1, 12} | {tensor["module"] for tensor in ledger["peak"]} - {0}

    assert bytes_by(labels.at_peak(SCRIPTED_SPACE)) == bytes_by(ledger["peak"])
    assert needed <= set(labels.modules)
    assert labels.modules == {serial: modules[serial] for serial in labels.modules}
    assert labels.spaces[SCRIPTED_SPACE]["mapped"] == ledger["mapped"]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_peak_has_the_last_label_of_each_tensor(tmp_path, seed):
    (ledger,) = run_script(tmp_path, f"m = Model({seed}); m.act(2000); m.print()")

    report(tmp_path)
    check(Labels(tmp_path / "trace.zst"), ledger)


def test_a_wrapped_ring_keeps_the_labels_of_a_running_and_of_an_ended_process(tmp_path):
    text = """
if not os.fork():
    m = Model(3); m.act(500); m.raise_peak(); m.act(40); m.print()
    os._exit(0)
os.wait()
m = Model(4); m.act(500); m.raise_peak(); m.act(40); churn(); m.act(40); m.print()
"""
    ledgers = run_script(tmp_path, CHURN + text, SMALL_RING)
    child, parent = (Labels(tmp_path / "trace.zst", process) for process in (2, 1))

    report(tmp_path)
    assert parent.spaces[SCRIPTED_SPACE]["wrapped"]
    assert not child.spaces[SCRIPTED_SPACE]["blocks_known"]
    check(child, ledgers[0])
    check(parent, ledgers[1])


def test_an_ended_process_with_many_labels_keeps_the_largest_and_every_role(tmp_path):
    text = """
if not os.fork():
    for n in range(1, 1001):
        call("tensor", n << 20, n, module=n, role=1 + n % 3, phase=1 + n % 2)
    os._exit(0)
os.wait()
churn()
"""
    run_script(tmp_path, CHURN + text, SMALL_RING)
    rows = Labels(tmp_path / "trace.zst", 2).at_peak(SCRIPTED_SPACE)
    given = [{"bytes": n, "role": 1 + n % 3, "phase": 1 + n % 2} for n in range(1, 1001)]
    kept = sorted(row["module"] for row in rows if row["module"])

    assert bytes_by(rows, "role phase") == bytes_by(given, "role phase")
    assert 128 <= len(kept) < 1000
    assert kept == list(range(1001 - len(kept), 1001))


@pytest.mark.parametrize("journaled", [False, True])
def test_a_job_that_is_killed_with_its_collector_keeps_its_labels(tmp_path, journaled):
    text = """
    m = Model(5); m.act(400); m.raise_peak(); m.act(30)
    print(flush=True); input()
    m.act(30)
    print(flush=True); input()
    m.act(30); m.print()
    os.kill(os.getpid(), 9)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(script(text), cwd=tmp_path, env=environment(**SCRIPTED), **pipes) as job:
        for answer in b"\n", b"":
            job.stdout.readline()
            if journaled:
                report(tmp_path, complete=None)  # makes the collector write out what it has
            job.stdin.write(answer)
        collector = Process(collector_pid(tmp_path))
        collector.kill()
        collector.close()
        ledger = json.loads(job.communicate(b"\n")[0])
    assert job.returncode == -signal.SIGKILL

    peak = report(tmp_path)["processes"][0]["spaces"][SCRIPTED_SPACE]["peak"]
    assert peak["bytes"] == sum(tensor["bytes"] for tensor in ledger["peak"])
    check(Labels(tmp_path / "trace.zst"), ledger)


def test_a_forked_child_starts_without_modules_and_ignores_inherited_tensors(tmp_path):
    text = """
    describe(1, 1, "", "Net"); call("tensor", 64, 8, module=1)
    if not os.fork():
        call("relabel", 64, role=1); call("tensor", 128, 16, module=1)
        os._exit(0)
    os.wait()
    """
    run_script(tmp_path, text)
    parent, child = (Labels(tmp_path / "trace.zst", process) for process in (1, 2))

    assert (parent.modules, child.modules) == ({1: ["", "Net", 1]}, {})
    assert bytes_by(parent.tensors, "module role") == {"[1, 0]": 8}
    assert bytes_by(child.tensors, "module role") == {"[1, 0]": 16}


def test_repeated_labels_stay_apart(tmp_path):
    """They overflow the collector's cache, in which "Aa" and "BB" have the same hash."""
    text = """
    for index, dtype in enumerate(["Aa", "Aa", "BB", "BB", "Aa", "BB"] * 5000):
        call("tensor", 64 + 64 * index, 8, shape=[index // 6], dtype=dtype)
    """
    run_script(tmp_path, text)

    assert bytes_by(Labels(tmp_path / "trace.zst").tensors, "dtype shape") == {
        json.dumps([dtype, [length]]): 24 for dtype in ("Aa", "BB") for length in range(5000)
    }


def test_a_failure_has_the_threads_work_and_a_repeated_label_adds_nothing(tmp_path):
    text = """
    LIBRARY.script_work_on(c_int64(7))
    call("failure", 1 << 50, shape=[1 << 25, 1 << 25], dtype="uint8")
    call("tensor", 64, 8, shape=[1] * 17, dtype="int64")
    call("tensor", 128, 8, shape=[-1], dtype="int64")
    for _ in range(5):
        call("parameter", 64, 8, role=1)
        call("parameter", 68, 4, role=2)
        describe(7, 7, "p" * 2000, "C" * 300)
    """
    run_script(tmp_path, text)
    labels = Labels(tmp_path / "trace.zst")

    assert bytes_by(labels.failures) == {'[1, 7, 0, "uint8", [33554432, 33554432]]': 1 << 50}
    assert bytes_by(labels.relabels) == {"[1, 7, 0, null, null]": 8}
    assert bytes_by(labels.tensors) == {"[1, 7, 1, null, null]": 8, "[1, 7, 0, null, null]": 8}
    assert labels.modules == {7: ["p" * 769, "C" * 255, 7]}
    assert labels.spaces[SCRIPTED_SPACE]["mapped"] == []


@pytest.mark.parametrize("highest", [1, 2, 3])
def test_of_models_that_are_mapped_in_turn_only_the_one_at_the_peak_counts(tmp_path, highest):
    text = f"""
    for n in 1, 2, 3:
        file, address = mapping(4096)
        call("tensor", 64, 1000 if n == {highest} else 10)
        call("parameter", address, 100 * n, module=n)
        LIBRARY.script_free(c_int64(64))
        file.close()
    """
    run_script(tmp_path, text)

    mapped = Labels(tmp_path / "trace.zst").spaces[SCRIPTED_SPACE]["mapped"]
    assert mapped == [[highest, 100 * highest]]


@pytest.mark.full
def test_a_million_shapes_fill_only_their_budget_and_a_later_peak_keeps_its_own(tmp_path):
    text = """
    LIBRARY.script_rows(*map(c_int64, (1_000_000, 1, 5)))
    call("tensor", 64, 2_000_000, shape=[2, 1_000_000], dtype="int8", module=5)
    """
    run_script(tmp_path, text, {"MEMTRACE_STACKS": "none"})
    labels = Labels(tmp_path / "trace.zst", only_peaks=True)

    assert bytes_by(labels.at_peak(SCRIPTED_SPACE), "module shape") == {
        "[5, [2, 1000000]]": 2_000_000
    }
    assert labels.spaces[SCRIPTED_SPACE]["frames"] < 140_000
    assert ["more tensor shapes" in text for text in report(tmp_path)["warnings"]] == [True]


@pytest.mark.parametrize("name", ["version-2", "version-2-wrapped"])
def test_a_kept_trace_has_its_labels(name):
    ledger = json.loads((TRACES / f"{name}.labels").read_text())
    check(Labels(TRACES / f"{name}.zst", ledger["process"]), ledger)


def test_a_second_reader_finds_the_labels(tmp_path):
    text = """
    describe(9, 4, "a.b", "Linear")
    call("failure", 24, phase=2, module=9, shape=[2, 3], dtype="float32")
    call("tensor", 64, 8, module=9); call("relabel", 64, role=3)
    call("parameter", 4096, 100, module=9)
    """
    run_script(tmp_path, text)
    events = list(trace_file.events((tmp_path / "trace.zst").read_bytes(), side_notes=True))
    texts, frames = (
        {key: value for e in events if e.kind == kind for key, value in e.details.items()}
        for kind in ("texts", "frames")
    )
    last = {event.kind: event.details for event in events}

    def path(at):
        frame = frames[at]
        named = [texts[frame[key]][0] for key in ("name", "file") if frame[key]]
        outer = path(at - frame["to_parent"]) if frame["to_parent"] else []
        return [*outer, (frame["kind"], frame["number"], *named)]

    assert path(last["failure"]["origin"]["label"]) == [(6, 2), (7, 9), (8, 0, "2,3", "float32")]
    assert path(last["relabel"]["label"]) == [(7, 9), (9, 3)]
    assert [(7, 9), (10, 4, "a.b", "Linear")] in map(path, frames)
    assert [(m["module"], m["address"], m["size"]) for m in last["state"]["mapped"]] == [
        (9, 4096, 100)
    ]
