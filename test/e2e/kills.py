"""One seeded kill at a random instant, checked against the victim's own ledger.

As a program it runs many: `python3 kills.py COUNT [FIRST SEED]`, which is `make soak`.
"""

import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter

from harness import report
from victim import Victim


def kill_program(victim, _pause):
    victim.kill()


def kill_both(victim, _pause):
    victim.collector.send(signal.SIGKILL)
    victim.kill()


def kill_collector_first(victim, pause):
    victim.collector.kill()
    time.sleep(pause)
    victim.kill()


def kill_collector_last(victim, pause):
    victim.kill()
    time.sleep(pause)
    victim.collector.kill()


def kill_collector_only(victim, pause):
    victim.collector.kill()
    time.sleep(pause)
    victim.ask_to_end()
    assert len(victim.wait()) == 1


SCENARIOS = [
    kill_program,
    kill_both,
    kill_collector_first,
    kill_collector_last,
    kill_collector_only,
]


def check_kill(folder, seed):
    """Returns the scenario and what it led to."""
    dice = random.Random(seed)
    scenario = SCENARIOS[seed % len(SCENARIOS)]
    env = {
        "MEMTRACE_MAX_SIZE": dice.choice(["256K", "1M", "256M"]),
        "MEMTRACE_CLOCK": dice.choice(["auto", "auto", "auto", "system"]),
    }
    shape = {"threads": dice.choice([1, 1, 1, 2, 4]), "children": dice.choice([0, 0, 0, 1, 2])}
    with Victim(folder, seed, end="return", env=env, **shape) as victim:
        victim.wait_for_start()
        assert victim.collector.fd
        time.sleep(min(dice.expovariate(1 / 0.012), 0.1))
        scenario(victim, dice.random() * 0.004)

        result = report(folder, complete=None)
        ends = {process["end"] for process in result["processes"]}
        if "stopped" in ends:
            # With no collector the spool fills at last, and then it must say so.
            assert scenario is not kill_program
            assert not result["complete"]
            victim.assert_understated(result)
            return scenario.__name__, "spool filled"
        assert result["complete"], result["warnings"]
        assert ends == {"exit" if scenario is kill_collector_only else "killed"}
        victim.assert_exact(result)
        wrapped = any(process["wrapped"] for process in result["processes"])
        return scenario.__name__, "exact, wrapped" if wrapped else "exact"


def soak(count, first_seed=0):
    outcomes = Counter()
    wrong = 0
    for seed in range(first_seed, first_seed + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcomes[check_kill(folder, seed)] += 1
            except Exception:
                wrong += 1
                print(f"seed {seed}:\n{traceback.format_exc()}", flush=True)
    for (scenario, outcome), times in sorted(outcomes.items()):
        print(f"{times:6}  {scenario}: {outcome}")
    print(f"{count - wrong} passed, {wrong} failed")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(soak(*map(int, sys.argv[1:])))
