"""Takes one block through dlsym and one through the driver's resolver, which cudart uses."""

import ctypes
import sys
from typing import Any

from facts import finish

SIZES = {"dlsym": 2 << 20, "the resolver": 6 << 20}
RESOLVER_VERSION = 12000


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    context, block, answer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()

    def call(function: Any, *arguments: object) -> None:
        if result := function(*arguments):
            sys.exit(f"{getattr(function, '__name__', 'a resolved call')} gave error {result}")

    def resolve(name: bytes) -> Any:
        flags = ctypes.c_uint64(0)
        call(driver.cuGetProcAddress_v2, name, ctypes.byref(answer), RESOLVER_VERSION, flags, None)
        return ctypes.CFUNCTYPE(ctypes.c_int)(answer.value or 0)

    call(driver.cuInit, 0)
    call(driver.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
    call(driver.cuCtxSetCurrent, context)
    for size, allocate, free in (
        (SIZES["dlsym"], driver.cuMemAlloc_v2, driver.cuMemFree_v2),
        (SIZES["the resolver"], resolve(b"cuMemAlloc"), resolve(b"cuMemFree")),
    ):
        call(allocate, ctypes.byref(block), ctypes.c_size_t(size))
        call(free, block)
    finish({"sizes": SIZES}, is_timed=True)


if __name__ == "__main__":
    main()
