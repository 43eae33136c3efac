"""Trains a small network with PyTorch, in one of several ways."""

import argparse
import os
import shutil
from collections.abc import Iterable
from typing import Any

from facts import ON_GPU, finish, next_line
from torch_facts import StepTimer, counters, open_device

# isort: split
import torch

MIB = 1 << 20
BATCH, WIDTH = 256, 1024
LEAK_BYTES = 4 * MIB


class Training:
    def __init__(self, device: torch.device, steps: int) -> None:
        layers = [torch.nn.Linear(WIDTH, 1500), torch.nn.GELU(), torch.nn.Linear(1500, 10)]
        self.model: Any = torch.nn.Sequential(*layers).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.device, self.steps, self.timer = device, steps, StepTimer()

    def batch(self) -> torch.Tensor:
        return torch.randn(BATCH, WIDTH, device=self.device)

    def step(self, batch: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.model(batch).pow(2).mean().backward()
        self.optimizer.step()
        self.timer.end_step()

    def run(self, batches: Iterable[torch.Tensor] = ()) -> None:
        for batch in batches or (self.batch() for _ in range(self.steps)):
            self.step(batch)

    def facts(self) -> dict[str, object]:
        return counters(self.device) | self.timer.facts()


def plain(training: Training) -> dict[str, object]:
    training.run()
    return training.facts()


def leak(training: Training) -> dict[str, object]:
    kept = []
    for _ in range(training.steps):
        line = next_line()
        kept.append(torch.zeros(LEAK_BYTES, dtype=torch.uint8, device=training.device))
        training.step(training.batch())
    return training.facts() | {"leak_bytes": LEAK_BYTES, "line": line}


def loader(training: Training) -> dict[str, object]:
    samples = torch.randn(BATCH, WIDTH).repeat(training.steps, 1)
    batches = torch.utils.data.DataLoader(samples, BATCH, num_workers=2, pin_memory=ON_GPU)
    training.run(batch.to(training.device, non_blocking=True) for batch in batches)
    has_stats = ON_GPU and hasattr(torch.cuda, "host_memory_stats")
    stats = torch.cuda.host_memory_stats() if has_stats else {}
    return training.facts() | {"batch_bytes": BATCH * WIDTH * 4, "host_stats": stats}


def compiled(training: Training) -> dict[str, object]:
    """Both back ends replay CUDA graphs. Triton, which the usual one needs, calls a C compiler."""
    has_compiler = any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"]))
    backend = os.environ.get("KIT_COMPILE_BACKEND", "inductor" if has_compiler else "cudagraphs")
    options = {"mode": "reduce-overhead"} if backend == "inductor" else {}
    training.model = torch.compile(training.model, backend=backend, **options)
    training.run()
    return training.facts() | {"backend": backend}


def graph(training: Training) -> dict[str, object]:
    """Captures the forward and backward passes, which the hooks must not spoil."""
    training.model = torch.cuda.make_graphed_callables(training.model, (training.batch(),))
    return plain(training)


def out_of_memory(training: Training) -> dict[str, object]:
    """Trains, then fills the device and lets the error end the program."""
    training.run()
    size = torch.cuda.mem_get_info()[1] // (20 * 20 * MIB) * 20 * MIB or 20 * MIB
    kept = []
    try:
        while True:
            line = next_line()
            kept.append(torch.empty(size, dtype=torch.uint8, device=training.device))
    except torch.cuda.OutOfMemoryError:
        finish(training.facts() | {"refused_bytes": size, "line": line})
        raise


VARIANTS = {
    "plain": plain,
    "leak": leak,
    "loader": loader,
    "compile": compiled,
    "graph": graph,
    "out-of-memory": out_of_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", nargs="?", choices=VARIANTS, default="plain")
    parser.add_argument("--timed", action="store_true")
    options = parser.parse_args()
    training = Training(open_device(), 1000 if options.timed else 30)
    finish(VARIANTS[options.variant](training), options.timed)


if __name__ == "__main__":
    main()
