"""--figures: which files there are, what they say, and where their ink lies."""

import re
import struct
from xml.etree import ElementTree as ET

import pytest

import samples
from harness import program, report, run, run_report
from samples import MIB, ODD, are_plain, files_under, scripted
from views import drop_an_early_frame, words_of

pytestmark = pytest.mark.tools

FIGURES = ["lifetimes", "peak_by_step", "sizes", "sizes_by_bytes", "step", "timeline"]
BLUE, ORANGE = (0, 115, 179), (230, 158, 0)


def draw(folder, *options, traces=("trace.zst",)):
    return run_report(folder, "--figures", "figures", *options, *traces)


def text_of(folder, name):
    path = folder / "figures" / f"{name}.pdf"
    return words_of(run(["pdftotext", "-raw", path, "-"], folder, traced=False).stdout)


def columns_of(folder, name):
    """The figure's pixels, column by column from the top."""
    run(["pdftoppm", "-r", 200, "-singlefile", f"figures/{name}.pdf", "page"], folder, traced=False)
    _, size, _, data = (folder / "page.ppm").read_bytes().split(b"\n", 3)
    width = int(size.split()[0])
    pixels = list(struct.iter_unpack("3B", data))
    return [pixels[x::width] for x in range(width)]


def rows_in(column, colour):
    near = {p for p in set(column) if all(abs(a - b) < 70 for a, b in zip(p, colour, strict=True))}
    return [y for y, pixel in enumerate(column) if pixel in near] if near else []


def test_each_space_has_its_figures_with_units(tmp_path):
    scripted(
        tmp_path,
        "keep",
        3 * MIB,
        "pool",
        "arena",
        "flat-steps",
        2,
        "step",
        "train",
        "brief",
        2 * MIB,
        "flat-steps",
        2,
    )
    assert (
        draw(tmp_path, "--name", "net", "--detail-step", 2).stdout
        == "Wrote 11 figures to figures\n"
    )
    assert files_under(tmp_path / "figures") == [
        *(f"net_host_{name}.pdf" for name in FIGURES),
        *(f"net_pool-arena_{name}.pdf" for name in FIGURES if name != "lifetimes"),
    ]
    expected = {
        "timeline": [
            "net: heap memory (host)",
            "peak 5.00 MiB in step 2",
            "memory in use (MiB)",
            "step begins",
            "Temporary memory was freed within its step",
        ],
        "step": [
            "in step 2 (train)",
            "peak 5.00 MiB",
            "lowest in the step 3.00 MiB",
            "temporary persistent",
        ],
        "peak_by_step": ["lowest in the step highest in the step", "memory in use (MiB)"],
        "sizes": ["persistent (1)", "temporary (5)", "all (6)", "1 MiB", "(log scale)", "(%)"],
        "sizes_by_bytes": ["persistent (3.00 MiB)", "all (5.00 MiB)"],
        "lifetimes": ["5 freed allocations", "1 allocation that was never freed"],
    }
    for name, phrases in expected.items():
        text = text_of(tmp_path, f"net_host_{name}")
        assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert re.search(r"time since the start \((.s|s)\)", text_of(tmp_path, "net_host_timeline"))


def test_png_and_svg_on_request(tmp_path):
    scripted(tmp_path, "brief", 100)
    draw(tmp_path, "--format", "png", "--format", "svg", "--name", "n")
    figures = tmp_path / "figures"
    assert {path.suffix for path in figures.iterdir()} == {".png", ".svg"}
    png = (figures / "n_host_timeline.png").read_bytes()
    assert (png[1:4], struct.unpack(">I", png[16:20])[0], png[-8:-4]) == (b"PNG", 1100, b"IEND")
    assert ET.parse(figures / "n_host_timeline.svg").getroot().get("width") == "396pt"


