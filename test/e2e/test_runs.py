"""Which traces are one run, and what their processes held together."""

import contextlib
import json
import random
import re
import sys

import pytest

from gpu import GPU, needs_hooks
from harness import ROOT, program, report, run, run_report
from ranks import MIB, SCRIPT, meet, merged, peaks_by_rank, shift_clock, slurm, task, together
from unharmed import Paused, with_library
from views import row_of, summary, undocumented_keys, words_of

pytestmark = pytest.mark.tools


def runs_in(folder):
    """Each run's (rank, peak) pairs, from the oldest."""
    count = max(1, run_report(folder, ".").stdout.count("==> "))
    return [peaks_by_rank(merged(folder, "--run", n + 1, complete=None)) for n in range(count)]


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    """Four Slurm tasks, of which rank 2 holds 64 MiB more, and rank 3 takes longer steps."""
    folder = tmp_path_factory.mktemp("four")
    script = f"keep {8 * MIB} if SLURM_PROCID=2 keep {64 * MIB}" + meet(4)
    scripts = [script + ("step 60 " if rank == 3 else "step 1 ") * 8 for rank in range(4)]
    together(folder, [(slurm(rank, 4), scripts[rank]) for rank in range(4)])
    return folder


def test_the_tasks_of_one_srun_are_one_report(four):
    result = merged(four)
    assert peaks_by_rank(result) == [(0, 8 * MIB), (1, 8 * MIB), (2, 72 * MIB), (3, 8 * MIB)]
    assert result["job"]["peak_bytes"] == {"host": 96 * MIB}
    assert (result["run"]["id"], result["run"]["peak_basis"]) == ("Slurm job 81.0", "instant")
    starts = [p["origin_us"] + p["start_us"] for p in result["processes"]]
    assert starts == sorted(starts)
    assert undocumented_keys(result["run"]) == []


def test_a_process_is_the_same_in_the_run_as_in_its_own_trace(four):
    for process in merged(four)["processes"]:
        (alone,) = report(four, trace=process["trace"])["processes"]
        assert process | {"origin_us": 0, "trace": None} == alone


def test_naming_the_traces_gives_the_same_as_naming_their_folder(four):
    traces = [f"./trace.rank{rank}.zst" for rank in range(4)]
    assert json.loads(run_report(four, "--json", *traces).stdout) == merged(four)


def test_the_summary_names_the_fullest_rank_and_the_slowest(four):
    text = summary(four, trace=".")
    assert "4 ranks. The whole job used up to 96.0 MiB of heap memory at the same time." in text
    assert (
        "Rank 2 needed the most memory: 64.0 MiB more than the median rank, in heap memory (host)"
        in text
    )
    assert "Rank 3 was the slowest" in words_of(text)
    median_us = merged(four, "--rank", 3)["processes"][0]["step_time"]["median_us"]
    assert median_us >= 60_000
    shown = re.search(r"MiB +([\d.]+) ms", row_of(text, "3  "))[1]
    assert float(shown) == pytest.approx(median_us / 1000, rel=0.01)


@pytest.mark.parametrize(("extra_mib", "fullest"), [(1, None), (5, 1)])
def test_one_more_arena_of_pythons_makes_no_rank_stand_out(tmp_path, extra_mib, fullest):
    script = "import mmap, sys; mmap.mmap(-1, int(sys.argv[1]) << 20, mmap.MAP_PRIVATE)"
    commands = [[sys.executable, "-S", "-c", script, str(mib)] for mib in (2, 2 + extra_mib)]
    # The size of the arenas that Python itself maps depends on their random addresses.
    own = {"PYTHONMALLOC": "malloc"}
    together(tmp_path, [(slurm(rank, 2) | own, command) for rank, command in enumerate(commands)])
    result = merged(tmp_path)
    (_, lower), (_, higher) = peaks_by_rank(result, "mmap")
    assert higher - lower == extra_mib * MIB > lower / 10
    assert (result["run"]["fullest_rank"] or {}).get("rank") == fullest


