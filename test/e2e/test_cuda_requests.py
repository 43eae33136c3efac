"""Which errors are a lack of memory, and which space a location means. On the stand-in driver."""

import pytest

from gpu import UNSEEN, assert_exact, needs_hooks, reported, run_both_ways
from harness import report

pytestmark = needs_hooks

OUT_OF_MEMORY = 2
OTHER_ERRORS = {"invalid": 1, "registered": 712, "not-permitted": 800, "not-supported": 801}
UNKNOWN_LOCATION = 99

each_layer = pytest.mark.parametrize(
    ("calls", "variables"),
    [("driver", {}), ("runtime", {}), ("runtime", UNSEEN)],
    ids=["driver", "runtime-and-driver", "runtime"],
)


@each_layer
def test_each_out_of_memory_error_is_a_failure(tmp_path, calls, variables):
    run_both_ways(tmp_path, "requests", calls, OUT_OF_MEMORY, **variables)
    assert sum(len(space["failures"]) for space in reported(tmp_path).values()) == 10


@each_layer
@pytest.mark.parametrize("error", OTHER_ERRORS.values(), ids=OTHER_ERRORS)
def test_no_other_error_is_one(tmp_path, calls, variables, error):
    run_both_ways(tmp_path, "requests", calls, error, **variables)
    assert not any(space["failures"] for space in reported(tmp_path).values())


@pytest.mark.parametrize("way", ["create", "pool", "graph"])
@pytest.mark.parametrize(
    ("kind", "number", "space"),
    [(1, 0, "cuda:0"), (2, 0, "pinned"), (3, 1, "pinned"), (6, 0x100, "cuda:0"), (6, 1, "cuda:1")],
)
def test_a_location_names_its_space(tmp_path, way, kind, number, space):
    _, ledger = run_both_ways(tmp_path, "requests", way, kind, number)
    assert list(reported(tmp_path)) == [space]
    assert_exact(tmp_path, ledger)


@pytest.mark.parametrize("way", ["create", "graph"])
def test_an_unknown_location_is_a_loss_and_in_no_space(tmp_path, way):
    run_both_ways(tmp_path, "requests", way, UNKNOWN_LOCATION, 0)
    assert reported(tmp_path, complete=False) == {}
    [warning] = report(tmp_path, complete=False)["warnings"]
    assert "in a location that this version of memtrace does not know" in warning


def test_the_driver_places_the_blocks_of_a_pool_in_an_unknown_location(tmp_path):
    _, ledger = run_both_ways(tmp_path, "requests", "pool", UNKNOWN_LOCATION, 0)
    assert_exact(tmp_path, ledger)