def test_one_brief_spike_among_many_events_has_its_full_height(tmp_path):
    churn = ["churn", 60000]
    scripted(tmp_path, "keep", 64 * MIB, "flat-steps", 2, *churn, "brief", 128 * MIB, *churn)
    draw(tmp_path, "--name", "n")
    columns = columns_of(tmp_path, "n_host_timeline")
    base = rows_in(columns[len(columns) * 9 // 10], BLUE)
    spike = max((rows_in(column[: base[0]], ORANGE) for column in columns), key=len)
    assert len(spike) / len(base) == pytest.approx(2, rel=0.05)


def test_a_killed_run_and_a_run_without_steps_say_so(tmp_path):
    scripted(tmp_path, "steps", 3, "keep", MIB, "signal", 9, status=-9)
    draw(tmp_path, "--name", "killed")
    text = text_of(tmp_path, "killed_host_timeline")
    assert "lifetime unknown" in text
    assert "The process was killed in step 2." in text

    scripted(tmp_path, "keep", 0, "brief", 10)
    draw(tmp_path, "--name", "plain")
    assert "temporary and persistent are guessed" in text_of(tmp_path, "plain_host_timeline")
    assert not list((tmp_path / "figures").glob("plain_*step*"))


def test_missing_events_are_shown_as_missing(tmp_path):
    calls = [program("random_calls"), "/dev/null", 5, 10, 30000]
    run(calls, tmp_path, env={"MEMTRACE_MAX_SIZE": "4M", "MEMTRACE_STACKS": "none"})
    drop_an_early_frame(tmp_path)
    draw(tmp_path, "--name", "damaged")
    assert "events missing" in text_of(tmp_path, "damaged_host_timeline")

    script = ["brief", 64 * MIB, *["step", "train", "churn", 50_000] * 12]
    scripted(tmp_path, *script, MEMTRACE_MAX_SIZE="64K", MEMTRACE_STACKS="none")
    assert report(tmp_path)["processes"][0]["wrapped"]
    draw(tmp_path, "--name", "wrapped")
    text = text_of(tmp_path, "wrapped_host_timeline")
    assert "peak 64.0 MiB, at " in text
    assert "its oldest events were overwritten" in text


def test_runs_are_compared(tmp_path):
    for name, size in (("small", 1), ("large", 4)):
        script = ["keep", 2 * size * MIB, "flat-steps", 2, "brief", size * MIB]
        scripted(tmp_path, *script, MEMTRACE_OUTPUT=f"{name}.zst")
    draw(tmp_path, "--name", "first", traces=["small.zst", "large.zst"])
    bars = text_of(tmp_path, "compare_host_memory")
    assert "3.00 MiB 12.0 MiB 1.00 MiB 4.00 MiB 2.00 MiB 8.00 MiB" in bars
    assert "first large" in bars
    for name in ("sizes", "temporary_sizes", "persistent_sizes_by_bytes"):
        assert "first large" in text_of(tmp_path, f"compare_host_{name}")


def test_main_spaces_of_different_names_are_compared(tmp_path):
    scripted(tmp_path, "keep", 2 * MIB, "flat-steps", 2, MEMTRACE_OUTPUT="heap.zst")
    scripted(tmp_path, "pool", "p", "step", "train", "pool", "p", MEMTRACE_OUTPUT="pool.zst")
    draw(tmp_path, traces=["heap.zst", "pool.zst"])
    bars = text_of(tmp_path, "compare_main_memory")
    assert "heap, heap memory (host) pool, pool:p" in bars
    assert "2.00 MiB" in bars
    assert "heap, heap memory (host) pool, pool:p" in text_of(tmp_path, "compare_main_sizes")


def test_a_name_stays_with_its_run_when_another_is_not_shown(tmp_path):
    scripted(tmp_path, "keep", 1, MEMTRACE_OUTPUT="a.zst")
    scripted(tmp_path, "pool", "p", MEMTRACE_OUTPUT="b.zst")
    draw(tmp_path, "--space", "pool:p", "--name", "a", "--name", "b", traces=["a.zst", "b.zst"])
    assert {name[:2] for name in files_under(tmp_path / "figures")} == {"b_"}


def test_only_the_fullest_processes_are_drawn(tmp_path):
    scripted(tmp_path, "keep", MIB, "children", 18)
    assert "left out 3;" in draw(tmp_path, "--format", "svg").stderr
    assert len(list((tmp_path / "figures").glob("*_timeline.svg"))) == 16


def test_odd_names_stay_text(tmp_path_factory, tmp_path):
    trace = samples.odd_run(tmp_path_factory) / "trace.zst"
    options = ["--space", f"pool:{ODD}", "--format", "pdf", "--format", "svg"]
    draw(tmp_path, *options, "--name", "\uffff\u202e<svg>", traces=[trace])
    paths = files_under(tmp_path)
    assert are_plain(paths)
    assert all(path.startswith("figures/") and path.count("/") == 1 for path in paths)
    (timeline,) = (tmp_path / "figures").glob("*_timeline.pdf")
    assert f"\\uffff\\u202e<svg>: pool:{samples.ODD_SHOWN}" in text_of(tmp_path, timeline.stem)
    assert (
        len(list(ET.parse(timeline.with_suffix(".svg")).iter("{http://www.w3.org/2000/svg}svg")))
        == 1
    )
