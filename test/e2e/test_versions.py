"""The oldest and newest releases of the frameworks: `make test-versions`.

The environments are rows of tools/setup/frameworks, and docs/frameworks.md lists the results.
"""

import pytest

from frameworks import (
    SCRIPTS,
    check_keras_tensors,
    check_tensorflow_pool,
    check_torch_cpu,
    installed_python,
    last_json,
    run,
    spaces_of,
    warned,
)
from harness import report
from torch_standin import TorchOverStandin, assert_equals_memory_stats

pytestmark = pytest.mark.versions

CUDA_BUILDS = ["sweep/conda-2.10.0-cuda", "sweep/pip-2.1.0", "torch-cuda"]
TENSORFLOWS = ["sweep/tf-2.12.0", "sweep/tf-2.19.1", "tensorflow"]


@pytest.mark.parametrize("name", ["sweep/conda-1.6.0", "sweep/conda-2.14.1", *CUDA_BUILDS])
def test_torch_on_the_cpu(tmp_path, name):
    check_torch_cpu(tmp_path, installed_python(name))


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
    check_tensorflow_pool(tmp_path, installed_python(name), "bfc_cpu_allocator_for_gpu")


@pytest.mark.parametrize("name", TENSORFLOWS)
def test_keras(tmp_path, name):
    check_keras_tensors(tmp_path, installed_python(name))


def test_jax_on_the_cpu_has_its_arrays_in_host(tmp_path):
    """JAX holds a private copy of TensorFlow's allocators, which the hooks must leave alone."""
    size = 50_000_003
    script = f"import jax.numpy as j; print(j.ones({size}, dtype='int8').max())"
    assert run([installed_python("sweep/jax"), "-c", script], tmp_path).stdout == "1\n"
    result = report(tmp_path, "--min-size", size)
    assert spaces_of(result)["host"]["peak"]["bytes"] >= size
    assert not spaces_of(result, "tf:")
