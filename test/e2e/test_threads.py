"""Events of different threads reach the trace in the order in which they depend on each other."""

import pytest

from harness import program, report, run

TOKEN = 16 << 20
LARGEST_SMALL = 8192 + 255
MOST_SMALL_BLOCKS = 16 + 64  # one in each slot, and one in each thread's hands

# One arena and no thread cache: an address that one thread frees goes straight to another.
SHARED_HEAP = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"
KEEP_LARGE_BLOCKS = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824"


@pytest.mark.parametrize("clock", ["auto", "system"])
@pytest.mark.parametrize("heap", ["", SHARED_HEAP], ids=["arenas", "one-heap"])
def test_64_threads_that_free_each_others_blocks_are_exact(tmp_path, clock, heap):
    env = {"MEMTRACE_CLOCK": clock, "GLIBC_TUNABLES": f"{KEEP_LARGE_BLOCKS}:{heap}"}
    count, size = map(int, run([program("exchange"), 15000], tmp_path, env=env).stdout.split())

    (process,) = report(tmp_path, "--min-size", "8K")["processes"]
    host = process["spaces"]["host"]
    assert host["allocations"] == {"count": count, "bytes": size}
    assert host["live_at_end"] == {"count": 0, "bytes": 0}
    assert TOKEN < host["peak"]["bytes"] <= TOKEN + (1 + MOST_SMALL_BLOCKS) * LARGEST_SMALL
    assert process["lost_events"] == 0
