"""`make test-gpu`, pointed at the stand-in. This tests the checks, and says nothing of a GPU."""

import shutil
import sys

import pytest

from frameworks import installed_python
from gpu import GPU, UNSEEN, card, needs_hooks, needs_no_driver, nvml_settings
from harness import BUILD, ROOT, run
from torch_standin import TorchOverStandin

pytestmark = needs_hooks

KIT = BUILD / "gpu-kit"
STANDIN = {
    "LD_LIBRARY_PATH": GPU / "driver",
    "STANDIN_LAG_US": 40_000,  # far longer than a busy machine takes to wake a sleeper
    "CUDA_VISIBLE_DEVICES": "0,1",
}


@pytest.fixture
def kit(tmp_path):
    """A copy. NVIDIA's runtime does not start on the stand-in, so ours takes its place."""
    copy = shutil.copytree(KIT, tmp_path / "carried/gpu-kit", symlinks=True)
    shutil.copy(GPU / "surface_static", copy / "programs/surface_nvidia_static")
    shutil.copy(GPU / "surface", copy / "programs/surface_nvidia_shared")
    return copy


def check(kit, folder, *options, status=0, **variables):
    """The lines that it prints. -S leaves the interpreter with no installed package."""
    env = STANDIN | {"LD_LIBRARY_PATH": f"{GPU}/driver:{GPU}/lib", "TMPDIR": folder} | variables
    command = [sys.executable, "-S", kit / "check.py", "--torch-python", "/no/python", *options]
    return run(command, folder, traced=False, env=env, status=status).stdout.splitlines()


@pytest.mark.parametrize("cards", ["0", "0,1"])
def test_all_but_pytorch_passes_on_the_standin(tmp_path, kit, cards):
    first, *lines, last = check(
        kit, tmp_path, CUDA_VISIBLE_DEVICES=cards, STANDIN_LAG_US=0, PATH="/none"
    )
    assert "the stand-in, which is no GPU" in first
    assert last == "10 passed, 0 failed, 5 skipped"
    skipped = [line for line in lines if line.startswith("skipped")]
    assert all("has no PyTorch" in line or "no nvidia-smi" in line for line in skipped)
    assert not list(tmp_path.glob("memtrace-gpu-*"))


def test_the_lag_is_compared_with_the_programs_wait(tmp_path, kit):
    assert check(kit, tmp_path, "--only", "clock")[-1] == "1 passed, 0 failed, 0 skipped"


@pytest.mark.parametrize(
    ("listed", "extra", "outcome"),
    [
        ("$holder", 0, "2 passed, 0 failed, 0 skipped"),
        ("4999999", 0, "1 passed, 0 failed, 1 skipped"),
        ("$holder", 2048, "0 passed, 2 failed, 0 skipped"),
    ],
)
def test_nvml_is_compared_with_nvidia_smi(tmp_path, kit, listed, extra, outcome):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(
        "#!/bin/sh\nread -r _ _ _ holder _ </proc/$PPID/stat\n"
        f'echo "{card(0)} {listed} {(512 + extra) << 20}" >$STANDIN_NVML; : >$STANDIN_NVML_LOG\n'
        'until [ "$(grep -c list $STANDIN_NVML_LOG)" -ge 4 ]; do sleep 0.05; done\n'
        f'echo "{listed}, 512"\n'
    )
    smi.chmod(0o755)
    variables = nvml_settings(tmp_path) | {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOLD_SECONDS": 0}
    lines = check(kit, tmp_path, "--only", "NVML", status=int(extra > 0), **variables)
    assert lines[-1] == outcome


def test_calls_that_pass_the_hooks_by_fail_the_check(tmp_path, kit):
    only = ("--only", "static cudart, runtime-linked")
    lines = check(kit, tmp_path, *only, status=1, STANDIN_LAG_US=0, **UNSEEN)
    assert lines[1].startswith("failed") and "should be" in lines[1]
    assert lines[-1] == "0 passed, 1 failed, 0 skipped"
    assert list(tmp_path.glob("memtrace-gpu-*/trace.zst"))


@pytest.mark.parametrize("form", ["static", "shared"])
def test_nvidias_runtime_starts_from_a_carried_kit(tmp_path, form):
    if not (KIT / f"programs/surface_nvidia_{form}").exists():
        pytest.skip(f"NVIDIA's {form} cudart was not found")
    kit = shutil.copytree(KIT, tmp_path / "carried", symlinks=True)
    only = ("--only", f"{form} cudart, entry-point")
    lines = check(kit, tmp_path, *only, status=1, STANDIN_VERSION=20000)
    assert "routes.c" in lines[1], "it gets as far as a call that the stand-in's driver refuses"
    if form == "shared":
        program = kit / "programs/surface_nvidia_shared"
        assert str(kit) in run(["ldd", program], tmp_path, traced=False, env=STANDIN).stdout


def test_a_runtime_that_is_newer_than_the_driver_is_skipped(tmp_path, kit):
    (kit / "runtime-version").write_text("14000\n")
    lines = check(kit, tmp_path, "--only", "cudart")
    assert "needs a newer driver" in lines[1]
    assert lines[-1] == "0 passed, 0 failed, 4 skipped"


def test_the_kit_is_small_and_has_the_tools_libraries(tmp_path):
    assert sum(path.stat().st_size for path in KIT.rglob("*")) < 32 << 20
    env = {"LD_LIBRARY_PATH": KIT / "spare-libraries"}
    for tool in ("bin/memtrace-report", "libexec/memtrace/memtrace-collect"):
        lines = run(["ldd", KIT / tool], tmp_path, traced=False, env=env).stdout.splitlines()
        outside = {
            line.split(".")[0].strip() for line in lines if "=>" in line and str(KIT) not in line
        }
        assert outside <= {"libc", "libm", "libdl", "libpthread", "librt"}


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


def test_a_carried_kit_needs_no_compiler(tmp_path, kit):
    assert make_test_gpu(ROOT, kit.parent, **STANDIN).endswith("1 passed, 0 failed, 0 skipped\n")


@pytest.mark.full
@pytest.mark.xdist_group("torch-cuda")
def test_the_pytorch_checks_pass_on_the_standin(tmp_path, kit):
    torch = TorchOverStandin(installed_python("torch-cuda"), tmp_path)
    lines = check(
        kit,
        tmp_path,
        *("--only", "PyTorch", "--torch-python", torch.python),
        LD_PRELOAD=" ".join(map(str, torch.preloads)),
        CUDA_VISIBLE_DEVICES=0,
        STANDIN_LAG_US=0,
        DISABLE_ADDMM_CUDA_LT=1,
    )
    assert lines[-1] == "3 passed, 0 failed, 0 skipped"
