"""memtrace-report's options, errors, exit statuses and JSON."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import REPORT, environment, program, report, run, run_report
from views import undocumented_keys

UTF8 = {"LC_ALL": "C.UTF-8"}


def trace(folder, *script, **variables):
    run([program("scripted_calls"), *script], folder, env=variables)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A trace of five steps, a pool and two children."""
    folder = tmp_path_factory.mktemp("job")
    trace(folder, "keep", 5000, "pool", "arena", "children", 2, "steps", 5)
    return folder


def error_of(folder, *arguments, status):
    result = run_report(folder, *arguments, status=status, env=UTF8)
    assert result.stdout == ""
    assert re.fullmatch(r"memtrace-report: [^\n]+\n", result.stderr)
    return result.stderr


def test_version(tmp_path):
    assert re.fullmatch(r"memtrace-report [\d.]+\n", run_report(tmp_path, "--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--colour"], "unknown option --colour"),
        (["-x"], "unknown option -x"),
        (["--json=yes"], "--json takes no value"),
        (["--steps"], "--steps needs a value"),
        (["--steps", "five"], "'five' for --steps"),
        (["--steps", "-1"], "'-1' for --steps"),
        (["--steps", ":"], "':' for --steps"),
        (["--steps", "1:2:3"], "'1:2:3' for --steps"),
        (["--steps", "3:3"], "empty"),
        (["--steps", str(2**64 - 1)], "for --steps"),
        (["--min-size", "12 parsecs"], "'12 parsecs' for --min-size"),
        (["--min-size", "99999P"], "'99999P' for --min-size"),
        (["--pid", "0x10"], "'0x10' for --pid"),
        (["--clock", "wall"], "'wall' for --clock: expected host or gpu"),
        (["--clock", "gpu"], "--clock gpu needs GPU times, and the trace has none"),
        (["--rank", ""], "'' for --rank"),
        (["--space", ""], "'' for --space"),
        (["--space", "cuda:0"], "--space cuda:0 matches nothing; the spaces are: host, pool:arena"),
        (["--rank", "3"], "--rank 3 matches nothing; there are no ranks to choose from"),
        (["--steps", "5"], "--steps 5 matches nothing; the steps are 0 to 4"),
        (["--steps", "7:9"], "--steps 7:9 matches nothing"),
    ],
)
def test_bad_usage(job, arguments, words):
    assert words in error_of(job, "trace.zst", *arguments, status=2)


def test_no_trace_is_bad_usage(tmp_path):
    assert "no trace given" in error_of(tmp_path, "--json", status=2)


def test_an_unknown_pid_lists_the_known_ones(job):
    pids = ", ".join(str(process["pid"]) for process in report(job)["processes"])
    assert f"the pids are: {pids}\n" in error_of(job, "--pid", 0, "trace.zst", status=2)


def test_steps_of_a_run_without_any(tmp_path):
    trace(tmp_path, "keep", 1)
    assert "no steps were marked" in error_of(tmp_path, "--steps", 0, "trace.zst", status=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"loss 0.25\n" * 100, "not a memtrace trace")],
)
def test_an_unusable_file(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "run.zst").write_bytes(content)
    message = error_of(tmp_path, "run.zst", status=1)
    assert "run.zst: " in message
    assert cause in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_an_unreadable_file(job, tmp_path):
    shutil.copy(job / "trace.zst", tmp_path)
    (tmp_path / "trace.zst").chmod(0)
    assert "trace.zst: Permission denied" in error_of(tmp_path, "trace.zst", status=1)


def test_a_folder_without_traces(tmp_path):
    assert "holds no trace" in error_of(tmp_path, ".", status=1)


@pytest.mark.parametrize("arguments", [["trace.zst"], ["--json", "trace.zst"], ["--help"]])
def test_a_failed_write_is_an_error(job, arguments):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [REPORT, *arguments],
            cwd=job,
            env=environment(traced=False),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    assert result.returncode == 1
    assert "standard output: No space left" in result.stderr


def test_a_damaged_trace_warns_on_stderr_too(job, tmp_path):
    (tmp_path / "trace.zst").write_bytes((job / "trace.zst").read_bytes() + b"rubbish" * 20)
    result = run_report(tmp_path, "--json", "trace.zst")
    parsed = json.loads(result.stdout)
    assert not parsed["complete"]
    assert parsed["warnings"]
    assert all(warning in result.stderr for warning in parsed["warnings"])
    assert "! Incomplete: " in run_report(tmp_path, "trace.zst").stdout


def test_selecting_changes_no_figure(job):
    whole = report(job)
    first, second, third = whole["processes"]
    chosen = report(job, "--pid", third["pid"], "--pid", second["pid"])
    assert chosen["processes"] == [second, third]
    assert chosen["job"] == whole["job"]

    pool = report(job, "--space", "pool:arena")
    assert pool["processes"][0]["spaces"] == {"pool:arena": first["spaces"]["pool:arena"]}
    assert pool["job"]["peak_bytes"] == {"pool:arena": 1000}


