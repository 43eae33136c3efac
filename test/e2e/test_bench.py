"""The benchmark runs. Its figures are not judged here."""

import sys

import pytest

from harness import BUILD, ROOT, run


@pytest.mark.full
@pytest.mark.unsanitized
def test_bench_measures_every_workload(tmp_path, torch_python):
    command = [sys.executable, ROOT / "test/bench/bench.py", "--build", BUILD, "--folder", tmp_path]
    command += ["--rounds", 1, "--scale", 0.01, "--python", torch_python]
    output = run(command, tmp_path, traced=False).stdout
    assert output.count("stall_us") == 3
    assert "500,00" in output  # the events of 250,000 pairs, and libc's few
