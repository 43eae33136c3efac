"""A traced program's threads, signals, children and descriptors are as they are untraced."""

import os
import re
import select
import signal
import subprocess

import pytest

from harness import LIBRARY, environment, program, report, run
from unharmed import (
    ACTOR,
    MORE_THAN_THE_SPOOL,
    Paused,
    ends,
    exact,
    in_namespaces,
    names,
    only_message,
    run_both,
    with_library,
)

SURROUNDINGS = program("surroundings")


def block_sigchld():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])


def ignore_some_signals():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGPIPE])


@pytest.mark.parametrize("prepare", [None, ignore_some_signals])
def test_threads_masks_handlers_and_descriptors_are_as_untraced(tmp_path, prepare):
    stdout = run_both([SURROUNDINGS, "describe"], tmp_path, preexec_fn=prepare)
    assert stdout.count("Threads:\t1\n") == 2
    exact(tmp_path, stdout)


def test_the_collector_is_no_child_and_interrupts_nothing(tmp_path):
    exact(tmp_path, run_both([SURROUNDINGS, "expect_no_child"], tmp_path, preexec_fn=block_sigchld))


@pytest.mark.parametrize("role", ["subreaper", "pid 1"])
@pytest.mark.parametrize("after_exec", [[], ["env"]], ids=["first image", "second image"])
def test_a_program_that_adopts_orphans_waits_only_for_its_own(tmp_path, role, after_exec):
    def start(library):
        command = [*after_exec, SURROUNDINGS, "expect_no_child", "reap_all"]
        if role == "subreaper":
            return [program("subreaper"), library, *command]
        namespaces = in_namespaces("--pid", "--fork", "--mount-proc")
        return [*namespaces, *with_library(*command, library=library)]

    bare, traced = (
        run(start(library), tmp_path, traced=False, preexec_fn=block_sigchld)
        for library in ("", LIBRARY)
    )
    assert "reaped 2\n" in bare.stdout
    assert (traced.stdout, traced.stderr) == (bare.stdout, "")
    assert names(tmp_path) == ["trace.zst"]
    assert (exact(tmp_path, traced.stdout)[0]["pid"] == 1) == (role == "pid 1")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_to_the_group_is_the_programs_to_handle(tmp_path, name):
    command = [SURROUNDINGS, f"await_signal={signal.Signals[name].value}"]
    with Paused(command, tmp_path, start_new_session=True) as job:
        os.killpg(job.process.pid, signal.Signals[name])
        stdout, stderr = job.finish()
    assert stderr == ""
    assert ends(exact(tmp_path, stdout)) == ["exit"]


def test_the_trace_is_complete_after_ctrl_c(tmp_path):
    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [ACTOR, "wait_here", "blocks=50000", "hold=1", "tally", "wait_here"]
    with Paused(command, tmp_path, start_new_session=True, preexec_fn=interruptible) as job:
        job.process.stdin.write("\n")
        job.process.stdin.flush()
        ledger = job.process.stdout.readline()
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.finish(-signal.SIGINT)[1] == ""
    assert ends(exact(tmp_path, ledger)) == ["killed"]


def test_a_storm_of_signals_loses_no_event(tmp_path):
    exact(tmp_path, run_both([SURROUNDINGS, "churn_under_signals"], tmp_path))


def test_a_handler_may_exit_from_inside_a_hook(tmp_path):
    for _ in range(5):
        stdout = run_both([SURROUNDINGS, "end_in_handler"], tmp_path, status=signal.SIGALRM)
        assert ends(exact(tmp_path, stdout)) == ["exit"]


def test_a_handler_that_jumps_out_of_a_hook_is_reported(tmp_path):
    command = [SURROUNDINGS, "jump_out_of_free"]
    result = run(command, tmp_path)
    assert result.stdout == run(command, tmp_path, traced=False).stdout
    assert "later calls are missing" in only_message(result.stderr)
    assert "later allocations are missing" in report(tmp_path, complete=False)["warnings"][0]


def test_files_that_reuse_closed_descriptors_are_untouched(tmp_path):
    exact(tmp_path, run_both([SURROUNDINGS, "reuse_descriptors"], tmp_path))


def test_closed_standard_descriptors_stay_closed(tmp_path):
    outputs = []
    for library in "", LIBRARY:
        command = with_library(SURROUNDINGS, "start_without_descriptors=out", library=library)
        run(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command], tmp_path, traced=False)
        outputs.append((tmp_path / "out").read_text())
    assert outputs[0] == outputs[1]
    assert "descriptor 2" not in outputs[1]
    exact(tmp_path, outputs[1])


def test_the_collector_keeps_none_of_the_programs_pipes_open(tmp_path):
    reader, writer = os.pipe()
    with subprocess.Popen(
        [SURROUNDINGS, "close_outputs_and_wait"],
        cwd=tmp_path,
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=writer,
        stderr=writer,
        pass_fds=[writer],
    ) as process:
        os.close(writer)
        assert select.select([reader], [], [], 20)[0]
        assert os.read(reader, 1) == b""
        assert process.poll() is None
    os.close(reader)
    assert process.returncode == 0


def test_a_message_to_a_closed_pipe_raises_no_signal(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as stderr:
        command = [ACTOR, "blocks=3"]
        env = environment(MEMTRACE_MAX_SIZE="bad")
        stdout = subprocess.check_output(command, cwd=tmp_path, env=env, stderr=stderr, text=True)
    exact(tmp_path, stdout)


def test_a_message_never_lands_in_a_file_that_took_stderrs_number(tmp_path):
    run([ACTOR, "reuse_stderr=data", "steps=3"], tmp_path, env={"MEMTRACE_MAX_STEPS": 1})
    assert (tmp_path / "data").read_text() == ""
    assert ends(report(tmp_path)["processes"]) == ["stopped"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("mebibytes", [32, 256])
def test_under_ulimit_v_the_program_keeps_nearly_all_its_room(tmp_path, mebibytes):
    limit = ["prlimit", f"--as={mebibytes << 20}"]
    command = [ACTOR, f"blocks={MORE_THAN_THE_SPOOL}", "measure_room"]
    bare = run([*limit, *command], tmp_path, traced=False)
    traced = run([*limit, *with_library(*command)], tmp_path, traced=False)
    before, after = (int(re.search(r"room (\d+)", one.stdout)[1]) for one in (bare, traced))
    assert traced.stderr == ""
    assert after >= before - 3 - mebibytes // 32  # as docs/limits.md says
    assert exact(tmp_path, traced.stdout)[0]["spaces"]["host"]["failure_count"] == 1
