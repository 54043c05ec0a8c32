"""Each public function that is no op, beside its peer, worst first.

A case runs at a small size, a usual one, and ten times that. Names pick groups:
`bench_api.py conversions programs`.
"""

import copy
import gc
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial, wraps
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.extend
import numpy as np
import onnx
import onnxruntime
import torch
from timing import table, verdict
from torch.fx.passes.dialect.common.cse_pass import CSEPass

import opwright as ow

FOLDER = tempfile.TemporaryDirectory()
ELEMENTS = 12, 30_000, 300_000
ROWS = 3, 300, 3000
STEPS = 3, 30, 300
NODES = 15, 300, 3000
GROUPS = {}

# Paddle shares no process with other frameworks. It saves a model, and then loads it
# once for each line that it reads.
PADDLE = """
import sys, paddle

path, nodes = sys.argv[1], int(sys.argv[2])
with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
    y = x = paddle.static.data("x", [6, 6])
    for _ in range(nodes // 3):
        y = paddle.sin(y @ x) + y
    executor = paddle.static.Executor()
    paddle.static.save_inference_model(path, [x], [y], executor)
    while print("ready", flush=True) or sys.stdin.readline():
        paddle.static.load_inference_model(path, executor)
"""

OURS = SimpleNamespace(
    ops=ow,
    func=ow,
    tensor=ow.tensor,
    float64="float64",
    value_and_grad=ow.value_and_grad,
    jacrev=ow.jacobian,
    jacfwd=partial(ow.jacobian, forward=True),
)
TORCH = SimpleNamespace(
    ops=torch,
    func=torch.func,
    tensor=torch.tensor,
    float64=torch.float64,
    value_and_grad=torch.func.grad_and_value,
    jacrev=torch.func.jacrev,
    jacfwd=torch.func.jacfwd,
)


def group(peer, sizes):
    """Register a function from a size to `{name: (our call, the peer's call)}`."""
    return lambda function: GROUPS.setdefault(
        function.__name__, (function, peer, sizes)
    )


def alike(sizes, peer="PyTorch"):
    """Register a function from a library and a size to `{name: call}`."""

    def register(function):
        @wraps(function)
        def pairs(size):
            ours, theirs = function(OURS, size), function(TORCH, size)
            return {name: (ours[name], theirs[name]) for name in ours}

        return group(peer, sizes)(pairs)

    return register


