"""Only a trace's owner can read it, no planted link is followed, and no environment is recorded."""

import os
import stat

import pytest

from harness import run
from unharmed import (
    ACTOR,
    NOBODY,
    Paused,
    exact,
    names,
    only_message,
    preloading,
    public_tree,
    require_other_user,
    under_strace,
    unprivileged,
    with_library,
)


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def run_and_find_trace(folder, env=None):
    """Require an exact trace, under the usual name or the one that stderr gives."""
    result = run([ACTOR, "blocks=3"], folder, env=env)
    name = only_message(result.stderr).split()[-1] if result.stderr else "trace.zst"
    assert not (folder / name).is_symlink()
    exact(folder, result.stdout, trace=name)


@pytest.mark.parametrize("umask", [0, 0o022, 0o777])
@pytest.mark.parametrize("env", [{}, {"MEMTRACE_SPOOL": "spool"}])
def test_every_file_is_its_owners_alone_under_any_umask(umask, env):
    with public_tree() as (folder, library, actor):
        traced = with_library(actor, "wait_here", "threads=16", "child=5", library=library)
        with Paused([*unprivileged(), *traced], folder, env | preloading(), umask=umask) as job:
            assert {"trace.zst", "lock", "job", "process.1"} <= {
                p.name for p in files_under(folder)
            }
            for path in folder.rglob("*"):
                assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), (
                    path
                )
            stdout, stderr = job.finish()
        assert stderr == ""
        exact(folder, stdout)


@pytest.mark.unsanitized  # LeakSanitizer does not work under ptrace
def test_a_file_that_the_umask_closes_for_a_moment_is_no_loss():
    """strace holds each process up between making a file and setting its mode."""
    delay = under_strace("-f", "-o/dev/null", "-einject=fchmod:delay_enter=50000")
    with public_tree() as (folder, library, actor):
        command = [*delay, *unprivileged(), *with_library(actor, "child=5", library=library)]
        exact(folder, run(command, folder, traced=False, umask=0o777).stdout)


def test_a_leftover_folder_is_made_private(tmp_path):
    live = tmp_path / "trace.zst.live"
    live.mkdir()
    live.chmod(0o777)
    with Paused([ACTOR, "wait_here"], tmp_path) as job:
        assert stat.S_IMODE(live.stat().st_mode) == 0o700
        job.finish()


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (name, target)
        for name in (
            "trace.zst",
            "trace.1.zst",
            "trace.zst.live",
            "trace.zst.live/lock",
            "trace.zst.live/spool",
        )
        for target in ("file", "absent", ".", "hard link")
        if (name, target) != ("trace.zst", ".")  # one's own link to a folder is no trace's name
    ],
)
def test_a_link_at_any_name_leads_nowhere(tmp_path, name, target):
    victim, folder = tmp_path / "victim", tmp_path / "work"
    victim.mkdir()
    (victim / "file").write_text("precious")
    (folder / name).parent.mkdir(parents=True)
    if target == "hard link":
        (folder / name).hardlink_to(victim / "file")
    else:
        (folder / name).symlink_to(victim / target)
    if name == "trace.1.zst":
        run([ACTOR], folder)

    run_and_find_trace(folder)
    assert names(victim) == ["file"]
    assert (victim / "file").read_text() == "precious"


@pytest.fixture
def planted(tmp_path):
    """Another user's link named trace.zst, to a folder that is returned."""
    require_other_user()
    victim = tmp_path / "victim"
    victim.mkdir()
    (tmp_path / "trace.zst").symlink_to(victim)
    os.lchown(tmp_path / "trace.zst", NOBODY, NOBODY)
    return victim


@pytest.mark.parametrize("env", [{}, {"MEMTRACE_OUTPUT": "trace.zst"}])
def test_another_users_link_to_a_folder_does_not_get_the_trace(tmp_path, planted, env):
    run_and_find_trace(tmp_path, env)
    assert names(planted) == []


def test_another_users_link_does_not_get_the_spool(tmp_path, planted):
    env = {"MEMTRACE_OUTPUT": "other.zst", "MEMTRACE_SPOOL": "trace.zst"}
    result = run([ACTOR, "blocks=3"], tmp_path, env=env)
    assert "another user's link" in only_message(result.stderr)
    assert names(planted) == []


def test_another_users_live_folder_is_not_used(tmp_path):
    require_other_user()
    live = tmp_path / "trace.zst.live"
    live.mkdir()
    os.chown(live, NOBODY, NOBODY)
    run_and_find_trace(tmp_path)
    assert names(live) == []


@pytest.mark.parametrize("kind", ["symbolic", "hard"])
def test_a_file_swapped_into_the_spool_is_not_written(tmp_path, kind):
    victim = tmp_path / "victim"
    victim.write_text("precious")
    with Paused([ACTOR, "wait_here", "blocks=20000"], tmp_path) as job:
        (own_file,) = tmp_path.glob("*.live/*/process.1")
        own_file.unlink()
        (own_file.symlink_to if kind == "symbolic" else own_file.hardlink_to)(victim)
        stdout, _ = job.finish()
    assert victim.read_text() == "precious"
    exact(tmp_path, stdout)


def test_neither_spool_nor_trace_holds_the_environment(tmp_path):
    with Paused([ACTOR, "wait_here", "child=5", "hold=in-argv"], tmp_path, {"HUSH": "hush"}) as job:
        spool = b"".join(path.read_bytes() for path in files_under(tmp_path))
        job.finish()
    trace = run(["zstd", "-dc", "trace.zst"], tmp_path, traced=False).stdout.encode()
    for contents in spool, trace:
        assert b"in-argv" in contents
        assert b"hush" not in contents.lower()
