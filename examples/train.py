"""Train a small classifier, with one of the common memory mistakes or with none.

    memtrace run -- python3 train.py --mistake leak

The script knows nothing of memtrace and needs no GPU. The manual's examples are runs of it.
"""

import argparse
import gc

import torch
import torch.nn.functional as F
from torch import nn

FEATURES, HIDDEN, CLASSES = 64, 256, 1024
EVAL_EVERY, EVAL_BATCHES = 20, 32
MISTAKES = {
    "leak": "keep every step's predictions in a list",
    "cycle": "leave tensors in reference cycles, for the garbage collector",
    "long-batch": "meet one batch that is much larger than the others",
    "evaluation": "keep the logits of every evaluation batch",
}


class Result:
    """It refers to itself, so only the garbage collector can free it."""

    def __init__(self, logits: torch.Tensor) -> None:
        self.scores = logits.detach().clone()
        self.parent = self


def make_batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(size, FEATURES)
    return inputs, inputs.argmax(1)


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))


def evaluate(model: nn.Module, size: int, keep_logits: bool) -> float:
    kept, correct = [], 0
    with torch.no_grad():
        for _ in range(EVAL_BATCHES):
            inputs, labels = make_batch(size)
            logits = model(inputs)
            correct += int((logits.argmax(1) == labels).sum())
            if keep_logits:
                kept.append(logits)
    return correct / (EVAL_BATCHES * size)


def train(steps: int, batch: int, mistake: str | None) -> None:
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    history = []
    for step in range(steps):
        is_long = mistake == "long-batch" and step == steps // 2
        inputs, labels = make_batch(12 * batch if is_long else batch)
        logits = model(inputs)
        loss = F.cross_entropy(logits, labels)
        loss.backward()
        if mistake == "leak":
            history.append(logits.detach().softmax(1))
        if mistake == "cycle":
            Result(logits)
            if step % 8 == 7:
                gc.collect()
        optimizer.step()
        optimizer.zero_grad()
        if step % EVAL_EVERY == EVAL_EVERY - 1:
            accuracy = evaluate(model, batch, keep_logits=mistake == "evaluation")
            print(f"step {step}: accuracy {accuracy:.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small classifier.")
    parser.add_argument("--steps", type=int, default=50, help="optimizer steps")
    parser.add_argument("--batch", type=int, default=256, help="samples in each step")
    mistakes = "; ".join(f"{name}: {effect}" for name, effect in MISTAKES.items())
    parser.add_argument("--mistake", choices=MISTAKES, help=mistakes)
    args = parser.parse_args()
    torch.manual_seed(0)
    train(args.steps, args.batch, args.mistake)


if __name__ == "__main__":
    main()
