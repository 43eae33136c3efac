"""Real memory, against what the kernel tells the program itself and what the program touched."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (
    collector_pid,
    environment,
    program,
    report,
    run,
    run_report,
    state_of,
    wait_until,
)
from unharmed import Paused

MIB = 1 << 20


def about(mebibytes, within=4):
    return pytest.approx(mebibytes * MIB, abs=within * MIB)


def said_in(output):
    """(VmHWM, Pss) by pid of the processes that said them."""
    return {int(pid): (int(a), int(b)) for pid, a, b in map(str.split, output.splitlines())}


def record(folder, script, **options):
    output = run([program("resident"), *script.split()], folder, **options).stdout
    return report(folder), said_in(output)


def start(folder, script, **variables):
    """Runs the program up to its `pause`."""
    process = subprocess.Popen(
        [program("resident"), *script.split()],
        cwd=folder,
        env=environment(**variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert process.stdout.readline() == b"paused\n"
    return process


def record_sampled(folder, *parts):
    """Takes a sample after each part of the script: a report has the collector take one."""
    with start(folder, " ".join(f"{part} pause" for part in parts)) as process:
        for _ in parts[1:]:
            report(folder)
            os.write(process.stdin.fileno(), b"\n")
            assert process.stdout.readline() == b"paused\n"
        report(folder)
    assert process.returncode == 0
    return report(folder)


def summary_of(folder):
    return " ".join(run_report(folder, "trace.zst").stdout.split())


def kinds_of(result):
    return [finding["kind"] for process in result["processes"] for finding in process["findings"]]


def test_a_peak_that_is_gone_at_once_is_the_kernels_high_water_mark(tmp_path):
    result, said = record(tmp_path, "touch 48 say drop")
    (process,) = result["processes"]
    high_water, pss = said[process["pid"]]

    assert process["resident"]["peak_rss_bytes"] == pytest.approx(high_water, abs=MIB)
    assert process["resident"]["peak_pss_bytes"] == pytest.approx(pss, abs=3 * MIB)
    assert result["job"]["peak_pss_bytes"] == pytest.approx(pss, abs=3 * MIB)
    assert process["resident"]["last"]["rss_bytes"] < 8 * MIB
    assert not kinds_of(result)


def test_each_part_of_rss_has_its_name(tmp_path):
    result = record_sampled(tmp_path, "static", "map 24", "touch 16", "share 12 file 20")
    split = result["processes"][0]["resident"]["last"]
    expected = {"other": 64, "mapping": 24, "block": 16, "shared": 12, "file": 22, "kept": 0}
    if run(["stat", "-fc", "%T", "."], tmp_path, traced=False).stdout.strip() == "tmpfs":
        expected |= {"shared": 32, "file": 2}

    assert {name: split[f"{name}_bytes"] for name in expected} == {
        name: about(size) for name, size in expected.items()
    }
    assert sum(split[f"{name}_bytes"] for name in expected) == split["rss_bytes"]
    # The kernel counts pages in batches, so the sample may lag by a few hundred KiB.
    blocks = result["processes"][0]["resident"]["highest"]["block_bytes"]
    assert blocks == about(16, within=1)
    assert f"{blocks / MIB:.1f} MiB heap memory" in summary_of(tmp_path)
    assert not kinds_of(result)


def test_a_block_that_is_never_touched_is_not_resident(tmp_path):
    result = record_sampled(tmp_path, "reserve 900", "drop", "sleep 250")
    assert result["job"]["peak_pss_bytes"] < 8 * MIB
    assert not kinds_of(result)


def test_the_jobs_peak_is_at_one_instant(tmp_path):
    result, _ = record(tmp_path, "fork 1 touch 40 join fork 1 touch 40 join fork 1 touch 40 join")

    assert [p["resident"]["peak_rss_bytes"] for p in result["processes"][1:]] == [about(42)] * 3
    assert result["job"]["peak_pss_bytes"] == about(41)


@pytest.mark.parametrize("end", ["join", "kill join"])
def test_a_process_ends_though_something_pins_its_mappings(tmp_path, end):
    result, _ = record(tmp_path, f"fork 1 reserve 40 pin {end} fork 1 reserve 40 sleep 50 join")
    assert result["job"]["peak_bytes"]["host"] == about(40, within=1)


def test_a_report_knows_of_a_kill_though_something_pins_the_mappings(tmp_path):
    with start(tmp_path, "pin pause") as process:
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert [p["end"] for p in report(tmp_path)["processes"]] == ["killed"]


def test_an_exec_starts_a_new_peak(tmp_path):
    script = "import os, sys; x = b'x' * (40 << 20); os.execv(sys.argv[1], sys.argv[1:])"
    run([sys.executable, "-c", script, program("resident"), "sleep", 40], tmp_path)
    before, after = (p["resident"]["peak_rss_bytes"] for p in report(tmp_path)["processes"])
    assert before > 40 * MIB > 8 * MIB > after


def test_pages_that_workers_share_count_once(tmp_path):
    def all_were_walked():
        result = report(tmp_path)
        walked = all(process["resident"]["peak_pss_bytes"] for process in result["processes"])
        return walked and result["job"]["peak_pss_bytes"] > 60 * MIB

    with start(tmp_path, "touch 32 share 32 fork 3 browse pause sleep 100 say join") as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"paused\n"] * 2
        wait_until(all_were_walked)
        said = said_in(parent.communicate()[0].decode())
    result = report(tmp_path)
    assert [high_water for high_water, _ in said.values()] == [about(66)] * 3
    assert result["job"]["peak_pss_bytes"] == about(66, within=6)
    assert not kinds_of(result)


def test_pages_that_a_dying_worker_leaves_to_its_parent_count_once(tmp_path):
    """An exit first hides a process from /proc, and then unmaps. The worker stays in that state."""
    script = """
