"""One training step of an MLP and of a small transformer, compiled, beside the peers.

`--ours` leaves the peers out. Each library has a process of its own, and every core.
"""

import json
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
from bench_jit import measured
from timing import best_times, table, verdict

RATE, HEADS = 0.01, 4


def mlp(n, p, x, labels):
    for w, b in zip(p[:-2:2], p[1:-2:2], strict=True):
        x = n.gelu(x @ w + b)
    return n.loss(x @ p[-2] + p[-1], labels)


def transformer(n, p, tokens, labels):
    batch, length = tokens.shape
    x = n.embed(p[0], tokens) + p[1]
    for at in range(2, len(p) - 1, 10):
        scale, shift, q, k, v, out, scale2, shift2, up, down = p[at : at + 10]
        h = n.norm(x, scale, shift)
        heads = [(h @ w).reshape((batch, length, HEADS, -1)) for w in (q, k, v)]
        x = x + n.attend(*heads).reshape(x.shape) @ out
        x = x + n.gelu(n.norm(x, scale2, shift2) @ up) @ down
    return n.loss((x @ p[-1]).reshape((batch * length, -1)), labels)


def models():
    rng = np.random.default_rng(0)

    def weights(*shapes):
        return [(rng.normal(size=s) / s[0] ** 0.5).astype("float32") for s in shapes]

    shapes = (784, 512), (512,), (512, 512), (512,), (512, 10), (10,)
    x = rng.normal(size=(256, 784)).astype("float32")
    yield mlp, weights(*shapes), x, rng.integers(0, 10, 256)
    norm = (128,), (128,)
    layer = *norm, *[(128, 128)] * 4, *norm, (128, 512), (512, 128)
    p = weights((512, 128), (64, 128), *layer, *layer, (128, 512))
    yield transformer, p, rng.integers(0, 512, (16, 64)), rng.integers(0, 512, 1024)


def ours(is_compiled):
    import opwright as ow

    def attend(*heads):
        q, k, v = (ow.transpose(each, [0, 2, 1, 3]) for each in heads)
        at = ow.arange(0, q.shape[2], 1)
        scores = ow.where(at[:, None] >= at, q @ k.mT * q.shape[3] ** -0.5, -np.inf)
        return ow.transpose(ow.softmax(scores) @ v, [0, 2, 1, 3])

    n = SimpleNamespace(
        gelu=ow.gelu,
        attend=attend,
        embed=lambda table, at: ow.embedding(at, table),
        norm=lambda x, w, b: ow.layer_norm(x, w, b, 1e-5, 2),
        loss=lambda x, y: ow.cross_entropy_with_softmax(x, y[:, None])[1].mean(),
    )

    def stepper(model, p, x, y):
        def step(p, x, y):
            if is_compiled:
                loss, grads = ow.value_and_grad(lambda p: model(n, p, x, y))(p)
            else:
                grads = ow.gradients(loss := model(n, p, x, y), p)
            with ow.no_grad():
                for w, grad in zip(p, grads, strict=True):
                    w -= RATE * grad
            return loss

        p = [ow.tensor(w, requires_grad=not is_compiled) for w in p]
        run, x, y = ow.jit(step) if is_compiled else step, ow.tensor(x), ow.tensor(y)
        return lambda: run(p, x, y).item()

    return stepper


def with_jax():
    import jax
    import jax.numpy as jnp

    n = SimpleNamespace(
        gelu=lambda x: jax.nn.gelu(x, False),
        attend=lambda *heads: jax.nn.dot_product_attention(*heads, is_causal=True),
        embed=lambda table, at: table[at],
        norm=lambda x, w, b: jax.nn.standardize(x) * w + b,
        loss=lambda x, y: -jnp.take_along_axis(
            jax.nn.log_softmax(x), y[:, None], 1
        ).mean(),
    )

    def stepper(model, p, x, y):
        def step(p, x, y):
            loss, grads = jax.value_and_grad(lambda p: model(n, p, x, y))(p)
            return loss, [w - RATE * grad for w, grad in zip(p, grads, strict=True)]

        compiled = jax.jit(step, donate_argnums=0)
        p, x, y = list(map(jnp.array, p)), jnp.array(x), jnp.array(y)

        def run():
            loss, p[:] = jax.block_until_ready(compiled(p, x, y))
            return float(loss)

        return run

    return stepper


def with_torch(is_compiled):
    import torch
    import torch.nn.functional as F

    def attend(*heads):
        heads = [each.transpose(1, 2) for each in heads]
        return F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)

    n = SimpleNamespace(
        gelu=F.gelu,
        attend=attend,
        embed=lambda table, at: F.embedding(at, table),
        norm=lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        loss=F.cross_entropy,
    )

    def stepper(model, p, x, y):
        p = [torch.tensor(w, requires_grad=True) for w in p]
        model = torch.compile(model) if is_compiled else model
        x, y, optimiser = torch.tensor(x), torch.tensor(y), torch.optim.SGD(p, RATE)

        def run():
            optimiser.zero_grad()
            loss = model(n, p, x, y)
            loss.backward()
            optimiser.step()
            return loss.item()

        return run

    return stepper


LIBRARIES = {
    "Opwright": lambda: ours(True),
    "our eager": lambda: ours(False),
    "jax.jit": with_jax,
    "torch.compile": lambda: with_torch(True),
    "PyTorch": lambda: with_torch(False),
}


def peak_bytes(run):
    """Of one step, starting with no memory kept for reuse."""
    from opwright.runtime.compiler.memory import release

    release()
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(library):
    stepper = LIBRARIES[library]()
    for model, *arguments in models():
        run = stepper(model, *arguments)
        losses = [run(), run()]
        [seconds] = best_times(run, seconds=1)
        peak = peak_bytes(run) if "opwright" in sys.modules else None
        print(json.dumps([model.__name__, seconds, losses, peak]), flush=True)


def main(libraries):
    found = measured(__file__, libraries)
    rows, peaks = [], []
    for name, runs in found.items():
        times, losses, peak = zip(*runs, strict=True)
        np.testing.assert_allclose(losses, [losses[0]] * len(runs), 1e-4, err_msg=name)
        speed = min(times[2:] or times[1:]) / times[0]
        rows.append((name, *[seconds * 1e3 for seconds in times], speed))
        peaks.append((name, peak[0] / 2**20, peak[1] / 2**20, peak[0] / peak[1]))
    table("A training step, in ms", ("model", *libraries, "speed"), rows)
    if libraries[2:]:
        verdict(
            "The slower model, against its best peer", [min(r[-1] for r in rows)], 1
        )
    table(
        "Peak memory of a step, in MiB", ("model", "compiled", "eager", "ratio"), peaks
    )
    verdict("The larger ratio", [max(row[-1] for row in peaks)], 1, at_most=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2])
    else:
        main(list(LIBRARIES)[: 2 if "--ours" in sys.argv else None])
