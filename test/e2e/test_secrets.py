"""No secret of a command or of a source file reaches a spool, a trace or any output."""

import gzip
import json
import shutil
import sys

import pytest

from harness import PREFIX, ROOT, report, run, run_report
from unharmed import ACTOR, Paused

pytestmark = pytest.mark.tools

MEMTRACE = PREFIX / "bin/memtrace"
# Every secret here has this in it.
MARK = b"HUSH"
SETTINGS = ["--max_new_tokens", "512", "--tokenizer", "gpt2"]
ARGUMENTS = ["--hf_token", "HUSH1", "DB_PASSWORD=HUSH2", "s3://me:HUSH3@b/k", "hf_HUSH0123456789"]
MASKED = ["--hf_token", "***", "DB_PASSWORD=***", "s3://me:***@b/k", "hf_***"]

CONFIG = """\
SALT = "HUSH4"  # only its place protects this one
table = bytes(3 << 20)
"""
TRAIN = """\
import config
w = dict(b=bytes(9 << 20), token="HUSH5", url="https://me:HUSH6@host")
"""
OUTPUTS = [
    "",
    "--tree",
    "--json",
    "--by=function",
    "--lines=train.py",
    "--json --lines=train.py",
    "--html=out/page.html",
    "--figures=out/figures --format=svg",
    "--logs=out/logs",
    "--diff=trace.zst",
    *(f"--export={form} -o out/{form}" for form in ("csv", "perfetto", "pprof", "folded")),
]


def contents_under(folder):
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return b"".join(gzip.decompress(c) if c.startswith(b"\x1f\x8b") else c for c in contents)


def unpacked_trace(folder):
    return run(["zstd", "-dc", "trace.zst"], folder, traced=False).stdout.encode()


def all_outputs(folder, outputs):
    (folder / "out").mkdir()
    results = [run_report(folder, *options.split(), "trace.zst") for options in outputs]
    return "".join(r.stdout + r.stderr for r in results).encode() + contents_under(folder / "out")


def test_a_command_is_masked_before_it_is_written(tmp_path):
    # The shell has the secret as its $0 and outlives the pause, so its command is still in the
    # spool. That of a process which has ended may already be gone.
    shell = ["sh", "-c", '"$@"; exit $?', "DB_PASSWORD=HUSH"]
    with Paused([*shell, ACTOR, "wait_here", "child=5"], tmp_path) as job:
        spool = contents_under(tmp_path)
        job.finish()
    for contents in spool, unpacked_trace(tmp_path):
        assert b"DB_PASSWORD=***" in contents
        assert MARK not in contents


def test_no_output_of_a_job_holds_a_secret(tmp_path):
    (tmp_path / "config.py").write_text(CONFIG)
    (tmp_path / "train.py").write_text(TRAIN)
    script = f'/bin/echo login --token HUSH7 >/dev/null; {sys.executable} -S train.py "$@"; true'
    command = [MEMTRACE, "run", "--", "sh", "-c", script, "sh", *ARGUMENTS, *SETTINGS]
    summary = run(command, tmp_path, traced=False).stderr

    assert 'token="***"' in summary
    assert MARK not in summary.encode() + unpacked_trace(tmp_path) + all_outputs(tmp_path, OUTPUTS)
    assert "table = bytes(3" in (tmp_path / "out/page.html").read_text()
    commands = [process["command"] for process in report(tmp_path)["processes"]]
    assert [sys.executable, "-S", "train.py", *MASKED, *SETTINGS] in commands


def test_an_older_traces_secrets_are_masked_when_it_is_shown(tmp_path):
    shutil.copy(ROOT / "test/traces/secrets/unmasked.zst", tmp_path / "trace.zst")
    assert MARK in unpacked_trace(tmp_path)
    assert MARK not in all_outputs(tmp_path, [o for o in OUTPUTS if "--lines" not in o])
    assert report(tmp_path)["processes"][0]["command"][-len(MASKED) :] == MASKED


def test_a_sweep_shows_its_command_masked_and_runs_it_whole(tmp_path):
    options = ["--values=1,2", "--space=host", "--json"]
    command = ["/bin/echo", "{}", *ARGUMENTS]
    result = run([MEMTRACE, "sweep", *options, "--", *command], tmp_path, traced=False)
    assert json.loads(result.stdout)["command"] == ["/bin/echo", "{}", *MASKED]
    assert " ".join(["2", *ARGUMENTS]) in result.stderr


def test_an_assignment_taken_for_a_program_is_masked_in_the_error(tmp_path):
    result = run([MEMTRACE, "run", "--", "TOKEN=HUSH", "true"], tmp_path, traced=False, status=127)
    assert "cannot run TOKEN=***" in result.stderr
