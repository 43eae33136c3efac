"""Runs each kind of work often enough to warm it up, and then within a marked step of its name."""

import ctypes
import gc
import os
import threading

import torch
from torch.profiler import record_function

ROUNDS = 5

memtrace = ctypes.CDLL(None)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
optimizer = torch.optim.Adam(model.parameters())


class FunctionWithALongName(torch.autograd.Function):
    @staticmethod
    def forward(_context, inputs):
        return inputs * 2

    @staticmethod
    def backward(_context, gradient):
        return gradient * 2


def training():
    optimizer.zero_grad()
    model(torch.ones(3, 8)).sum().backward()
    optimizer.step()


def custom_function():
    FunctionWithALongName.apply(torch.ones(3, requires_grad=True)).sum().backward()


def ranges():
    with record_function("a name that is too long to lie within its string"):
        torch.ones(3)


def measure(work):
    for _ in range(4 * ROUNDS):
        work()
    memtrace.memtrace_step_begin(work.__name__.encode())
    for _ in range(ROUNDS):
        work()
    memtrace.memtrace_step_end()


gc.disable()
measure(training)
measure(custom_function)
measure(ranges)
with torch.autograd.profiler.profile():
    training()
thread = threading.Thread(target=measure, args=[training])
thread.start()
thread.join()
measure(training)
os._exit(0)
