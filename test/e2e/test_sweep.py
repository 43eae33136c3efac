"""memtrace sweep: its rows, its prediction, and resuming."""

import csv
import json
import os
import random
import re
import signal
import subprocess
import sys

import pytest

import gpu
from harness import PREFIX, environment, program, report, run, wait_until

MEMTRACE = PREFIX / "bin/memtrace"
PHASES = program("phases")
MIB = 1 << 20

# The first peaks in small runs, the second in middling ones, and the third at the limit.
LINES = [(40 * MIB, 1000), (20 * MIB, 2 * MIB), (0, 3 * MIB)]
# The quadratic phase is the lowest in every small run.
SQUARE = [(30 * MIB, 100_000), (4096, 50_000, 20_000)]
CUBE = [(30 * MIB, 100_000), (4096, 50_000, 0, 500)]


def words_of(phases):
    return [",".join(map(str, phase)) for phase in phases]


def peak_of(phases, x):
    return MIB + max(sum(f * x**power for power, f in enumerate(phase)) for phase in phases)


def true_largest(phases, limit):
    x = 0
    while peak_of(phases, x + 1) <= limit:
        x += 1
    return x


def sweep(folder, options, *command, status=0, **more):
    words = [MEMTRACE, "sweep", *(options.split() if isinstance(options, str) else options)]
    return run([*words, "--", *command], folder, traced=False, status=status, **more)


def sweep_json(folder, options, *command, **more):
    return json.loads(sweep(folder, f"--json {options}", *command, **more).stdout)


def predict(folder, phases, limit, *modes, values="2,4,8", options="", **more):
    space = "pool:model" if "pool" in modes else "host"
    options = f"--values {values} --space {space} --limit {limit} {options}"
    return sweep_json(folder, options, PHASES, "{}", *modes, *words_of(phases), **more)


@pytest.mark.parametrize("stacks", ["auto", "none"])
@pytest.mark.parametrize("modes", [[], ["pool"], ["pieces"], ["epoch"], ["pieces", "epoch"]])
def test_phase_that_peaks_only_at_the_limit(tmp_path, modes, stacks):
    result = predict(tmp_path, LINES, 1000 * MIB, *modes, env={"MEMTRACE_STACKS": stacks})
    assert [(row["value"], row["ok"], row["peak_bytes"]) for row in result["runs"]] == [
        (x, True, peak_of(LINES, x)) for x in (2, 4, 8)
    ]
    assert result["largest_fit"] == true_largest(LINES, 1000 * MIB) == 333
    assert not list(tmp_path.iterdir())


def step_sources(folder, result):
    traces = [next((folder / run["trace"]).glob("*.zst")) for run in result["runs"]]
    return [report(folder, trace=trace)["processes"][0]["step_source"] for trace in traces]


@pytest.mark.parametrize("stacks", ["auto", "none"])
def test_detected_steps_line_up_runs_of_different_lengths(tmp_path, stacks):
    """All phases have one stack, and each run has another number of steps. So only the steps tell
    the third phase, which peaks at the limit, from the first."""
    env = {"MEMTRACE_STACKS": stacks}
    result = predict(tmp_path, LINES, 1000 * MIB, "bare", "epoch", options="--traces t", env=env)
    assert step_sources(tmp_path, result) == ["detected"] * 3
    assert result["largest_fit"] == true_largest(LINES, 1000 * MIB)


def test_steps_that_only_one_run_shows_are_ignored(tmp_path):
    """A loop has steps only if it frees 4 KiB, which this one first does in the largest run."""
    phases, limit = [(3900, 30), (100, 300)], MIB + 100_000
    result = predict(tmp_path, phases, limit, "bare", options="--traces t")
    assert step_sources(tmp_path, result) == ["none", "none", "detected"]
    assert result["largest_fit"] == true_largest(phases, limit)


@pytest.mark.parametrize("stacks", ["auto", "none"])
@pytest.mark.parametrize("values", ["2,4,8", "3,5,6,9"])
@pytest.mark.parametrize("phases", [SQUARE, CUBE])
def test_phase_that_bends(tmp_path, phases, values, stacks):
    largest = true_largest(phases, 1000 * MIB)
    result = predict(tmp_path, phases, 1000 * MIB, values=values, env={"MEMTRACE_STACKS": stacks})
    assert 0.98 * largest <= result["largest_fit"] <= largest


