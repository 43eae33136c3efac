"""PyTorch's hooks: against its own profiler, and in detail against fake libraries."""

import pytest

import trace_file
from frameworks import (
    check_torch_cpu,
    figures,
    figures_of_changes,
    run_fakes,
    spaces_of,
    warned,
)
from harness import report, run, run_report

HUGE = 2**60


def test_cpu_tensors_equal_the_profilers(tmp_path, torch_python):
    check_torch_cpu(tmp_path, torch_python)


def test_tensor_too_large_raises_and_is_listed(tmp_path, torch_python):
    script = f"""import torch
try:
    torch.empty({HUGE}, dtype=torch.uint8)
except RuntimeError:
    kept = torch.empty(1234, dtype=torch.uint8)
"""
    run([torch_python, "-c", script], tmp_path)
    ours = figures(spaces_of(report(tmp_path))["torch:cpu"])
    assert (ours["failures"], ours["bytes"]) == ([HUGE], 1234)
    assert "In all," not in run_report(tmp_path, "trace.zst").stdout


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_cpu_blocks_and_exceptions(tmp_path, mode):
    script = f"""
        ctypes.CDLL(fake("new/libc10.so").library._name, ctypes.{mode})
        c10 = fake("new/libc10.so")
        first, second = c10.make_tensor(1001), c10.make_tensor(20)
        c10.drop_tensor(first)
        c10.drop_tensor(c10.make_tensor(0))
        c10.make_tensor({HUGE})
        c10.make_tensor(300)
        print(c10.live_tensors(), flush=True)
    """
    output, result = run_fakes(tmp_path, script)
    assert sorted(output.splitlines()) == ["2", "caught not enough memory"]
    expected = figures_of_changes([1001, 20, -1001, 300], [HUGE])
    assert figures(spaces_of(result)["torch:cpu"]) == expected
    assert result["warnings"] == []


def test_each_copy_of_the_library_gets_its_own_calls(tmp_path):
    script = """
        one, other = fake("new/libc10.so"), fake("old/libc10.so")
        for library in one, other, other, one, other:
            library.make_tensor(100)
        other.churn(100, 5)
        print(one.live_tensors(), other.live_tensors())
    """
    output, result = run_fakes(tmp_path, script)
    assert output.split() == ["2", "3"]
    assert figures(spaces_of(result)["torch:cpu"])["count"] == 10


@pytest.mark.parametrize("library", ["libc10.so", "libc10_cuda.so"], ids=["opened", "needed"])
def test_a_child_forked_while_the_loaders_list_is_locked_makes_tensors(tmp_path, library):
    script = f"""
        import os, signal, warnings
        warnings.simplefilter("ignore")
        c10, holder = fake("new/{library}"), fake("list_holder.so")
        make, drop, release = c10.make_tensor, c10.drop_tensor, holder.release_list
        holder.hold_list()
        if os.fork() == 0:
            signal.alarm(10)
            drop(make(100))
            os._exit(0)
        release()
        print(os.wait()[1])
    """
    output, result = run_fakes(tmp_path, script)
    assert output.split() == ["0"]
    child = result["processes"][1]["spaces"]
    assert figures(child["torch:cpu"]) == figures_of_changes([100, -100])


