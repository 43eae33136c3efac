"""All of CUDA's memory calls. This runs on the stand-in driver, and none of it on a GPU."""

import itertools

import pytest

import trace_file
from gpu import (
    GPU,
    ROUTES,
    RUNTIME_ROUTES,
    UNSEEN,
    Ledger,
    assert_exact,
    events_of,
    needs_hooks,
    reported,
    run_both_ways,
    run_on_standin,
    without_peaks,
)
from harness import LIBRARY, report

pytestmark = needs_hooks

MIB = 1 << 20
GPU_TIME = {"MEMTRACE_GPU_TIME": 1}

# From lib/base/blocks.h.
ESTIMATED, HAS_HANDLE, STREAM_ORDERED, REGISTERED = 1, 2, 4, 8
CAPACITY, DEVICE_FREE, RESERVED = range(3)

QUERIES = {
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuDeviceGetGraphMemAttribute",
    "cuDeviceGetUuid",
    "cuDevicePrimaryCtxGetState",
    "cuDeviceTotalMem_v2",
    "cuGraphGetEdges",
    "cuGraphGetNodes",
    "cuGraphMemAllocNodeGetParams",
    "cuGraphMemFreeNodeGetParams",
    "cuGraphNodeGetType",
    "cuMemGetInfo_v2",
    "cuMemPoolGetAttribute",
    "cuPointerGetAttributes",
    "cuStreamIsCapturing",
    "cuThreadExchangeStreamCaptureMode",
}
EVENT_CALLS = {"cuStreamCreate", "cuEventCreate", "cuEventRecord", "cuEventElapsedTime"}

seen_or_not = pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])


def run_surface(folder, seed, routes, threads=1, rounds=1000, program="surface", **options):
    """Returns the stand-in's ledger, once it agrees with the program's own."""
    own = folder / "own.ledger"
    options = {"PROGRAM_LEDGER": own, "STANDIN_CAPACITY": 4 * MIB * threads} | options
    _, ledger = run_on_standin(folder, program, seed, threads, rounds, *routes, **options)
    comparable = without_peaks if threads > 1 else dict
    assert comparable(Ledger(own).figures()) == comparable(ledger.figures())
    assert set(ledger.figures()) == {"cuda:0", "cuda:1", "pinned", "managed"}
    assert not {"spoiled-capture", "captured-event", "stale-handle"} & set(ledger.effects)
    return ledger


def history(folder):
    blocks = events_of(folder, "alloc", "free")
    return [(event.kind, event.details["space"], event.details["size"]) for event in blocks]


def with_sorted_frees(events):
    """One call can free several blocks, in any order."""
    made, stretches = None, []
    for event in events:
        if event[0] == "alloc" or not stretches:
            made = event
            stretches.append([])
        stretches[-1].append((event != made, event))
    return [sorted(stretch) for stretch in stretches]


def assert_same_history(folder, ledger):
    assert_exact(folder, ledger)
    assert with_sorted_frees(history(folder)) == with_sorted_frees(ledger.history)


@pytest.mark.parametrize(("seed", "route"), list(enumerate(ROUTES)))
def test_each_route_equals_the_ledger(tmp_path, seed, route):
    assert_same_history(tmp_path, run_surface(tmp_path, seed, [route]))


@pytest.mark.parametrize(("seed", "route"), list(enumerate(RUNTIME_ROUTES[:4], 100)))
def test_a_runtime_whose_driver_is_unseen_equals_the_ledger(tmp_path, seed, route):
    assert_same_history(tmp_path, run_surface(tmp_path, seed, [route], **UNSEEN))


def test_a_static_runtime_equals_the_ledger(tmp_path):
    routes = ["runtime-linked", "entry-point"]
    assert_same_history(tmp_path, run_surface(tmp_path, 200, routes, program="surface_static"))


