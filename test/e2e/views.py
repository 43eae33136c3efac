"""Reads memtrace-report's views, and checks what must hold of every one."""

import unicodedata
from itertools import pairwise

import trace_file
from harness import ROOT, run_report


def columns(row):
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in row
    )


def summary(folder, *options, trace="trace.zst", locale="C.UTF-8"):
    """The summary, checked for what must hold of every one."""
    text = run_report(folder, *options, trace, env={"LC_ALL": locale}).stdout
    rows = text.split("\n")[:-1]
    assert len(rows) <= 35, text
    assert max(map(columns, rows)) <= 100, text
    assert all(row.isprintable() and row == row.rstrip() for row in rows), text
    assert "\N{REPLACEMENT CHARACTER}" not in text
    return text


def row_of(text, start):
    return next(row for row in text.splitlines() if row.strip().startswith(start))


def words_of(text):
    """The text on one line, since a sentence may break anywhere."""
    return " ".join(text.split())


def keys(value, parent=None):
    if isinstance(value, list):
        return {key for item in value for key in keys(item)}
    if not isinstance(value, dict):
        return set()
    is_by_space = parent in ("spaces", "devices", "peak_bytes", "peak_device_bytes")
    own = set() if is_by_space else set(value)
    return own.union(*(keys(item, key) for key, item in value.items()))


def undocumented_keys(result):
    """Those that the JSON reference does not name."""
    page = (ROOT / "docs/json.md").read_text()
    return [key for key in keys(result) if f"`{key}`" not in page]


def drop_an_early_frame(folder, after_steps=0):
    """Drop a frame some way in, after so many steps have begun, and just before a checkpoint from
    which the report can resume. Returns how many steps began in it."""
    data = (folder / "trace.zst").read_bytes()
    frames = trace_file.kept_frames(data)
    assert frames[0].sequence == 0, "the ring has wrapped"
    begun = 0
    for frame, following in pairwise(frames):
        begins = sum(event.kind == "step_begin" for event in trace_file.events_of(frame))
        if frame.sequence >= 2 and begun >= after_steps and following.flags & trace_file.CHECKPOINT:
            (folder / "trace.zst").write_bytes(data[: frame.start] + data[frame.end :])
            return begins
        begun += begins
    raise AssertionError("no checkpoint follows the first steps")


def assert_steps_are_whole_or_cut(steps, true_steps):
    whole = [step for step in steps if not step.get("cut")]
    assert len(steps) - 1 <= len(whole) < len(true_steps)
    assert steps[-1]["index"] == true_steps[-1]["index"]
    assert whole == [true_steps[step["index"]] for step in whole]
