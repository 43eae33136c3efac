"""Scripts a framework's tensors through label_calls.c, and keeps its own ledger of their labels."""

import ctypes
import json
import mmap
import random
from ctypes import c_int64

LIBRARY = ctypes.CDLL(None)
BUCKET = 4  # a block with this role keeps its label
PARTS = {"phase": 0, "module": 0, "role": 0, "dtype": None, "shape": None}


def call(name, *numbers, **parts):
    label = PARTS | parts
    shape = label["shape"] or []
    LIBRARY[f"script_{name}"](
        *map(c_int64, [*numbers, label["phase"], label["module"], label["role"]]),
        label["dtype"] and label["dtype"].encode(),
        (c_int64 * len(shape))(*shape),
        c_int64(len(shape)),
    )


def describe(serial, outermost, path, name):
    LIBRARY.script_module(c_int64(serial), c_int64(outermost), path.encode(), name.encode())


def mapping(size):
    memory = mmap.mmap(-1, size)
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Model:
    """Random tensors of 12 modules. `peak` shares its entries with `live`, so it sees relabels."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.live, self.peak, self.peak_bytes, self.level = {}, [], 0, 0
        self.modules = {}
        for serial in range(1, 13):
            self.name(serial, f"first.{serial}")
        self.file, address = mapping(1 << 16)
        for _ in range(2):
            call("parameter", address, 1000, module=12, role=1)
            call("parameter", address + 1000, 24, module=12, role=1)
        self.mapped = [[12, 1024]]

    def name(self, serial, path):
        self.modules[serial] = [path if serial > 1 else "", f"Class{serial}", 1]
        describe(serial, 1, *self.modules[serial][:2])

    def parts(self):
        dice = self.dice
        shape = [dice.randint(0, 3) * 500 for _ in range(dice.randint(0, 3))]
        choices = [
            {"phase": dice.randint(1, 6)},
            {"module": dice.randint(1, 11)},
            {"role": dice.randint(1, 6)},
            {"shape": shape, "dtype": dice.choice(["float32", "bfloat16"])},
        ]
        return {
            key: value for part in choices if dice.random() < 0.6 for key, value in part.items()
        }

    def act(self, times):
        for _ in range(times):
            address, parts = self.dice.randint(1, 60) << 24, self.parts()
            if self.dice.random() < 0.02:
                self.name(self.dice.randint(2, 12), self.dice.choice(["a", "b.0"]))
            if self.dice.random() < 0.4:
                call("relabel", address, **parts)
                call("relabel", address + 8, **self.parts())
                if address in self.live and self.live[address]["role"] != BUCKET:
                    self.live[address].update(parts)
            elif address in self.live:
                LIBRARY.script_free(c_int64(address))
                self.level -= self.live.pop(address)["bytes"]
            else:
                self.allocate(address, self.dice.randint(16, 100_000), **parts)

    def allocate(self, address, size, **parts):
        call("tensor", address, size, **parts)
        self.live[address] = PARTS | parts | {"bytes": size}
        self.level += size
        if self.level > self.peak_bytes:
            self.peak, self.peak_bytes = list(self.live.values()), self.level

    def raise_peak(self):
        self.allocate(1 << 40, 1 << 23, shape=[2, 1 << 20], dtype="float32", module=3)
        LIBRARY.script_free(c_int64(1 << 40))
        self.level -= self.live.pop(1 << 40)["bytes"]

    def print(self):
        ledger = {"peak": self.peak, "modules": self.modules, "mapped": self.mapped}
        print(json.dumps(ledger), flush=True)
