"""NVML's figures, through a stand-in for it and for the driver. None of this is on a GPU."""

import pytest

from gpu import card, needs_hooks, nvml_settings, run_on_standin
from harness import collector_pid, program, report, run, run_report, wait_until

pytestmark = needs_hooks

MIB = 1 << 20
HELD, CONTEXT = 64 * MIB, 300 * MIB
OWN = HELD + CONTEXT
FOREIGN_PID = 4_999_999  # beyond the kernel's largest


def hold(folder, *rows, **variables):
    """Lists the rows, where $PPID is the program, until NVML has been asked a few times."""
    table = "".join(f"{name} {pid} {size}\n" for name, pid, size in rows)
    script = f'printf "{table}" >new; mv new table; '
    script += 'until [ "$(grep -c list log)" -ge 4 ]; do sleep 0.05; done'
    run_on_standin(folder, "holding", HELD // MIB, script, **nvml_settings(folder), **variables)
    return report(folder)["processes"][0]["resident"]


def holders_summary(folder):
    """The shell's loop can pass for steps, and would then lead the summary."""
    pid = report(folder)["processes"][0]["pid"]
    return run_report(folder, "--pid", pid, "trace.zst").stdout


@pytest.mark.parametrize(("visible", "name"), [("0,1", card(0)), ("1,0", card(1, "MIG"))])
def test_the_context_is_what_nvml_counts_beyond_the_blocks(tmp_path, visible, name):
    others = [(name, FOREIGN_PID + i, MIB) for i in range(100)]
    elsewhere = (card(1 - int(visible[0])), "$PPID", 999 * MIB)
    rows = [*others, (name, "$PPID", OWN), elsewhere]
    resident = hold(tmp_path, *rows, CUDA_VISIBLE_DEVICES=visible)

    assert resident["peak_device_bytes"] == {"cuda:0": OWN}
    assert resident["devices"]["cuda:0"] == {
        "total_bytes": OWN,
        "block_bytes": HELD,
        "context_bytes": CONTEXT,
        "card_peak_bytes": OWN + 100 * MIB,
    }
    summary = holders_summary(tmp_path)
    assert "364 MiB: 64.0 MiB of allocations, and 300 MiB that CUDA itself needs" in summary


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([(FOREIGN_PID, OWN)], id="the host's pids"),
        pytest.param([("$PPID", 0), (FOREIGN_PID, OWN)], id="our pid with no size"),
        pytest.param([("$PPID", 2**64 - 1), (FOREIGN_PID, OWN)], id="a size that is not available"),
        pytest.param([("$PPID", OWN // 2), ("$PPID", OWN // 2)], id="one pid for all"),
        pytest.param([("$PPID", MIB), (FOREIGN_PID, OWN - MIB)], id="a host pid that equals ours"),
    ],
)
def test_in_a_container_the_figure_is_unknown_and_the_cards_is_given(tmp_path, rows):
    resident = hold(tmp_path, *[(card(0), *row) for row in rows])

    assert resident["peak_device_bytes"] == {"cuda:0": None}
    assert resident["devices"]["cuda:0"] == {
        "total_bytes": None,
        "block_bytes": None,
        "context_bytes": None,
        "card_peak_bytes": OWN,
    }
    assert "up to 364 MiB for all processes together" in holders_summary(tmp_path)


def test_a_job_outlives_an_nvml_that_hangs(tmp_path):
    script = "until grep -q init log; do sleep 0.02; done; "
    script += f"{program('scripted_calls')} flat-steps 1000"
    run_on_standin(tmp_path, "holding", 1, script, **nvml_settings(tmp_path), STANDIN_NVML_HANG=1)

    processes = report(tmp_path)["processes"]
    assert processes[0]["resident"]["peak_device_bytes"] == {"cuda:0": None}
    assert max(process["step_count"] for process in processes) == 1000
    assert not (tmp_path / "trace.zst.live").exists()
    wait_until(lambda: collector_pid(tmp_path) is None)


def test_nvml_is_left_alone_by_a_job_without_a_device(tmp_path):
    run([program("resident"), "sleep", 150], tmp_path, env=nvml_settings(tmp_path))

    assert report(tmp_path)["processes"][0]["resident"]["peak_device_bytes"] == {}
    assert not (tmp_path / "log").read_text()
