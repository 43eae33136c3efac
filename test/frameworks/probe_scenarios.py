"""probe_scenarios.py NAME...: trains small models, and prints what their tensors are and what the
program could observe."""

import copy
import gc
import io
import os
import signal
import sys
import threading
import time
import types
import warnings
import weakref
from functools import partial

import torch
from probe_truth import BUCKET, GRADIENT, KV_CACHE, PARAMETER, STATE, Net, main, scenario, size
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

# The first optimizer imports a great deal, which the children can share.
torch.optim.Adam([torch.zeros(0)])
BATCH = torch.tensor([1, 2, 3, 4])


def adam(model):
    return torch.optim.Adam([p for p in model.parameters() if p.requires_grad])


def train(truth, model, **options):
    optimizer = adam(model)
    truth.train(model, optimizer, **options)
    truth.everything(model, optimizer)


# ---- Roles and names


@scenario
def tied_and_frozen(truth):
    train(truth, Net(), steps=20)


@scenario
def several_models(truth):
    class Teacher(Net):
        pass

    class Idle(Net):
        pass

    teacher, student, others = Teacher(), Net(), {"kept": [Idle()]}
    train(truth, student, call=lambda x: student(x) - teacher(x).detach())
    truth.everything(teacher)
    truth.everything(others["kept"][0])


@scenario
def one_model_after_another(truth):
    for index in range(4):
        train(truth, type(f"Fold{index}", (Net,), {})())


@scenario
def called_by_a_method(truth):
    """As under Lightning, only the model's children are called."""
    model = Net()
    train(truth, model, call=model.forward)


@scenario
def wrapped_later(truth):
    inner = Net()
    inner(BATCH)
    inner.blocks[1] = nn.Sequential(nn.Tanh(), nn.Linear(24, 24))
    train(truth, nn.Sequential(inner, nn.Linear(11, 2)))
    truth.modules.append("Net:blocks.1 ReLU")


@scenario
def converted_later(truth):
    model = Net()
    truth.train(model, torch.optim.SGD(model.parameters(), 0.1), steps=5)
    truth.weights(model)
    truth.bytes["2 Net:unused"] -= size(model.unused.num_batches_tracked)
    train(truth, model.bfloat16(), steps=1)


@scenario
def lazy(truth):
    train(truth, nn.Sequential(nn.Embedding(11, 3), nn.LazyLinear(5)))


@scenario
def accumulated_with_autocast_and_checkpoints(truth):
    model = Net()
    optimizer = adam(model)
    for _ in range(3):
        for _ in range(2):
            with torch.autocast("cpu"):
                loss = checkpoint(model.blocks, model.embed(BATCH), use_reentrant=True).sum()
            loss.backward()
        truth.gradients(model)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    truth.everything(model, optimizer)


@scenario
def without_an_optimizer(truth):
    model = Net()
    for _ in range(6):
        model(BATCH).sum().backward()
        truth.gradients(model)
        model.zero_grad(set_to_none=True)
    truth.everything(model)


@scenario
def without_a_module(truth):
    weight = torch.ones(9, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.1, momentum=0.9)
    for _ in range(7):
        weight.square().sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    for role, count in (PARAMETER, 1), (GRADIENT, 7), (STATE, 1):
        truth.add(role, None, None, count * size(weight))


@scenario
def changes_between_surveys(truth):
    """Surveys follow the 8th and the 16th pass."""
    model = Net()
    optimizer = adam(model)
    truth.train(model, optimizer, steps=10)
    state = optimizer.state[model.embed.weight]
    state["late"] = torch.ones(30)
    truth.train(model, optimizer, steps=2)
    truth.add(STATE, model, "embed", size(state["late"]))
    state["late"] = torch.ones(40)
    truth.train(model, optimizer, steps=2)

    model(BATCH).sum().backward()
    truth.add(GRADIENT, model, "embed", size(model.embed.weight.grad))
    model.embed.weight.grad = model.embed.weight.grad * 2
    optimizer.step()
    truth.gradients(model)
    truth.everything(model, optimizer)


