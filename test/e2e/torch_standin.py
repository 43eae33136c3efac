"""Runs a real CUDA build of PyTorch over the stand-in. Its allocator is real; no kernel runs."""

import re
import subprocess

import pytest

from frameworks import BACKWARD, figures, last_json, line_of, listed_events, run, spaces_of
from gpu import GPU, Ledger, assert_exact
from harness import BUILD, LIBRARY, ROOT, report

SOURCES = ROOT / "test/gpu/torch"
DRIVER = GPU / "driver/libcuda.so.1"
CAPACITY = 256 << 20


def symbols(option, libraries):
    command = ["nm", "--dynamic", "--format=just-symbols", option, *libraries]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


class TorchOverStandin:
    """Builds, in a folder, the libraries that this interpreter's PyTorch needs."""

    def __init__(self, python, folder):
        if not DRIVER.exists():
            pytest.skip("built without NVIDIA's headers, so there is no stand-in")
        self.python, self.folder, prefix = python, folder, python.parents[1]
        libraries = [
            path
            for pattern in ("lib/python*/site-packages/torch/lib/*.so", "lib/lib*_cuda.so")
            for path in prefix.glob(pattern)
        ]
        imports = symbols("--undefined-only", libraries)
        soname = next(name.partition("@")[2] for name in imports if name.startswith("cudaMalloc@"))
        bodies, stubs = folder / "libbodies.so", folder / "libcuda.so"
        self.preloads = [bodies, GPU / "lib" / soname, DRIVER, stubs]

        # Being last, a stub serves only what nothing else defines.
        names = {name.partition("@")[0] for name in imports}
        wanted = sorted(name for name in names if re.match("(__)?cu(da|blas)?[A-Z]", name))
        # PyTorch also opens NVML, and looks its calls up by name.
        allocator = next(path for path in libraries if path.name == "libc10_cuda.so").read_bytes()
        wanted += sorted({name.decode() for name in re.findall(rb"nvml[A-Z]\w+(?=\0)", allocator)})
        text = "".join(f"int {name}(void) {{ return 0; }}\n" for name in wanted)
        (folder / "stubs.c").write_text(text)
        # Triton and other packages bring headers of other versions.
        own_version = rf"define CUDART_VERSION\s+{soname.split('.')[2]}"
        headers = prefix.rglob("include/cuda_runtime_api.h")
        own_headers = next(h for h in headers if re.search(own_version, h.read_text())).parent
        our_headers = (BUILD / "obj/cuda-headers").read_text().splitlines()[0]
        shared = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-I", own_headers, "-I", our_headers]
        # The stubs answer to NVML's name, and to the one by which PyTorch 2.1 opens the driver.
        aliased = ["-Wl,-soname,libnvidia-ml.so.1,--no-as-needed", DRIVER]
        run([*shared, folder / "stubs.c", *aliased, "-o", stubs], folder, traced=False)
        run([*shared, SOURCES / "bodies.c", "-o", bodies], folder, traced=False)

    def run(self, folder, script, *arguments, **variables):
        env = {
            "LD_PRELOAD": " ".join(map(str, [LIBRARY, *self.preloads])),
            "LD_LIBRARY_PATH": self.folder,
            "STANDIN_LEDGER": folder / "ledger",
            "STANDIN_CAPACITY": CAPACITY,
            "CUDA_VISIBLE_DEVICES": 0,
            "DISABLE_ADDMM_CUDA_LT": 1,  # cuBLASLt would have to choose an algorithm
        }
        return run([self.python, script, *arguments], folder, env=env | variables)

    def train(self, folder, *arguments, **variables):
        """What train.py printed, and the report. cuda:0 must equal the stand-in's ledger."""
        result = self.run(folder, SOURCES / "train.py", *arguments, **variables)
        assert_exact(folder, Ledger(folder / "ledger"))
        return last_json(result), report(folder)


def assert_equals_memory_stats(theirs, result, uncounted=0):
    """`uncounted` is what PyTorch held at the peak without calling it reserved."""
    stats, spaces = theirs["stats"], spaces_of(result)
    assert stats["allocation.all.allocated"] > 100
    assert figures(spaces["torch:cuda:0"]) == {
        "count": stats["allocation.all.allocated"],
        "bytes": stats["allocated_bytes.all.allocated"],
        "peak": stats["allocated_bytes.all.peak"],
        "live": stats["allocated_bytes.all.current"],
        "failures": theirs["refused"],
    }
    device = figures(spaces["cuda:0"])
    assert device["peak"] == stats["reserved_bytes.all.peak"] + uncounted
    assert device["live"] == stats["reserved_bytes.all.current"]
    assert result["warnings"] == []


def assert_backward_has_the_users_line(folder):
    """On CUDA the backward pass runs on a thread of PyTorch's, which has no Python frames."""
    script, blocks = SOURCES / "train.py", listed_events(folder, "torch:cuda")
    backward = [b for b in blocks if b.get("operators") and b["operators"][0][2] == BACKWARD]
    assert len(backward) >= 40
    for block in backward:
        assert block["thread"] != blocks[0]["thread"]
        assert ["train", str(script), line_of(script, ".backward()")] in block["python"]
