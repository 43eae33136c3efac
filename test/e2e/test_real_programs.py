"""Programs that know nothing of memtrace, against what valgrind and heaptrack see of them."""

import json
import random
import re
import shutil

import pytest

from harness import WORKLOADS, report, run

# Without these, valgrind frees libc's own blocks at exit, which no ordinary run does.
VALGRIND = ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no"]
WORD_COUNT = "{ for (i = 1; i <= NF; i++) seen[$i] = seen[$i] NR } END { print length(seen) }"
COMMANDS = {
    "jq": ["jq", "-s", "group_by(.team) | map({team: .[0].team, sum: map(.score) | add})", "rows"],
    "awk": ["gawk", WORD_COUNT, "rows"],
    "readelf": ["readelf", "--all", "--wide", "--debug-dump=frames", shutil.which("gawk")],
}


def write_rows(folder):
    generator = random.Random(1)
    rows = [
        {"team": f"team {generator.randrange(40)}", "score": generator.randrange(10**6)}
        for _ in range(2000)
    ]
    (folder / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))


def figures(pattern, text):
    return [int(figure.replace(",", "")) for figure in re.search(pattern, text).groups()]


def variables_seen(prefix, folder, traced):
    output = run([*prefix, "env", "-0"], folder, traced, env={"MEMTRACE_OUTPUT": "env.zst"}).stdout
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry)


@pytest.mark.parametrize("name", COMMANDS)
def test_blocks_equal_valgrinds(tmp_path, name):
    """Both count a realloc as one free and one new block."""
    write_rows(tmp_path)
    # awk copies each variable, so each run gets those that the other's tool adds.
    theirs = variables_seen(VALGRIND, tmp_path, traced=False)
    ours = variables_seen([], tmp_path, traced=True)
    for_valgrind = {key: ours[key] for key in ours.keys() - theirs.keys()}
    for_memtrace = {key: theirs[key] for key in theirs.keys() - ours.keys()}

    checked = run(VALGRIND + COMMANDS[name], tmp_path, traced=False, env=for_valgrind)
    traced = run(COMMANDS[name], tmp_path, env=for_memtrace)
    assert traced.stdout == checked.stdout

    usage = r"usage: (\S+) allocs, (\S+) frees, (\S+) bytes"
    allocations, frees, allocated_bytes = figures(usage, checked.stderr)
    live_bytes, live = figures(r"in use at exit: (\S+) bytes in (\S+) blocks", checked.stderr)
    (process,) = report(tmp_path)["processes"]
    host = process["spaces"]["host"]
    assert allocations > 100
    assert host["allocations"]["count"] == allocations
    assert host["live_at_end"]["count"] == live
    others = [space for key, space in process["spaces"].items() if key != "host"]
    mapped = sum(2 * s["allocations"]["count"] - s["live_at_end"]["count"] for s in others)
    assert process["events"] - mapped == allocations + frees
    if name != "awk":  # its copies of the two tools' own variables differ in length
        assert host["allocations"]["bytes"] == allocated_bytes
        assert host["live_at_end"]["bytes"] == live_bytes


@pytest.mark.parametrize("name", ["jq", "readelf"])
def test_peak_equals_massifs(tmp_path, name):
    write_rows(tmp_path)
    massif = ["--tool=massif", "--peak-inaccuracy=0", "--depth=1", "--massif-out-file=massif"]
    run(VALGRIND + massif + COMMANDS[name], tmp_path, traced=False)
    levels = re.findall(r"mem_heap_B=(\d+)", (tmp_path / "massif").read_text())

    run(COMMANDS[name], tmp_path)
    peak = report(tmp_path)["processes"][0]["spaces"]["host"]["peak"]
    assert peak["bytes"] == max(map(int, levels))


def losses(output):
    return re.findall(r"loss=(\S+)", output)


def heaptrack_peak(command, folder):
    no_viewer = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    run(["heaptrack", "-o", "heap", *command], folder, traced=False, env=no_viewer)
    summary = run(["heaptrack_print", "-p0", "-a0", "-T0", "-f", "heap.zst"], folder, traced=False)
    figure, unit = re.search(r"peak heap memory consumption: ([\d.]+)(\w)", summary.stdout).groups()
    return float(figure) * 1000 ** "BKMG".index(unit)


def test_cnn_learns_the_same_and_peaks_where_heaptrack_says(tmp_path, torch_python):
    command = [torch_python, WORKLOADS / "cnn.py"]
    untraced = losses(run(command, tmp_path, traced=False).stdout)
    assert len(untraced) == 4
    assert losses(run(command, tmp_path).stdout) == untraced

    peak = report(tmp_path)["processes"][0]["spaces"]["host"]["peak"]["bytes"]
    assert peak == pytest.approx(heaptrack_peak(command, tmp_path), rel=0.02)