@scenario
def quantized_state(truth):
    """The state is new in each step, and lies within a tensor subclass, as torchao's does."""

    class Quantized(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments):
            truth.seen.append("dispatched")

    class EightBit(torch.optim.Optimizer):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                moment = torch.Tensor._make_wrapper_subclass(Quantized, parameter.shape)
                moment.codes = torch.zeros(parameter.shape, dtype=torch.uint8)
                self.state[parameter] = {"moment": moment, "scales": [torch.ones(3)]}
                truth.add(STATE, model, "", parameter.numel() + 12)

    model = nn.Embedding(11, 7)
    truth.train(model, EightBit(model.parameters(), {}), steps=6)
    truth.everything(model)


@scenario
def flat_parameters(truth):
    model, flat = nn.Sequential(nn.Embedding(11, 2), nn.Linear(2, 2, bias=False)), torch.ones(26)
    model[0].weight.data, model[1].weight.data = flat[4:].view(11, 2), flat[:4].view(2, 2)
    model(BATCH)
    truth.names(model)
    truth.add(PARAMETER, model, "0", size(flat))


@scenario
def killed_in_the_first_forward(truth):
    model = Net()
    truth.everything(model)
    truth.publish()
    model.frozen.forward = lambda x: os.kill(os.getpid(), signal.SIGKILL)
    model(BATCH)


@scenario
def out_of_memory_in_the_first_update(truth):
    class Greedy(torch.optim.Optimizer):
        def step(self):
            self.state[model.head.weight]["first"] = torch.ones(50)
            torch.empty(2**60, dtype=torch.uint8)

    model = Net()
    optimizer = Greedy(model.parameters(), {})
    try:
        truth.train(model, optimizer)
    except RuntimeError:
        truth.gradients(model)
        truth.everything(model, optimizer)


@scenario
def killed_in_the_first_update(truth):
    class Killed(torch.optim.Optimizer):
        def step(self):
            self.state[model.head.weight]["first"] = torch.ones(50)
            torch.ones(60)
            truth.gradients(model)
            truth.everything(model, self)
            truth.publish()
            os.kill(os.getpid(), signal.SIGKILL)

    model = Net()
    truth.train(model, Killed(model.parameters(), {}))


@scenario
def resumed_and_killed(truth):
    """The optimizer is only an attribute, and has its state before it has made a step."""
    model = Net()
    trainer = types.SimpleNamespace(wrapper=types.SimpleNamespace(optimizer=adam(model)))
    trainer.wrapper.optimizer.state[model.embed.weight]["loaded"] = torch.ones(50)
    truth.everything(model, trainer.wrapper.optimizer)
    truth.publish()
    model.frozen.forward = lambda x: os.kill(os.getpid(), signal.SIGKILL)
    model(BATCH)


@scenario
def cache_in_tuples(truth):
    class Decoder(nn.Module):
        def forward(self, cache):
            return {"past_key_values": (tuple(torch.cat([old, BATCH]) for old in cache[0]),)}

    sys.modules["transformers"] = types.ModuleType("transformers")
    model, output = Decoder(), {"past_key_values": ((BATCH.new(), BATCH.new()),)}
    with torch.no_grad():
        for _ in range(5):
            output = model(output["past_key_values"])
            truth.add(KV_CACHE, model, "", sum(map(size, output["past_key_values"][0])))
            BATCH.argmax()
    truth.names(model)


@scenario
def generation(truth):
    """The last layer runs out of memory in the last token."""
    from transformers import DynamicCache, GPT2Config, GPT2LMHeadModel

    def count(module, arguments, output):
        layer = cache.layers[module.layer_idx]
        truth.add(KV_CACHE, model, paths[module], size(layer.keys) + size(layer.values))
        if layer.keys.shape[2] == 9 and module.layer_idx == 1:
            torch.empty(2**60, dtype=torch.uint8)

    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=11, n_positions=16, n_embd=8, n_layer=2, n_head=2)
    )
    cache = DynamicCache()
    paths = {module: path for path, module in model.eval().named_modules()}
    for block in model.transformer.h:
        block.attn.register_forward_hook(count)
    try:
        model.generate(BATCH[None], past_key_values=cache, max_new_tokens=10, pad_token_id=0)
    except RuntimeError:
        truth.everything(model)


