"""However a job dies, its report is exact up to the last call."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

import trace_file
from harness import (
    COLLECTOR,
    LIBRARY,
    REPORT,
    collector_pid,
    environment,
    program,
    report,
    run,
    run_report,
    state_of,
    wait_until,
)
from kills import check_kill
from unharmed import Paused, preloading, under_strace, with_library
from victim import Process, Victim

CALLS = 300_000  # several frames, and well within the spool


def fingerprint(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def kill_with_collector(victim):
    """Leaves events both in the trace and in the spool."""
    victim.wait_for_start()
    live = victim.folder / "trace.zst.live"
    journal = live / (live / "spool").read_text().rstrip("\n") / "journal"
    wait_until(journal.exists)
    # Two entries' worth: the first one with events has then been announced as well. Only a journal
    # with many entries can shrink.
    first = wait_until(lambda: (size := journal.stat().st_size) > 5000 and size)
    wait_until(lambda: abs(journal.stat().st_size - first) > 5000)
    # The victim would notice a dead collector within milliseconds, and stop recording.
    with victim.collector_stopped():
        victim.kill()
        victim.collector.kill()


@pytest.mark.parametrize("seed", range(40))
def test_a_kill_at_a_random_instant(tmp_path, seed):
    check_kill(tmp_path, seed)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("end", "status", "reported"),
    [
        ("return", 0, "exit"),
        ("_exit", 0, "exit"),
        ("abort", -signal.SIGABRT, "killed"),
        ("crash", -signal.SIGSEGV, "killed"),
        ("kill", -signal.SIGKILL, "killed"),
    ],
)
def test_each_way_to_end_is_exact_at_once(tmp_path, end, status, reported, threads):
    with Victim(tmp_path, threads=threads, calls=50_000, end=end) as victim:
        assert victim.wait() == []
        result = report(tmp_path)
        assert victim.job.returncode == status
        assert result["processes"][0]["end"] == reported
        victim.assert_exact(result)

        wait_until(lambda: os.listdir(tmp_path) == ["trace.zst"])
        victim.assert_exact(report(tmp_path))
        subprocess.run(["zstd", "-qt", tmp_path / "trace.zst"], check=True)


def test_a_finished_job_leaves_only_its_trace_and_never_touches_it_again(tmp_path):
    with Victim(tmp_path, calls=CALLS, end="return") as victim:
        victim.wait()
        assert os.listdir(tmp_path) == ["trace.zst"]
        on_return = fingerprint(tmp_path)
        victim.collector.wait()
        assert fingerprint(tmp_path) == on_return


def test_a_spool_is_recovered_after_a_copy_and_is_left_unchanged(tmp_path):
    job, copy = tmp_path / "job", tmp_path / "copy"
    job.mkdir()
    with Victim(job, threads=2, children=1) as victim:
        kill_with_collector(victim)
        shutil.copytree(job, copy)
        shutil.rmtree(job)
        (copy / "trace.zst").rename(copy / "other.zst")
        (copy / "trace.zst.live").rename(copy / "other.zst.live")
        before = fingerprint(copy)

        result = report(copy, trace="other.zst")
        victim.assert_exact(result)
        assert report(tmp_path, trace="copy") == result
        assert fingerprint(copy) == before


def test_a_spool_is_recovered_from_a_read_only_folder(tmp_path):
    mount = 'mount --bind . . && mount -o remount,bind,ro "$PWD" && cd "$PWD" && ! touch x 2>&-'
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if run([*isolated, mount], tmp_path, traced=False, status=None).returncode:
        pytest.skip("cannot make a read-only mount without privileges")
    with Victim(tmp_path) as victim:
        kill_with_collector(victim)
        command = [*isolated, f'{mount} && "$0" --json trace.zst', REPORT]
        assert (
            run(command, tmp_path, traced=False).stdout
            == run_report(tmp_path, "--json", "trace.zst").stdout
        )
        victim.assert_exact(report(tmp_path))


def test_a_spool_is_recovered_when_the_collector_never_ran(tmp_path):
    tree, job = tmp_path / "tree", tmp_path / "job"
    stuck = tree / COLLECTOR.relative_to(LIBRARY.parents[1])
    for folder in stuck.parent, tree / "lib", job:
        folder.mkdir(parents=True)
    shutil.copy(LIBRARY, tree / "lib")
    stuck.write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\nexec sleep 60\n")
    stuck.chmod(0o755)
    (tmp_path / "pid").touch()

    env = {"LD_PRELOAD": tree / "lib" / LIBRARY.name}
    with Victim(job, children=1, calls=CALLS, end="kill", env=env) as victim:
        victim.wait()
        victim.watch(int(wait_until((tmp_path / "pid").read_text))).kill()
        assert os.listdir(job) == ["trace.zst.live"]
        result = report(job)
        victim.assert_exact(result)
        assert [process["end"] for process in result["processes"]] == ["killed"] * 2


def test_a_spool_elsewhere_is_found_and_its_absence_is_named(tmp_path):
    job, elsewhere = tmp_path / "job", tmp_path / "elsewhere"
    job.mkdir()
    with Victim(job, env={"MEMTRACE_SPOOL": elsewhere}) as victim:
        kill_with_collector(victim)
        (spool,) = elsewhere.iterdir()
        assert (job / "trace.zst.live/spool").read_text() == f"{spool}\n"
        victim.assert_exact(report(job))

        moved = spool.rename(tmp_path / spool.name)
        result = report(job, complete=False)
        assert any(str(spool) in warning for warning in result["warnings"])
        victim.assert_understated(result)

        moved.rename(job / "trace.zst.live" / spool.name)
        victim.assert_exact(report(job))


@pytest.mark.parametrize("name", ["journal", "job", "process.1"])
@pytest.mark.parametrize("harm", ["removed", "cut", "zeroed"])
def test_a_damaged_spool_gives_the_trace_and_a_warning(tmp_path, name, harm):
    with Victim(tmp_path) as victim:
        kill_with_collector(victim)
        (file,) = tmp_path.glob(f"trace.zst.live/*/{name}")
        if harm == "removed":
            file.unlink()
        else:
            file.write_bytes(
                file.read_bytes()[:16] if harm == "cut" else bytes(file.stat().st_size)
            )
        result = report(tmp_path, complete=False)
        assert result["processes"][0]["events"] > 0
        victim.assert_understated(result)


def test_a_lost_trace_still_gives_the_totals_from_its_spool(tmp_path):
    with Victim(tmp_path) as victim:
        victim.wait_for_steps(60)
        kill_with_collector(victim)
        (tmp_path / "trace.zst").unlink()
        victim.assert_exact(report(tmp_path, complete=False))


def test_the_next_job_moves_a_killed_trace_aside_with_its_spool(tmp_path):
    with Victim(tmp_path) as victim:
        kill_with_collector(victim)
        run([program("scripted_calls"), "keep", 100], tmp_path)
        victim.assert_exact(report(tmp_path, trace="trace.1.zst"))


@pytest.mark.parametrize("size", ["256K", "256M"])
def test_a_running_job_is_read_while_it_grows(tmp_path, size):
    with Victim(tmp_path, end="return", env={"MEMTRACE_MAX_SIZE": size}) as victim:
        victim.wait_for_start()
        for _ in range(3):
            made_before = victim.rows()[0][0].candidates[0].pool.count
            victim.job.send_signal(signal.SIGCONT)
            # It runs on while the report opens the trace, but not for as long as the report reads.
            pause = threading.Timer(0.1, victim.job.send_signal, [signal.SIGSTOP])
            pause.start()
            result = report(tmp_path)
            pause.join()
            (process,) = result["processes"]
            assert process["end"] == "running"
            assert process["spaces"]["pool:0"]["allocations"]["count"] >= made_before
            victim.assert_understated(result)
        victim.job.send_signal(signal.SIGCONT)
        victim.ask_to_end()
        assert victim.wait() == []
        victim.assert_exact(report(tmp_path))


@pytest.mark.unsanitized  # ASan must be the first library
@pytest.mark.parametrize("offset", [60, 0], ids=["content", "label"])
def test_a_copy_of_a_running_ring_that_came_out_torn_is_made_again(tmp_path, offset):
    with Victim(tmp_path, calls=100_000, env={"MEMTRACE_MAX_SIZE": "512K"}) as victim:
        victim.wait_for_last_call()
        report(tmp_path)  # has the collector catch up
        with victim.collector_stopped():
            frame = trace_file.kept_frames((tmp_path / "trace.zst").read_bytes())[1]
        env = {"LD_PRELOAD": program("libtorn_copy.so"), "TEAR_AT": frame.start + offset}
        result = json.loads(run_report(tmp_path, "--json", "trace.zst", env=env).stdout)
        assert result["complete"], result["warnings"]
        victim.assert_exact(result)


@pytest.mark.parametrize("collector", ["running", "stopped", "killed"])
def test_an_idle_job_is_exact_up_to_now(tmp_path, collector):
    with Victim(tmp_path, calls=CALLS) as victim:
        victim.wait_for_start()
        if collector != "running":
            victim.collector.send(signal.SIGSTOP if collector == "stopped" else signal.SIGKILL)
        victim.wait_for_last_call()
        result = report(tmp_path)
        assert result["processes"][0]["end"] == "running"
        victim.assert_exact(result)


def test_the_trace_alone_catches_up_within_seconds(tmp_path):
    job = tmp_path / "job"
    job.mkdir()
    with Victim(job, calls=1000) as victim:
        victim.wait_for_start()

        def copy_is_current():
            time.sleep(0.1)
            shutil.copy(job / "trace.zst", tmp_path)
            result = report(tmp_path, complete=False)
            pool = result["processes"][0]["spaces"].get("pool:0")
            return (
                pool
                and pool["allocations"]["count"] == victim.rows()[0][0].candidates[0].pool.count
            )

        wait_until(copy_is_current)


def test_a_program_that_escapes_recording_by_exec_is_named(tmp_path):
    run(["env", "true"], tmp_path)
    assert report(tmp_path)["warnings"] == []

    run(["env", "-i", "true"], tmp_path)
    wait_until(lambda: not (tmp_path / "trace.zst.live").exists())
    result = report(tmp_path)
    (warning,) = result["warnings"]
    assert f"Process {result['processes'][0]['pid']} went on to a program that was not" in warning


def test_a_trace_is_recovered_through_a_link(tmp_path):
    with Victim(tmp_path) as victim:
        kill_with_collector(victim)
        (tmp_path / "latest.zst").symlink_to("trace.zst")
        victim.assert_exact(report(tmp_path, trace="latest.zst"))


@pytest.mark.parametrize("collector", ["running", "killed"])
@pytest.mark.parametrize(("order", "at_once"), [("in-turn", 1), ("together", 2)])
def test_killed_workers_count_until_they_are_reaped(tmp_path, order, at_once, collector):
    command = [program("killed_workers"), order]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdin=subprocess.PIPE) as job:
        wait_until((tmp_path / "trace.zst").exists)
        report(tmp_path)
        if collector == "killed":
            with contextlib.closing(Process(collector_pid(tmp_path))) as process:
                process.kill()
        job.communicate(b"\n")
    assert report(tmp_path)["job"]["peak_bytes"]["host"] == at_once * (100 << 20)


@pytest.mark.unsanitized  # LeakSanitizer does not work under ptrace
def test_a_process_that_is_suspended_while_it_joins_is_not_forgotten(tmp_path):
    """strace holds the child up as it reserves its file, past the time for which it is expected."""
    delay = under_strace("-f", "-o/dev/null", "-einject=fallocate:delay_exit=1500000:when=1")
    command = [*delay, f"-ELD_PRELOAD={LIBRARY}", program("scripted_calls"), "children", 1]
    assert run(command, tmp_path, traced=False).stderr == ""
    assert [process["events"] for process in report(tmp_path)["processes"]] == [0, 1]


def test_more_processes_than_the_collector_has_descriptors_is_a_loss(tmp_path):
    script = "exec 3<&0; for i in $(seq 40); do (echo paused; read line) <&3 & done; wait"
    command = ["prlimit", "--nofile=32", *with_library("sh", "-c", script)]
    with Paused(command, tmp_path, preloading()) as job:
        assert [job.process.stdout.readline() for _ in range(39)] == ["paused\n"] * 39
        report(tmp_path, complete=None)  # has the collector try them while all are there
        job.finish()
    result = report(tmp_path, complete=False)
    assert any("ulimit -n" in warning for warning in result["warnings"])


def test_a_process_file_that_is_lost_before_any_journal_entry_is_noticed(tmp_path):
    with Victim(tmp_path, children=1, calls=10) as victim:
        victim.wait_for_last_call()
        collector = collector_pid(tmp_path)
        wait_until(lambda: "process.2" in Path(f"/proc/{collector}/maps").read_text())
        # It has then taken both in, and has a second until it flushes.
        wait_until(lambda: state_of(collector) == "S")
        victim.collector.kill()
        victim.kill()
        next(tmp_path.glob("trace.zst.live/*/process.2")).unlink()
        assert "missing or damaged" in report(tmp_path, complete=False)["warnings"][0]
