"""Device memory by every route. All of this runs on the stand-in driver, none of it on a GPU."""

import shutil
import sys

import pytest

from gpu import (
    GPU,
    ROUTES,
    RUNTIME_ROUTES,
    UNSEEN,
    Ledger,
    assert_exact,
    needs_hooks,
    needs_no_driver,
    reported,
    run_both_ways,
    run_on_standin,
)
from harness import LIBRARY, report, run

pytestmark = needs_hooks

SMALL_CARDS = {"STANDIN_CAPACITY": 2 << 20}

# From test/gpu/standin/standin.h.
FUTURE_ABI_VERSION = 99000
BLOCK_NOTE_SIZE = 7001
QUERY_NOTE_SIZE = 7003

# A call is recorded by the driver's hook, by that hook beneath the runtime's, or by the runtime's.
each_layer = pytest.mark.parametrize(
    "layer",
    [
        pytest.param({"ROUTE": "driver-linked"}, id="driver"),
        pytest.param({"ROUTE": "runtime-linked"}, id="runtime-and-driver"),
        pytest.param({"ROUTE": "runtime-linked"} | UNSEEN, id="runtime"),
    ],
)


def run_in_turns(folder, routes, program="random_calls", seed=1, **options):
    _, ledger = run_on_standin(folder, program, seed, 3, "turns", *routes, **SMALL_CARDS, **options)
    assert len(ledger.figures()) == 2
    for device in ledger.devices.values():
        assert device.freed
        assert device.live
        assert min(device.refused) <= 1 << 20, "the card should have been full at times"
    return ledger


@pytest.mark.parametrize(("seed", "route"), list(enumerate(ROUTES)))
def test_each_route_equals_the_ledger(tmp_path, seed, route):
    assert_exact(tmp_path, run_in_turns(tmp_path, [route], seed=seed))


@pytest.mark.parametrize("route", RUNTIME_ROUTES)
def test_a_runtime_whose_driver_is_unseen_equals_the_ledger(tmp_path, route):
    assert_exact(tmp_path, run_in_turns(tmp_path, [route], **UNSEEN))


@pytest.mark.parametrize("route", ["runtime-linked", "entry-point"])
def test_a_static_runtime_equals_the_ledger(tmp_path, route):
    assert_exact(tmp_path, run_in_turns(tmp_path, [route], "random_calls_static"))


def test_a_program_linked_with_the_library_needs_no_preload(tmp_path):
    assert_exact(tmp_path, run_in_turns(tmp_path, ROUTES, "random_calls_linked", traced=False))


@pytest.mark.parametrize("preloaded", [False, True])
def test_an_extension_linked_with_the_library(tmp_path, preloaded):
    scenario = "extension-linked-with-memtrace"
    _, ledger = run_on_standin(tmp_path, "loading", scenario, traced=preloaded)
    # A library that arrives by dlopen is too late to see malloc, and the report says so.
    assert reported(tmp_path, complete=preloaded) == ledger.figures() != {}


def test_the_unseen_driver_really_passes_the_hooks_by(tmp_path):
    run_in_turns(tmp_path, ["runtime-linked"], "random_calls_static", **UNSEEN)
    assert reported(tmp_path) == {}


@pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])
@pytest.mark.parametrize(("seed", "threads"), [(1, 2), (2, 8), (3, 32)])
def test_racing_threads_that_mix_all_routes_equal_the_ledger(tmp_path, seed, threads, variables):
    _, ledger = run_on_standin(
        tmp_path, "random_calls", seed, threads, "race", *ROUTES, **variables
    )
    assert_exact(tmp_path, ledger)


def test_reordered_devices_keep_the_process_ordinal_and_name_their_card(tmp_path):
    plain = run_in_turns(tmp_path, ROUTES, traced=False)
    swapped = run_in_turns(tmp_path, ROUTES, CUDA_VISIBLE_DEVICES="1,0")
    assert_exact(tmp_path, swapped)
    assert reported(tmp_path)["cuda:0"]["gpu"] == plain.devices["cuda:1"].gpu


