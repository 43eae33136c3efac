"""train_ranks.py BACKEND RANKS: trains with DistributedDataParallel, in a process for each rank."""

import os
import subprocess
import sys
import time
from pathlib import Path

from facts import ON_GPU, finish, need


def launch(ranks: int) -> int:
    """Sets the variables that torchrun would. The ranks meet in a file and talk over loopback."""
    need("torch")
    shared = {"WORLD_SIZE": str(ranks), "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    children = [
        subprocess.Popen(
            [sys.executable, *sys.argv],
            env={**os.environ, **shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(ranks)
    ]
    while True:
        statuses = [child.poll() for child in children]
        if any(statuses) or None not in statuses:
            return next(filter(None, statuses), 0)
        time.sleep(0.05)


def train(backend: str, rank: int, ranks: int) -> None:
    from torch_facts import open_device
    from train_network import Training

    # isort: split
    import torch

    device = open_device(rank)
    meeting = Path("meeting").resolve().as_uri()
    torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=ranks)
    training = Training(device, 30)
    # It reads values back from the device, and the stand-in driver keeps none.
    if not (ON_GPU and "stand-in" in torch.cuda.get_device_name()):
        training.model = torch.nn.parallel.DistributedDataParallel(training.model)
    training.run()
    torch.distributed.all_reduce(training.batch())
    finish(training.facts(), rank=rank)
    torch.distributed.destroy_process_group()


def main() -> None:
    backend, ranks = sys.argv[1], int(sys.argv[2])
    if "RANK" not in os.environ:
        sys.exit(launch(ranks))
    train(backend, int(os.environ["RANK"]), ranks)


if __name__ == "__main__":
    main()
