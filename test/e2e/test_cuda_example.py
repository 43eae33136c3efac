"""examples/train_cuda.cu, built with nvcc."""

import shutil

import pytest

from gpu import needs_hooks, needs_no_driver
from harness import ROOT, report, run


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    folder = tmp_path_factory.mktemp("train_cuda")
    strict = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror"]
    source = ROOT / "examples/train_cuda.cu"
    command = ["nvcc", "-DMEMTRACE_OPTIONAL", f"-I{ROOT}/include", *strict, source, "-o", "train"]
    run(command, folder, traced=False)
    return folder / "train"


@needs_no_driver
@pytest.mark.parametrize("traced", [False, True])
def test_it_says_when_there_is_no_gpu(tmp_path, example, traced):
    result = run([example], tmp_path, traced=traced, status=1)
    assert result.stderr.startswith("train_cuda: no usable NVIDIA GPU: ")
    assert not result.stdout


@needs_hooks
def test_it_learns_on_a_gpu(tmp_path, example):
    result = run([example], tmp_path, status=None)
    if "no usable NVIDIA GPU" in result.stderr:
        pytest.skip("there is no GPU")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) > 0.95

    device = report(tmp_path)["processes"][0]["spaces"]["cuda:0"]
    weights = (2 + 1) * 128 + (128 + 1) * 1
    assert device["persistent"] == {"count": 4, "bytes": 2 * weights * 4}
    assert device["temporary"]["count"] == 1000 * 8 + 6 * 3
    assert device["live_at_end"]["count"] == 0
