"""What the probe's scenarios share: PyTorch's own account of a model, and a process for each."""

import json
import os
import sys
import traceback
from collections import Counter

import torch
from torch import nn

PARAMETER, BUFFER, GRADIENT, BUCKET, STATE, KV_CACHE = range(1, 7)
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def size(tensor):
    tensor = getattr(tensor, "_local_tensor", tensor)
    return tensor.numel() * tensor.element_size()


def owner(name):
    return name.rpartition(".")[0]


class Truth:
    """Sums the bytes of every block that should get a role, by role and module."""

    def __init__(self):
        self.bytes, self.modules, self.seen = Counter(), [], []

    def add(self, role, model, path, count):
        self.bytes[f"{role} {type(model).__name__}:{path}" if path is not None else f"{role}"] += (
            count
        )

    def names(self, model):
        root = type(model).__name__
        self.modules += [f"{root}:{path} {type(m).__name__}" for path, m in model.named_modules()]

    def weights(self, model):
        for name, parameter in model.named_parameters():
            self.add(PARAMETER, model, owner(name), size(parameter))
        for name, buffer in model.named_buffers():
            self.add(BUFFER, model, owner(name), size(buffer))

    def gradients(self, model):
        for name, parameter in model.named_parameters():
            if parameter.grad is not None:
                self.add(GRADIENT, model, owner(name), size(parameter.grad))

    def state(self, model, optimizer):
        for name, parameter in model.named_parameters():
            for value in optimizer.state.get(parameter, {}).values():
                if torch.is_tensor(value):
                    self.add(STATE, model, owner(name), size(value))

    def everything(self, model, optimizer=None):
        self.names(model)
        self.weights(model)
        if optimizer:
            self.state(model, optimizer)

    def train(self, model, optimizer, steps=3, call=None):
        for _ in range(steps):
            loss = (call or model)(torch.randint(11, (4,))).float().square().mean()
            loss.backward()
            optimizer.step()
            self.gradients(model)
            optimizer.zero_grad(set_to_none=True)
            self.seen.append(loss.item().hex())

    def publish(self):
        result = {"bytes": self.bytes, "modules": sorted(self.modules), "seen": self.seen}
        print(json.dumps(result), flush=True)


class Net(nn.Module):
    """It has a tied weight, a frozen layer, buffers, and a layer that never runs."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.blocks = nn.Sequential(nn.Linear(8, 24), nn.ReLU(), nn.Linear(24, 8))
        self.register_buffer("scale", torch.ones(8))
        self.unused = nn.BatchNorm1d(5)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, x):
        return self.head(self.blocks(self.frozen(self.embed(x))) * self.scale)


def run(name):
    torch.manual_seed(0)
    # The size of this tensor tells the test which process ran the scenario.
    torch.empty(1_000_003 + sys.argv.index(name), dtype=torch.uint8)
    truth = Truth()
    SCENARIOS[name](truth)
    truth.publish()


def main():
    """Runs the last of the scenarios that are named in this process, and the others in children."""
    torch.set_num_threads(1)
    for name in sys.argv[1:-1]:
        if not os.fork():
            try:
                run(name)
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        os.wait()
    run(sys.argv[-1])
