"""A GPU's memory breakdown, and why an allocation failed, against a caching pool's own account."""

import re

import pytest

from gpu import needs_hooks, run_on_standin
from harness import report, run_report
from views import (
    assert_steps_are_whole_or_cut,
    drop_an_early_frame,
    row_of,
    summary,
    undocumented_keys,
    words_of,
)

pytestmark = needs_hooks

MIB = 1 << 20
CAPACITY = 256 * MIB
WORKSPACE = 12 * MIB


def run_pool(folder, scenario, **variables):
    """What the pool printed at each failure, and the stand-in's account of the device."""
    result, ledger = run_on_standin(
        folder, "caching_pool", scenario, STANDIN_CAPACITY=CAPACITY, **variables
    )
    return [list(map(int, line.split())) for line in result.stdout.splitlines()], ledger.figures()


def account_of(failure):
    breakdown = failure["layers"]
    return [
        failure["bytes"],
        *(breakdown[f"{part}_bytes"] for part in ("tensor", "slack", "largest_gap")),
    ]


def cells(text, label):
    return re.split(r"  +", row_of(text, label).strip())[1:]


def test_each_failure_equals_the_pools_own_account(tmp_path):
    accounts, driver = run_pool(tmp_path, "fails_twice")
    result = report(tmp_path)
    (process,) = result["processes"]
    pool, device = process["spaces"]["pool:cache"], process["spaces"]["cuda:0"]

    assert [account_of(failure) for failure in pool["failures"]] == accounts
    assert [failure["cause"] for failure in pool["failures"]] == ["fragmentation", "full_device"]
    for failure in pool["failures"]:
        assert failure["layers"]["other_bytes"] == WORKSPACE
        assert failure["free_bytes"] == CAPACITY - failure["layers"]["total_bytes"]
        assert failure["elsewhere_bytes"] == 0
    assert [failure["outcome"] for failure in device["failures"]] == ["passed_on"] * 4
    assert (pool["refused_count"], device["refused_count"]) == (2, 0)
    assert (pool["kind"], pool["device"], pool["gpu"]) == (
        "pool",
        "cuda:0",
        driver["cuda:0"]["gpu"],
    )

    breakdown = process["devices"]["cuda:0"]
    assert breakdown["capacity_bytes"] == CAPACITY
    assert breakdown["at_peak"]["total_bytes"] == driver["cuda:0"]["peak"]
    assert breakdown["at_pool_peak"]["tensor_bytes"] == pool["peak"]["bytes"]
    assert undocumented_keys(result) == []


def test_fragmentation_in_words(tmp_path):
    run_pool(tmp_path, "fragments")
    text = summary(tmp_path)
    assert re.search(
        r"! Out of memory on GPU 0: an allocation of 60.0 MiB failed in step 1, "
        r"with 37.0 MiB of pool memory \(pool:cache\) in use. "
        r"It was requested at make \(caching_pool.c:\d+\) .* "
        r"The cause is fragmentation: there was enough free memory, but not in one usable piece. "
        r"The allocator's cache had 155 MiB unused, and its largest free piece was 19.0 MiB. "
        r"The free memory is broken up by allocations from .* Try ",
        words_of(text),
    )
    assert cells(text, "GPU 0 at the failure") == [
        *("37.0 MiB", "155 MiB", "12.0 MiB", "204 MiB", "256 MiB")
    ]
    assert cells(text, "GPU 0 at its peak")[:2] == ["224 MiB", "0 B"]


def test_a_full_device_in_words(tmp_path):
    run_pool(tmp_path, "leaks")
    text = words_of(summary(tmp_path))
    assert "The GPU did not have room: 20.0 MiB of its 256 MiB was free." in text
    assert "fragmentation" not in text


def test_a_recovery_is_no_error(tmp_path):
    _, driver = run_pool(tmp_path, "recovers")
    assert driver["cuda:0"]["failures"] == [160 * MIB]
    (failure,) = report(tmp_path)["processes"][0]["spaces"]["cuda:0"]["failures"]
    assert failure["outcome"] == "recovered"
    text = summary(tmp_path)
    assert "!" not in text
    assert "1 allocation failed at first, and succeeded on a retry" in text


def test_a_failure_after_the_ring_has_wrapped(tmp_path):
    accounts, _ = run_pool(tmp_path, "runs_long", MEMTRACE_MAX_SIZE="128K")
    (process,) = report(tmp_path)["processes"]
    assert process["wrapped"]
    assert list(map(account_of, process["spaces"]["pool:cache"]["failures"])) == accounts
    assert process["devices"]["cuda:0"]["capacity_bytes"] == CAPACITY
    assert process["devices"]["cuda:0"]["pool_peak_is_gone"]
    assert "* The trace no longer has the true peak" in summary(tmp_path)


@pytest.mark.parametrize(
    ("space", "shown"), [("cuda:0", True), ("pool:cache", True), ("host", False)]
)
def test_a_selection_keeps_the_breakdown_of_its_devices(tmp_path, space, shown):
    run_pool(tmp_path, "fragments")
    whole = report(tmp_path)["processes"][0]["devices"]
    assert report(tmp_path, "--space", space)["processes"][0]["devices"] == (whole if shown else {})
    assert ("unused cache" in summary(tmp_path, "--space", space)) == shown


def test_a_failure_after_damage_in_the_middle(tmp_path):
    accounts, _ = run_pool(tmp_path, "runs_long", MEMTRACE_MAX_SIZE="1M")
    (whole,) = report(tmp_path)["processes"]
    lost = drop_an_early_frame(tmp_path, after_steps=2)

    (damaged,) = report(tmp_path, complete=False)["processes"]
    pool, true = (process["spaces"]["pool:cache"] for process in (damaged, whole))
    assert list(map(account_of, pool["failures"])) == accounts
    assert (pool["peak"], pool["allocations"]) == (true["peak"], true["allocations"])
    assert_steps_are_whole_or_cut(pool["steps"], true["steps"])
    assert len(pool["steps"]) == 3000 - lost < 3000
    title = f"Heap memory in each step, from step 0 to 2999; the trace lacks {lost:,} steps"
    assert row_of(summary(tmp_path, "--space", "host"), "Heap memory in each step") == title


def test_a_terminal_of_80_columns_shows_every_figure(tmp_path):
    run_pool(tmp_path, "fragments")
    wide, narrow = (
        run_report(tmp_path, "trace.zst", env={"COLUMNS": width}).stdout for width in (100, 80)
    )
    figures = [row_of(text, "GPU 0 at the failure").split()[-10:] for text in (wide, narrow)]

    assert figures[0] == figures[1]
    assert row_of(narrow, "GPU memory breakdown").endswith("capacity")
