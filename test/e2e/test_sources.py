"""Python's sites, and source files as people save, edit and move them."""

import os
import re
import sys

import pytest

from harness import report, run, run_report
from trace_file import kept_frames, payload_of
from views import summary

pytestmark = pytest.mark.tools

SCRIPT = "# one\n# two\nif True:\n\tkept = bytearray(8 << 20)  # caf\xe9\nmore = bytes(1 << 20)"
LINE = "kept = bytearray(8 << 20)  # caf\xe9"


def record(folder, content=None, name="train.py"):
    (folder / name).write_bytes(content or SCRIPT.encode())
    run([sys.executable, "-S", name], folder)


def lines(folder, path, status=0):
    return run_report(
        folder, "--lines", path, "trace.zst", status=status, env={"LC_ALL": "C.UTF-8"}
    )


def assert_listed(text, source=LINE):
    assert re.search(rf"\n +4 +[\d.]+ MiB +~?8.0\d MiB .*\d {{10}}{re.escape(source)}\n", text), (
        text
    )


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode(),
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r").encode(),
        SCRIPT.replace("one", "\f\u2028\x85").encode(),
    ],
    ids=["plain", "bom-crlf", "cr", "no-line-ends"],
)
def test_source_as_people_save_it(tmp_path, content):
    record(tmp_path, content)
    text = lines(tmp_path, "train.py").stdout
    assert_listed(text)
    assert "!" not in text
    assert re.search(rf"train.py:4 +{re.escape(LINE)}\n", summary(tmp_path))


def test_a_byte_that_is_not_utf_8_is_escaped_on_its_line(tmp_path):
    record(tmp_path, SCRIPT.replace("one", "coding: latin-1").encode("latin-1"))
    assert_listed(lines(tmp_path, "train.py").stdout, LINE.replace("\xe9", r"\xe9"))


def test_the_tables_explain_their_columns(tmp_path):
    record(tmp_path)
    listing = lines(tmp_path, "train.py").stdout
    assert re.search(
        r"\n +line +total use +line's max +at peak +allocated +count +source\n", listing
    )
    for column in "total use", "line's max", "at peak":
        assert f"\n{column}: " in listing
    table = run_report(tmp_path, "--by", "line", "trace.zst").stdout
    assert table.startswith("Heap memory (host) in python")
    assert re.search(r"\n +at peak +share +allocated +count +temporary +persistent +line\n", table)
    assert "\nat peak: " in table
    assert "\nNo steps were found, so temporary and persistent are guessed" in table


def test_the_trace_holds_names_and_no_source(tmp_path):
    record(tmp_path)
    frames = kept_frames((tmp_path / "trace.zst").read_bytes())
    content = b"".join(map(payload_of, frames))
    assert b"/train.py" in content
    assert b"bytearray(8" not in content


def test_source_stays_text(tmp_path):
    record(tmp_path, SCRIPT.replace("caf", "\x1b[2J%s%n").encode(), name="a\x1b[2Jb.py")
    tables = run_report(tmp_path, "--by", "line", "trace.zst").stdout
    for text in summary(tmp_path), lines(tmp_path, "a\x1b[2Jb.py").stdout, tables:
        assert "\x1b" not in text
        assert r"\x1b[2J%s%n" in text


