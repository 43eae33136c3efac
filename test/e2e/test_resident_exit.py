"""The RSS line explains the peak of the work, and not what the exit makes of it."""

import os
import re
import sys

import pytest

from harness import program, report, run, run_report
from test_resident import MIB, about, kinds_of, record, summary_of

# When Python finalizes, this object frees its blocks and then reads a file, as the destructors
# of large libraries read their code.
FREED_THEN_READ = """
import mmap, time
class Library:
    def __init__(self):
        with open("data", "rb") as file:
            self.pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    def __del__(self, sleep=time.sleep):
        self.blocks.clear()
        self.pages[::4096]
        sleep(0.2)
library = Library()
library.blocks = [b"x" * (100_000 + n % 2) for n in range(670)]
library.top_of_heap = b"x" * 100_000
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def told_peaks(folder):
    """In bytes: the peak of the work, and that of the exit or None."""
    found = re.search(
        r"RAM use(?: \(RSS, as top shows it\))? peaked at (\S+) MiB"
        r"(?:.*It rose to (\S+) MiB while the program was exiting)?",
        summary_of(folder),
    )
    return [size and float(size) * MIB for size in found.groups()]


def test_an_exit_that_goes_higher_is_told_apart_and_still_fails_a_gate(tmp_path):
    result, said = record(tmp_path, "touch 40 say exit drop file 100 sleep 50 say")
    (process,) = result["processes"]
    resident, (high_water, _) = process["resident"], said[process["pid"]]

    assert resident["work_peak_rss_bytes"] == about(42)
    assert resident["peak_rss_bytes"] == pytest.approx(high_water, abs=MIB)
    assert resident["highest"]["block_bytes"] == about(40)
    assert told_peaks(tmp_path) == [about(42), about(102)]
    run_report(tmp_path, "--max-peak", "resident=60M", "trace.zst", status=3)


def test_an_exit_that_stays_lower_is_not_mentioned(tmp_path):
    record(tmp_path, "touch 40 exit drop file 20 sleep 50")
    assert told_peaks(tmp_path) == [about(42), None]


def test_what_the_exit_frees_is_not_kept_by_the_allocator(tmp_path):
    result, _ = record(tmp_path, "touch 20 exit shatter 80 sleep 400")

    assert result["processes"][0]["resident"]["highest"]["kept_bytes"] < 2 * MIB
    assert not kinds_of(result)


def test_blocks_that_are_freed_before_the_end_still_explain_the_peak(tmp_path):
    result, _ = record(tmp_path, "shatter 64 sleep 50 file 1 sleep 50")
    assert result["processes"][0]["resident"]["highest"]["block_bytes"] == about(64, within=8)


def test_the_work_of_python_ends_when_it_begins_to_finalize(tmp_path):
    (tmp_path / "data").touch()
    os.truncate(tmp_path / "data", 64 * MIB)
    high_water = int(run([sys.executable, "-c", FREED_THEN_READ], tmp_path).stdout) << 10
    resident = report(tmp_path)["processes"][0]["resident"]

    assert resident["work_peak_rss_bytes"] == pytest.approx(high_water, abs=MIB)
    assert resident["peak_rss_bytes"] > high_water + 50 * MIB
    assert resident["highest"]["block_bytes"] == about(65)


def test_a_jobs_pss_is_that_of_its_work(tmp_path):
    result, _ = record(tmp_path, "fork 1 touch 20 join touch 40 sleep 50 exit drop static sleep 50")
    job = result["job"]["resident"]

    assert result["job"]["peak_pss_bytes"] == about(65)
    assert job["highest"]["block_bytes"] == about(40)
    assert told_peaks(tmp_path) == [about(41), about(65)]


def test_the_job_works_on_after_one_of_its_processes_has_exited(tmp_path):
    resident = program("resident")
    run(["sh", "-c", f"{resident} touch 20 exit static; {resident} touch 100; :"], tmp_path)
    assert told_peaks(tmp_path) == [about(101), None]
