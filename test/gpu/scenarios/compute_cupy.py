"""Computes with CuPy in its pool, then makes a few arrays of unusual sizes outside the pool."""

from facts import finish, need

need("cupy")

import cupy  # noqa: E402

SIZES = [1001, 70_003, (3 << 20) + 5]
PINNED_BYTES = 8 << 20


def main() -> None:
    # CuPy compiles these kernels with NVRTC, which is a library and needs no compiler.
    values = cupy.ones((4096, 4096), dtype=cupy.float32)
    for _ in range(30):
        values = (values * values + 1) / 2
    total = float(values.sum())
    pinned = cupy.cuda.alloc_pinned_memory(PINNED_BYTES)

    pool_bytes = cupy.get_default_memory_pool().total_bytes()
    cupy.cuda.set_allocator(None)
    arrays = [cupy.empty(size, dtype=cupy.uint8) for size in SIZES]
    held_bytes = pool_bytes + sum(array.nbytes for array in arrays)
    finish({"sizes": SIZES, "held_bytes": held_bytes, "pinned_bytes": pinned.size(), "sum": total})


if __name__ == "__main__":
    main()
