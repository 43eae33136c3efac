"""take_blocks.py device|pinned BYTES STEPS: takes one block from the driver in each step."""

import ctypes
import sys
import time
from pathlib import Path

from facts import finish


def main() -> None:
    kind, size, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    driver, process = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
    context, block = ctypes.c_void_p(), ctypes.c_void_p()

    def call(name: str, *arguments: object) -> None:
        if result := driver[name](*arguments):
            sys.exit(f"{name} gave error {result}")

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    for _ in range(steps):
        if hasattr(process, "memtrace_step_begin"):
            process.memtrace_step_begin(None)
        if kind == "device":
            call("cuMemAlloc_v2", ctypes.byref(block), ctypes.c_size_t(size))
        else:
            call("cuMemHostAlloc", ctypes.byref(block), ctypes.c_size_t(size), 0)
            ctypes.memset(block, 1, size)
        time.sleep(0.01)
        if hasattr(process, "memtrace_step_end"):
            process.memtrace_step_end()

    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    # These two files show how a real driver maps its memory.
    for name in "maps", "status":
        Path(f"proc-{name}.txt").write_text(Path("/proc/self", name).read_text())
    mapped = {"accessible_bytes": 0, "inaccessible_bytes": 0}
    for line in Path("proc-maps.txt").read_text().splitlines():
        addresses, access = line.split()[:2]
        start, end = (int(address, 16) for address in addresses.split("-"))
        mapped["inaccessible_bytes" if access[:3] == "---" else "accessible_bytes"] += end - start
    finish({"leak_bytes": size, "device_used_bytes": total.value - free.value, **mapped})


if __name__ == "__main__":
    main()
