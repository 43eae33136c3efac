"""memtrace run: the preload, the summary, signals and the terminal."""

import fcntl
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import LIBRARY, PREFIX, environment, program, report, run, state_of, wait_until

MEMTRACE = PREFIX / "bin/memtrace"


def memtrace_run(folder, *words, status=0, env=None, tool=MEMTRACE, **options):
    return run([tool, "run", *words], folder, traced=False, status=status, env=env, **options)


def has_summary(text, of="trace.zst"):
    return re.search(rf"^Next: memtrace report .*{re.escape(of)}", text, re.M)


def test_streams_and_status_are_the_commands(tmp_path):
    result = memtrace_run(tmp_path, "--", "sh", "-c", "cat; exit 7", status=7, input="fed\n")
    assert result.stdout == "fed\n"
    assert has_summary(result.stderr)
    assert report(tmp_path)["processes"][0]["command"][0] == "sh"
    assert [path.name for path in tmp_path.glob("*.zst")] == ["trace.zst"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_killed_command_has_its_summary(tmp_path, number):
    script = f"ulimit -c 0; kill -{number} $$"
    result = memtrace_run(tmp_path, "sh", "-c", script, status=-number)
    assert "killed" in result.stderr.lower()
    assert has_summary(result.stderr)


def test_command_that_cannot_run(tmp_path):
    (tmp_path / "plain").touch()
    missing = memtrace_run(tmp_path, "no-such\x1bprogram", status=127)
    assert missing.stderr == "memtrace: cannot run no-such\\x1bprogram: command not found\n"
    assert "Permission denied" in memtrace_run(tmp_path, "./plain", status=126).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no command"),
        (["-o"], "needs a value"),
        (["--frob", "true"], "--frob"),
        (["-o", "100%", "true"], "'100%'"),
    ],
)
def test_bad_usage(tmp_path, words, cause):
    assert cause in memtrace_run(tmp_path, *words, status=2).stderr


def test_static_program_is_warned_of_and_gets_no_stale_summary(tmp_path):
    memtrace_run(tmp_path, "true")
    script = tmp_path / "script"
    script.write_text(f"#!{program('static_relay')} /nowhere\n")
    script.chmod(0o755)
    for command, status in (program("static_relay"), 0), (script, 127):
        (line,) = memtrace_run(tmp_path, command, status=status).stderr.splitlines()
        assert "static_relay is statically linked" in line


def test_what_a_static_program_starts_is_summarised(tmp_path):
    result = memtrace_run(tmp_path, "-o", "%p.zst", program("static_relay"), shutil.which("true"))
    (trace,) = tmp_path.glob("*.zst")
    assert has_summary(result.stderr, trace.name)


def test_set_user_id_program_is_warned_of(tmp_path):
    if os.getuid() != 0:
        pytest.skip("only root can give a file away")
    copy = Path(shutil.copy(shutil.which("true"), tmp_path))
    os.chown(copy, 65534, -1)
    copy.chmod(0o4755)
    assert "is set-user-ID" in memtrace_run(tmp_path, copy).stderr


def test_trace_that_cannot_be_written_leaves_the_command_alone(tmp_path):
    result = memtrace_run(tmp_path, "-o", "/dev/null", "sh", "-c", "exit 5", status=5)
    assert "no summary" in result.stderr


def test_summary_follows_a_trace_that_a_later_job_has_moved(tmp_path):
    """The script does what a job does that starts between the command's end and the summary."""
    later = "unset MEMTRACE_JOB MEMTRACE_RECEIPT; exec true other"
    script = f"mv trace.zst trace.1.zst; mv trace.zst.live trace.1.zst.live; {later}"
    result = memtrace_run(tmp_path, "sh", "-c", script)
    assert report(tmp_path)["processes"][-1]["command"] == ["true", "other"]
    assert has_summary(result.stderr, "trace.1.zst")


def test_each_rank_prints_its_own_summary(tmp_path):
    for rank in 1, 0:
        result = memtrace_run(tmp_path, "-o", ".", "true", env={"OMPI_COMM_WORLD_RANK": rank})
        assert has_summary(result.stderr, f"trace.rank{rank}.zst")


def test_run_within_a_job_is_a_job_of_its_own(tmp_path):
    result = memtrace_run(tmp_path, "sh", "-c", f"{MEMTRACE} run true inner; :")
    (inner,) = tmp_path.glob("trace.*.zst")
    assert has_summary(result.stderr, inner.name)
    assert has_summary(result.stderr)
    assert report(tmp_path, trace=inner)["processes"][0]["command"] == ["true", "inner"]


def test_other_preloads_stay_and_ours_is_there_once(tmp_path):
    earlier = {"LD_PRELOAD": f"libm.so.6 {LIBRARY}:libdl.so.2"}
    result = memtrace_run(tmp_path, "printenv", "LD_PRELOAD", env=earlier)
    assert result.stdout == f"{LIBRARY}:libm.so.6:libdl.so.2\n"


