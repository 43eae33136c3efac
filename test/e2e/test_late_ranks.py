"""Programs that hand out ranks by themselves, as Lightning's launchers do."""

import csv
import sys

import pytest

from harness import report, run, run_report
from ranks import MIB, merged, together
from views import summary, words_of

pytestmark = pytest.mark.tools

PRELUDE = """
import multiprocessing, os, subprocess, sys, time
def load():
    bytearray(1 << 20)
def train(rank):
    model = bytearray((8 + 16 * rank) << 20)
    worker = multiprocessing.get_context("fork").Process(target=load)
    worker.start()
    worker.join()
def spawn(function, count):
    ranks = [multiprocessing.get_context(sys.argv[1]).Process(target=function, args=(rank,))
             for rank in range(count)]
    [rank.start() for rank in ranks]
    [rank.join() for rank in ranks]
"""
# The first process of each node sets its variables, and runs its script again for the other ranks.
SUBPROCESS = """
size, nodes, node = 3, int(os.environ.get("NODES", 1)), int(os.environ.get("NODE_RANK", 0))
others = []
if "LOCAL_RANK" not in os.environ:
    early = bytearray(123456)
    os.environ.update(NODE_RANK=str(node), LOCAL_RANK="0", WORLD_SIZE=str(size * nodes))
    for local in range(1, size):
        variables = os.environ | {"LOCAL_RANK": str(local)}
        others.append(subprocess.Popen([sys.executable, *sys.argv], env=variables))
    open(f"node{node}", "w").close()
    while not all(os.path.exists(f"node{each}") for each in range(nodes)):
        time.sleep(0.01)
train(node * size + int(os.environ["LOCAL_RANK"]))
[other.wait() for other in others]
del os.environ["WORLD_SIZE"]
"""
SPAWN = """
def main(rank):
    os.environ[sys.argv[2]] = str(rank)
    train(rank)
if __name__ == "__main__":
    spawn(main, 3)
"""


def python(folder, script, *arguments):
    (folder / "job.py").write_text(PRELUDE + script)
    run([sys.executable, "job.py", *arguments], folder)
    return report(folder)


def assert_ranks(result, count):
    """Each rank has one process with its model, and one worker."""
    ranked = [p for p in result["processes"] if p["rank"] is not None]
    mains = [p for p in ranked if not p["is_worker"]]
    sizes = {p["rank"]: (p["spaces"]["host"]["peak"]["bytes"] // MIB - 8) // 16 for p in mains}

    assert result["run"]["ranks"] == list(range(count))
    assert (len(mains), sizes) == (count, {rank: rank for rank in range(count)})
    assert sorted(p["rank"] for p in ranked if p["is_worker"]) == list(range(count))


def test_the_parent_is_rank_0(tmp_path):
    result = python(tmp_path, SUBPROCESS)

    assert_ranks(result, 3)
    assert (result["processes"][0]["rank"], result["run"]["world_size"]) == (0, 3)
    assert "3 ranks" in summary(tmp_path)
    assert "Rank 2 needed the most memory" in words_of(summary(tmp_path))
    events = run_report(tmp_path, "--export", "csv", "--rank", 0, "trace.zst").stdout
    assert any("123457" in row for row in csv.reader(events.splitlines()))


def test_they_survive_a_wrap_of_the_ring(tmp_path):
    churn = "import random\nfor _ in range(300_000): bytes(random.randrange(600, 60_000))\n"
    script = SUBPROCESS.replace("[other.wait()", f"if others: exec({churn!r})\n[other.wait()")
    (tmp_path / "job.py").write_text(PRELUDE + script)
    run([sys.executable, "job.py"], tmp_path, env={"MEMTRACE_MAX_SIZE": "512K"})
    result = report(tmp_path)

    assert result["job"]["kept_from_us"]
    assert_ranks(result, 3)


def test_two_nodes_are_one_run(tmp_path):
    (tmp_path / "job.py").write_text(PRELUDE + SUBPROCESS)
    command = [sys.executable, "job.py"]
    together(tmp_path, [({"NODES": 2, "NODE_RANK": node}, command) for node in range(2)])
    assert_ranks(merged(tmp_path), 6)


@pytest.mark.parametrize(("method", "variable"), [("spawn", "LOCAL_RANK"), ("fork", "RANK")])
def test_spawned_processes_set_their_own(tmp_path, method, variable):
    result = python(tmp_path, SPAWN, method, variable)

    assert_ranks(result, 3)
    assert (result["processes"][0]["rank"], result["processes"][0]["is_launcher"]) == (None, True)


def test_a_launcher_that_sets_each_rank_in_turn_is_none_of_them(tmp_path):
    script = """
if len(sys.argv) > 1:
    train(int(os.environ["RANK"]))
else:
    for rank in range(2):
        os.environ["RANK"] = str(rank)
        subprocess.run([sys.executable, "job.py", "rank"])
"""
    assert_ranks(python(tmp_path, script), 2)


def test_a_program_that_trains_alone_has_none(tmp_path):
    result = python(
        tmp_path, "os.environ.update(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1'); train(0)"
    )
    assert [p["rank"] for p in result["processes"]] == [None, None]
