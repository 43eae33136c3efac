"""Only figures load cairo, through a plug-in that lies in the installed tree."""

import re
import shutil

import pytest

from harness import COLLECTOR, PREFIX, program, run

pytestmark = pytest.mark.tools

MEMTRACE = PREFIX / "bin/memtrace"
PLUGIN = "lib/memtrace/plot.so"
SWEEP = ["sweep", "--values", "1,2", "--space", "host"]
KEEP = [program("scripted_calls"), "keep"]


@pytest.fixture
def job(tmp_path):
    run([*KEEP, 5000, "steps", 3], tmp_path)
    return tmp_path


def loads_cairo(folder, *words):
    """Whether the command, or any process that it started, loaded cairo."""
    log = run([MEMTRACE, *words], folder, traced=False, env={"LD_DEBUG": "files"}).stderr
    assert "file=libzstd" in log
    return "libcairo" in log


@pytest.mark.parametrize("tool", [MEMTRACE, COLLECTOR], ids=lambda path: path.name)
def test_no_tool_links_cairo(tmp_path, tool):
    needed = run(["readelf", "-d", tool], tmp_path, traced=False).stdout
    assert "libzstd" in needed
    assert "cairo" not in needed


@pytest.mark.parametrize(
    "words",
    [
        ["run", *KEEP, 1],
        ["report", "trace.zst"],
        ["report", "--json", "trace.zst"],
        ["report", "--html", "page.html", "--logs", "logs", "trace.zst"],
        [*SWEEP, *KEEP, "{}"],
    ],
    ids=["run", "summary", "json", "page", "sweep"],
)
def test_other_outputs_do_not_load_cairo(job, words):
    assert not loads_cairo(job, *words)


def test_figures_load_cairo(job):
    assert loads_cairo(job, "report", "--figures", ".", "trace.zst")


@pytest.mark.parametrize(
    ("missing", "advice"),
    [
        ("plug-in", r"tree/lib/memtrace/plot\.so: .*install memtrace again"),
        ("cairo", r"libcairX\.so\.2: .*Install the cairo library"),
    ],
)
def test_what_is_missing_is_named_before_any_work(job, missing, advice):
    tree = job / "tree"
    for part in "bin", "lib", "libexec":
        shutil.copytree(PREFIX / part, tree / part, symlinks=True)
    plugin = (tree / PLUGIN).read_bytes()
    (tree / PLUGIN).unlink()
    if missing == "cairo":
        (tree / PLUGIN).write_bytes(plugin.replace(b"libcairo.so.2", b"libcairX.so.2"))

    # Sound copies in the working folder and on the loader's path must not stand in for it.
    (job / PLUGIN).parent.mkdir(parents=True)
    for name in PLUGIN, "plot.so":
        (job / name).write_bytes(plugin)

    def memtrace(*words, status):
        env = {"LD_LIBRARY_PATH": "."}
        return run([tree / "bin/memtrace", *words], job, traced=False, env=env, status=status)

    for words in (
        ["report", "--figures", "out", "absent.zst"],
        [*SWEEP, "--figures", "out", "touch", "ran-{}"],
    ):
        (line,) = memtrace(*words, status=1).stderr.splitlines()
        assert re.search(f"cannot draw figures: .*{advice}", line)
    assert not [*job.glob("ran-*"), *job.glob("out")]
    assert "peak" in memtrace("report", "trace.zst", status=0).stdout
