"""Every descendant joins the job's one trace, however it was made."""

import signal

import pytest

from harness import program, report
from unharmed import ACTOR, await_collector, ends, exact, names, run_both

FAMILY = program("family")
RELAY = program("static_relay")
FORKS = ["fork", "_Fork", "clone", "clone function", "instruction"]
EXECS = ["execl", "execlp", "execle", "execv", "execvp", "execve", "execvpe", "execveat", "fexecve"]


def exact_in_one_trace(folder, stdout):
    await_collector(folder)
    assert names(folder) == ["trace.zst"]
    return exact(folder, stdout)


@pytest.mark.parametrize("way", FORKS)
def test_children_start_with_no_blocks(tmp_path, way):
    parent, *children = exact_in_one_trace(
        tmp_path, run_both([FAMILY, f"children={way}"], tmp_path)
    )
    assert [(child["ppid"], child["end"]) for child in children] == [(parent["pid"], "exit")] * 8


@pytest.mark.parametrize("forks", [200, pytest.param(1000, marks=pytest.mark.full)])
def test_forking_while_threads_allocate_and_load_libraries(tmp_path, forks):
    stdout = run_both([FAMILY, f"forks_among_threads={forks}"], tmp_path)
    assert ends(exact_in_one_trace(tmp_path, stdout)) == ["exit"] * (forks + 1)


@pytest.mark.parametrize("way", ["vfork", "posix_spawn", "system", "popen"])
def test_a_spawned_program_joins_and_its_exec_is_not_its_parents(tmp_path, way):
    stdout = run_both([FAMILY, f"start={way}", "die"], tmp_path, status=-signal.SIGKILL)
    parent, *_, child = exact_in_one_trace(tmp_path, stdout)
    assert ends([parent, child]) == ["killed", "exit"]
    assert child["command"] == [str(FAMILY), "leaf=30"]


@pytest.mark.parametrize("way", [*FORKS, "vfork", "posix_spawn"])
def test_a_child_joins_though_its_parent_left_at_once(tmp_path, way):
    stdout = run_both([FAMILY, f"start_and_leave={way}"], tmp_path)
    assert ends(exact_in_one_trace(tmp_path, stdout)) == ["exit", "exit"]


def test_a_daemon_stays_in_the_job(tmp_path):
    stdout = run_both([FAMILY, "become_daemon"], tmp_path)
    assert ends(exact_in_one_trace(tmp_path, stdout)) == ["exit", "exit"]


@pytest.mark.parametrize("way", EXECS)
def test_exec_ends_one_process_and_starts_another_with_the_same_pid(tmp_path, way):
    stdout = run_both([FAMILY, "leaf=7", f"fail_to_exec={way}", f"exec={way}"], tmp_path)
    first, second = exact_in_one_trace(tmp_path, stdout)
    assert ends([first, second]) == ["exec", "exit"]
    assert first["pid"] == second["pid"]


def test_a_failed_exec_is_no_ending(tmp_path):
    stdout = run_both([FAMILY, "fail_to_exec=execv", "die"], tmp_path, status=-signal.SIGKILL)
    assert ends(exact_in_one_trace(tmp_path, stdout)) == ["killed"]


@pytest.mark.parametrize("script", ['exec "$@"', '"$@"; true', '"$@" &'])
def test_the_job_reaches_past_a_static_program(tmp_path, script):
    stdout = run_both(["sh", "-c", script, "sh", RELAY, ACTOR, "blocks=9"], tmp_path)
    commands = [process["command"][0] for process in exact_in_one_trace(tmp_path, stdout)]
    assert commands[-1] == str(ACTOR)
    assert str(RELAY) not in commands


def test_a_child_joins_from_another_folder(tmp_path):
    stdout = run_both(["bash", "-c", f"cd / && '{ACTOR}' blocks=20000 child=9; true"], tmp_path)
    exact_in_one_trace(tmp_path, stdout)


def test_a_static_first_program_leaves_nothing(tmp_path):
    run_both([RELAY], tmp_path)
    assert names(tmp_path) == []


def test_a_cleared_environment_ends_the_recording_of_that_branch(tmp_path):
    run_both(["env", "-i", ACTOR, "blocks=9"], tmp_path)
    assert ends(report(tmp_path)["processes"]) == ["exec"]