def drawn(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype("float32")


@alike(ELEMENTS)
def conversions(lib, size):
    array = drawn(size // 3, 3)
    floats, rows, integers = array.ravel().tolist(), array.tolist(), list(range(size))
    x = lib.tensor(array)
    pickled = pickle.dumps(x)
    return {
        "tensor(floats)": lambda: lib.tensor(floats),
        "tensor(integers)": lambda: lib.tensor(integers),
        "tensor(rows)": lambda: lib.tensor(rows),
        "tensor(array)": lambda: lib.tensor(array),
        "tensor(array, dtype)": lambda: lib.tensor(array, dtype=lib.float64),
        "asarray(array)": lambda: lib.ops.asarray(array),
        "from_dlpack": lambda: lib.ops.from_dlpack(array),
        "to DLPack": lambda: np.from_dlpack(x),
        "numpy()": x.numpy,
        "np.asarray": lambda: np.asarray(x),
        "tolist()": x.tolist,
        "repr": lambda: repr(x),
        "pickle.dumps": lambda: pickle.dumps(x),
        "pickle.loads": lambda: pickle.loads(pickled),
        "deepcopy": lambda: copy.deepcopy(x),
    }


@alike([1])
def numbers(lib, _):
    x, leaf = lib.tensor(2.0), lib.tensor(2.0, requires_grad=True)

    def without_gradients():
        with lib.ops.no_grad():
            pass

    return {
        "tensor(number)": lambda: lib.tensor(2.0),
        "tensor(requires_grad)": lambda: lib.tensor(2.0, requires_grad=True),
        "item()": x.item,
        "float": lambda: float(x),
        "bool": lambda: bool(x),
        "detach()": leaf.detach,
        "to(device)": lambda: x.to("cpu"),
        "no_grad": without_gradients,
    }


def transforms(lib, loss, params, xs, label):
    """`loss(params, x)` is a number for one row `x` of `xs`."""
    func, axes = lib.func, (None, 0)

    def total(params):
        return loss(params, xs)

    def pulled():
        out, pullback = func.vjp(total, params)
        return pullback(out)

    calls = {
        "grad": partial(func.grad(total), params),
        "value_and_grad": partial(lib.value_and_grad(total), params),
        "vjp": pulled,
        "jvp": partial(func.jvp, total, (params,), (params,)),
        "vmap": partial(func.vmap(loss, axes), params, xs),
        "vmap(grad)": partial(func.vmap(func.grad(loss), axes), params, xs),
        "grad(vmap)": partial(
            func.grad(lambda params: func.vmap(loss, axes)(params, xs).sum()), params
        ),
        "jvp(grad)": partial(func.jvp, func.grad(total), (params,), (params,)),
    }
    return {f"{name}, {label}": call for name, call in calls.items()}


@alike(ROWS, "torch.func")
def gated(lib, rows):
    ops = lib.ops

    def loss(params, x):
        hidden = ops.sigmoid(x @ params["gate"]) * (x @ params["up"] + params["bias"])
        centred = hidden - hidden.mean(-1)[..., None]
        return (centred[..., :12] * centred[..., 12:] / 3).exp().sum()

    shapes = {"gate": (20, 24), "up": (20, 24), "bias": (24,)}
    params = {name: lib.tensor(drawn(*shape) / 4) for name, shape in shapes.items()}
    return transforms(lib, loss, params, lib.tensor(drawn(rows, 20)), "a gated layer")


@alike(STEPS, "torch.func")
def recurrent(lib, steps):
    def loss(weights, x):
        for weight in weights:
            x = lib.ops.sin(x * weight) + x
        return x.sum()

    weights = [lib.tensor(drawn(7) / steps) for _ in range(steps)]
    return transforms(lib, loss, weights, lib.tensor(drawn(5, 7)), "many steps")


@alike((4, 100, 316), "torch.func")
def matrices(lib, size):
    """The work grows as the square of the size, so ten times from one to the next."""
    ops, func = lib.ops, lib.func
    x, points = lib.tensor(drawn(size)), lib.tensor(drawn(size, 3))

    def field(x):
        return ops.cumsum(ops.tanh(x), 0) * x.sum()

    def distance(a, b):
        return ((a - b) ** 2).sum().sqrt()

    def energy(x):
        return (ops.cos(x[1:] - x[:-1]) * x[1:]).sum()

    pairwise = func.vmap(func.vmap(distance, (None, 0)), (0, None))
    return {
        "jacobian": partial(lib.jacrev(field), x),
        "jacobian, forward": partial(lib.jacfwd(field), x),
        "hessian": partial(func.hessian(energy), x),
        "jacobian(jacobian)": partial(lib.jacrev(lib.jacrev(energy)), x),
        "vmap(vmap)": partial(pairwise, points, points),
    }


@alike([1])
def new_shapes(lib, _):
    """Each call has a shape that no earlier one had."""
    ops, memory, sizes = lib.ops, drawn(2**16), itertools.count()
    weight = lib.tensor(drawn(2, 3))

    def anew(function):
        def call():
            rows, columns = divmod(next(sizes) % 10_000, 100)
            array = memory[: (rows + 1) * (columns + 1) * 2]
            return function(ops.asarray(array.reshape(rows + 1, columns + 1, 2)))

        return call

    def network(x):
        return ops.softmax(ops.tanh(x @ weight + 1), -1).max()

    return {
        "new shape, asarray": anew(lambda x: x),
        "new shape, add": anew(lambda x: x + x),
        "new shape, sum": anew(lambda x: x.sum(1)),
        "new shape, reshape": anew(lambda x: x.reshape([-1, 2])),
        "new shape, a network": anew(network),
        "new shape, grad": anew(lib.func.grad(network)),
        "new shape, vmap": anew(lib.func.vmap(network)),
        "new shape, jvp": anew(lambda x: lib.func.jvp(network, (x,), (x,))),
    }


@group("PyTorch meta", [1])
def inference(_):
    """Each call has a shape that no earlier one had."""
    sizes = itertools.count(1)
    weight, like = ow.TensorMeta((64, 3)), torch.empty(64, 3, device="meta")

    def anew(ours, theirs):
        return (
            lambda: ours(ow.TensorMeta((next(sizes), 64))),
            lambda: theirs(torch.empty(next(sizes), 64, device="meta")),
        )

    return {
        "infer, tanh": anew(partial(ow.infer, ow.tanh), torch.tanh),
        "infer, sum": anew(lambda x: ow.infer(ow.sum, x, 1), lambda x: x.sum(1)),
        "infer, matmul": anew(
            lambda x: ow.infer(ow.matmul, x, weight), lambda x: x @ like
        ),
        "infer, zeros_like": anew(partial(ow.infer, ow.zeros_like), torch.zeros_like),
    }


def chain(ops, nodes):
    """A function of about so many nodes, some dead, repeated or constant."""

    def function(x, y):
        for at in range(nodes // 10 + 1):
            ops.exp(x)
            x = ops.maximum(x @ y + x @ y, y) / (at + 1)
            x = ops.sin(x.T) - x.sum()
        return x

    return function


@group("JAX", NODES)
def capturing(nodes):
    meta, like = ow.TensorMeta((6, 6)), jax.ShapeDtypeStruct((6, 6), "float32")
    named = ow.TensorMeta(("n", "n"))
    program = ow.capture(chain(ow, nodes), meta, meta)
    jaxpr = jax.make_jaxpr(chain(jax.numpy, nodes))(like, like)

    def traced(transform=lambda function: function):
        # JAX remembers a function that it has traced, so each call gets a new one.
        return jax.make_jaxpr(transform(chain(jax.numpy, nodes)))(like, like)

    def gradient(lib):
        return lambda function: lib.grad(lambda x, y: function(x, y).sum())

    return {
        "capture": (lambda: ow.capture(chain(ow, nodes), meta, meta), traced),
        "capture, named sizes": (
            lambda: ow.capture(chain(ow, nodes), named, named),
            traced,
        ),
        "capture(grad)": (
            lambda: ow.capture(gradient(ow)(chain(ow, nodes)), meta, meta),
            lambda: traced(gradient(jax)),
        ),
        "infer": (
            lambda: ow.infer(chain(ow, nodes), meta, meta),
            lambda: jax.eval_shape(chain(jax.numpy, nodes), like, like),
        ),
        "repr(program)": (lambda: repr(program), lambda: str(jaxpr)),
        "verify": (program.verify, lambda: jax.extend.core.check_jaxpr(jaxpr.jaxpr)),
    }


@group("torch.fx", NODES)
def programs(nodes):
    """torch.fx has one way to rewrite, so that is the peer of three passes."""
    x, t = ow.tensor(drawn(6, 6)), torch.tensor(drawn(6, 6))
    program = ow.capture(chain(ow, nodes), x, x)
    named = ow.capture(chain(ow, nodes), *[ow.TensorMeta(("n", "n"))] * 2)
    module = torch.fx.symbolic_trace(chain(torch, nodes))
    lowered = program.decompose()
    return {
        "calling a program": (lambda: program(x, x), lambda: module(t, t)),
        "calling, named sizes": (lambda: named(x, x), lambda: module(t, t)),
        "calling, decomposed": (lambda: lowered(x, x), lambda: module(t, t)),
        "optimize": (program.optimize, lambda: CSEPass()(module)),
        "rewrite": (
            lambda: program.rewrite(lambda *_: None),
            lambda: torch.fx.Transformer(module).transform(),
        ),
        "specialize": (
            lambda: named.specialize(n=6),
            lambda: torch.fx.Transformer(module).transform(),
        ),
        "decompose": (
            program.decompose,
            lambda: torch.fx.Transformer(module).transform(),
        ),
        "pickling a program": (
            lambda: pickle.loads(pickle.dumps(program)),
            lambda: pickle.loads(pickle.dumps(module)),
        ),
    }


def files(program, label):
    """Saving beside `onnx.save`, and loading beside a session of ONNX Runtime."""
    ours, theirs = Path(FOLDER.name, "program"), Path(FOLDER.name, "model.onnx")
    model = ow.to_onnx(program)
    program.save(ours)
    onnx.save(model, theirs)

    def session():
        return onnxruntime.InferenceSession(theirs)

    def durably():
        with theirs.open("wb") as file:
            onnx.save(model, file)
            file.flush()
            os.fsync(file.fileno())

    return {
        f"save, {label}": (lambda: program.save(ours), durably),
        f"load, {label}": (lambda: ow.load(ours), session),
        f"from_onnx, {label}": (lambda: ow.from_onnx(theirs), session),
    }


@group("ONNX", NODES)
def many_nodes(nodes):
    meta = ow.TensorMeta((6, 6))
    return files(ow.capture(chain(ow, nodes), meta, meta), "many nodes")


@group("ONNX", (8, 400, 4000))
def many_weights(rows):
    weights = [ow.tensor(drawn(rows, 256 + at)) for at in range(8)]
    meta = ow.TensorMeta((2, rows))
    return files(ow.capture(lambda x: [x @ w for w in weights], meta), "weights")


@group("Paddle", NODES)
def paddle_models(nodes):
    path = Path(FOLDER.name, f"model{nodes}")
    pipes = dict(
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    worker = subprocess.Popen(
        [sys.executable, "-c", PADDLE, path, str(nodes)], bufsize=0, **pipes
    )

    def ready():
        assert b"ready\n" in worker.stdout, "Paddle has failed"

    def theirs():
        worker.stdin.write(b"\n")
        ready()

    ready()
    return {"from_paddle": (lambda: ow.from_paddle(f"{path}.json"), theirs)}


def least_time(call):
    """Seconds per call. Unlike `best_times`, it makes few calls of a slow one."""
    start = time.perf_counter()
    while time.perf_counter() < start + 0.02:  # what is called often gets quicker
        call()
    times, count, end = [], 1, time.perf_counter() + 0.03
    while (start := time.perf_counter()) < end or len(times) < 3:  # one may compile
        for _ in range(count):
            call()
        times.append((time.perf_counter() - start) / count)
        count = max(1, int(0.002 / min(times)))
    return min(times)


def measured(function, peer, sizes):
    times = {}
    for size in sizes:
        for name, calls in function(size).items():
            times.setdefault(name, []).append([least_time(call) for call in calls])
    for name, pairs in times.items():
        cells = [f"{ours * 1e6:,.1f} / {theirs * 1e6:,.1f}" for ours, theirs in pairs]
        growth = pairs[2][0] / pairs[1][0] if pairs[1:] else ""
        worst = max(ours / theirs for ours, theirs in pairs)
        yield name, peer, *cells, *[""] * (3 - len(cells)), growth, worst


def main(names):
    chosen = [GROUPS[name] for name in names or GROUPS]
    rows = sorted(
        (row for each in chosen for row in measured(*each)), key=lambda row: -row[-1]
    )
    header = "case", "peer", "small", "usual", "ten times", "growth", "worst ratio"
    table("Opwright / its peer, µs", header, rows)
    verdict(
        "Time against the peer, at each case's worst size",
        [row[-1] for row in rows],
        1,
        at_most=True,
    )


if __name__ == "__main__":
    gc.freeze()  # or each collection would walk all that the peers imported
    main(sys.argv[1:])
