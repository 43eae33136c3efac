"""The spaces mmap, shm and noaccess, against a program's own table of pages."""

import ctypes.util
import signal
import subprocess
import sys

import pytest

from harness import LIBRARY, collector_pid, environment, program, report, run
from victim import Process

MIB = 1 << 20


def levels_printed(output):
    columns = zip(*(map(int, line.split()) for line in output.splitlines()), strict=True)
    return dict(zip(("mmap", "shm", "noaccess"), map(list, columns), strict=True))


def assert_levels(process, expected):
    for name, levels in expected.items():
        space = process["spaces"][name]
        assert [step["begin_bytes"] for step in space["steps"][1:]] == levels[
            -len(space["steps"]) + 1 :
        ]
        assert space["peak"]["bytes"] == max(levels)
        assert space["live_at_end"]["bytes"] == levels[-1]


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_maps_unmaps_and_remaps_equal_a_table_of_pages(tmp_path, seed):
    output = run([program("mappings"), seed, 2000], tmp_path).stdout
    (process,) = report(tmp_path)["processes"]

    assert process["step_count"] == 2001
    assert_levels(process, levels_printed(output))
    assert [failure["bytes"] for failure in process["spaces"]["mmap"]["failures"]] == [1 << 62]


def test_mappings_survive_a_wrap_and_a_dead_collector(tmp_path):
    command = [program("mappings"), "1", "40000", "kill"]
    env = environment(MEMTRACE_MAX_SIZE="64K")
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as job:
        lines = [job.stdout.readline() for _ in range(30000)]
        report(tmp_path)  # has the collector catch up
        collector = Process(collector_pid(tmp_path))
        collector.kill()
        collector.close()
        lines += job.stdout.readlines()
    (process,) = report(tmp_path)["processes"]

    assert job.returncode == -signal.SIGKILL
    assert process["wrapped"]
    assert_levels(process, levels_printed("".join(lines)))


def test_threads_that_take_over_each_others_addresses_are_exact(tmp_path):
    threads, rounds, size = map(int, run([program("mapping_threads")], tmp_path).stdout.split())
    space = report(tmp_path)["processes"][0]["spaces"]["mmap"]

    assert space["live_at_end"] == {"count": 0, "bytes": 0}
    assert space["allocations"] == {
        "count": (2 * rounds + 1) * threads,
        "bytes": (3 * rounds + 1) * size * threads,
    }
    assert 2 * size <= space["peak"]["bytes"] <= 2 * size * threads


@pytest.mark.parametrize("allocator", [None, "jemalloc", "tcmalloc_minimal"])
def test_the_mappings_of_malloc_are_not_counted_twice(tmp_path, allocator):
    preload = f"{LIBRARY} {ctypes.util.find_library(allocator) if allocator else ''}"
    command = [program("scripted_calls"), "keep", 300 * MIB, "churn", 100_000]
    assert run(command, tmp_path, env={"LD_PRELOAD": preload}).stderr == ""
    spaces = report(tmp_path)["processes"][0]["spaces"]

    assert spaces["host"]["peak"]["bytes"] > 300 * MIB
    assert set(spaces) == {"host"}


def test_python_shows_its_arenas_and_its_shared_memory(tmp_path):
    script = "import mmap; kept = [(i,) for i in range(10**6)]; shared = mmap.mmap(-1, 48 << 20)"
    run([sys.executable, "-c", script], tmp_path)
    spaces = report(tmp_path)["processes"][0]["spaces"]

    assert spaces["shm"]["peak"]["bytes"] == 48 * MIB
    assert spaces["mmap"]["peak"]["bytes"] > 10**6 * (sys.getsizeof((0,)) + sys.getsizeof(1))
