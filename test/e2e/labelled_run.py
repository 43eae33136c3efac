"""A scripted training run with modules, shapes and roles, for the page and the exports."""

import json
from collections import Counter

from harness import run
from labels import SCRIPTED, script

ODD = '=<img src=x onerror=alert(1)></script>";\x1b'
ODD_SHOWN = ODD.replace("\x1b", "\\x1b")

PRELUDE = """
import itertools, math
PHASES = {"forward": 1, "backward": 2, "optimizer": 3, "inference": 4}
ROLES = {"parameters": 1, "gradients": 3, "optimizer": 5}
addresses, live, made, peak, names = itertools.count(1 << 32, 1 << 24), {}, [], [], {}
def module(serial, outermost, path, name, model):
    names[serial] = {"module": path, "class": name, "model": model, "outermost": outermost}
def publish():
    for serial, name in names.items():
        describe(serial, name["outermost"], name["module"], name["class"])
def new(role, phase, serial, *shape):
    global peak
    address, size = next(addresses), 4 * math.prod(shape)
    call("tensor", address, size, shape=list(shape), dtype="float32", module=serial,
         phase=PHASES.get(phase, 0))
    live[address] = {"role": role, "phase": phase, "shape": shape, "bytes": size}
    live[address] |= names.get(serial, {"module": None, "class": None, "model": None})
    made.append(live[address])
    if sum(t["bytes"] for t in live.values()) > sum(t["bytes"] for t in peak):
        peak = list(live.values())
    return address
def told(address):
    call("relabel", address, role=ROLES[live[address]["role"]])
    return address
def free(*tensors):
    for address in tensors:
        LIBRARY.script_free(c_int64(address))
        del live[address]
"""
# The names and the parameters become known only after the first activation has been freed.
TRAINING = f"""
module(1, 1, "", "Net", "Net"); module(2, 1, {ODD!r}, {ODD!r}, "Net")
module(3, 3, "", "Net", "Net #2"); module(4, 3, "head", "Conv1d", "Net #2")
blocks = range(5, 8)
for serial in blocks:
    module(serial, 1, f"body.layers.{{serial - 5}}.up", "Linear", "Net")
weights = [new("parameters", "setup", serial, 30, 20) for serial in (*blocks, 4)]
new("other", "setup", 0, 11)
file, address = mapping(1 << 16)
for step in range(3):
    LIBRARY.memtrace_step_begin(b"train")
    free(new("activations", "forward", 4, 7, 9))
    if not step:
        publish(), [told(weight) for weight in weights]
        call("parameter", address, 5000, module=4, role=1)
    saved = [new("activations", "forward", serial, 8 + step, 64, 30) for serial in blocks]
    saved += [new("activations", "forward", 2, 8, 100), new("activations", "forward", 1)]
    gradients = [told(new("gradients", "backward", serial, 30, 20)) for serial in blocks]
    free(*saved)
    if not step:
        [told(new("optimizer", "optimizer", serial, 2, 30, 20)) for serial in blocks]
    free(new("other", "optimizer", 0, 30, 21), *gradients)
call("failure", 1 << 40, shape=[1 << 19, 1 << 20], dtype="float16", phase=1, module=6)
print(json.dumps({{"made": made, "peak": peak}}))
"""
MAPPED_BYTES = 5000


def record(folder, text=TRAINING, **env):
    """Returns what the script printed: its own list of all tensors, and of those at the peak."""
    printed = run(script(PRELUDE + text), folder, env=SCRIPTED | env).stdout
    return json.loads(printed or "null")


def bytes_by(tensors, key):
    totals = Counter()
    for tensor in tensors:
        totals[key(tensor)] += tensor["bytes"]
    return totals