def test_kink_among_the_runs_is_no_bend(tmp_path):
    """The second phase overtakes the first between two runs, and only the third is quadratic."""
    phases = [(12 * MIB, 1000), (0, 2 * MIB), (4096, 0, 5000)]
    largest = true_largest(phases, 400 * MIB)
    assert 0.98 * largest <= predict(tmp_path, phases, 400 * MIB)["largest_fit"] <= largest


def test_two_runs_of_a_bending_phase_stay_on_the_safe_side(tmp_path):
    result = predict(tmp_path, SQUARE, 1000 * MIB, values="4,8")
    assert 0 < result["largest_fit"] <= true_largest(SQUARE, 1000 * MIB)
    assert any("peak does. Add a third value" in line for line in result["explanation"])


@pytest.mark.parametrize("seed", range(12))
def test_random_phases(tmp_path, seed):
    draw = random.Random(seed)
    phases = [
        (draw.randrange(64 * MIB), draw.randrange(MIB), draw.choice([0, draw.randrange(20_000)]))
        for _ in range(draw.randint(1, 5))
    ]
    values = sorted(draw.sample(range(1, 20), draw.randint(3, 5)))
    limit = peak_of(phases, values[-1]) * draw.randint(4, 40)
    result = predict(tmp_path, phases, limit, "pool", values=",".join(map(str, values)))
    largest = true_largest(phases, limit)
    assert 0.98 * largest - 1 <= result["largest_fit"] <= largest


