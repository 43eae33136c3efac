"""The hooks against NVIDIA's headers: no call is forgotten, and each has its right version."""

import re
import subprocess
from pathlib import Path

import pytest

from gpu import needs_hooks
from harness import BUILD, LIBRARY, ROOT

pytestmark = needs_hooks

SUSPECT_NAME = re.compile(
    "[Aa]lloc|Free|Reset|Release|Detach|Exit|Trim|Import|Open|Close|[Rr]egister|Map|map$|[Bb]ind"
    "|Reserve|(Mem|Array|Ctx|Multicast|Pool).*(Create|Destroy|Retain)"
    "|Graph(Launch|Instantiate|Upload|AddNode|ExecUpdate)"
)
GIVES_AN_ADDRESS = re.compile(r"CUdeviceptr\w*\s*\*|void\s*\*\s*\*")


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def base_name(symbol):
    return symbol.partition("_")[0]


@pytest.fixture(scope="module")
def include():
    return Path((BUILD / "obj/cuda-headers").read_text().splitlines()[0])


@pytest.fixture(scope="module")
def declarations(include):
    source = f'#include "{ROOT}/preload/cuda/nvidia.h"'
    return output_of("cc", "-E", "-P", "-I", include, "-x", "c", "-", input=source)


@pytest.fixture(scope="module")
def hooked():
    """Each wrapped symbol has an entry NAME_listed in the library's table."""
    return set(re.findall(r" (cu(?:da)?[A-Z]\w*)_listed$", output_of("nm", LIBRARY), re.MULTILINE))


def excused():
    names = []
    for paragraph in (ROOT / "test/gpu/unhooked.txt").read_text().split("\n\n"):
        assert paragraph.startswith("# "), "each paragraph begins with its reason"
        names += re.sub("#.*", "", paragraph).split()
    return set(names)


def forgotten(declarations, hooked):
    calls = re.findall(r"(?:CUresult|cudaError_t)\s+(cu\w+)\s*\(([^,;{]*)", declarations)
    assert len(calls) > 700
    families, excuses = set(map(base_name, hooked)), excused()
    return {
        name
        for name, first in calls
        if base_name(name) in families
        or SUSPECT_NAME.search(name)
        or GIVES_AN_ADDRESS.search(first)
        if name not in hooked and name not in excuses
        if base_name(name) in families or base_name(name) not in excuses
    }


def test_each_call_that_may_allocate_is_hooked_or_has_a_reason(declarations, hooked):
    assert forgotten(declarations, hooked) == set()
    assert excused() & hooked == set()


def test_a_new_call_a_new_abi_and_a_lost_hook_would_be_noticed(declarations, hooked):
    future = """
        CUresult cuMemAllocHuge(unsigned long long *address, size_t size);
        CUresult cuMemConjure(CUdeviceptr *address, size_t size);
        CUresult cuMemAlloc_v3(CUdeviceptr *address, size_t size, int flags);
    """
    assert forgotten(declarations + future, hooked - {"cudaFreeAsync_ptsz"}) == {
        "cuMemAllocHuge",
        "cuMemConjure",
        "cuMemAlloc_v3",
        "cudaFreeAsync_ptsz",
    }


def test_each_row_has_the_version_that_nvidia_gives_its_abi(include, hooked):
    """A name's ABIs are numbered in the order of their versions."""
    if not (include / "cudaTypedefs.h").exists():
        pytest.skip("these headers lack cudaTypedefs.h")
    typedefs = (include / "cudaTypedefs.h").read_text()
    sources = "".join(path.read_text() for path in (ROOT / "preload/cuda").glob("*.c"))
    rows = re.findall(r'DRIVER\([\s\\]*(\w+),[\s\\]*"(\w+)",[\s\\]*(\d+)', sources)
    assert {row[0] for row in rows} == {name for name in hooked if not name.startswith("cuda")}

    checked = 0
    for symbol, name, version in rows:
        assert name == base_name(symbol)
        found = re.findall(rf"\*PFN_{name}_v(\d+)\)", typedefs)
        versions, abi = sorted(set(map(int, found))), int([*re.findall(r"_v(\d)", symbol), 1][0])
        if abi <= len(versions):  # else the row is newer than the headers
            assert int(version) == versions[abi - 1], symbol
            checked += 1
    assert checked > 60
