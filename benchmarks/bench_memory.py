"""Resident memory over 100,000 training steps, or as many as are given.

Each case has a process of its own. Caches fill in the first half, and the second shows
whether anything still grows. With new shapes, no batch size returns while it is cached.
"""

import itertools
import json
import resource
import subprocess
import sys
from functools import partial, reduce

import numpy as np
from timing import table

import opwright as ow

STEPS = 100_000
FLAT = 2.0  # megabytes over the second half; a leak of 42 bytes a step is more
# Whether a step is compiled, how many batch sizes there are, and the steps with each.
CASES = {
    "eager": (False, 1, 1),
    "eager, new shapes": (False, 1000, 10),
    "compiled": (True, 1, 1),
    "compiled, new shapes": (True, 1000, 25),
}


def loss(weights, x, labels):
    hidden = ow.gelu(x @ weights[0] + weights[1])
    return ow.cross_entropy_with_softmax(hidden @ weights[2].T, labels)[1].mean()


def descend(weights, grads):
    with ow.no_grad():
        for w, grad in zip(weights, grads, strict=True):
            w -= 0.1 * grad


def eager_step(weights, x, labels):
    (value := loss(weights, x, labels)).backward()
    descend(weights, [w.grad for w in weights])
    for w in weights:
        w.grad = None
    return value


def compiled_step(weights, x, labels):
    value, grads = ow.value_and_grad(loss)(weights, x, labels)
    descend(weights, grads)
    return value


def peak():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def train(steps, is_compiled, sizes, repeats):
    """The last loss, and the peak memory after each quarter of the steps."""
    rng = np.random.default_rng(0)
    weights = [
        ow.tensor(rng.normal(size=shape), "float32", requires_grad=not is_compiled)
        for shape in [(4, 8), (8,), (2, 8)]
    ]
    x = ow.tensor(rng.normal(size=(sizes + 8, 4)), "float32")
    labels = (x[:, :1] > 0).cast("int64")
    step, peaks = ow.jit(compiled_step) if is_compiled else eager_step, []
    for at in range(steps):
        # Downwards, so that a larger batch is not taken for a leak.
        rows = 8 + sizes - at // repeats % sizes
        value = step(weights, x[:rows], labels[:rows])
        if (at + 1) % (steps // 4) == 0:
            peaks.append(peak())
    return value.item(), peaks


def kept_by_a_kernel():
    """Kilobytes, over 256 kernels that all differ."""
    x, marks = ow.ones([64]), []
    for chain in itertools.product([ow.sin, ow.exp, ow.tanh, ow.sqrt], repeat=4):
        ow.jit(partial(reduce, lambda value, op: op(value), chain))(x)
        marks.append(peak())
    return (marks[-1] - marks[0]) * 1024 / (len(marks) - 1)


def main(steps):
    rows = []
    for name in CASES:
        command = [sys.executable, __file__, str(steps), name]
        value, peaks = json.loads(subprocess.check_output(command))
        growth = peaks[3] - peaks[1]
        rows.append([name, value, *peaks, growth, "flat" if growth < FLAT else "GROWS"])
    header = ["case", "loss", "1/4", "2/4", "3/4", "end", "second half", ""]
    table(f"Peak megabytes over {steps:,} steps", header, rows)
    print(f"\nKilobytes kept by each compiled kernel: {kept_by_a_kernel():.0f}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else STEPS
    if sys.argv[2:]:
        print(json.dumps(train(count, *CASES[sys.argv[2]])))
    else:
        main(count)
