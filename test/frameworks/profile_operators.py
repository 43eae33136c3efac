"""Trains and evaluates under PyTorch's ordered profiler, and prints each tensor's size with the
ranges that were open around it, outermost first. Just before that it does the same work with no
profiler, and earlier a profiler of all threads writes observed.json."""

import json
import os

import torch
from torch.autograd import profiler_legacy
from torch.profiler import record_function

torch.set_num_threads(1)
first = torch.ones(12345)

observer = (
    getattr(torch.profiler, "ExecutionTraceObserver", None) or torch.profiler.ExecutionGraphObserver
)()
observer.register_callback("observed.json")
observer.start()
torch.nn.functional.linear(torch.ones(2, 3), torch.ones(4, 3), torch.ones(4))
observer.stop()
observer.unregister_callback()


class Double(torch.autograd.Function):
    @staticmethod
    def forward(_context, inputs):
        return inputs + inputs

    @staticmethod
    def backward(_context, gradient):
        return gradient + gradient


def work():
    model = torch.nn.Sequential(torch.nn.Conv1d(3, 8, 3), torch.nn.ReLU(), torch.nn.Linear(30, 17))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        with record_function("forward"), record_function("größe"):
            loss = Double.apply(model(torch.randn(16, 3, 32))).pow(2).mean()
        loss.backward()
        optimizer.step()
    for mode in (torch.no_grad, torch.inference_mode):
        evaluation = record_function("evaluate")
        with mode(), evaluation:
            model(torch.randn(5, 3, 32))
    evaluation = record_function("evaluate")
    with torch.no_grad(), evaluation:
        torch.ops.aten.linear(torch.ones(7, 3), torch.ones(4, 3))  # dispatched with boxed arguments
    torch.ones(9, 2, requires_grad=True).t().reshape(-1).to(torch.float64).softmax(0)


work()
work()
with profiler_legacy.profile(profile_memory=True):
    work()

    tensors, ranges = [], []
    for event in torch.autograd._disable_profiler_legacy()[0]:
        if event.kind() == "push":
            ranges.append(event.name())
        elif event.kind() == "pop":
            ranges.pop()
        elif event.kind() == "memory_alloc" and event.cpu_memory_usage() > 0:
            tensors.append([event.cpu_memory_usage(), list(ranges)])
    print(json.dumps(tensors), flush=True)
    os._exit(0)
