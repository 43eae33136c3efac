"""Real programs give the same output and status traced, and leave one complete trace."""

import os
import re
import shutil
import sys

import pytest

from harness import WORKLOADS, report, run
from unharmed import await_collector, ends, run_both

MAKEFILE = """
result: program ; @./program
program: main.o part1.o part2.o part3.o ; @gcc $^ -o $@
%.o: %.c ; @gcc -O2 -c $<
"""
GIT = """
    set -e
    rm -rf origin copy
    git init -q -b main origin
    cd origin
    for n in 1 2 3; do seq $((n * 500)) >file; git add file; git commit -qm "Change $n"; done
    git gc -q
    git clone -q "file://$PWD" ../copy
    git -C ../copy log --stat
"""
PIPELINES = """
    seq 20000 | sort -r | awk '{ sum += $1 } END { print sum }'
    yes | head -n 2; echo "${PIPESTATUS[@]}"
    diff <(seq 3) <(seq 4)
    (sleep 0.1; exit 3) & wait $!; echo "$? $(echo nested | tr a-z A-Z)"
    no-such-command
    exit 5
"""
POOL = """
import multiprocessing, sys

def work(size):
    return len(bytearray(size))

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    for size in 50_000_000, 60_000_000:
        worker = context.Process(target=work, args=(size,))
        worker.start()
        worker.join()
        print(worker.exitcode)
    with context.Pool(2) as pool:
        print(pool.map(work, range(10)))
"""
NODE = """
const { Worker } = require("worker_threads");
console.log(require("child_process").execSync("echo child").toString());
console.log(Buffer.alloc(50e6).length);
new Worker("console.log(require('zlib').gzipSync('x'.repeat(1e6)).length)", { eval: true });
process.exitCode = 4;
"""
JAVA = """
public class Main {
    public static void main(String[] arguments) throws Exception {
        System.out.println(java.nio.ByteBuffer.allocateDirect(50_000_000).capacity());
        System.out.println(new ProcessBuilder("sh", "-c", "exit 2").start().waitFor());
        System.gc();
        System.exit(4);
    }
}
"""


def processes_of_job(folder):
    await_collector(folder)
    assert [path.name for path in folder.rglob("trace*")] == ["trace.zst"]
    return report(folder)["processes"]


def programs(processes):
    return [os.path.basename(process["command"][0]) for process in processes]


def peak(process):
    return process["spaces"]["host"]["peak"]["bytes"]


def installed(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_a_parallel_make_with_gcc(tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE)
    for n in 1, 2, 3:
        (tmp_path / f"part{n}.c").write_text(f"int part{n}(void) {{ return {n}; }}\n")
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\nint part1(void), part2(void), part3(void);\n"
        'int main(void) { printf("%d\\n", part1() + part2() + part3()); }\n'
    )
    assert run_both(["make", "-j4", "--always-make"], tmp_path) == "6\n"
    processes = processes_of_job(tmp_path)
    assert programs(processes).count("cc1") == 4
    assert set(ends(processes)) <= {"exit", "exec"}


def test_git(tmp_path):
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}
    for role in "AUTHOR", "COMMITTER":
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.org"}
        env[f"GIT_{role}_DATE"] = "2020-01-01T00:00:00Z"
    assert "Change 3" in run_both(["sh", "-c", GIT], tmp_path, env=env)
    assert programs(processes_of_job(tmp_path)).count("git") > 10


def test_bash_pipelines(tmp_path):
    assert "141 0" in run_both(["bash", "-c", PIPELINES], tmp_path, status=5)
    processes = processes_of_job(tmp_path)
    assert processes[0]["exit_code"] == 5
    assert programs(p for p in processes if p["end"] == "killed") == ["yes"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(tmp_path, method):
    (tmp_path / "pool.py").write_text(POOL)
    run_both([sys.executable, "pool.py", method], tmp_path)
    tens_of_megabytes = [peak(process) // 10**7 for process in processes_of_job(tmp_path)]
    assert [size for size in tens_of_megabytes if size] == [5, 6]


def test_node(tmp_path):
    run_both([installed("node"), "-e", NODE], tmp_path, status=4)
    processes = processes_of_job(tmp_path)
    assert peak(processes[0]) > 50_000_000
    assert "sh" in programs(processes)


@pytest.mark.full
def test_a_jvm(tmp_path):
    (tmp_path / "Main.java").write_text(JAVA)
    run([installed("javac"), "Main.java"], tmp_path, traced=False)
    run_both([installed("java"), "-cp", ".", "Main"], tmp_path, status=4)
    processes = processes_of_job(tmp_path)
    assert max(map(peak, processes)) > 50_000_000
    assert "sh" in programs(processes)


def test_pytorch_with_dataloader_workers(tmp_path, torch_python):
    command = [torch_python, WORKLOADS / "loader.py", "--steps=10", "--workers=2"]
    bare, traced = (run(command, tmp_path, traced) for traced in (False, True))
    assert re.search(r"loss=\S+", traced.stdout)[0] == re.search(r"loss=\S+", bare.stdout)[0]
    assert traced.stderr == bare.stderr

    _, *others = processes_of_job(tmp_path)
    batch_bytes = 16 * 3 * 64 * 64 * 4
    # However they were started, only the workers make batches of images in shared memory.
    workers = [
        p
        for p in others
        if p["spaces"].get("shm", {}).get("peak", {}).get("bytes", 0) >= batch_bytes
    ]
    assert ends(workers) == ["exit", "exit"]
