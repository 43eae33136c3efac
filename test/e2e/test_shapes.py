"""The shape and dtype of PyTorch's tensors on the CPU."""

import platform

import pytest

from frameworks import last_json, run
from harness import program, report
from labels import Labels
from shapes import MAKE_SHAPES, assert_has_the_scripts_shapes


def test_tensors_have_their_own_shapes_and_bare_storage_has_none(tmp_path, torch_python):
    theirs = last_json(run([torch_python, MAKE_SHAPES, "cpu"], tmp_path))

    assert report(tmp_path)["warnings"] == []
    assert_has_the_scripts_shapes(tmp_path, "torch:cpu", theirs)


# The second one's input and output have one size, so oneDNN's copies of them cannot be told apart.
CONVOLUTIONS = """
import json, torch
torch.manual_seed(0)
same, shrinking = torch.nn.Conv2d(16, 32, 3, padding=1), torch.nn.Conv2d(32, 128, 2, stride=2)
images = torch.randn(8, 16, 32, 32, requires_grad=True)
middle = same(images)
output = shrinking(middle)
output.square().sum().backward()
tensors = [images, middle, output, *same.parameters(), *shrinking.parameters()]
print(json.dumps({"sum": images.grad.sum().item(), "shapes": [t.shape for t in tensors]}))
"""


@pytest.mark.full
@pytest.mark.skipif(platform.machine() != "x86_64", reason="convolutions are hooked on x86-64")
def test_a_convolution_is_unchanged_and_its_copies_have_its_operands_shapes(tmp_path, torch_python):
    command, env = [torch_python, "-c", CONVOLUTIONS], {"OMP_NUM_THREADS": 1}
    theirs = last_json(run(command, tmp_path, env, traced=False))
    assert last_json(run(command, tmp_path, env)) == theirs

    rows = Labels(tmp_path / "trace.zst").tensors
    assert {tuple(row["shape"]) for row in rows if row["shape"]} == set(
        map(tuple, theirs["shapes"])
    )
    assert all(row["shape"] for row in rows if row["bytes"] == 8 * 16 * 32 * 32 * 4)
    assert any(row["shape"] is None for row in rows if row["bytes"] == 8 * 32 * 32 * 32 * 4)


def test_the_hooks_pass_on_every_argument_and_the_hidden_pointer(tmp_path):
    """This needs no PyTorch, so it also runs on an emulated AArch64."""
    command = [program("new_tensors")]
    expected = "empty 2 3 11 12 6 257\nstrided 4 5 1 4 13 14 4\n"
    assert run(command, tmp_path, traced=False).stdout == run(command, tmp_path).stdout == expected

    rows = Labels(tmp_path / "trace.zst").tensors
    assert sorted((row["bytes"], row["shape"], row["dtype"]) for row in rows) == [
        (24, [2, 3], "float32"),
        (160, [4, 5], "int64"),
    ]
