"""Stand-in drivers that lack optional queries: what cannot be worked out is called a loss."""

import pytest

from gpu import UNSEEN, assert_exact, events_of, needs_hooks, run_both_ways, run_on_standin
from harness import report

pytestmark = needs_hooks

MIB = 1 << 20
CAPACITY, DEVICE_FREE, RESERVED = range(3)
ONE_CARD = {"CUDA_VISIBLE_DEVICES": "0"}


def test_gauges_need_no_uuid_and_no_capture_modes(tmp_path):
    _, ledger = run_both_ways(
        tmp_path, "few_queries", "run-out", driver="terse-driver", STANDIN_CAPACITY=64 * MIB
    )
    gauges = [(e.details["gauge"], e.details["bytes"]) for e in events_of(tmp_path, "gauge")]
    assert gauges == [(CAPACITY, 64 * MIB), (DEVICE_FREE, 64 * MIB - 1000), (RESERVED, 2 * MIB)]
    assert ledger.calls["cuDeviceTotalMem_v2"] == 1


def test_an_absent_query_is_not_asked_of_the_loader(tmp_path):
    result, _ = run_on_standin(tmp_path, "lagging", 2, 0, driver="terse-driver", LD_DEBUG="symbols")
    assert "symbol=cuMemAllocAsync;" in result.stderr
    assert "symbol=cuCtxGetCurrent;" not in result.stderr


@pytest.mark.parametrize("scene", ["reset", "destroy"])
def test_a_context_ends_its_blocks_where_there_is_no_doubt(tmp_path, scene):
    _, ledger = run_both_ways(tmp_path, "few_queries", scene, driver="bare-driver", **ONE_CARD)
    assert ledger.devices["cuda:0"].freed
    assert_exact(tmp_path, ledger)


@pytest.mark.parametrize(
    ("driver", "scene", "query"),
    [
        ("bare-driver", "reset", "cuCtxGetDevice"),
        ("terse-driver", "destroy", "cuCtxGetCurrent"),
        ("terse-driver", "release", "cuDevicePrimaryCtxGetState"),
    ],
)
def test_a_doubt_is_a_loss(tmp_path, driver, scene, query):
    run_both_ways(tmp_path, "few_queries", scene, driver=driver)
    assert any(query in text for text in report(tmp_path, complete=False)["warnings"])


@pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])
def test_the_runtime_answers_for_its_driver(tmp_path, variables):
    _, ledger = run_both_ways(tmp_path, "few_queries", "runtime", driver="bare-driver", **variables)
    assert ledger.devices["cuda:1"].made == [200, 30]
    assert_exact(tmp_path, ledger)