import ctypes, mmap, os, threading, time
shared = mmap.mmap(-1, 64 << 20)
written, tell = os.pipe()
def unmap():
    while "zombie" not in open("/proc/self/status").read():
        time.sleep(0.001)
    shared.close()
    os.read(0, 1)
    os._exit(0)
if not os.fork():
    shared[::4096] = bytes(16384)
    os.write(tell, b"x")
    os.read(0, 1)
    threading.Thread(target=unmap).start()
    ctypes.CDLL(None).pthread_exit(None)
os.read(written, 1)
shared[::4096]
print("paused", flush=True)
os.wait()
"""

    def parents_pss():
        return report(tmp_path)["processes"][0]["resident"]["peak_pss_bytes"] or 0

    with Paused([sys.executable, "-S", "-c", script], tmp_path) as job:
        wait_until(lambda: parents_pss() > 32 * MIB)
        os.write(job.process.stdin.fileno(), b"\n")
        wait_until(lambda: parents_pss() > 64 * MIB)
        job.finish()
    assert 64 * MIB < report(tmp_path)["job"]["peak_pss_bytes"] < 88 * MIB


def test_pages_that_are_mapped_many_times_count_once(tmp_path):
    script = """
import mmap, os, time
fd = os.memfd_create("data")
os.write(fd, bytes(16 << 20))
views = [mmap.mmap(fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE) for _ in range(64)]
print("paused", flush=True)
os.read(0, 1)
time.sleep(0.1)
"""
    with Paused([sys.executable, "-c", script], tmp_path) as job:
        report(tmp_path)  # a sample while all are mapped
        job.finish()
    result = report(tmp_path)

    assert result["processes"][0]["resident"]["peak_rss_bytes"] > 1000 * MIB
    assert result["job"]["peak_pss_bytes"] < 128 * MIB


def test_pages_that_workers_copy_count_for_each(tmp_path):
    with start(tmp_path, "touch 32 fork 2 scribble pause join") as parent:
        assert parent.stdout.readline() == b"paused\n"
        wait_until(lambda: report(tmp_path)["job"]["peak_pss_bytes"] == about(97))
    result = report(tmp_path)

    assert result["job"]["peak_pss_bytes"] == about(97)
    copied = [process["resident"]["peak_copied_bytes"] for process in result["processes"]]
    assert copied == [0, about(32, within=1), about(32, within=1)]
    assert kinds_of(result) == ["copied_pages"] * 2


READERS = """
import array, multiprocessing, sys
data = range(1000, 1_501_000)
data = list(data) if sys.argv[1] == "list" else array.array("q", data)
def read():
    for _ in data:
        pass