def test_a_selection_leaves_the_jobs_figures_alone(four):
    result = merged(four, "--rank", 1, "--rank", 3)
    assert peaks_by_rank(result) == [(1, 8 * MIB), (3, 8 * MIB)]
    assert result["job"]["peak_bytes"] == {"host": 96 * MIB}
    assert "Heap memory in each step" in summary(four, "--rank", 1, trace=".")
    error = run_report(four, "--rank", 7, ".", status=2).stderr
    assert "--rank 7 matches nothing; the ranks are: 0, 1, 2, 3" in error
    assert "the last run is 1" in run_report(four, "--run", 2, ".", status=2).stderr


def copy_of(folder, to):
    for trace in folder.glob("*.zst"):
        (to / trace.name).write_bytes(trace.read_bytes())


def test_a_missing_rank_is_said(four, tmp_path):
    copy_of(four, tmp_path)
    (tmp_path / "trace.rank1.zst").unlink()
    warning = "Of the run's 4 ranks, there is no trace of rank 1. "
    warning += "Copy the traces of all nodes into this folder."
    assert merged(tmp_path, complete=False)["warnings"] == [warning]
    assert warning in words_of(summary(tmp_path, trace="."))


def test_an_unreadable_rank_and_a_damaged_one_are_named(four, tmp_path):
    copy_of(four, tmp_path)
    (tmp_path / "trace.rank0.zst").write_bytes(b"")
    with open(tmp_path / "trace.rank3.zst", "ab") as trace:
        trace.write(b"rubbish" * 20)
    result = merged(tmp_path, complete=False)
    assert [rank for rank, _ in peaks_by_rank(result)] == [1, 2, 3]
    assert "trace.rank0.zst cannot be read" in result["warnings"][1]
    assert result["warnings"][2].startswith("trace.rank3.zst: ")


@pytest.mark.parametrize("seed", range(3))
def test_a_nodes_peak_is_at_one_instant(tmp_path, seed):
    """The ranks take turns, so the order of all their calls is known."""
    rng = random.Random(seed)
    scripts, held = [meet(3)] * 3, [[], [], []]
    peak = large_peak = 0
    for turn in range(40):
        rank = rng.randrange(3)
        if held[rank] and rng.random() < 0.5:
            action = "drop -"
            held[rank].pop()
        else:
            held[rank].append(rng.randrange(1, 100_000))
            action = f"keep {held[rank][-1]}"
        scripts[rank] += f"await {3 + turn} {action} post count "
        sizes = [size for own in held for size in own]
        peak = max(peak, sum(sizes))
        large_peak = max(large_peak, sum(size for size in sizes if size >= 50_000))
    together(tmp_path, [({"RANK": rank}, scripts[rank] + "await 43") for rank in range(3)])
    assert merged(tmp_path)["job"]["peak_bytes"] == {"host": peak}
    assert merged(tmp_path, "--min-size", 50_000)["job"]["peak_bytes"] == {"host": large_peak}


def steps_of(*sizes):
    return " ".join(f"step 0 keep {size} drop -" for size in sizes)


def test_the_jobs_peak_within_some_steps(tmp_path):
    script = "".join(f"step 1 keep {{{n}}}{meet(4 * n + 2)}drop -{meet(4 * n + 4)}" for n in (0, 1))
    together(tmp_path, [(slurm(0), script.format(900, 10)), (slurm(1), script.format(800, 20))])
    assert merged(tmp_path, "--steps", 1)["job"]["peak_bytes"] == {"host": 30}
    assert merged(tmp_path, "--steps", 0)["job"]["peak_bytes"] == {"host": 1700}


def test_nodes_are_added_by_step_whatever_their_clocks_say(tmp_path):
    task(tmp_path, slurm(0), steps_of(5000, 1000, 3000), "near")
    task(tmp_path, slurm(1), steps_of(100, 4000, 3500), "far")
    shift_clock(tmp_path / "trace.rank1.zst", -86400)
    result = merged(tmp_path)
    assert (result["job"]["peak_bytes"], result["run"]["peak_basis"]) == ({"host": 6500}, "step")
    nodes = {node["host"]: node["peak_bytes"]["host"] for node in result["run"]["nodes"]}
    assert nodes == {"near": 5000, "far": 4000}
    text = words_of(summary(tmp_path, trace="."))
    assert (
        "the nodes' peaks in each step, because their clocks differ. Node near used the most"
        in text
    )


