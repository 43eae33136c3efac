"""Each export, opened by what consumes it, against a program's own ledger and the JSON.

pandas, pprof and flamegraph.pl are the real ones. Perfetto's makers publish no package with their
trace processor in it, so that export is checked against the rules of the Trace Event format.
"""

import gzip
import json
import re
from collections import Counter, defaultdict
from itertools import groupby, pairwise
from xml.etree import ElementTree as ET

import pandas as pd
import pytest

import labelled_run
import samples
from harness import REPORT, program, report, run, run_report
from labelled_run import bytes_by
from labels import SCRIPTED_SPACE
from oracle import CLASSES, SPACES, Oracle
from samples import ODD, ODD_SHOWN, STEPS, scripted, true_blocks

pytestmark = pytest.mark.tools

FLAME_GRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
NO_STACKS = {"MEMTRACE_STACKS": "none"}
FIELDS = {
    "M": {"name", "tid", "args"},
    "C": {"name", "args"},
    "B": {"name", "tid", "cat"},
    "E": {"tid", "cat"},
    "X": {"name", "tid", "cat", "dur"},
    "i": {"name", "tid", "cat", "s", "args"},
}


@pytest.fixture(scope="module")
def random_run(tmp_path_factory):
    return samples.random_run(tmp_path_factory)


@pytest.fixture(scope="module")
def odd_run(tmp_path_factory):
    return samples.odd_run(tmp_path_factory)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    return folder, labelled_run.record(folder)


def export(folder, name, *options, trace="trace.zst"):
    run_report(folder, "--export", name, "-o", name, *options, trace)
    return folder / name


def spaces_of(folder, *options):
    return report(folder, *options)["processes"][0]["spaces"]


def trace_events(path):
    """The events by phase, each checked for the fields that its phase must have."""
    by_phase, depths, latest = defaultdict(list), Counter(), Counter()
    for event in json.loads(path.read_bytes())["traceEvents"]:
        phase = event["ph"]
        more = {"args"} if event.get("cat") == "module" else set()
        assert set(event) == {"ph", "ts", "pid"} | FIELDS[phase] | more
        assert all(0 <= event.get(key, 0) < 2**31 for key in ("pid", "tid"))
        track = (event["pid"], event.get("tid", event.get("name")))
        if phase in "BEC":
            depths[track] += (phase == "B") - (phase == "E")
            assert depths[track] >= 0
            assert event["ts"] >= latest[track]
            latest[track] = event["ts"]
        by_phase[phase].append(event)
    assert not any(depths.values())
    return by_phase


def levels_in(events, space):
    return [event["args"]["bytes"] for event in events["C"] if event["name"] == space]


def flame_graph(path):
    """The titles of the frames that flamegraph.pl draws, each with its bytes."""
    drawn = run(["perl", FLAME_GRAPH, "--minwidth", 0, path], path.parent, traced=False)
    assert drawn.stderr == ""
    titles = ET.fromstring(drawn.stdout).iter("{http://www.w3.org/2000/svg}title")
    found = (re.fullmatch(r"(.*) \(([\d,]+) samples, .*\)", title.text) for title in titles)
    return {match[1]: int(match[2].replace(",", "")) for match in found}


def pprof(path, *options):
    command = ["go", "tool", "pprof", "-nodefraction=0", "-edgefraction=0", *options, path]
    return run(command, path.parent, traced=False).stdout


@pytest.mark.parametrize(("min_size", "steps"), [(0, None), (256, range(3, 9))])
def test_pandas_reads_every_block_of_the_ledger(random_run, min_size, steps):
    folder, ledger = random_run
    options = ["--min-size", min_size, "--steps", f"{steps.start}:{steps.stop}"] if steps else []
    table = pd.read_csv(export(folder, "csv", *options))

    for name, space in spaces_of(folder, *options).items():
        rows = table[table.space == name]
        found = zip(
            rows["size"], rows["class"], rows.step.fillna(-1), rows.free_us.isna(), strict=True
        )
        assert Counter(found) == Counter(
            (
                block.size,
                block.verdict,
                -1 if block.step is None else block.step,
                block.freed is None,
            )
            for block in true_blocks(ledger, name, min_size)
            if not steps or block.step in steps
        )
        for verdict in CLASSES:
            assert rows[rows["class"] == verdict]["size"].sum() == space[verdict]["bytes"]
        for step in space["steps"]:
            made = rows[rows.step == step["index"]].alloc_us
            assert made.between(step["begin_us"], step["begin_us"] + step["duration_us"]).all()
    assert not (table.free_us < table.alloc_us).any()


