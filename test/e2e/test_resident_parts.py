"""Reservations, pinned memory and a private allocator's tensors count once, as what they are."""

import json
import sys

import pytest

from gpu import needs_hooks, needs_no_driver
from harness import PREFIX, program, report, run
from test_resident import MIB, about, summary_of

PARTS = "block tensor pinned mapping kept copied inherited other file shared unknown"
PRELUDE = f"""
import ctypes, mmap, sys, time
from ctypes import byref, c_size_t as size_t, c_void_p as pointer
MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.mmap.restype = pointer
cuda = ctypes.CDLL("{program("own_mappers/libcuda.so.1")}")
def from_driver(name, size):
    assert getattr(cuda, name)(byref(pointer()), size_t(size), 0) == 0
def reserve(size):
    return libc.mmap(None, size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
def steps(count):
    for step in range(count):
        libc.memtrace_step_begin(None)
        yield step
    libc.memtrace_step_end()
"""


def python(script):
    return [sys.executable, "-S", "-c", PRELUDE + script]


def record(folder, script, **variables):
    run(python(script), folder, env=variables)
    (process,) = report(folder)["processes"]
    return process


def parts_of(process):
    split = process["resident"]["highest"]
    parts = {name: split[f"{name}_bytes"] for name in PARTS.split()}
    assert sum(parts.values()) == split["rss_bytes"]
    return parts


def growth_in(process):
    return [(found["space"], found["bytes_per_step"]) for found in process["findings"]]


def test_a_reservation_is_no_leak_and_hides_no_other_memory(tmp_path):
    script = """
libc.sbrk.restype = pointer
for step in steps(20):
    reserve(256 * MIB)
ctypes.memset(libc.sbrk(48 * MIB), 1, 48 * MIB)
"""
    process = record(tmp_path, script)

    assert process["findings"] == []
    assert process["spaces"]["noaccess"]["peak"]["bytes"] == 20 * 256 * MIB
    assert parts_of(process)["mapping"] <= process["spaces"]["mmap"]["peak"]["bytes"] < 8 * MIB
    assert "noaccess" not in summary_of(tmp_path)


@pytest.mark.parametrize(
    "commit",
    [
        "libc.mprotect(at, size_t(2 * MIB), 3)",
        "libc.pkey_mprotect(at, size_t(2 * MIB), 3, -1)",
        "libc.mmap(at, size_t(2 * MIB), 3, 0x10 | mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)",
    ],
)
def test_what_is_committed_of_a_reservation_is_memory(tmp_path, commit):
    script = f"""
start = reserve(4096 * MIB)
for step in steps(20):
    at = pointer(start + step * 2 * MIB)
    {commit}
    ctypes.memset(at, 1, 2 * MIB)
"""
    process = record(tmp_path, script)

    assert growth_in(process) == [("mmap", 2 * MIB)]
    assert parts_of(process)["mapping"] == about(41)


def test_a_sweep_of_real_memory_leaves_reservations_out(tmp_path):
    script = "n = int(sys.argv[1]); reserve(n * 32 * MIB); kept = b'x' * (n * MIB)"
    options = ["--values", "16,32,48", "--space", "resident", "--limit", "1G", "--json"]
    command = [PREFIX / "bin/memtrace", "sweep", *options, "--", *python(script), "{}"]
    result = json.loads(run(command, tmp_path, traced=False).stdout)

    # Each unit is 1 MiB of real memory, and the prediction keeps a margin of some percent.
    assert 900 < result["largest_fit"] < 1024


@needs_hooks
@needs_no_driver
class TestWithADriver:
    def test_a_leak_on_the_device_is_not_the_hosts(self, tmp_path):
        process = record(tmp_path, "for step in steps(20): from_driver('cuMemAlloc_v2', 64 * MIB)")

        assert growth_in(process) == [("cuda:0", 64 * MIB)]
        assert process["findings"][0]["steps_left"] == 80 * 1024 // 64 - 20

    @pytest.mark.parametrize("pages", ["shared", "private", "file"])
    def test_pinned_memory_counts_once(self, tmp_path, pages):
        script = """
batch = mmap.mmap(-1, 16 * MIB); batch[::4096] = bytes(4096)
weights = b"x" * (24 * MIB)
for step in steps(20):
    from_driver("cuMemHostAlloc", 4 * MIB)
"""
        process = record(tmp_path, script, MAPPING_DRIVER_PAGES=pages)
        parts, spaces = parts_of(process), process["spaces"]

        assert growth_in(process) == [("pinned", 4 * MIB)]
        assert spaces["shm"]["peak"]["bytes"] == 16 * MIB
        assert spaces["mmap"]["peak"]["bytes"] < 8 * MIB
        assert [parts[name] for name in ("pinned", "block")] == [about(80, within=1), about(24)]
        assert parts["shared"] == about(16)
        assert f"{parts['pinned'] / MIB:.1f} MiB pinned" in summary_of(tmp_path)

    def test_managed_memory_is_in_no_other_space(self, tmp_path):
        script = "for step in steps(20): from_driver('cuMemAllocManaged', 4 * MIB)"
        process = record(tmp_path, script)

        assert growth_in(process) == [("managed", 4 * MIB)]
        assert "shm" not in process["spaces"]

    def test_registered_memory_stays_in_the_part_where_it_lies(self, tmp_path):
        script = """
from_driver("cuMemHostAlloc", 8 * MIB)
for flags in mmap.MAP_SHARED, mmap.MAP_PRIVATE:
    at = libc.mmap(None, size_t(32 * MIB), 3, flags | mmap.MAP_ANONYMOUS, -1, 0)
    cuda.cuMemHostRegister_v2(pointer(at), size_t(32 * MIB), 0)
cuda.cuMemHostRegister_v2(pointer(libc.malloc(48 * MIB)), size_t(48 * MIB), 0)
"""
        process = record(tmp_path, script)
        parts = parts_of(process)

        assert process["spaces"]["pinned"]["peak"]["bytes"] == 120 * MIB
        assert [parts[name] for name in ("pinned", "shared", "mapping", "block")] == [
            8 * MIB,
            about(32),
            about(32),
            about(48),
        ]


def test_the_tensors_of_a_private_allocator_are_named(tmp_path):
    """Frees on the host between them must not make their pages look kept by malloc."""
    script = f"""
c10 = ctypes.CDLL("{program("own_mappers/libc10.so")}")
c10.make_tensor.restype = pointer
weights = b"x" * (24 * MIB)
for _ in range(16):
    for _ in range(100):
        bytearray(100_000)
    tensor = c10.make_tensor(size_t(4 * MIB))
    time.sleep(0.005)
"""
    process = record(tmp_path, script)
    parts = parts_of(process)

    assert [parts[name] for name in ("tensor", "block")] == [about(64, within=2), about(24)]
    assert parts["mapping"] + parts["kept"] < 6 * MIB
    assert f"{parts['tensor'] / MIB:.1f} MiB CPU tensors" in summary_of(tmp_path)


def test_pythons_objects_and_the_headers_of_blocks_are_not_kept_by_the_allocator(tmp_path):
    """Each of Python's arenas fills over several samples, amid frees that leave nothing kept."""
    script = """
objects = []
for _ in range(400):
    objects.append([bytes(400) for _ in range(200)])
    for _ in range(2000):
        libc.malloc(24)
    for _ in range(10):
        bytearray(100_000)
    time.sleep(0.002)
"""
    process = record(tmp_path, script)
    parts = parts_of(process)

    assert parts["kept"] < 3 * MIB
    assert parts["mapping"] == about(400 * 200 * sys.getsizeof(bytes(400)) / MIB)
