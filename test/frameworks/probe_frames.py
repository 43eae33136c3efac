"""Makes blocks in pool:probe from many kinds of frame, and prints what sys._getframe() says.

The output maps each scene to its blocks' sizes and frames. It runs on Python 3.9 and later.
"""

import argparse
import asyncio
import contextlib
import ctypes
import gc
import itertools
import json
import os
import sys
import threading

REPEATS = int(os.environ.get("REPEATS", "1"))

sizes = itertools.count(1)
scenes = {}
notes = []

# A call through CDLL releases the GIL, and one through PyDLL keeps it.
releasing, keeping = ctypes.CDLL(None).memtrace_pool_alloc, ctypes.PyDLL(None).memtrace_pool_alloc
releasing.argtypes = keeping.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t]


def note(frame):
    size, frames = next(sizes), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([name, code.co_filename, frame.f_lineno or 0])
        frame = frame.f_back
    notes.append([size, frames])
    return b"probe", size << 20, size


def probe(*_):
    allocate = keeping if len(notes) % 2 else releasing
    for _ in range(REPEATS):
        allocate(*note(sys._getframe()))


def take_many_frames(depth):
    """A thread that has taken many frames begins to recall whole stacks."""
    if depth:
        take_many_frames(depth - 1)
    for _ in range(0 if depth else 100):
        releasing(b"warm-up", next(sizes) << 20, 1)


def scene(function):
    notes.clear()
    function()
    scenes[function.__name__] = list(notes)


def run_source(source, path):
    exec(compile(source, path, "exec"), {"probe": probe})


if REPEATS > 1:
    take_many_frames(200)


@scene
def calls():
    class Layer:
        def __init__(self):
            probe()

        @property
        def width(self):
            return [probe() for _ in range(2)]

        def __getitem__(self, depth):
            return self[depth - 1] if depth else sorted([1, 2], key=lambda _: probe() or 0)

    # Once these are hot, Python runs them without a native call, or beneath a frame of its own.
    for _ in range(40):
        assert Layer().width and Layer()[3]
    Layer()[120]


@scene
def generators():
    def inner():
        try:
            yield probe()
        finally:
            probe()

    def outer():
        yield from inner()
        yield probe()

    def nested(depth):
        yield from nested(depth - 1) if depth else outer()

    for _ in range(20):
        for _ in outer():
            probe()
    for suspended in (outer(), nested(4)):
        next(suspended)
        with contextlib.suppress(KeyError):
            suspended.throw(KeyError())
    next(outer())


@scene
def coroutines():
    async def items():
        yield probe()

    async def task():
        await asyncio.sleep(0)
        async for _ in items():
            probe()

    async def both():
        await asyncio.gather(task(), task())

    asyncio.run(both())


@scene
def names():
    for name in ("größe", "大小", "𠀀x"):
        run_source(f"def {name}(): probe()\n{name}()", f'/{name} 🙂/it\'s "x".py')
    run_source("probe()", "/café.py")
    run_source("probe()", os.fsdecode(b"/undecodable-\xff.py"))
    run_source("probe()", "<string>")
    run_source("probe()", "no/such/file.py")

    class Text(str):
        pass

    exec(compile("probe()", "/a.py", "exec").replace(co_filename=Text("/subclass.py")))


@scene
def distant_lines():
    filler = "x = [" + "probe, " * 400 + "]\n"
    run_source("probe(" + "\n" * 700 + "probe())\n" + filler + "\n" * 70000 + "probe()", "/far.py")


@scene
def reused_code():
    """Each is freed before the next is made, at the same few addresses and instructions."""
    for index in range(300):
        space = {"probe": probe}
        source = "\n" * (index % 7) + f"def f{index % 5}(): probe()"
        exec(compile(source, f"/made{index % 3}.py", "exec"), space)
        space.pop(f"f{index % 5}")()


@scene
def collections():
    """Before 3.12 the collector also runs while a frame is being built."""

    def closure(a, b):
        yield lambda: (a, b)

    class Dying:
        def __del__(self):
            probe()

    def drops_a_local():
        _local = Dying()

    kept, threshold = [], gc.get_threshold()
    gc.callbacks.append(probe)
    gc.set_threshold(1)
    for index in range(50):
        kept.append(closure(index, []))
        drops_a_local()
    gc.set_threshold(*threshold)
    gc.callbacks.remove(probe)


@scene
def other_peoples_code():
    sys.setprofile(probe)
    parser = argparse.ArgumentParser(prog="x")
    parser.add_argument("--size", type=int)
    parser.parse_args(["--size", "3"])
    sys.setprofile(None)


@scene
def threads():
    def work(depth):
        for _ in range(3):
            work(depth - 1) if depth else probe()

    workers = [threading.Thread(target=work, args=[depth]) for depth in (2, 3, 4, 4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


@scene
def forked():
    """The child must name anew what its parent has named."""
    reader, writer = os.pipe()
    child = None
    for is_second in (False, True):
        if is_second:
            child = os.fork()
        if child:
            list(itertools.islice(sizes, REPEATS))  # the child takes these
        probe()
    if child == 0:
        os.write(writer, json.dumps(notes[-1]).encode())
        os._exit(0)
    os.waitpid(child, 0)
    notes.append(json.loads(os.read(reader, 1 << 16)))


print(json.dumps(scenes))
