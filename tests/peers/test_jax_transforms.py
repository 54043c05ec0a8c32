"""The transforms of a small network, against JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import opwright as ow

rng = np.random.default_rng(0)
PARAMS = {
    "hidden": (rng.normal(size=(4, 5)), rng.normal(size=5)),
    "out": (rng.normal(size=(5, 3)), rng.normal(size=3)),
}
XS, LABELS = rng.normal(size=(6, 4)), rng.integers(3, size=6)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def network(tanh, log_softmax):
    def loss(params, x, label):
        (w, b), (v, c) = params["hidden"], params["out"]
        return -log_softmax(tanh(x @ w + b) @ v + c)[label]

    return loss


def per_sample(lib, loss):
    return lib.vmap(lib.grad(loss), (None, 0, 0))


def mean(lib, loss):
    return lambda *args: lib.vmap(loss, (None, 0, 0))(*args).mean()


def hessian(lib, loss):
    return lib.hessian(mean(lib, loss))


def hessian_vector_product(lib, loss):
    def product(params, xs, labels):
        gradient = lib.grad(mean(lib, loss))
        return lib.jvp(lambda p: gradient(p, xs, labels), (params,), (params,))

    return product


def jacobian(lib, loss):
    return lib.jacobian(lib.vmap(loss, (None, 0, 0)), (0, 1))


def pullback(lib, loss):
    def pulled(params, xs, labels):
        losses = lib.vmap(loss, (None, 0, 0))
        value, pull = lib.vjp(lambda p, x: losses(p, x, labels), params, xs)
        return pull(value)

    return pulled


@pytest.mark.parametrize(
    "transform", [per_sample, hessian, hessian_vector_product, jacobian, pullback]
)
def test_matches_jax_eagerly_and_captured(transform):
    arguments = PARAMS, XS, LABELS
    theirs = transform(jax, network(jnp.tanh, jax.nn.log_softmax))
    wanted = jax.jit(theirs)(*arguments)
    ours = transform(ow, network(ow.tanh, ow.log_softmax))
    for run in ours, ow.capture(ours, *arguments):
        got = run(*arguments)
        assert jax.tree.structure(got) == jax.tree.structure(wanted)
        for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
            np.testing.assert_allclose(a.numpy(), b, 1e-10, 1e-12, strict=True)
