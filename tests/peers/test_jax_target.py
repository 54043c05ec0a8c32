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


WIDE = np.arange(50_000, dtype="float32").reshape(1, 1, 1, -1)
UNSIGNED, SIGNED = np.array([2**32 - 1, 3], "uint32"), np.array([2**31 - 1, 5], "int32")


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("f", "arrays"),
    [
        (lambda m, x: m.nearest_interp(x, out_h=1, out_w=49_999), [WIDE]),
        (lambda m: m.linspace(0, 2**30 + 3, 4, "int32"), []),
        (lambda m, x, y: m.less_than(x, y), [UNSIGNED, SIGNED]),
        (lambda m, x: m.less_than(x, 1e300), [np.array([1, np.inf], "float32")]),
        (lambda m, x, y: m.isclose(x, y, 0, 0), [SIGNED, SIGNED - 1]),
        (lambda m, x: m.histogram(x, None, 3), [2**30 + np.arange(4, dtype="int32")]),
    ],
)
def test_an_op_keeps_its_64_bits_inside(wrap, f, arrays):
    got = wrap(lambda *given: f(std, *given))(*map(jnp.asarray, arrays))
    assert got.dtype.itemsize <= 4
    np.testing.assert_array_equal(got, f(ow, *arrays).numpy())


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_64_bits_inside_under_transforms(wrap):
    # The formula is x**2, once the large terms have cancelled.
    x = jnp.array([1.0, 2.0, 3.0])
    slope = jax.grad(ops.cancelling)
    assert wrap(ops.cancelling)(x).tolist() == [1, 4, 9]
    assert wrap(jax.vmap(slope))(x).tolist() == [2, 4, 6]
    assert jax.vmap(jax.grad(wrap(slope)))(x).tolist() == [2, 2, 2]
    assert jax.jvp(wrap(ops.cancelling), [x], [x])[1].tolist() == [2, 8, 18]


def test_a_draw_of_64_bits_follows_its_key():
    def draw(key):
        return std.randperm(20, key=key)

    keys = jax.random.split(jax.random.key(0))
    first, second = jax.jit(jax.vmap(draw))(keys).tolist()
    assert draw(keys[0]).tolist() == first != second
    assert sorted(first) == list(range(20))


def test_a_kernel_where_only_one_thread_has_64_bits():
    with jax.enable_x64(True):
        assert jax.jit(ops.squared)(np.array([1 + 2**-26])) == 1 + 2**-25 + 2**-52
