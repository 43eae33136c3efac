"""Runs the CUDA test programs over the stand-in driver, and reads its ledger."""

import ctypes
import runpy

import pytest

from harness import BUILD, LIBRARY, ROOT, report, run

GPU = BUILD / "test/gpu"


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_hooks = pytest.mark.skipif(
    not (GPU / "driver/libcuda.so.1").exists(),
    reason="built without NVIDIA's headers, so there are no CUDA or dlsym hooks",
)
needs_no_driver = pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")

# It lies beside the checks for a real GPU, which run without pytest.
_ledger = runpy.run_path(str(ROOT / "test/gpu/ledger.py"))
Ledger, figures_of = _ledger["Ledger"], _ledger["figures_of"]


def run_on_standin(folder, name, *arguments, traced=True, driver="driver", **variables):
    """Run a program of test/gpu. Returns its result and the stand-in's ledger."""
    ledger = folder / ("traced.ledger" if traced else "untraced.ledger")
    path = f"{GPU}/lib:{LIBRARY.parent}" + (f":{GPU}/{driver}" if driver else "")
    env = {"LD_LIBRARY_PATH": path, "STANDIN_LEDGER": ledger, "CUDA_VISIBLE_DEVICES": "0,1"}
    result = run([GPU / name, *arguments], folder, traced=traced, env=env | variables)
    return result, Ledger(ledger)


def run_both_ways(folder, name, *arguments, **options):
    """The same, checking that tracing changes nothing that the program prints or does to the GPU."""
    untraced, plain = run_on_standin(folder, name, *arguments, traced=False, **options)
    traced, ledger = run_on_standin(folder, name, *arguments, **options)
    assert (traced.stdout, traced.stderr) == (untraced.stdout, untraced.stderr)
    assert ledger.effects == plain.effects
    return traced, ledger


def reported(folder, process=0, complete=True):
    """The report's devices, in the form of Ledger.figures()."""
    return figures_of(report(folder, complete=complete)["processes"][process])


def assert_exact(folder, ledger):
    assert ledger.figures(), "the program asked for no device memory"
    assert reported(folder) == ledger.figures()
