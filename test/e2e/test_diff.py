"""--diff and --max-peak, on scripts whose blocks are known."""

import re
import sys

import pytest

import samples
from harness import program, report, run, run_report
from samples import ODD, scripted
from views import row_of, undocumented_keys, words_of

pytestmark = pytest.mark.tools

MIB = 1 << 20
BEFORE = """\
def step():
    inputs = bytearray(2 << 20)
    hidden = bytearray(8 << 20)
    unused = bytearray(3 << 20)
    outputs = bytearray(1 << 20)

weights = bytearray(5 << 20)
for _ in range(4):
    step()
"""
AFTER = """\
# Three lines
# that move
# the others.
def step():
    inputs = bytearray(2 << 20)
    hidden = bytearray(20 << 20)
    outputs = bytearray(1 << 20)

def load():
    return bytearray(7 << 20)

checkpoint = load()
weights = bytearray(5 << 20)
for _ in range(4):
    step()
"""


def record(folder, trace, text, name="train.py"):
    (folder / name).write_text(text)
    run([sys.executable, "-S", name], folder, env={"MEMTRACE_OUTPUT": trace})


def changed_lines(folder):
    """{(line in the base, line now): the change at the peak in whole MiB}"""
    diff = report(folder, "--diff", "base.zst", "--min-size", "512K")["diff"]
    return {
        tuple(row[key] and row[key]["line"] for key in ("base_site", "site")): round(
            (row["at_peak_bytes"]["now"] - row["at_peak_bytes"]["base"]) / MIB
        )
        for row in diff["spaces"]["host"]["sites"]
    }


@pytest.mark.parametrize("name", ["train.py", "renamed.py"])
def test_sites_are_matched_though_lines_have_moved(tmp_path, name):
    record(tmp_path, "base.zst", BEFORE)
    record(tmp_path, "trace.zst", AFTER, name)
    changes = changed_lines(tmp_path)
    assert list(changes.items()) == [((3, 6), 12), ((None, 10), 7), ((4, None), -3)]

    text = run_report(tmp_path, "--diff", "base.zst", "--min-size", "512K", "trace.zst").stdout
    assert re.search(r"\+16.0 MiB +19.0 MiB +35.0 MiB  peak \(\+84.2%\)", text)
    assert words_of(row_of(text, "change")) == "change before after Heap memory (host)"
    assert "Indented rows split the row above them" in text
    assert words_of(row_of(text, "+12.0 MiB")).startswith("+12.0 MiB")
    assert f"{name}:6 (was line 3)   hidden = bytearray(20 << 20)" in text
    assert text.index(f"{name}:6") < text.index(f"{name}:10 (new)") < text.index(":4 (gone)")


def test_lines_that_only_move_or_swap_are_no_change(tmp_path):
    lines = BEFORE.splitlines()
    lines[1], lines[3] = lines[3], lines[1]
    record(tmp_path, "base.zst", BEFORE)
    record(tmp_path, "trace.zst", "\n\n" + "\n".join(lines).replace("step", "iteration"))
    assert changed_lines(tmp_path) == {}


def test_the_figures_are_those_of_each_report(tmp_path):
    run([program("troubles"), "none", 30, "marked"], tmp_path, env={"MEMTRACE_OUTPUT": "base.zst"})
    run([program("troubles"), "leak", 50, "marked"], tmp_path)
    result = report(tmp_path, "--diff", "base.zst")
    diff = result["diff"]["spaces"]["host"]

    for side, own in (("base", report(tmp_path, trace="base.zst")), ("now", result)):
        host = own["processes"][0]["spaces"]["host"]
        assert diff["peak_bytes"][side] == host["peak"]["bytes"]
        assert diff["persistent"][side] == host["peak"]["persistent_bytes"]
        assert diff["blocks"][side] == host["allocations"]["count"]
    assert (
        sum(row["at_peak_bytes"]["now"] - row["at_peak_bytes"]["base"] for row in diff["sites"])
        == 49 * 24000
    )
    assert diff["sites"][0]["site"]["function"] == "log_metrics"
    assert undocumented_keys({"diff": result["diff"]}) == []
    text = run_report(tmp_path, "--diff", "trace.zst", "trace.zst").stdout
    assert "Heap memory (host): no change" in text
    assert "Indented rows" not in text


