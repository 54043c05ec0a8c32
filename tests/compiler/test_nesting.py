"""A compiled function inside transforms gives what the function does, from kernels."""

import itertools

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.library import find_op

rng = np.random.default_rng(0)
WEIGHTS = ow.tensor(rng.normal(size=3))


def loss(x):
    return (ow.softmax(x * WEIGHTS) * ow.sin(x)).sum()


# Each turns a scalar function of a tensor into another.
TRANSFORMS = {
    "grad": lambda f: lambda x: (ow.grad(f)(x) ** 2).sum(),
    "jvp": lambda f: lambda x: ow.add(*ow.jvp(f, [x], [x * x])),
    "vmap": lambda f: lambda x: (ow.vmap(f)(ow.stack([x, x * 2])) ** 2).sum(),
}
STACKS = [*itertools.product(TRANSFORMS), *itertools.product(TRANSFORMS, repeat=2)]


def close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-10, 1e-12, strict=True)


@pytest.mark.parametrize("names", STACKS, ids="-".join)
def test_no_op_of_the_function_runs_by_itself(names):
    def stacked(f):
        for name in names:
            f = TRANSFORMS[name](f)
        return f

    x, compiled = ow.tensor(rng.normal(size=(2, 3))), stacked(ow.jit(loss))
    wanted = stacked(loss)(x)
    compiled(x)
    own = [find_op(f"opwright.{name}") for name in ("sin", "cos")]
    for op in own:
        op.forget_plans()
    close([compiled(x)], [wanted])
    assert not any(op.plans for op in own)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_autodiff_follows_it_to_arguments_and_closed_over_tensors(name):
    x, w = (ow.tensor(rng.normal(size=3), requires_grad=True) for _ in range(2))

    def f(x):
        return ow.tanh(x * w).sum()

    close(*[ow.gradients(TRANSFORMS[name](g)(x), [x, w]) for g in (ow.jit(f), f)])


def test_results_that_do_not_depend_on_what_is_transformed():
    def f(x, y):
        return {
            "both": x * y,
            "own": y + 1,
            "mask": (x > 0),
            "stopped": x.detach() * 2,
        }

    x, y = ow.tensor(rng.normal(size=(2, 3))), ow.tensor(rng.normal(size=3))
    found = []
    for g in ow.jit(f), f:
        axes = {"both": 0, "own": None, "mask": 0, "stopped": 0}
        found.append([*ow.vmap(g, (0, None), axes)(x, y).values()])
        found[-1].append(ow.grad(lambda x, g=g: sum(g(x, y).values()).sum())(x))
        found[-1] += ow.jvp(lambda x, g=g: [*g(x, y).values()], [x], [x])[1]
    close(*found)


def test_what_cannot_be_compiled_runs_op_by_op():
    x = ow.tensor([[1.0, 2.0], [3.0, 4.0]])
    branching = ow.jit(lambda x: (x * x if x.sum() > 0 else x).sum())
    close([ow.grad(branching)(x)], [2 * x])
    drawn = ow.vmap(ow.jit(lambda x: x + ow.uniform([2])))(x * 0)
    assert drawn[0].tolist() != drawn[1].tolist()
    close([ow.vmap(ow.jit(lambda x: x[::-1]))(x)], [x[:, ::-1]])


def test_a_change_before_the_backward_pass_is_noticed():
    x, y = ow.tensor([1.0, 2.0]), ow.tensor([3.0, 4.0])
    product = ow.jit(lambda x, y: x * y)
    _, pull = ow.vjp(lambda x: product(x, y), x)
    y.add_(1)
    with pytest.raises(ow.GradientError, match="changed in place"):
        pull(x)
