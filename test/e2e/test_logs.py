"""--logs, against a random program's own ledger."""

import json
import re
import sys

import pytest

import samples
from gpu import needs_hooks, run_on_standin
from harness import program, report, run, run_report
from oracle import KINDS, SPACES, Oracle
from samples import MIB, STEPS, are_plain, files_under, scripted, true_blocks

pytestmark = pytest.mark.tools


@pytest.fixture(scope="module")
def random_run(tmp_path_factory):
    return samples.random_run(tmp_path_factory)


def write_logs(folder, logs, *options):
    return run_report(folder, "--logs", logs, *options, "trace.zst").stdout


def folder_of(logs, space):
    (found,) = logs.glob("*_" + space.replace(":", "-"))
    return found


def columns_of(path, number=int):
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    return [int(time) for time, _ in rows], [number(change) for _, change in rows]


def log_of(kind, ending):
    return f"{kind.replace(' ', '-')}_net_{ending}.log"


def true_changes(oracle, blocks, step):
    changes = [(block.made, 1, block.size) for block in blocks]
    changes += [(block.freed, 0, -block.size) for block in blocks if block.freed is not None]
    return [change for at, _, change in sorted(changes) if oracle.step_at[at] == step]


def true_entry(name, peak, figures):
    return {
        "netname": name,
        "peak_mem": peak / (1 << 30),
        "temp_mem": figures["temporary"]["bytes"] / MIB,
        "pers_mem": figures["persistent"]["bytes"] / MIB,
        "mem_alloc_num": figures["allocations"]["count"],
        "temp_alloc_num": figures["temporary"]["count"],
        "pers_alloc_num": figures["persistent"]["count"],
    }


@pytest.mark.parametrize(("min_size", "steps"), [(0, None), (256, range(3, 9))])
def test_events_and_totals_equal_the_ledger(random_run, tmp_path, min_size, steps):
    folder, ledger = random_run
    options = ["--min-size", min_size, "--steps", f"{steps.start}:{steps.stop}"] if steps else []
    write_logs(folder, tmp_path, "--name", "net", *options)
    oracle = Oracle(ledger, min_size, steps)
    shown = report(folder, *options)["processes"][0]["spaces"]["host"]["steps"]

    assert len(list(tmp_path.iterdir())) == len(SPACES)
    for space in SPACES:
        true, blocks = oracle.space(space), true_blocks(ledger, space, min_size)
        logs = folder_of(tmp_path, space)
        assert len(list(logs.glob("*_alloc.log"))) == len(steps or range(STEPS))
        for step, times in zip(true["steps"], shown, strict=True):
            when, changes = columns_of(logs / log_of(step["kind"], f"{step['index']}_alloc"))
            assert changes == true_changes(oracle, blocks, step["index"])
            edges = [times["begin_us"], *when, times["begin_us"] + times["duration_us"]]
            assert edges == sorted(edges)
        assert json.loads((logs / "mem.json").read_text()) == [
            true_entry("net", true["peak"]["bytes"], true),
            *(true_entry(f"net_{s['index']}", s["peak_bytes"], s) for s in true["steps"]),
        ]


@pytest.mark.parametrize("chosen", [None, 0, STEPS - 1])
def test_sizes_are_those_live_in_one_step(random_run, tmp_path, chosen):
    folder, ledger = random_run
    options = [] if chosen is None else ["--detail-step", chosen]
    step = int(write_logs(folder, tmp_path, "--name", "net", *options).split()[-1])
    oracle = Oracle(ledger)
    positions = [at for at, open_step in enumerate(oracle.step_at) if open_step == step]
    kind = KINDS[ledger[positions[0]].space]

    assert step == chosen or (kind == "train" and 0 < step < STEPS - 1 and chosen is None)
    for space in SPACES:
        live = [
            block
            for block in true_blocks(ledger, space)
            if block.made <= positions[-1] and (block.freed is None or block.freed > positions[0])
        ]
        for ending, verdict in (("tmpmem", "temporary"), ("persmem", "persistent")):
            lines = (folder_of(tmp_path, space) / log_of(kind, ending)).read_text().splitlines()
            sizes = sorted(block.size for block in live if block.verdict == verdict)
            assert [float(line) * MIB for line in lines] == sizes


