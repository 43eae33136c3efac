"""Scripts for test/programs/scripted_sites.c, and what each line must come to."""

import random
import re
from collections import Counter, defaultdict

from harness import ROOT

SOURCE = ROOT / "test/programs/scripted_sites.c"
LINES = {
    mark[1]: number
    for number, row in enumerate(SOURCE.read_text().splitlines(), 1)
    if (mark := re.search(r"; +/\* (.*) \*/$", row))
}
# The marked lines on each site's stack, innermost first.
STACKS = {
    0: ["site 0", "call of make"],
    1: ["site 1", "call of site 1", "call of make"],
    2: ["site 2", "call of site 2", "call of make"],
    3: ["site 2", "call of site 3", "call of make"],
    4: ["site 4", "recursion", "call of make"],
    5: ["site 5", "call of make"],
    "realloc": ["realloc"],
}


def random_script(seed, count=400, sizes=(4096, 60000), steps=True):
    """It rises to its peak, and then frees about half."""
    dice = random.Random(seed)
    script, live = [], []
    for slot in range(count):
        size = dice.randint(*sizes)
        roll = dice.random()
        if steps and slot % (count // 8) == 5:
            script.append(("s",))
        if live and roll < (0.3 if slot < count * 0.6 else 0.7):
            script.append(("f", live.pop(dice.randrange(len(live)))))
        elif live and roll > 0.95:
            script.append(("r", dice.choice(live), size))
        else:
            script.append(("m", dice.randrange(6), slot, size))
            live.append(slot)
    return script


def text_of(script):
    return "".join(" ".join(map(str, command)) + "\n" for command in script)


class Expected:
    """Figures by line number: `own` of the line that made a block, `whole` with its calls."""

    def __init__(self, script, min_size=0, steps=None):
        self.own, self.whole = defaultdict(Counter), defaultdict(Counter)
        self.live, self.level, self.peak, self.holders = {}, 0, -1, {}
        step = -1
        for command, *numbers in script:
            step += command == "s"
            in_scope = steps is None or step in steps
            if command in "fr" and numbers[0] in self.live:
                self.free(numbers[0])
            if command in "mr" and numbers[-1] >= min_size:
                self.make(numbers[0] if command == "m" else "realloc", *numbers[-2:], in_scope)
            if in_scope and self.level > self.peak:
                self.peak, self.holders = self.level, self.live.copy()
        for lines, size, _ in self.holders.values():
            for figures in self.figures_of(lines):
                figures["at_peak"] += size

    def figures_of(self, lines):
        return [self.own[lines[0]], *(self.whole[line] for line in lines)]

    def make(self, site, slot, size, in_scope):
        lines = [LINES[mark] for mark in STACKS[site]]
        self.live[slot] = lines, size, in_scope
        self.level += size
        for figures in self.figures_of(lines) if in_scope else []:
            figures.update(count=1, bytes=size, live=size)
            figures["increment"] = max(figures["increment"], figures["live"])
            figures["level"] = max(figures["level"], self.level)

    def free(self, slot):
        lines, size, in_scope = self.live.pop(slot)
        self.level -= size
        for figures in self.figures_of(lines) if in_scope else []:
            figures["live"] -= size

    def column(self, name):
        return {line: figures[name] for line, figures in self.own.items() if figures[name]}


def column(rows, name):
    """The same of a report's rows."""
    result = Counter()
    for row in rows:
        result[row["line"]] += row["allocations"].get(name, row["at_peak_bytes"])
    return {line: value for line, value in result.items() if value}


def assert_adds_up(space):
    for rows in [space["sites"], *space.get("by", {}).values()]:
        held = [row["at_peak_bytes"] for row in rows]
        assert sum(held) == space["peak"]["bytes"]
        assert held == sorted(held, reverse=True)
        for name, total in space["allocations"].items():
            assert sum(row["allocations"][name] for row in rows) == total
