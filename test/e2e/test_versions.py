"""The oldest and newest releases of the frameworks: `make test-versions`.

The environments are rows of tools/setup/frameworks, and docs/frameworks.md lists the results.
"""

import pytest

from frameworks import (
    SCRIPTS,
    blocks_by_size,
    check_keras_tensors,
    check_tensorflow_pool,
    check_torch_cpu,
    figures,
    installed_python,
    last_json,
    run,
    spaces_of,
    warned,
)
from harness import report
from torch_standin import TorchOverStandin, assert_equals_memory_stats
from xla_standin import CAPACITY, JAX_SETTINGS, build_fronts, run_over_standin

pytestmark = pytest.mark.versions

JAX_ARRAYS = {1000: 3, (3 << 20) + 1: 6}  # how many place_arrays.py makes of each size

CUDA_BUILDS = ["sweep/conda-2.10.0-cuda", "sweep/pip-2.1.0", "torch-cuda"]
TENSORFLOWS = ["sweep/tf-2.12.0", "sweep/tf-2.19.1", "tensorflow"]
WITHOUT_SHAPES = ["sweep/tf-2.12.0"]
# TensorFlow uses a GPU only if it can open all of these.
TENSORFLOW_OPENS = [
    f"lib{name}.so.{version}"
    for name, version in {
        "cublas": 12,
        "cublasLt": 12,
        "cufft": 11,
        "cusolver": 11,
        "cusparse": 12,
        "cudnn": 9,
    }.items()
]


@pytest.mark.parametrize("name", ["sweep/conda-2.14.1", *CUDA_BUILDS])
def test_torch_on_the_cpu(tmp_path, name):
    check_torch_cpu(tmp_path, installed_python(name))


def test_torch_from_before_todays_callbacks_has_its_bytes_and_says_what_it_lacks(tmp_path):
    notices = [
        "no operator names",
        "have no shape",
        "no Python file or line",
    ]  # it runs on Python 3.8
    check_torch_cpu(tmp_path, installed_python("sweep/conda-1.6.0"), notices)


def test_torch_from_before_the_hooked_allocator_runs_and_says_so(tmp_path):
    command = [installed_python("sweep/pip-1.0.0"), SCRIPTS / "profile_torch.py"]
    assert last_json(run(command, tmp_path)) == last_json(run(command, tmp_path, traced=False))
    result = report(tmp_path)
    assert not spaces_of(result, "torch:")
    assert warned(result, "version of PyTorch", "no torch:cpu")


@pytest.mark.parametrize("name", CUDA_BUILDS)
def test_torch_over_the_standin(tmp_path, name):
    torch = TorchOverStandin(installed_python(name), tmp_path)
    assert_equals_memory_stats(*torch.train(tmp_path, "full"))


@pytest.mark.parametrize("name", TENSORFLOWS)
def test_tensorflow_pool(tmp_path, name):
    check_tensorflow_pool(
        tmp_path, installed_python(name), "bfc_cpu_allocator_for_gpu", name not in WITHOUT_SHAPES
    )


@pytest.mark.parametrize("name", TENSORFLOWS)
def test_keras(tmp_path, name):
    check_keras_tensors(tmp_path, installed_python(name), name not in WITHOUT_SHAPES)


def test_jax_on_the_cpu_has_its_arrays_in_host(tmp_path):
    """JAX holds a private copy of TensorFlow's allocators, which the hooks must leave alone."""
    size = 50_000_003
    script = f"import jax.numpy as j; print(j.ones({size}, dtype='int8').max())"
    assert run([installed_python("sweep/jax"), "-c", script], tmp_path).stdout == "1\n"
    result = report(tmp_path, "--min-size", size)
    assert spaces_of(result)["host"]["peak"]["bytes"] >= size
    assert not spaces_of(result, "tf:")


@pytest.fixture(params=["sweep/jax", "sweep/jax-0.11.2"])
def jax(request, tmp_path):
    python = installed_python(request.param)
    build_fronts(tmp_path, python.parents[1].rglob("xla_cuda_plugin.so"), 13, [])
    return python


def place_arrays(folder, python, *options, **variables):
    output, result = run_over_standin(
        folder, python, "place_arrays.py", options, **JAX_SETTINGS, **variables
    )
    assert output.stdout == "gpu\n"
    return spaces_of(result)["cuda:0"], result


def test_jax_over_the_standin_has_a_named_reservation(tmp_path, jax):
    device, result = place_arrays(tmp_path, jax)
    reservation = CAPACITY * 3 // 4
    assert device["peak"]["bytes"] == reservation
    assert warned(result, "JAX reserved", f"({reservation} bytes) of GPU 0 memory (cuda:0)")


def test_jax_under_unpool_has_a_block_of_each_arrays_size(tmp_path, jax):
    device, result = place_arrays(tmp_path, jax, "--unpool")
    assert blocks_by_size(device) == JAX_ARRAYS
    assert result["warnings"] == []


def test_jax_with_its_platform_allocator_has_larger_blocks_and_a_note(tmp_path, jax):
    device, result = place_arrays(tmp_path, jax, XLA_PYTHON_CLIENT_ALLOCATOR="platform")
    assert device["peak"]["bytes"] > sum(size * count for size, count in JAX_ARRAYS.items())
    assert warned(result, "can be larger than JAX's arrays")


def test_tensorflow_over_the_standin(tmp_path):
    python = installed_python("sweep/tf-2.22.0-cuda")
    build_fronts(tmp_path, python.parents[1].rglob("libtensorflow_*.so.2"), 12, TENSORFLOW_OPENS)
    output, result = run_over_standin(tmp_path, python, "place_tensors.py")

    theirs, pool = last_json(output), spaces_of(result)["tf:GPU_0_bfc"]
    ours = figures(pool)
    assert theirs["peak"] > CAPACITY / 4
    assert (ours["peak"], ours["live"]) == (theirs["peak"], theirs["current"])
    assert ours["failures"] == [theirs["refused"]]
    assert pool["failures"][0]["layers"]["tensor_bytes"] == theirs["peak"]
    assert result["warnings"] == []
