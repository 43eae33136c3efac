"""Jobs whose folder is on an overlay file system, as it is in a container without a volume."""

import json
import shlex

import pytest

from harness import LIBRARY, REPORT, run
from unharmed import ACTOR, exact, in_namespaces, names

TRACED = f"env LD_PRELOAD={LIBRARY}"


@pytest.fixture
def on_overlay(tmp_path):
    """Runs a script on an overlay of `image`, and copies what it leaves to `after`."""
    for name in "image/out/deep", "upper", "scratch", "root":
        (tmp_path / name).mkdir(parents=True)

    def run_script(script):
        layers = "lowerdir=image,upperdir=upper,workdir=scratch"
        whole = f"""mount -t overlay -o {layers},userxattr image root || exit 77
            cd root; {script}; cp -r . ../after"""
        command = [*in_namespaces("--mount"), "sh", "-ec", whole]
        result = run(command, tmp_path, traced=False, status=None)
        if result.returncode == 77:
            pytest.skip("may not mount an overlay file system")
        assert result.returncode == 0, result.stderr
        return result

    return run_script


def traced_shell(script):
    return f"{TRACED} sh -c {shlex.quote(script)}"


def ends(processes):
    return [process["end"] for process in processes if process["command"][0] == str(ACTOR)]


@pytest.mark.parametrize("start", ["", "unshare --pid --fork"], ids=["plain", "namespace"])
def test_each_process_is_recorded_to_its_end(tmp_path, on_overlay, start):
    """The pause lets the collector look at each one before it allocates."""
    paused = f"sleep 0.2 | {start} {ACTOR} wait_here blocks=20000 child=7"
    script = f"{paused}; {ACTOR} blocks=9 die; env -i true; true"
    result = on_overlay(f"{traced_shell(script)}; flock trace.zst true")
    stdout = result.stdout.replace("paused\n", "")
    assert ends(exact(tmp_path / "after", stdout)) == ["exit", "exit", "killed"]
    assert names(tmp_path / "after") == ["out", "trace.zst"]


def test_a_report_knows_that_a_process_outlives_the_collector(tmp_path, on_overlay):
    script = f"""mkfifo ../in ../said; {TRACED} {ACTOR} blocks=5 wait_here die <../in >../said &
        exec 3>../in 4<../said; read paused <&4
        for link in $(find /proc/[0-9]*/fd -lname "$PWD/trace.zst" 2>/dev/null); do
            kill -9 $(echo $link | cut -d/ -f3)
        done
        flock trace.zst true; {REPORT} --json trace.zst >../running.json
        exec 3>&-; cat <&4; wait"""
    stdout = on_overlay(script).stdout
    running = json.loads((tmp_path / "running.json").read_text())
    assert ends(running["processes"]) == ["running"]
    assert "trace.zst.live" in names(tmp_path / "after")
    assert ends(exact(tmp_path / "after", stdout)) == ["killed"]


@pytest.mark.parametrize("spool", ["", "MEMTRACE_SPOOL=out"])
@pytest.mark.parametrize("remaking", ["mkdir -p out/deep; test -f out/deep/trace.zst", "true"])
def test_a_folder_of_the_image_may_be_removed(tmp_path, on_overlay, remaking, spool):
    """The kernel refuses to rename such a folder."""
    after, env = tmp_path / "after", {"MEMTRACE_OUTPUT": "out/deep"}
    first = run(["sh", "-c", f"{ACTOR} blocks=3; true"], tmp_path / "image", env=env)
    script = f"set -e; rm -r out; test ! -e out; {remaking}; {ACTOR} blocks=20000 child=7; true"
    second = on_overlay(f"{spool} MEMTRACE_OUTPUT=out/deep {traced_shell(script)}")
    assert (names(after), names(after / "out")) == (["out"], ["deep"])
    assert names(after / "out/deep") == ["trace.1.zst", "trace.zst"]
    exact(after, first.stdout, trace="out/deep/trace.1.zst")
    exact(after, second.stdout, trace="out/deep/trace.zst")
