"""The checks of PyTorch, against its allocator's own counters."""

from __future__ import annotations

import statistics
from collections.abc import Callable

from .judging import LIBRARY_BYTES, judge_leak, judge_nvml, judge_subject, judge_summary
from .machine import MIB
from .trial import Run, Trial

# NCCL allocates its buffers from the driver.
NCCL_BYTES = 2048 * MIB


def allocator(setting: str) -> dict[str, str]:
    return {"PYTORCH_CUDA_ALLOC_CONF": setting} if setting else {}


def judge_counters(trial: Trial, run: Run, index: int = 0, beyond: int = LIBRARY_BYTES) -> None:
    """The tensors equal memory_stats(), and the device's blocks are its reserved bytes and more."""
    facts = run.facts[index]
    stats, device = facts["stats"], facts["device"]
    pool = run.space(f"torch:{device}", index)
    for name, found in {
        "allocation.all.allocated": pool["allocations"]["count"],
        "allocated_bytes.all.allocated": pool["allocations"]["bytes"],
        "allocated_bytes.all.peak": pool["peak"]["bytes"],
    }.items():
        trial.equal(f"{name} of torch:{device}", found, stats[name])
    reserved = stats["reserved_bytes.all.peak"]
    trial.between(f"the peak of {device}", run.peak(device, index), reserved, reserved + beyond)
    judge_nvml(trial, run, index, device)


def judge_healthy(trial: Trial, run: Run, may_have: str = "") -> None:
    judge_summary(trial, run, may_have=may_have)
    judge_subject(trial, run)
    judge_counters(trial, run)
    trial.equal("the number of steps", run.process()["step_count"], run.facts[0]["steps"])


def training(trial: Trial, variant: str = "plain", setting: str = "") -> None:
    command = trial.scenario("torch", "train_network.py", variant)
    run = trial.trace(command, variables=allocator(setting))
    judge_healthy(trial, run)


def compiled(trial: Trial) -> None:
    """The compiler times kernels in the first step, with a buffer that clears the GPU's cache."""
    run = trial.trace(trial.scenario("torch", "train_network.py", "compile"))
    trial.measures["backend"] = run.facts[0]["backend"]
    judge_healthy(trial, run, may_have="first_step_spike")


def trainer(trial: Trial) -> None:
    run = trial.trace(trial.scenario("torch", "train_gpt2.py"))
    judge_healthy(trial, run)
    trial.measures["the model's parameter bytes"] = run.facts[0]["parameter_bytes"]
    trial.measures["the roles at the peak"] = run.space("torch:cuda:0")["peak"].get("roles")


def planted_leak(trial: Trial) -> None:
    run = trial.trace(trial.scenario("torch", "train_network.py", "leak"))
    site = judge_leak(trial, run, "torch:cuda:0").get("site") or {}
    trial.equal("the leak's line", site.get("line"), run.facts[0]["line"])
    judge_counters(trial, run)


def out_of_memory(trial: Trial, setting: str = "") -> None:
    """The program fills the device and dies of the error."""
    command = trial.scenario("torch", "train_network.py", "out-of-memory")
    run = trial.trace(command, status=1, variables=allocator(setting))
    facts, failures = run.facts[0], run.space("torch:cuda:0")["failures"]
    judge_summary(trial, run, ["failed_allocation in torch:cuda:0", "outlier_step in torch:cuda:0"])
    judge_subject(trial, run)
    # With expandable segments, a request that fails holds some pages for a moment.
    judge_counters(trial, run, beyond=LIBRARY_BYTES + facts["refused_bytes"])

    trial.equal(
        "the refused requests", [one["bytes"] for one in failures], [facts["refused_bytes"]]
    )
    for failure in failures[-1:]:
        trial.measures["the failure"] = failure
        trial.equal("the cause", failure["cause"], "full_device")
        trial.equal("the failure's line", (failure["site"] or {}).get("line"), facts["line"])
        trial.equal("the capacity", failure["capacity_bytes"], trial.gpu.capacity)
        tensors = facts["stats"]["allocated_bytes.all.current"]
        trial.equal("the tensors at the failure", failure["layers"]["tensor_bytes"], tensors)