def test_processes_add_up_only_while_they_run_together(tmp_path):
    one = f"{PHASES} {{}} touch 0,100000"
    for script, count in (f"{one} & {one}; wait", 2), (f"{one}; {one}", 1):
        options = "--values 2,4 --space host --limit 200M"
        largest = (200 * MIB // count - MIB) // 100_000
        predicted = sweep_json(tmp_path, options, "sh", "-c", script)["largest_fit"]
        assert 0.9 * largest <= predicted <= largest


def test_the_fullest_of_a_commands_runs_counts(tmp_path):
    job = f"{MEMTRACE} run -- {PHASES} {{}} pool"
    script = f"{job} 0,{MIB} && {job} 0,1000"
    options = "--values 2,4,8 --space pool:model --limit 99M"
    result = sweep_json(tmp_path, options, "sh", "-c", script)
    assert [row["peak_bytes"] for row in result["runs"]] == [3 * MIB, 5 * MIB, 9 * MIB]
    assert result["largest_fit"] == 98


def test_the_explanation_gives_each_phases_formula(tmp_path):
    said = predict(tmp_path, LINES, 1000 * MIB)["explanation"]
    assert said[0] == "Largest value within 1000 MiB: 333, with a predicted peak of 1000 MiB."
    assert re.fullmatch(
        r".* on the runs at 2, 4 and 8.*, and is 41.6 times the largest of them.", said[1]
    )
    assert said[2].endswith("100% of them were also found in a smaller run.")
    assert re.fullmatch(r"At 333, the peak .* that point is 1.00 MiB \+ 3.00 MiB \* x.", said[3])
    assert re.fullmatch(r"At 8, .* a different point.* is 41.0 MiB \+ 1000 B \* x.", said[4])
    assert said[-1] == "Add --verify to run the predicted value and check that it fits."


def test_limit_among_the_runs(tmp_path):
    result = predict(tmp_path, LINES, 100 * MIB, "pool", values="64,4,8,16,128")
    assert result["largest_fit"] == true_largest(LINES, 100 * MIB)
    assert [row["fits"] for row in result["runs"]] == [False, True, True, True, False]


@pytest.mark.parametrize(
    ("phases", "limit", "values", "cause"),
    [
        ([(MIB,)], "1G", "2,4,8", "does not grow"),
        (LINES, "1M", "2,4,8", "No value fits"),
        (LINES, "1G", "4,4", "two or more numeric values"),
    ],
)
def test_no_prediction_says_why(tmp_path, phases, limit, values, cause):
    result = predict(tmp_path, phases, limit, values=values)
    assert result["largest_fit"] is None
    assert cause in result["explanation"][0]


@pytest.mark.parametrize("values", ["2, 4, 8", " 2 ,4\t,\n8\r\n"])
def test_spaces_around_values_change_nothing(tmp_path, values):
    options = ["--json", "--values", values, "--space=host", f"--limit={1000 * MIB}"]
    result = json.loads(sweep(tmp_path, options, PHASES, "{}", *words_of(LINES)).stdout)
    assert [row["value"] for row in result["runs"]] == [2, 4, 8]
    assert result["largest_fit"] == true_largest(LINES, 1000 * MIB)


@pytest.mark.parametrize("values", ["2 4 8", "2;4;8", "[2, 4, 8]", "{2,4}", "2,", " "])
def test_a_list_in_another_form_is_refused_before_any_run(tmp_path, values):
    result = sweep(tmp_path, ["--values", values, "--space=host"], "echo", "{}", status=2)
    assert "8,16,32" in result.stderr
    assert result.stdout == ""


def test_a_value_that_is_no_number_is_named_when_it_prevents_the_prediction(tmp_path):
    result = sweep_json(tmp_path, "--values 2,4k --space host", "true", "{}")
    assert "Value 2 of the list is not a plain number" in result["explanation"][1]


def test_verify_runs_the_prediction(tmp_path):
    result = predict(tmp_path, LINES, 1000 * MIB, "pool", options="--verify")
    (check,) = result["checks"]
    assert (check["value"], check["peak_bytes"]) == (333, peak_of(LINES, 333))
    assert result["verified"]
    assert len(result["runs"]) == 3


def test_verify_corrects_a_prediction_that_does_not_fit(tmp_path):
    script = f"test {{}} -gt 50 && more=3000000; exec {PHASES} {{}} pool ${{more:-0}},1000000"
    options = "--values 2,4,8 --space pool:model --limit 200M --verify"
    result = sweep_json(tmp_path, options, "sh", "-c", script)
    assert [check["fits"] for check in result["checks"]] == [False, True]
    assert result["largest_fit"] == true_largest([(3_000_000, 1_000_000)], 200 * MIB)


def test_verify_that_fails_is_status_3(tmp_path):
    script = f"test {{}} -lt 50 && exec {PHASES} {{}} pool 0,1000000"
    options = "--values 2,4,8 --space pool:model --limit 200M --verify"
    result = sweep_json(tmp_path, options, "sh", "-c", script, status=3)
    assert not result["verified"]


@pytest.mark.parametrize("modes", ["touch", "touch layers", "half"])
def test_real_memory(tmp_path, modes):
    """The truth is the kernel's own high-water mark for a run of that size."""
    command = [PHASES, "{}", *modes.split(), f"0,{4 * MIB}"]
    result = sweep_json(tmp_path, "--values 3,6,12 --space resident --limit 256M", *command)

    def high_water(x):
        measured = run([program("peak_rss"), PHASES, x, *command[2:]], tmp_path, traced=False)
        return int(measured.stdout) << 10

    largest = result["largest_fit"]
    assert high_water(largest) <= 256 * MIB < high_water(int(largest / 0.85) + 1)


def test_default_limit_is_the_cgroups(tmp_path):
    cgroup = tmp_path / "cgroup"
    cgroup.mkdir()
    for name, text in ("max", 500 * MIB), ("current", MIB), ("events", "oom_kill 0"):
        (cgroup / f"memory.{name}").write_text(f"{text}\n")
    command = [PHASES, "{}", *words_of(LINES)]
    options = "--values 2,4,8 --space host"
    result = sweep_json(tmp_path, options, *command, env={"MEMTRACE_CGROUP": cgroup})
    assert (result["limit_bytes"], result["limit_source"]) == (500 * MIB, "cgroup")
    assert result["largest_fit"] == true_largest(LINES, 500 * MIB - result["outside_bytes"])


ON_STANDIN = """
import ctypes, sys
cuda, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
cuda.standin_use_device(0)
sys.exit(cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t((10 + int(sys.argv[1])) << 20)))
"""


@gpu.needs_hooks
def test_default_limit_is_the_standin_devices(tmp_path):
    env = {"LD_LIBRARY_PATH": gpu.GPU / "driver", "STANDIN_CAPACITY": 100 * MIB}
    command = [sys.executable, "-S", "-c", ON_STANDIN, "{}"]
    options = "--values 2,4,8,200 --space cuda:0 --verify"
    result = sweep_json(tmp_path, options, *command, env=env)
    assert (result["limit_bytes"], result["limit_source"]) == (100 * MIB, "device")
    assert (result["largest_fit"], result["verified"]) == (90, True)
    assert "out of memory" in result["runs"][3]["error"]


def test_failed_runs_are_rows(tmp_path):
    script = f"case {{}} in 3) exit 4;; 5) kill -9 $$;; esac; exec {PHASES} {{}} pool 0,{MIB}"
    options = "--values 2,3,4,5,8 --space pool:model --limit 101M --csv out.csv"
    result = sweep(tmp_path, options, "sh", "-c", script)
    assert re.search(r"^ +3 .* failed: exit status 4$", result.stdout, re.M)
    assert re.search(r"^ +5 .* failed: killed by SIGKILL$", result.stdout, re.M)
    assert "Largest value within 101 MiB: 100," in result.stdout
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["value"], row["ok"], row["peak_bytes"]) for row in rows] == [
        ("2", "true", str(3 * MIB)),
        ("3", "false", ""),
        ("4", "true", str(5 * MIB)),
        ("5", "false", ""),
        ("8", "true", str(9 * MIB)),
    ]


