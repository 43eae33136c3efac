"""Trains a small network under PyTorch's own profiler, and prints the CPU blocks that it saw.

It runs on old releases too. Before 1.6 nothing can profile memory, and the list is null.
"""

import contextlib
import gc
import json

import torch


def train():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv1d(3, 8, 3), torch.nn.ReLU(), torch.nn.Linear(30, 17), torch.nn.Tanh()
    )
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(5):
        optimizer.zero_grad()
        loss = model(torch.randn(16, 3, 32)).pow(2).mean()
        loss.backward()
        optimizer.step()
    return loss.item()


@contextlib.contextmanager
def current_profiler(changes):
    cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=cpu, profile_memory=True) as profile:
        yield
    events = profile.profiler.kineto_results.events()
    changes += [event.nbytes() for event in events if event.name() == "[memory]"]


@contextlib.contextmanager
def first_profiler(changes):
    config = torch.autograd.ProfilerConfig(torch.autograd.ProfilerState.CPU, False, True)
    torch.autograd._enable_profiler(config)
    yield
    for events in torch.autograd._disable_profiler():
        changes += [event.cpu_memory_usage() for event in events if event.kind() == "memory_alloc"]


def main():
    torch.set_num_threads(1)  # the profiler does not follow operators into other threads
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    changes = None
    if release < (1, 6):
        loss = train()
    else:
        changes = []
        with (current_profiler if release >= (1, 9) else first_profiler)(changes):
            loss = train()
            gc.collect()
    print(json.dumps({"loss": loss, "changes": changes}))


if __name__ == "__main__":
    main()