@seen_or_not
@pytest.mark.parametrize(("threads", "timed"), [(4, {}), (16, GPU_TIME)], ids=["4", "16-timed"])
def test_racing_threads_that_mix_all_routes_equal_the_ledger(tmp_path, threads, timed, variables):
    ledger = run_surface(tmp_path, threads, ROUTES, threads, 2400 // threads, **timed, **variables)
    assert without_peaks(reported(tmp_path)) == without_peaks(ledger.figures())


@pytest.mark.full
@seen_or_not
@pytest.mark.parametrize("seed", range(300, 320))
def test_more_seeds(tmp_path, seed, variables):
    ledger = run_surface(tmp_path, seed, ROUTES, rounds=3000, **GPU_TIME, **variables)
    assert_same_history(tmp_path, ledger)


def test_reordered_devices_keep_the_process_ordinal(tmp_path):
    assert_exact(tmp_path, run_surface(tmp_path, 1, ROUTES, CUDA_VISIBLE_DEVICES="1,0"))


@pytest.mark.parametrize(
    ("timed", "more"), [({}, set()), (GPU_TIME, EVENT_CALLS)], ids=["", "timed"]
)
@seen_or_not
def test_the_hooks_add_only_harmless_calls(tmp_path, timed, more, variables):
    untraced = run_surface(tmp_path, 2, ROUTES, traced=False, **variables)
    traced = run_surface(tmp_path, 2, ROUTES, **timed, **variables)
    assert set(traced.calls - untraced.calls) == QUERIES | more
    assert not untraced.calls - traced.calls
    assert traced.effects == untraced.effects


def test_without_recording_the_hooks_only_forward(tmp_path):
    run_surface(tmp_path, 3, ROUTES, traced=False)
    run_surface(tmp_path, 3, ROUTES, MEMTRACE_DISABLE=1, **GPU_TIME)
    assert (tmp_path / "traced.ledger").read_text() == (tmp_path / "untraced.ledger").read_text()


@pytest.mark.parametrize(
    "deed", ["wait", "context", "spoiled-capture", "captured-event", "stale-handle", "last-error"]
)
def test_the_standin_notices_a_hook_that_meddles(tmp_path, deed):
    _, plain = run_on_standin(tmp_path, "scenes", "captures", traced=False)
    preload = f"{LIBRARY} {GPU}/lib/libmeddler.so"
    _, meddled = run_on_standin(
        tmp_path, "scenes", "captures", status=None, LD_PRELOAD=preload, MEDDLE=deed
    )
    assert meddled.effects[deed] > 0
    assert meddled.effects != plain.effects


def test_each_kind_of_block_has_its_traits(tmp_path):
    run_surface(tmp_path, 4, ROUTES)
    kinds = {(e.details["space"][:4], e.details["traits"]) for e in events_of(tmp_path, "alloc")}
    assert kinds == {
        ("cuda", 0),
        ("cuda", ESTIMATED | HAS_HANDLE),
        ("cuda", HAS_HANDLE),
        ("cuda", STREAM_ORDERED),
        ("pinn", 0),
        ("pinn", REGISTERED),
        ("mana", 0),
    }


@pytest.mark.parametrize(
    "scene",
    [
        "vmm-without-context",
        "vmm-orders",
        "sparse-arrays",
        "imports",
        "pools-off-the-device",
        "graph-order-and-updates",
        "captures",
        "capture-forms",
        "ends-under-marks",
    ],
)
def test_a_scene_behaves_as_untraced_and_equals_the_ledger(tmp_path, scene):
    _, ledger = run_both_ways(tmp_path, "scenes", scene)
    assert_same_history(tmp_path, ledger)


@seen_or_not
def test_the_runtimes_reset_frees_nothing_under_a_created_context(tmp_path, variables):
    _, ledger = run_both_ways(tmp_path, "scenes", "reset-under-created-context", **variables)
    assert_exact(tmp_path, ledger)
    assert reported(tmp_path)["cuda:0"]["live_at_end"] == {"count": 3, "bytes": 1 + 2 + 3}


def test_virtual_memory_needs_no_context(tmp_path):
    _, ledger = run_on_standin(tmp_path, "scenes", "vmm-without-context")
    assert not ledger.effects
    assert history(tmp_path) == [("alloc", "cuda:1", 2 * MIB), ("alloc", "pinned", 4 * MIB)]
    assert [event.details["gauge"] for event in events_of(tmp_path, "gauge")] == [CAPACITY]


def test_one_unmap_can_end_thousands_of_blocks(tmp_path):
    _, ledger = run_on_standin(tmp_path, "scenes", "vmm-many", STANDIN_CAPACITY=8 << 30)
    assert_exact(tmp_path, ledger)
    assert reported(tmp_path)["cuda:0"]["live_at_end"]["count"] == 300


def test_a_handle_is_placed_where_it_is_mapped(tmp_path):
    result, _ = run_on_standin(tmp_path, "scenes", "vmm-placements")
    base = int(result.stdout)
    places = [event.details["address"] for event in events_of(tmp_path, "place")]
    assert places == [base + 2 * MIB, base + 6 * MIB, 0, base]


@seen_or_not
def test_an_array_is_as_large_as_its_texels(tmp_path, variables):
    _, ledger = run_both_ways(tmp_path, "scenes", "array-shapes", **variables)
    assert_exact(tmp_path, ledger)
    assert [size for _, _, size in history(tmp_path)] == [
        1000,
        3 * 3 * 8,
        (16 + 4 + 1 + 1 + 1) * 16,
        16 + 4 + 2 + 1,
        (16 + 4 + 1) * 6,
        2 * 2 * 8,
    ]


def test_a_graphs_blocks_follow_its_edges(tmp_path):
    run_on_standin(tmp_path, "scenes", "graph-order-and-updates", **UNSEEN)
    assert history(tmp_path)[:5] == [
        ("alloc", "cuda:0", 200),
        ("free", "cuda:0", 200),
        ("alloc", "cuda:1", 300),
        ("free", "cuda:1", 300),
        ("alloc", "cuda:0", 100),
    ]
    assert history(tmp_path)[-6][2] == 10000


def test_a_graph_that_allocates_on_the_host_first_has_the_devices_pool_read(tmp_path):
    _, ledger = run_both_ways(tmp_path, "scenes", "graph-on-host-first")
    assert_same_history(tmp_path, ledger)
    gauges = [event.details for event in events_of(tmp_path, "gauge")]
    reserved = [gauge["bytes"] for gauge in gauges if gauge["gauge"] == RESERVED]
    assert reserved == ledger.devices["cuda:0"].reserved == [2 * MIB]


def test_gauges_equal_the_drivers_and_come_before_the_failure(tmp_path):
    _, ledger = run_both_ways(tmp_path, "scenes", "gauges", STANDIN_CAPACITY=64 * MIB)
    events = events_of(tmp_path, "gauge", "failure")
    assert {event.details["space"] for event in events} == {"cuda:1"}
    readings = [(event.details.get("gauge"), event.details.get("bytes")) for event in events]
    assert [reading for reading, _ in itertools.groupby(readings)] == [
        (CAPACITY, 64 * MIB),
        (RESERVED, 4 * MIB),
        (RESERVED, 6 * MIB),
        (DEVICE_FREE, 64 * MIB - 1010),
        (None, None),
        (RESERVED, 2 * MIB),
        (RESERVED, 0),
    ]
    assert ledger.devices["cuda:1"].reserved == [4 * MIB, 6 * MIB, 2 * MIB, 0]
    assert ledger.calls["cuDeviceTotalMem_v2"] == 1


def test_a_forked_child_inherits_no_lock_no_block_and_no_mark(tmp_path):
    run_on_standin(tmp_path, "scenes", "forks", STANDIN_LAG_US=3600 * 10**6, **GPU_TIME)
    events = list(trace_file.events((tmp_path / "trace.zst").read_bytes()))
    assert {e.process for e in events if e.kind.startswith("gpu_")} == {events[0].process}
    parent, *children = report(tmp_path)["processes"]
    assert parent["spaces"]["cuda:1"]["live_at_end"] == {"count": 1, "bytes": 2 * MIB}
    assert len(children) == 20
    assert not any(name.startswith("cuda") for child in children for name in child["spaces"])


def test_a_signal_handler_does_not_wait_for_its_own_threads_lock(tmp_path):
    result, _ = run_on_standin(tmp_path, "locks", traced=False)
    assert "A signal handler called CUDA in the middle of another" in result.stdout
