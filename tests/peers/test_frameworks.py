"""What PyTorch and JAX must both do with a library's ops."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
from frameworks.library import acme, library
from libraries import ROOT, opwright

import opwright as ow
from opwright.runtime.frameworks.jax.driver import DRIVER as JAX
from opwright.runtime.frameworks.torch.driver import DRIVER as TORCH
from opwright.runtime.verify import Status, verify
from opwright.runtime.verify.targets import target_checks

# PyTorch's forward mode and compiler use deprecated parts of PyTorch.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore:`torch.jit.script:FutureWarning"
)

X = np.array([0.0, 1.0, 2.0])


@pytest.fixture(params=[TORCH, JAX], ids=lambda driver: driver.name)
def d(request):
    with request.param.session():
        yield request.param


@pytest.fixture
def ops(d):
    return importlib.import_module(f"{library()}.{d.name}")


@pytest.fixture
def std(d):
    return importlib.import_module(f"opwright.{d.name}")


def gradient(d, f):
    return lambda x: d.vjp(lambda x: [f(x)], [x], [x * 0 + 1])[0]


def tangent(d, f):
    return lambda x: d.jvp(lambda x: [f(x)], [x], [x * 0 + 1])[0]


def mapped(d, f):
    return lambda *xs: d.vmap(lambda *xs: [f(*xs)])(*xs)[0]


def assert_gives(d, got, wanted):
    np.testing.assert_allclose(d.array(got), wanted, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", ["soft_clip", "kernel_clip"])
def test_forward_mode_is_not_zero(d, ops, name):
    f = getattr(ops, name)
    assert_gives(
        d, tangent(d, lambda x: f(x, 2.0))(d.tensor(X)), 1 / np.cosh(X / 2) ** 2
    )


@pytest.mark.parametrize("outer", [gradient, tangent])
@pytest.mark.parametrize("inner", [gradient, tangent])
def test_nested_derivatives_of_a_kernel(d, ops, outer, inner):
    second = outer(d, inner(d, lambda x: ops.squared(ops.squared(x))))
    assert_gives(d, second(d.tensor(np.array([3.0]))), [108])
    assert_gives(d, mapped(d, second)(d.tensor(X[:, None])), 12 * X[:, None] ** 2)


@pytest.mark.parametrize("take", [gradient, tangent])
@pytest.mark.parametrize("name", ["skewed", "skewed_inside", "skewed_mapped"])
def test_a_declared_gradient_replaces_the_derived_one(d, ops, take, name):
    """The op doubles, but declares the gradient x * x."""
    f, x = getattr(ops, name), d.tensor(X)
    assert_gives(d, f(x), 2 * X)
    assert_gives(d, take(d, f)(x), X * X)
    assert_gives(d, take(d, mapped(d, f))(x), X * X)
    assert_gives(d, mapped(d, take(d, f))(x), X * X)
    for outer in gradient, tangent:
        assert_gives(d, outer(d, take(d, mapped(d, f)))(x), 2 * X)


@pytest.mark.parametrize("take", [gradient, tangent])
def test_a_missing_gradient_raises(d, ops, take):
    assert_gives(d, ops.opaque(d.tensor(X)), X + 1)
    with pytest.raises(ow.GradientError, match="opaque"):
        take(d, ops.opaque)(d.tensor(X))


@pytest.mark.parametrize("outer", [gradient, tangent])
@pytest.mark.parametrize("inner", [gradient, tangent])
def test_no_derivative_through_an_intermediate_output(d, ops, outer, inner):
    first = inner(d, ops.sine)
    assert_gives(d, mapped(d, first)(d.tensor(X)), np.cos(X))
    with pytest.raises(ow.GradientError, match="sine has no gradient through"):
        outer(d, first)(d.tensor(X))


def test_a_gradient_that_is_only_a_kernel(d, ops):
    for take in gradient, tangent:
        assert_gives(d, take(d, ops.cubed)(d.tensor(X)), 3 * X * X)
    with pytest.raises(ow.GradientError, match="cubed_grad"):
        gradient(d, gradient(d, ops.cubed))(d.tensor(X))


def test_checks_and_dtypes_are_the_specs(d, ops, std):
    x, whole = d.tensor(X), d.tensor(np.array([2], "int32"))
    ops.soft_clip(x, 1.0)
    with pytest.raises(ow.ArgumentError, match="limit > 0"):
        ops.soft_clip(x, -1.0)
    with pytest.raises(ow.DTypeError, match="int32"):
        ops.pairwise_sq(whole[None], whole[None])
    with pytest.raises(ow.ShapeError):
        ops.pairwise_sq(x[None], x[:, None])
    with pytest.raises(ow.ArgumentError, match="Opwright's own"):
        ops.soft_clip(ow.tensor(X))
    assert d.array(ops.soft_clip(whole)).dtype == np.float32
    single = d.tensor(np.array([1.2], "float32"))
    assert d.array(std.add(whole, single)).dtype == np.float32
    assert d.array(std.add(single, d.tensor(np.array(1.0)))).dtype == np.float64
    assert d.array(std.add(whole, 1)).dtype == np.int32


def test_equal_attributes_of_other_kinds_are_other_calls(d, std):
    whole = d.tensor(np.array([2], "int32"))
    assert [d.array(std.pow(whole, y)).dtype for y in (2, 2.0)] == ["int32", "float32"]


def test_a_tensor_as_an_attribute_gets_no_silent_zero(d, ops):
    x, limit = d.tensor(X), d.tensor(np.array(2.0))
    assert_gives(d, ops.soft_clip(x, limit), 2 * np.tanh(X / 2))
    for take in gradient, tangent:
        with pytest.raises(ow.OpError, match="no gradient"):
            take(d, lambda limit: ops.soft_clip(x, limit).sum())(limit)


def test_an_index_out_of_range_raises(d, std):
    x, at = d.tensor(X), d.tensor(np.array([3]))
    for f in std.index_select, d.compiled(std.index_select):
        assert_gives(d, f(x, at - 1), [2])
        with pytest.raises(Exception, match="out of (range|bounds)"):
            d.array(f(x, at))


def test_sizes_that_depend_on_data(d, ops):
    x = d.tensor(X)
    assert_gives(d, ops.positives(x), [1, 2])
    assert_gives(d, ops.positives(x - 1), [1])


def test_lists_and_optional_inputs(d, ops):
    x = d.tensor(X)
    for bias, extra in (None, 0), (x, X):
        low, high = ops.spread([x, 2 * x], bias)
        assert_gives(d, low, X + extra)
        assert_gives(d, high, 2 * X + extra)
    batch = mapped(d, lambda row: ops.spread([row, x + 5], None)[0])(x[:, None] + x)
    assert_gives(d, batch, X[:, None] + X)


def test_nested_batches_of_a_kernel(d, ops):
    xs, ys = (np.random.default_rng(0).normal(size=(n, 4, 2)) for n in (2, 3))
    got = mapped(d, lambda x: mapped(d, lambda y: ops.pairwise_sq(x, y))(d.tensor(ys)))
    wanted = np.square(xs[:, None, :, None] - ys[None, :, None]).sum(-1)
    assert_gives(d, got(d.tensor(xs)), wanted)


def test_a_mapper_is_held_to_the_spec(d, ops):
    with pytest.raises(ow.KernelError, match=r"mapper of .*shrunk.*float64\[3\]"):
        ops.shrunk(d.tensor(X))


def test_a_registered_mapper_takes_effect(d, ops):
    x = d.tensor(X)
    assert_gives(d, ops.replaced(x), X + 1)
    ow.register_mapper(f"{library()}.replaced", d.name)(lambda x: x + 2)
    assert_gives(d, ops.replaced(x), X + 2)


def test_random_ops_draw_from_the_framework(d, std):
    def draw(seed):
        torch.manual_seed(seed)
        key = {"key": jax.random.key(seed)} if d is JAX else {}
        return d.array(std.dropout(d.tensor(np.ones(4000)), p=0.25, **key))

    assert np.array_equal(draw(0), draw(0)) and not np.array_equal(draw(0), draw(1))
    assert np.mean(draw(0) == 0) == pytest.approx(0.25, abs=0.04)


def test_a_random_kernel_is_refused(d, ops):
    extras = {"key": jax.random.key(0)} if d is JAX else {}
    with pytest.raises(ow.OpError, match="random numbers"):
        ops.noisy(d.tensor(X), **extras)


@pytest.mark.parametrize(
    ("name", "failed"),
    [("wrong_value", "values compiled vmap"), ("wrong_slope", "gradient second jvp")],
)
def test_verify_finds_a_wrong_mapper(d, monkeypatch, name, failed):
    monkeypatch.setattr("opwright.runtime.verify.shrink.shrink", lambda case, _: case)
    outcomes = verify(f"{library()}.{name}", checks=target_checks(d.name))
    found = [each.check for each in outcomes if each.status is Status.FAILED]
    assert found == [f"{d.name}.{check}" for check in failed.split()]


def test_the_example_library_verifies(d, capsys):
    assert opwright("verify", "--package", acme(), "--strict", "--target", d.name) == 0
    assert "24 checks passed" in capsys.readouterr().out


def test_only_its_own_module_imports_a_framework(d):
    code = f"""if True:
        import sys, acme
        assert not {{"jax", "torch"}} & set(sys.modules)
        import acme.{d.name}
        assert {{"jax", "torch"}} & set(sys.modules) == {{"{d.name}"}}
    """
    folder = Path(sys.modules[acme()].__file__).parent.parent
    subprocess.run([sys.executable, "-c", code], check=True, cwd=folder)


def test_the_examples_of_the_manual_run():
    acme()
    page = (ROOT / "docs" / "frameworks.md").read_text()
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    assert blocks
    exec("\n".join(blocks), {"__name__": "manual"})


def test_some_standard_ops_verify(d):
    names = ["maximum", "index_get"]
    assert opwright("verify", "--package", "opwright", "--target", d.name, *names) == 0
