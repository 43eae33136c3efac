"""The checks that need only the driver."""

from __future__ import annotations

import json
import shutil
import sys

from ledger import Ledger, figures_of, without_peaks

from .judging import NVML_TOLERANCE, judge_leak, judge_summary
from .machine import MIB, SCENARIOS
from .trial import Run, Skipped, Trial

ROUNDS = 400
GPU_TIME = {"MEMTRACE_GPU_TIME": "1"}
DRIVER_ROUTES = ["driver-linked", "driver-handle", "resolver-v2"]

# memtrace ties the GPU's clock to the host's with one event, which takes some time to arrive.
CLOCK_TOLERANCE_US = 1000


def random_calls(
    trial: Trial,
    seed: int,
    routes: list[str],
    program: str = "surface_static",
    threads: int = 1,
    gpu_time: bool = False,
) -> None:
    """Random calls of every kind equal the program's own ledger."""
    trial.need("managed memory", "host registration", "virtual memory", "stream-ordered pools")
    if trial.gpu.has["compute mode"]:
        raise Skipped("the device's compute mode allows no second context")
    command = [trial.program(program), seed, threads, ROUNDS // threads, *routes]
    variables = {"PROGRAM_LEDGER": "ledger"} | (GPU_TIME if gpu_time else {})
    run = trial.trace(command, all_devices=True, variables=variables)

    found, wanted = figures_of(run.process()), Ledger(trial.folder / "traced/ledger").figures()
    if threads > 1:
        found, wanted = without_peaks(found), without_peaks(wanted)
    trial.equal("the list of spaces", sorted(found), sorted(wanted))
    for space in sorted(wanted.keys() & found.keys()):
        for name, value in wanted[space].items():
            if value or found[space][name]:
                trial.equal(f"{name} of {space}", found[space][name], value)
    capacity = run.process()["devices"].get("cuda:0", {}).get("capacity_bytes")
    trial.equal("the capacity", capacity, trial.gpu.capacity)


def random_runtime_calls(trial: Trial, seed: int, form: str, route: str) -> None:
    program = f"surface_nvidia_{form}"
    if not trial.program(program).exists():
        raise Skipped(f"the kit was built without NVIDIA's {form} cudart")
    version = int((trial.setup.kit / "runtime-version").read_text())
    if version // 1000 > trial.gpu.version // 1000:
        raise Skipped(f"cudart {version} needs a newer driver. Build the kit with an older one")
    if route == "entry-point" and version >= 12050:
        route = "entry-point-by-version"
    random_calls(trial, seed, [route], program)


def gpu_clock(trial: Trial) -> None:
    """Each step's duration and lag lie within the bounds that the program's own events give."""
    trial.need("stream-ordered pools")
    run = trial.trace([trial.program("timing")], variables=GPU_TIME)
    on_gpu = json.loads(trial.ask_report("traced", "json-gpu", "--json", "--clock", "gpu"))
    gpu_steps = on_gpu["processes"][0]["spaces"]["cuda:0"]["steps"]
    bounds = [json.loads(line) for line in run.ended.output.splitlines()]
    if bounds[-1]["lag_us"][0] < 10 * CLOCK_TOLERANCE_US:
        raise Skipped("the GPU did not fall far enough behind the host to show a lag")

    lag = run.process()["gpu_lag"]
    trial.equal("the number of marks that were answered", lag["answered"], 4 * len(bounds) + 2)
    trial.equal("the number of steps", len(gpu_steps), len(bounds))
    for index, (own, gpu, host) in enumerate(zip(bounds, gpu_steps, run.space("cuda:0")["steps"])):
        found = {"duration_us": gpu["duration_us"], "lag_us": gpu["begin_us"] - host["begin_us"]}
        for name, value in found.items():
            least, most = own[name][0] - CLOCK_TOLERANCE_US, own[name][1] + CLOCK_TOLERANCE_US
            trial.between(f"{name} of step {index}", value, least, most)


def wrapping(trial: Trial) -> None:
    """The library can put its wrappers in the real driver, which works as before."""
    run = trial.trace([sys.executable, "-S", SCENARIOS / "reach_driver.py"])
    sizes, space = run.facts[0]["sizes"].values(), run.space("cuda:0")
    trial.equal("the number of blocks", space["allocations"]["count"], len(sizes))
    trial.equal("their bytes", space["allocations"]["bytes"], sum(sizes))
    trial.equal("the blocks that were not freed", space["live_at_end"]["count"], 0)


def take_blocks(trial: Trial, kind: str, size: int, steps: int) -> Run:
    return trial.trace([sys.executable, "-S", SCENARIOS / "take_blocks.py", kind, size, steps])


def hold_block(trial: Trial) -> Run:
    if not shutil.which("nvidia-smi"):
        raise Skipped("there is no nvidia-smi to compare with")
    return take_blocks(trial, "device", 512 * MIB, 1)


def nvml_card(trial: Trial) -> None:
    run = hold_block(trial)
    figures = (run.process()["resident"]["devices"] or {}).get("cuda:0") or {}
    in_use = run.facts[0]["device_used_bytes"]
    # Older forms of NVML's call count the driver's own reserve too.
    least, most = in_use - 64 * MIB, in_use + 1024 * MIB
    trial.between("the card's peak", figures.get("card_peak_bytes"), least, most)
    judge_summary(trial, run)


def nvml_process(trial: Trial) -> None:
    run = hold_block(trial)
    resident, listed = run.process()["resident"], run.facts[0]["nvidia_smi_bytes"]
    peak = (resident["peak_device_bytes"] or {}).get("cuda:0")
    if listed is None:
        trial.equal("the peak of a process that nvidia-smi does not list", peak, None)
        raise Skipped("nvidia-smi does not list this container's pids")
    figures = (resident["devices"] or {}).get("cuda:0") or {}
    trial.measures["NVML of cuda:0"] = figures
    trial.between("the process's peak", peak, listed - NVML_TOLERANCE, listed + NVML_TOLERANCE)
    trial.equal("the blocks beside the context", figures.get("block_bytes"), 512 * MIB)


def judge_host_memory(trial: Trial, run: Run) -> None:
    """The address space that the driver reserves is not taken for memory."""
    facts = run.facts[0]
    trial.measures["bytes mapped without access"] = facts["inaccessible_bytes"]
    trial.between("the peak of mmap", run.peak("mmap"), 0, facts["accessible_bytes"])


def device_leak(trial: Trial) -> None:
    """Each step leaks as much as the driver reserves addresses for at once, if that fits."""
    run = take_blocks(trial, "device", min(512 * MIB, trial.gpu.capacity // 64), 24)
    leak = judge_leak(trial, run, "cuda:0")
    trial.equal("the limit that the leak will reach", leak.get("limit_bytes"), trial.gpu.capacity)
    judge_host_memory(trial, run)


def pinned_leak(trial: Trial) -> None:
    """The driver maps shared memory for pinned blocks, which must not be counted a second time."""
    size, steps = 16 * MIB, 24
    run = take_blocks(trial, "pinned", size, steps)
    judge_leak(trial, run, "pinned")
    trial.equal("the peak of pinned", run.peak("pinned"), size * steps)
    for space in "shm", "mmap":
        levels = [
            step["peak_bytes"] for step in run.process()["spaces"].get(space, {}).get("steps", [])
        ]
        rise = levels[-1] - levels[0] if levels else 0
        trial.compare(f"the rise of {space}", rise, "under half of pinned", rise < size * steps / 2)
    judge_host_memory(trial, run)