def test_each_process_and_each_run_has_its_own_folders(tmp_path):
    scripted(tmp_path, "children", 2, "steps", 2, MEMTRACE_OUTPUT="a.zst")
    run(["sh", "-c", f"exec {program('scripted_calls')} keep 1"], tmp_path)
    said = run_report(tmp_path, "--logs", "logs", "--name", "first", "a.zst", "trace.zst").stdout
    names = sorted(re.sub(r"\d+", "N", path.name) for path in (tmp_path / "logs").glob("*_host"))

    assert names == [*["first_pidN_host"] * 3, "scripted_calls_pidN_host", "sh_pidN_host"]
    assert "No steps were found, so there is only mem.json" in said.splitlines()[1]

    child = report(tmp_path, trace="a.zst")["processes"][1]["pid"]
    run_report(tmp_path, "--logs", "one", "--pid", child, "a.zst")
    assert files_under(tmp_path / "one") == [f"scripted_calls_pid{child}_host/mem.json"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["-u", "-W", "ignore", "nets/resnet50.py", "-m", "x"], "resnet50"),
        (["-Bm", "nets.resnet50"], "resnet50"),
        (["-c", "pass", "x.py"], "python3"),
    ],
)
def test_the_name_is_the_scripts(tmp_path, arguments, name):
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/resnet50.py").touch()
    (tmp_path / "python3").symlink_to(sys.executable)
    run([tmp_path / "python3", "-S", *arguments], tmp_path, env={"MEMTRACE_STACKS": "none"})
    write_logs(tmp_path, "logs", "--space", "host")
    (path,) = (tmp_path / "logs").glob(f"{name}_pid*_host/mem.json")
    assert json.loads(path.read_text())[0]["netname"] == name


def test_odd_names_stay_in_their_folder(tmp_path_factory, tmp_path):
    folder = samples.odd_run(tmp_path_factory)
    write_logs(folder, tmp_path / "deep/logs")
    write_logs(folder, tmp_path / "deep/logs", "--name", "../../" + "x" * 300)
    paths = files_under(tmp_path)
    assert are_plain(paths)
    assert all(path.startswith("deep/logs/") and path.count("/") == 3 for path in paths)


def test_spaces_with_like_names_do_not_share_a_folder(tmp_path):
    scripted(tmp_path, "pool", "a/b", "pool", "a b", "steps", 1)
    write_logs(tmp_path, "logs")
    assert len(list((tmp_path / "logs").glob("*pool-a-b*/mem.json"))) == 2


@needs_hooks
@pytest.mark.parametrize("timed", [0, 1])
def test_the_gpus_clock_has_logs_where_it_was_recorded(tmp_path, timed):
    run_on_standin(tmp_path, "lagging", 3, 2000, STANDIN_LAG_US=30000, MEMTRACE_GPU_TIME=timed)
    write_logs(tmp_path, "logs", "--name", "net")
    assert len(list((tmp_path / "logs").rglob("*_allocs_gpu_time.log"))) == 3 * timed
    if not timed:
        return

    logs = folder_of(tmp_path / "logs", "cuda:0")
    for step in report(tmp_path, "--clock", "gpu")["processes"][0]["spaces"]["cuda:0"]["steps"]:
        issued, _ = columns_of(logs / f"train_net_{step['index']}_alloc.log")
        reached, changes = columns_of(
            logs / f"train_net_{step['index']}_allocs_gpu_time.log", float
        )
        assert changes == [4, -4]
        assert (
            step["begin_us"] <= reached[0] <= reached[1] <= step["begin_us"] + step["duration_us"]
        )
        assert reached[0] > issued[0]
