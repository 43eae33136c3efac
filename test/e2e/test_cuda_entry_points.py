"""The hooks against the resolver of NVIDIA's real driver library, which answers without a GPU.

A wrapper stands for one row of the hooks and one function of the driver. So the resolver's answer
equals dlsym's answer for a symbol only if memtrace chose the row of that very symbol.
"""

import json
import sys

import pytest

from frameworks import installed
from gpu import needs_hooks
from harness import ROOT, report, run
from kit_standin import KIT
from torch_standin import symbols

pytestmark = [pytest.mark.full, needs_hooks]


@pytest.mark.parametrize("name", ["cuda-driver-12", "cuda-driver-13"])
def test_each_answer_is_wrapped_as_the_symbol_that_the_driver_means(tmp_path, name):
    driver = next(installed(name).rglob("libcuda.so.1"))
    exported = sorted(s for s in symbols("--defined-only", [driver]) if s.startswith("cu"))
    command = [sys.executable, "-S", ROOT / "test/gpu/entry_points.py", driver, *exported]
    untraced = json.loads(run(command, tmp_path, traced=False).stdout)
    result = run(command, tmp_path)
    traced = json.loads(result.stdout)

    assert traced["answers"] == untraced["answers"]
    assert untraced["answers"]["cuMemAllocAsync 12000 per-thread"] == ["cuMemAllocAsync_ptsz"]
    assert untraced["wrapped"] == []
    assert {"cuMemAlloc_v2", "cuMemCreate", "cuGetProcAddress_v2"} < set(traced["wrapped"])
    assert (result.stderr, report(tmp_path)["warnings"]) == ("", [])


@pytest.mark.parametrize("name", ["cuda-driver-12", "cuda-driver-13"])
def test_the_kits_programs_link_with_the_real_driver(tmp_path, name):
    env = {"LD_LIBRARY_PATH": next(installed(name).rglob("libcuda.so.1")).parent}
    for program in [KIT / "programs/timing", *KIT.glob("programs/surface*")]:
        result = run(["ldd", "-r", program], tmp_path, traced=False, env=env)
        assert str(env["LD_LIBRARY_PATH"]) in result.stdout
        assert "undefined symbol" not in result.stdout + result.stderr
