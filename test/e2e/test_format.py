"""The trace is what docs/internals/trace-format.md says, and every released version still opens."""

import json
import subprocess
import time
from itertools import islice

import pytest

import trace_file
from harness import ROOT, program, report, run, run_report
from oracle import assert_matches
from trace_file import number, sized

TRACES = ROOT / "test/traces"
THIRD = 64 << 10


@pytest.fixture
def trace(tmp_path):
    run([program("every_record")], tmp_path, status=7)
    return tmp_path / "trace.zst"


def test_a_second_reader_finds_the_calls_that_were_made(tmp_path):
    started = time.monotonic()
    run([program("every_record")], tmp_path, status=7)
    elapsed_us = (time.monotonic() - started) * 1e6
    events = list(trace_file.events((tmp_path / "trace.zst").read_bytes()))
    calls = [event for event in events if event.kind != "state"]
    state = events[-1].details
    mapped = calls[-4].details["at"]
    assert calls[5].details.pop("origin")["label"] == 0

    assert [(event.kind, event.details) for event in calls] == [
        ("alloc", {"space": 0, "size": 1000}),
        ("step_begin", "train"),
        ("range_push", "forward"),
        ("alloc", {"space": 0, "size": 300}),
        ("replace", {"distance": 0, "size": 5000}),
        ("failure", {"space": 0, "size": 1 << 63}),
        ("space", {"index": 1, "name": "pool:arena", "gpu": ""}),
        ("alloc", {"space": 1, "traits": 0, "size": 64, "at": 0x7000}),
        ("range_pop", None),
        ("free", {"distance": 1}),
        ("step_end", None),
        ("step_begin", "eval"),
        ("free", {"distance": 0}),
        ("space", {"index": 2, "name": "mmap", "gpu": ""}),
        ("alloc", {"space": 2, "traits": 0, "size": 3 * THIRD, "at": mapped}),
        ("replace", {"space": 2, "traits": 16, "size": THIRD, "at": mapped, "distance": 0}),
        ("alloc", {"space": 2, "traits": 0, "size": THIRD, "at": mapped + 2 * THIRD}),
        ("free", {"distance": 6}),
    ]
    assert {event.thread for event in calls if event.kind == "alloc"} == {state["pid"]}
    assert (state["end"], state["exit_code"], state["step_count"]) == (1, 7, 2)
    assert state["command"] == [str(program("every_record"))]
    assert [space["peak_bytes"] for space in state["spaces"]] == [6000, 64, 3 * THIRD]
    assert 49_900 <= calls[11].time - calls[10].time <= state["end_us"] <= elapsed_us


def test_a_checkpoint_lists_the_live_blocks(tmp_path):
    script = ["keep", 70_000, "pool", "arena", "step", "train", "flat-steps", 300_000]
    run([program("scripted_calls"), *script], tmp_path, env={"MEMTRACE_MAX_SIZE": "8K"})
    state, blocks, *_ = trace_file.events((tmp_path / "trace.zst").read_bytes())

    assert (state.details["role"], state.details["step_count"] > 1) == (1, True)
    assert [(block["id"], block["size"], block["space"]) for block in blocks.details[:2]] == [
        (1, 70_000, 0),
        (2, 1000, 1),
    ]


def test_zstd_accepts_a_trace_and_every_frame_has_a_checksum(trace):
    subprocess.run(["zstd", "-qt", trace], check=True)
    frames = trace_file.kept_frames(trace.read_bytes())
    assert all(frame.zstd[4] & 4 and frame.version == 2 for frame in frames)
    assert frames[-1].flags & trace_file.SETTLED


def with_unknown_parts(payload):
    """Puts a note of an unknown kind first in each section, and an unknown column last."""
    start, job, sections = trace_file.read_payload(payload)
    result = number(start) + sized(job.data + b"more" if job else b"")
    for process, position, cursors in sections:
        columns = [cursor.data for cursor in cursors] + [b"stacks, perhaps"]
        for index, first in enumerate([number(200), number(0), number(1)]):
            columns[index] = first + columns[index]
        columns[8] = sized(b"a sample, perhaps") + columns[8]
        result += number(process) + number(position) + number(len(columns))
        result += b"".join(map(sized, columns))
    return result


