"""Fills TensorFlow's GPU with tensors until it refuses one, and prints get_memory_info."""

import json
import os

import tensorflow as tf

SIZE = 30_000_004

tensors = []
with tf.device("GPU:0"):
    try:
        while True:
            tensors.append(tf.raw_ops.Empty(shape=[SIZE // 4], dtype=tf.float32))
    except tf.errors.ResourceExhaustedError:
        del tensors[::2]
print(json.dumps(tf.config.experimental.get_memory_info("GPU:0") | {"refused": SIZE}), flush=True)
os._exit(0)  # so that what is live now is live at the end
