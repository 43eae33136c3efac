"""TensorFlow's hooks: against get_memory_info, and in detail against a fake library."""

import pytest

from frameworks import (
    BFC_SETTINGS,
    check_keras_tensors,
    check_tensorflow_pool,
    figures,
    figures_of_changes,
    installed_python,
    run_fakes,
    spaces_of,
    warned,
)

HUGE = 2**60


def pools(result):
    return {name: figures(space) for name, space in spaces_of(result, "tf:").items()}


@pytest.mark.parametrize("version", ["new", "old"])
def test_plain_allocator_counts_each_block_once(tmp_path, version):
    script = f"""
        tf = fake("{version}/libtensorflow_framework.so.2")
        first, second, third = tf.plain_malloc(100), tf.plain_malloc(2000), tf.plain_new(30)
        tf.plain_free(first)
        tf.plain_sized_free(second)
        tf.plain_new(5)
        tf.plain_delete(third)
        tf.plain_free(0)
        print(tf.plain_new({HUGE}))
    """
    _, result = run_fakes(tmp_path, script)
    expected = figures_of_changes([100, 2000, 30, -100, -2000, 5, -30], [HUGE])
    assert pools(result) == {"tf:cpu": expected}
    assert result["warnings"] == []


def test_bfc_allocators_count_as_they_round_and_hide_their_regions(tmp_path):
    script = """
        tf = fake("new/libtensorflow_framework.so.2")
        gpu, cpu = tf.new_pool(b"GPU_0_bfc"), tf.new_pool(b"bfc_cpu_allocator_for_gpu")
        first = tf.pool_take(gpu, 64, 1000, True)
        tf.pool_take(cpu, 64, 1, True)
        tf.pool_take(gpu, 64, 257, True)
        tf.pool_return(gpu, first)
        tf.pool_return(gpu, 0)
        tf.pool_take(gpu, 64, 0, True)
        tf.pool_take(gpu, 64, 5_000_000, False)  # only a try
        tf.pool_take(gpu, 64, 6_000_000, True)
        tf.pool_take(gpu, 0, 8, True)  # throws
        tf.plain_malloc(77)
    """
    assert pools(run_fakes(tmp_path, script)[1]) == {
        "tf:GPU_0_bfc": figures_of_changes([1024, 512, -1024], [6_000_000]),
        "tf:bfc_cpu_allocator_for_gpu": figures_of_changes([256]),
        "tf:cpu": figures_of_changes([77]),
    }


def test_too_many_allocators_are_a_loss_and_still_served(tmp_path):
    script = """
        tf = fake("new/libtensorflow_framework.so.2")
        print(all(tf.pool_take(tf.new_pool(b"pool"), 64, 1, True) for _ in range(100)))
    """
    output, result = run_fakes(tmp_path, script, complete=False)
    assert output == "True\n"
    assert warned(result, "too many allocators")


def test_unknown_version_runs_and_says_what_is_missing(tmp_path):
    script = """
        tf = fake("unknown/libtensorflow_framework.so.2")
        print(bool(tf.plain_malloc(100)), bool(tf.pool_take(tf.new_pool(b"pool"), 64, 1, True)))
    """
    _, result = run_fakes(tmp_path, script)
    assert not pools(result)
    assert warned(result, "version of TensorFlow", "BFC")
    assert warned(result, "version of TensorFlow", "no tf:cpu")


@pytest.mark.full
@pytest.mark.parametrize("allocator", BFC_SETTINGS)
def test_pool_equals_get_memory_info(tmp_path, allocator):
    check_tensorflow_pool(tmp_path, installed_python("tensorflow"), allocator)


@pytest.mark.full
def test_keras_shows_its_tensors_with_default_settings(tmp_path):
    check_keras_tensors(tmp_path, installed_python("tensorflow"))