def test_rows_have_the_jsons_sites(random_run):
    folder, _ = random_run
    table = pd.read_csv(export(folder, "csv", "--space", "pool:arena"))
    sites = spaces_of(folder)["pool:arena"]["sites"]
    assert table.groupby(["function", "file", "line"])["size"].sum().to_dict() == {
        (site["function"], site["file"], site["line"]): site["allocations"]["bytes"]
        for site in sites
    }


def test_a_spreadsheet_sees_no_formula(odd_run):
    path = export(odd_run, "csv", "--space", f"pool:{ODD}")
    table = pd.read_csv(path)
    assert len(table) == 3 == path.read_text().count("\n") - 1
    assert set(table.space) == {f"pool:{ODD_SHOWN}"}
    assert set(table.range) == {"'" + ODD_SHOWN}
    for column in ("function", "file"):
        assert all(
            re.fullmatch(r"""'=\.\./<b>"a",;\\n\\x1b\[31m.+\xe9 7""", c) for c in table[column]
        )


def test_perfetto_has_every_level_and_step_of_the_ledger(random_run):
    folder, ledger = random_run
    events = trace_events(export(folder, "perfetto"))
    spaces = spaces_of(folder)

    for name in SPACES:
        levels = [0, *Oracle(ledger).levels_of(true_blocks(ledger, name))]
        assert [0, *levels_in(events, name)] == [level for level, _ in groupby(levels)]
    assert [(event["name"], event["ts"], event["dur"]) for event in events["X"]] == [
        (f"step {step['index']} ({step['kind']})", step["begin_us"], step["duration_us"])
        for step in spaces["host"]["steps"]
    ]
    assert len(events["X"]) == STEPS
    assert len(events["i"]) == sum(space["failure_count"] for space in spaces.values())

    chosen = ["--steps", "3:5", "--space", "host"]
    events = trace_events(export(folder, "perfetto", *chosen))
    assert max(levels_in(events, "host")) == spaces_of(folder, *chosen)["host"]["peak"]["bytes"]
    assert ({event["name"] for event in events["C"]}, len(events["X"])) == ({"host"}, 2)


def test_thinned_counters_keep_each_steps_spike(tmp_path):
    churn = ["churn", 40000, "sleep", 2]  # so that no two spikes share a window of thinning
    scripted(
        tmp_path,
        *churn,
        *churn,
        *(w for n in (3, 1, 2) for w in ("step", "train", "brief", n << 24, *churn)),
    )
    levels = levels_in(trace_events(export(tmp_path, "perfetto")), "host")
    (process,) = report(tmp_path)["processes"]
    host = process["spaces"]["host"]

    assert len(levels) < process["events"] / 2
    assert [level for level in levels if level > 1 << 24] == [
        s["peak_bytes"] for s in host["steps"]
    ]
    assert levels[-1] == host["live_at_end"]["bytes"]


def test_ranges_nest_and_an_open_one_ends_with_its_process(odd_run):
    events = trace_events(export(odd_run, "perfetto", "--space", f"pool:{ODD}"))
    assert [event["name"] for event in events["B"]] == ["outer", ODD.replace("\udcff", "\\xff")] * 3
    assert {event["tid"] for event in events["B"]} == {events["B"][0]["pid"]}


def test_images_of_one_pid_stay_apart(tmp_path):
    run(["sh", "-c", f"exec {program('scripted_calls')} keep 7"], tmp_path)
    assert len({event["pid"] for event in trace_events(export(tmp_path, "perfetto"))["C"]}) == 2
    table = pd.read_csv(export(tmp_path, "csv"))
    assert (table.pid.nunique(), table.process.nunique()) == (1, 2)


def test_the_traces_of_a_run_share_a_clock(tmp_path):
    for rank in (0, 1):
        scripted(
            tmp_path,
            "keep",
            100 + rank,
            RANK=rank,
            WORLD_SIZE=2,
            SLURM_JOB_ID=5,
            SLURM_STEP_ID=0,
            SLURM_PROCID=rank,
        )
    result = report(tmp_path, trace=".")
    table = pd.read_csv(export(tmp_path, "csv", trace=".")).sort_values("rank")
    events = trace_events(export(tmp_path, "perfetto", trace="."))

    assert list(table["size"]) == [100, 101]
    assert table.alloc_us.iloc[0] < table.alloc_us.iloc[1]
    assert table.alloc_us.iloc[1] > result["processes"][1]["spaces"]["host"]["peak"]["time_us"]
    assert [event["ts"] for event in events["C"]] == list(table.alloc_us)
    both = flame_graph(export(tmp_path, "folded", "--rank", 0, "--rank", 1, trace="."))
    assert sorted(size for name, size in both.items() if ", rank " in name) == [100, 101]


