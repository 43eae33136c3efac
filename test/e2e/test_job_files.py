"""The trace and its spool do not disturb a job that lists, archives, commits or clears a folder."""

import os
import platform
import re
import shutil
import signal
import sys
import tarfile
import zipfile

import pytest

from harness import PREFIX, program, report, run, run_report, wait_until
from unharmed import (
    ACTOR,
    OWN_BLOCKS,
    Paused,
    await_collector,
    ledgers,
    names,
    only_message,
    tallies,
)

MEMTRACE = PREFIX / "bin/memtrace"
LIST = program("list_folder")
GIT = "git -c user.name=a -c user.email=a@example.com"
WAYS = """readdir readdir64 readdir_r readdir64_r getdents64 scandir scandir64 scandirat scandirat64
    glob ftw nftw nftw-depth fts fts-in-place fts-children"""
OUT = {"MEMTRACE_OUTPUT": "out/trace.zst"}


def python(script):
    return f"{sys.executable} -S -c 'import os, shutil, subprocess; {script}'"


def untraced(script):
    return python(f'subprocess.run(["/bin/sh", "-c", "{script}"], env={{}}, check=True)')


def around(script):
    """Its children's ledgers show that the trace is whole, from before the script to after it."""
    return ["sh", "-ec", f"{ACTOR} blocks=5; {script}; {ACTOR} blocks=20000 child=7; true"]


def exact(folder, stdout, trace="trace.zst"):
    processes = report(folder, *OWN_BLOCKS, trace=trace)["processes"]
    assert tallies(p for p in processes if p["command"][0] == str(ACTOR)) == ledgers(stdout) != []


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.fixture
def work(tmp_path):
    """A working folder with files of the user's, some of which are named like memtrace's."""
    folder = tmp_path / "work"
    for name in "out/model", "out/deep/er", "a.py", "trace.7.zst", "data.zst", "show.live/lock":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("text")
    return folder


@pytest.mark.parametrize("way", WAYS.split())
def test_each_way_to_list_gives_what_it_does_untraced(work, way):
    (work / "dangling").symlink_to("nothing")
    expected = sorted(run([LIST, way], work, traced=False).stdout.splitlines())
    assert any("trace.7.zst" in line for line in expected)
    for _ in "first", "with an earlier trace":
        result = run([LIST, way], work)
        assert (sorted(result.stdout.splitlines()), result.stderr) == (expected, "")
    assert {"trace.zst", "trace.1.zst"} < set(names(work))


def test_a_program_that_was_linked_with_an_old_glibc_keeps_its_glob(work):
    """GNU make 4.2 gives glob() its own functions, but for the one that was added later."""
    version = "GLIBC_2.2.5" if platform.machine() == "x86_64" else "GLIBC_2.17"
    source = f"""#include <glob.h>
        #include <sys/stat.h>
        __asm__(".symver glob, glob@{version}");
        int main(void) {{
            glob_t found = {{.gl_stat = stat}};
            return glob("a.py", GLOB_ALTDIRFUNC, 0, &found);
        }}"""
    run(["cc", "-D_GNU_SOURCE", "-xc", "-", "-o", "old"], work, traced=False, input=source)
    run(["./old"], work)


@pytest.mark.parametrize("env", [{}, OUT, {"MEMTRACE_SPOOL": "out"}, {"MEMTRACE_OUTPUT": "mine"}])
def test_snapshots_hold_only_the_users_files(work, env):
    expected = tree(work)
    script = f"""tar czf ../code.tgz .; zip -qr ../code.zip .; cp -r . ../copy
        {python('shutil.copytree(".", "../tree"); shutil.make_archive("../made", "zip")')}
        git init -q; git add -A; git ls-files > ../added; {GIT} commit -qm code
        test -z "$(git status --porcelain --ignored)"; {GIT} stash -qu; git clean -qfdx"""
    result = run(around(script), work, env=env)
    assert result.stderr == ""
    exact(work, result.stdout, trace=env.get("MEMTRACE_OUTPUT", "trace.zst"))

    top = work.parent
    with tarfile.open(top / "code.tgz") as archive:
        assert sorted(name[2:] for name in archive.getnames())[1:] == expected
    for name in "code.zip", "made.zip":
        with zipfile.ZipFile(top / name) as archive:
            assert sorted(name.rstrip("/") for name in archive.namelist()) == expected
    assert tree(top / "copy") == tree(top / "tree") == expected
    assert (top / "added").read_text().split() == [n for n in expected if (work / n).is_file()]


