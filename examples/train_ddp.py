"""Train on several ranks, of which rank 0 alone keeps an average of the weights.

    memtrace run -- torchrun --nproc_per_node=2 train_ddp.py

It runs on the CPU, and knows nothing of memtrace.
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel
from train import make_batch, make_model

STEPS, BATCH = 20, 256


def main() -> None:
    dist.init_process_group("gloo")
    model = DistributedDataParallel(make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    average = AveragedModel(model.module) if dist.get_rank() == 0 else None
    for _ in range(STEPS):
        inputs, labels = make_batch(BATCH)
        F.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        if average is not None:
            average.update_parameters(model.module)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
