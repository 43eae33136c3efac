"""The report on the GPU's clock, over stand-in streams that lag by a set delay."""

import re
from statistics import median

import pytest

from gpu import needs_hooks, run_on_standin
from harness import report, run_report
from views import row_of, summary, undocumented_keys, words_of

pytestmark = needs_hooks

MIB = 1 << 20
STEPS, MARKS_PER_STEP = 21, 6
LAG_US = 100_000
# A mark is queued just before its event is stamped, and the scheduler may come between the two.
THE_LAG = pytest.approx(LAG_US, rel=0.05)


def run_lagging(folder, *mode, lag_us=LAG_US):
    run_on_standin(
        folder, "lagging", STEPS, 2000, *mode, STANDIN_LAG_US=lag_us, MEMTRACE_GPU_TIME=1
    )


def process_on(folder, clock, *options):
    result = report(folder, "--clock", clock, *options)
    assert result["clock"] == clock
    return result["processes"][0]


@pytest.fixture(scope="module")
def lagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lagged")
    run_lagging(folder)
    return folder


@pytest.mark.parametrize("clock", ["host", "gpu"])
def test_both_clocks_give_the_lag(lagged, clock):
    lag = process_on(lagged, clock)["gpu_lag"]
    assert lag["marks"] == lag["answered"] == STEPS * MARKS_PER_STEP
    assert lag["median_us"] == THE_LAG
    assert lag["largest_us"] >= lag["median_us"]
    assert undocumented_keys(report(lagged, "--clock", clock)) == []


def test_steps_and_stream_ordered_blocks_come_later_by_the_delay(lagged):
    host, gpu = (process_on(lagged, clock)["spaces"]["cuda:0"] for clock in ("host", "gpu"))
    pairs = list(zip(host["steps"], gpu["steps"], strict=True))

    assert median(late["begin_us"] - early["begin_us"] for early, late in pairs) == THE_LAG
    for step in gpu["steps"]:
        assert (step["begin_bytes"], step["peak_bytes"], step["floor_bytes"]) == (MIB, 5 * MIB, MIB)
    first = gpu["steps"][0]
    assert first["begin_us"] <= gpu["peak"]["time_us"] <= first["begin_us"] + first["duration_us"]
    assert gpu["peak"] | {"time_us": 0} == host["peak"] | {"time_us": 0}
    assert gpu["peak"]["time_us"] > host["peak"]["time_us"] + LAG_US / 2


def test_the_other_spaces_stay_at_the_hosts_time(lagged):
    def without_times(space):
        steps = [step | {"begin_us": 0, "duration_us": 0} for step in space["steps"]]
        return space | {"steps": steps}

    host, gpu = (process_on(lagged, clock)["spaces"]["host"] for clock in ("host", "gpu"))
    assert without_times(gpu) == without_times(host)


def test_a_step_can_be_chosen_on_the_gpus_clock(lagged):
    whole = process_on(lagged, "gpu")["spaces"]["cuda:0"]
    chosen = process_on(lagged, "gpu", "--steps", 7)
    assert chosen["spaces"]["cuda:0"]["steps"] == whole["steps"][7:8]
    assert chosen["gpu_lag"]["marks"] == MARKS_PER_STEP


def test_the_summary_says_which_clock_it_shows(lagged):
    text = summary(lagged)
    assert re.search(r"The GPU typically ran .* behind the CPU, and .* at most", text)
    assert "Times are on the CPU's clock." in words_of(text)
    assert "--clock gpu" in row_of(text, "Next:")

    text = summary(lagged, "--clock", "gpu")
    assert "timed by the GPU's clock, and everything else by the CPU's." in words_of(text)
    assert "--clock gpu" in row_of(text, "Next:")


def test_marks_that_were_never_reached_give_no_clock(tmp_path):
    run_lagging(tmp_path, "leave", lag_us=600_000_000)
    assert process_on(tmp_path, "host")["gpu_lag"]["median_us"] is None
    result = run_report(tmp_path, "--clock", "gpu", "trace.zst", status=2)
    assert "they were requested, but the GPU never reported any" in result.stderr


def test_a_base_is_read_on_the_same_clock(lagged, tmp_path):
    run_lagging(tmp_path, "leave", lag_us=600_000_000)
    options = ["--clock", "gpu", "--diff", tmp_path / "trace.zst", "trace.zst"]
    assert "the GPU never reported any" in run_report(lagged, *options, status=1).stderr
