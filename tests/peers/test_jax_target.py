"""A library's ops under what only JAX has."""

import importlib
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from frameworks.library import acme, library
from jax.test_util import check_grads
from libraries import ROOT

import opwright as ow
import opwright.jax as std
from opwright.runtime.frameworks.jax.driver import DRIVER

ops = importlib.import_module(f"{library()}.jax")
example = importlib.import_module(f"{acme()}.jax")
X = np.array([0.0, 1.0, 2.0], "float32")


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (example.energy, [(2, 4)]),
        (example.roughness, [(2, 4)]),
        (example.steps, [(2, 4)]),
        (example.haar, [(2, 4)]),
        (ops.kernel_clip, [(2, 3)]),
        (ops.pairwise_sq, [(3, 2), (4, 2)]),
    ],
)
def test_check_grads(wrap, f, shapes):
    rng = np.random.default_rng(0)
    with DRIVER.session():
        check_grads(wrap(f), [rng.normal(size=shape) for shape in shapes], order=2)


def test_a_formula_is_native_ops():
    slope = jax.jit(jax.grad(lambda x: ops.skewed(ops.soft_clip(x))))
    text = slope.lower(1.0).as_text()
    assert "tanh" in text and "callback" not in text


def test_eval_shape():
    x, y = (jax.ShapeDtypeStruct((n, 2), "float32") for n in (3, 4))
    assert jax.eval_shape(ops.pairwise_sq, x, y) == jax.ShapeDtypeStruct(
        (3, 4), "float32"
    )


def test_export_for_any_size():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), "float32")
    exported = jax.export.export(
        jax.jit(lambda x: ops.skewed(std.reshape(x, [-1, 2])))
    )(x)
    assert exported.call(np.ones((3, 2), "float32")).tolist() == [[2, 2]] * 3


def test_hessian_and_scan():
    def twice(x):
        return jax.lax.scan(lambda y, _: (ops.squared(y), None), x, length=2)[0].sum()

    np.testing.assert_allclose(jax.jit(jax.hessian(twice))(X), np.diag(12 * X * X))


def test_without_64_bits():
    assert std.argmax(X).dtype == jnp.int32
    assert jax.jit(std.cummax)(X)[1].tolist() == [0, 1, 2]
    with pytest.raises(ow.DTypeError, match="jax_enable_x64"):
        std.cast(X, "float64")
    with pytest.raises(ow.DTypeError, match="jax_enable_x64"):
        std.full([2], 2**40, "int64")


def test_what_cannot_be_traced_raises():
    with pytest.raises(ow.TraceError, match="depends on data"):
        jax.jit(ops.positives)(X)
    with pytest.raises(ow.TraceError, match="static"):
        jax.jit(ops.soft_clip)(X, 2.0)


def test_a_compiled_random_op_follows_its_key():
    draw = jax.jit(lambda key: std.uniform([3], key=key))
    first, again, other = (draw(jax.random.key(n)).tolist() for n in (0, 0, 1))
    assert first == again != other


def test_an_update_is_returned():
    param = jnp.ones(2)
    assert std.sgd_(param, 0.5, param)[0].tolist() == [0.5, 0.5]


def test_the_example_denoises():
    assert runpy.run_path(str(ROOT / "examples/jax_denoising.py"))["main"]() < 0.2
