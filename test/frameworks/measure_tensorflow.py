"""Trains a small network, and prints what get_memory_info says of the CPU's BFC allocator."""

import json
import os
import sys

import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.random.set_seed(0)
weights = [tf.Variable(tf.random.normal(shape)) for shape in [(301, 503), (503, 7)]]


@tf.function
def step(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.tanh(batch @ weights[0]) @ weights[1]))
    for index, gradient in enumerate(tape.gradient(loss, weights)):
        weights[index].assign_sub(0.01 * gradient)
    return loss


for _ in range(5):
    step(tf.random.normal((333, 301))).numpy()

print(json.dumps(tf.config.experimental.get_memory_info("CPU:0")))
sys.stdout.flush()
os._exit(0)  # so that what is live now is live at the end
