"""Checks memtrace against the NVIDIA driver of this machine. It is what `make test-gpu` runs.

It needs the folder that `make gpu-kit` builds, and Python 3.8 with no package. PyTorch is checked
if the interpreter has a CUDA build of it. Without a GPU everything is skipped, and that is no
failure.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ledger import Ledger, figures_of, without_peaks

ALL_SECONDS = 540
EACH_SECONDS = 150
ROUNDS = 400
MIB = 1 << 20
HELD = 512 * MIB
HOLD_SECONDS = os.environ.get("HOLD_SECONDS", "4")  # NVML can be slow to start

# In a process of its own, so that this one holds no driver.
PROBE = """
import ctypes, json, sys
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    sys.exit("NVIDIA's driver is not installed")
def ask(call, kind, *arguments):
    value = kind()
    if result := getattr(driver, call)(ctypes.byref(value), *arguments):
        sys.exit(f"{call} gave error {result}")
    return value.value
if result := driver.cuInit(0):
    sys.exit(f"the driver finds no usable device (cuInit gave error {result})")
attributes = {"compute mode": 20, "managed memory": 83, "host registration": 99,
              "virtual memory": 102, "stream-ordered pools": 115}
print(json.dumps({
    "name": ask("cuDeviceGetName", ctypes.c_char * 256, 256, 0).decode(),
    "count": ask("cuDeviceGetCount", ctypes.c_int),
    "version": ask("cuDriverGetVersion", ctypes.c_int),
    "capacity": ask("cuDeviceTotalMem_v2", ctypes.c_size_t, 0),
    "has": {name: ask("cuDeviceGetAttribute", ctypes.c_int, number, 0)
            for name, number in attributes.items()},
}))
"""


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


def expect(what, found, wanted):
    if found != wanted:
        raise Failed(f"{what} is {found}, and should be {wanted}")


def run(command, folder=None, env=None, seconds=EACH_SECONDS):
    """The command's output. What it started is killed with it when time runs out."""
    process = subprocess.Popen(
        [str(part) for part in command],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    try:
        output, errors = process.communicate(timeout=max(seconds, 0))
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as cause:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if isinstance(cause, KeyboardInterrupt):
            raise
        raise Failed(f"{command[0]} ran out of time") from None
    if process.returncode:
        raise Failed(errors.strip()[-2000:] or f"{command[0]} gave status {process.returncode}")
    return output


def find_gpu():
    try:
        gpu = json.loads(run([sys.executable, "-c", PROBE]))
    except Failed as cause:
        raise Skipped(f"There is no GPU to test on: {cause}.") from None
    if gpu["version"] < 12000:
        raise Skipped(f"The driver is for CUDA {gpu['version']}, and the checks need 12000.")
    return gpu


class Checks:
    def __init__(self, kit, gpu, torch_python):
        self.kit, self.gpu, self.torch_python = kit, gpu, torch_python
        self.deadline = time.monotonic() + ALL_SECONDS
        self.has_torch = None
        steering = ("MEMTRACE_", "PYTORCH_", "RANK", "OMPI_", "PMI_", "SLURM_", "TF_CONFIG")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(steering)}
        try:
            run([kit / "bin/memtrace-report", "--version"])
        except Failed:
            # Only now, since they would also replace PyTorch's own.
            folders = [self.env.get("LD_LIBRARY_PATH"), str(kit / "spare-libraries")]
            self.env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))

    def run(self, command, folder, **variables):
        seconds = min(EACH_SECONDS, self.deadline - time.monotonic())
        return run(command, folder, {**self.env, **variables}, seconds)

    def trace(self, command, folder, **variables):
        """What the command printed, and its first process in the report, with the warnings."""
        preloads = f"{self.kit}/lib/libmemtrace.so {self.env.get('LD_PRELOAD', '')}"
        output = self.run(command, folder, LD_PRELOAD=preloads.strip(), **variables)
        command = [self.kit / "bin/memtrace-report", "--json", "trace.zst"]
        report = json.loads(self.run(command, folder, MEMTRACE_DISABLE="1"))
        if not report["complete"]:
            raise Failed(f"the trace is not complete: {report['warnings']}")
        return output, {**report["processes"][0], "warnings": report["warnings"]}

    def need(self, *features):
        for feature in features:
            if not self.gpu["has"][feature]:
                raise Skipped(f"the device has no {feature}")

    def surface(self, folder, program, seed, routes, threads=1, **variables):
        """Random calls equal the program's own ledger."""
        self.need("managed memory", "host registration", "virtual memory", "stream-ordered pools")
        if self.gpu["has"]["compute mode"]:
            raise Skipped("the device's compute mode allows no second context")
        command = [self.kit / "programs" / program, seed, threads, ROUNDS // threads, *routes]
        _, process = self.trace(command, folder, PROGRAM_LEDGER="ledger", **variables)

        comparable = without_peaks if threads > 1 else dict
        found = comparable(figures_of(process))
        wanted = comparable(Ledger(folder / "ledger").figures())
        expect("the list of spaces", sorted(found), sorted(wanted))
        for space, figures in wanted.items():
            for name, value in figures.items():
                expect(f"{name} of {space}", found[space][name], value)
        capacity = process["devices"]["cuda:0"]["capacity_bytes"]
        expect("the capacity", capacity, self.gpu["capacity"])

    def runtime(self, folder, form, seed, route):
        program = f"surface_nvidia_{form}"
        if not (self.kit / "programs" / program).exists():
            raise Skipped(f"the kit was built without NVIDIA's {form} cudart")
        version = int((self.kit / "runtime-version").read_text())
        if version // 1000 > self.gpu["version"] // 1000:
            raise Skipped(f"cudart {version} needs a newer driver; build the kit with an older one")
        if route == "entry-point" and version >= 12050:
            route = "entry-point-by-version"
        self.surface(folder, program, seed, [route])

    def gpu_time(self, folder):
        """The lag is as long as the program then had to wait."""
        self.need("stream-ordered pools")
        command = [self.kit / "programs/lagging", 9, 0, "busy"]
        output, process = self.trace(command, folder, MEMTRACE_GPU_TIME="1")
        # A busy machine wakes the program late, so one of the shorter waits is the truest.
        lag, waited = process["gpu_lag"] or {}, sorted(map(int, output.split()))[2]
        expect("the number of marks that were answered", lag.get("answered"), 9 * 6)
        if abs(lag["median_us"] - waited) > waited / 4 + 2000:
            raise Failed(f"the lag is {lag['median_us']} us, and the program waited {waited} us")

    def hold(self, folder):
        """NVML's figures in the report, the driver's bytes in use, and nvidia-smi's for the pid."""
        if not shutil.which("nvidia-smi"):
            raise Skipped("there is no nvidia-smi to compare with")
        query = "nvidia-smi --query-compute-apps=pid,used_memory --format=csv,noheader,nounits"
        command = [self.kit / "programs/holding", HELD // MIB, f"{query}; sleep {HOLD_SECONDS}"]
        output, process = self.trace(command, folder)
        (pid, in_use), *rows = (line.replace(",", " ").split() for line in output.splitlines())
        sizes = [int(row[1]) * MIB for row in rows if row[:1] == [pid] and row[1].isdigit()]
        resident = process["resident"]
        figures = {**resident["devices"]["cuda:0"], "peak": resident["peak_device_bytes"]["cuda:0"]}
        return figures, int(in_use), sizes[0] if len(sizes) == 1 else 0

    def nvml_card(self, folder):
        figures, in_use, _ = self.hold(folder)
        # Older forms of NVML's call count the driver's own reserve too.
        if not in_use - 64 * MIB <= (figures["card_peak_bytes"] or 0) <= in_use + 1024 * MIB:
            raise Failed(f"the report has {figures}, and the driver had {in_use} bytes in use")

    def nvml_process(self, folder):
        figures, _, listed = self.hold(folder)
        if not listed:
            expect("the figure of a process that NVML does not list", figures["peak"], None)
            raise Skipped("NVML does not list our pids here, and the report rightly says unknown")
        if abs((figures["peak"] or 0) - listed) > 8 * MIB:
            raise Failed(f"the report has {figures}, and nvidia-smi says {listed} bytes")
        expect("the blocks beside the context", figures["block_bytes"], HELD)

    def train(self, folder, setting):
        if self.has_torch is None:
            script = "import torch; assert torch.cuda.is_available()"
            try:
                self.run([self.torch_python, "-c", script], folder)
                self.has_torch = True
            except (Failed, OSError):
                self.has_torch = False
        if not self.has_torch:
            raise Skipped(f"{self.torch_python} has no PyTorch that can use the GPU")
        variables = {"PYTORCH_CUDA_ALLOC_CONF": setting} if setting else {}
        output, process = self.trace(
            [self.torch_python, self.kit / "train.py"], folder, **variables
        )
        return json.loads(output.splitlines()[-1])["stats"], process

    def torch_pool(self, folder, setting):
        stats, process = self.train(folder, setting)
        if "torch:cuda:0" not in process["spaces"]:
            raise Failed(f"there is no torch:cuda:0: {process['warnings']}")
        pool = process["spaces"]["torch:cuda:0"]
        for name, found in {
            "allocation.all.allocated": pool["allocations"]["count"],
            "allocated_bytes.all.allocated": pool["allocations"]["bytes"],
            "allocated_bytes.all.peak": pool["peak"]["bytes"],
            "allocated_bytes.all.current": pool["live_at_end"]["bytes"],
        }.items():
            expect(name, found, stats[name])

        # cuBLAS takes a little from the driver for itself.
        held = process["spaces"]["cuda:0"]["live_at_end"]["bytes"]
        reserved = stats["reserved_bytes.all.current"]
        if not reserved <= held < reserved + 256 * MIB:
            raise Failed(f"cuda:0 holds {held} bytes, and PyTorch has reserved {reserved}")

    def torch_without_pool(self, folder):
        self.need("stream-ordered pools")
        stats, process = self.train(folder, "backend:cudaMallocAsync")
        device = process["spaces"]["cuda:0"]
        # The driver's own count is of rounded sizes.
        if device["peak"]["bytes"] < stats["allocated_bytes.all.peak"] * 0.9:
            raise Failed(f"the peak is {device['peak']['bytes']}, and PyTorch says {stats}")
        expect("a block for each tensor", device["allocations"]["count"] > 100, True)
        expect("a word about the back end", "cudaMallocAsync" in str(process["warnings"]), True)

    def all(self):
        """(name, function of a folder)"""

        def of(check, *arguments, **options):
            return lambda folder: check(folder, *arguments, **options)

        driver, routes = "surface_static", ["driver-linked", "driver-handle", "resolver-v2"]
        for seed, route in enumerate(routes):
            yield f"random calls, {route}", of(self.surface, driver, seed, [route])
        for seed, form in enumerate(["static", "shared"], 10):
            for route in ("runtime-linked", "entry-point"):
                yield f"random calls, {form} cudart, {route}", of(self.runtime, form, seed, route)
        yield "random calls, four threads", of(self.surface, driver, 20, routes, threads=4)
        yield "random calls, timed", of(self.surface, driver, 21, routes, MEMTRACE_GPU_TIME="1")
        yield "the GPU's clock", self.gpu_time
        yield "NVML, the card", self.nvml_card
        yield "NVML, the process", self.nvml_process
        yield "PyTorch", of(self.torch_pool, "")
        yield "PyTorch, expandable segments", of(self.torch_pool, "expandable_segments:True")
        yield "PyTorch, cudaMallocAsync", self.torch_without_pool


def outcome_of(check):
    """(outcome, detail). The files of a failure are kept."""
    folder = Path(tempfile.mkdtemp(prefix="memtrace-gpu-"))
    try:
        check(folder)
        outcome = "passed", ""
    except Skipped as cause:
        outcome = "skipped", f": {cause}"
    except Failed as cause:
        return "failed", f": {cause}\n        (see {folder})"
    except (KeyError, ValueError, OSError) as cause:
        return "failed", f": {cause!r}\n        (see {folder})"
    shutil.rmtree(folder, ignore_errors=True)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kit", type=Path, default=Path(__file__).parent)
    parser.add_argument("--torch-python", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--only", default="", metavar="TEXT", help="in the names of the checks")
    parser.add_argument("--probe", action="store_true", help="only give status 0 if there is a GPU")
    options = parser.parse_args()
    try:
        gpu = find_gpu()
    except Skipped as cause:
        if not options.probe:
            print(f"{cause}\n0 passed, 0 failed, 1 skipped")
        return int(options.probe)
    if options.probe:
        return 0
    if not (options.kit / "programs").is_dir():
        parser.error(f"{options.kit} is not a folder that `make gpu-kit` has built")

    print(f"Device 0 of {gpu['count']} is {gpu['name']}; the driver is for CUDA {gpu['version']}.")
    python = shutil.which(options.torch_python) or options.torch_python
    checks = Checks(options.kit.resolve(), gpu, os.path.abspath(python))
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    for name, check in checks.all():
        if options.only in name:
            outcome, detail = outcome_of(check)
            counts[outcome] += 1
            print(f"{outcome:8}{name}{detail}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return int(counts["failed"] > 0 or not any(counts.values()))


if __name__ == "__main__":
    sys.exit(main())
