"""Traces that the tests of figures, logs and exports share."""

import os
import sys

from harness import program, run
from oracle import Oracle, read_ledger

MIB = 1 << 20
STEPS = 14
ODD = os.fsdecode(b'=../<b>"a",;\n\x1b[31m\xff\xc3\xa9 7')
ODD_SHOWN = '=../<b>"a",;\\n\\x1b[31m\\xff\xe9 7'

# The odd text names its pool, its steps, its ranges, and the function and file that allocate.
ODD_PROGRAM = """
import ctypes, os, sys
api, odd = ctypes.CDLL(None), sys.argv[1]
def take(step):
    api.memtrace_pool_alloc(os.fsencode(odd), ctypes.c_void_p(4096 + step), ctypes.c_size_t(1000))
names = {"co_name": odd, "co_filename": odd}
if sys.version_info >= (3, 11):
    names["co_qualname"] = odd
take.__code__ = take.__code__.replace(**names)
for step in range(3):
    api.memtrace_step_begin(os.fsencode(odd))
    api.memtrace_range_push(b"outer")
    api.memtrace_range_push(os.fsencode(odd))
    take(step)
    api.memtrace_range_pop()
    if step < 2:
        api.memtrace_range_pop()
"""


def scripted(folder, *script, status=0, **variables):
    run([program("scripted_calls"), *script], folder, env=variables, status=status)


def random_run(factory):
    """The folder of a seeded random program's trace, and that program's own ledger."""
    folder = factory.mktemp("random")
    run([program("random_calls"), "ledger", 11, STEPS, 150], folder)
    return folder, read_ledger(folder / "ledger")


def odd_run(factory):
    folder = factory.mktemp("odd")
    script = folder / (ODD.replace("/", "") + ".py")
    script.write_text(ODD_PROGRAM)
    run([sys.executable, "-S", script, ODD], folder)
    return folder


def true_blocks(ledger, space, min_size=0):
    oracle = Oracle(ledger, min_size)
    blocks = oracle.blocks_of(space)
    oracle.classify(blocks)
    return blocks


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def are_plain(paths):
    """No name leaves its folder, hides, looks like an option or needs quotes."""
    parts = [part for path in paths for part in path.split("/")]
    return bool(parts) and all(
        part[0] not in ".-" and ".." not in part and all(c.isalnum() or c in "_-.+" for c in part)
        for part in parts
    )
