"""Train a small network with one of the common memory troubles, or none. It has no profiler calls.
A comment marks each line that is to blame."""

import argparse
import gc

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, CLASSES, BATCH = 8, 2048, 128
TROUBLES = ["none", "loss-sum", "cycles", "long-sample", "search", "evaluation", "too-large"]
TROUBLES += ["joined"]


class Record:
    """It refers to itself, so only the garbage collector frees it."""

    def __init__(self, logits):
        self.logits = logits.detach().clone()  # cycles
        self.owner = self


def evaluate(model, device, keep_logits):
    outputs = []
    with torch.no_grad():
        for _ in range(24):
            logits = model(torch.randn(BATCH, WIDTH, device=device))  # evaluation
            outputs.append(logits if keep_logits else logits.argmax(1))
    return len(outputs)


def evaluate_joined(model, device):
    joined = torch.empty(0, CLASSES, device=device)
    with torch.no_grad():
        for _ in range(12):
            logits = model(torch.randn(BATCH, WIDTH, device=device))
            joined = torch.cat((joined, logits))  # joined


def train(trouble, steps, device):
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, CLASSES)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    confidence = 0
    for step in range(steps):
        rows = 12 * BATCH if trouble == "long-sample" and step == 17 else BATCH
        inputs = torch.randn(rows, WIDTH, device=device)
        labels = torch.randint(CLASSES, (rows,), device=device)
        optimizer.zero_grad()
        logits = model(inputs)
        if trouble == "search" and step == 0:
            torch.empty(64 << 20, dtype=torch.uint8, device=device)  # search
        if trouble == "too-large" and step == 21:
            torch.empty(1 << 50, dtype=torch.uint8, device=device)  # too-large
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
        if trouble == "loss-sum":
            confidence += logits.softmax(1).max()  # loss-sum
        if trouble == "cycles":
            Record(logits)
            if step % 8 == 7:
                gc.collect()
        if step % 20 == 19 and trouble == "joined":
            evaluate_joined(model, device)
        elif step % 20 == 19:
            evaluate(model, device, keep_logits=trouble == "evaluation")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("troubles", nargs="+", choices=TROUBLES, help="one process for each")
    parser.add_argument("--steps", type=int, default=45, help="optimizer steps")
    parser.add_argument("--device", default="cpu", help="where the model runs")
    args = parser.parse_args()
    torch.set_num_threads(1)
    gc.disable()
    if len(args.troubles) == 1:
        train(args.troubles[0], args.steps, args.device)
        return
    # Forking spares each the import of PyTorch. A child's collections must not copy its objects.
    gc.freeze()
    for trouble in args.troubles:
        child = torch.multiprocessing.get_context("fork").Process(
            target=train, args=(trouble, args.steps, args.device)
        )
        child.start()
        child.join()
        print(trouble, child.pid, flush=True)


if __name__ == "__main__":
    main()
