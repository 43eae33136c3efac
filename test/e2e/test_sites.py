"""Each line gets exactly the bytes that it made, whatever became of the run or the trace."""

import os
import re
import signal
import subprocess

import pytest

from harness import collector_pid, environment, program, report, run, run_report, wait_until
from site_oracle import LINES, SOURCE, Expected, assert_adds_up, column, random_script, text_of
from views import drop_an_early_frame, row_of, summary

pytestmark = pytest.mark.tools
PROGRAM = program("scripted_sites")
CHURN = [("c", 300_000)]


def record(folder, script, status=0, **variables):
    run([PROGRAM], folder, input=text_of(script), env=variables, status=status)


def host_of(folder, *options, process=0, complete=True):
    host = report(folder, *options, complete=complete)["processes"][process]["spaces"]["host"]
    assert_adds_up(host)
    return host


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("options", "scope"),
    [
        ([], {}),
        (["--min-size", "30000"], {"min_size": 30000}),
        (["--steps", "1:3"], {"steps": range(1, 3)}),
        (["--steps", "7", "--min-size", "20000"], {"steps": [7], "min_size": 20000}),
    ],
)
def test_sites_and_lines_equal_the_script(tmp_path, seed, options, scope):
    script = random_script(seed)
    expected = Expected(script, **scope)
    record(tmp_path, script)
    host = host_of(tmp_path, "--by", "line", "--lines", SOURCE, *options)
    for name in "at_peak", "count", "bytes":
        assert column(host["sites"], name) == expected.column(name)
    assert not any(row.get("estimated") for row in host["sites"])
    listed = {row["line"]: row for row in host["listing"]["lines"]}
    for line, figures in expected.whole.items():
        assert listed[line]["at_peak_bytes"] == figures["at_peak"]
        assert listed[line]["increment_bytes"] == figures["increment"]
        assert (listed[line]["level_bytes"] or 0) == figures["level"]
        assert listed[line]["allocations"]["bytes"] == figures["bytes"]


def test_functions_and_classes(tmp_path):
    script = [("m", 1, 0, 5000), ("s",), ("m", 2, 1, 6000), ("f", 1), ("s",), ("m", 5, 2, 7000)]
    record(tmp_path, script)
    rows = host_of(tmp_path, "--by", "function")["by"]["function"]
    classes = "persistent", "temporary", "undecided"
    assert {row["function"]: [row[name]["bytes"] for name in classes] for row in rows} == {
        "inlined": [5000, 0, 0],
        "wrapper": [0, 6000, 0],
        "copy_text": [0, 0, 7000],
    }
    table = run_report(tmp_path, "--by", "function", "trace.zst").stdout
    assert re.search(r"\n +0 +5.86 KiB +1 +5.86 KiB +0  wrapper \(scripted_sites.c\)\n", table)


@pytest.mark.parametrize("steps", [True, False])
@pytest.mark.parametrize("killed", [False, True])
def test_the_peak_is_explained_after_the_ring_has_dropped_it(tmp_path, killed, steps):
    script = random_script(7, steps=steps)
    ending = [("k",)] if killed else []
    record(tmp_path, script + CHURN + ending, -signal.SIGKILL * killed, MEMTRACE_MAX_SIZE="64K")
    result = report(tmp_path)
    host = host_of(tmp_path, "--by", "line")
    assert host["peak"]["time_us"] < result["job"]["kept_from_us"]
    assert column(host["sites"], "at_peak") == Expected(script).column("at_peak")


@pytest.mark.parametrize("churn", [[], CHURN], ids=["kept", "wrapped"])
def test_a_kill_that_takes_the_collector_too(tmp_path, churn):
    script = random_script(11)
    (tmp_path / "script").write_text(text_of([*script, *churn, ("w",)]))
    env = environment(MEMTRACE_MAX_SIZE="64K")
    with (
        (tmp_path / "script").open() as file,
        subprocess.Popen([PROGRAM], cwd=tmp_path, stdin=file, env=env) as job,
    ):
        os.waitid(os.P_PID, job.pid, os.WSTOPPED)
        os.kill(wait_until(lambda: collector_pid(tmp_path)), signal.SIGKILL)
        job.kill()
    wait_until(lambda: not collector_pid(tmp_path))
    assert column(host_of(tmp_path)["sites"], "at_peak") == Expected(script).column("at_peak")


