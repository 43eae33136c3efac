"""The benchmark runs. Its figures are not judged here."""

import sys

import pytest

from harness import BUILD, ROOT, run
from ranks import may_name_hosts


@pytest.mark.full
@pytest.mark.unsanitized
def test_bench_measures_every_workload(tmp_path, torch_python):
    command = [sys.executable, ROOT / "test/bench/bench.py", "--build", BUILD, "--folder", tmp_path]
    command += ["--rounds", 1, "--scale", 0.01, "--python", torch_python]
    output = run(command, tmp_path, traced=False).stdout
    assert output.count("stall_us") == 3
    assert "500,00" in output  # the events of 250,000 pairs, and libc's few


@pytest.mark.full
@pytest.mark.unsanitized
def test_the_merge_benchmark_gets_every_rank_and_the_true_peak(tmp_path):
    if not may_name_hosts():
        pytest.skip("this machine allows no namespaces, so all ranks have one host name")
    command = [sys.executable, ROOT / "test/bench/merge.py", "--build", BUILD, "--folder", tmp_path]
    output = run([*command, "--ranks", 64, "--rounds", 1], tmp_path, traced=False).stdout
    assert [row.split()[0] for row in output.splitlines()[3:]] == ["8", "16", "32", "64", "8"]