def join_a_group():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)


@scenario
def ddp(truth):
    join_a_group()
    inner = Net()
    del inner.unused
    model = nn.parallel.DistributedDataParallel(inner)
    train(truth, model)
    # DDP makes its buckets again after the first step.
    truth.add(BUCKET, None, None, 2 * sum(size(p) for p in inner.parameters() if p.requires_grad))


@scenario
def ddp_with_bucket_views(truth):
    join_a_group()
    model = nn.parallel.DistributedDataParallel(nn.Embedding(11, 8), gradient_as_bucket_view=True)
    train(truth, model)
    truth.add(BUCKET, None, None, 2 * size(model.module.weight))
    del truth.bytes[f"{GRADIENT} DistributedDataParallel:module"]


@scenario
def mapped(truth):
    model = nn.Embedding(11, 8)
    with open("weights", "wb") as file:
        file.write(bytes(4096))
    model.weight.data = torch.from_file("weights", size=1024)[100:188].view(11, 8)
    model(BATCH)
    torch.ones(1 << 20)  # a peak while the file is mapped
    sys.last_value = RunsDuringExit()  # Python drops this at exit, while torch is still whole.


class RunsDuringExit(nn.Module):
    def forward(self):
        return torch.empty(1)

    def __del__(self):
        self()
        os.write(2, b"finalized\n")


@scenario
def many_modules(truth):
    """Every step has a module of a new class, which asks for another survey."""
    model = nn.Sequential(nn.Embedding(11, 2), nn.Identity())
    shared = vars(nn.Identity())
    for index in range(100_000):
        model[1]._modules[str(index)] = module = nn.Identity.__new__(nn.Identity)
        module.__dict__ = shared
    classes = [type(f"New{index}", (nn.Tanh,), {}) for index in range(300)]
    optimizer, start = adam(model[0]), time.process_time()
    for new in classes:
        truth.train(model[0], optimizer, 1, lambda x, new=new: new()(model(x)))
    truth.seen = [time.process_time() - start]


@scenario
def unknown_pytorch(truth):
    del torch._C.StorageBase
    model = Net()
    truth.train(model, adam(model))


# ---- Invisibility


@scenario
def objects_are_unchanged(truth):
    model = Net()
    optimizer, modules = adam(model), set(sys.modules)
    truth.train(model, optimizer)
    objects = [optimizer, *model.modules(), *model.parameters(), *model.buffers()]
    saved = io.BytesIO()
    torch.save([copy.deepcopy(model), model], saved)
    truth.seen += [[sys.getrefcount(each), sorted(vars(each))] for each in objects]
    truth.seen += [len(saved.getvalue()), torch.rand(1).item(), gc.isenabled()]
    truth.seen += [sorted(set(sys.modules) - modules)]
    truth.seen += [weakref.getweakrefcount(parameter) for parameter in model.parameters()]
    truth.everything(model, optimizer)

    gc.disable()
    survivor = weakref.ref(model.blocks)
    del model, optimizer, objects
    truth.seen.append(survivor() is None)


@scenario
def none_of_the_programs_code_runs(truth):
    calls = []

    class Watched:
        def __getattribute__(self, name):
            calls.append(name)
            return super().__getattribute__(name)

        def __hash__(self):
            calls.append("hash")
            return 1

    class Weight(nn.Parameter):
        @classmethod
        def __torch_function__(cls, function, classes, args=(), kwargs=None):
            calls.append(function.__name__)
            with torch._C.DisableTorchFunction():
                return function(*args, **kwargs or {})

        def data_ptr(self):
            calls.append("data_ptr")

    class Model(Watched, Net):
        pass

    model, _bystander = Model(), Watched()
    model.blocks[0].bias = Weight(torch.zeros(24))
    model.unused._parameters["bias"] = model.unused.weight * 2  # its .grad would warn
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model(BATCH).sum().backward()
    truth.seen += [*calls, len(caught)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        truth.gradients(model)
    truth.everything(model)


@scenario
def modes_see_nothing(truth):
    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, classes, args=(), kwargs=None):
            truth.seen.append(function.__name__)
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, classes, args=(), kwargs=None):
            truth.seen.append(str(function))
            return function(*args, **kwargs or {})

    model = Net()
    optimizer = adam(model)
    for mode in Functions, Operators:
        with mode():
            truth.train(model, optimizer, steps=1)
    truth.everything(model, optimizer)


