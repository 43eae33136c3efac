"""Where a framework's pool cannot be seen, the report says why. Fake libraries, on the stand-in."""

import pytest

from frameworks import run_fakes, warned
from gpu import GPU, needs_hooks

pytestmark = needs_hooks

MIB = 1 << 20
START = f"""
        driver = Library("{GPU}/driver/libcuda.so.1")
        allocate = driver.library.cuMemAlloc_v2
        def take(size):
            driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), size)
"""


def run_on_device(folder, script, **variables):
    return run_fakes(folder, START + script, env={"CUDA_VISIBLE_DEVICES": "0,1"} | variables)[1]


def test_jax_reservations_are_named_on_each_device(tmp_path):
    script = f"""
        jax = fake("xla_cuda_plugin.so")
        driver.standin_use_device(0)
        jax.reserve(allocate, {8 * MIB})  # a library's workspace
        take({130 * MIB})  # not JAX's
        jax.reserve(allocate, {768 * MIB})
        driver.standin_use_device(1)
        jax.reserve(allocate, {700 * MIB + 1})
    """
    result = run_on_device(tmp_path, script)
    setting = "memtrace run --unpool"
    assert len(result["warnings"]) == 2
    assert warned(result, f"JAX reserved 768 MiB ({768 * MIB} bytes) of GPU 0 memory", setting)
    assert warned(result, f"({700 * MIB + 1} bytes) of GPU 1 memory (cuda:1)", setting)


def jax_takes(size):
    return f"""
        driver.standin_use_device(0)
        fake("xla_cuda_plugin.so").reserve(allocate, {size})
    """


def test_jax_pool_that_grows_is_named_too(tmp_path):
    result = run_on_device(tmp_path, jax_takes(2 * MIB), XLA_PYTHON_CLIENT_PREALLOCATE="False")
    assert warned(result, "JAX reserved 2 MiB", "takes more on demand")


def test_jax_without_a_pool_gets_no_notice(tmp_path):
    result = run_on_device(tmp_path, jax_takes(768 * MIB), XLA_PYTHON_CLIENT_ALLOCATOR="cuda_async")
    assert result["processes"][0]["spaces"]["cuda:0"]["peak"]["bytes"] == 768 * MIB
    assert result["warnings"] == []


@pytest.mark.parametrize("allocator", ["platform", "address", "vmm"])
def test_jax_allocators_that_pad_are_named(tmp_path, allocator):
    result = run_on_device(tmp_path, jax_takes(2 * MIB), XLA_PYTHON_CLIENT_ALLOCATOR=allocator)
    [warning] = result["warnings"]
    assert "can be larger than JAX's arrays" in warning


@pytest.mark.parametrize(
    ("library", "variable", "value"),
    [
        ("libc10_cuda.so", "PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"),
        ("libc10_cuda.so", "PYTORCH_ALLOC_CONF", "max_split_size_mb:64, backend: cudaMallocAsync"),
        ("libc10_cuda.so", "PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
        ("libtensorflow_framework.so.2", "TF_GPU_ALLOCATOR", "cuda_malloc_async"),
    ],
)
def test_setting_that_removes_a_pool_is_named_once_the_framework_is_there(
    tmp_path, library, variable, value
):
    without = """
        driver.standin_use_device(0)
        take(512)
    """
    assert run_on_device(tmp_path, without, **{variable: value})["warnings"] == []

    script = f"""
        import os
        os.environ["{variable}"] = "{value}"
        fake("new/{library}")
    """
    result = run_on_device(tmp_path, script + without)
    assert len(result["warnings"]) == 1
    assert warned(result, "There is no t", variable)


def test_unknown_version_is_noticed_without_a_clean_exit(tmp_path):
    script = """
        import os
        fake("unknown/libc10_cuda.so")
        driver.standin_use_device(0)
        take(512)
        os._exit(0)
    """
    assert warned(run_on_device(tmp_path, script), "version of PyTorch", "no torch:cuda:N")
