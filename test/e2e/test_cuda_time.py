"""What MEMTRACE_GPU_TIME records. The lag is the stand-in's: none of this runs on a GPU."""

import re
import statistics
from itertools import pairwise

import pytest

from gpu import UNSEEN, assert_exact, events_of, needs_hooks, run_both_ways, run_on_standin

pytestmark = needs_hooks

LAG_US = 30_000
TIMED = {"MEMTRACE_GPU_TIME": 1, "STANDIN_LAG_US": LAG_US}
MARKED = ("step_begin", "step_end", "range_push", "range_pop", "alloc", "free")
STEP = ["step_begin", "range_push", "alloc", "range_pop", "free", "step_end"]


def marks(folder):
    """Each marked event with its lag, which is None if the trace says that it is unknown."""
    waiting, marked, lags, mark = {}, [], {}, None
    for event in events_of(folder, "gpu_mark", "gpu_reached", *MARKED):
        if event.kind == "gpu_mark":
            mark = event.details
        elif event.kind == "gpu_reached":
            time, asked = event.details["time_us"], waiting.pop(event.details["mark"], None)
            if asked:
                lags[event.details["mark"]] = time - asked.time if time else None
        elif mark:
            assert mark not in lags
            waiting[mark] = event
            marked.append((mark, event))
            mark = None
    assert not waiting, "each mark is answered, after its event"
    return [(event, lags[mark]) for mark, event in marked]


def assert_lag(lags):
    # A thread can be preempted between the stand-in's reading of the clock and ours.
    assert statistics.median(lags) == pytest.approx(LAG_US, abs=1000)


def test_each_boundary_and_stream_ordered_call_is_reached_after_the_lag(tmp_path):
    _, ledger = run_both_ways(tmp_path, "lagging", 5, 2000, **TIMED)
    assert_exact(tmp_path, ledger)
    found = marks(tmp_path)
    assert [event.kind for event, _ in found] == 5 * STEP
    for kind in STEP:
        assert_lag([lag for event, lag in found if event.kind == kind])


@pytest.mark.parametrize("value", ["", "0", "off"])
def test_it_is_off_unless_asked_for(tmp_path, value):
    _, ledger = run_on_standin(tmp_path, "lagging", 2, 0, MEMTRACE_GPU_TIME=value)
    assert not events_of(tmp_path, "gpu_mark", "gpu_reached")
    assert not [name for name in ledger.calls if name.startswith("cuEvent")]


def test_the_exit_does_not_wait_for_the_gpu(tmp_path):
    an_hour = {"STANDIN_LAG_US": 3600 * 10**6}
    _, ledger = run_both_ways(tmp_path, "lagging", 2, 0, "leave", **TIMED | an_hour)
    assert "wait" not in ledger.effects
    assert [lag for _, lag in marks(tmp_path)] == 12 * [None]


def test_events_are_pooled_and_the_reference_stays_young(tmp_path):
    _, ledger = run_on_standin(tmp_path, "lagging", 50, 20_000, **TIMED)
    found = marks(tmp_path)
    assert found[-1][0].time - found[0][0].time > 1_900_000
    longest_pause_us = max(b.time - a.time for (a, _), (b, _) in pairwise(found))
    assert max(ledger.elapsed_ms) < 1200 + longest_pause_us / 1000
    assert ledger.calls["cuEventCreate"] < 20 < len(found) == 300
    assert_lag([lag for _, lag in found[-30:]])


def test_marks_beyond_the_limit_are_unknown(tmp_path):
    an_hour = {"STANDIN_LAG_US": 3600 * 10**6}
    _, ledger = run_on_standin(tmp_path, "lagging", 3000, 0, "leave", **TIMED | an_hour)
    assert len(marks(tmp_path)) == 18000
    assert 16384 < ledger.calls["cuEventCreate"] < 16500


@pytest.mark.parametrize("variables", [{}, UNSEEN], ids=["seen", "unseen"])
def test_a_capture_is_left_alone_and_timing_goes_on_after_it(tmp_path, variables):
    _, ledger = run_both_ways(tmp_path, "scenes", "captures", **TIMED, **variables)
    assert_exact(tmp_path, ledger)
    events = events_of(tmp_path, "gpu_mark", "step_begin")
    reached = {e.details["mark"]: e.details["time_us"] for e in events_of(tmp_path, "gpu_reached")}
    steps = {e.details: events[i - 1] for i, e in enumerate(events) if e.kind == "step_begin"}
    assert reached[steps["captured"].details] == 0
    assert reached[steps["after"].details] > 0


@pytest.mark.parametrize("scene", ["captures", "capture-forms"])
def test_no_event_is_touched_while_any_thread_captures(tmp_path, scene):
    _, ledger = run_both_ways(tmp_path, "scenes", scene, **TIMED)
    assert_exact(tmp_path, ledger)
    calls = (tmp_path / "traced.ledger").read_text()
    captures = re.findall("cuStreamBeginCapture(.*?)cuStreamEndCapture", calls, re.DOTALL)
    assert "cuMemAllocAsync" in captures[0]
    assert not any("cuEvent" in during for during in captures)
    assert "cuEventRecord" in calls.rpartition("cuStreamEndCapture")[2]


def test_streams_and_contexts_can_end_under_their_marks(tmp_path):
    slow = {"STANDIN_LAG_US": 200_000}
    run_both_ways(tmp_path, "scenes", "ends-under-marks", **TIMED | slow)
    lags = {e.details: lag for e, lag in marks(tmp_path) if isinstance(e.details, str)}
    assert "before CUDA" not in lags
    assert lags["no context"] is None
    assert lags["after"] > 0


def test_it_needs_no_capture_api_and_only_the_newer_elapsed_time(tmp_path):
    run_both_ways(tmp_path, "lagging", 5, 2000, driver="terse-driver", **TIMED)
    lags = [lag for _, lag in marks(tmp_path)]
    assert len(lags) == 5 * len(STEP)
    assert_lag(lags)


def test_a_range_in_a_host_function_calls_no_cuda(tmp_path):
    _, ledger = run_both_ways(tmp_path, "scenes", "host-function", **TIMED)
    assert ledger.calls["cuEventRecord"] > 0
    assert events_of(tmp_path, "range_push")[-1].details == "host function"
    assert (tmp_path / "traced.ledger").read_text().endswith("call cuCtxSetCurrent\n")
