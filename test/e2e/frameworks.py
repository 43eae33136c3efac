"""What the frameworks' tests share: the fake libraries, the installed ones, and the checks."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness import BUILD, ROOT, WORKLOADS, report

SCRIPTS = ROOT / "test/frameworks"
FAKES = BUILD / "test/frameworks"
CACHE = Path(os.environ.get("MEMTRACE_TEST_CACHE", Path.home() / ".cache/memtrace"))

# The traits of operators.
BACKWARD, NO_GRADIENT, IN_UPDATE = 1, 2, 4

# ctypes loads a library in a local scope, as Python's import does.
PRELUDE = f"""
import ctypes

class Library:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def __getattr__(self, name):
        function = self.library[name]
        function.restype = ctypes.c_int64
        return lambda *values: function(
            *(ctypes.c_int64(value) if isinstance(value, int) else value for value in values)
        )

def fake(name):
    return Library("{FAKES}/" + name)
"""


def run(command, folder, env=None, **options):
    """Setup leaves a framework uncompiled, so Python must keep the little of it that is used."""
    env = {"PYTHONDONTWRITEBYTECODE": ""} | (env or {})
    return harness.run(command, folder, env=env, **options)


def fake_script(text):
    """A command that runs this Python, in which fake(NAME) loads one of test/frameworks."""
    return [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(text)]


def run_fakes(folder, text, complete=True, env=None):
    """The script's output and its report. Tracing must not change the output."""
    untraced = run(fake_script(text), folder, traced=False, env=env)
    traced = run(fake_script(text), folder, env=env)
    assert (traced.stdout, traced.stderr) == (untraced.stdout, untraced.stderr)
    return traced.stdout, report(folder, complete=complete)


def installed(name):
    """The folder of a row of tools/setup/frameworks."""
    if not (CACHE / name / "pins").exists():
        pytest.skip(f"setup has not installed {CACHE / name}; see tools/setup/frameworks")
    return CACHE / name


def installed_python(name):
    return installed(name) / "bin/python"


def listed_events(folder, prefix):
    """The blocks in the spaces with this prefix, and the updates, whose space is empty."""
    command = [FAKES / "list_events", folder / "trace.zst", prefix]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(os.fsdecode(line)) for line in lines]


def spaces_of(result, prefix=""):
    spaces = result["processes"][0]["spaces"]
    return {name: space for name, space in spaces.items() if name.startswith(prefix)}


def warned(result, *parts):
    return any(all(part in warning for part in parts) for warning in result["warnings"])


def figures(space):
    return {
        "count": space["allocations"]["count"],
        "bytes": space["allocations"]["bytes"],
        "peak": space["peak"]["bytes"],
        "live": space["live_at_end"]["bytes"],
        "failures": [failure["bytes"] for failure in space["failures"]],
    }


def figures_of_changes(changes, failures=()):
    """The same figures, from the size of each block made and the negative size of each freed."""
    made = [change for change in changes if change > 0]
    return {
        "count": len(made),
        "bytes": sum(made),
        "peak": max(itertools.accumulate(changes)),
        "live": sum(changes),
        "failures": list(failures),
    }


def blocks_by_size(space):
    cdf = space["cdf"]["all"]
    below = [0] + [count for _, count in cdf]
    return Counter({size: count - below[index] for index, (size, count) in enumerate(cdf)})


def last_json(result):
    return json.loads(result.stdout.splitlines()[-1])


def check_torch_cpu(folder, python, notices=()):
    """torch:cpu holds the blocks that PyTorch's profiler lists, and it lists them as untraced."""
    command = [python, SCRIPTS / "profile_torch.py"]
    untraced = last_json(run(command, folder, traced=False))
    assert last_json(run(command, folder)) == untraced

    result, changes = report(folder), untraced["changes"]
    space = spaces_of(result)["torch:cpu"]
    assert len(changes) > 200
    assert figures(space) == figures_of_changes(changes)
    assert blocks_by_size(space) == Counter(change for change in changes if change > 0)
    assert len(result["warnings"]) == len(notices), result["warnings"]
    assert all(warned(result, notice) for notice in notices)


BFC_SETTINGS = {
    "bfc_cpu_allocator_for_gpu": {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_ENABLE_ONEDNN_OPTS": 0},
    "mklcpu": {"TF_ENABLE_ONEDNN_OPTS": 1},
}


def check_tensorflow_warnings(result, has_shapes):
    assert len(result["warnings"]) == (not has_shapes)
    assert has_shapes or warned(result, "cannot read the shapes")


def check_tensorflow_pool(folder, python, allocator, has_shapes=True):
    command = [python, SCRIPTS / "measure_tensorflow.py"]
    theirs = last_json(run(command, folder, env=BFC_SETTINGS[allocator]))

    result = report(folder)
    ours = figures(spaces_of(result)[f"tf:{allocator}"])
    assert theirs["peak"] > theirs["current"] > 301 * 503 * 4
    assert (ours["peak"], ours["live"]) == (theirs["peak"], theirs["current"])
    check_tensorflow_warnings(result, has_shapes)


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def check_tensorflow_operators(folder, python):
    """The graph runs on TensorFlow's own threads, while the script waits in step()."""
    script = SCRIPTS / "measure_tensorflow.py"
    run([python, script], folder, env=BFC_SETTINGS["bfc_cpu_allocator_for_gpu"])
    blocks = listed_events(folder, "tf:")
    products = [
        block
        for block in blocks
        if any(name.startswith("gradient_tape/matmul/") for name, _, _ in block["operators"])
        and block["size"] >= 301 * 503 * 4
    ]
    assert len(products) >= 5
    for block in products:
        assert block["operators"][0][2] == BACKWARD
        assert block["python"][-1] == ["<module>", str(script), line_of(script, ".numpy()")]
        assert block["thread"] != blocks[0]["thread"]


def check_keras_tensors(folder, python, has_shapes=True):
    """Whichever allocators this processor gets by default, the model's tensors are in them."""
    steps, batch, length, width, vocabulary = 7, 7, 80, 64, 5000
    command = [python, WORKLOADS / "keras_lstm.py", "--steps", steps, "--batch", batch]
    assert "loss=" in run(command, folder, timeout=280).stdout

    result = report(folder)
    pools = spaces_of(result, "tf:").values()
    blocks = sum(map(blocks_by_size, pools), Counter())
    table, embedded_batch = vocabulary * width * 4, batch * length * width * 4
    assert sum(count for size, count in blocks.items() if size >= table) >= 3  # with Adam's two
    assert blocks[embedded_batch] >= steps
    assert max(pool["peak"]["bytes"] for pool in pools) >= 3 * table
    assert result["processes"][0]["step_source"] == "detected"
    assert abs(result["processes"][0]["step_count"] - steps) <= 2
    check_tensorflow_warnings(result, has_shapes)
