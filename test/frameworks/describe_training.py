"""Trains a small network, and prints its loss and PyTorch's own account of its tensors.

The argument is the device. It runs on every release from 1.0.
"""

import json
import sys
from collections import OrderedDict

import torch
from torch import nn

STEPS, BATCH = 3, 23


def describe(kind, path, tensor):
    size = tensor.numel() * tensor.element_size()
    if tensor.is_cuda:
        size += -size % 512  # as the caching allocator rounds it
    return [kind, path, str(tensor.dtype)[len("torch.") :], list(tensor.shape), size]


def main(device):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    body = nn.Sequential(nn.Linear(7, 19), nn.Tanh(), nn.Linear(19, 13))
    model = nn.Sequential(OrderedDict(embed=nn.Embedding(11, 7), body=body, head=nn.Linear(13, 5)))
    model.embed.weight.requires_grad = False
    model.register_buffer("scale", torch.ones(5))
    model.to(device)
    batch = (torch.arange(BATCH) % 11).to(device)
    weights = [(name.rpartition(".")[0], weight) for name, weight in model.named_parameters()]
    trained = [(path, weight) for path, weight in weights if weight.requires_grad]
    optimizer = torch.optim.Adam([weight for _, weight in trained])

    tensors = [describe("buffer", "", model.scale)]
    tensors += [describe("parameter", path, weight) for path, weight in weights]
    for _ in range(STEPS):
        loss = (model(batch) * model.scale).pow(2).mean()
        loss.backward()
        optimizer.step()
        for path, weight in trained:
            tensors.append(describe("gradient", path, weight.grad))
            weight.grad = None
    for path, weight in trained:
        state = filter(torch.is_tensor, optimizer.state[weight].values())
        tensors += [describe("state", path, tensor) for tensor in state]

    modules = {path: type(module).__name__ for path, module in model.named_modules()}
    print(json.dumps({"loss": loss.item(), "tensors": tensors, "modules": modules}))


if __name__ == "__main__":
    main(sys.argv[1])
