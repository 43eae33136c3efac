"""Puts arrays on JAX's GPU."""

import os

import jax
import numpy as np
from jax._src import hardware_utils

hardware_utils.has_visible_nvidia_gpu = lambda: True  # it looks for NVIDIA's device files
sizes = 3 * [1000] + 6 * [(3 << 20) + 1]
arrays = [jax.device_put(np.ones(size, dtype=np.int8)) for size in sizes]
print(arrays[0].device.platform, flush=True)
os._exit(0)  # The copies never complete on the stand-in, so nothing may wait for them.
