"""The C API, linked or optional, however the program is compiled."""

import platform
import subprocess

import pytest

from harness import LIBRARY, ROOT, program, report, run

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
OPTIONAL = ["-DMEMTRACE_OPTIONAL"]
LINKED = [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lmemtrace"]

compilers = pytest.mark.parametrize(
    "compiler",
    [
        "gcc -x c -std=c99",
        "g++ -x c++ -std=c++11",
        pytest.param("clang -x c -std=c99", marks=pytest.mark.full),
        pytest.param("clang++ -x c++ -std=c++11", marks=pytest.mark.full),
    ],
)
layouts = pytest.mark.parametrize("layout", ["-O2 -fpie -pie", "-O0 -fno-pie -no-pie"])


def build(folder, compiler, *options):
    source = ROOT / "test/programs/api_user.c"
    command = [*compiler.split(), *STRICT, f"-I{ROOT}/include", source, *options, "-o", "user"]
    subprocess.run(command, cwd=folder, check=True)


def check_recorded(folder, traced):
    assert run(["./user"], folder, traced).stdout == "recording=1 errno_kept=1\n"
    (process,) = report(folder)["processes"]
    assert (process["step_source"], process["step_count"]) == ("api", 2)
    assert set(process["spaces"]) == {"host", "pool:arena"}

    steps = process["spaces"]["host"]["steps"]
    assert [(step["kind"], step["allocations"]) for step in steps] == [
        ("train", {"count": 0, "bytes": 0}),
        ("eval", {"count": 1, "bytes": 1234}),
    ]
    pool = process["spaces"]["pool:arena"]
    assert (pool["peak"]["bytes"], pool["peak"]["step"]) == (300, 0)
    assert pool["persistent"] == {"count": 1, "bytes": 100}
    assert pool["temporary"] == {"count": 1, "bytes": 200}
    assert pool["live_at_end"] == {"count": 0, "bytes": 0}
    assert [failure["bytes"] for failure in pool["failures"]] == [5000]


def check_not_recorded(folder, **env):
    result = run(["./user"], folder, traced=False, env=env)
    assert (result.stdout, result.stderr) == ("recording=0 errno_kept=1\n", "")
    assert [path.name for path in folder.iterdir()] == ["user"]


@compilers
@layouts
def test_linked_program_is_traced_with_or_without_the_preload(tmp_path, compiler, layout):
    build(tmp_path, f"{compiler} {layout}", *LINKED)
    check_not_recorded(tmp_path, MEMTRACE_DISABLE=1)
    check_recorded(tmp_path, traced=False)
    (tmp_path / "trace.zst").unlink()
    check_recorded(tmp_path, traced=True)


@compilers
@layouts
def test_optional_program_is_traced_only_with_the_preload(tmp_path, compiler, layout):
    build(tmp_path, f"{compiler} {layout}", *OPTIONAL)
    check_not_recorded(tmp_path)
    check_recorded(tmp_path, traced=True)


@pytest.mark.parametrize("option", ["-flto", "-masm=intel", "-fvisibility=hidden", "-fPIC"])
def test_optional_calls_survive_unusual_options(tmp_path, option):
    if option == "-masm=intel" and platform.machine() != "x86_64":
        pytest.skip("only x86 has Intel syntax")
    build(tmp_path, "gcc -O2", option, *OPTIONAL)
    check_not_recorded(tmp_path)
    check_recorded(tmp_path, traced=True)


def test_optional_program_may_be_static(tmp_path):
    build(tmp_path, "gcc -O2 -static", *OPTIONAL)
    check_not_recorded(tmp_path)


def test_misuse_changes_no_figure(tmp_path):
    assert run([program("api_misuse")], tmp_path).stdout == "1\n"
    (process,) = report(tmp_path)["processes"]
    pool = process["spaces"]["pool:arena"]
    assert [step["kind"] for step in pool["steps"]] == ["k" * 1024, "last"]
    assert pool["allocations"] == {"count": 2, "bytes": 107}
    assert pool["live_at_end"] == {"count": 1, "bytes": 100}
