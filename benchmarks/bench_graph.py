"""Capture beside JAX's, inference beside PyTorch's, and how the passes scale."""

import gc
import itertools
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import torch
from timing import best_times, table, verdict

import opwright as ow
from opwright.runtime.graph import passes

OPS = 600


def elementwise(lib, count):
    def function(x, y):
        for _ in range(count // 3):
            x = lib.tanh(x * y + x)
        return x

    return function


def by_name(lib, count):
    """JAX's quickest way: its primitives, with no operators and no promotion."""
    add, multiply = (ow.add, ow.multiply) if lib is ow else (jax.lax.add, jax.lax.mul)
    tanh = ow.tanh if lib is ow else jax.lax.tanh

    def function(x, y):
        for _ in range(count // 3):
            x = tanh(add(multiply(x, y), x))
        return x

    return function


def layers(lib, count):
    def function(x, y):
        for _ in range(count // 6):
            x = lib.maximum(x @ y + 1.0, 0.0).T
            x = x / 2
            x = lib.exp(x)
        return x

    return function


def capture():
    meta, like = ow.TensorMeta((8, 8)), jax.ShapeDtypeStruct((8, 8), "float32")
    rows = []
    for model in by_name, elementwise, layers:
        # JAX remembers a function that it has traced, so each call gets a new one.
        ours, theirs = best_times(
            lambda model=model: ow.capture(model(ow, OPS), meta, meta),
            lambda model=model: jax.make_jaxpr(model(jnp, OPS))(like, like),
            seconds=0.3,
        )
        rows.append(
            [model.__name__, ours / OPS * 1e6, theirs / OPS * 1e6, theirs / ours]
        )
    table("Capture, µs per op", ["function", "Opwright", "JAX", "ratio"], rows)
    verdict("Capture against jax.make_jaxpr, at worst", [min(r[-1] for r in rows)], 3)


def infer():
    meta, tensor = ow.TensorMeta((64, 64)), torch.empty(64, 64, device="meta")
    sizes = itertools.count(65)

    def ours_anew():
        meta = ow.TensorMeta((next(sizes), 64))
        return ow.infer(ow.add, meta, meta)

    def theirs_anew():
        tensor = torch.empty(next(sizes), 64, device="meta")
        return torch.add(tensor, tensor)

    chain, their_chain = elementwise(ow, 30), elementwise(torch, 30)
    cases = {
        "add": (
            lambda: ow.infer(ow.add, meta, meta),
            lambda: torch.add(tensor, tensor),
        ),
        "add, a shape never seen": (ours_anew, theirs_anew),
        "a function of 30 ops": (
            lambda: ow.infer(chain, meta, meta),
            lambda: their_chain(tensor, tensor),
        ),
    }
    rows = []
    for name, calls in cases.items():
        ours, theirs = best_times(*calls)
        rows.append([name, ours * 1e6, theirs * 1e6, theirs / ours])
    table("Inference, µs", ["call", "Opwright", "PyTorch meta", "ratio"], rows)
    for name, *_, ratio in rows:
        verdict(f"Inference against meta tensors, {name}", [ratio], 20)


def costs(count, path):
    """Microseconds per node for each step, on a program of `count` nodes."""

    def function(x, y):
        for at in range(count // 10):
            ow.exp(x)  # dead
            half = ow.full((), at) / 2  # constant
            x = ow.relu(x * y + x * y) * half  # repeated, and with a declared gradient
            x = ow.tanh(x.T)
        return x

    found = {}

    def timed(name, step, *arguments):
        gc.collect()
        start = time.process_time()
        result = step(*arguments)
        found[name] = (time.process_time() - start) / count * 1e6
        return result

    meta = ow.TensorMeta(("n", "n"))
    program = timed("capture", ow.capture, function, meta, meta)
    timed("verify", program.verify)
    timed("decompose", program.decompose)
    for step in passes.remove_dead, passes.merge_common, passes.fold_constants:
        timed(step.__name__, step, program)
    timed("specialize", lambda: program.specialize(n=4))
    timed("save", program.save, path)
    timed("load", ow.load, path)
    return found


def scaling(how):
    with tempfile.TemporaryDirectory() as folder:
        costs(100, Path(folder, "program"))
        small, large = (costs(n, Path(folder, "program")) for n in (10_000, 100_000))
    rows = [
        [name, small[name], large[name], large[name] / small[name]] for name in small
    ]
    table(f"Scaling {how}, µs per node", ["step", "10,000", "100,000", "ratio"], rows)
    verdict(
        f"The worst growth per node {how}",
        [max(row[-1] for row in rows)],
        2,
        at_most=True,
    )


if __name__ == "__main__":
    gc.freeze()  # or each collection would walk all that JAX and PyTorch imported
    capture()
    infer()
    scaling("as Python runs by default")
    gc.disable()  # its full passes start only once the heap is large
    scaling("without the cycle collector")
