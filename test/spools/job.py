"""The job whose spool is stored. It works in two stages, and waits on its input after each.

The second stage frees blocks of the first, so a reader needs the journal to find them. Each
process writes down what it did in PID.ledger.
"""

import ctypes
import json
import mmap
import os
import sys
import threading
from ctypes import c_size_t, c_void_p

api = ctypes.CDLL(None)
pools = {}  # the sizes of the blocks that came, and negated those that went


def take(pool, address, size):
    api.memtrace_pool_alloc(pool.encode(), c_void_p(address), c_size_t(size))
    pools.setdefault(pool, []).append(size)


def give(pool, address, size):
    api.memtrace_pool_free(pool.encode(), c_void_p(address))
    pools[pool].append(-size)


def use_pool(pool, barrier):
    api.memtrace_range_push(b"both stages")
    for index in range(1, 700):
        take(pool, index << 12, index)
    barrier.wait()
    barrier.wait()
    for index in range(1, 700, 2):
        give(pool, index << 12, index)
        take(pool, (index << 12) + 8, 3 * index)
    barrier.wait()
    barrier.wait()


def weights():
    return bytearray(30_000_000)


def batch():
    return bytearray(20_000_000)


def pause(number):
    with open(f"{os.getpid()}.ledger", "w") as file:
        json.dump(pools, file)
    os.write(1, b"%d %d\n" % (number, os.getpid()))
    os.read(0, 1)


def main():
    is_parent = os.fork() != 0
    barrier = threading.Barrier(3)
    for pool in "ab":
        threading.Thread(target=use_pool, args=(pool, barrier)).start()
    api.memtrace_step_begin(None)
    kept, shared = [weights()], mmap.mmap(-1, 3 << 20)
    if is_parent:
        os.system(sys.argv[1])
    barrier.wait()
    api.memtrace_step_begin(None)
    pause(1)

    barrier.wait()
    barrier.wait()
    api.memtrace_step_begin(b"eval")
    kept.append(batch())
    del kept[0]
    shared.close()
    if is_parent:
        os.system(sys.argv[2])
    pause(2)


main()
