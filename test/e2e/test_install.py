"""Setting up, building and installing, from a copy of the sources."""

import json
import os
import re
import shutil
import sys
from types import SimpleNamespace

import pytest

from harness import BUILD, ROOT, run

BUILD_SECONDS = 900

# One worker takes them all, so that the copy is built once.
pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.xdist_group("install"),
    pytest.mark.timeout(BUILD_SECONDS),
]

SOURCES = ["include", "preload", "lib", "tools", "examples", "test", "Makefile", "COPYING"]
GIT = "git -c user.name=test -c user.email=test@localhost"
CONTRACT_FILES = [
    "bin/memtrace",
    "bin/memtrace-report",
    "include/memtrace.h",
    "lib/libmemtrace.so",
    "lib/libmemtrace.so.0",
    "lib/memtrace/plot.so",
    "lib/pkgconfig/memtrace.pc",
    "libexec/memtrace/memtrace-collect",
    "share/man/man1/memtrace-report.1",
    "share/man/man1/memtrace.1",
    "share/man/man3/memtrace.3",
    "share/man/man7/libmemtrace.7",
]


def shell(script, folder, status=0, **env):
    return run(["sh", "-ec", script], folder, traced=False, env=env, status=status)


def make(folder, *arguments):
    command = ["make", f"-j{os.cpu_count()}", "BUILD=build", "CFLAGS=-O0", *arguments]
    return run(command, folder, traced=False, env={"MAKEFLAGS": ""}, timeout=BUILD_SECONDS)


def copy_sources(folder):
    folder.mkdir()
    run(["cp", "-r", *SOURCES, folder], ROOT, traced=False)
    return folder


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def publish(folder):
    """Commit the sources. Returns a clone by URL, and the unpacked `make dist` of that clone."""
    origin = copy_sources(folder / "origin")
    shutil.copy(ROOT / ".gitignore", origin)
    shell(f"git init -q; git add .; {GIT} commit -qm sources", origin)
    shell(f"git clone -q file://{origin} clone", folder)
    make(folder / "clone", "dist")
    shell("tar -xzf clone/build/memtrace-*.tar.gz; rm -rf origin clone/build", folder)
    (unpacked,) = folder.glob("memtrace-*")
    return folder / "clone", unpacked


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The tarball built without CUDA, staged with DESTDIR and then moved. No source is left."""
    folder = tmp_path_factory.mktemp("install")
    clone, checkout = publish(folder)
    differences = shell(f"diff -r -x .git {clone} {checkout}", folder, status=None).stdout
    demo = make(checkout, "CUDA_INCLUDE=", "demo")
    again = make(checkout, "CUDA_INCLUDE=")
    make(checkout, "CUDA_INCLUDE=", "install", f"DESTDIR={folder}/the stage", "PREFIX=/opt/mt")
    built = files_under(checkout / "build")

    # The clone has the same sources, so it takes over the objects and only links them.
    (clone / "build").mkdir()
    (checkout / "build/obj").rename(clone / "build/obj")
    shutil.rmtree(checkout)
    make(clone, "CUDA_INCLUDE=", "install", f"PREFIX={folder}/from-git")
    shutil.rmtree(clone)
    return SimpleNamespace(
        tree=(folder / "the stage/opt/mt").rename(folder / "moved"),
        tree_from_git=folder / "from-git",
        tarball=checkout.name,
        differences=differences,
        built=built,
        strays=files_under(folder / "the stage"),
        demo=demo,
        again=again,
    )


def test_tarball_holds_the_clones_files_under_the_version(installed):
    version = shell("bin/memtrace --version", installed.tree).stdout.split()[-1]
    assert (installed.tarball, installed.differences) == (f"memtrace-{version}", "")


@pytest.mark.parametrize("tree", ["tree", "tree_from_git"])
def test_install_traces_training_outside_the_checkout(installed, tmp_path, tree):
    prefix = getattr(installed, tree)
    shutil.copy(BUILD / "examples/train", tmp_path)
    script = "LD_PRELOAD=libmemtrace.so ./train >&2; memtrace-report --json trace.zst"
    env = {"LD_LIBRARY_PATH": prefix / "lib", "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    result = json.loads(shell(script, tmp_path, **env).stdout)
    (process,) = result["processes"]
    assert result["complete"] and process["step_count"] > 100
    assert process["spaces"]["host"]["sites"][0]["file"].endswith("train.c")


def test_moved_tree_draws_figures(installed, tmp_path):
    script = f"memtrace run {BUILD}/test/scripted_calls keep 5; memtrace report --figures . *.zst"
    shell(script, tmp_path, PATH=f"{installed.tree}/bin:/usr/bin:/bin")
    assert list(tmp_path.glob("*_timeline.pdf"))


def test_demo_trains_and_prints_its_report(installed):
    assert re.search(r"accuracy.*peak", installed.demo.stdout, re.S)


def test_build_without_cuda_says_how_to_add_it(installed):
    assert re.search(r"will not trace GPU memory.*CUDA_HOME", installed.demo.stderr)


def test_second_make_does_nothing(installed):
    assert (installed.again.stdout, installed.again.stderr) == ("", "")


def test_tree_has_the_contracts_layout(installed):
    assert set(CONTRACT_FILES) <= files_under(installed.tree) <= installed.built
    assert not installed.strays
    assert os.readlink(installed.tree / "bin/memtrace-report") == "memtrace"
    assert "[libmemtrace.so.0]" in shell("readelf -d lib/libmemtrace.so", installed.tree).stdout


def test_bare_name_traces_python_with_the_installed_module(installed, tmp_path):
    script = f"""
        export PYTHONPATH=$(pkg-config --variable=pythondir memtrace) PYTHONDONTWRITEBYTECODE=1
        LD_PRELOAD=libmemtrace.so {sys.executable} -c 'import memtrace