def test_the_files_of_other_running_jobs_are_hidden_and_their_finished_traces_are_not(work):
    before = run(["find"], work, traced=False).stdout.split()
    command = [ACTOR, "wait_here"]
    with (
        Paused(command, work, {"RANK": 1}) as rank,
        Paused(command, work, {"MEMTRACE_OUTPUT": "other.zst"}) as other,
        Paused(command, work, OUT) as inner,
    ):
        assert sorted(run(["find"], work, env={"RANK": 0}).stdout.split()) == sorted(before)
        for job in rank, other, inner:
            job.finish()
    after = run(["find"], work, env={"RANK": 0}).stdout.split()
    assert set(after) - set(before) == {"./other.zst", "./out/trace.zst", "./trace.rank1.zst"}


def test_only_the_same_script_overlooks_its_earlier_traces(work):
    """With LD_PRELOAD exported, the command that saves the results is a job in that folder too."""
    for name in "train.py", "upload.py":
        (work / name).write_text("import os; print(*os.listdir('out'))")
    with Paused([ACTOR, "wait_here"], work, OUT) as killed:
        killed.kill_collector()
    listings = [
        set(run([sys.executable, "-S", *words], work, env=OUT).stdout.split())
        for words in (["train.py", "--lr=1"], ["train.py", "--lr=2"], ["upload.py"])
    ]
    always = {"model", "deep", "trace.1.zst", "trace.1.zst.live"}
    assert listings == [always, always, always | {"trace.2.zst", "trace.3.zst"}]


def test_git_that_is_not_traced_ignores_the_spool(work):
    run(["sh", "-ec", f"git init -q; {untraced('git status --porcelain -uall >../seen')}"], work)
    seen = (work.parent / "seen").read_text()
    assert "a.py" in seen
    assert "trace.zst.live" not in seen


@pytest.mark.parametrize("held", ["trace.zst", "."])
def test_the_trace_stays_unchanged_while_a_child_that_is_not_traced_reads_it(work, held):
    """The job's samples would have it written every second, and tar would fail. The spool's folder
    would change too, as the file of the program before the exec is deleted."""
    look = "stat -c %z trace.zst trace.zst.live/*/journal trace.zst.live/*/"
    (work / "read.sh").write_text(f"exec 3<{held}; {look}; sleep 2.2; {look}")
    lines = run(["sh", "-c", "env -i sh read.sh; true"], work).stdout.splitlines()
    assert lines[:3] == lines[3:] != []


def test_a_copy_of_a_trace_that_the_user_has_named_is_listed(work):
    run([LIST, "readdir"], work)
    copies = {"trace.best.zst", "trace.1.zst.bak"}
    for name in copies:
        shutil.copy(work / "trace.zst", work / name)
    listing = run([LIST, "readdir"], work).stdout
    assert all(name in listing for name in copies)


def test_a_listing_keeps_the_lock_on_a_file_that_is_named_like_the_trace(work):
    """SQLite relies on such locks, and closing any descriptor of the file would drop them."""
    (work / "lock.py").write_text("""import fcntl, os
file = open("study.db", "w")
fcntl.lockf(file, fcntl.LOCK_EX)
os.listdir()
if os.fork() == 0:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("held")
else:
    os.wait()
""")
    result = run([sys.executable, "-S", "lock.py"], work, env={"MEMTRACE_OUTPUT": "study"})
    assert result.stdout == "held\n"


CLEARINGS = {
    "rmtree": python('shutil.rmtree("out")'),
    "rm": "rm -r out/",
    "nftw": f"{LIST} remove",
    "find": "find out -delete",
    "git clean": "git init -q; git add a.py; git clean -qfdx; rm -rf .git",
    "mv": "mv out old",
    "mv and rm": "mv out old; rm -r old",
    "untraced rm": untraced("rm -r out"),
    "untraced mv": untraced("mv out old"),
    "env -i rm": "env -i rm -r out",
}
REMAKINGS = {
    "mkdir": 'mkdir out; test -z "$(ls -A out)"; test -f out/trace.zst',
    "untraced mkdir": untraced("mkdir out"),
    "left": "test ! -e out",
}


