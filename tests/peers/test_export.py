"""Exported and bridged models against PyTorch, in two implementations of ONNX."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

import opwright as ow

rng = np.random.default_rng(0)
SHAPES = [(6, 4, 3, 3), (6,), (6,), (6, 4, 2, 2), (4,), (4, 5)]
WEIGHTS = [rng.uniform(0.1, 1, shape).astype("float32") for shape in SHAPES]


def ours(x):
    conv, mean, variance, up, scale, head = map(ow.tensor, WEIGHTS)
    x = ow.conv2d(x, conv, [2, 1], [1, 2], dilations=[1, 2])
    x = ow.batch_norm(x, mean, variance, None, None, is_test=True)[0]
    x = ow.pool2d(ow.gelu(x), [3, 3], [2, 2], [1, 1], ceil_mode=True)
    x = ow.pool2d(ow.conv2d_transpose(x, up, [2, 2]), [2, 2], pooling_type="avg")
    x = ow.layer_norm(x.mean([2, 3]), scale, None)
    return ow.log_softmax(ow.silu(x) @ head)


def theirs(x):
    conv, mean, variance, up, scale, head = map(torch.tensor, WEIGHTS)
    x = functional.conv2d(x, conv, None, (2, 1), (1, 2), (1, 2))
    x = functional.batch_norm(x, mean, variance)
    x = functional.max_pool2d(functional.gelu(x), 3, 2, 1, ceil_mode=True)
    x = functional.avg_pool2d(functional.conv_transpose2d(x, up, stride=2), 2, 1)
    x = functional.layer_norm(x.mean([2, 3]), (4,), scale)
    return functional.log_softmax(functional.silu(x) @ head, -1)


def with_gradient(x):
    return ours(x), ow.grad(lambda x: ours(x)[:, 0].sum())(x)


def model():
    return ow.to_onnx(ow.capture(with_gradient, ow.TensorMeta(("batch", 4, 9, 8))))


def in_runtime(x):
    data, providers = model().SerializeToString(), ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(data, providers=providers).run(
        None, {"input0": x}
    )


def in_reference(x):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model()).run(None, {"input0": x})


def bridged(x):
    return [each.numpy() for each in ow.jit(with_gradient, target="onnxruntime")(x)]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("run", [in_runtime, in_reference, bridged])
def test_a_network_and_its_gradient(run, batch):
    x = np.random.default_rng(batch).normal(size=(batch, 4, 9, 8)).astype("float32")
    tracked = torch.tensor(x, requires_grad=True)
    scores = theirs(tracked)
    scores[:, 0].sum().backward()
    for got, wanted in zip(run(x), [scores.detach(), tracked.grad], strict=True):
        size = float(wanted.abs().max())
        np.testing.assert_allclose(got, wanted.numpy(), rtol=0, atol=1e-3 * size)
