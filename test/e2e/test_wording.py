"""No view uses a word that only someone who knows allocators understands."""

import re
import signal

import pytest

from browser import Browser, needs_chromium
from gpu import needs_hooks, run_on_standin
from harness import PREFIX, program, report, run, run_report
from ranks import slurm
from views import summary, words_of

MIB = 1 << 20
JARGON = re.compile(
    r"\b(blocks?|floors?|undecided|PSS|slack|layers|refus\w+|ring|wrapped|spool|ledger|collector"
    r"|instants?|curves?|cards?|devices?|driver|segments?|gaps?|class(es)?|sites?|live|via"
    r"|(?<!--)(?<!address )spaces?"
    # A space's name may only stand in brackets after its label, or after --space.
    r"|(?<!\()(?<!--space )(host|mmap|shm|(torch|cuda|pool):\w+)(?<!/dev/shm)(?!\)))\b",
    re.IGNORECASE,
)
# A file and line, and the source text or function that follows them to the end of the row.
USERS_CODE = re.compile(r"\S+\.c:\d+.*")


def in_c(name, *words, status=0, **env):
    return lambda folder: run([program(name), *words], folder, status=status, env=env)


def scripted(*words, **options):
    return in_c("scripted_calls", *words, **options)


def trouble(name):
    return in_c("troubles", name, 100, "marked")


def on_gpu(scenario, **env):
    return lambda folder: run_on_standin(
        folder, "caching_pool", scenario, STANDIN_CAPACITY=256 * MIB, **env
    )


def three_ranks(folder):
    for rank, size in enumerate([MIB, MIB, 64 * MIB]):
        scripted("keep", size, "steps", 5, **slurm(rank, 3))(folder)


def gpu_case(*values):
    return pytest.param(*values, marks=needs_hooks)


@pytest.mark.parametrize(
    ("record", "options", "proof"),
    [
        (scripted(), [], "Nothing was allocated"),
        (scripted("keep", MIB, "churn", 1000), [], "No training steps were found"),
        (scripted("flat-steps", 30), [], "Allocation sizes for heap memory"),
        (scripted("steps", 9), ["--min-size", "1K", "--steps", "2:5"], "Only allocations of"),
        (scripted("pool", "p", "children", 3, "steps", 9), [], "Peaks of other processes"),
        (scripted("steps", 3, "signal", 9, status=-signal.SIGKILL), [], "It was killed"),
        (scripted("steps", 9, MEMTRACE_MAX_STEPS=4), [], "Recording stopped"),
        (scripted("churn", 400_000, MEMTRACE_MAX_SIZE="64K"), [], "reached its size limit"),
        (in_c("resident", "touch", 40, "sleep", 200), [], "RAM use"),
        (three_ranks, [], "Rank 2 needed the most memory"),
        (trouble("leak"), [], "looks like a leak"),
        (trouble("sawtooth"), [], "dropped back"),
        (trouble("spike"), [], "in the first step"),
        (trouble("outlier"), [], "far more than usual"),
        (trouble("evaluation"), [], "in evaluation"),
        (trouble("refusal"), [], "An allocation of 1.00 PiB failed"),
        gpu_case(on_gpu("fragments"), [], "The cause is fragmentation"),
        gpu_case(on_gpu("leaks"), [], "The GPU did not have room"),
        gpu_case(on_gpu("recovers"), [], "GPU memory is tight"),
        gpu_case(on_gpu("runs_long", MEMTRACE_MAX_SIZE="128K"), [], "no longer has the true peak"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_jargon_and_no_sentence_cut_short(tmp_path, record, options, proof):
    """`proof` shows that the case reached the part of the summary that it is there for."""
    record(tmp_path)
    _command, _, text = summary(tmp_path, *options, trace=".").partition("\n")
    findings = [
        finding["text"]
        for process in report(tmp_path, *options, trace=".")["processes"]
        for finding in process["findings"]
    ]
    own_words = USERS_CODE.sub("", text)

    assert proof in words_of(text)
    assert jargon_in(" ".join([own_words, *findings])) == []
    assert not re.search(r"\w\.\.\.$", own_words, re.MULTILINE)


def jargon_in(text):
    return [match[0] for match in JARGON.finditer(words_of(text))]


@pytest.mark.parametrize(
    ("options", "status", "proof"),
    [
        (
            ["--by", "line", "--min-size", "1K", "--steps", "1:"],
            0,
            "Only allocations in the chosen",
        ),
        (["--by", "op"], 0, "Nothing was allocated inside a PyTorch or TensorFlow operator"),
        (["--by", "range"], 0, "Nothing was allocated inside a range"),
        (["--diff", "base.zst"], 0, "total allocated during the run"),
        (["--tree"], 0, "stopped: memtrace stopped recording"),
        (["--max-peak", "host=1K"], 3, "went over the limit"),
        (["base.zst"], 0, "These are separate runs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_jargon_in_the_tables(tmp_path, options, status, proof):
    scripted("steps", 2, MEMTRACE_OUTPUT="base.zst")(tmp_path)
    scripted("keep", MIB, "steps", 9, MEMTRACE_MAX_STEPS=6)(tmp_path)
    result = run_report(tmp_path, *options, "trace.zst", status=status)
    own_words = USERS_CODE.sub("", result.stdout + result.stderr)

    assert proof in words_of(own_words)
    assert jargon_in(own_words.replace(str(program("scripted_calls")), "")) == []


@pytest.mark.parametrize("space", ["host", "resident"])
def test_no_jargon_in_a_sweep(tmp_path, space):
    options = ["--values", "2,4", "--space", space, "--limit", "1G"]
    command = [program("phases"), "{}", f"0,{8 * MIB}"]
    text = run(
        [PREFIX / "bin/memtrace", "sweep", *options, "--", *command], tmp_path, traced=False
    ).stdout

    assert "Add a third value" in words_of(text)
    assert jargon_in(text) == []


@pytest.mark.full
@needs_chromium
@pytest.mark.parametrize("record", [trouble("leak"), gpu_case(on_gpu("fragments"))])
def test_no_jargon_on_the_page(tmp_path, record):
    record(tmp_path)
    run_report(tmp_path, "--html", "page.html", "trace.zst")
    browser = Browser(tmp_path)
    try:
        browser.open(tmp_path / "page.html")
        browser.each("code, h1, #chooser, .frames, td.wide", "e.remove()")  # the user's own words
        text = browser.evaluate("document.body.innerText")
        tooltips = browser.each("th[title]", "e.title")
    finally:
        browser.close()

    assert "lowest in the step" in text
    assert jargon_in(" ".join([text, *tooltips])) == []
