"""Puts an array on JAX's GPU."""

import jax
import numpy as np
from jax._src import hardware_utils

hardware_utils.has_visible_nvidia_gpu = lambda: True  # it looks for NVIDIA's device files
array = jax.device_put(np.ones(4 << 20, dtype=np.int8))  # the copy never completes: do not wait
print(array.device.platform)
