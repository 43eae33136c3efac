"""Measures what each contender adds to a training step, on a machine whose speed drifts.

All contenders are alive at once, and take turns of about a tenth of a second, so that the drift
falls on all alike. A figure is the median of a turn's time against the bare program's in the same
round. In brackets are the least and the most of it over the heats, each with new processes.
"""

import argparse
import contextlib
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import (
    BARE,
    FLOOR,
    MEMRAY,
    MEMTRACE,
    TORCH_PROFILER,
    Tool,
    adopt_orphans,
    clean_environment,
    reap_orphans,
    whole_report,
)
from tables import Figure, print_table
from trainings import add_place_options, python_peers, training

TURN_TAKER = Path(__file__).resolve().with_name("turn_taker.py")
STEPS_PER_TURN = {"mlp.py": 150, "keras_lstm.py": 4, "gpt.py": 1, "cnn.py": 4}
CONTROL = Tool("bare again", BARE.wrap)
NO_PROBE = Tool(
    "memtrace, probe off",
    lambda build, command: ["env", "MEMTRACE_PROBE=0", *MEMTRACE.wrap(build, command)],
    MEMTRACE.trace,
)
TOOLS = [CONTROL, FLOOR, NO_PROBE, MEMTRACE, MEMRAY, TORCH_PROFILER]


class Player:
    def __init__(self, command, folder):
        folder.mkdir()
        self.log = folder / "errors"
        with self.log.open("w") as errors:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                cwd=folder,
                env=clean_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def await_turn_end(self):
        for line in self.process.stdout:
            if line.startswith("turn_seconds="):
                return float(line.partition("=")[2])
        sys.exit(f"turns: {' '.join(self.process.args)} ended early:\n{self.log.read_text()}")

    def take_turn(self):
        print(file=self.process.stdin, flush=True)
        return self.await_turn_end()


def run_heat(args, program, tools):
    """Returns {tool: its median against bare}."""
    everyone = [BARE, *tools]
    seconds = {tool: [] for tool in everyone}
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).resolve()
        with contextlib.ExitStack() as processes:
            players = {}
            for tool in everyone:
                players[tool] = Player(tool.wrap(args.build, program), folder / tool.name)
                processes.enter_context(players[tool].process)
            for player in players.values():
                player.await_turn_end()  # the first holds start-up, and does not count
            for index in range(args.turns):
                # A turn finds the caches as the last one left them, so no order may be fixed.
                for tool in random.Random(index).sample(everyone, len(everyone)):
                    seconds[tool].append(players[tool].take_turn())
        reap_orphans()
        for tool in (NO_PROBE, MEMTRACE):
            whole_report(args.build, folder / tool.name / tool.trace)
    return {
        tool: statistics.median(
            own / bare for own, bare in zip(seconds[tool], seconds[BARE], strict=True)
        )
        for tool in tools
    }


def measure_script(args, script):
    """The cells of its row, or None without its framework."""
    steps = STEPS_PER_TURN[script]
    command = training(args, script, steps * (args.turns + 2))
    if not command:
        return None
    python, *arguments = command
    tools = [CONTROL, FLOOR, NO_PROBE, MEMTRACE, *python_peers(command)]
    heats = [
        run_heat(args, [python, TURN_TAKER, steps, *arguments], tools) for _ in range(args.heats)
    ]

    def cell(tool):
        each = [heat[tool] for heat in heats]
        return f"{Figure(statistics.median(each), min(each), max(each)):.3f}"

    return [f"`{script}`", *(cell(tool) if tool in tools else "" for tool in TOOLS)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_place_options(parser)
    parser.add_argument("--heats", type=int, default=3)
    parser.add_argument("--turns", type=int, default=40, help="of each contender in a heat")
    parser.add_argument("--only", action="append", choices=STEPS_PER_TURN, help="run this script")
    args = parser.parse_args()
    if args.heats < 1 or args.turns < 1:
        parser.error("--heats and --turns must be positive")
    adopt_orphans()
    rows = [measure_script(args, script) for script in args.only or STEPS_PER_TURN]
    print_table(["A step, against bare", *(tool.name for tool in TOOLS)], filter(None, rows))


if __name__ == "__main__":
    main()
