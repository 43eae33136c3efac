"""What the report must say, worked out from a program's own ledger by the definitions alone.

It shares nothing with the analysis, not even its method: it keeps every block and every level, and
answers each question by looking through them all.
"""

import struct
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from itertools import accumulate

# The ledger of test/programs/random_calls.c.
Entry = namedtuple("Entry", "what space slot size")
ENTRY = struct.Struct("4Q")
MADE, FREED, REPLACED, FAILED, BEGAN, ENDED = range(1, 7)
SPACES = ["host", "pool:arena", "pool:late"]
KINDS = ["train", "train", "eval", "warm up"]

CLASSES = ["temporary", "persistent", "undecided"]
LISTED_FAILURES = 500
CDF_POINTS = 1000


@dataclass
class Block:
    size: int
    made: int  # positions in the ledger
    freed: int | None = None
    step: int | None = None
    verdict: str = ""

    def is_live_after(self, position):
        return self.made <= position and (self.freed is None or self.freed > position)


def read_ledger(path):
    """The whole entries, which is all of them unless the program was killed in a write."""
    data = path.read_bytes()
    whole = data[: len(data) - len(data) % ENTRY.size]
    return [Entry(*fields) for fields in ENTRY.iter_unpack(whole)]


def tally(blocks):
    return {"count": len(blocks), "bytes": sum(block.size for block in blocks)}


def of_class(blocks, verdict):
    return [block for block in blocks if block.verdict == verdict]


def cdf(blocks):
    counts = Counter(block.size for block in blocks)
    sizes = sorted(counts)
    return [list(point) for point in zip(sizes, accumulate(counts[s] for s in sizes), strict=True)]


class Oracle:
    """`steps` is a range, as in --steps. Without steps, time is the position in the ledger."""

    def __init__(self, ledger, min_size=0, steps=None):
        self.ledger, self.min_size, self.steps = ledger, min_size, steps
        self.begins = [at for at, entry in enumerate(ledger) if entry.what == BEGAN]
        self.step_at = []  # the step that is open after each entry
        begun, step = 0, None
        for entry in ledger:
            if entry.what == BEGAN:
                begun, step = begun + 1, begun
            elif entry.what == ENDED:
                step = None
            self.step_at.append(step)

    def covers(self, step):
        return self.steps is None or (step is not None and step in self.steps)

    def blocks_of(self, space):
        blocks, slots = [], {}
        for at, entry in enumerate(self.ledger):
            if entry.what in (FREED, REPLACED) and SPACES[entry.space] == space:
                slots.pop(entry.slot).freed = at
            if entry.what in (MADE, REPLACED) and SPACES[entry.space] == space:
                slots[entry.slot] = Block(entry.size, at, step=self.step_at[at])
                blocks.append(slots[entry.slot])
        return [block for block in blocks if block.size >= self.min_size]

    def classify(self, blocks):
        last = max((block.freed or block.made for block in blocks), default=None)
        for block in blocks:
            if self.begins:
                seen = sum(block.is_live_after(begin) for begin in self.begins)
                persistent = seen >= min(2, len(self.begins))
            else:
                persistent = 2 * ((block.freed or last) - block.made) >= last - blocks[0].made
            if persistent:
                block.verdict = "persistent"
            else:
                block.verdict = "undecided" if block.freed is None else "temporary"

    def levels_of(self, blocks):
        """The live bytes after each entry."""
        changes = [0] * len(self.ledger)
        for block in blocks:
            changes[block.made] += block.size
            if block.freed is not None:
                changes[block.freed] -= block.size
        return list(accumulate(changes))

    def peak_of(self, blocks, levels):
        instants = [at for at, step in enumerate(self.step_at) if self.covers(step)]
        at = max(instants, key=levels.__getitem__, default=None)  # max() gives the first
        if at is None or not levels[at]:
            return {"bytes": 0} | {f"{name}_bytes": 0 for name in CLASSES}
        live = [block for block in blocks if block.is_live_after(at)]
        split = {f"{name}_bytes": tally(of_class(live, name))["bytes"] for name in CLASSES}
        return {"bytes": levels[at], "step": self.step_at[at]} | split

    def steps_of(self, blocks, levels):
        made_in, levels_in = defaultdict(list), defaultdict(list)
        for block in blocks:
            made_in[block.step].append(block)
        for step, level in zip(self.step_at, levels, strict=True):
            levels_in[step].append(level)
        return [
            {
                "index": index,
                "kind": KINDS[self.ledger[begin].space],
                "begin_bytes": levels[begin],
                "peak_bytes": max(levels_in[index]),
                "floor_bytes": min(levels_in[index]),
                "allocations": tally(made_in[index]),
                "temporary": tally(of_class(made_in[index], "temporary")),
                "persistent": tally(of_class(made_in[index], "persistent")),
            }
            for index, begin in enumerate(self.begins)
            if self.covers(index)
        ]

    def failures_of(self, space, levels):
        return [
            {"bytes": entry.size, "step": self.step_at[at], "live_bytes": levels[at]}
            for at, entry in enumerate(self.ledger)
            if entry.what == FAILED
            and SPACES[entry.space] == space
            and self.covers(self.step_at[at])
        ]

    def space(self, name):
        blocks = self.blocks_of(name)
        self.classify(blocks)
        levels = self.levels_of(blocks)
        counted = [block for block in blocks if self.covers(block.step)]
        failures = self.failures_of(name, levels)
        count = len(failures)
        if count > LISTED_FAILURES:
            del failures[LISTED_FAILURES // 2 : -LISTED_FAILURES // 2]
        return {
            "peak": self.peak_of(blocks, levels),
            "allocations": tally(counted),
            **{verdict: tally(of_class(counted, verdict)) for verdict in CLASSES},
            "live_at_end": tally([block for block in counted if block.freed is None]),
            "cdf": {
                "all": cdf(counted),
                "temporary": cdf(of_class(counted, "temporary")),
                "persistent": cdf(of_class(counted, "persistent")),
            },
            "steps": self.steps_of(blocks, levels),
            "failure_count": count,
            "failures": failures,
        }

    def process(self):
        """The process's part of the JSON report, without times and with every CDF point."""
        used = {SPACES[entry.space] for entry in self.ledger if entry.what in (MADE, FAILED)}
        spaces = {name: self.space(name) for name in used | {"host"}}
        made = sum(space["allocations"]["count"] for space in spaces.values())
        live = sum(space["live_at_end"]["count"] for space in spaces.values())
        return {
            "events": made + (made - live),
            "step_count": len(self.begins),
            "step_source": "api" if self.begins else "none",
            "classes_guessed": not self.begins,
            "spaces": spaces,
        }


def assert_matches(reported, expected, path="process"):
    """Every figure that is expected is in the report, which may have more keys."""
    if ".cdf." in path and len(expected) > CDF_POINTS:
        assert 1 < len(reported) <= CDF_POINTS, path
        assert reported[-1] == expected[-1], path
        assert reported == sorted(reported), path
        assert set(map(tuple, reported)) <= set(map(tuple, expected)), path
    elif ".cdf." in path or not isinstance(expected, dict | list):
        assert reported == expected, f"{path}: reported {reported}, expected {expected}"
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert key in reported, f"{path} lacks {key}"
            assert_matches(reported[key], value, f"{path}.{key}")
    else:
        assert len(reported) == len(expected), f"{path}: {len(reported)}, not {len(expected)} items"
        for index, value in enumerate(expected):
            assert_matches(reported[index], value, f"{path}[{index}]")
