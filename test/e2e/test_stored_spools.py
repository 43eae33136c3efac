"""A spool that any release left behind opens whole. store_spools.py made the samples."""

import json
import re
import struct
import subprocess

import pytest

from gpu import figures_of
from harness import ROOT, program, report, run, run_report
from oracle import assert_matches

pytestmark = pytest.mark.tools

SPOOLS = ROOT / "test/spools"
SAMPLES = sorted(path.stem for path in SPOOLS.glob("*.json"))


def unpack(name, folder):
    """Returns the job's file."""
    subprocess.run(["tar", "-xJf", SPOOLS / f"{name}.tar.xz", "-C", folder], check=True)
    return next(folder.glob("trace.zst.live/*/job"))


def set_version(job, version):
    with job.open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("Q", version))


def named(result, name):
    """A shell's forked child has its parent's command until it calls exec."""
    return [p for p in result["processes"] if p["command"][0] == name and p["end"] != "exec"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_spool_of_each_released_version_opens_whole(tmp_path, name):
    expected = json.loads((SPOOLS / f"{name}.json").read_text())
    unpack(name, tmp_path)
    result = report(tmp_path)

    for command, processes in expected["programs"].items():
        assert_matches(named(result, command), processes, command)
    assert figures_of(*named(result, "./gpu_calls")) == expected["devices"] != {}
    for python in named(result, "/usr/bin/python3"):
        sites = python["spaces"]["host"]["sites"][:2]
        assert [(site["function"], site["at_peak_bytes"]) for site in sites] == [
            ("weights", 30_000_001),
            ("batch", 20_000_001),
        ]
        assert 20_000_000 < python["spaces"]["host"]["live_at_end"]["bytes"] < 30_000_000


def test_the_sample_needs_both_its_spool_and_its_journal(tmp_path):
    job = unpack("version-4", tmp_path)
    job.with_name("journal").write_bytes(b"")
    result = report(tmp_path, complete=False)
    assert [python["step_count"] for python in named(result, "/usr/bin/python3")] == [2, 2]
    assert not named(result, "./random_calls")


def test_each_version_has_a_stored_spool():
    layout = (ROOT / "lib/spool/layout.h").read_text()
    current = int(re.search(r"define SPOOL_VERSION (\d+)", layout)[1])
    assert {f"version-{version}" for version in range(4, current + 1)} <= set(SAMPLES)


@pytest.mark.parametrize(("name", "status"), [("version-4", 0), ("version-4-no-collector", 1)])
def test_a_spool_of_a_later_version_is_refused_by_name(tmp_path, name, status):
    set_version(unpack(name, tmp_path), 99)
    result = run_report(tmp_path, "--json", "trace.zst", status=status)
    assert re.search("version 99.*newer memtrace", result.stdout + result.stderr)
    assert status or not json.loads(result.stdout)["complete"]


@pytest.mark.parametrize("version", [4, 99])
def test_a_process_does_not_join_a_job_of_another_version(tmp_path, version):
    script = f"""job=$(echo trace.zst.live/*/job)
        printf '\\{version:o}' | dd of="$job" bs=1 seek=8 conv=notrunc status=none
        {program("every_record")}"""
    result = run(["sh", "-c", script], tmp_path, status=7)
    assert "another version" in result.stderr
