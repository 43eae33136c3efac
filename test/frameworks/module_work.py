"""Runs modules in many ways, and prints which phase and module certain tensors must have.

Each scenario is a forked process, which prints rows of bytes, phase and module. Most rows are about
a mark, which is a tensor with a size of its own. The arguments are a device and the scenarios.
"""

import functools
import gc
import json
import os
import sys
import threading
import traceback

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = sys.argv[1]
rows = []
lock = threading.Lock()


def mark(phase, module=None):
    with lock:
        size = 512 * (201 + 2 * len(rows))  # CUDA's allocator rounds up to 512
        rows.append([size, phase, module])
    torch.empty(size, dtype=torch.uint8, device=DEVICE)


def mark_in_backward(tensor, module):
    if tensor.grad_fn:
        tensor.grad_fn.register_hook(lambda *_: mark("backward", module))
    return tensor


def batch():
    return torch.ones(2, 3, device=DEVICE, requires_grad=True)


class Marked(nn.Module):
    """Its own operators allocate nothing. `phases` holds the phase of each call to come."""

    def __init__(self, name, *inner, phases=()):
        super().__init__()
        self.name, self.inner, self.phases = name, nn.ModuleList(inner), list(phases)

    def forward(self, x):
        phase = self.phases.pop(0) if self.phases else "forward"
        for module in self.inner:
            x = module(mark_in_backward(x.view(2, 3), self.name))
        mark(phase, self.name)
        return mark_in_backward(x.view(2, 3), self.name)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def nested():
    model = Marked("model", Marked("a", Marked("a.0"), Marked("a.1")), Marked("b"))
    model.inner[1].register_forward_hook(lambda *_: mark("forward", "b"))
    other = Marked("other")
    for _ in range(2):
        mark(None)
        mark_in_backward(other(model(batch())).sum(), None).backward()


def layers():
    """The rows come from hooks on a twin of the model, which runs on the meta device."""

    def build(device):
        shapes = [(128, 256), (256, 384), (384, 640)]
        model = nn.Sequential(*(nn.Linear(*shape, device=device) for shape in shapes))
        return model, torch.ones(7, 128, device=device, requires_grad=True)

    def note(tensor, phase, name):
        rows.append([tensor.numel() * 4, phase, name])

    twin, x = build("meta")
    for name, layer in twin.named_children():
        layer.register_forward_hook(lambda _, __, y, name=name: note(y, "forward", name))
        layer.register_full_backward_hook(lambda _, x, __, name=name: note(x[0], "backward", name))
        layer.weight.register_hook(lambda grad, name=name: note(grad, "backward", name))
    twin(x).backward(torch.empty(7, 640, device="meta"))

    model, x = build(DEVICE)
    gradient = torch.ones(7, 640, device=DEVICE)
    torch.autograd.grad(model(x), [x, *model.parameters()], gradient)


def loss():
    x = torch.ones(128 * 11, device=DEVICE, requires_grad=True)
    x.exp()
    rows.append([512 * 11, "forward", None])
    mark(None)


class Paused(torch.autograd.Function):
    @staticmethod
    def forward(context, x, name):
        context.module = name
        mark("forward", name)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        mark("backward", context.module)
        return gradient, None


def without_gradients():
    def forward(x):
        with torch.no_grad():
            mark("forward", "model")
        return Paused.apply(x, "model")

    model, teacher = Calls(forward), Marked("teacher", phases=["inference"] * 6)
    for mode in torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False):
        Paused.apply(model(batch()), None).sum().backward()
        with mode():
            mark(None)
            teacher(batch())
            with torch.no_grad():
                teacher(batch())


def checkpoints():
    def block(name):
        phases = ["forward", "recomputation"]
        return Marked(name, Marked(name + ".0", phases=phases), phases=phases)

    def run(name, reentrant):
        inner, phases = block(name), ["forward", "recomputation"]

        def function(x):
            phase = phases.pop(0)
            mark(phase, name + " caller" if reentrant or phase == "forward" else None)
            return inner(x).sin()

        Calls(lambda x: checkpoint(function, x, use_reentrant=reentrant))(batch()).sum().backward()
        assert not phases

    class Itself(Marked):
        def __init__(self):
            super().__init__("itself", phases=["forward", "recomputation"])
            self.forward = functools.partial(checkpoint, self.forward, use_reentrant=False)

        def forward(self, x):
            return super().forward(x).sin()

    Itself()(batch()).sum().backward()
    run("reentrant", True)
    run("other", False)
    checkpoint(block("outermost"), batch(), use_reentrant=True).sum().backward()


