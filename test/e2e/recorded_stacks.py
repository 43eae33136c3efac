"""Reads the stacks of a trace that has not wrapped, as they are stored: with offsets, not names."""

import itertools
from collections import defaultdict, namedtuple

from trace_file import kept_frames, payload_of, read_payload

NATIVE, PYTHON, OPERATOR, RANGE, SAMPLED, CUT = range(6)
MAKES_A_HOST_BLOCK, MAKES_ANOTHER, FIRST_NOTE = (1, 2), (3, 4), 16
FAILURE, TEXTS, FRAMES = 19, 29, 30

Call = namedtuple("Call", "kind name file number")
# `stack` has its innermost frame first.
Block = namedtuple("Block", "size stack is_host failed")


def origins(column):
    """The stack's id for each block in turn."""
    while column:
        yield from itertools.repeat(0, column.number())
        yield column.numbers("stack range")["stack"]
    yield from itertools.repeat(0)


class Tables:
    def __init__(self):
        self.texts, self.stacks = {0: None}, {0: ()}

    def read_texts(self, note):
        for number in itertools.takewhile(lambda _: note, itertools.count(note.number())):
            self.texts[number], _ = note.text(), note.number()

    def read_frames(self, note):
        for number in itertools.takewhile(lambda _: note, itertools.count(note.number())):
            distance, kind, name, file, value = (note.number() for _ in range(5))
            call = Call(kind, self.texts[name], self.texts[file], value)
            self.stacks[number] = (call, *self.stacks[distance and number - distance])


def section_blocks(tables, columns):
    ops, sizes, notes, stacks = columns[0], columns[3], columns[8], origins(columns[9])
    while ops:
        op = ops.number()
        if op in MAKES_A_HOST_BLOCK + MAKES_ANOTHER:
            yield Block(
                sizes.number(), tables.stacks[next(stacks)], op in MAKES_A_HOST_BLOCK, False
            )
        elif op >= FIRST_NOTE:
            note = notes.sized()
            if op == TEXTS:
                tables.read_texts(note)
            elif op == FRAMES:
                tables.read_frames(note)
            elif op == FAILURE:
                space, size, stack = note.numbers("space size stack").values()
                yield Block(size, tables.stacks[stack], space == 0, True)


def recorded_blocks(folder):
    tables = defaultdict(Tables)
    return [
        block
        for frame in kept_frames((folder / "trace.zst").read_bytes())
        for process, _, columns in read_payload(payload_of(frame))[2]
        for block in section_blocks(tables[process], columns)
    ]