def test_nodes_are_added_by_steps_that_were_detected(tmp_path):
    """Each node has its peak in another step, so the sum of the two peaks would be 9 MiB."""
    for rank, (host, fullest) in enumerate([("near", 4), ("far", 7)]):
        sizes = [(5 - rank) * MIB if step == fullest else MIB for step in range(12)]
        script = " ".join(f"keep 8192 keep {size - 8192} drop - drop -" for size in sizes)
        task(tmp_path, slurm(rank), script, host)
    result = merged(tmp_path)
    assert {(p["step_source"], p["step_count"]) for p in result["processes"]} == {("detected", 12)}
    assert result["job"]["peak_bytes"] == {"host": 6 * MIB}
    assert merged(tmp_path, "--steps", 7)["job"]["peak_bytes"] == {"host": 5 * MIB}
    assert merged(tmp_path, "--steps", 3)["job"]["peak_bytes"] == {"host": 2 * MIB}


def test_the_jobs_peak_within_a_step_leaves_out_the_next_steps_first_microsecond(tmp_path):
    """Step 2k + 1 begins and allocates at once, mostly in the microsecond in which 2k ends."""
    task(tmp_path, slurm(0), steps_of(*[100, 9000] * 8))
    task(tmp_path, slurm(1), "keep 1")
    for step in range(0, 16, 2):
        assert merged(tmp_path, "--steps", step)["job"]["peak_bytes"] == {"host": 100}


def test_nodes_without_steps_are_added_by_their_peaks(tmp_path):
    task(tmp_path, slurm(0), "keep 5000", "near")
    task(tmp_path, slurm(1), "keep 4000", "far")
    result = merged(tmp_path)
    assert result["job"]["peak_bytes"] == {"host": 9000}
    assert result["run"]["peak_basis"] == "node_peaks"
    assert "which may have come at different times" in words_of(summary(tmp_path, trace="."))


def launch(folder, size, ranks, make_env):
    together(folder, [(make_env(rank), f"keep {size}" + meet(len(ranks))) for rank in ranks])
    return [(rank, size) for rank in ranks]


@pytest.mark.parametrize(
    "make_env",
    [
        lambda rank, _: slurm(rank),
        lambda rank, launch: slurm(rank, job=launch),
        lambda rank, launch: slurm(rank, SLURM_RESTART_COUNT=launch),
        lambda rank, _: {"RANK": rank, "TORCHELASTIC_RUN_ID": "none"},
        lambda rank, _: {"RANK": rank, "TORCHELASTIC_RUN_ID": "always the same"},
    ],
    ids=["same-id", "new-id", "requeued", "no-id", "reused-id"],
)
def test_older_traces_are_never_mixed_in(tmp_path, make_env):
    expected = []
    for number, ranks in enumerate([[1, 2, 3], [0, 1, 2], [0, 1]]):
        expected.append(launch(tmp_path, 1000 + number, ranks, lambda r, n=number: make_env(r, n)))
        for trace in tmp_path.glob("*.zst"):
            shift_clock(trace, -60)
    assert runs_in(tmp_path) == expected
    newest = run_report(tmp_path, "--json", ".")
    assert peaks_by_rank(json.loads(newest.stdout)) == expected[-1]
    assert "holds 3 runs; this is the newest" in newest.stderr
    suggested = re.findall(r"^Next: .* --run (\d) \.", run_report(tmp_path, ".").stdout, re.M)
    assert suggested == ["1", "2", "3"]


def test_reruns_are_told_apart_where_clocks_differ_by_more_than_a_run(tmp_path):
    expected = [launch(tmp_path, size, [0, 1], slurm) for size in (1000, 2000)]
    for trace in tmp_path.glob("trace.rank1*.zst"):
        shift_clock(trace, 3600)
    assert runs_in(tmp_path) == expected


def test_without_an_id_only_distinct_ranks_that_overlap_are_one_run(tmp_path):
    task(tmp_path, {"RANK": 7}, "keep 700")
    together(tmp_path, [({"PMI_RANK": rank}, "keep 100" + meet(2)) for rank in (0, 1)])
    assert runs_in(tmp_path) == [[(7, 700)], [(0, 100), (1, 100)]]
    table = run_report(tmp_path, ".").stdout.splitlines()[-2:]
    assert [row.split()[3] for row in table] == ["1", "2"]


