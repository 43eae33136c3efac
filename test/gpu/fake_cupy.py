"""The few calls of CuPy that scenarios/compute_cupy.py makes, over the driver and with no values.

The real CuPy holds a copy of NVIDIA's runtime, which does not start on the stand-in driver.
"""

import ctypes
import math
from types import SimpleNamespace

__version__ = "fake"
uint8, float32 = 1, 4

driver = ctypes.CDLL("libcuda.so.1")
assert driver.standin_use_device(0) == 0
pool = SimpleNamespace(is_on=True, size=0, total_bytes=lambda: pool.size)


def take(call, size):
    assert driver[call](ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) == 0


class Array:
    def __init__(self, shape, dtype):
        self.nbytes = dtype * (shape if isinstance(shape, int) else math.prod(shape))
        take("cuMemAlloc_v2", self.nbytes)
        pool.size += self.nbytes * pool.is_on

    def in_place(self, other):
        return self

    __add__ = __mul__ = __truediv__ = in_place

    def sum(self):
        return 0


def alloc_pinned_memory(size):
    take("cuMemAllocHost_v2", size)
    return SimpleNamespace(size=lambda: size)


def get_default_memory_pool():
    return pool


ones = empty = Array
cuda = SimpleNamespace(
    alloc_pinned_memory=alloc_pinned_memory, set_allocator=lambda _: setattr(pool, "is_on", False)
)