def optimizers():
    class Optimizer(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self, closure=None):
            if closure:
                with torch.enable_grad():
                    closure()
            for _ in range(2):
                mark("optimizer")
            teacher(batch())
            mark("optimizer")

    def closure():
        mark(None)
        model(batch()).sum().backward()
        with torch.no_grad():
            mark(None)

    model, optimizer = Marked("model"), Optimizer([batch()], {})
    teacher = Marked("teacher", phases=["inference"] * 2)
    optimizer.step()
    optimizer.step(closure)
    mark(None)


def backward_in_forward():
    inner = Marked("inner")

    def forward(x):
        mark_in_backward(x, None)
        inner(x).sum().backward()
        mark("forward", "outer")

    Calls(forward)(batch() * 2)


def failed_backward():
    model = Marked("model")
    y = model(batch())
    y.grad_fn.register_hook(lambda *_: 1 / 0)
    try:
        y.sum().backward()
    except ZeroDivisionError:
        mark(None)
        model(batch())


def generation():
    scope = {}
    text = "def generate(step):\n    for _ in range(2): step()"
    exec(compile(text, "/transformers/generation/utils.py", "exec"), scope)
    model = Marked("model", phases=["generation", "generation", "inference"])
    with torch.no_grad():
        scope["generate"](lambda: (model(batch()), mark("generation")))
        model(batch())


def threads():
    def forward(number):
        model = Marked(f"model {number}", Marked(f"layer {number}"))
        for _ in range(3):
            barrier.wait()
            results.append(model(batch()).sum())
            model(batch()).sum().backward()

    barrier, results = threading.Barrier(10), []
    workers = [threading.Thread(target=forward, args=(number,)) for number in range(10)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sum(results).backward()


def reused_addresses():
    addresses = []
    for number in range(20):
        model = Marked(f"model {number}", Marked(f"layer {number}"))
        addresses += [id(model), id(model.inner[0])]
        model(batch()).sum().backward()
        del model
        single = Marked(f"single {number}")
        single(batch()).sum().backward()
        del single
        gc.collect(0)
    assert len(set(addresses)) < len(addresses)


def made_for_one_call():
    def forward(x):
        loss = Marked("loss")
        del loss.inner  # like PyTorch's losses, it has no child for the probe to number
        loss.inner = ()
        return loss(x)

    model = Calls(forward)
    for _ in range(20):
        model(batch()).sum().backward()


def changed_class():
    model = Marked("model")
    model(batch())
    model.__class__ = type("Sharded", (Marked,), {})
    model(batch())


def compiled():
    """The mark breaks the graph. The other rows are about the graph's own results."""

    def graph_module(graph, _):
        return lambda *inputs: graph(*inputs)  # noqa: PLW0108 (Dynamo would skip its __call__)

    untraced_mark = torch.compiler.disable(mark)
    for size, backend in (13, "aot_eager"), (15, graph_module):
        name, x = f"model {size}", torch.ones(128 * size, device=DEVICE, requires_grad=True)
        model = Calls(lambda x, name=name: (untraced_mark("forward", name), x.sin())[1])
        torch.autograd.grad(torch.compile(model, backend=backend)(x), x, torch.ones_like(x))
        rows.extend([512 * size, phase, name] for phase in ["forward", "backward"])


def failure():
    try:
        Calls(lambda: (mark("forward", "model"), torch.empty(2**48, device=DEVICE)))()
    except RuntimeError:
        rows.append([2**50, "forward", "model"])


def main():
    torch.set_num_threads(1)
    for name in sys.argv[2:]:
        if not os.fork():
            try:
                globals()[name]()
                print(json.dumps(rows), flush=True)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.wait()[1] == 0, name
    os._exit(0)


main()
