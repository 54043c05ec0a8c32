"""Code gives the same results on `sim` as on the CPU."""

import pickle

import numpy as np
import pytest

import opwright as ow

X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.5]], "float32")


def train(x):
    x.requires_grad = True
    for _ in range(2):  # gradients add up
        ow.mean(ow.softmax(ow.relu(x @ x.T) / 8) * ow.tanh(x[:, :2])).backward()
    with ow.no_grad():
        x -= 0.5 * x.grad
    return x, x.grad


def write_through_views(x):
    row, flat = x[0], x.reshape([6])
    row.add_(10)
    x.T[2] = 7
    x[1, 0:2] *= 2
    return x, row, flat


def write_to_the_base(x):
    column, detached = x[:, 1], x.detach()
    x.multiply_(3)
    return column, detached


def write_while_recording(x):
    x.requires_grad = True
    y = x * 2
    y[0] = y[1].clone() * x[0]
    y.sum().backward()
    return y, x.grad


def promote(x):
    return x + ow.cast(x, "int32"), x.to(dtype="float64") / 3, x.sum()


def call_a_formula_often(x):
    return [ow.softmax(x) for _ in range(40)]


def transform(x):
    def f(row):
        return ow.sum(ow.tanh(row) * row)

    return ow.vmap(ow.grad(f))(x), ow.jvp(f, (x,), (x,))[1], ow.capture(f, x.meta)(x)


@pytest.mark.parametrize(
    "program",
    [
        train,
        write_through_views,
        write_to_the_base,
        write_while_recording,
        promote,
        call_a_formula_often,
        transform,
    ],
)
def test_as_on_the_cpu(program):
    results = program(ow.tensor(X, device="sim"))
    for result, expected in zip(results, program(ow.tensor(X)), strict=True):
        assert result.device == "sim" and result.dtype == expected.dtype
        np.testing.assert_allclose(result.numpy(), expected.numpy(), 1e-5, 1e-7)


def test_moving_copies_and_keeps_the_gradient():
    x = ow.tensor(X, requires_grad=True)
    there = x.to("sim:1")
    back = (there * there).to("cpu")
    back.sum().backward()
    assert (there.device, back.device, x.grad.device) == ("sim:1", "cpu", "cpu")
    np.testing.assert_array_equal(x.grad.numpy(), 2 * X)
    assert pickle.loads(pickle.dumps(there.detach())).device == "sim:1"


def test_what_is_missing_is_refused():
    x = ow.tensor(X, device="sim")
    with pytest.raises(ow.KernelError, match="no kernel log for backend sim"):
        ow.log(x)
    with pytest.raises(ow.DeviceError, match="different devices"):
        x + ow.tensor(X)