def test_the_drivers_mallocs_count_and_those_of_our_queries_do_not(tmp_path):
    ledger = run_in_turns(tmp_path, ROUTES)
    cdf = report(tmp_path)["processes"][0]["spaces"]["host"]["cdf"]["all"]

    def blocks_up_to(limit):
        return max(count for size, count in cdf if size <= limit)

    made = sum(len(device.made) for device in ledger.devices.values())
    assert blocks_up_to(BLOCK_NOTE_SIZE) - blocks_up_to(BLOCK_NOTE_SIZE - 1) == made
    assert blocks_up_to(QUERY_NOTE_SIZE) == blocks_up_to(QUERY_NOTE_SIZE - 1)


def test_without_recording_the_hooks_only_forward(tmp_path):
    command = (tmp_path, "random_calls", 1, 1, "turns", *ROUTES)
    run_both_ways(*command, MEMTRACE_DISABLE=1)
    assert (tmp_path / "traced.ledger").read_text() == (tmp_path / "untraced.ledger").read_text()
    assert not (tmp_path / "trace.zst").exists()


@each_layer
@pytest.mark.parametrize(
    "scenario", ["nothing-asked", "failing-frees", "deinitialized", "last-error"]
)
def test_unusual_calls_behave_as_untraced_and_equal_the_ledger(tmp_path, scenario, layer):
    _, ledger = run_both_ways(tmp_path, "edges", scenario, **layer)
    assert_exact(tmp_path, ledger)


@each_layer
def test_a_null_result_pointer_is_no_lack_of_memory(tmp_path, layer):
    run_both_ways(tmp_path, "edges", "null-result", **layer)
    assert reported(tmp_path) == {}


def test_a_card_too_full_for_a_context_is_still_named(tmp_path):
    run_both_ways(tmp_path, "edges", "no-room-for-a-context", ROUTE="runtime-linked")
    assert {name: one["failures"] for name, one in reported(tmp_path).items()} == {"cuda:1": [100]}


def test_a_hooks_lookup_leaves_no_host_block_of_the_programs_live(tmp_path):
    run_on_standin(tmp_path, "edges", "pending-dlerror", ROUTE="driver-linked")
    host = report(tmp_path, "--min-size", "5000")["processes"][0]["spaces"]["host"]
    assert host["allocations"]["count"] >= 2, "the error's text, and the driver's note"
    assert host["live_at_end"]["count"] == 0


@pytest.mark.parametrize("order", ["{ours} {early}", "{early} {ours}"])
def test_calls_from_another_librarys_constructor_and_destructor(tmp_path, order):
    preload = order.format(ours=LIBRARY, early=GPU / "lib/libearly.so")
    _, ledger = run_on_standin(tmp_path, "lookups", "early", LD_PRELOAD=preload)
    assert ledger.devices["cuda:1"].freed
    assert_exact(tmp_path, ledger)


def test_a_thread_without_a_context_is_given_none(tmp_path):
    result, _ = run_both_ways(tmp_path, "edges", "no-context", ROUTE="driver-linked")
    assert "no context" in result.stdout
    assert reported(tmp_path) == {}


@each_layer
def test_a_forked_child_leaves_the_driver_and_its_parents_blocks_alone(tmp_path, layer):
    _, ledger = run_both_ways(tmp_path, "edges", "forked", **layer)
    assert_exact(tmp_path, ledger)
    assert ledger.calls["cuCtxGetDevice"] == 1
    assert reported(tmp_path, process=1) == {}


@pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])
def test_old_current_and_future_versions_get_the_right_abi(tmp_path, variables):
    versions = [0, 2000, 3010, 3020, 11020, 11030, 11080, 12000, 12090, 13000, 13020, 20000, 20010]
    _, ledger = run_both_ways(tmp_path, "versions", *versions, STANDIN_VERSION=20000, **variables)
    assert 20000 in ledger.devices["cuda:0"].made
    assert_exact(tmp_path, ledger)


def test_an_unknown_abi_is_passed_through_with_one_warning(tmp_path):
    version = FUTURE_ABI_VERSION
    result, ledger = run_on_standin(tmp_path, "versions", version, STANDIN_VERSION=version)
    [warning] = result.stderr.splitlines()
    assert "cuMemAlloc will not be recorded" in warning
    made = ledger.devices["cuda:0"].made
    assert version in made
    [loss] = report(tmp_path, complete=False)["warnings"]
    assert "Some calls of cuMemAlloc were not recorded" in loss
    assert reported(tmp_path, complete=False)["cuda:0"]["cdf"] == [[3020, made.count(3020)]]


@pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])
@pytest.mark.parametrize(
    "scenario",
    [
        "two-local-runtimes",
        "global-and-local-runtime",
        "two-runtime-handles",
        "tail-call",
        "reloading",
    ],
)
def test_each_caller_reaches_its_own_runtime(tmp_path, scenario, variables):
    _, ledger = run_both_ways(tmp_path, "loading", scenario, **variables)
    assert_exact(tmp_path, ledger)


@pytest.mark.parametrize("route", ["driver-linked", "driver-handle", "driver-default"])
def test_a_later_interposer_still_sees_each_call_and_it_counts_once(tmp_path, route):
    other = GPU / "lib/libinterposer.so"
    command = (tmp_path, "edges", "failing-frees")
    untraced, _ = run_on_standin(*command, traced=False, ROUTE=route, LD_PRELOAD=other)
    traced, ledger = run_on_standin(*command, ROUTE=route, LD_PRELOAD=f"{LIBRARY} {other}")
    assert "interposer: 1000" in untraced.stdout
    assert traced.stdout == untraced.stdout
    assert_exact(tmp_path, ledger)


def test_ctypes_is_seen(tmp_path):
    script = """
import ctypes
driver = ctypes.CDLL("libcuda.so.1")
address = ctypes.c_uint64()
assert driver.standin_use_device(1) == 0
for size in (4096, 100):
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
assert driver.cuMemFree_v2(address) == 0
"""
    ledger = tmp_path / "ledger"
    env = {
        "LD_LIBRARY_PATH": GPU / "driver",
        "STANDIN_LEDGER": ledger,
        "CUDA_VISIBLE_DEVICES": "0,1",
    }
    run([sys.executable, "-c", script], tmp_path, env=env)
    assert_exact(tmp_path, Ledger(ledger))


def test_more_runtimes_than_wrappers_still_work_and_give_one_warning(tmp_path):
    for number in range(10):
        shutil.copy(GPU / "lib/libcudart.so.13", tmp_path / f"copy{number}.so")
    script = """
import ctypes
for number in range(10):
    runtime = ctypes.CDLL(f"./copy{number}.so")
    assert runtime.cudaMalloc(None, ctypes.c_size_t(0)) == runtime.cudaGetLastError() != 0
"""
    [warning] = run([sys.executable, "-c", script], tmp_path).stderr.splitlines()
    assert "will not be recorded: too many libraries define it" in warning


def test_a_driver_that_lacks_the_newer_calls(tmp_path):
    _, ledger = run_on_standin(
        tmp_path, "loading", "driver-handle", driver="old-driver", LD_BIND_NOW=1
    )
    assert_exact(tmp_path, ledger)


@pytest.mark.parametrize("driver", ["", GPU / "old-driver/libcuda.so.1"], ids=["none", "old"])
def test_a_shell_runs_with_every_symbol_bound_at_start(tmp_path, driver):
    env = {"LD_BIND_NOW": 1, "LD_PRELOAD": f"{LIBRARY} {driver}"}
    result = run(["bash", "-c", "echo fine"], tmp_path, env=env)
    assert (result.stdout, result.stderr) == ("fine\n", "")
    assert list(report(tmp_path)["processes"][0]["spaces"]) == ["host"]


@needs_no_driver
def test_a_runtime_without_a_driver_is_no_lack_of_memory(tmp_path):
    run_both_ways(tmp_path, "loading", "no-driver", driver=None)
    assert reported(tmp_path) == {}


@pytest.mark.parametrize("form", ["static", "shared"])
def test_nvidias_runtime_receives_our_wrappers(tmp_path, form):
    name = f"nvidia_runtime_{form}"
    if not (GPU / name).exists():
        pytest.skip(f"NVIDIA's {form} cudart was not found")

    def table(traced):
        result, ledger = run_on_standin(tmp_path, name, traced=traced)
        rows = [line.split() for line in result.stdout.splitlines()]
        assert [row[2] for row in rows] == ["cuMemAlloc", "cuMemFree"]
        assert all(row[0].startswith(name if form == "static" else "libcudart") for row in rows)
        return {row[4].split(".")[0] for row in rows}, ledger

    assert table(traced=False)[0] == {"libcuda"}
    owners, ledger = table(traced=True)
    assert owners == {"libmemtrace"}

    assert_exact(tmp_path, ledger)