def test_jobs_without_ranks_are_never_summed(tmp_path):
    envs = [{"SLURM_JOB_ID": 81, "MEMTRACE_OUTPUT": f"{name}.zst"} for name in "ab"]
    together(tmp_path, [(env, "keep 100" + meet(2)) for env in envs])
    assert runs_in(tmp_path) == [[(None, 100)], [(None, 100)]]


def test_tensorflows_parameter_server_belongs_to_the_run(tmp_path):
    cluster = {"chief": ["a:1"], "worker": ["b:1", "c:1"], "ps": ["d:1"]}
    tasks = [("chief", 0), ("worker", 0), ("worker", 1), ("ps", 0)]
    configs = [{"cluster": cluster, "task": {"type": t, "index": i}} for t, i in tasks]
    together(tmp_path, [({"TF_CONFIG": json.dumps(c)}, "keep 1000" + meet(4)) for c in configs])
    result = merged(tmp_path)
    seats = {(p["rank"], p["role"]) for p in result["processes"]}
    assert seats == {(0, None), (1, None), (2, None), (None, "ps 0")}
    assert (result["run"]["world_size"], result["job"]["peak_bytes"]["host"]) == (3, 4000)
    assert ", ps 0" in summary(tmp_path, trace=".")


def test_a_launcher_inside_each_slurm_task_gives_the_ranks(tmp_path):
    workers = 'for r in $1; do RANK=$r WORLD_SIZE=4 "$0" keep $((r + 1))000000 & done; wait'
    for number, ranks in enumerate(["0 1", "2 3"]):
        task(tmp_path, slurm(number, 2), ["sh", "-c", workers, SCRIPT, ranks])
    result = merged(tmp_path)
    assert (result["run"]["ranks"], result["run"]["world_size"]) == ([0, 1, 2, 3], 4)
    assert result["run"]["fullest_rank"]["rank"] == 3
    shells = [p for p in result["processes"] if p["command"][0] == "sh"]
    assert all(p["is_launcher"] for p in shells if p["end"] == "exit")
    rows = [row.split() for row in run_report(tmp_path, "--tree", ".").stdout.splitlines()]
    ranks = [row[1] for row in rows if row[2:3] == ["exit"]]
    assert (ranks[0], set(ranks[1:3]), ranks[3], set(ranks[4:])) == ("(0)", {*"01"}, "(1)", {*"23"})


def test_a_task_that_passes_its_rank_on_is_still_that_rank(tmp_path):
    task(tmp_path, slurm(0, 2), f"keep {MIB} spawn RANK=0")
    task(tmp_path, slurm(1, 2), f"keep {65 * MIB}")
    assert merged(tmp_path)["run"]["ranks"] == [0, 1]
    text = summary(tmp_path, trace=".")
    assert (
        "Rank 1 needed the most memory: 64.0 MiB more than the other rank, in heap memory (host)"
        in text
    )
    assert " x true" not in text


def test_a_launcher_never_leads_however_much_it_holds(tmp_path):
    task(tmp_path, {}, f"keep {MIB} spawn RANK=0 spawn RANK=1")
    assert "one of 5 processes, started by rank_script" in summary(tmp_path)
    task(tmp_path, {}, f"keep {MIB} spawn RANK=0")
    assert "Heap memory (host) peaked at 1.00 MiB" in summary(tmp_path)


def test_many_ranks_fold_into_one_screen(tmp_path):
    for rank in range(24):
        task(tmp_path, slurm(rank, 24), f"step 0 keep {(65 if rank == 17 else 1) * MIB} step 0")
    text = summary(tmp_path, trace=".")
    assert "65.0 MiB" in row_of(text, "17 ")
    assert "up to 1.00 MiB" in row_of(text, "0-16, 18-23")


def test_a_rank_that_was_killed_is_named(tmp_path):
    task(tmp_path, slurm(0), f"keep {MIB}")
    command = with_library(program("scripted_calls"), "signal", 9)
    run(command, tmp_path, traced=False, env=slurm(1), status=-9)
    assert "! Rank 1 was killed." in summary(tmp_path, trace=".")


