"""What the scenarios of PyTorch share. Import it before PyTorch."""

import time

from facts import ON_GPU, need, skip

need("torch")

import torch  # noqa: E402


def open_device(index: int = 0) -> torch.device:
    if not ON_GPU:
        return torch.device("cpu")
    if not torch.version.cuda:
        skip(f"PyTorch {torch.__version__} was built without CUDA")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def counters(device: torch.device) -> dict[str, object]:
    if not ON_GPU:
        return {}
    torch.cuda.synchronize(device)
    stats = torch.cuda.memory_stats(device)
    return {
        "device": str(device),
        "stats": stats,
        "held_bytes": stats["reserved_bytes.all.current"],
    }


class StepTimer:
    def __init__(self) -> None:
        self.ends: list[float] = []

    def end_step(self) -> None:
        self.ends.append(time.perf_counter())

    def facts(self) -> dict[str, object]:
        """The time of a step is the mean of the last three quarters, so warm-up does not count."""
        ends = self.ends[len(self.ends) // 4 :]
        return {"steps": len(self.ends), "step_seconds": (ends[-1] - ends[0]) / (len(ends) - 1)}
