"""Real launchers and data loaders, on this machine's loopback."""

import shutil
import socket
import sys

import pytest

from harness import WORKLOADS, report, run
from ranks import MIB, SCRIPT, meet, merged
from unharmed import await_collector, with_library
from views import row_of, summary, words_of

QUICK = {"OMP_NUM_THREADS": 1, "MEMTRACE_STACKS": "none"}

MPIRUN = {
    "mpirun.openmpi": (
        "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo",
        "OMPI_COMM_WORLD_RANK",
    ),
    "mpirun.mpich": ("-launcher fork -localhost 127.0.0.1", "PMI_RANK"),
}

DISTRIBUTED = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
extra = torch.empty(64 << 20, dtype=torch.uint8) if dist.get_rank() == 1 else None
for _ in range(8):
    optimizer.zero_grad()
    model(torch.randn(8, 64)).sum().backward()
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
"""

WITH_START_METHOD = """
import multiprocessing
import loader
if __name__ == "__main__":
    multiprocessing.set_start_method({method!r})
    multiprocessing.set_forkserver_preload(["loader"])  # so that PyTorch loads once for all three
    loader.main()
"""


@pytest.mark.full
@pytest.mark.parametrize("preload", ["launcher", "tasks"])
@pytest.mark.parametrize("mpirun", MPIRUN)
def test_mpirun(tmp_path, mpirun, preload):
    if not shutil.which(mpirun):
        pytest.skip(f"{mpirun} is not installed")
    options, variable = MPIRUN[mpirun]
    launcher = [mpirun, *options.split(), "-n", 3]
    script = [SCRIPT, *f"keep {MIB} if {variable}=1 keep {64 * MIB} step 0 {meet(3)}".split()]
    if preload == "launcher":
        command = with_library(*launcher, *script)
    else:
        command = [*launcher, *with_library(*script)]
    for _ in range(2):
        (tmp_path / "count").unlink(missing_ok=True)
        run(command, tmp_path, traced=False)
        await_collector(tmp_path)

    assert len(list(tmp_path.glob("*.zst"))) == (2 if preload == "launcher" else 6)
    result = merged(tmp_path)
    tasks = [p for p in result["processes"] if p["command"][0] == str(SCRIPT)]
    peaks = sorted((p["rank"], p["spaces"]["host"]["peak"]["bytes"]) for p in tasks)
    assert peaks == [(0, MIB), (1, 65 * MIB), (2, MIB)]
    assert result["run"]["world_size"] == 3
    assert merged(tmp_path, "--min-size", MIB)["job"]["peak_bytes"]["host"] >= 67 * MIB
    assert "Rank 1 needed the most memory: 64.0 MiB more" in summary(
        tmp_path, "--run", 2, trace="."
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.full
def test_torchrun(tmp_path, torch_python):
    (tmp_path / "train.py").write_text(DISTRIBUTED)
    options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    # Under Python 3.11, torchrun 1.13 fails on its own default for these two.
    options += ["--redirects=1", "--tee=1", "--log_dir=logs"]
    command = [torch_python, "-m", "torch.distributed.run", *options, "train.py"]
    run(command, tmp_path, env=QUICK | {"GLOO_SOCKET_IFNAME": "lo"})
    await_collector(tmp_path)

    result = report(tmp_path)
    launcher = result["processes"][0]
    trainers = {p["rank"]: p for p in result["processes"] if p["step_source"] == "optimizer"}
    assert (launcher["rank"], launcher["is_launcher"]) == (None, True)
    assert {rank: p["ppid"] for rank, p in trainers.items()} == dict.fromkeys(
        (0, 1), launcher["pid"]
    )
    text = summary(tmp_path)
    assert "Rank 1 needed the most memory: 64.0 MiB more than the other rank" in words_of(text)
    assert "other rank, in CPU tensors (torch:cpu)." in words_of(text)
    assert all(str(trainers[rank]["pid"]) in row_of(text, f"{rank}    ") for rank in (0, 1))


def check_loader(tmp_path, python, method):
    (tmp_path / "main.py").write_text(WITH_START_METHOD.format(method=method))
    command = [python, "-B", "main.py", "--workers", 3, "--steps", 9, "--batch", 2]
    run(command, tmp_path, env=QUICK | {"RANK": 5, "PYTHONPATH": WORKLOADS})
    await_collector(tmp_path)

    processes = merged(tmp_path)["processes"]
    workers = [p for p in processes if p["is_worker"]]
    assert {p["rank"] for p in processes} == {5}
    assert len(workers) == 3
    assert all(p["spaces"]["torch:cpu"]["allocations"]["count"] for p in workers)
    text = summary(tmp_path, trace=".")
    assert f"pid {processes[0]['pid']}, rank 5" in text
    assert "workers" in row_of(text, "3 x python")


def test_a_loaders_workers_fold_into_one_row(tmp_path, torch_python):
    check_loader(tmp_path, torch_python, "fork")


@pytest.mark.full
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_fold_under_the_other_start_methods(tmp_path, method):
    """These are Python's own, so one release of PyTorch will do."""
    check_loader(tmp_path, sys.executable, method)
