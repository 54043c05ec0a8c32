"""Eager ops on large tensors use fused kernels, and nothing else about them changes."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from compiling import same_bits

import opwright as ow
from opwright.runtime.compiler import eager
from opwright.runtime.compiler.cpu import backend
from opwright.runtime.core import runners
from opwright.runtime.core.library import forget_plans

rng = np.random.default_rng(0)


@pytest.fixture
def large(monkeypatch):
    """Sets the size from which a tensor counts as large."""

    def set_size(size):
        monkeypatch.setattr(eager, "FUSED_FROM", size)
        monkeypatch.setattr(runners, "MOST_ELEMENTS", min(size - 1, 2**12))
        forget_plans()

    yield set_size
    forget_plans()


def kernels_asked_for():
    info = backend.compiled.cache_info()
    return info.hits + info.misses


CASES = {
    "softmax": lambda x, w: ow.softmax(x * w),
    "gelu": lambda x, w: ow.gelu(x) + w,
    "layer_norm": lambda x, w: ow.layer_norm(x.T.T, w, None),
    "rms_normalize": lambda x, w: ow.rms_normalize(x, w),
    "swiglu": lambda x, w: ow.swiglu(x, x + w),
    "cross_entropy": lambda x, w: ow.cross_entropy_with_softmax(
        x + w, np.arange(9)[:, None]
    )[1],
    "scale": lambda x, w: ow.scale(x, 2.0) + ow.scale(x, 3.0, 1.0) * w,
    "reductions": lambda x, w: x.sum(0) * w + x.max(0) + x.mean(),
    "in place": lambda x, w: (x * w).relu_().exp_(),
    "unfusable": lambda x, w: ow.cumsum(x, 1) * ow.pow(x.cast("int32"), 5)
    + ow.exp(w * x),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_two_orders_of_gradients(case, large):
    x, w = (ow.tensor(rng.normal(size=s), requires_grad=True) for s in ((9, 20), 20))
    found = []
    for size in 10**9, 100:
        large(size)
        before = kernels_asked_for()
        out = CASES[case](x, w)
        plain = ow.gradients((out * out).sum(), [x, w], retain_graph=True)
        first = ow.gradients((out * out).sum(), [x, w], create_graph=True)
        found.append([out, *plain, *ow.gradients((first[0] * x).sum(), [x, w])])
        assert (kernels_asked_for() > before) == (size == 100)
        found[-1].append(
            ow.grad(lambda x: CASES[case](x, w.detach()).sum())(x.detach())
        )
    for a, b in zip(*found, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True)


def test_the_gradient_is_fused_too(large):
    large(100)
    for op in ow.softmax, lambda x: ow.rms_normalize(x, None):
        out = op(ow.tensor(rng.normal(size=(9, 20)), requires_grad=True))
        before = kernels_asked_for()
        out.backward(np.ones((9, 20)))
        assert kernels_asked_for() > before


def test_equal_calls_give_equal_bits(large, monkeypatch):
    large(100)
    monkeypatch.setattr(eager, "REPAID_AFTER", 2 * 90 * 20)
    x, w = (
        ow.tensor(rng.normal(size=s), "float32", None, True) for s in ((90, 20), 20)
    )

    def step():
        out = ow.where(x > 0, ow.maximum(x / w, 0.5), ow.sign(x) * ow.tanh(x))
        return [out, out.sum(), *ow.gradients(out.sum(), [x, w])]

    first, before = step(), kernels_asked_for()
    for _ in range(4):
        same_bits(step(), first)
    assert kernels_asked_for() > before


def test_refusals_are_the_same(large):
    large(100)
    with pytest.raises(ow.IndexingError):
        ow.cross_entropy_with_softmax(np.ones((9, 20)), np.full((9, 1), 20))
    with pytest.raises(ow.DTypeError):
        ow.relu(np.ones(200, "complex64"))
    x = ow.tensor(np.ones((9, 20)), requires_grad=True)
    out = ow.softmax(x)
    out.add_(1)
    with pytest.raises(ow.GradientError, match="softmax"):
        out.sum().backward()


def test_at_the_real_size():
    x = rng.normal(size=(600, 500)).astype("float32")
    before = kernels_asked_for()
    np.testing.assert_allclose(ow.softmax(x).numpy(), scipy.special.softmax(x, 1), 3e-6)
    assert kernels_asked_for() > before


def test_llvm_loads_only_when_it_pays():
    script = """if True:
        import sys, numpy as np, opwright as ow
        ow.softmax(np.ones(1000)), ow.tensor(np.ones(10**6)) + 1, ow.get_num_threads()
        assert "llvmlite" not in sys.modules
        ow.softmax(np.ones(10**6))
        assert "llvmlite" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)