workers = [multiprocessing.get_context("fork").Process(target=read) for _ in range(2)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
"""


def test_workers_that_read_an_inherited_list_are_blamed_on_copied_pages(tmp_path):
    run([sys.executable, "-c", READERS, "list"], tmp_path)
    result = report(tmp_path)

    assert kinds_of(result) == ["copied_pages"] * 2
    # Each of the integers takes 32 bytes, and only their pages are written.
    assert result["processes"][1]["findings"][0]["bytes"] == about(1_500_000 * 32 / MIB)
    assert "leak" not in summary_of(tmp_path)
    assert "In 2 processes: A forked worker made its own copy of" in summary_of(tmp_path)


def test_pages_that_the_parent_rewrites_are_not_the_workers_copies(tmp_path):
    script = """
import mmap, os
weights, own = bytearray(b"x") * (40 << 20), bytearray(b"x") * (8 << 20)
rewritten, tell = os.pipe()
if not os.fork():
    for _ in range(48):  # faults that are no copies, as a loader's batches make
        mmap.mmap(-1, 1 << 20).write(bytes(1 << 20))
    own[::4096] = bytes(2048)  # true copies, which show when a walk has come after those faults
    print("paused", flush=True)
    os.read(rewritten, 1)
    os._exit(0)
os.read(0, 1)
weights[::4096] = bytes(10240)
os.write(tell, b"x")
os.wait()
"""

    def copied():
        return report(tmp_path)["processes"][1]["resident"].get("peak_copied_bytes", 0)

    with Paused([sys.executable, "-c", script], tmp_path) as job:
        wait_until(lambda: copied() > 7 * MIB)
        job.finish()
    assert copied() == about(8)
    assert not kinds_of(report(tmp_path))


def test_the_suggested_array_makes_no_copies(tmp_path):
    run([sys.executable, "-c", READERS, "array"], tmp_path)
    assert not kinds_of(report(tmp_path))


def test_memory_that_glibc_keeps_is_named(tmp_path):
    def findings():
        return report(tmp_path)["processes"][0]["findings"]

    with start(tmp_path, "shatter 64 pause"):
        wait_until(lambda: any(finding["host_bytes"] == MIB for finding in findings()))
    (finding,) = findings()
    assert (finding["kind"], finding["bytes"]) == ("allocator_kept", about(63))
    assert finding["host_bytes"] == MIB
    assert "malloc_trim" in summary_of(tmp_path)


@pytest.mark.parametrize("script", ["shatter 64 trim sleep 300", "shatter 64 sleep 300 refill 64"])
def test_memory_that_is_trimmed_or_used_again_is_no_finding(tmp_path, script):
    result, _ = record(tmp_path, f"{script} sleep 50")
    assert not kinds_of(result)


def test_peaks_survive_a_wrap(tmp_path):
    script = f"{program('resident')} touch 40 drop; {program('scripted_calls')} flat-steps 100000"
    run(["sh", "-c", script + "; :"], tmp_path, env={"MEMTRACE_MAX_SIZE": "16K"})
    result = report(tmp_path)
    (early,) = (p for p in result["processes"] if p["command"][0].endswith("resident"))

    assert early["wrapped"]
    assert early["resident"]["peak_rss_bytes"] == about(42)
    assert result["job"]["peak_pss_bytes"] == about(41)


@pytest.fixture
def cgroup(tmp_path):
    """A mock of version 2: the job's own has no limit, and the one around it has 48 MiB."""
    inner = tmp_path / "outer/inner"
    inner.mkdir(parents=True)
    for folder, limit, usage in (inner.parent, 48 * MIB, 45 * MIB), (inner, "max", 41 * MIB):
        (folder / "memory.max").write_text(f"{limit}\n")
        (folder / "memory.current").write_text(f"{usage}\n")
    set_kills(inner, 5)
    return inner


def set_kills(cgroup, count):
    (cgroup / "new").write_text(f"low 0\nmax 90\noom 7\noom_kill {count}\noom_group_kill 0\n")
    (cgroup / "new").rename(cgroup / "memory.events")


def await_sample(folder, mebibytes):
    wait_until(lambda: (report(folder)["job"]["peak_pss_bytes"] or 0) > mebibytes * MIB)


@pytest.mark.parametrize("kills", [0, 1])
def test_a_kill_is_the_out_of_memory_killers_only_if_the_cgroup_counted_it(tmp_path, cgroup, kills):
    with start(tmp_path, "touch 20 pause", MEMTRACE_CGROUP=cgroup) as victim:
        await_sample(tmp_path, 20)
        set_kills(cgroup, 5 + kills)
        victim.kill()
    result = report(tmp_path)
    job = result["job"]["resident"]

    assert result["processes"][0]["resident"]["oom_killed"] == bool(kills)
    assert (job["cgroup_limit_bytes"], job["cgroup_peak_bytes"]) == (48 * MIB, 45 * MIB)
    assert (job["oom_kills"], job["headroom_bytes"]) == (kills, about(28, within=1))
    assert ("out-of-memory killer ended it while" in summary_of(tmp_path)) == bool(kills)
    assert "probably" not in summary_of(tmp_path)


def test_the_last_samples_survive_a_kill_of_the_collector_too(tmp_path, cgroup):
    job, copy = tmp_path / "job", tmp_path / "copy"

    def is_sampled():
        """A report on the job itself would have the samples written into the trace."""
        shutil.copytree(job, copy, dirs_exist_ok=True)
        return (report(copy, complete=None)["job"]["peak_pss_bytes"] or 0) > 44 * MIB

    job.mkdir()
    with start(job, "touch 44 pause", MEMTRACE_CGROUP=cgroup) as victim:
        wait_until(is_sampled)
        os.kill(collector_pid(job), signal.SIGKILL)
        victim.kill()
    wait_until(lambda: collector_pid(job) is None)
    result = report(job)
    assert result["processes"][0]["resident"]["peak_rss_bytes"] == about(46)
    assert result["job"]["peak_pss_bytes"] == about(45)
    assert "RAM probably ran out, so that the system's out-of-memory killer" in summary_of(job)


def test_a_task_that_is_killed_beside_others_is_held_against_their_limit(tmp_path, cgroup):
    variables = {"MEMTRACE_CGROUP": cgroup, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    with (
        start(tmp_path, "touch 24 pause", SLURM_PROCID=0, **variables),
        start(tmp_path, "touch 18 pause", SLURM_PROCID=1, **variables) as victim,
    ):
        wait_until(lambda: (report(tmp_path, trace=".")["job"]["peak_pss_bytes"] or 0) > 42 * MIB)
        set_kills(cgroup, 6)
        victim.kill()
        victim.wait()
        text = " ".join(run_report(tmp_path, ".").stdout.split())
    peak = re.search(
        r"node used up to (\S+) MiB together, and the job's memory limit \(cgroup\) is 48.0 MiB",
        text,
    )
    assert float(peak[1]) * MIB == about(44)


@pytest.mark.parametrize(("high", "words"), [(40, "it will fill"), (16, "It has already reached")])
def test_a_leak_is_held_against_the_memory_high_of_an_ancestor(tmp_path, cgroup, high, words):
    script = """
import ctypes
kept = []
for _ in range(20):
    ctypes.CDLL(None).memtrace_step_begin(None)
    kept.append(b"x" * (1 << 20))
"""
    (cgroup.parent / "memory.high").write_text(f"{high * MIB}\n")
    run([sys.executable, "-S", "-c", script], tmp_path, env={"MEMTRACE_CGROUP": cgroup})
    result, text = report(tmp_path), summary_of(tmp_path)
    (finding,) = result["processes"][0]["findings"]

    assert finding["limit_bytes"] == high * MIB
    assert finding["steps_left"] <= max(high - 20, 0)
    assert result["job"]["resident"]["cgroup_kill_limit_bytes"] == 48 * MIB
    assert f"{words} the job's memory limit ({high}.0 MiB)" in text
    assert "(the cgroup's memory.high), the system slows the job down" in text


def test_a_kill_near_memory_high_is_not_the_out_of_memory_killers(tmp_path, cgroup):
    (cgroup / "memory.high").write_text(f"{20 * MIB}\n")
    (cgroup / "memory.events").unlink()
    with start(tmp_path, "touch 20 pause", MEMTRACE_CGROUP=cgroup) as victim:
        await_sample(tmp_path, 20)
        victim.kill()
    assert "probably" not in summary_of(tmp_path)


def test_a_filter_that_forbids_opening_files_does_not_fire_at_exit(tmp_path):
    result, _ = record(tmp_path, "touch 1 confine")
    assert result["processes"][0]["end"] == "exit"


def test_nor_does_it_fire_while_the_exit_waits_for_a_slow_collector(tmp_path):
    def naps():
        status = Path(f"/proc/{job.process.pid}/status").read_text()
        return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", status)[1])

    with Paused([program("resident"), "confine", "pause"], tmp_path) as job:
        with job.collector_stopped():
            before = naps()
            os.write(job.process.stdin.fileno(), b"\n")
            wait_until(lambda: naps() > before + 4 or state_of(job.process.pid) == "Z")
        assert job.finish()[1] == ""


def test_a_folder_that_is_no_cgroup_is_named_and_ignored(tmp_path):
    result, _ = record(tmp_path, "sleep 1", env={"MEMTRACE_CGROUP": tmp_path})
    assert "MEMTRACE_CGROUP" in str(result["warnings"])


@pytest.mark.parametrize(("size", "kinds"), [(8, []), (31, ["shm_full"])])
def test_a_small_dev_shm_is_held_against_its_size(tmp_path, size, kinds):
    mount = "mount -t tmpfs -o size=32m tmpfs /dev/shm"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if run([*private, mount], tmp_path, traced=False, status=None).returncode:
        pytest.skip("this user may not make a mount namespace with a /dev/shm of its own")
    traced = f"LD_PRELOAD={environment()['LD_PRELOAD']} {program('resident')}"
    run([*private, f"{mount}; {traced} shm {size} fork 2 sleep 50 join"], tmp_path, traced=False)
    result = report(tmp_path)
    job = result["job"]["resident"]

    assert (job["shm_size_bytes"], job["shm_peak_bytes"]) == (32 * MIB, about(size, within=0.9))
    assert kinds_of(result) == kinds