def test_step_time(tmp_path):
    (row,) = sweep_json(tmp_path, "--values 1 --space host", PHASES, "{}", "touch", "1")["runs"]
    assert row["steps"] == 3
    assert row["step_us"] >= 150_000  # each step sleeps that long


def test_space_that_no_run_has(tmp_path):
    result = sweep(tmp_path, "--values 1 --space hots", PHASES, "{}", status=1)
    text = " ".join(result.stdout.split())
    assert re.search("no memory named hots. Give --space one of: .*host", text)


def test_text_stays_text(tmp_path):
    values = ["3x224x224", "=1+1", "../../up", 'a,"b"', "\x1b[31m\n", "100%p", "007", "{}"]
    options = [f"--value={value}" for value in values] + ["--space=host", "--traces=kept"]
    command = ["sh", "-c", 'printf "%s|" "$1" >>seen', "sh", "<{}{}>"]
    result = sweep(tmp_path, [*options, "--csv=out.csv", "--figures=.", "--format=svg"], *command)
    assert (tmp_path / "seen").read_text() == "".join(f"<{v}{v}>|" for v in values)
    assert "\x1b" not in result.stdout
    assert "not numbers" in result.stdout
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["value"] for row in rows[:4]] == ["3x224x224", "'=1+1", "../../up", 'a,"b"']
    assert {path.name for path in tmp_path.iterdir()} == {"kept", "out.csv", "seen", "sweep.svg"}
    assert len(list(tmp_path.glob("kept/*/trace.zst"))) == len(values)
    result = json.loads(sweep(tmp_path, [*options, "--json"], *command).stdout)
    assert [row["value"] for row in result["runs"]] == values
    assert result["largest_fit"] is None


def test_kept_traces_have_the_same_peaks(tmp_path):
    for row in predict(tmp_path, LINES, "1G", options="--traces 100%")["runs"]:
        assert (
            report(tmp_path, trace=row["trace"])["job"]["peak_bytes"]["host"] == row["peak_bytes"]
        )


def test_commands_output_makes_way_for_data(tmp_path):
    for option in "--json", "--csv -":
        result = sweep(tmp_path, f"--values 7 --space host {option}", "echo", "said {}")
        assert "said 7" in result.stderr
        assert "said 7" not in result.stdout
    assert "said 7" in sweep(tmp_path, "--values 7 --space host", "echo", "said {}").stdout


def test_progress_is_only_for_a_terminal(tmp_path):
    command = [MEMTRACE, "sweep", "--values=1,2", "--space=host", PHASES, "{}"]
    assert run(command, tmp_path, traced=False).stderr == ""
    master, slave = os.openpty()
    subprocess.run(command, cwd=tmp_path, env=environment(False), stderr=slave, check=True)
    os.close(slave)
    assert b"[1/2] running 1" in os.read(master, 4096)
    os.close(master)


