"""Trains in several ways, each in a forked child so that PyTorch is imported once.

Each child prints its pid, and the bytes of its tensors by PyTorch's own count.
"""

import copy
import gc
import json
import os
import signal
import sys

import torch
from torch import nn

STEPS = 6


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm, self.head = (
            nn.Embedding(500, 32),
            nn.LSTM(32, 48, 2),
            nn.Linear(48, 9),
        )

    def forward(self, words):
        return self.head(self.lstm(self.words(words))[0])


def convolutional():
    layers = [nn.Conv2d(3, 24, 3), nn.BatchNorm2d(24), nn.ReLU(), nn.Conv2d(24, 24, 3)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(24 * 64, 9)), (torch.randn, 8, 3, 12, 12)


def transformer(layers=2):
    layer = nn.TransformerEncoderLayer(32, 4, 96, dropout=0.0)
    return nn.TransformerEncoder(layer, layers), (torch.randn, 20, 8, 32)


def recurrent():
    return Recurrent(), (torch.randint, 500, (15, 8))


def batch(recipe):
    return recipe[0](*recipe[1:])


def size_of(tensors):
    return sum(t.numel() * t.element_size() for t in tensors if isinstance(t, torch.Tensor))


def tell(name, model, optimizers=(), copies=1):
    state = [value for o in optimizers for of_one in o.state.values() for value in of_one.values()]
    told = {"name": name, "pid": os.getpid(), "weights": size_of(model.parameters())}
    told["parameters"] = copies * (told["weights"] + size_of(model.buffers()))
    print(json.dumps(told | {"optimizer": size_of(state)}), flush=True)


def evaluate(model, recipe):
    for _ in range(3):
        inputs = batch(recipe)
        with torch.no_grad():
            model(inputs).sum()


def gather(model, recipe):
    """The peak comes after the last forward pass."""
    with torch.no_grad():
        outputs = [model(batch(recipe)) for _ in range(100)]
    torch.cat(outputs)


OPTIMIZERS = {
    "sgd": lambda p: [torch.optim.SGD(p, lr=1e-3)],
    "momentum": lambda p: [torch.optim.SGD(p, lr=1e-3, momentum=0.9)],
    "adam": lambda p: [torch.optim.Adam(p, foreach=False)],
    "foreach": lambda p: [torch.optim.Adam(p, foreach=True)],
    "adagrad": lambda p: [torch.optim.Adagrad(p)],
    "two": lambda p: [torch.optim.SGD(p[:2], lr=1e-3, momentum=0.9), torch.optim.Adam(p[2:])],
    "manual": lambda _: [],
}


def keep_workspaces(model):
    """As cuBLAS does: one block from the first forward pass, and one from the first backward."""
    workspaces = {}

    def make(key):
        if key not in workspaces:
            workspaces[key] = torch.empty(100_000)

    def after_forward(_module, _inputs, output):
        make("forward")
        output.register_hook(lambda _: make("backward"))

    model.register_forward_hook(after_forward)


def train(name):
    """The name's words are a model, an optimizer, and any variations."""
    shape, kind, *words = name.split("-")
    model, recipe = globals()[shape]()
    if "double" in words:
        model.double()
    if "workspaces" in words:
        keep_workspaces(model)
    if "frozen" in words:
        model.words.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    kept = [torch.zeros(300_000), copy.deepcopy(model)] if "data" in words else []
    optimizers = OPTIMIZERS[kind](weights)
    if "evaluates" in words:
        evaluate(model, recipe)
    for step in range(STEPS):
        model.zero_grad(set_to_none="kept" not in words)
        for _ in range(3 if "accumulates" in words else 1):
            inputs = batch(recipe)
            if "teacher" in words:
                with torch.no_grad():
                    kept[1](inputs)
            loss = model(inputs).square().mean()
            if "killed" in words and step == STEPS - 1:
                tell(name, model, optimizers)
                os.kill(os.getpid(), signal.SIGKILL)
            loss.backward()
        if "dies" in words:
            tell(name, model)
            os.kill(os.getpid(), signal.SIGKILL)
        for optimizer in optimizers:
            optimizer.step()
        with torch.no_grad():
            for weight in [] if optimizers else weights:
                weight.sub_(1e-3 * weight.grad)
        if "leaks" in words:
            kept.append(weights[0].detach().clone())
        if "evaluates" in words and step % 3 == 2:
            evaluate(model, recipe)
        if "gathers" in words and step == 2:
            gather(model, recipe)
    tell(name, model, optimizers, copies=1 + ("data" in words))


def run_once(name):
    """Identical layers repeat their allocations too."""
    model, recipe = transformer(layers=8)
    model = nn.Sequential(nn.Linear(32, 32), model)
    with torch.set_grad_enabled(name == "once-training"):
        output = model(batch(recipe))
    if output.requires_grad:
        output.sum().backward()
    tell(name, model)


def infer(name):
    model, recipe = transformer()
    for _ in range(STEPS):
        with torch.no_grad():
            model(batch(recipe))
    tell(name, model)


def main():
    torch.set_num_threads(1)
    gc.freeze()  # Otherwise a collection in a child copies the parent's pages, which is a finding.
    for name in sys.argv[1:]:
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            {"once": run_once, "infers": infer}.get(name.split("-")[0], train)(name)
            os._exit(0)


main()