def test_unpool_sets_the_frameworks_variables(tmp_path):
    settings = {
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
        "TF_GPU_ALLOCATOR=cuda_malloc",
        "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async",
        "XLA_PYTHON_CLIENT_PREALLOCATE=false",
    }
    assert settings <= set(memtrace_run(tmp_path, "--unpool", "env").stdout.splitlines())
    assert not settings & set(memtrace_run(tmp_path, "env").stdout.splitlines())


@pytest.mark.parametrize("variable", ["MEMTRACE_QUIET", "MEMTRACE_DISABLE"])
def test_silent_settings(tmp_path, variable):
    assert memtrace_run(tmp_path, "true", env={variable: 1}).stderr == ""


def test_moved_tree_with_an_awkward_name(tmp_path):
    tree = tmp_path / "a b:$LIB"
    for part in "bin", "lib", "libexec":
        shutil.copytree(PREFIX / part, tree / part, symlinks=True)
    (tmp_path / "link").symlink_to(tree / "bin/memtrace")
    options = {"tool": tmp_path / "link", "env": {"TMPDIR": tmp_path}}
    result = memtrace_run(tmp_path, "sh", "-c", "cd /; exec cat /proc/self/maps", **options)
    assert f"{tree}/lib/libmemtrace.so" in result.stdout
    assert has_summary(result.stderr)
    shutil.rmtree(tree / "lib")
    assert "cannot read the library" in memtrace_run(tmp_path, "true", status=125, **options).stderr


def test_command_inherits_what_it_would_untraced(tmp_path):
    def arrange():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for command in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        untraced = run(command, tmp_path, traced=False, preexec_fn=arrange)
        assert memtrace_run(tmp_path, *command, preexec_fn=arrange).stdout == untraced.stdout


def test_closed_reader_of_the_summary_does_not_change_the_status(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [MEMTRACE, "run", "sh", "-c", "exit 9"]
    ended = subprocess.run(
        command, cwd=tmp_path, env=environment(False), stderr=writer, check=False
    )
    os.close(writer)
    assert ended.returncode == 9


@contextmanager
def logging_signals(folder, *arguments):
    with subprocess.Popen(
        [MEMTRACE, "run", program("signal_log"), *arguments],
        cwd=folder,
        env=environment(False),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as tool:
        try:
            child = int(tool.stdout.readline().split()[1])
            children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children")
            wait_until(lambda: not children.exists() or len(children.read_text().split()) > 1)
            yield tool, child
        finally:
            tool.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("arguments", [[], ["apart"]])
def test_each_signal_arrives_once(tmp_path, send, arguments):
    """A second real-time signal would queue, where an ordinary one may merge with the first."""
    numbers = [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGTERM]
    with logging_signals(tmp_path, *arguments) as (tool, _):
        for number in numbers:
            send(tool.pid, number)
            assert tool.stdout.readline() == f"signal {number}\n"
        tool.send_signal(signal.SIGRTMIN)
        assert tool.stdout.readline() == f"signal {signal.SIGRTMIN}\n"
        tool.send_signal(signal.SIGUSR2)
        assert tool.stdout.read() == ""
        assert has_summary(tool.stderr.read())
        assert tool.wait() == 0


def test_command_dies_with_the_tool(tmp_path):
    with logging_signals(tmp_path) as (tool, child):
        tool.kill()
        wait_until(lambda: state_of(child) == "Z")


def test_terminal_keys_under_a_shell(tmp_path):
    master, slave = os.openpty()
    seen = ""

    def type_and_await(keys, pattern):
        nonlocal seen
        os.write(master, keys.encode())
        while not (match := re.search(pattern, seen)):
            assert select.select([master], [], [], 30)[0], seen
            seen += os.read(master, 4096).decode(errors="replace")
        seen = seen[match.end() :]
        return match

    shell = subprocess.Popen(
        ["bash", "--norc", "--noediting", "-i"],
        cwd=tmp_path,
        env=environment(False, PS1="prompt>", HISTFILE=""),
        stdin=slave,
        stdout=slave,
        stderr=slave,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509
    )
    try:
        script = f"read line; echo got-$line; exec {program('signal_log')}"
        type_and_await(shlex.join([str(MEMTRACE), "run", "sh", "-c", script]) + "\n", "prompt>")
        child = int(type_and_await("keys\n", r"got-keys\s+ready (\d+)")[1])
        type_and_await("\x1a", r"(?s)Stopped.*prompt>")
        wait_until(lambda: state_of(child) == "T")
        type_and_await("fg\n", "signal_log")
        wait_until(lambda: state_of(child) != "T")
        type_and_await("\x03", "signal 2")
        assert "signal 2" not in type_and_await("\x1c", "(?s).*signal 3")[0]
        os.kill(child, signal.SIGUSR2)
        type_and_await("", r"(?s)Next: memtrace report.*prompt>")
        type_and_await("echo status-$?\n", "status-0")
    finally:
        os.close(master)
        os.close(slave)
        shell.kill()
        shell.wait()


def test_an_output_that_ends_in_a_slash_is_made_as_a_folder(tmp_path):
    result = memtrace_run(tmp_path, "-o", "new/traces/", "true")
    assert has_summary(result.stderr, of="new/traces/trace.zst")
