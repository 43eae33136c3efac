"""How a scenario tells the checks what it needs and what it knows of its own memory."""

import importlib.util
import json
import os
import sys
import time
from pathlib import Path

SKIP_STATUS = 77
# With KIT_DEVICE=cpu a scenario can be run by itself without a GPU, and has no counters.
ON_GPU = os.environ.get("KIT_DEVICE") != "cpu"
# The collector reads NVML every 50 ms once that has started, which can take a second or two.
NVML_SECONDS = float(os.environ.get("KIT_NVML_SECONDS", "2"))
PACKAGES = "torch", "transformers", "accelerate", "triton", "jax", "jaxlib", "cupy"


def skip(reason: str) -> None:
    print(reason)
    sys.exit(SKIP_STATUS)


def need(*packages: str) -> None:
    """Skips the check if a package is absent. One that is there and fails to import fails it."""
    for package in packages:
        if not importlib.util.find_spec(package):
            skip(f"{sys.executable} has no {package}")


def next_line() -> int:
    return sys._getframe(1).f_lineno + 1


def finish(facts: dict[str, object], is_timed: bool = False, rank: int = 0) -> None:
    """Stores the facts. Unless the run is timed, it then waits while nvidia-smi is asked."""
    modules = {name: sys.modules.get(name) for name in PACKAGES}
    versions = {name: str(module.__version__) for name, module in modules.items() if module}
    draft = Path(f"draft-{rank}")
    draft.write_text(json.dumps(facts | {"pid": os.getpid(), "versions": versions}))
    if is_timed or not ON_GPU:
        draft.rename(f"facts-{rank}.json")
        return
    waiting = draft.rename(f"waiting-{rank}.json")
    while waiting.exists():
        time.sleep(0.02)
    time.sleep(NVML_SECONDS)
