"""Runs each kind of training loop in a process of its own, and prints their names in order.

Every loop has 6 iterations, and makes a tensor of 1000 + N bytes at the start of iteration N.
"""

import contextlib
import ctypes
import json
import os
import threading

import torch
from torch.profiler import record_function

torch.set_num_threads(1)
loops = []


def loop(function):
    loops.append(function)


def iterations(start=0, stop=6):
    for index in range(start, stop):
        torch.empty(1000 + index, dtype=torch.uint8)
        yield index


def make(kind=torch.optim.SGD):
    return kind([torch.ones(3, requires_grad=True)], lr=0.01)


def backward(optimizer):
    loss = optimizer.param_groups[0]["params"][0].pow(2).sum()
    loss.backward()
    return loss


def train(*optimizers):
    for optimizer in optimizers:
        backward(optimizer)
        optimizer.step()


class Subclass(torch.optim.SGD):
    def step(self):
        super().step()


class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {})
        self.inner = [torch.optim.Adam(parameters, lr), torch.optim.SGD(parameters, lr)]

    def step(self):
        for optimizer in self.inner:
            optimizer.step()


@loop
def one():
    optimizer = make()
    for _ in iterations():
        train(optimizer)


@loop
def three_of_one_class():
    optimizers = [make(), make(), make()]
    for _ in iterations():
        train(*optimizers)


@loop
def second_now_and_then():
    critic, generator = make(), make()
    for index in iterations():
        train(critic)
        if index % 3 == 0:
            train(generator)


@loop
def one_after_another():
    first, second, third = make(), make(), make()
    for _ in iterations(0, 3):
        train(first)
    for _ in iterations(3, 6):
        train(second, third)


@loop
def nested():
    _hooks_the_base_class, optimizers = make(), [make(Subclass), make(Wrapper)]
    for _ in iterations():
        train(*optimizers)


@loop
def scheduled():
    optimizers = [make(), make()]
    schedulers = [torch.optim.lr_scheduler.StepLR(optimizer, 1) for optimizer in optimizers]
    for _ in iterations():
        train(*optimizers)
        for scheduler in schedulers:
            scheduler.step()


@loop
def closure():
    optimizer = make(torch.optim.LBFGS)
    for _ in iterations():
        optimizer.step(lambda: backward(optimizer))


@loop
def failing():
    optimizer = make()
    for _ in iterations():
        with contextlib.suppress(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)


@loop
def marked():
    """It marks two steps of its own, which are what MEMTRACE_MAX_STEPS then counts."""
    optimizer = make()
    for index in iterations():
        if index % 3 == 0:
            ctypes.CDLL(None).memtrace_step_begin(None)
        train(optimizer)


@loop
def unruly_ranges():
    """Tensors of 2000 + N bytes show which ranges are open."""

    def suspended(name):
        with record_function(name):
            yield

    one_thread, two_threads = suspended("early"), suspended("strays")
    next(one_thread)
    with record_function("late"):
        torch.empty(2000, dtype=torch.uint8)
        one_thread.close()
    torch.empty(2001, dtype=torch.uint8)

    next(two_threads)
    thread = threading.Thread(target=two_threads.close)
    thread.start()
    thread.join()
    with record_function("next"):
        torch.empty(2002, dtype=torch.uint8)

    optimizer = make()
    for _ in iterations():
        with contextlib.ExitStack() as stack:
            for _ in range(40):
                stack.enter_context(record_function("deep"))
            train(optimizer)
    torch.empty(2003, dtype=torch.uint8)


make()  # newer releases import much at this point
for function in loops:
    child = os.fork()
    if not child:
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
print(json.dumps([function.__name__ for function in loops]))
