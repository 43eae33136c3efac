"""train_jax.py STEPS: places arrays of unusual sizes, and trains a small network with JAX."""

import importlib.metadata
import sys
from typing import Any

from facts import ON_GPU, finish, need, skip

need("jax")

import jax  # noqa: E402
import numpy as np  # noqa: E402

SIZES = [1001, 70_003, (3 << 20) + 5]


def loss(weights: list[Any], batch: Any) -> Any:
    return (jax.numpy.tanh(batch @ weights[0]) @ weights[1]).var()


def update(weights: list[Any], batch: Any) -> list[Any]:
    return [old - 0.01 * slope for old, slope in zip(weights, jax.grad(loss)(weights, batch))]


def train(steps: int) -> None:
    shapes = (1024, 1500), (1500, 10), (256, 1024)
    *weights, batch = (jax.device_put(np.random.rand(*shape).astype("float32")) for shape in shapes)
    step = jax.jit(update)
    for _ in range(steps):
        weights = jax.block_until_ready(step(weights, batch))


def main() -> None:
    names = (
        (package.name or "").replace("_", "-") for package in importlib.metadata.distributions()
    )
    if ON_GPU and not any(name.startswith("jax-cuda") for name in names):
        skip(f"{sys.executable} has JAX without its CUDA plugin")
    # JAX would otherwise fall back to the CPU, and hide why the GPU does not work.
    jax.config.update("jax_platforms", "cuda" if ON_GPU else "cpu")

    arrays = [jax.device_put(np.ones(size, dtype=np.int8)) for size in SIZES]
    if steps := int(sys.argv[1]):
        train(steps)
    stats = arrays[0].device.memory_stats() or {}
    finish({"sizes": SIZES, "stats": stats, "held_bytes": stats.get("pool_bytes", 0)})


if __name__ == "__main__":
    main()
