"""A library's ops are ops like any other, under every transform."""

import acme
import numpy as np
import pytest

import opwright as ow

X = np.array([[1.0, 4.0, 2.0, 8.0], [0.5, -1.0, 3.0, 3.0]])
DIRECTION = np.array([[1.0, -2.0, 0.5, 3.0], [2.0, 0.0, 1.0, -1.0]])


def loss(x):
    low, high = acme.haar(x)
    return ow.sum(acme.roughness(x) + acme.energy(low * high))


def slope(x, step=1e-5):
    ahead, behind = (loss(ow.tensor(x + s * DIRECTION)).item() for s in (step, -step))
    return (ahead - behind) / (2 * step)


def test_values():
    assert acme.steps(X).tolist() == [[3, -2, 6], [-1.5, 4, 0]]
    assert [part.tolist() for part in acme.haar(X[0])] == [[2.5, 5], [-1.5, -3]]
    assert type(acme.energy(X)) is ow.Tensor


def test_errors_give_the_qualified_name():
    with pytest.raises(ow.ShapeError, match=r"acme\.haar.*even"):
        acme.haar(X[:, :3])


def test_grad_and_jvp():
    gradient = ow.grad(loss)(ow.tensor(X)).numpy()
    _, tangent = ow.jvp(loss, (ow.tensor(X),), (ow.tensor(DIRECTION),))
    assert (gradient * DIRECTION).sum() == pytest.approx(slope(X))
    assert tangent.item() == pytest.approx(slope(X))


@pytest.mark.parametrize("function", [loss, ow.grad(loss)])
def test_vmap(function):
    expected = [function(ow.tensor(row)).numpy() for row in X]
    np.testing.assert_allclose(ow.vmap(function)(ow.tensor(X)).numpy(), expected)


@pytest.mark.parametrize("function", [loss, ow.grad(loss)])
def test_capture(function):
    program = ow.capture(function, ow.TensorMeta(("batch", 4), "float64"))
    x = ow.tensor(X)
    for each in program, program.decompose():
        np.testing.assert_allclose(each(x).numpy(), function(x).numpy())


@pytest.mark.parametrize("function", [loss, ow.grad(loss), ow.vmap(ow.grad(loss))])
def test_jit(function):
    x = ow.tensor(X)
    np.testing.assert_allclose(ow.jit(function)(x).numpy(), function(x).numpy())
