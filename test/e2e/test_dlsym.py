"""The dlsym hook answers as glibc's does."""

import re
import shutil

import pytest

from gpu import GPU, assert_exact, needs_hooks, run_both_ways, run_on_standin
from harness import LIBRARY, PREFIX

pytestmark = needs_hooks

CHAIN = f"{GPU}/lib/libchain1.so {GPU}/lib/libchain2.so"


@pytest.mark.parametrize("order", ["{ours} {chain}", "{chain} {ours}"])
def test_rtld_next_starts_from_the_caller(tmp_path, order):
    command = (tmp_path, "lookups", "chained")
    untraced, _ = run_on_standin(*command, traced=False, LD_PRELOAD=CHAIN)
    traced, _ = run_on_standin(*command, LD_PRELOAD=order.format(ours=LIBRARY, chain=CHAIN))
    assert re.fullmatch(
        "libchain1.so: no error\nlibchain2.so: .*libchain2.so: undefined symbol: chain\n",
        untraced.stdout,
    )
    assert traced.stdout == untraced.stdout


def test_rtld_default_includes_the_callers_local_scope(tmp_path):
    run_both_ways(tmp_path, "lookups", "local-scope")


def test_lookups_work_before_any_constructor(tmp_path):
    run_both_ways(tmp_path, "lookups", "early")


@pytest.mark.parametrize("variables", [{}, {"MEMTRACE_DISABLE": 1}], ids=["recording", "disabled"])
def test_probes_for_cuda_are_answered_as_untraced(tmp_path, variables):
    result, _ = run_both_ways(tmp_path, "lookups", "probes", **variables)
    assert "cudaMalloc: NULL, errno 33, undefined symbol: cudaMalloc" in result.stdout
    assert "cudaMalloc: found, errno 33, no error" in result.stdout


def test_a_moved_tree_answers_alike(tmp_path):
    for folder in ("lib", "libexec"):
        shutil.copytree(PREFIX / folder, tmp_path / "moved" / folder, symlinks=True)
    command = (tmp_path, "lookups", "probes")
    untraced, _ = run_on_standin(*command, traced=False)
    traced, _ = run_on_standin(*command, LD_PRELOAD=tmp_path / "moved/lib/libmemtrace.so")
    assert (traced.stdout, traced.stderr) == (untraced.stdout, "")


def test_a_handle_gives_a_wrapper_while_recording(tmp_path):
    result, ledger = run_on_standin(tmp_path, "loading", "driver-handle")
    assert result.stdout.startswith("libmemtrace.so")
    assert_exact(tmp_path, ledger)


def test_a_handle_gives_the_drivers_own_function_otherwise(tmp_path):
    result, _ = run_on_standin(tmp_path, "loading", "driver-handle", MEMTRACE_DISABLE=1)
    assert result.stdout == "libcuda.so.1\n"