def test_a_changed_file_is_named_and_kept_out_of_the_summary(tmp_path):
    record(tmp_path)
    before = (tmp_path / "train.py").stat()
    (tmp_path / "train.py").write_text(SCRIPT.replace("kept", "lost"))
    os.utime(tmp_path / "train.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "has changed" in lines(tmp_path, "train.py").stdout
    assert re.search(r"train.py:4 +in <module>\n", summary(tmp_path))


def test_a_moved_file_is_found(tmp_path):
    record(tmp_path)
    (tmp_path / "old").mkdir()
    assert_listed(
        run_report(
            tmp_path / "old", "--lines", "train.py", "../trace.zst", env={"LC_ALL": "C.UTF-8"}
        ).stdout
    )

    (tmp_path / "train.py").rename(tmp_path / "old/renamed.py")
    text = lines(tmp_path, "old/renamed.py").stdout
    assert_listed(text)
    assert f"has moved: in the run it was {tmp_path}/train.py" in text
    assert "changed" not in text

    (tmp_path / "old/train.py").write_text("\n" + SCRIPT)
    assert re.search("has moved.*\n.*has changed", lines(tmp_path, "old/train.py").stdout)


@pytest.mark.parametrize("problem", ["No such file", "not a regular file", "larger than 16 MiB"])
def test_an_unreadable_file_still_has_its_figures(tmp_path, problem):
    record(tmp_path)
    (tmp_path / "train.py").unlink()
    if "regular" in problem:
        os.mkfifo(tmp_path / "train.py")
    elif "larger" in problem:
        with (tmp_path / "train.py").open("wb") as file:
            file.truncate(1 << 40)
    text = lines(tmp_path, "train.py").stdout
    assert problem in text
    assert re.search(r"\n +4 +[\d.]+ MiB +~?8.0\d MiB", text)
    assert "train.py:4" in summary(tmp_path)


def test_another_file_of_the_same_name_is_refused(tmp_path):
    record(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/train.py").write_text("pass\n")
    result = lines(tmp_path, "other/train.py", status=2)
    assert f"files that did: {tmp_path}/train.py" in result.stderr
    assert not result.stdout


RULE = """import sys, threading
sys.path[:0] = ["site-packages", "lib/python3_tools"]
import package, mine
kept = [package.make(11 << 20)]
kept.append(package.generated(12 << 20))
kept.append(package.call(mine.make, 13 << 20))
thread = threading.Thread(target=package.keep, args=[14 << 20])
thread.start(), thread.join()
"""
PACKAGE = """def make(size): return bytearray(size)
def call(function, size): return function(size)
def keep(size): globals()["kept"] = bytearray(size)
exec("def generated(size): return bytearray(size)")
"""


def test_a_site_is_the_users_innermost_line_or_else_the_innermost(tmp_path):
    for path, text in [
        ("site-packages/package.py", PACKAGE),
        ("lib/python3_tools/mine.py", "def make(size):\n    return bytearray(size)\n"),
    ]:
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    record(tmp_path, RULE.encode())
    host = report(tmp_path, "--by", "library")["processes"][0]["spaces"]["host"]
    assert [
        (site["at_peak_bytes"] >> 20, site["file"].split("/")[-1], site["line"], site["library"])
        for site in host["sites"][:4]
    ] == [
        (14, "package.py", 3, None),
        (13, "mine.py", 2, None),
        (12, "train.py", 5, None),
        (11, "train.py", 4, None),
    ]
    assert {row["name"] for row in host["by"]["library"][:2]} == {"package", "python"}


def test_the_tree_of_calls_has_pythons_frames_in_place_of_the_interpreters(tmp_path):
    record(tmp_path, b"def make():\n    return bytearray(8 << 20)\nkept = make()\n")
    folded = run_report(tmp_path, "--export", "folded", "--space", "host", "trace.zst").stdout
    stacks = dict(row.rsplit(" ", 1) for row in folded.splitlines())
    assert int(stacks["host;<module> (train.py:3);make (train.py:2)"]) >> 20 == 8
    host = report(tmp_path)["processes"][0]["spaces"]["host"]
    assert sum(map(int, stacks.values())) == host["peak"]["bytes"]


OPERATORS = """import torch
a = torch.ones(256, 512, requires_grad=True)
with torch.autograd.profiler.record_function("outer"):
    with torch.autograd.profiler.record_function("inner"):
        b = torch.mm(a, torch.ones(512, 128))
b.exp().sum().backward()
"""


def test_bytes_by_operator_and_range(tmp_path, torch_python):
    (tmp_path / "train.py").write_text(OPERATORS)
    run([torch_python, "train.py"], tmp_path, env={"OMP_NUM_THREADS": 1})
    tables = report(tmp_path, "--by", "op")["processes"][0]["spaces"]["torch:cpu"]["by"]
    by_op = {
        row["name"]: (row["allocations"]["bytes"], row["site"]["line"]) for row in tables["op"]
    }
    assert by_op["aten::ones"][0] == 4 * (256 * 512 + 512 * 128)
    assert by_op["aten::mm"] == (4 * 256 * 128, 5)
    assert by_op["aten::exp"] == (4 * 256 * 128, 6)
    assert by_op["MmBackward0"] == (4 * 256 * 512, 6)
    by_range = {row["name"]: row["allocations"]["bytes"] for row in tables["range"]}
    assert by_range["outer > inner"] == pytest.approx(4 * (512 * 128 + 256 * 128), abs=1024)