def test_unknown_notes_and_columns_are_skipped(trace):
    expected = report(trace.parent)
    trace.write_bytes(
        b"".join(
            trace_file.with_payload(frame, with_unknown_parts(trace_file.payload_of(frame)))
            for frame in trace_file.kept_frames(trace.read_bytes())
        )
    )
    assert report(trace.parent) == expected


def test_a_later_version_is_refused_by_name(trace):
    frames = trace_file.kept_frames(trace.read_bytes())
    trace.write_bytes(b"".join(trace_file.labelled(frame, version=99) for frame in frames))
    assert "version 99" in run_report(trace.parent, "trace.zst", status=1).stderr


@pytest.mark.parametrize("name", sorted(path.stem for path in TRACES.glob("*.zst")))
def test_a_trace_of_each_released_version_opens_whole(name):
    expected = json.loads((TRACES / f"{name}.json").read_text())
    assert_matches(report(TRACES, trace=f"{name}.zst"), expected, name)


@pytest.mark.parametrize("name", ["version-1-stacks", "version-1-stacks-wrapped"])
def test_a_kept_trace_has_its_stacks_and_samples(name):
    """A worker in it writes to 32 MiB of its parent's, and grow.py keeps two byte arrays."""
    processes = report(TRACES, trace=f"{name}.zst")["processes"]
    worker, python = processes[3:5]
    sites = python["spaces"]["host"]["sites"][:2]

    assert [(site["function"], site["line"], site["at_peak_bytes"]) for site in sites] == [
        ("weights", 2, 3_000_001),
        ("batch", 4, 2_000_001),
    ]
    assert worker["resident"]["peak_rss_bytes"] == pytest.approx(34 << 20, abs=1 << 20)
    assert [finding["kind"] for finding in worker["findings"]] == ["copied_pages"]


def test_a_second_reader_finds_a_blocks_range_and_the_samples(trace):
    data = trace.read_bytes()
    events = list(trace_file.events(data, side_notes=True))
    texts, frames = (
        {key: value for e in events if e.kind == kind for key, value in e.details.items()}
        for kind in ("texts", "frames")
    )
    payloads = [
        trace_file.read_payload(trace_file.payload_of(f)) for f in trace_file.kept_frames(data)
    ]
    origins = [
        origin
        for _, _, sections in payloads
        for _, _, columns in sections
        for origin in islice(trace_file.block_origins(columns[9]), 4)
        if origin["stack"]
    ]
    ranges = [origin["range"] and texts[frames[origin["range"]]["name"]][0] for origin in origins]
    job = trace_file.read_job([record for _, record, _ in payloads if record][-1])
    state, result = events[-1].details, report(trace.parent)
    resident = result["processes"][0]["resident"]

    assert ranges[:4] == [0, "forward", "forward", "forward"]
    assert texts[frames[origins[0]["stack"]]["file"]][0] == str(program("every_record"))
    assert state["resident"]["peak_rss"] == resident["peak_rss_bytes"] > 0
    assert state["resident"]["last"]["file"] == resident["last"]["file_bytes"] > 0
    assert job["peak_pss"] == result["job"]["peak_pss_bytes"] > 0
    assert job["machine"] == result["job"]["resident"]["machine_bytes"] > 0


def test_an_ended_process_keeps_the_holders_of_its_peak():
    events = trace_file.events((TRACES / "version-1-stacks-wrapped.zst").read_bytes())
    python = next(e.details for e in events if "grow.py" in e.details["command"])
    holders = python["holders"]
    rows = [row for row in holders["rows"] if row["space"] == 0]
    frame = holders["frames"][next(row for row in rows if row["bytes"] == 3_000_001)["stack"]]

    assert sum(row["bytes"] for row in rows) == python["spaces"][0]["peak_bytes"]
    assert frame["file"] in holders["texts"]


def test_the_current_version_has_a_kept_trace(trace):
    version = trace_file.kept_frames(trace.read_bytes())[0].version
    kept = [trace_file.kept_frames(path.read_bytes())[0].version for path in TRACES.glob("*.zst")]
    assert set(kept) == set(range(1, version + 1))
