"""The GPU kit's command, pointed at the stand-in. This says nothing of a GPU."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

from gpu import GPU, UNSEEN, needs_hooks, needs_no_driver
from harness import ROOT, environment, report, run, state_of, wait_until
from kit_standin import KIT, carried_kit, interpreter, standin_machine, write_program

pytestmark = needs_hooks

STANDIN = {"LD_LIBRARY_PATH": GPU / "driver", "STANDIN_LAG_US": 40_000, "CUDA_VISIBLE_DEVICES": "0"}
QUICK = ("--only", "driver-linked")


@pytest.fixture
def kit(tmp_path):
    return carried_kit(tmp_path)


def command_of(kit, folder, *options):
    """-S leaves the interpreter with no installed package."""
    return [sys.executable, "-S", kit / "check.py", "--output", folder / "out", *options]


def check(kit, folder, *options, status=0, **variables):
    """Returns the entries of results.json by name."""
    env = standin_machine(folder) | variables
    result = run(command_of(kit, folder, *options), folder, traced=False, env=env, status=status)
    assert (folder / "out/results.txt").read_text() == result.stdout
    return stored_checks(folder)


def stored_checks(folder):
    return {c["name"]: c for c in json.loads((folder / "out/results.json").read_text())["checks"]}


def outcomes(checks):
    return [one["outcome"] for one in checks.values()]


def with_torch(folder, source):
    """The options that choose an interpreter whose module `torch` is this text."""
    (folder / "torch.py").write_text(source)
    python = interpreter(folder, sys.executable, PYTHONPATH=folder)
    return "--torch-python", python, "--only", "PyTorch, training"


def test_it_brings_back_labelled_results_with_logs_and_traces(tmp_path, kit):
    checks = check(kit, tmp_path, *QUICK, "--only", "on the device", "--jobs", 2)
    assert outcomes(checks) == ["passed", "passed"]
    out = tmp_path / "out"
    results = json.loads((out / "results.json").read_text())
    assert (results["is_real_gpu"], results["finished"]) == (False, True)
    assert (results["gpu"]["version"], results["machine"]["memtrace"][:8]) == (13000, "memtrace")
    lines = (out / "results.txt").read_text().splitlines()
    assert "say nothing about a real GPU" in lines[1]
    assert lines[-1] == "2 passed, 0 failed, 0 skipped, on the stand-in"

    folder = f"{checks['a leak on the device']['folder']}/traced"
    summary = zipfile.ZipFile(out / "logs.zip").read(f"{folder}/summary.out")
    assert b"! GPU 0 memory (cuda:0) grew by" in summary
    zipfile.ZipFile(out / "traces-1.zip").extractall(tmp_path)
    assert report(tmp_path / folder)["processes"][0]["step_count"] == 24
    assert not list((tmp_path / "tmp").glob("memtrace-check-*"))


def test_the_output_stays_small_and_keeps_room_for_failures(tmp_path, kit):
    """Each check of PyTorch is skipped here but the last, and leaves a large file."""
    source = (
        "import os, sys\n"
        "open('trace.zst.large', 'wb').write(os.urandom(11 << 20))\n"
        "sys.exit(1 if 'cudaMallocAsync' in os.environ.get('PYTORCH_CUDA_ALLOC_CONF', '') else 77)"
    )
    names = "planted", "loader", "CUDA graph", "cudaMallocAsync"
    options = [f"--only={name}" for name in names]
    checks = check(kit, tmp_path, *with_torch(tmp_path, source), *options, "--jobs=1", status=1)
    assert [len(one["left_out"]) for one in checks.values()] == [0, 0, 0, 1, 1]
    kept = zipfile.ZipFile(tmp_path / "out/traces-of-failures.zip").namelist()
    assert "pytorch-cudamallocasync/traced/trace.zst" in kept
    sizes = [path.stat().st_size for path in (tmp_path / "out").iterdir()]
    assert len(sizes) <= 7 and max(sizes) < 16 << 20 and sum(sizes) < 64 << 20


def test_an_absent_framework_is_a_skip_unless_a_gpu_is_required(tmp_path, kit):
    python = write_program(tmp_path / "python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    options = [f"--{name}-python={python}" for name in ("torch", "jax")]
    options += ["--cupy-python=/no/python", "--only=Trainer on", "--only=CuPy", "--only=its pool"]
    checks = check(kit, tmp_path, *options)
    assert outcomes(checks) == ["skipped"] * 3
    assert checks["Trainer on GPT-2"]["reason"].endswith("has no torch")
    assert outcomes(check(kit, tmp_path, *options, "--require-gpu", status=1)) == ["failed"] * 3


def test_a_framework_that_fails_to_import_fails_with_its_error(tmp_path, kit):
    options = with_torch(tmp_path, "raise ImportError('undefined symbol: XML_Parse')")
    checks = check(kit, tmp_path, *options, *QUICK, status=1)
    assert outcomes(checks) == ["failed", "passed"]
    assert re.match("(?s)it also fails untraced.*XML_Parse", checks["PyTorch, training"]["reason"])


def test_a_failure_that_only_tracing_causes_is_called_so(tmp_path, kit):
    source = (
        "import os, facts\n"
        "assert 'libmemtrace' not in os.environ['LD_PRELOAD']\n"
        "facts.PACKAGES = ()\n"
        "facts.finish({}, is_timed=True)\n"
        "os._exit(0)"
    )
    checks = check(kit, tmp_path, *with_torch(tmp_path, source), status=1)
    assert checks["PyTorch, training"]["reason"].startswith("it works untraced, but")


HANGS = "import os, time\nopen('{}/pid', 'w').write(str(os.getpid()))\ntime.sleep(1000)"


def test_the_budget_stops_a_hang_and_says_where_it_was(tmp_path, kit):
    options = with_torch(tmp_path, HANGS.format(tmp_path))
    hung, late = check(kit, tmp_path, *options, *QUICK, "--budget", 5, status=1).values()
    assert re.search(r'(?s)ran out of time.*torch.py", line 3', hung["reason"])
    assert (late["outcome"], late["reason"]) == ("skipped", "the time budget was used up")
    assert state_of((tmp_path / "pid").read_text()) == "Z"


def test_results_are_stored_as_they_come_and_an_interrupt_ends_the_run(tmp_path, kit):
    python = with_torch(tmp_path, HANGS.format(tmp_path))[:2]
    options = *python, "--only=on the device", "--only=loader", *QUICK, "--jobs=1"
    env = environment(traced=False, **standin_machine(tmp_path))
    with subprocess.Popen(command_of(kit, tmp_path, *options), env=env) as process:
        wait_until((tmp_path / "pid").exists)
        early = stored_checks(tmp_path)
        process.send_signal(signal.SIGTERM)
    assert outcomes(early) == ["passed"]
    assert (process.returncode, outcomes(stored_checks(tmp_path))[1:]) == (1, ["failed", "skipped"])


def test_calls_that_pass_the_hooks_by_fail_the_check(tmp_path, kit):
    check(kit, tmp_path, "--only", "static cudart, runtime-linked", status=1, **UNSEEN)
    assert "should be" in (tmp_path / "out/results.txt").read_text()


def test_a_container_whose_pids_are_not_listed_skips_the_process_figure(tmp_path, kit):
    checks = check(kit, tmp_path, "--only", "NVML", LISTED_PID=4999999)
    assert outcomes(checks) == ["skipped", "passed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "nothing"], "no check has that text"),
        (["--jobs", "0"], "--jobs must be 1 or more"),
        (["--kit", "/no/kit"], "is not a folder that `make gpu-kit` has built"),
        (["--output", "/dev/null/out"], "cannot write the results"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, options, message):
    result = run(command_of(KIT, tmp_path, *options), tmp_path, False, STANDIN, status=2)
    assert message in result.stderr


@pytest.mark.parametrize("form", ["static", "shared"])
def test_nvidias_runtime_starts_from_a_carried_kit(tmp_path, form):
    if not (KIT / f"programs/surface_nvidia_{form}").exists():
        pytest.skip(f"NVIDIA's {form} cudart was not found")
    kit = shutil.copytree(KIT, tmp_path / "carried", symlinks=True)
    only = ("--only", f"{form} cudart, entry-point")
    [one] = check(kit, tmp_path, *only, status=1, STANDIN_VERSION=20000).values()
    assert "routes.c" in one["reason"], "it gets as far as a call that the stand-in refuses"
    if form == "shared":
        program = kit / "programs/surface_nvidia_shared"
        assert str(kit) in run(["ldd", program], tmp_path, traced=False, env=STANDIN).stdout


def test_a_runtime_that_is_newer_than_the_driver_is_skipped(tmp_path, kit):
    (kit / "runtime-version").write_text("14000\n")
    checks = check(kit, tmp_path, "--only", "cudart")
    assert outcomes(checks) == ["skipped"] * 4
    assert all("needs a newer driver" in one["reason"] for one in checks.values())


def test_the_kit_is_small_and_its_tools_find_their_own_libraries(tmp_path, kit):
    assert sum(path.stat().st_size for path in KIT.rglob("*")) < 32 << 20
    for tool in "bin/memtrace", "bin/memtrace-report", "libexec/memtrace/memtrace-collect":
        lines = run(["ldd", kit / tool], tmp_path, traced=False).stdout.splitlines()
        outside = {
            line.split(".")[0].strip() for line in lines if "=>" in line and str(kit) not in line
        }
        assert outside <= {"libc", "libm", "libdl", "libpthread", "librt"}


def test_the_kit_draws_figures_with_its_own_libraries(tmp_path, kit):
    run([kit / "bin/memtrace", "run", "ls"], tmp_path, traced=False)
    command = [kit / "bin/memtrace-report", "--figures", ".", "trace.zst"]
    log = run(command, tmp_path, traced=False, env={"LD_DEBUG": "files"}).stderr
    loaded = re.findall(r"calling init: (.*)", log)
    outside = {os.path.basename(path).split(".")[0] for path in loaded if str(kit) not in path}
    assert any("libcairo" in path for path in loaded)
    assert outside <= {"ld-linux-x86-64", "libc", "libm", "libdl", "libpthread", "librt"}


def test_the_kit_reports_after_a_copy_that_drops_links(tmp_path):
    def links_in(folder, names):
        return [name for name in names if os.path.islink(f"{folder}/{name}")]

    kit = shutil.copytree(KIT, tmp_path / "carried", ignore=links_in)
    result = run([kit / "bin/memtrace-report", "--version"], tmp_path, traced=False)
    assert result.stdout.startswith("memtrace-report ")


def test_the_spare_libraries_do_not_reach_the_python_under_test(tmp_path, kit):
    source = (
        "import ctypes, sys\n"
        "ctypes.CDLL('libzstd.so.1')\n"
        "print(*(line for line in open('/proc/self/maps') if 'libzstd' in line))\n"
        "sys.exit(77)"
    )
    [one] = check(kit, tmp_path, *with_torch(tmp_path, source)).values()
    assert "libzstd" in one["reason"]
    assert str(kit) not in one["reason"]


def make_test_gpu(tree, build, **variables):
    command = ["make", "test-gpu", f"BUILD={build}", f"PYTHON={sys.executable}", "CC=false"]
    env = {"MAKEFLAGS": "", "TMPDIR": build.parent} | variables
    return run([*command, "GPU_FLAGS=--only clock"], tree, traced=False, env=env).stdout


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        pytest.param({}, "driver is not installed", marks=needs_no_driver, id="no-driver"),
        pytest.param(STANDIN | {"STANDIN_CARDS": 0}, "no usable device", id="no-device"),
    ],
)
def test_without_a_gpu_it_says_so_and_builds_nothing(tmp_path, variables, reason):
    output = make_test_gpu(ROOT, tmp_path / "build", **variables)
    assert reason in output
    assert output.endswith("0 passed, 0 failed, 1 skipped\n")
    assert not (tmp_path / "build").exists()


def test_without_a_gpu_it_fails_if_one_is_required(tmp_path):
    command = command_of(KIT, tmp_path, "--require-gpu")
    result = run(command, tmp_path, False, STANDIN | {"STANDIN_CARDS": 0}, status=1)
    assert result.stdout.endswith("0 passed, 1 failed, 0 skipped\n")


def test_a_carried_kit_needs_no_compiler(tmp_path, kit):
    assert "\n1 passed, 0 failed, 0 skipped" in make_test_gpu(ROOT, kit.parent, **STANDIN)