@pytest.mark.parametrize(("value", "steps"), [("3", [3]), ("3:", [3, 4]), (":2", [0, 1])])
def test_forms_of_steps(job, value, steps):
    host = report(job, "--steps", value)["processes"][0]["spaces"]["host"]
    assert [step["index"] for step in host["steps"]] == steps


def test_the_keys_of_a_run_without_stacks(tmp_path):
    command = [program("scripted_calls"), "keep", 10, "keep", 2**64 - 1, "exit", 3]
    run(command, tmp_path, env={"MEMTRACE_STACKS": "none"}, status=3)
    result = report(tmp_path)
    (process,) = result["processes"]
    host = process["spaces"]["host"]
    no_site = dict.fromkeys(["function", "file", "line", "library"])

    assert result["schema"] == 1
    assert (process["end"], process["exit_code"], process["rank"]) == ("exit", 3, None)
    assert [(finding["kind"], finding["site"]) for finding in process["findings"]] == [
        ("failed_allocation", no_site)
    ]
    assert host["sites"] == [
        no_site | {"at_peak_bytes": 10, "allocations": host["allocations"], "inner": []}
    ]
    assert [(failure["bytes"], failure["site"]) for failure in host["failures"]] == [
        (2**64 - 1, no_site)
    ]


def test_the_docs_list_every_key(tmp_path):
    trace(tmp_path, "steps", 2, "keep", 2**63)
    assert undocumented_keys(report(tmp_path)) == []


def test_any_bytes_give_valid_json(tmp_path):
    odd = ['"quoted\\"\n\x1b[31m\x7f', "学習 🙂", os.fsdecode(b"a\xff"), os.fsdecode(b"a\xfe")]
    trace(tmp_path, *(word for name in odd for word in ("step", name, "pool", name)))
    shown = [*odd[:2], "a\\xff", "a\\xfe"]

    (process,) = report(tmp_path)["processes"]
    assert process["command"][2::4] == shown
    assert list(process["spaces"]) == ["host", *(f"pool:{name}" for name in shown)]
    assert [step["kind"] for step in process["spaces"]["host"]["steps"]] == shown


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["{}"], 1), (["--{}"], 2), (["--pid", "{}"], 2), (["--space", "{}", "trace.zst"], 2)],
)
def test_errors_escape_what_they_quote(job, arguments, status):
    hostile = os.fsdecode(b"a\x1b[2J\n\xff")
    arguments = [argument.format(hostile) for argument in arguments]
    assert "a\\x1b[2J\\n\\xff" in error_of(job, *arguments, status=status)


@pytest.fixture
def ranks(tmp_path):
    for rank in (2, 10):
        trace(tmp_path, "keep", rank * 1024, RANK=rank, MEMTRACE_OUTPUT=f"rank{rank}.zst")
    return tmp_path


def test_a_folder_gives_each_trace_its_own_summary(ranks):
    (ranks / "notes.txt").write_text("not a trace")
    (ranks / "weights.zst").write_text("nor is this")
    result = run_report(ranks, ".")
    assert re.findall(r"==> (.*) <==", result.stdout) == ["./rank2.zst", "./rank10.zst"]
    assert re.findall(r"peaked at (\S+ \S+)", result.stdout) == ["2.00 KiB", "10.0 KiB"]
    assert "weights.zst" in result.stderr


def test_a_rank_needs_to_be_in_only_one_trace(ranks):
    result = run_report(ranks, "--rank", 10, ".")
    assert re.findall(r"peaked at (\S+ \S+)", result.stdout) == ["10.0 KiB"]
    assert result.stderr == ""


def test_a_missing_trace_fails_but_the_others_are_shown(ranks):
    result = run_report(ranks, "absent.zst", "rank2.zst", status=1)
    assert "absent.zst" in result.stderr
    assert "2.00 KiB" in result.stdout


def test_json_takes_one_run(ranks):
    error = error_of(ranks, "--json", "rank2.zst", "rank10.zst", status=2)
    assert "--json takes one run" in error
    assert [p["rank"] for p in report(ranks, trace=".")["processes"]] == [10]
    assert [p["rank"] for p in report(ranks, "--run", 1, trace=".")["processes"]] == [2]


def test_a_spool_alone_stands_for_its_trace(tmp_path):
    (tmp_path / "lost.zst.live").mkdir()
    for argument in (".", "lost.zst.live/"):
        assert "lost.zst: " in error_of(tmp_path, argument, status=1)


def test_the_report_does_not_record_itself(job):
    before = (job / "trace.zst").read_bytes()
    run([REPORT, "trace.zst"], job)
    assert [path.name for path in job.glob("*.zst")] == ["trace.zst"]
    assert (job / "trace.zst").read_bytes() == before