def test_threads_that_start_together_are_exact(tmp_path):
    script = """
        import threading
        c10 = fake("new/libc10.so")
        threads = [threading.Thread(target=c10.churn, args=(48, 5000)) for _ in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    ours = figures(spaces_of(run_fakes(tmp_path, script)[1])["torch:cpu"])
    assert (ours["count"], ours["live"]) == (40000, 0)
    assert ours["peak"] <= 8 * 48


@pytest.mark.parametrize("version", ["new", "old"])
def test_cuda_reports_become_blocks_on_each_device(tmp_path, version):
    script = f"""
        cuda = fake("{version}/libc10_cuda.so")
        cuda.report_usage(0x1000, 512, 512, 2048, 1, 0)
        cuda.report_usage(0x9000, 1024, 1024, 4096, 1, 3)
        cuda.report_usage(0x1200, 1536, 2048, 2048, 1, 0)
        cuda.report_usage(0x1000, -512, 1536, 2048, 1, 0)
        cuda.report_usage(0x5000, 777, 0, 0, 0, -1)
        cuda.report_failure(8192, 1536, 1536, 0)
    """
    output, result = run_fakes(tmp_path, script)
    assert len(output.splitlines()) == 6
    assert {name: figures(space) for name, space in spaces_of(result, "torch:").items()} == {
        "torch:cuda:0": figures_of_changes([512, 1536, -512], [8192]),
        "torch:cuda:3": figures_of_changes([1024]),
    }
    assert result["warnings"] == []

    events = trace_file.events((tmp_path / "trace.zst").read_bytes())
    levels = [event for event in events if event.kind in ("gauge", "failure")]
    assert [event.details.get("bytes") for event in levels] == [2048, 4096, 1536, None]


def test_total_that_disagrees_makes_the_trace_incomplete(tmp_path):
    script = """
        cuda = fake("new/libc10_cuda.so")
        cuda.report_usage(0x1000, 512, 512, 2048, 1, 0)
        cuda.report_usage(0x1400, 512, 1536, 2048, 1, 0)
    """
    _, result = run_fakes(tmp_path, script, complete=False)
    assert warned(result, "PyTorch's own total", "not exact")


def test_other_kind_of_device_is_left_out_with_a_notice(tmp_path):
    _, result = run_fakes(tmp_path, 'fake("new/libc10_cuda.so").report_usage(8, 8, 8, 8, 12, 0)')
    assert not spaces_of(result, "torch:")
    assert warned(result, "neither the CPU nor a CUDA or ROCm GPU")


def test_rocm_tensors_are_in_torch_cuda(tmp_path):
    """The allocator of a ROCm build reports device type 6, HIP, and no CUDA driver lies beneath."""
    script = f"""
        hip = fake("new/libc10_cuda.so")
        hip.report_usage(0x1000, {3 << 20}, {3 << 20}, {20 << 20}, 6, 1)
        hip.report_usage(0x400000, {1 << 20}, {4 << 20}, {20 << 20}, 6, 1)
        hip.report_usage(0x1000, {-3 << 20}, {1 << 20}, {20 << 20}, 6, 1)
    """
    _, result = run_fakes(tmp_path, script)
    assert {name: figures(space) for name, space in spaces_of(result, "torch:").items()} == {
        "torch:cuda:1": figures_of_changes([3 << 20, 1 << 20, -3 << 20])
    }
    assert result["warnings"] == []
    summary = run_report(tmp_path, "trace.zst").stdout
    assert "GPU 1 tensors (torch:cuda:1) peaked at 4.00 MiB" in summary
    assert "CUDA" not in summary


def test_unknown_version_runs_and_says_what_is_missing(tmp_path):
    script = """
        c10, cuda = fake("unknown/libc10.so"), fake("unknown/libc10_cuda.so")
        c10.drop_tensor(c10.make_tensor(100))
        cuda.report_usage(0x1000, 512, 512, 2048, 1, 0)
    """
    _, result = run_fakes(tmp_path, script)
    assert not spaces_of(result, "torch:")
    assert warned(result, "version of PyTorch", "no torch:cpu")
    assert warned(result, "version of PyTorch", "no torch:cuda:N")
    assert len(result["warnings"]) == 2, result["warnings"]


@pytest.mark.parametrize("version", ["new", "old"])
def test_known_version_that_makes_no_tensor_gets_no_notice(tmp_path, version):
    """A launcher such as torchrun only imports PyTorch."""
    assert run_fakes(tmp_path, f'fake("{version}/libc10_cuda.so")')[1]["warnings"] == []
