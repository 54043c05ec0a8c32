"""Compiled functions beside `jax.jit`, `torch.compile` and eager PyTorch.

`python bench_jit.py softmax gelu` runs some workloads, and `--ours` leaves the peers out.
Each library has a process of its own, so that no idle threads spin beside another's, and
each uses every core. All results are checked against one another. The first run takes
some minutes longer, until `torch.compile` has filled its cache on disk.
"""

import json
import os
import subprocess
import sys
import time
import timeit
from functools import partial

import numpy as np
from timing import best_times, table, verdict

SHAPES = [(100, 101), (1000, 1003), (9766, 1024)]
ROUNDS = 4
EAGER = ["gelu", "softmax", "layer_norm"]


def adam(lib, p, g, m, v):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 0.01 * m / (lib.sqrt(v) + 1e-8), m, v


def halves(lib, x, cos, sin):
    a, b = x[:, : cos.shape[1]], x[:, cos.shape[1] :]
    return lib.concat([a * cos - b * sin, b * cos + a * sin], axis=1)


# A workload's arguments, how many of them get a gradient, and its function for each
# library: ours, PyTorch's and JAX's. Each uses its own op where it has one.
# x: a matrix, t: its transpose's shape, w: a row, c: a column, l: labels,
# e: a matrix with an even width, h: one half as wide, p: a positive matrix.
WORKLOADS = {
    "gelu": ("x", 1, "ow.gelu(a)", "F.gelu(a)", "nn.gelu(a, False)"),
    "gelu_tanh": (
        *("x", 1, "ow.gelu(a, True)"),
        *("F.gelu(a, approximate='tanh')", "nn.gelu(a)"),
    ),
    "swiglu": ("xx", 2, "ow.swiglu(a, b)", "F.silu(a) * b", "nn.silu(a) * b"),
    "softmax": ("x", 1, "ow.softmax(a)", "F.softmax(a, -1)", "nn.softmax(a)"),
    "cross_entropy": (
        *("xl", 1, "ow.cross_entropy_with_softmax(a, b)[1].mean()"),
        "F.cross_entropy(a, b[:, 0])",
        "-lib.take_along_axis(nn.log_softmax(a), b, 1).mean()",
    ),
    "layer_norm": (
        *("xww", 3, "ow.layer_norm(a, b, c)", "F.layer_norm(a, b.shape, b, c)"),
        "(a - a.mean(1, keepdims=True)) * lax.rsqrt(a.var(1, keepdims=True) + 1e-5) * b + c",
    ),
    "rms_norm": (
        *("xw", 2, "ow.rms_normalize(a, b)", "F.rms_norm(a, b.shape, b, 1e-6)"),
        "a * lax.rsqrt((a * a).mean(1, keepdims=True) + 1e-6) * b",
    ),
    "rotary": ("ehh", 1, "ow.rotary_embedding(a, b, c)", *["halves(lib, a, b, c)"] * 2),
    "adam": ("xxxp", 0, *["adam(lib, a, b, c, d)"] * 3),
    "column_sum": ("x", 1, *["(a * a).sum(0)"] * 3),
    "full_sum": ("xx", 2, *["((a - b) ** 2).sum()"] * 3),
    "broadcast": ("xwc", 3, *["lib.tanh(a * b + c) * b - c"] * 3),
    "transposed": ("xt", 2, *["a * b.T + 1"] * 3),
}


def arguments(kinds, rows, width):
    rng, half = np.random.default_rng(0), width // 2
    shapes = {"t": (width, rows), "w": (width,), "c": (rows, 1)}
    shapes |= {"e": (rows, 2 * half), "h": (rows, half)}
    for kind in kinds:
        if kind == "l":
            yield rng.integers(0, width, (rows, 1))
        else:
            values = rng.random(shapes.get(kind, (rows, width)), "float32")
            yield values + 0.5 if kind == "p" else values * 4 - 2


class Ours:
    column = 2

    def __init__(self):
        import opwright as ow

        self.names, self.tensor, self.lib = {"ow": ow}, ow.tensor, ow

    def forward(self, f):
        return self.lib.jit(f)

    def gradient(self, f, count):
        def both(grad, *args):
            out, pull = self.lib.vjp(lambda *x: f(*x, *args[count:]), *args[:count])
            return out, *pull(grad)

        return self.forward(both)


class OurEager(Ours):
    def forward(self, f):
        return f

    def gradient(self, f, count):
        def both(grad, *args):
            for tensor in args[:count]:
                tensor.requires_grad = True
            out = f(*args)
            return out, *self.lib.gradients(out, args[:count], grad)

        return both


class Jax(Ours):
    column = 4

    def __init__(self):
        import jax

        self.names = {"nn": jax.nn, "lax": jax.lax, "lib": jax.numpy}
        self.tensor, self.lib = jax.numpy.asarray, jax

    def forward(self, f):
        compiled, wait = self.lib.jit(f), self.lib.block_until_ready
        return lambda *args: wait(compiled(*args))


class Torch:
    column = 3

    def __init__(self):
        import torch

        self.names = {"F": torch.nn.functional}
        self.tensor, self.lib = torch.tensor, torch

    def forward(self, f):
        return f

    def gradient(self, f, count):
        f = self.forward(f)

        def both(grad, *args):
            for tensor in args[:count]:
                tensor.requires_grad = True
            out = f(*args)
            return out, *self.lib.autograd.grad(out, args[:count], grad)

        return both