def pinned_loader(trial: Trial) -> None:
    run = trial.trace(trial.scenario("torch", "train_network.py", "loader"))
    judge_healthy(trial, run)
    facts, pinned = run.facts[0], run.space("pinned")
    trial.measures["host_memory_stats"] = stats = facts["host_stats"]
    # PyTorch rounds each pinned block up to a power of two, and keeps it. Two workers have two
    # batches each under way, and a few more wait for their copies.
    trial.between(
        "the peak of pinned", run.peak("pinned"), facts["batch_bytes"], 32 * facts["batch_bytes"]
    )
    if "num_host_alloc" in stats:
        # NVIDIA's libraries may pin a few blocks for themselves.
        count, own = pinned["allocations"]["count"], stats["num_host_alloc"]
        trial.between("the number of pinned blocks", count, own, own + 4)


def without_pool(trial: Trial) -> None:
    trial.need("stream-ordered pools")
    command = trial.scenario("torch", "train_network.py", "plain")
    run = trial.trace(command, variables=allocator("backend:cudaMallocAsync"))
    judge_summary(trial, run, notes=["cudaMallocAsync"])
    # PyTorch takes this figure from the driver's pool, which counts rounded sizes.
    peak = run.facts[0]["stats"]["allocated_bytes.all.peak"]
    trial.between("the peak of cuda:0", run.peak("cuda:0"), peak * 0.9, peak + LIBRARY_BYTES)


def distributed(trial: Trial) -> None:
    """One rank runs on each GPU, on up to four."""
    ranks = min(trial.gpu.count, 4)
    # NCCL holds a copy of NVIDIA's runtime, which does not start on the stand-in.
    backend = "gloo" if trial.gpu.is_standin else "nccl"
    command = trial.scenario("torch", "train_ranks.py", backend, ranks)
    run = trial.trace(command, all_devices=True)
    trial.measures.update({"ranks": ranks, "backend": backend})
    judge_summary(trial, run)
    judge_subject(trial, run)
    found = sorted(one["rank"] for one in run.report["processes"] if one["rank"] is not None)
    trial.equal("the ranks", sorted(set(found)), list(range(ranks)))
    refused = [
        f"{failure['bytes']} bytes of {name}"
        for process in run.report["processes"]
        for name, space in process["spaces"].items()
        for failure in space["failures"]
    ]
    trial.equal("the failed allocations", refused, [])
    for index in range(len(run.facts)):
        judge_counters(trial, run, index, NCCL_BYTES)


def overhead(trial: Trial, script: str) -> None:
    """Measures two runs each way, in an order that cancels a drift. No time makes this fail."""
    command = trial.scenario("torch", script, "--timed")
    trial.keeps_traces = False
    untraced = [trial.run_untraced(command, "untraced-1")]
    traced = [trial.trace(command, name=f"traced-{turn}") for turn in (1, 2)]
    untraced.append(trial.run_untraced(command, "untraced-2"))

    figures: dict[str, Callable[[Run], float]] = {
        "step": lambda run: run.facts[0]["step_seconds"],
        "whole run": lambda run: run.ended.seconds,
    }
    for name, figure in figures.items():
        without, under = ([figure(run) for run in runs] for runs in (untraced, traced))
        trial.measures[f"{name}, seconds untraced"] = [round(value, 6) for value in without]
        trial.measures[f"{name}, seconds traced"] = [round(value, 6) for value in under]
        ratio = statistics.mean(under) / statistics.mean(without)
        trial.measures[f"{name}, traced / untraced"] = round(ratio, 3)
    for name in "allocated_bytes.all.peak", "reserved_bytes.all.peak":
        found, wanted = (runs[0].facts[0]["stats"][name] for runs in (traced, untraced))
        trial.equal(f"PyTorch's own {name} when traced", found, wanted)
