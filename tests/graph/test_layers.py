"""Ops that have windows, state, random numbers or sizes that depend on data."""

import numpy as np
import pytest

import opwright as ow

M = ow.TensorMeta


def forms(function, *metas):
    program = ow.capture(function, *metas)
    lowered = program.decompose().optimize()
    lowered.verify()
    return program, lowered


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_carries_named_sizes(ceil_mode, kind):
    kernel = ow.tensor(np.linspace(-1, 1, 18).reshape(2, 1, 3, 3))

    def f(x):
        y = ow.relu(ow.conv2d(x, kernel, paddings=[1, 1]))
        y = ow.pool2d(y, [3, 1], [2, 2], ceil_mode=ceil_mode, pooling_type=kind)
        return y.reshape([x.shape[0], -1])

    meta = M(["n", 1, "h", "w"], "float64")
    assert "?" not in str(ow.infer(f, meta))
    for form in forms(f, meta):
        for shape in (1, 1, 12, 12), (2, 1, 7, 4):
            x = ow.tensor(np.random.default_rng(0).normal(size=shape))
            np.testing.assert_allclose(form(x), f(x), rtol=1e-12, strict=True)
            gradients = [ow.grad(lambda x, g=g: g(x).sum())(x) for g in (form, f)]
            np.testing.assert_allclose(*gradients, atol=1e-12)
            fixed = form.specialize(n=shape[0], h=shape[2], w=shape[3])
            assert fixed.outputs[0].meta is f(x).meta


def test_a_window_of_one_with_ceil_mode():
    def pool(x):
        return ow.pool2d(x, [1, 1], [2, 2], ceil_mode=True)

    assert ow.infer(pool, M([1, 1, 12, 12])) is M([1, 1, 6, 6])
    for form in forms(pool, M([1, 1, "n", "n"])):
        assert form.specialize(n=12).outputs[0].meta is M([1, 1, 6, 6])


def test_unique_then_cast(tmp_path):
    def f(x):
        return ow.unique(x)[0].cast("float32")

    for form in forms(f, M(["n"], "int64")):
        form.save(tmp_path / "p")
        assert ow.load(tmp_path / "p")(ow.tensor([3, 1, 3])).tolist() == [1.0, 3.0]


def test_the_gradient_of_prod_at_zero():
    for form in forms(ow.grad(ow.prod), M(["n"])):
        assert form(ow.tensor([0.0, 2, 3])).tolist() == [6, 0, 0]


def test_random_ops_draw_as_they_do_eagerly():
    def f(x):
        ow.uniform([3])
        return ow.dropout(x) + ow.dropout(x) * ow.uniform(x.shape)

    def run(function):
        ow.seed(1)
        x = ow.tensor([1.0] * 64, requires_grad=True)
        first = function(x)
        first.sum().backward()
        return first.tolist(), x.grad.tolist(), function(x.detach()).tolist()

    wanted = run(f)
    assert wanted[0] != wanted[2]
    assert [run(form) for form in forms(f, M(["n"]))] == [wanted, wanted]


def test_a_training_step_updates_its_statistics():
    def f(x, mean, variance):
        return ow.batch_norm(x, mean, variance)[0]

    def run(function):
        x = ow.tensor(np.arange(6.0).reshape(3, 2) ** 2)
        mean, variance = ow.tensor(np.zeros(2)), ow.tensor(np.ones(2))
        function(x, mean, variance)
        return np.concatenate([function(x, mean, variance), [mean, variance]])

    stats = M([2], "float64")
    assert run(f)[-2].all()
    for form in forms(f, M(["n", 2], "float64"), stats, stats):
        np.testing.assert_allclose(run(form), run(f), rtol=1e-12)
