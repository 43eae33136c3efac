"""Runs the real GPU builds of JAX and TensorFlow over the stand-in. No kernel runs.

XLA opens each of NVIDIA's libraries by name and looks its calls up there. So each gets a front
library, with a stub for every call that XLA names and the stand-in lacks.
"""

import mmap
import re

import pytest

from frameworks import run
from gpu import GPU, Ledger, assert_exact
from harness import BUILD, PREFIX, ROOT, report
from torch_standin import DRIVER, symbols

SOURCES = ROOT / "test/gpu/xla"
CAPACITY = 1 << 30
JAX_SETTINGS = {"JAX_PLATFORMS": "cuda", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": 1}


def calls_named_in(libraries):
    found = set()
    for path in libraries:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            for prefix in b"cu", b"cuda", b"__cuda", b"nvml":  # a plain prefix is quick to find
                found.update(re.findall(prefix + rb"[A-Z]\w+(?=\0)", data))
    return {name.decode() for name in found}


def renamed_copy(library, folder):
    """The front takes the library's soname, so the library gets another of the same length."""
    copy = folder / library.name.replace("lib", "own", 1)
    names = (path.name.encode() + b"\0" for path in (library, copy))
    copy.write_bytes(library.read_bytes().replace(*names))
    return copy


def build_fronts(folder, libraries, runtime_version, other_sonames):
    if not DRIVER.exists():
        pytest.skip("built without NVIDIA's headers, so there is no stand-in")
    runtime = GPU / f"lib/libcudart.so.{runtime_version}"
    copies = [renamed_copy(library, folder) for library in (DRIVER, runtime)]
    defined = {name.partition("@")[0] for name in symbols("--defined-only", copies)}
    missing = calls_named_in(libraries) - defined
    stub = "__attribute__((weak)) int {}(void) {{ return 0; }}\n"
    (folder / "stubs.c").write_text("".join(map(stub.format, sorted(missing))))

    headers = (BUILD / "obj/cuda-headers").read_text().splitlines()[0]
    command = ["cc", "-shared", "-fPIC", "-I", headers, "stubs.c", SOURCES / "bodies.c"]
    run([*command, "-Wl,--no-as-needed", *copies, "-o", "front.so"], folder, traced=False)
    for soname in DRIVER.name, runtime.name, "libnvidia-ml.so.1", *other_sonames:
        (folder / soname).symlink_to("front.so")


def run_over_standin(folder, python, script, options=(), **variables):
    """The script's result and the report. cuda:0 must equal the stand-in's ledger."""
    env = {
        "LD_LIBRARY_PATH": folder,
        "STANDIN_LEDGER": folder / "ledger",
        "STANDIN_CAPACITY": CAPACITY,
        "CUDA_VISIBLE_DEVICES": 0,
    }
    command = [PREFIX / "bin/memtrace", "run", *options, "--", python, SOURCES / script]
    result = run(command, folder, env=env | variables, traced=False)
    assert_exact(folder, Ledger(folder / "ledger"))
    return result, report(folder)
