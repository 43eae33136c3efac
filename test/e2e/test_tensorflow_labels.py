"""The modules and shapes of TensorFlow's tensors: on a fake library, and on real Keras models."""

import json
import math

import pytest

from frameworks import SCRIPTS, installed_python, run, run_fakes, warned
from harness import report
from labels import Labels

FLOAT32, INT64, BFLOAT16, VARIANT = 1, 9, 14, 21
START = """
        tf = fake("{}/libtensorflow_framework.so.2")
        tf.execute(b"Const", 1)
"""


def path_of(labels, tensor):
    return labels.modules[tensor["module"]][0] if tensor["module"] else None


@pytest.mark.parametrize("version", ["old", "new"])
def test_a_shape_is_recorded_if_it_explains_the_request(tmp_path, version):
    script = f"""
        pool = tf.new_pool(b"GPU_0_bfc")
        tf.make_tensor(0, b"Fill", {FLOAT32}, b"[3,5]", 60)
        tf.make_tensor(0, b"Fill", {INT64}, b"[]", 8)
        tf.make_tensor(pool, b"Fill", {BFLOAT16}, b"[10,10,10,1,1,1,1,7]", 14000)
        tf.make_tensor(0, b"Fill", {FLOAT32}, b"[3,5]", 64)
        tf.make_tensor(0, b"Fill", {FLOAT32}, b"[?,5]", 20)
        tf.make_tensor(0, b"Fill", {FLOAT32}, b"[{"1," * 40}3]", 12)
        tf.make_tensor(0, b"Fill", {VARIANT}, b"[2]", 128)
        tf.make_tensor(0, b"Fill", 1000, b"[2]", 2)
        tf.make_tensor(pool, b"model/head/MatMul", {FLOAT32}, b"[1000,1000]", 4_000_000)
    """
    _, result = run_fakes(tmp_path, START.format(version) + script)
    labels = Labels(tmp_path / "trace.zst")
    assert {t["bytes"]: (t["dtype"], t["shape"]) for t in labels.tensors if t["dtype"]} == {
        60: ("float32", [3, 5]),
        8: ("int64", []),
        14080: ("bfloat16", [10, 10, 10, 1, 1, 1, 1, 7]),
    }
    assert len(labels.tensors) == 9
    (failure,) = labels.failures
    assert (failure["shape"], path_of(labels, failure)) == ([1000, 1000], "model.head")
    assert result["warnings"] == []


def test_an_annotation_of_another_layout_is_said_once(tmp_path):
    script = """
        tf = fake("unknown/libtensorflow_framework.so.2")
        for _ in range(2):
            tf.TFE_Execute(b"Const", ctypes.byref(ctypes.c_size_t(8)), 0, 0)
    """
    _, result = run_fakes(tmp_path, script)
    assert sum("cannot read the shapes" in text for text in result["warnings"]) == 1


def test_without_keras_the_programs_scopes_are_the_modules(tmp_path):
    loop = "net/rnn/while"
    paths = {
        "net/dense/MatMul": "net.dense",
        "gradient_tape/net/dense/MatMul": "net.dense",
        "gradients/net/dense/MatMul_grad/MatMul_1": "net.dense",
        "StatefulPartitionedCall_1/net/Relu": "net",
        f"{loop}/body/_1/{loop}/cell/Tanh": "net.rnn.while.cell",
        f"gradient_tape/{loop}/{loop}_grad/body/_9/gradient_tape/{loop}/gradients/AddN": (
            "net.rnn.while"
        ),
        "net/range/_0__cf__0": "net",
        "gradient_tape/Tile": None,
        "MatMul": None,
        "a/" * 100 + "MatMul": None,
    }
    script = f"""
        for name in {list(paths)}:
            tf.make_tensor(0, name.encode(), {FLOAT32}, b"[]", 4)
    """
    run_fakes(tmp_path, START.format("new") + script)
    labels = Labels(tmp_path / "trace.zst")
    assert [path_of(labels, t) for t in labels.tensors if t["bytes"] == 4] == list(paths.values())


def test_too_many_scopes_are_said_and_their_tensors_still_count(tmp_path):
    script = f"""
        for index in range(70_000):
            tf.make_tensor(0, b"layer_%d/Fill" % index, {FLOAT32}, b"[]", 4)
    """
    _, result = run_fakes(tmp_path, START.format("new") + script, env={"MEMTRACE_STACKS": "none"})
    assert warned(result, "more layers and name scopes")
    assert result["processes"][0]["spaces"]["tf:cpu"]["peak"]["bytes"] == 4 * 70_000


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("tensorflow", marks=pytest.mark.full),
        pytest.param("sweep/tf-2.19.1", marks=pytest.mark.versions),
    ],
)
def test_keras_tensors_belong_to_their_layers(tmp_path, name):
    command = [installed_python(name), SCRIPTS / "keras_layers.py"]
    env = {"TF_ENABLE_ONEDNN_OPTS": 0, "MEMTRACE_STACKS": "none"}
    truth = json.loads(run(command, tmp_path, env=env, timeout=280).stdout)
    labels = Labels(tmp_path / "trace.zst")

    def of_layer(tensors, model, path):
        def is_layer(serial):
            own_path, _, outermost = labels.modules[serial]
            return (labels.modules[outermost][1], own_path) == (model, path)

        return [t for t in tensors if t["module"] and is_layer(t["module"])]

    # Adam keeps two tensors for each weight. Scalars and shape vectors are left out.
    at_peak = [t for t in labels.at_peak("tf:cpu") if t["bytes"] > 64]
    for model, copies in [("Student", 3), ("Teacher", 1)]:
        for path, layer in truth["weights"][model].items():
            tensors = of_layer(at_peak, model, path)
            sizes = [4 * math.prod(shape) for shape in layer["shapes"]]
            assert sorted(t["bytes"] for t in tensors) == sorted(sizes * copies), (model, path)
            assert {labels.modules[t["module"]][1] for t in tensors} == {layer["class"]}
            if model == "Student":
                assert sorted(t["shape"] for t in tensors) == sorted(layer["shapes"] * copies)

    def count(model, path, shape):
        return sum(t["shape"] == shape for t in of_layer(labels.tensors, model, path))

    # In fit's graph, each of the two steps has these: outputs, also of a layer without weights and
    # within a loop, and the gradient of a hidden layer's output. The teacher runs eagerly.
    assert count("Student", "first.up", [13 * 5, 310]) >= 2
    assert count("Student", "pad", [13, 7, 300]) >= 2
    assert count("Student", "gru.gru_cell", [13, 3 * 330]) >= 2 * 7
    assert count("Student", "second.down", [13 * 5, 320]) == 2
    assert count("Teacher", "first.up", [13, 340]) >= 1
    assert count("Teacher", "head", [13, 350]) >= 1
    (largest,) = [t for t in at_peak if t["shape"] == [4000, 4001]]
    assert (largest["dtype"], largest["module"]) == ("float16", 0)
    assert report(tmp_path)["warnings"] == []
