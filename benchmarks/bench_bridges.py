"""The cost of a bridge over a direct call, export beside PyTorch's, and partitioning."""

import gc
import io
import itertools
import logging
import time
import warnings
from functools import partial

import numpy as np
import onnxruntime
import torch
from timing import best_times, table, verdict

import opwright as ow
from opwright.runtime.bridges.partitioning import partition

rng = np.random.default_rng(0)


def normal(*shape):
    scale = np.prod(shape[1:]) ** -0.5
    return (rng.normal(size=shape) * scale).astype("float32")


class Ours:
    tensor, relu = staticmethod(ow.tensor), staticmethod(ow.relu)

    def conv(x, w, stride):
        return ow.conv2d(x, w, [stride] * 2, [w.shape[-1] // 2] * 2)

    def norm(x, mean, variance, scale, bias):
        return ow.batch_norm(x, mean, variance, scale, bias, is_test=True)[0]

    def pool(x):
        return ow.pool2d(x, [3, 3], [2, 2], [1, 1])


class Theirs:
    tensor, relu = staticmethod(torch.tensor), staticmethod(torch.relu)
    norm = staticmethod(torch.nn.functional.batch_norm)

    def conv(x, w, stride):
        return torch.nn.functional.conv2d(x, w, None, stride, w.shape[-1] // 2)

    def pool(x):
        return torch.nn.functional.max_pool2d(x, 3, 2, 1)


def resnet18(lib):
    """With random weights."""

    def layer(inputs, outputs, size, stride):
        w = lib.tensor(normal(outputs, inputs, size, size))
        statistics = [lib.tensor(np.abs(normal(outputs)) + 0.5) for _ in range(4)]
        return lambda x: lib.norm(lib.conv(x, w, stride), *statistics)

    def block(inputs, outputs):
        stride = outputs // inputs
        first, second = layer(inputs, outputs, 3, stride), layer(outputs, outputs, 3, 1)
        skip = layer(inputs, outputs, 1, 2) if stride > 1 else lambda x: x
        return lambda x: lib.relu(second(lib.relu(first(x))) + skip(x))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem, blocks = layer(3, 64, 7, 2), [block(*w) for w in itertools.pairwise(widths)]
    w, b = lib.tensor(normal(1000, 512)), lib.tensor(normal(1000))

    def model(x):
        x = lib.pool(lib.relu(stem(x)))
        for each in blocks:
            x = each(x)
        return x.mean([2, 3]) @ w.T + b

    return model


def mlp(*widths):
    pairs = itertools.pairwise(widths)
    layers = [(ow.tensor(normal(n, m)), ow.tensor(normal(m))) for n, m in pairs]

    def model(x):
        for w, b in layers:
            x = ow.relu(x @ w + b)
        return ow.softmax(x)

    return model


def encoder(width=384, heads=12):
    q, k, v, out = (ow.tensor(normal(width, width)) for _ in range(4))
    up, down = ow.tensor(normal(4 * width, width)), ow.tensor(normal(width, 4 * width))
    scale, bias = ow.tensor(normal(width)), ow.tensor(normal(width))

    def model(x):
        parts = [(x @ w).reshape([*x.shape[:2], heads, -1]) for w in (q, k, v)]
        mixed = ow.scaled_dot_product_attention(*parts).reshape(x.shape)
        x = ow.layer_norm(x + mixed @ out, scale, bias, begin_norm_axis=2)
        x = x + ow.gelu(x @ up.T) @ down.T
        return ow.layer_norm(x, scale, bias, begin_norm_axis=2)

    return model


def overhead():
    rows = []
    for name, model, shape in [
        ("MLP, 1 row", mlp(784, 512, 512, 10), (1, 784)),
        ("MLP, 64 rows", mlp(784, 512, 512, 10), (64, 784)),
        ("encoder layer", encoder(), (1, 128, 384)),
        ("ResNet-18", resnet18(Ours), (1, 3, 224, 224)),
    ]:
        x = ow.tensor(rng.normal(size=shape), "float32")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        exported = ow.to_onnx(ow.capture(model, x)).SerializeToString()
        feed, calls = {"input0": x.numpy()}, []
        # Where a session's weights lie moves its time by a few percent, so each has three.
        for _ in range(3):
            session = onnxruntime.InferenceSession(
                exported, options, ["CPUExecutionProvider"]
            )
            bridged = ow.jit(model, target="onnxruntime", threads=1)
            np.testing.assert_allclose(bridged(x).numpy(), model(x).numpy(), 1e-2, 1e-3)
            assert "1 subgraph, and 0 ops left" in bridged.explain()
            calls += partial(session.run, ["output0"], feed), partial(bridged, x)
        times = best_times(*calls, seconds=0.2)
        direct, ours = min(times[::2]), min(times[1::2])
        rows.append((name, direct * 1e6, ours * 1e6, ours / direct))
    header = "model", "ONNX Runtime, µs", "bridged, µs", "ratio"
    table("A fully bridged model, on one thread", header, rows)
    verdict("Bridged over direct", [row[-1] for row in rows], 1.05, at_most=True)
    verdict("The worst of them", [max(row[-1] for row in rows)], 1.05, at_most=True)


def best_of(count, call):
    def once():
        start = time.process_time()
        call()
        return time.process_time() - start

    return min(once() for _ in range(count))


def export():
    """From a Python function to the bytes of a model."""
    ours, theirs, x = resnet18(Ours), resnet18(Theirs), normal(1, 3, 224, 224)
    module = type("ResNet", (torch.nn.Module,), {"forward": lambda _, x: theirs(x)})()
    module.eval()
    example = (torch.tensor(x),)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    exporters = {
        "torch.onnx.export": lambda: torch.onnx.export(
            module, example, verbose=False
        ).model_proto.SerializeToString(),
        "the same, with dynamo=False": lambda: torch.onnx.export(
            module, example, io.BytesIO(), dynamo=False
        ),
    }
    mine = best_of(5, lambda: ow.to_onnx(ow.capture(ours, x)).SerializeToString())
    times = {name: best_of(3, call) for name, call in exporters.items()}
    rows = [(name, t * 1e3, t / mine) for name, t in {"to_onnx": mine, **times}.items()]
    table("Export of ResNet-18", ("exporter", "CPU ms", "over ours"), rows)
    verdict("torch.onnx.export over ours", [rows[1][-1]], 5)


def scaling():
    def program_of(count):
        def function(x):
            earlier = x
            for _ in range(count // 4):
                x, earlier = ow.tanh(ow.lgamma(x) * earlier) + x, x
            return x

        return function

    rows, meta = [], ow.TensorMeta((4,))
    for count in 1_000, 10_000, 100_000:
        function = program_of(count)
        program = ow.capture(function, meta)
        gc.collect()
        alone = best_of(
            3, lambda p=program: partition(p, lambda n: n.op.name != "lgamma")
        )
        bridged = ow.jit(function, target="onnxruntime")
        whole = best_of(1, lambda bridged=bridged: bridged.explain(meta))
        rows.append((count, alone / count * 1e6, whole / count * 1e6))
    header = "nodes", "partitioning, µs a node", "with capture and trials, µs a node"
    table("Every fourth op falls back", header, rows)
    for column, what in (1, "Partitioning"), (2, "The whole plan"):
        growth = rows[-1][column] / rows[0][column]
        verdict(
            f"{what}, a node at 100,000 over one at 1,000", [growth], 2, at_most=True
        )


if __name__ == "__main__":
    overhead()
    export()
    scaling()