def test_figure_shows_the_runs_the_fit_and_the_limit(tmp_path):
    predict(tmp_path, LINES, "1G", options="--figures new/figures")
    text = run(["pdftotext", "new/figures/sweep.pdf", "-"], tmp_path, traced=False).stdout
    for label in (
        "measured",
        "predicted",
        "limit: 1.00 GiB",
        f"largest value that fits: {true_largest(LINES, 1 << 30)}",
    ):
        assert label in text


@pytest.mark.parametrize(
    ("options", "command", "status", "cause"),
    [
        ("--space host", "echo {}", 2, "--values"),
        ("--values 1", "echo {}", 2, "--space"),
        ("--values 1,,2 --space host", "echo {}", 2, "empty"),
        ("--values 1 --space host --limit lots", "echo {}", 2, "'lots'"),
        ("--values 1 --space host", "echo 1", 2, "{}"),
        ("--values 1 --space host --csv none/out.csv", "echo {}", 1, "none/out.csv"),
        ("--values 1,2 --space host", "no-such-program {}", 1, "not found"),
    ],
)
def test_mistakes_show_before_any_run(tmp_path, options, command, status, cause):
    result = sweep(tmp_path, options, *command.split(), status=status)
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


class Resumable:
    """A sweep of a script that logs its value, and hangs at 8 while the file `hang` exists."""

    options = "--values 2,4,8 --space pool:model --limit 101M"

    def __init__(self, folder):
        self.folder, self.command = folder, ["sh", "train.sh", "{}", "log"]
        self.write_script(MIB)

    def write_script(self, slope):
        (self.folder / "train.sh").write_text(
            'echo $1 >>"$2"; test $1 = 8 -a -e hang && exec sleep 100\n'
            f"exec {PHASES} $1 pool 0,{slope}\n"
        )

    def take_log(self):
        values = (self.folder / "log").read_text().split()
        (self.folder / "log").write_text("start\n")
        return [value for value in values if value != "start"]

    def interrupt(self, number):
        (self.folder / "hang").touch()
        log = self.folder / "log"
        log.write_text("start\n")
        command = [MEMTRACE, "sweep", *self.options.split(), *self.command]
        with subprocess.Popen(command, cwd=self.folder, env=environment(False)) as tool:
            try:
                wait_until(lambda: "8" in log.read_text())
                twin = sweep(self.folder, self.options, *self.command, status=1)
                assert "already running" in twin.stderr
            finally:
                tool.send_signal(number)
        assert tool.returncode == -number
        (self.folder / "hang").unlink()
        assert self.take_log() == ["2", "4", "8"]

    def finish(self, options="", extra=()):
        result = sweep_json(self.folder, f"{self.options} {options}", *self.command, *extra)
        return result["largest_fit"], self.take_log()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_sweep_resumes_and_a_finished_one_does_not(tmp_path, number):
    resumable = Resumable(tmp_path)
    resumable.interrupt(number)
    assert resumable.finish(extra=["another"]) == (100, ["2", "4", "8"])
    assert resumable.finish() == (100, ["8"])
    assert resumable.finish() == (100, ["2", "4", "8"])


def test_changed_module_runs_all_again(tmp_path):
    """The command never names the module. It interrupts the sweep itself."""
    (tmp_path / "train.py").write_text(
        "import os, sys, model\n"
        "if sys.argv[1] == '8' and os.path.exists('stop'): os.kill(os.getppid(), 15)\n"
    )
    command = ["--values 2,8 --space host", sys.executable, "-SB", "train.py", "{}"]
    for size, resumed in (10 * MIB, True), (20 * MIB, False):
        (tmp_path / "model.py").write_text(f"weights = bytearray({10 * MIB})\n")
        (tmp_path / "stop").touch()
        assert "resume" in sweep(tmp_path, *command, status=-signal.SIGTERM).stderr
        (tmp_path / "stop").unlink()
        (tmp_path / "model.py").write_text(f"weights = bytearray({size})\n")
        first = sweep_json(tmp_path, *command)["runs"][0]
        assert first["resumed"] == resumed
        assert first["peak_bytes"] > size


def test_changed_script_or_restart_runs_all_again(tmp_path):
    resumable = Resumable(tmp_path)
    resumable.interrupt(signal.SIGTERM)
    resumable.write_script(2 * MIB)
    assert resumable.finish() == (50, ["2", "4", "8"])
    resumable.interrupt(signal.SIGTERM)
    assert resumable.finish("--restart") == (50, ["2", "4", "8"])