@scenario
def jit_trace_sees_nothing(truth):
    model = Net()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        graph = torch.jit.trace(model, BATCH, check_trace=False).inlined_graph
    truth.seen += [node.kind() for node in graph.nodes()]
    train(truth, model)


@scenario
def debuggers_see_nothing(truth):
    def trace(frame, event, argument):
        events.append((frame.f_code.co_name, frame.f_lineno, event))
        return trace

    model, events = Net(), []
    optimizer = adam(model)
    gc.disable()
    sys.addaudithook(lambda event, arguments: events.append((event,)))
    sys.setprofile(trace)
    sys.settrace(trace)
    truth.train(model, optimizer, steps=1)
    sys.settrace(None)
    sys.setprofile(None)
    truth.seen += [*events]
    truth.everything(model, optimizer)


@scenario
def exceptions_and_signals_arrive(truth):
    """The signal is raised from C right after the allocation that requests the probe."""
    model = Net()
    calls = [partial(torch.ones, 1), partial(signal.raise_signal, signal.SIGINT)]
    model.embed.forward = lambda x: list(map(partial.__call__, calls))
    try:
        raise KeyError("outer")
    except KeyError:
        try:
            model(BATCH)
        except KeyboardInterrupt as interrupt:
            truth.seen.append(repr(interrupt.__context__))
        truth.seen.append(repr(sys.exc_info()[1]))
    del model.embed.forward
    train(truth, model)


@scenario
def signals_wait_for_the_probe(truth):
    """A handler that ran within the probe would find the collector off, and lose its exception."""
    model, collector_states = Net(), set()
    for index in range(2000):
        model.register_buffer(f"buffer{index}", torch.ones(1))
    signal.signal(signal.SIGALRM, lambda *_: collector_states.add(gc.isenabled()))
    signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
    model(BATCH)
    while not collector_states:
        signal.pause()
    signal.setitimer(signal.ITIMER_REAL, 0)
    truth.seen += sorted(collector_states)
    truth.everything(model)


@scenario
def forked_workers(truth):
    """The workers run a module too, so each has a probe of its own."""
    model, transform = Net(), nn.ConstantPad1d(1, 0)
    model(BATCH)
    loader = torch.utils.data.DataLoader(
        [BATCH] * 4,
        num_workers=2,
        multiprocessing_context="fork",
        collate_fn=lambda rows: transform(rows[0]).tolist(),
    )
    batches = iter(loader)
    train(truth, model, steps=4, call=lambda x: model(torch.tensor(next(batches))))


@scenario
def threads_train(truth):
    """The main thread keeps running bytecode, so the probe runs while the others train."""
    models = [Net(), Net()]
    losses = [[], []]

    def work(model, losses):
        optimizer = adam(model)
        for _ in range(30):
            loss = model(BATCH).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            losses.append(loss.item().hex())

    threads = [
        threading.Thread(target=work, args=pair) for pair in zip(models, losses, strict=True)
    ]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        time.sleep(0.001)
    truth.seen += losses
    for model in models:
        truth.everything(model)


@scenario
def compiled(truth):
    from torch._dynamo.utils import counters

    def backend(graph, inputs):
        truth.seen.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    train(truth, torch.compile(Net(), backend=backend), steps=5)
    truth.seen += [counters["frames"], counters["stats"], counters["graph_break"]]


@scenario
def fsdp(truth):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    model = nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 6, bias=False))
    mesh = init_device_mesh("cpu", (2,))
    for module in model[1], model:
        fully_shard(module, mesh=mesh)
    train(truth, model)
    truth.seen.clear()  # the other rank's shards are uninitialised memory


main()