@pytest.mark.parametrize("name", SPACES)
def test_a_flame_graph_shows_the_peak(random_run, name):
    folder, ledger = random_run
    frames = flame_graph(export(folder, "folded", "--space", name))
    assert frames["all"] == frames[name] == Oracle(ledger).space(name)["peak"]["bytes"]
    assert any(re.fullmatch(r"main \(random_calls\.c:\d+\)", frame) for frame in frames)


def test_spaces_are_not_summed_unasked(random_run):
    folder, _ = random_run
    result = run_report(folder, "--export", "folded", "trace.zst")
    (name,) = {line.split(";")[0] for line in result.stdout.splitlines()}
    total = sum(int(line.split()[-1]) for line in result.stdout.splitlines())
    assert total == spaces_of(folder)[name]["peak"]["bytes"]
    assert f"exported the peak of {name} in pid" in result.stderr


def test_odd_frames_stay_frames(odd_run):
    path = export(odd_run, "folded", "--space", f"pool:{ODD}")
    frames = flame_graph(path)
    assert path.read_text().count("\n") == 1
    assert frames["all"] == 3000
    assert sum('"a",:\\n\\x1b[31m' in frame for frame in frames) == 3  # space, script, function

    profile = gzip.decompress(export(odd_run, "pprof", "--space", f"pool:{ODD}").read_bytes())
    assert f"pool:{ODD_SHOWN}".encode() in profile
    assert b"\x1b[31m" not in profile


@pytest.mark.full
@pytest.mark.parametrize("name", SPACES)
def test_pprof_has_the_ledgers_totals(random_run, name):
    folder, ledger = random_run
    path, true = export(folder, "pprof", "--space", name), Oracle(ledger).space(name)
    totals = {
        None: true["peak"]["bytes"],
        "alloc_objects": true["allocations"]["count"],
        "alloc_space": true["allocations"]["bytes"],
        "temporary_space": true["temporary"]["bytes"],
        "persistent_space": true["persistent"]["bytes"],
    }
    for index, total in totals.items():
        top = pprof(path, "-top", "-unit=B", *([f"-sample_index={index}"] if index else []))
        assert re.search(r"of (\d+)B? total", top)[1] == str(total)


@pytest.mark.full
def test_pprof_shows_python_lines(odd_run):
    top = pprof(export(odd_run, "pprof", "--space", f"pool:{ODD}"), "-top", "-lines", "-unit=B")
    assert re.search(r"3000B +100% +<module> .*\.py:\d+", top)


@pytest.mark.full
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "output",
    [
        ["--export", "csv", "-o", "/dev/null"],
        ["--export", "perfetto", "-o", "/dev/null"],
        ["--logs", "logs"],
        ["--figures", "figures"],
    ],
)
def test_memory_does_not_follow_the_events(tmp_path, output):
    def peak_kib(churn):
        scripted(tmp_path, "step", "train", "churn", churn, MEMTRACE_OUTPUT=f"{churn}.zst")
        command = [program("peak_rss"), REPORT, *output, f"{churn}.zst"]
        return int(run(command, tmp_path, traced=False).stdout)

    assert peak_kib(500_000) < peak_kib(100_000) + 3000


def test_no_step_outlasts_its_process(tmp_path):
    scripted(tmp_path, "steps", 3, "churn", 20000)
    process = report(tmp_path)["processes"][0]
    last = process["spaces"]["host"]["steps"][-1]
    assert last["begin_us"] + last["duration_us"] <= process["start_us"] + process["duration_us"]


def shown(text):
    return text and text.replace(labelled_run.ODD, labelled_run.ODD_SHOWN)


def test_the_csv_describes_each_tensor_after_the_released_columns(labelled):
    folder, true = labelled
    table = pd.read_csv(export(folder, "csv"), keep_default_na=False, low_memory=False)
    columns = ["module", "shape", "dtype", "role", "phase", "model"]
    tensors = table[table.space == SCRIPTED_SPACE]

    assert list(table.columns[14:]) == ["range", *columns]
    assert set(table[table.space == "host"][columns].values.flat) == {""}
    assert Counter(map(tuple, tensors[["size", *columns]].values)) == Counter(
        (
            t["bytes"],
            re.sub("^=", "'=", shown(t["module"]) or ""),
            str(t["shape"]),
            "float32",
            t["role"],
            t["phase"],
            t["model"] or "",
        )
        for t in true["made"]
    )


