"""turn_taker.py STEPS SCRIPT [ARGUMENT...]: runs a training script, STEPS steps at a time.

After each turn it prints the turn's time, and waits for a line of input. The input's end ends it.
"""

import functools
import itertools
import os
import runpy
import sys
import time


def turn_ender(steps):
    counter, start = itertools.count(1), time.perf_counter()

    def at_step(*_, **__):
        nonlocal start
        if next(counter) % steps == 0:
            print(f"turn_seconds={time.perf_counter() - start}", flush=True)
            if not sys.stdin.readline():
                os._exit(0)  # a peer's export is not what is measured
            start = time.perf_counter()

    return at_step


def main():
    steps, *sys.argv = sys.argv[1:]
    at_step = turn_ender(int(steps))
    if os.path.basename(sys.argv[0]).startswith("keras"):
        import keras

        callback = keras.callbacks.LambdaCallback(on_train_batch_begin=at_step)
        keras.Model.fit = functools.partialmethod(keras.Model.fit, callbacks=[callback])
    else:
        from torch.optim import Optimizer

        # Each script calls it once a step, and PyTorch 1 has no hook for steps.
        zero_grad = Optimizer.zero_grad
        Optimizer.zero_grad = lambda optimizer: at_step() or zero_grad(optimizer)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
