"""Python's frames against sys._getframe(), and the ways that reading them can fail."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

from frameworks import FAKES, SCRIPTS, installed_python, listed_events, run
from harness import LIBRARY, report

PROBE = SCRIPTS / "probe_frames.py"
SCENES = 10
ALL = {"MEMTRACE_STACKS": "all"}

# Debian's own is 3.11.
VERSIONS = [
    "system",
    *(pytest.param(version, marks=pytest.mark.full) for version in ["3.9", "3.10", "3.14", "3.15"]),
    *(pytest.param(version, marks=pytest.mark.versions) for version in ["3.12", "3.13"]),
]


@pytest.fixture(params=VERSIONS)
def python(request):
    is_own = request.param == "system"
    return sys.executable if is_own else installed_python(f"python-{request.param}")


def run_source(folder, python, source, env=None):
    (folder / "main.py").write_text(textwrap.dedent(source))
    return run([python, "-S", "main.py"], folder, env=env, timeout=60)


def frames_of(folder, size):
    return [block["python"] for block in listed_events(folder, "host") if block["size"] == size]


def assert_frames_equal_getframe(folder, command, repeats=1):
    env = {"REPEATS": repeats, "MALLOC_PERTURB_": 165}  # what Python leaves unset is no pointer
    scenes = json.loads(run([*command, PROBE], folder, env=env).stdout)
    ours = {block["size"]: block["python"] for block in listed_events(folder, "pool:probe")}
    assert len(scenes) == SCENES
    for scene, blocks in scenes.items():
        assert len(blocks) >= 2, scene
        for size, frames in blocks:
            assert ours[size] == frames, scene


@pytest.mark.parametrize("repeats", [1, 3], ids=["walked", "recalled"])
def test_frames_equal_getframe(tmp_path, python, repeats):
    assert_frames_equal_getframe(tmp_path, [python], repeats)
    assert report(tmp_path)["warnings"] == []


@pytest.fixture
def libpython(tmp_path, python):
    variables = "'LIBDIR', 'INSTSONAME', 'LDVERSION'"
    ask = f"import sysconfig; print(*sysconfig.get_config_vars({variables}))"
    folder, _, version = run([python, "-c", ask], tmp_path, traced=False).stdout.split()
    library = Path(folder) / f"libpython{version}.so.1.0"
    if not library.exists():
        pytest.skip(f"there is no {library}")
    return library


def test_an_interpreter_that_is_loaded_late_and_unloaded_has_frames(tmp_path, libpython):
    assert_frames_equal_getframe(tmp_path, [FAKES / "embed_python", libpython])


def test_an_interpreter_that_is_never_started_is_left_alone(tmp_path, libpython):
    command = [FAKES / "unstarted_python", FAKES / "new/libc10.so"]
    run(command, tmp_path, {"LD_PRELOAD": f"{LIBRARY} {libpython}"})
    (failure,) = report(tmp_path)["processes"][0]["spaces"]["torch:cpu"]["failures"]
    assert failure["bytes"] == 2**60


def test_allocating_within_the_interpreter_gives_only_real_frames(tmp_path, python):
    """With this allocator the hooks run while frames are built and torn down, and at shutdown."""
    source = """\
        import gc
        class Größe:
            def __init__(self, depth):
                self.me, self.rest = self, depth and Größe(depth - 1)
            def __del__(self):
                self.last = [0] * 99
        def zähle(*values, **names):
            cell = [values] * 9
            yield from (str(cell) + key for key in names)
        gc.set_threshold(5)
        for index in range(60):
            Größe(index % 9), list(zähle(index, a=1, b=2))
            next(zähle(c=3))
        kept = Größe(3)
        print("done")
        """
    places = {
        "<module>": {0, 1, 2, 7, 10, 11, 12, 13, 14, 15},
        "Größe": {2, 3, 5},
        "__init__": {3, 4},
        "__del__": {5, 6},
        "zähle": {7, 8, 9},
        "<genexpr>": {9},
    }
    env = ALL | {"PYTHONMALLOC": "malloc"}
    assert run_source(tmp_path, python, source, env).stdout == "done\n"
    seen = {
        (name.rpartition(".")[2], line)
        for block in listed_events(tmp_path, "host")
        for name, file, line in block["python"]
        if file == str(tmp_path / "main.py")
    }
    assert {name for name, _ in seen} == set(places)
    assert [(name, line) for name, line in seen if line not in places[name]] == []
    assert report(tmp_path)["warnings"] == []


def test_daemon_threads_may_allocate_through_the_shutdown(tmp_path, python):
    source = f"""
        import ctypes, threading, time
        churn = ctypes.CDLL("{FAKES}/new/libc10.so").churn
        churn.argtypes = [ctypes.c_size_t] * 2
        begun = threading.Barrier(3)
        def work(depth):
            work(depth - 1) if depth else (churn(4099, 1), begun.wait(), churn(4099, 1 << 40))
        for _ in range(2):
            threading.Thread(target=work, args=[30], daemon=True).start()
        begun.wait()
        time.sleep(0.005)
        """
    assert run_source(tmp_path, python, source, ALL).stderr == ""
    assert report(tmp_path)["processes"][0]["spaces"]["torch:cpu"]["allocations"]["count"] > 0


def test_a_thread_allocates_while_the_one_that_joins_it_keeps_the_gil(tmp_path):
    source = """
        import ctypes
        libc, thread = ctypes.PyDLL(None), ctypes.c_size_t()
        libc.pthread_create(ctypes.byref(thread), None, libc.malloc, ctypes.c_size_t(70001))
        print(libc.pthread_join(thread, None))
        """
    assert run_source(tmp_path, sys.executable, source, ALL).stdout == "0\n"
    assert frames_of(tmp_path, 70001) == [[]]


def test_a_relative_path_names_its_file_also_after_the_program_has_moved(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "early.py").write_text("def make(): return malloc(70001)")
    (tmp_path / "inner/late.py").write_text("malloc(70002)")
    source = """
        import ctypes, os
        malloc = ctypes.CDLL(None).malloc
        exec(compile(open("early.py").read(), "./early.py", "exec"))
        os.chdir("inner")
        make()
        exec(compile(open("late.py").read(), "late.py", "exec"))
        """
    run_source(tmp_path, sys.executable, source)
    assert frames_of(tmp_path, 70001)[0][0] == ["make", f"{tmp_path}/early.py", 1]
    assert frames_of(tmp_path, 70002)[0][0] == ["<module>", f"{tmp_path}/inner/late.py", 1]


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("3.8.18 (default)", "runs Python 3.8.18."),
        ("3.16.0a1 (main)", "runs Python 3.16.0a1."),
        ("3.13.1 experimental free-threading build (main)", "free-threaded build of Python 3.13.1"),
        ("3.14.0 (main)", "this build of Python 3.14.0"),
    ],
)
def test_an_unknown_interpreter_gets_one_notice_and_no_frames(tmp_path, version, words):
    assert run([FAKES / "unknown_python"], tmp_path, env={"FAKE_VERSION": version}).stderr == ""
    (warning,) = report(tmp_path)["warnings"]
    assert "no Python file or line" in warning
    assert words in warning
    assert frames_of(tmp_path, 1 << 16) == [[]] * 3