@pytest.mark.parametrize("remaking", REMAKINGS)
@pytest.mark.parametrize("clearing", CLEARINGS)
def test_the_output_folder_may_be_removed_or_renamed(work, clearing, remaking):
    result = run(around(f"{CLEARINGS[clearing]}; {REMAKINGS[remaking]}"), work, env=OUT)
    assert result.stderr == ""
    assert names(work / "out") == ["trace.zst"]
    assert not [name for name in tree(work) if "memtrace" in name or ".zst.live" in name]
    exact(work, result.stdout, trace="out/trace.zst")


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf out/*",
        "rm out/trace.zst",
        "rm -rf out/trace.zst.live",
        untraced("rm -r out/*"),
        "rm -r out/*; mkdir new; mv -T new out",
        "rm -r out/*; mkdir new; " + python('os.replace("new", "out")'),
        "for i in 1 2 3 4 5; do rm -r out; mkdir out; tar cf ../out.tar .; done",
    ],
    ids=["pattern", "trace", "spool", "untraced", "mv -T", "replace", "repeatedly"],
)
def test_the_output_folder_may_be_emptied_or_replaced(work, script):
    result = run(around(script), work, env=OUT)
    assert result.stderr == ""
    assert not [name for name in tree(work) if "memtrace" in name or ".zst.live" in name]
    exact(work, result.stdout, trace="out/trace.zst")


def test_a_folder_with_a_file_of_the_users_is_still_not_empty(work):
    script = "rmdir out; mkdir new; mv -T new out; rm -r out/*; mv -nT new out; test -d new"
    stderr = run(["sh", "-c", script], work, env=OUT | {"LC_ALL": "C"}).stderr
    assert stderr.count("Directory not empty") == 2


@pytest.mark.parametrize("spool", [{}, {"MEMTRACE_SPOOL": "out/deep/spool"}])
def test_earlier_traces_outlast_the_removal_of_the_folders_above_them(work, spool):
    env = {"MEMTRACE_OUTPUT": "out/deep/trace.zst"} | spool
    first, second = (run(around("rm -r out; mkdir -p out/deep"), work, env=env) for _ in "ab")
    assert tree(work / "out") == ["deep", "deep/trace.1.zst", "deep/trace.zst"]
    assert not list(work.glob("*.memtrace"))
    exact(work, first.stdout, trace="out/deep/trace.1.zst")
    exact(work, second.stdout, trace="out/deep/trace.zst")


def test_one_rank_may_clear_the_folder_of_all(work):
    env = {"MEMTRACE_OUTPUT": "out"}
    with Paused([ACTOR, "wait_here", "blocks=20000", "child=3"], work, env | {"RANK": 1}) as other:
        first = run(around("rm -r out; mkdir out"), work, env=env | {"RANK": 0})
        stdout, stderr = other.finish()
    assert (first.stderr, stderr) == ("", "")
    assert names(work / "out") == ["trace.rank0.zst", "trace.rank1.zst"]
    assert not list(work.glob("*.memtrace"))
    exact(work, first.stdout, trace="out/trace.rank0.zst")
    exact(work, stdout, trace="out/trace.rank1.zst")


@pytest.mark.parametrize("spool", [{}, {"MEMTRACE_SPOOL": "out"}])
@pytest.mark.parametrize("script", ["rm -r out; mkdir out", "rm -r out"])
def test_a_killed_container_loses_nothing_after_the_folder_was_cleared(work, script, spool):
    command = [
        "sh",
        "-ec",
        f"{script}; {ACTOR} >../seen child=9; exec {ACTOR} wait_here blocks=7 die",
    ]
    with Paused(command, work, OUT | spool) as job:
        running = report(work, trace="out/trace.zst")["processes"]
        assert running[-1]["end"] == "running"
        job.kill_collector()
        stdout, _ = job.finish(-signal.SIGKILL)
    volume = work if spool else work.rename(work.with_name("volume"))
    exact(volume, stdout + (work.parent / "seen").read_text(), trace="out/trace.zst")


def test_a_spool_that_was_deleted_can_still_grow(work):
    with Paused([ACTOR, "wait_here", "threads=16", "child=5"], work) as job:
        report(work)
        shutil.rmtree(work / "trace.zst.live")
        stdout, stderr = job.finish()
    assert stderr == ""
    exact(work, stdout)


def test_a_deleted_trace_comes_back_while_the_job_runs_but_not_under_its_remover(work):
    with Paused([ACTOR, "blocks=7", "wait_here"], work, OUT) as job:
        removing = os.open(work / "out/deep", os.O_RDONLY)
        (work / "out/trace.zst").unlink()
        with pytest.raises(AssertionError, match="timed out"):
            wait_until((work / "out/trace.zst").exists, seconds=2.5)
        os.close(removing)
        wait_until((work / "out/trace.zst").exists)
        assert report(work, trace="out/trace.zst")["processes"][0]["end"] == "running"
        exact(work, job.finish()[0], trace="out/trace.zst")


def test_a_trace_whose_name_was_taken_meanwhile_gets_a_number(work):
    result = run(around("rm out/trace.zst; echo mine >out/trace.zst; ls out >seen"), work, env=OUT)
    assert "trace.zst" in (work / "seen").read_text().split()
    assert (work / "out/trace.zst").read_text() == "mine\n"
    exact(work, result.stdout, trace="out/trace.1.zst")


def test_what_the_user_removes_after_a_kill_stays_removed(work):
    with Paused([ACTOR, "wait_here"], work, OUT) as job, job.collector_stopped():
        job.process.kill()
        job.process.wait()
        shutil.rmtree(work / "out")
    await_collector(work)
    assert not (work / "out").exists()


@pytest.mark.parametrize(
    ("script", "status", "trace"),
    [
        ("rm -r out", 0, "out/trace.zst"),
        ("rm -r out; kill -9 $$", -9, "out/trace.zst"),
        ("exec env -i rm -r out", 0, "out/trace.zst"),
        ("mv out new", 0, "out/trace.zst"),
        ("mv out/trace.zst mine.zst", 0, "mine.zst"),
    ],
)
def test_memtrace_run_finds_the_trace(work, script, status, trace):
    command = [MEMTRACE, "run", "-o", "out/", "--", "sh", "-c", f"{script}; true"]
    stderr = run(command, work, traced=False, status=status).stderr
    assert re.search(f"Next: memtrace report .* {trace}", stderr)
    assert "no summary" not in stderr
    assert report(work, trace=trace, complete=None)["processes"][0]["command"][0] == "sh"


def test_a_folder_that_is_renamed_for_good_keeps_the_trace_too(work):
    exact(work, run(around("mv out final"), work, env=OUT).stdout, trace="final/trace.zst")


def test_an_output_folder_that_becomes_a_link_to_another_disk(work):
    other = f"/dev/shm/memtrace-test-{os.getpid()}"
    os.mkdir(other)
    try:
        result = run(around(f"rm -r out; ln -s {other} out"), work, env=OUT)
        assert os.listdir(other) == ["trace.zst"]
        assert not list(work.glob("*.memtrace"))
        exact(work, result.stdout, trace="out/trace.zst")
    finally:
        shutil.rmtree(other)


@pytest.mark.parametrize("name", ["a.py", "data.zst", "link"])
def test_a_file_that_is_no_trace_is_left_alone(work, name):
    (work / "link").symlink_to("a.py")
    before = tree(work)
    for options, env in (["-o", name], {}), ([], {"MEMTRACE_OUTPUT": name}):
        command = [MEMTRACE, "run", *options, "--", "touch", "started"]
        assert "is not a trace" in run(command, work, False, env, status=2).stderr
        assert tree(work) == before

    result = run([ACTOR, "blocks=3"], work, env={"MEMTRACE_OUTPUT": name, "MEMTRACE_QUIET": 1})
    (trace,) = set(tree(work)) - set(before)
    assert f"{name} is not a trace" in only_message(result.stderr)
    assert result.stderr.endswith(f"/{trace}\n")
    assert (work / name).read_text() == "text"
    exact(work, result.stdout, trace=trace)


def test_an_empty_file_gives_up_its_name_and_that_is_said(work):
    (work / "empty").touch()
    stderr = run([MEMTRACE, "run", "-o", "empty", "true"], work, traced=False).stderr
    assert f"to {work}/empty.1" in stderr
    run_report(work, "empty")
