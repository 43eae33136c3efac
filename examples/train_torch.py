"""Train a small CNN to tell the direction of noisy stripes, and mark its steps.

    pip install ./tools/python
    LD_PRELOAD=libmemtrace.so python examples/train_torch.py
    memtrace-report trace.zst

The marks are optional: memtrace traces a script that has none, and this one runs without memtrace.
"""

import argparse
import math

import torch
import torch.nn.functional as F
from torch import nn

import memtrace

SIDE = 24
DIRECTIONS = 6
TEST_IMAGES = 512
EVAL_EVERY = 25


def draw_stripes(count: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(DIRECTIONS, (count,))
    angles = (labels * math.pi / DIRECTIONS).view(count, 1, 1, 1)
    axis = torch.arange(SIDE)
    distances = axis.view(-1, 1) * angles.cos() + axis * angles.sin()
    stripes = torch.sin(distances + 2 * math.pi * torch.rand_like(angles))
    return (stripes + torch.randn_like(stripes)).to(device), labels.to(device)


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, DIRECTIONS),
    )


@memtrace.step("eval")
def evaluate(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> str:
    with torch.no_grad():
        logits = model(images)
    accuracy = (logits.argmax(dim=1) == labels).float().mean()
    return f"test loss {F.cross_entropy(logits, labels):.4f}, accuracy {accuracy:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small CNN, and mark its steps.")
    parser.add_argument("--steps", type=int, default=75, help="optimizer steps")
    parser.add_argument("--batch", type=int, default=32, help="images per step")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    test_set = draw_stripes(TEST_IMAGES, args.device)
    model = make_model().to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for update in range(1, args.steps + 1):
        with memtrace.step():
            images, labels = draw_stripes(args.batch, args.device)
            with memtrace.range("forward"):
                loss = F.cross_entropy(model(images), labels)
            with memtrace.range("backward"):
                loss.backward()
            with memtrace.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad(set_to_none=True)
        if update == 1 or update % EVAL_EVERY == 0:
            print(f"update {update:3}: {evaluate(model, *test_set)}")


if __name__ == "__main__":
    main()
