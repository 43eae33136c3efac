"""Seeded random programs keep their own ledger, and the report equals it in every figure."""

import pytest

import trace_file
from harness import REPORT, program, report, run
from oracle import CDF_POINTS, LISTED_FAILURES, Oracle, assert_matches, read_ledger
from trace_file import Cursor, number, sized


def trace_random_calls(folder, seed, steps, calls):
    run([program("random_calls"), "ledger", seed, steps, calls], folder)
    return read_ledger(folder / "ledger")


def check(folder, ledger, min_size=0, steps=None):
    """Compare the report with the oracle, and return what the oracle expected."""
    expected = Oracle(ledger, min_size, steps).process()
    options = ["--min-size", min_size] if min_size else []
    if steps is not None:
        options += ["--steps", steps.start if len(steps) == 1 else f"{steps.start}:{steps.stop}"]
    result = report(folder, *options)

    (process,) = result["processes"]
    assert_matches(process, expected)
    assert result["warnings"] == []
    assert result["job"]["peak_bytes"] == {
        name: space["peak"]["bytes"] for name, space in expected["spaces"].items()
    }
    return expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("steps", "calls"), [(1, 500), (2, 300), (3, 5), (12, 200), (300, 20)])
def test_every_figure_equals_the_ledger(tmp_path, seed, steps, calls):
    ledger = trace_random_calls(tmp_path, 100 * steps + seed, steps, calls)
    for min_size in (0, 1, 4096):
        check(tmp_path, ledger, min_size)
    for chosen in (range(1), range(steps - 1, steps + 5), range(steps // 3, 2 * steps // 3 + 1)):
        check(tmp_path, ledger, steps=chosen)
    check(tmp_path, ledger, 256, range(steps // 2, steps // 2 + 1))


def script_times(path):
    """Rewrite a trace of one process so that its clock ticks once at each call of the ledger."""
    ticking_ops = {0, 1, 2, 3, 4, 19}  # frees, allocations, replacements and failures
    frames, now = [], 0
    for frame in trace_file.kept_frames(path.read_bytes()):
        _, job, sections = trace_file.read_payload(trace_file.payload_of(frame))
        payload = number(now) + sized(job.data)
        for process, position, columns in sections:
            ticks = [op in ticking_ops for op in trace_file.read_all(columns[0], Cursor.number)]
            now += sum(ticks)
            rewritten = [column.data for column in columns]
            rewritten[1:3] = bytes(ticks), number(1) * len(ticks)
            payload += number(process) + number(position) + number(len(columns))
            payload += b"".join(map(sized, rewritten))
        frames.append(trace_file.with_payload(frame, payload))
    path.write_bytes(b"".join(frames))


@pytest.mark.parametrize("seed", range(3))
def test_the_guess_without_steps_equals_the_ledger(tmp_path, seed):
    ledger = trace_random_calls(tmp_path, seed, 0, 400)
    script_times(tmp_path / "trace.zst")
    host = check(tmp_path, ledger)["spaces"]["host"]
    check(tmp_path, ledger, 64)
    assert all(host[name]["count"] for name in ("temporary", "persistent", "undecided"))


def test_many_sizes_and_failures_are_thinned_but_exact(tmp_path):
    host = check(tmp_path, trace_random_calls(tmp_path, 7, 20, 4000))["spaces"]["host"]
    assert len(host["cdf"]["temporary"]) > CDF_POINTS
    assert host["failure_count"] > LISTED_FAILURES


def test_a_wrapped_ring_keeps_the_totals_and_the_last_steps(tmp_path):
    run(
        [program("random_calls"), "ledger", 5, 60, 3000],
        tmp_path,
        env={"MEMTRACE_MAX_SIZE": "256K"},
    )
    expected = Oracle(read_ledger(tmp_path / "ledger")).process()
    result = report(tmp_path)

    (process,) = result["processes"]
    assert process["wrapped"]
    assert any("only the events that remain" in warning for warning in result["warnings"])
    for name, space in expected["spaces"].items():
        kept = len(process["spaces"][name]["steps"])
        assert 0 < kept < 60
        whole = {key: space[key] for key in ("peak", "allocations", "live_at_end", "failure_count")}
        expected["spaces"][name] = whole | {"steps": space["steps"][-kept:]}
    assert_matches(process, expected)


@pytest.mark.unsanitized
@pytest.mark.parametrize("steps", [0, 1, 2])
def test_the_reports_memory_does_not_follow_the_events(tmp_path, steps):
    def peak_kib(blocks):
        command = [program("scripted_calls"), "steps", steps, "churn", blocks]
        run(command, tmp_path, env={"MEMTRACE_MAX_SIZE": 0})
        assert report(tmp_path)["processes"][0]["events"] > blocks
        measure = [program("peak_rss"), REPORT, "--json", "trace.zst"]
        return int(run(measure, tmp_path, traced=False).stdout)

    # One byte for each of the 10 million events would be five times this margin.
    assert peak_kib(5_000_000) < peak_kib(50_000) + 2048
