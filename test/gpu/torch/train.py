"""Trains on CUDA, and prints PyTorch's own figures. An argument adds a way to run out of memory.

full        fills the device in pieces
fragmented  fills it with small tensors, frees every other one, and asks for a larger one
"""

import json
import os
import sys

import torch

MIB = 1 << 20


def train():
    layers = [torch.nn.Linear(500, 1500), torch.nn.ReLU(), torch.nn.Linear(1500, 10)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        with torch.cuda.nvtx.range("step"):
            batch = torch.ones(64, 500).pin_memory().cuda(non_blocking=True)
            optimizer.zero_grad()
            model(batch).pow(2).mean().backward()
            optimizer.step()
    return model, optimizer


def fill(tensors, size):
    try:
        while True:
            tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    except torch.cuda.OutOfMemoryError:
        return size


def main():
    _kept = train()
    tensors, refused = [], []
    if sys.argv[1:] == ["full"]:
        refused.append(fill(tensors, 40 * MIB))
    elif sys.argv[1:] == ["fragmented"]:
        refused.append(fill(tensors, 4 * MIB))
        del tensors[::2]
        refused.append(fill(tensors, 40 * MIB))
    print(json.dumps({"stats": torch.cuda.memory_stats(), "refused": refused}), flush=True)
    os._exit(0)  # so that what is live now is live at the end


if __name__ == "__main__":
    main()