def test_a_base_that_cannot_be_read(tmp_path):
    run([program("troubles"), "none", 3], tmp_path)
    result = run_report(tmp_path, "--diff", "absent.zst", "trace.zst", status=1)
    assert (result.stdout, "absent.zst" in result.stderr) == ("", True)


def test_max_peak_is_exact_and_says_where(tmp_path):
    run([program("troubles"), "outlier", 50, "marked"], tmp_path)
    peak = report(tmp_path)["job"]["peak_bytes"]["host"]

    within = run_report(tmp_path, "--max-peak", f"host={peak}", "trace.zst")
    assert "stayed within the limit" in within.stderr
    assert within.stdout == run_report(tmp_path, "trace.zst").stdout

    limits = ["--max-peak", "resident=1T", "--max-peak", f"host={peak - 1}"]
    over = run_report(tmp_path, *limits, "--json", "trace.zst", status=3)
    assert over.stdout == run_report(tmp_path, "--json", "trace.zst").stdout
    assert " by 1 B: " in over.stderr
    assert "in step 37" in over.stderr
    assert "30 * MIB" in row_of(over.stderr, "30.0 MiB")
    run_report(tmp_path, "--max-peak", "host=10M", "--steps", "38:", "trace.zst")
    run_report(tmp_path, "--max-peak", "resident=1K", "trace.zst", status=3)


def test_max_peak_adds_up_the_processes(tmp_path):
    script = """import os
mine = bytearray(30 << 20)
if os.fork():
    os.wait()
else:
    childs = bytearray(20 << 20)
"""
    record(tmp_path, "trace.zst", script)
    over = run_report(tmp_path, "--max-peak", "host=45M", "trace.zst", status=3)
    assert "the total of all processes at the same time" in over.stderr
    pid = report(tmp_path)["processes"][0]["pid"]
    run_report(tmp_path, "--max-peak", "host=45M", "--pid", pid, "trace.zst")


@pytest.mark.parametrize("limit", ["host", "=1G", "host=", "host=lots", "hots=1G"])
def test_a_bad_limit_never_passes(tmp_path, limit):
    run([program("troubles"), "none", 3], tmp_path)
    assert "--max-peak" in run_report(tmp_path, "--max-peak", limit, "trace.zst", status=2).stderr


def test_each_verdict_names_its_run(tmp_path):
    for name, size in ("small.zst", MIB), ("large.zst", 9 * MIB):
        scripted(tmp_path, "keep", size, MEMTRACE_OUTPUT=name)
    said = run_report(tmp_path, "--max-peak", "host=5M", "small.zst", "large.zst", status=3).stderr
    heap = re.escape("Heap memory (host)")
    assert re.search(rf"small.zst:\n{heap} stayed within.*\n.*large.zst:\n! {heap} went over", said)


def test_odd_names_stay_text(tmp_path_factory):
    folder = samples.odd_run(tmp_path_factory)
    scripted(folder, "keep", 1, MEMTRACE_OUTPUT="base\x1b.zst")
    spaces = report(folder)["processes"][0]["spaces"]
    assert sum(name.startswith("pool:") for name in spaces) == 1

    limit = ["--max-peak", f"pool:{ODD}=1"]
    result = run_report(folder, "--diff", "base\x1b.zst", *limit, "trace.zst", status=3)
    for text in result.stdout, result.stderr:
        assert 'pool:=../<b>"a",;\\n\\x1b[31m\\xff' in text
        assert all(row.isprintable() for row in text.split("\n"))
