"""Trains Keras models in several ways, and prints what their own layers say about their tensors.

Every model is kept, and the last tensor is the largest, so all weights are in use at the peak."""

import json
import os
import sys
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH, WIDTH = 13, 300

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
keras.utils.set_random_seed(0)


class Block(layers.Layer):
    """It has no build(), so Keras creates its weights while it traces call()."""

    def __init__(self, hidden: int, name: str) -> None:
        super().__init__(name=name)
        self.up = layers.Dense(hidden, name="up")
        self.down = layers.Dense(WIDTH, name="down")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs + self.down(tf.tanh(self.up(inputs)))


class Student(keras.Sequential):
    pass


class Teacher(keras.Model):
    pass


def walk(layer: keras.Layer, path: tuple[str, ...] = ()) -> Iterator[tuple[str, keras.Layer]]:
    yield ".".join(path), layer
    for child in layer._flatten_layers(include_self=False, recursive=False):
        yield from walk(child, (*path, child.name))


def weights_of(model: keras.Model) -> dict[str, dict]:
    """The class and the weights' shapes of each layer that has weights of its own."""
    return {
        path: {"class": type(layer).__name__, "shapes": [list(w.shape) for w in own]}
        for path, layer in walk(model)
        if (own := layer._trainable_variables)
    }


inputs = np.random.rand(2 * BATCH, 5, WIDTH).astype("float32")
student = Student(
    [
        keras.Input(inputs.shape[1:]),
        Block(310, "first"),
        Block(320, "second"),
        layers.ZeroPadding1D(1, name="pad"),
        layers.GRU(330, name="gru"),
    ]
)
student.compile("adam", "mse")
history = student.fit(inputs, np.ones((2 * BATCH, 330)), batch_size=BATCH, verbose=0)

# The layers of a functional model are built outside it. These have the names of the student's.
start = keras.Input((WIDTH,))
teacher = Teacher(start, layers.Dense(350, name="head")(Block(340, "first")(start)))
for weight in teacher.weights:  # as load_weights() does, but TensorFlow may share an array's memory
    weight.assign(weight.numpy().tolist())
answer = float(tf.reduce_sum(teacher(inputs[:BATCH, 0])))

largest = tf.ones((4000, 4001), "float16")
weights = {"Student": weights_of(student), "Teacher": weights_of(teacher)}
print(json.dumps({"weights": weights, "results": [history.history["loss"], answer]}))
sys.stdout.flush()
os._exit(0)