with memtrace.step("from-python"): pass'
        {installed.tree}/bin/memtrace-report --json trace.zst
    """
    lib = installed.tree / "lib"
    result = shell(script, tmp_path, LD_LIBRARY_PATH=lib, PKG_CONFIG_PATH=lib / "pkgconfig")
    assert '"from-python"' in result.stdout


def test_pkg_config_links_a_program_that_traces_itself(installed, tmp_path):
    script = f"""
        cc {ROOT}/test/programs/api_user.c $(pkg-config --cflags --libs memtrace) -o user
        ./user
        {installed.tree}/bin/memtrace-report trace.zst
    """
    output = shell(script, tmp_path, PKG_CONFIG_PATH=installed.tree / "lib/pkgconfig").stdout
    assert "recording=1" in output and "pool:arena" in output


def test_versions_agree(installed):
    version = shell("pkg-config --modversion lib/pkgconfig/memtrace.pc", installed.tree).stdout
    assert version.strip() in shell("bin/memtrace-report --version", installed.tree).stdout.split()


def test_manual_covers_the_api(installed):
    header = (installed.tree / "include/memtrace.h").read_text()
    manual = (installed.tree / "share/man/man3/memtrace.3").read_text()
    functions = re.findall(r"^(?:void|int) (\w+)\(", header, re.M)
    assert functions and [name for name in functions if name not in manual] == []


def test_manual_covers_the_settings(installed):
    names = re.findall(r'"(MEMTRACE_\w+)"', (ROOT / "lib/record/settings.c").read_text())
    manual = (installed.tree / "share/man/man7/libmemtrace.7").read_text()
    assert names and [name for name in names if name not in manual] == []


def fake_toolkit(folder, version):
    (folder / "include/crt").mkdir(parents=True, exist_ok=True)
    (folder / "include/crt/host_defines.h").touch()
    (folder / "include/cuda_runtime_api.h").touch()
    (folder / "include/cuda.h").write_text(f"#define CUDA_VERSION {version}\n")
    return folder / "include"


@pytest.mark.parametrize(("version", "taken"), [(11080, False), (12000, True)])
def test_toolkit_is_taken_unless_too_old(tmp_path, version, taken):
    include = fake_toolkit(tmp_path, version)
    found = shell("tools/setup/find-cuda", ROOT, CUDA_HOME=tmp_path).stdout
    assert (found == f"{include}\n") == taken


def test_change_of_cuda_headers_recompiles_the_library(tmp_path):
    def compiles(include):
        target = "build/obj/pic/lib/base/quantity.c.o"
        return "CC" in make(checkout, f"CUDA_INCLUDE={include}", target).stdout.split()

    checkout = copy_sources(tmp_path / "checkout")
    include = fake_toolkit(tmp_path / "cuda", 12000)
    assert [compiles(""), compiles("")] == [True, False]
    assert [compiles(include), compiles(include)] == [True, False]
    assert compiles(fake_toolkit(tmp_path / "cuda", 13000))
    assert compiles("")


def setup_as_a_user(folder, packages):
    """Run setup on this table of packages, with a sudo that only notes what it was asked."""
    shutil.copytree(ROOT / "tools/setup", folder / "setup")
    (folder / "setup/packages").write_text(packages)
    stand_ins = {"id": "echo 1000", "sudo": 'echo "$@" >>asked', "apt-get": "exit 1"}
    for name, script in stand_ins.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "asked").touch()
    shell("setup/setup test", folder, PATH=f"{folder}:{os.environ['PATH']}", FETCH_CUDA="no")
    return (folder / "asked").read_text()


PRESENT = """
build  has-command  command  cc
build  has-header   header   stdio.h
test   has-library  library  libc.so.6
test   has-module   module   pytest
lint   other-goal   command  no-such-command
"""
ABSENT = """
build  a-command  command  no-such-command
build  b-header   header   no-such-header.h
test   c-library  library  libno-such.so.1
test   d-module   module   no_such_module
"""


def test_setup_asks_for_no_root_when_nothing_is_missing(tmp_path):
    assert setup_as_a_user(tmp_path, PRESENT) == ""


def test_setup_installs_only_what_is_missing(tmp_path):
    asked = setup_as_a_user(tmp_path, PRESENT + ABSENT)
    assert asked.endswith("--no-install-recommends a-command b-header c-library d-module\n")