class TorchCompile(Torch):
    def forward(self, f):
        self.lib.compiler.reset()
        return self.lib.compile(f, dynamic=False)


LIBRARIES = {
    "Opwright": Ours,
    "jax.jit": Jax,
    "torch.compile": TorchCompile,
    "PyTorch": Torch,
    "our eager": OurEager,
}


def best_time(call, shape):
    if shape == SHAPES[-1]:  # a call may take a fifth of a second
        return min(timeit.repeat(call, number=1, repeat=5))
    return best_times(call)[0]


def measure(library, names):
    """For each case: seconds, bytes that must move, and a fingerprint of the results."""
    runner = LIBRARIES[library]()
    scope = {"lib": runner.lib, "adam": adam, "halves": halves} | runner.names

    def as_arrays(result):
        results = result if isinstance(result, tuple) else (result,)
        return [np.asarray(x.detach() if hasattr(x, "detach") else x) for x in results]

    for name in [name for name in names if name in EAGER or library != "our eager"]:
        kinds, count = WORKLOADS[name][:2]
        text = f"lambda {', '.join('abcd'[: len(kinds)])}: {WORKLOADS[name][runner.column]}"
        for shape in SHAPES:
            arrays = list(arguments(kinds, *shape))
            tensors = list(map(runner.tensor, arrays))
            for mode in ("forward", "gradient")[: 1 + bool(count)]:
                f = eval(text, scope)
                call = (
                    runner.forward(f)
                    if mode == "forward"
                    else runner.gradient(f, count)
                )
                results = as_arrays(call(*tensors))
                seconds = best_time(partial(call, *tensors), shape)
                moved = sum(each.nbytes for each in arrays + results)
                sizes = [float(np.abs(each).mean(dtype="float64")) for each in results]
                case = f"{name} {mode} {shape[0]}x{shape[1]}"
                print(json.dumps([case, seconds, moved, sizes]), flush=True)
                # The output's gradient must not depend on a library's own rounding.
                seed = np.cos(np.arange(results[0].size), dtype="float32")
                arrays.insert(0, seed.reshape(results[0].shape))
                tensors.insert(0, runner.tensor(arrays[0]))


def bandwidth():
    """Bytes a second that all cores can copy, through memory that no cache holds."""
    from concurrent.futures import ThreadPoolExecutor

    cores = len(os.sched_getaffinity(0))
    source, target = np.ones((2, cores, 2**28 // cores), "uint8")
    with ThreadPoolExecutor(cores) as pool:
        [seconds] = best_times(lambda: list(pool.map(np.copyto, target, source)))
    return 2 * source.nbytes / seconds


def measured(script, libraries, *names):
    """For each case, what each library's process printed in its fastest round.

    The machine's speed drifts by the minute, so the libraries take turns.
    """
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPWRIGHT_NUM_THREADS")
    env = {key: value for key, value in os.environ.items() if key not in limits}
    found = {}
    for library in libraries * ROUNDS:
        start = time.perf_counter()
        command = [sys.executable, script, "--measure", library, *names]
        output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
        for line in output.stdout.splitlines():
            case, *figures = json.loads(line)
            found.setdefault(case, {}).setdefault(library, []).append(figures)
        print(f"{library} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return {
        case: [min(rounds, key=lambda figures: figures[0]) for rounds in runs.values()]
        for case, runs in found.items()
    }


def main(names, libraries):
    found = measured(__file__, [*libraries, "our eager"], *names)
    eager = {
        case: runs.pop()[0] for case, runs in found.items() if runs[len(libraries) :]
    }
    peak, rows = bandwidth(), []
    for case, ((ours, moved, sizes), *peers) in found.items():
        for peer in peers:
            np.testing.assert_allclose(sizes, peer[2], rtol=2e-3, err_msg=case)
        times = [peer[0] for peer in peers]
        share = f"{moved / ours / peak:.0%}"
        speed = min(times, default=ours) / ours
        rows.append((case, ours * 1e6, *[t * 1e6 for t in times], share, speed))
    title = f"Compiled, float32, in µs. A copy moves {peak / 1e9:.0f} GB/s; a cache can beat it"
    table(title, ("case", *libraries, "of bandwidth", "speed"), rows)
    if libraries[1:]:
        verdict("Against the best peer, geometric mean", [row[-1] for row in rows], 2)
        verdict("The worst case", [min(row[-1] for row in rows)], 0.9)
        compare_eager(eager, found)


def compare_eager(eager, found):
    rows = []
    for case, ours in eager.items():
        if case.endswith("x".join(map(str, SHAPES[1]))):
            theirs = found[case][-1][0]
            rows.append((case, ours * 1e6, theirs * 1e6, theirs / ours))
    if rows:
        table("Eager, in µs", ("case", "Opwright", "PyTorch", "speed"), rows)
        verdict("Eager, the worst case", [min(row[-1] for row in rows)], 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], sys.argv[3:])
    else:
        chosen = [word for word in sys.argv[1:] if word != "--ours"] or list(WORKLOADS)
        main(chosen, list(LIBRARIES)[: 1 if "--ours" in sys.argv else -1])