def test_a_process_that_ended_before_the_kept_part(tmp_path):
    script = random_script(8)
    (tmp_path / "early").write_text(text_of(script))
    (tmp_path / "late").write_text(text_of(CHURN))
    command = ["sh", "-c", '"$0" <early; "$0" <late', PROGRAM]
    run(command, tmp_path, env={"MEMTRACE_MAX_SIZE": "64K"})
    result = report(tmp_path)
    early = next(each for each in result["processes"] if each["command"] == [str(PROGRAM)])
    host = early["spaces"]["host"]
    assert_adds_up(host)
    assert host["peak"]["time_us"] < result["job"]["kept_from_us"]
    assert column(host["sites"], "at_peak") == Expected(script).column("at_peak")


@pytest.mark.parametrize("steps", [True, False])
def test_damage_after_the_peak_counts_no_block_twice(tmp_path, steps):
    script = random_script(9, steps=steps)
    record(tmp_path, script + CHURN * 3, MEMTRACE_MAX_SIZE="16M")
    drop_an_early_frame(tmp_path)
    host = host_of(tmp_path, complete=False)
    assert column(host["sites"], "at_peak") == Expected(script).column("at_peak")


def test_small_blocks_are_estimated_and_marked(tmp_path):
    script = random_script(10, count=30000, sizes=(16, 400))
    expected = Expected(script)
    record(tmp_path, script)
    host = host_of(tmp_path, "--by", "range")
    for name, tolerance in ("at_peak", 0.1), ("bytes", 0.05), ("count", 0.07):
        found, total = column(host["sites"], name), sum(expected.column(name).values())
        for line, value in expected.column(name).items():
            assert abs(found.get(line, 0) - value) < tolerance * total
    assert host["sites"][0]["estimated"]
    assert "estimated" not in host["by"]["range"][0]
    assert "~ marks an estimate from a sample" in summary(tmp_path)

    record(tmp_path, script, MEMTRACE_STACKS="all")
    assert column(host_of(tmp_path)["sites"], "bytes") == expected.column("bytes")


def test_without_stacks_one_row_holds_all(tmp_path):
    record(tmp_path, [("m", 0, 0, 5000)], MEMTRACE_STACKS="none")
    (row,) = host_of(tmp_path)["sites"]
    assert [row[name] for name in ("function", "file", "line", "library")] == [None] * 4
    assert "at the peak" not in summary(tmp_path)
    assert "MEMTRACE_STACKS=none" in run_report(tmp_path, "--by", "line", "trace.zst").stdout


def test_a_failure_has_its_site(tmp_path):
    record(tmp_path, [("m", 1, 0, 1 << 60)])
    (failure,) = host_of(tmp_path)["failures"]
    site = failure["site"]
    assert site.pop("file").endswith("/test/programs/scripted_sites.c")
    assert site == {"function": "inlined", "line": LINES["site 1"], "library": str(PROGRAM)}


def test_the_summary_looks_through_a_wrapper(tmp_path):
    record(tmp_path, [("m", 2, 0, 5 << 20), ("m", 3, 1, 4 << 20), ("m", 0, 2, 1 << 20)])
    text = summary(tmp_path)
    first = row_of(text, "9.00 MiB")
    assert f"90%  wrapper (scripted_sites.c:{LINES['site 2']})" in first
    assert "calloc(1, size)" in first
    assert f"called from make (scripted_sites.c:{LINES['call of site 2']})" in row_of(
        text, "5.00 MiB"
    )
    assert f"called from make (scripted_sites.c:{LINES['call of site 3']})" in row_of(
        text, "4.00 MiB"
    )
    assert f"make (scripted_sites.c:{LINES['site 0']})" in row_of(text, "1.00 MiB")