def test_a_nodes_real_memory_is_summed_at_one_instant(tmp_path):
    """Two ranks hold 40 MiB each at the same time, and a third does so after them."""
    for ranks in (0, 1), (2,):
        with contextlib.ExitStack() as stack:
            command = [program("resident"), "touch", 40, "pause"]
            jobs = [stack.enter_context(Paused(command, tmp_path, slurm(rank))) for rank in ranks]
            merged(tmp_path)  # has each collector take a sample
            for job in jobs:
                job.finish()
    result = merged(tmp_path)
    # A trace notes a new level only once it differs from the last by 1 MiB and 1/128.
    assert 77 * MIB <= result["job"]["peak_pss_bytes"] < 100 * MIB
    assert result["run"]["nodes"][0]["peak_pss_bytes"] == result["job"]["peak_pss_bytes"]


def test_wrapped_traces_give_a_lower_bound_and_say_so(tmp_path):
    command = [program("scripted_calls"), "brief", 50 * MIB, "churn", 1_500_000]
    tasks = [(slurm(rank, MEMTRACE_MAX_SIZE="256K"), command) for rank in (0, 1)]
    together(tmp_path, tasks)
    result = merged(tmp_path)
    assert all(process["wrapped"] for process in result["processes"])
    assert 50 * MIB <= result["job"]["peak_bytes"]["host"] <= 100 * MIB
    assert "may be too low" in result["warnings"][-1]


def on_standin(folder, rank, cards):
    return {
        "RANK": rank,
        "LD_LIBRARY_PATH": GPU / "driver",
        "STANDIN_CARDS": 3,
        "STANDIN_LEDGER": folder / f"{rank}.ledger",
        "CUDA_VISIBLE_DEVICES": cards,
    }


@needs_hooks
@pytest.mark.parametrize("one_trace", [False, True])
def test_ranks_that_pile_onto_one_card_are_shown_with_the_line(tmp_path, one_trace):
    """Rank 2 sees the cards in another order, so only their UUIDs tell."""
    script = f"card {{}} own {MIB} card {{}} load {4 * MIB}" + meet(3)
    plans = [("0,1,2", 0, 0), ("0,1,2", 1, 0), ("2,0", 0, 1)]
    tasks = [
        (on_standin(tmp_path, rank, cards), script.format(*ordinals))
        for rank, (cards, *ordinals) in enumerate(plans)
    ]
    if one_trace:
        lines = [
            " ".join([*(f"{k}={v}" for k, v in env.items()), str(SCRIPT), words, "&"])
            for env, words in tasks
        ]
        tasks = [({}, ["sh", "-c", " ".join(lines) + " wait"])]
    together(tmp_path, tasks)

    first_card = re.search(r"device 0 (\S+)", (tmp_path / "0.ledger").read_text())[1]
    gpus = {gpu["gpu"][4:].replace("-", ""): gpu for gpu in merged(tmp_path)["run"]["gpus"]}
    assert sorted(gpu["peak_bytes"] for gpu in gpus.values()) == [MIB, MIB, 13 * MIB]
    users = [(u["rank"], u["device"], u["is_guest"]) for u in gpus[first_card]["users"]]
    assert users == [(0, "cuda:0", False), (1, "cuda:0", True), (2, "cuda:1", True)]
    source = (ROOT / "test/programs/rank_script.c").read_text().splitlines()
    line = 1 + next(n for n, text in enumerate(source) if "/* the checkpoint */" in text)
    text = words_of(summary(tmp_path, trace="."))
    assert "is shared by ranks 0-2, which together used 13.0 MiB of its 1.00 GiB" in text
    assert f"Rank 1 first used it at load_checkpoint (rank_script.c:{line})" in text


@needs_hooks
def test_ranks_that_each_call_their_own_card_0_do_not_pile(tmp_path):
    scripts = [f"card 0 own {size * MIB}" + meet(2) for size in (2, 66)]
    together(tmp_path, [(on_standin(tmp_path, r, r), scripts[r]) for r in (0, 1)])
    text = words_of(summary(tmp_path, trace="."))
    assert "shared by" not in text
    assert re.search(
        r"Rank 1 needed the most memory: 64.0 MiB more .*, in GPU memory \(cuda:N\)", text
    )
    assert re.search(r"The fullest of 2 GPUs is \S+ \(cuda:0\), where rank 1 used 66.0 MiB", text)