def test_rows_of_a_module_that_never_gets_a_name_stay_whole_and_in_order(tmp_path):
    text = """
LIBRARY.memtrace_step_begin(None), LIBRARY.memtrace_step_begin(None)
for n in range(1, 70_001):
    call("tensor", 1 << 32, n, module=9, phase=1)
    LIBRARY.script_free(c_int64(1 << 32))
"""
    labelled_run.record(tmp_path, text, **NO_STACKS)
    table = pd.read_csv(export(tmp_path, "csv", "--space", SCRIPTED_SPACE))

    assert list(table["size"]) == list(range(1, 70_001))
    assert table[["module", "role"]].isna().all(axis=None)

    slices = trace_events(export(tmp_path, "perfetto", "--space", SCRIPTED_SPACE))["X"]
    assert [event["name"] for event in slices if event["cat"] != "step"] == [
        "forward",
        "(unnamed module)",
    ]


def test_a_tensor_that_is_classified_late_keeps_the_role_of_its_life(tmp_path):
    """Without steps, the slow first batch is classified only after the later ones have run."""
    text = """
import time
module(1, 1, "", "Net", "Net"); publish(); told(new("parameters", "setup", 1, 3))
for batch in range(4):
    tensor = new("activations", "inference", 1, 100 + batch)
    time.sleep(0 if batch else 0.2)
    free(tensor)
"""
    labelled_run.record(tmp_path, text)
    table = pd.read_csv(export(tmp_path, "csv", "--space", SCRIPTED_SPACE))

    assert Counter(table.role) == {"parameters": 1, "activations": 4}


def test_perfetto_has_phases_modules_and_roles(labelled):
    folder, true = labelled
    events = trace_events(export(folder, "perfetto"))
    phases, modules = ([e for e in events["X"] if e["cat"] == cat] for cat in ("phase", "module"))
    in_modules = [tensor for tensor in true["made"] if tensor["model"]]
    (failure,) = events["i"]

    assert [event["name"] for event in phases] == ["forward", "backward", "optimizer"] * 3
    assert [event["args"] for event in modules] == [
        {key: tensor[key] for key in ("module", "class", "model")}
        | {"allocated_bytes": tensor["bytes"], "largest_tensor": f"float32{tensor['shape']}"}
        for tensor in in_modules
    ]
    assert [event["name"] for event in modules] == [t["module"] or "Net" for t in in_modules]
    for track in (phases, modules):
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(track))
    for role, size in bytes_by(true["peak"], lambda tensor: tensor["role"]).items():
        assert size in levels_in(events, f"{SCRIPTED_SPACE} {role}")
    assert failure["args"] == {
        "bytes": 1 << 40,
        "tensor": "float16[524288, 1048576]",
        "module": "body.layers.1.up",
        "class": "Linear",
        "model": "Net",
    }


@pytest.mark.full
def test_perfetto_keeps_a_bounded_number_of_modules_slices(tmp_path):
    text = """
for n in range(100_050):
    call("tensor", 1 << 32, 8, module=1 + n % 2, phase=1)
    LIBRARY.script_free(c_int64(1 << 32))
"""
    labelled_run.record(tmp_path, text, **NO_STACKS)
    written = export(tmp_path, "perfetto", "--space", SCRIPTED_SPACE).read_text()

    assert written.count('"(unnamed module)"') == 100_000
    assert written.count("later modules are left out") == 1


def test_folded_stacks_end_in_the_module_and_the_shape(labelled):
    folder, true = labelled
    path = export(folder, "folded", "--space", SCRIPTED_SPACE)
    found = Counter()
    for line in path.read_text().splitlines():
        stack, size = line.rsplit(" ", 1)
        *_, module, shape = stack.split(";")
        found[module if module.startswith("Net") else None, shape] += int(size)

    def frames(t):
        module = f"{t['model']}: {t['module']} ({t['class']})" if t["module"] else t["model"]
        return module and shown(module).replace(";", ":"), f"float32{t['shape']} {t['role']}"

    assert found == bytes_by(true["peak"], frames)
    assert flame_graph(path)["all"] == found.total()


@pytest.mark.full
def test_pprof_has_the_tensors_as_tags(labelled):
    folder, true = labelled
    path = export(folder, "pprof", "--space", SCRIPTED_SPACE)
    tags = defaultdict(Counter)
    for section in pprof(path, "-tags", "-unit=B").strip().split("\n\n"):
        for size, value in re.findall(r"([\d.]+)B \(.*?\): (.*)", section):
            tags[section.split(":")[0].strip()][value] = float(size)
    in_modules = [tensor for tensor in true["peak"] if tensor["model"]]
    allocated = pprof(path, "-top", "-unit=B", "-sample_index=alloc_space")

    assert tags["module"] == bytes_by(in_modules, lambda t: shown(t["module"]) or t["model"])
    assert tags["model"] == bytes_by(in_modules, lambda t: t["model"])
    for key in ("shape", "role", "phase"):
        assert tags[key] == bytes_by(true["peak"], lambda t, key=key: str(t[key]))
    assert f"of {sum(tensor['bytes'] for tensor in true['made'])}B total" in allocated
